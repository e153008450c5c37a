"""One row of SonicBench: an item of the data set, or a published reply to one."""

import re
from collections.abc import Mapping
from functools import lru_cache
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from mixlab.io.cells import list_of, text_of
from mixlab.io.errors import InputError

# What A and B stand for in recognition, where the prompt does not list them.
USUAL_WORDS = {
    "pitch": ("high", "low"),
    "brightness": ("bright", "dark"),
    "loudness": ("loud", "soft"),
    "velocity": ("high", "low"),
    "duration": ("long", "short"),
    "tempo": ("fast", "slow"),
    "direction": ("front", "back"),
    "distance": ("near", "far"),
    "reverberation": ("reverberant", "dry"),
}

_LISTED_WORDS = re.compile(r"\bA\.\s+(\w+),?\s+or\s+B\.\s+(\w+)|'A' for (\d+), 'B' for (\d+)")


class SonicRow(NamedTuple):
    """What a row says. `audio` starts at the attribute's folder, since replies hold their authors' absolute paths."""

    audio: PurePosixPath
    prompt: str
    key: str


def parse_sonic_row(audio: Any, turns: Any = None, prompt: Any = None, key: Any = None) -> SonicRow:
    """Read an item from its ``voice`` and ``conversations``, or a reply's copy of the path, prompt and key."""
    if prompt is None:
        try:
            spoken: Mapping[str, Any] = {turn["from"]: turn["value"] for turn in turns}
            prompt, key = spoken["human"], spoken["gpt"]
        except (KeyError, TypeError):
            audio = None
    path = (list_of(audio) or [text_of(audio or None)])[0]
    if not path:
        raise InputError("an item needs 'voice', and 'conversations' with turns from 'human' and 'gpt'")
    return SonicRow(_from_attribute(path), text_of(prompt).replace("<audio>", "").strip(), text_of(key).strip().upper())


@lru_cache(maxsize=1 << 14)
def _from_attribute(path: str) -> PurePosixPath:
    return PurePosixPath(*PurePosixPath(path.replace("\\", "/")).parts[-3:])


@lru_cache(maxsize=1 << 14)
def option_words(prompt: str, attribute: str) -> tuple[str, ...]:
    """What A and B stand for in a recognition item."""
    listed = _LISTED_WORDS.search(prompt)
    return tuple(filter(None, listed.groups())) if listed else USUAL_WORDS.get(attribute, ("A", "B"))
