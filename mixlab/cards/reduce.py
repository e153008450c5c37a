"""Reducing a raw card to the values that are scored, by the official rules."""

import math
import re
from collections.abc import Callable
from typing import Any

from mixlab.cards import quirks
from mixlab.cards.schema import CAPTION_FIELDS, FIELDS, SCALES, WORDS_FIELDS, Card
from mixlab.cards.text import EMPTY_WORDS, as_list, is_blank, remembered, scale_form, tidy
from mixlab.cards.vocabulary import AXES, BANDS_HZ
from mixlab.io.json_objects import is_number

_RATE = re.compile(r"\s*+(\d++(?:\.\d++)?+)\s*+(?:bpm|beats per minute)?\s*+", re.IGNORECASE)
_PLURALITY_SYNONYMS = {"single": "one", "several": "multiple", "multiple sources": "multiple"}


def reduce_card(card: dict[str, Any] | None, modality: str) -> Card:
    """Every scored field of the modality, None where the card gives no answer."""
    return {field: reduce_field(field, quirks.find_field(card or {}, field)) for field in FIELDS[modality]}


def reduce_field(field: str, value: Any) -> Any:
    """Reduce one field's raw value."""
    if field in WORDS_FIELDS and isinstance(value, dict):
        value = value.get("words")
    if value is None or (field != "plurality" and is_blank(value)):  # for plurality, "none" is an answer
        return None
    if field in _MEASURED:
        return _MEASURED[field](value)
    if field in CAPTION_FIELDS:
        return str(value).strip()
    return _tags(value, field == "sounding_action")


def _loudness(value: Any) -> dict[str, Any] | None:
    items = as_list(value)
    if any(isinstance(item, str) for item in items) and any(map(is_number, items)):
        items = [value]
    labels = []
    for item in items:
        if isinstance(item, str):
            labels.append(item.rpartition(",")[2].strip())
        elif isinstance(item, list) and item and isinstance(item[-1], str):
            labels.append(item[-1].strip())
    scale = SCALES["loudness"]
    labels = [label for label in labels if scale_form(label) in scale]
    if not labels:
        return None
    label = quirks.vote_by_spelling(labels)
    return {"label": label, "index": scale[scale_form(label)]}


def _bands(value: Any) -> dict[str, float] | None:
    frames = []
    for frame in as_list(value):
        if isinstance(frame, dict):
            levels = frame.get("bands_label")
            if isinstance(levels, dict):
                frames.append(levels)
            elif levels is None and all(isinstance(level, str) for level in frame.values()):
                frames.append(frame)
    scale, means = SCALES["frequency_profile"], {}
    for band in BANDS_HZ:
        total = count = 0
        for frame in frames:
            level = frame.get(band)
            if isinstance(level, str) and (index := scale.get(scale_form(level))) is not None:
                total, count = total + index, count + 1
        if count:
            means[band] = total / count
    return means or None


def _pitch(value: Any) -> dict[str, float] | None:
    weighted = sorted(pair for pair in map(quirks.weigh_pitch, as_list(value)) if pair and pair[0] > 0)
    half, running = sum(weight for _, weight in weighted) / 2, 0.0
    for hz, weight in weighted:
        running += weight
        if running >= half:
            return {"hz": hz, "semitones": 12 * math.log2(hz)}
    return None


def _rate(value: Any) -> float | None:
    if isinstance(value, str) and (match := _RATE.fullmatch(value)):
        return float(match[1])
    return float(value) if is_number(value) else None


def _tempo(value: Any) -> dict[str, Any] | None:
    items = [(item, _rate(item)) for item in as_list(value)]
    bpm = next((rate for _, rate in items if rate is not None), None)
    label = next((tidy(item) for item, rate in items if rate is None and isinstance(item, str) and item.strip()), None)
    if bpm is None and label is None:
        return None
    index = None if label is None else SCALES["tempo"].get(scale_form(label))
    return {"label": label, "index": index, "bpm": bpm, "no_tempo": quirks.is_no_tempo(label, bpm)}


def _plurality(value: Any) -> dict[str, Any] | None:
    label = tidy(str(value))
    label = _PLURALITY_SYNONYMS.get(label, label)
    index = SCALES["plurality"].get(scale_form(label))
    return None if index is None else {"label": label, "index": index}


_MEASURED: dict[str, Callable[[Any], Any]] = {
    "loudness": _loudness,
    "frequency_profile": _bands,
    "median_f0_hz": _pitch,
    "tempo": _tempo,
    "plurality": _plurality,
}


def _tags(value: Any, are_verbs: bool) -> list[str] | None:
    tokens: dict[str, None] = {}
    is_object = isinstance(value, dict)
    for item in value.values() if is_object else as_list(value):
        for part in item.split(",") if isinstance(item, str) and not is_object else (str(item),):
            tokens[_token(part, are_verbs)] = None
    tokens.pop("", None)
    return list(tokens) or None


@remembered
def _token(part: str, is_verb: bool) -> str:
    heading, _, rest = part.partition(":")
    token = tidy(rest if rest.strip() and heading.strip().lower() in AXES["perceived_audio_quality"] else part)
    if token in EMPTY_WORDS:
        return ""
    return " ".join(map(quirks.deinflect, token.split(" "))) if is_verb else token
