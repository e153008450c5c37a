"""Reading times and spans in the ways that people and models write them."""

import re
import unicodedata
from typing import Any

from mixlab.cards.schema import Span
from mixlab.cards.text import key_form
from mixlab.io.json_objects import is_number

_UNIT = r"(?:\s?(?:milliseconds?|msecs?|ms|seconds?|secs?|s)\b|\")"
_CLOCK = r"\d{1,2}(?::\d{2}){1,2}(?:[.,]\d{1,6}(?![\d:]))?"
_NUMBER = r"(?:\d{1,9}(?:\.\d{0,17}(?!\.))?|\.\d{1,17})"
_TIME = rf"((?:{_CLOCK}|{_NUMBER})(?![\d:]|\.\d){_UNIT}?)"
_START = r"(?<![\d:.])"

_LONE_TIME = re.compile(_TIME)
_RANGE = re.compile(rf"{_START}{_TIME}-(?:{_TIME}|(?:the )?end\b)(?: ?([a-z%]+))?")
_BRACKETED_PAIR = re.compile(rf"[\[(] ?{_TIME} ?[,;] ?{_TIME} ?[\])]")
_BETWEEN = re.compile(rf"\bbetween {_TIME} and {_TIME}")
_START_END = re.compile(
    rf"\b(?:start(?:s|ing)?|onset|begins?)(?:[ _]time| at)?[ :=]{{0,3}}{_TIME}[ ,;|-]{{0,3}}(?:and )?"
    rf"(?:end(?:s|ing)?|offset|stops?)(?:[ _]time| at)?[ :=]{{0,3}}{_TIME}"
)
_SEPARATOR = re.compile(r" ?(?:[-=]++>|[-‐‑‒–—―−~〜→⟶⇒]++|\.{2,3}+|(?<![a-z])(?:to|until|till|through)(?![a-z])) ?")
# A whole range with decimal commas. In "1-2,3-4" the comma parts two ranges, and nothing matches.
_COMMA_RANGE = re.compile(rf"(?<![\d.,:-])\d++(?:,\d++)?+{_UNIT}?-\d++(?:,\d++)?+(?![\d:-]|[.,]\d|{_UNIT}-)")
_APPROXIMATELY = re.compile(r"(?:(?<![\ds] )(?<![\ds])~|≈|\b(?:about|around|approx(?:imately|\.)?|roughly) )(?=[\d.])")
_THOUSANDS = re.compile(r"(?<![\d.,:])(\d{1,2}),(?=\d{3}(?:-[\d,]{1,6})? ?m(?:s|illis))")  # "1,500 ms"
_COLON_FOR_POINT = re.compile(r"(?<=\d:\d\d):(?=\d{3}\b)")  # "00:01:500"
# Ranges that say when a source is silent, how long or how often it sounds, or how sure the model is.
_NOT_A_SPAN = re.compile(
    r"\b(?:(?:except|not|pauses?|gaps?|silent|silence)(?: at| from| for| during| of)?|every|lasts|lasting|confidence)"
    rf"[ :=]{{1,2}}{_TIME}-{_TIME}"
)
_WRAPPED_TIME = re.compile(rf"[<\[(]{_TIME}[>\])]")
_REMARK = re.compile(r"\([^()]*+\)")
_WORD = re.compile(r"[a-z]++")
_TIME_WORDS = frozenset(
    {"s", "ms", "sec", "secs", "second", "seconds", "msec", "milliseconds", "from", "and", "at", "the", "end", "again"}
    | {"time", "times", "span", "spans", "timestamp", "timestamps", "then", "also"}
)
_OTHER_UNITS = frozenset({"hz", "khz", "db", "dbfs", "lufs", "bpm", "%", "x", "people", "m", "min", "minutes"})
_WHOLE_CLIP = re.compile(r"(?:throughout|(?:throughout |for )?(?:the )?(?:entire|whole|full) (?:clip|audio|duration|"
                         r"recording|time)|throughout the (?:clip|audio|recording))\.?")  # fmt: skip
_START_KEYS = ("start", "start_time", "start_s", "start_sec", "onset", "begin", "from")
_END_KEYS = ("end", "end_time", "end_s", "end_sec", "offset", "stop", "to")


def read_time(value: Any) -> float | None:
    """One time in seconds: ``2.5``, ``"2,5"``, ``"2.5 s"``, ``"2500ms"`` or ``"00:02.500"``."""
    if is_number(value):
        return float(value)
    text = _plain_figures(value.strip().lower()).replace(",", ".") if isinstance(value, str) else ""
    return _seconds(text, _is_milliseconds(text)) if _LONE_TIME.fullmatch(text) else None


def read_spans(value: Any, duration: float) -> list[Span]:
    """Every span in a text or a JSON value."""
    if isinstance(value, str):
        return _spans_in_text(value, duration)
    if isinstance(value, dict):
        members = {key_form(key): item for key, item in value.items()}
        value = [next((members[key] for key in keys if key in members), None) for keys in (_START_KEYS, _END_KEYS)]
    if not isinstance(value, list):
        return []
    if len(value) == 2 and (start := read_time(value[0])) is not None and (end := read_time(value[1])) is not None:
        return [(start, end)]
    return [span for item in value for span in read_spans(item, duration)]


def holds_only_times(text: str) -> bool:
    """Whether a text is spans and nothing else, which tells a time column from a name."""
    text = _uniform(text)
    return bool(_WHOLE_CLIP.fullmatch(text)) or (bool(_RANGE.search(text)) and _has_only_time_words(text))


def _has_only_time_words(text: str) -> bool:
    return _TIME_WORDS.issuperset(_WORD.findall(text))


def _plain_figures(text: str) -> str:
    return _COLON_FOR_POINT.sub(".", _THOUSANDS.sub(r"\1", text))


def _uniform(text: str) -> str:
    """Write every span as ``start-end``."""
    text = " ".join(unicodedata.normalize("NFKC", text).lower().split())
    text = _WRAPPED_TIME.sub(r"\1", _APPROXIMATELY.sub("", text.replace("'", "").replace("sec.", "sec")))
    text = _START_END.sub(r"\1-\2", _BETWEEN.sub(r"\1-\2", text))
    text = _BRACKETED_PAIR.sub(r"\1-\2;", re.sub(r'"(?=[\d.])|(?<=\d)"', "", text))
    return _COMMA_RANGE.sub(lambda match: match[0].replace(",", "."), _plain_figures(_SEPARATOR.sub("-", text)))


def _spans_in_text(text: str, duration: float) -> list[Span]:
    text = _NOT_A_SPAN.sub(";", _uniform(text))
    if _WHOLE_CLIP.fullmatch(text):
        return [(0.0, duration)]
    # A range inside a worded remark is an aside, unless it is all there is.
    outside = _REMARK.sub(lambda remark: remark[0] if _has_only_time_words(remark[0]) else ";", text)
    return _ranges(outside, duration) or _ranges(text, duration)


def _ranges(text: str, duration: float) -> list[Span]:
    spans = []
    for start, end, following in _RANGE.findall(text):
        counts_things = (start + end).isdigit() and re.fullmatch(r"[a-z]+[^su]s", following)
        if following in _OTHER_UNITS or counts_things:
            continue
        # One unit after a range holds for both of its ends.
        start_in_ms = _is_milliseconds(start) or (_is_milliseconds(end) and start[-1].isdigit())
        spans.append((_seconds(start, start_in_ms), _seconds(end, _is_milliseconds(end)) if end else duration))
    return spans


def _is_milliseconds(time: str) -> bool:
    return "m" in time


def _seconds(time: str, in_milliseconds: bool) -> float:
    total = 0.0
    for part in re.sub(r'[a-z" ]', "", time).replace(",", ".").split(":"):
        total = total * 60 + float(part)
    return total / 1000 if in_milliseconds else total
