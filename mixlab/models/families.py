"""What is known of each family of audio-language models: how transformers runs it, and what it hears."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from mixlab.io.audio import AudioInfo
from mixlab.models.chat import Hearing, Request
from mixlab.models.media import Media, as_wav, joined, media_of

AUDIO_RATE = 16_000  # of every family below; checked against the model's own extractor on loading


class Family(NamedTuple):
    """One row of `FAMILIES`.

    Attributes
    ----------
    class_name : str
        The class in transformers.
    served_as : str
        Part of the name that servers give it, in lower case and without punctuation.
    max_seconds : float or None
        The longest clip that it hears.
    takes_images : bool
        Whether it takes images too.
    joins_clips : bool
        Whether a request's clips are joined into one.
    min_samples : int
        The shortest clip that it can be given.
    needs : tuple of str
        Packages that mixlab does not install.
    takes_arrays : bool
        Whether its processor takes samples. If not, it gets a WAV file in base64.
    takes_system_turn : bool
        Whether it takes a system message beside audio. If not, those words go before the user's.
    can_pad_audio : bool
        Whether a clip keeps its features beside a longer one. If not, a batch holds clips of one length.
    can_trim_padding : bool
        Whether its processor pads every clip to `max_seconds`, with frames that the network then drops.
    """

    class_name: str
    served_as: str
    max_seconds: float | None
    takes_images: bool = False
    joins_clips: bool = False
    min_samples: int = 1
    needs: tuple[str, ...] = ()
    takes_arrays: bool = True
    takes_system_turn: bool = True
    can_pad_audio: bool = True
    can_trim_padding: bool = False

    @property
    def hearing(self) -> Hearing:
        """What reaches a model of this family."""
        return Hearing(AUDIO_RATE, True, self.max_seconds, self.joins_clips)

    @property
    def served_hearing(self) -> Hearing:
        """The same under vLLM, which keeps the clips of two more families apart."""
        return self.hearing._replace(joins_clips=self.joins_clips and self.served_as not in ("voxtral", "glmasr"))


# An Omni model's Thinker has an ordinary generate: it neither speaks, nor returns a tuple, nor ignores max_new_tokens.
# A shorter clip would get no token, and so be dropped without a word.
_QWEN25 = Family(
    "Qwen2_5OmniThinkerForConditionalGeneration", "qwen25omni", 300.0, True, min_samples=321, can_trim_padding=True
)
_QWEN3 = Family("Qwen3OmniMoeThinkerForConditionalGeneration", "qwen3omni", None, True, can_pad_audio=False)

# By the model type in config.json.
FAMILIES = {
    "qwen2_5_omni": _QWEN25,
    "qwen2_5_omni_thinker": _QWEN25,
    "qwen3_omni_moe": _QWEN3,
    "qwen3_omni_moe_thinker": _QWEN3,
    # A shorter clip would get one token, which the network takes for a placeholder that is still to be expanded.
    "qwen2_audio": Family("Qwen2AudioForConditionalGeneration", "qwen2audio", 30.0, min_samples=961),
    "audioflamingo3": Family("AudioFlamingo3ForConditionalGeneration", "flamingo3", 600.0, joins_clips=True),
    "musicflamingo": Family("MusicFlamingoForConditionalGeneration", "musicflamingo", 1200.0, joins_clips=True),
    # Audio Flamingo Next is reported to load as Music Flamingo.
    "audioflamingonext": Family("MusicFlamingoForConditionalGeneration", "flamingonext", 1200.0, joins_clips=True),
    "voxtral": Family(
        "VoxtralForConditionalGeneration",
        "voxtral",
        None,
        joins_clips=True,
        needs=("mistral-common",),
        takes_arrays=False,
        takes_system_turn=False,
    ),
    "gemma3n": Family("Gemma3nForConditionalGeneration", "gemma3n", 30.0, True, needs=("timm",), can_pad_audio=False),
    "gemma4": Family("Gemma4ForConditionalGeneration", "gemma4", 30.0, True),
    "gemma4_unified": Family("Gemma4UnifiedForConditionalGeneration", "gemma4", 30.0, True),
    "glmasr": Family("GlmAsrForConditionalGeneration", "glmasr", 655.0, joins_clips=True),
    "inkling_mm_model": Family("InklingForConditionalGeneration", "inkling", None, True),
    "dots3_note": Family("Dots3NoteForConditionalGeneration", "dots3note", None, True),
}
# transformers has no class for it. vLLM cuts its input as Whisper does.
KIMI_AUDIO = Family("", "kimiaudio", 30.0, joins_clips=True, takes_system_turn=False)


def plain_name(model: str) -> str:
    """A model's name in lower case and without punctuation, in which to look for a family."""
    return re.sub(r"[\W_]", "", model.lower())


def hearing_by_name(model: str) -> Hearing:
    """What a served model hears, as far as its name tells. A server does not say."""
    families = (*FAMILIES.values(), KIMI_AUDIO, Family("", "gemini", None))
    return next((family.served_hearing for family in families if family.served_as in plain_name(model)), Hearing())


def with_one_clip(request: Request) -> Request:
    """A request with its clips joined, for a model that takes only one."""
    clips = media_of(request, "audio")
    if len(clips) < 2:
        return request
    samples, rate = joined(clips, mono=True)
    identity, info = {"joined": [clip.key for clip in clips]}, AudioInfo(len(samples), rate, 1)
    *earlier, last = request["messages"]
    others = [part for part in last["content"] if part["type"] != "audio"]
    whole = Media(identity, lambda: as_wav(samples, rate), info, clips[0].name)
    return {**request, "messages": [*earlier, {**last, "content": [whole, *others]}]}


def family_of(model: str, config: Mapping[str, Any]) -> Family | None:
    """The family of a checkpoint with this config.json, if it is one of those above."""
    if KIMI_AUDIO.served_as in plain_name(model) or "MoonshotKimiaForCausalLM" in (config.get("architectures") or ()):
        return KIMI_AUDIO
    return FAMILIES.get(config.get("model_type", "")) if takes_audio(config) else None


def takes_audio(config: Mapping[str, Any]) -> bool:
    """Whether a model's config.json speaks of audio. Some Gemma 4 models name an audio tower and have none."""
    if config.get("audio_config", {}) is None:
        return False
    return config.get("model_type") in (*FAMILIES, "whisper") or any("audio" in key for key in config)
