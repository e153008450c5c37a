"""Showing, before a local model's first reply, that what it is sent reaches it."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from mixlab.io.audio import AudioInfo
from mixlab.io.errors import MixlabError, ModelError
from mixlab.models.chat import Reply, Request
from mixlab.models.dialects import without_system_turn
from mixlab.models.families import AUDIO_RATE, Family
from mixlab.models.media import Media, as_wav

Complete = Callable[[Sequence[Request]], list[Reply]]


def check_audio_arrives(model: str, output_for: Callable[[Request], object]) -> None:
    """Stop unless a tone and a noise of one length, under the same words, give different outputs."""
    times = np.arange(AUDIO_RATE) / AUDIO_RATE
    tone, noise = np.sin(2 * np.pi * 440 * times), np.random.default_rng(0).uniform(-1, 1, AUDIO_RATE)
    # The first clip only fills any cache of the prompt's start, which changes the rounding of what comes after it.
    clips = [
        _clip(name, 0.3 * samples) for name, samples in {"both": tone + noise, "tone": tone, "noise": noise}.items()
    ]
    contents = [[clip, {"type": "text", "text": "Describe this sound."}] for clip in clips]
    try:
        outputs = [output_for({"messages": [{"role": "user", "content": c}], "max_tokens": 4}) for c in contents]
    except MixlabError:
        raise
    except Exception as error:
        raise ModelError(f"{model!r} fails on a test clip of one second ({type(error).__name__}: {error})") from error
    if outputs[1] == outputs[2]:
        raise ModelError(
            f"the audio does not reach {model!r}: a tone and a noise give exactly the same output. "
            "Check the checkpoint's chat template, audio token and audio weights"
        )


def _clip(name: str, samples: np.ndarray) -> Media:
    return Media({"test": name}, lambda: as_wav(samples, AUDIO_RATE), AudioInfo(len(samples), AUDIO_RATE, 1), name)


def heeding_system_turns(model: str, family: Family | None, complete: Complete) -> Complete:
    """`complete`, made sure of not losing a system message, which some chat templates drop or refuse."""

    @cache
    def check() -> None:
        turns = [[{"role": "system", "content": "Be brief. " * n}, {"role": "user", "content": "Hi"}] for n in (1, 3)]
        short, long = complete([{"messages": messages, "max_tokens": 1} for messages in turns])
        if short.status == "failed" or short.input_tokens == long.input_tokens:
            cause = short.text if short.status == "failed" else "its chat template drops it"
            raise ModelError(f"{model!r} takes no system prompt ({cause}); run it without one")

    def heeding(batch: Sequence[Request]) -> list[Reply]:
        if family and not family.takes_system_turn:
            return complete([{**request, "messages": without_system_turn(request["messages"])} for request in batch])
        if any(request["messages"][0]["role"] == "system" for request in batch):
            check()
        return complete(batch)

    return heeding
