"""The fields of a reference card, the edges of its scales, and how a described field's value is checked."""

import bisect
import math
import re
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from mixlab.cards.vocabulary import (
    BAND_LEVELS,
    LOUDNESS_LABELS,
    MOOD_SYNONYMS,
    PLURALITY_LABELS,
    TEMPO_LABELS,
    VOCABULARIES,
)
from mixlab.io.errors import InputError, excerpt

MAX_FIELD_CHARS = 2_000

MEASURED_FIELDS = {
    "speech": ("loudness", "frequency_profile", "median_f0_hz"),
    "music": ("loudness", "frequency_profile", "tempo"),
    "sfx": ("loudness", "frequency_profile"),
}
CAPTIONS = ("short_caption", "descriptive_caption")
# Scored fields that are words: they come from metadata, a rule, a model or a person.
DESCRIBED_FIELDS = {
    "speech": ("perceived_audio_quality", "manner", "intelligibility", "emotion", *CAPTIONS),
    "music": ("perceived_audio_quality", "music_descriptors", "instruments", "genre", "mood", *CAPTIONS),
    "sfx": (
        *("perceived_audio_quality", "sounding_object", "sounding_action", "temporal_descriptors", "plurality"),
        *("sound_descriptors", *CAPTIONS),
    ),
}
CLOSED = {**VOCABULARIES, "plurality": PLURALITY_LABELS}
_SCALES = {"loudness": LOUDNESS_LABELS, "bands": BAND_LEVELS, "tempo": TEMPO_LABELS}


@dataclass(frozen=True)
class LabelEdges:
    """The edges between a scale's labels. A value on an edge takes the higher label.

    The paper gives none. The defaults fit the cards on its demo page, where -39 LUFS, 100 BPM and 140 BPM are
    only bracketed.

    Parameters
    ----------
    loudness : tuple of 5 floats
        In LUFS.
    bands : tuple of 6 floats
        In dB of band power, where full scale is 65 dB.
    tempo : tuple of 4 floats
        In beats per minute.
    """

    loudness: tuple[float, ...] = (-39.0, -33.0, -27.0, -21.0, -15.0)
    bands: tuple[float, ...] = (2.55, 10.55, 18.55, 26.55, 34.55, 42.55)
    tempo: tuple[float, ...] = (60.0, 100.0, 120.0, 140.0)

    def __post_init__(self) -> None:
        for scale, labels in _SCALES.items():
            edges = tuple(map(float, getattr(self, scale)))
            if len(edges) != len(labels) - 1 or not all(-math.inf < a < b < math.inf for a, b in pairwise(edges)):
                raise InputError(f"the {scale} edges must be {len(labels) - 1} rising numbers, not {excerpt(edges)}")
            object.__setattr__(self, scale, edges)

    def label(self, scale: str, value: float) -> str:
        """The label of a value on the scale ``loudness``, ``bands`` or ``tempo``."""
        return _SCALES[scale][bisect.bisect_right(getattr(self, scale), value)]


def on_scale(name: str, text: str, labels: tuple[str, ...]) -> str:
    """The entry of `labels` that `text` spells, in any case and with any of space, hyphen and underscore."""
    key = re.sub(r"[\s_-]+", " ", text).strip().casefold()
    for label in labels:
        if label.replace("-", " ").casefold() == MOOD_SYNONYMS.get(key, key):
            return label
    raise InputError(f"{name} has no value {excerpt(text)}; choose from {', '.join(labels)}")


def split_tags(value: Any) -> list[str]:
    """The tags in a list, in a ``{"words": [...]}`` or in text that commas or semicolons divide."""
    value = value.get("words") if isinstance(value, dict) else value
    parts = value if isinstance(value, list) else [value]
    tags = (" ".join(tag.split()) for part in parts if isinstance(part, str) for tag in re.split("[;,]", part))
    return list(dict.fromkeys(filter(None, tags)))


def read_field(name: str, value: Any, *, closed: bool = True) -> Any:
    """A described field's value as a raw card holds it, or None if it is empty.

    With `closed`, a tag outside the field's vocabulary is refused. Plurality, being a scale, always is.
    """
    if len(str(value)) > MAX_FIELD_CHARS:
        raise InputError(f"{name} is longer than the limit of {MAX_FIELD_CHARS:,} characters")
    if name in CAPTIONS:
        return (" ".join(value.split()) or None) if isinstance(value, str) else None
    tags = split_tags(value)
    if name in CLOSED and (closed or name == "plurality"):
        tags = list(dict.fromkeys(on_scale(name, tag, CLOSED[name]) for tag in tags))
    if name == "plurality" and len(tags) > 1:
        raise InputError(f"plurality takes one value, not {excerpt(value)}")
    if not tags:
        return None
    return tags[0] if name == "plurality" else {"words": tags} if name in ("intelligibility", "emotion") else tags
