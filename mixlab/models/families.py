"""What is known of each family of audio-language models: how transformers runs it, and what it hears."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from mixlab.models.chat import Hearing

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
    is_omni : bool
        Whether it takes images, and several clips apart. Other families get their clips joined.
    needs : tuple of str
        Packages that mixlab does not install.
    takes_arrays : bool
        Whether its processor takes samples. If not, it gets a WAV file in base64.
    can_pad_audio : bool
        Whether a clip keeps its features beside a longer one. If not, a batch holds clips of one length.
    """

    class_name: str
    served_as: str
    max_seconds: float | None
    is_omni: bool = False
    needs: tuple[str, ...] = ()
    takes_arrays: bool = True
    can_pad_audio: bool = True

    @property
    def hearing(self) -> Hearing:
        """What reaches a model of this family."""
        return Hearing(AUDIO_RATE, True, self.max_seconds)


_VISION = ("torchvision",)  # the processor cannot be loaded without its image and video parts
# An Omni model's Thinker has an ordinary generate: it neither speaks, nor returns a tuple, nor ignores max_new_tokens.
_QWEN25 = Family("Qwen2_5OmniThinkerForConditionalGeneration", "qwen25omni", 300.0, True, _VISION)
_QWEN3 = Family("Qwen3OmniMoeThinkerForConditionalGeneration", "qwen3omni", None, True, _VISION, can_pad_audio=False)

# By the model type in config.json.
FAMILIES = {
    "qwen2_5_omni": _QWEN25,
    "qwen2_5_omni_thinker": _QWEN25,
    "qwen3_omni_moe": _QWEN3,
    "qwen3_omni_moe_thinker": _QWEN3,
    "qwen2_audio": Family("Qwen2AudioForConditionalGeneration", "qwen2audio", 30.0),
    "audioflamingo3": Family("AudioFlamingo3ForConditionalGeneration", "flamingo3", 600.0),
    "musicflamingo": Family("MusicFlamingoForConditionalGeneration", "musicflamingo", 1200.0),
    # Audio Flamingo Next is reported to load as Music Flamingo.
    "audioflamingonext": Family("MusicFlamingoForConditionalGeneration", "flamingonext", 1200.0),
    "voxtral": Family(
        "VoxtralForConditionalGeneration", "voxtral", None, needs=("mistral-common",), takes_arrays=False
    ),
    "gemma3n": Family(
        "Gemma3nForConditionalGeneration", "gemma3n", 30.0, True, ("timm", *_VISION), can_pad_audio=False
    ),
    "gemma4": Family("Gemma4ForConditionalGeneration", "gemma4", 30.0, True, _VISION),
    "gemma4_unified": Family("Gemma4UnifiedForConditionalGeneration", "gemma4", 30.0, True, _VISION),
    "glmasr": Family("GlmAsrForConditionalGeneration", "glmasr", 655.0),
    "inkling_mm_model": Family("InklingForConditionalGeneration", "inkling", None, True, _VISION),
    "dots3_note": Family("Dots3NoteForConditionalGeneration", "dots3note", None, True, _VISION),
}
# The seconds heard by models that only a server runs. vLLM cuts Kimi-Audio's input as Whisper does.
_SERVED_ONLY = {"kimiaudio": 30.0, "gemini": None}


def plain_name(model: str) -> str:
    """A model's name in lower case and without punctuation, in which to look for a family."""
    return re.sub(r"[\W_]", "", model.lower())


def hearing_by_name(model: str) -> Hearing:
    """What a served model hears, as far as its name tells. A server does not say."""
    limits = {family.served_as: family.max_seconds for family in FAMILIES.values()} | _SERVED_ONLY
    for name, max_seconds in limits.items():
        if name in plain_name(model):
            return Hearing(AUDIO_RATE, True, max_seconds)
    return Hearing()


def takes_audio(config: Mapping[str, Any]) -> bool:
    """Whether a model's config.json speaks of audio. Some Gemma 4 models name an audio tower and have none."""
    if config.get("audio_config", {}) is None:
        return False
    return config.get("model_type") in (*FAMILIES, "whisper") or any("audio" in key for key in config)
