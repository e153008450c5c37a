"""Rewriting a Stage 1 answer as a numbered list of ``type | name | spans``."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from mixlab.cards.schema import Span
from mixlab.cards.text import key_form, remembered
from mixlab.cards.tolerant.decoration import answer_text, bare, without_emphasis, without_marker
from mixlab.cards.tolerant.times import holds_only_times, read_spans, read_time
from mixlab.io.json_objects import object_texts, parse_object

Entry = tuple[str, str, list[Span]]

_WELL_FORMED = re.compile(
    r"\d++[.)]\s*+(?:speech|music|sound effects?|sfx)\s*+\|([^|]++)"
    r"(?:\|(?:\s*+\d++(?:\.\d++)?+\s*+[-–]\s*+\d++(?:\.\d++)?+\s*+(?:;|$))*+\s*+)?",
    re.IGNORECASE,
)
_TYPE = re.compile(r"(?:^| )(?:(speech)|(music)|sound ?(?:effects?|fx|events?)|sfx|^effects?|^fx)$")
_NOT_A_QUALIFIER = re.compile(r"\b(?:no|non|not|without|absence|and|or|with|speech|music|effects?|sfx)\b")
_DENIAL = re.compile(r"none|absent|(?:not|none) (?:present|detected|heard|audible)|no (?:speech|music|sound effects?)")
_IN_MILLISECONDS = re.compile(r"[(\[](?:ms|milliseconds)[)\]]", re.IGNORECASE)
_END_OF_NUMBER = re.compile(r"(?<=\d)(?![\d.]|,\d| ?ms)")
_ASIDE = re.compile(r"\([^()]*+\)|\[[^\[\]]*+\]")
_NEXT_ITEM = re.compile(r"<br ?/?>|\\n|(?<=[\s;,\"])(?=\d{1,2}[.)] ?(?:speech|music|sound effects?|sfx) ?\|)", re.I)
_LOOSE_SEPARATOR = re.compile(r":(?!\d)|(?<=\s)[-–—](?=\s)|[—,;]|(?=[(\[])")
_FIRST_TIME = re.compile(r"(?<![^\s(\[:,;])[(\[]{0,3}(?:from |at |between |~)?\.?\d")
_LABEL = re.compile(r"([A-Za-z][A-Za-z _()]{1,24}?) ?[:=]\s*+")
_ROLES = {
    **dict.fromkeys(("type", "source_type", "category", "kind", "modality"), "type"),
    **dict.fromkeys(("name", "source_name", "short_name", "source", "label", "sound"), "name"),
    "description": "description",  # stands in for a name only where there is none
    **dict.fromkeys(
        ("spans", "span", "time_spans", "time_span", "time", "times", "timing", "timestamps", "timestamp"), "spans"
    ),
    **dict.fromkeys(("time_range", "time_ranges", "segments", "intervals", "when"), "spans"),
    **dict.fromkeys(("start", "start_time", "onset", "from"), "start"),
    **dict.fromkeys(("end", "end_time", "offset", "stop", "to"), "end"),
}


@remembered
def read_type(text: str) -> str | None:
    """The source type that a cell names: "**Music**", "sound_effect", "background music", "speech (male)"."""
    words = " ".join(re.findall(r"[a-z]+", _ASIDE.sub(" ", bare(text)).lower()))
    match = _TYPE.search(words)
    if match is None or words.count(" ") > 3 or _NOT_A_QUALIFIER.search(words[: match.start()]):
        return None
    return match[1] or match[2] or "sound effect"


def normalize_inventory(text: str, duration: float) -> str:
    """Rewrite an answer for the official reader. Well-formed lines pass through as they are."""
    text = answer_text(text)
    lines = [part.strip() for line in text.replace("｜", "|").splitlines() for part in _NEXT_ITEM.split(line)]
    written = list(_rewrite_lines(_with_wrapped_times(lines), duration))
    if "{" in text and not any(map(_is_well_formed, lines)):
        objects = (parse_object(snippet) for snippet in object_texts(text))
        entries = [entry for value in objects for entry in _entries_in_json(value, duration)]
        written = [_write(entry) for entry in entries] or written
    return "\n".join(written)


def _with_wrapped_times(lines: list[str]) -> list[str]:
    """Join each line that holds nothing but times to the line above it."""
    groups: list[list[str]] = []
    for line in lines:
        text = without_marker(line).strip("| ")
        if groups and groups[-1][0] and not text[:1].isalpha() and holds_only_times(text):
            groups[-1].append(text)
        else:
            groups.append([line])
    joined = []
    for line, *times in groups:
        if times:
            line = without_emphasis(line).rstrip("|;, ")
            gap = " " if line.endswith(":") else "; " if read_spans(line.rpartition("|")[2], 1.0) else " | "
            line += gap + "; ".join(times)
        joined.append(line)
    return joined


def _is_well_formed(line: str) -> bool:
    match = _WELL_FORMED.fullmatch(line)
    if match is None:
        return False
    name = match[1].strip()
    return bare(name) == name and not holds_only_times(name) and (line.count("|") > 1 or not _split_times(name)[1])


def _write(entry: Entry) -> str:
    kind, name, spans = entry
    if _DENIAL.fullmatch(name.lower()):  # "Music: none (0-10 s)"
        return ""
    times = "; ".join("-".join(np.format_float_positional(time) for time in span) for span in spans if min(span) >= 0)
    return f"1. {kind} | {' '.join(name.replace('|', '/').split()) or kind} | {times}"


def _role(label: str) -> str | None:
    return _ROLES.get(key_form(_ASIDE.sub("", label)))


def _rewrite_lines(lines: list[str], duration: float) -> Iterator[str]:
    header: list[str] = []  # the titles of a table's columns
    heading = None  # the type named by a line such as "Sound effects:"
    in_list = False
    block: dict[str, Any] = {}  # a source spread over "Type:", "Name:" and "Time:" lines
    for line in [*lines, "end"]:
        if not line:
            continue
        text = without_marker(line)
        cells = [bare(cell) for cell in re.split(r"[|\t]", text.strip("|"))]
        label = _LABEL.match(text) if len(cells) == 1 else None
        role = _role(label[1]) if label else None
        has_marker = text != without_emphasis(line).strip()
        if in_list and not has_marker:  # a remark after a heading's list is not on it
            heading = None
        in_list = has_marker and not _is_heading(text)
        if block and label and not role and not read_type(label[1]) and text[label.end() :]:
            continue  # "Confidence: high" among a source's lines
        if block and (role is None or role in block):
            yield from map(_write, _entry_from_roles(block, duration))
            block = {}
        if label and role:
            block[role] = text[label.end() :]
        elif _is_well_formed(line):
            yield line
        elif len(cells) > 1 and sum(_role(cell) is not None for cell in cells) >= 2:
            header = cells
        elif len(cells) > 1:
            yield from map(_write, _entry_from_cells(cells, header, heading, duration))
        elif _is_heading(text):
            heading = read_type(text)
        elif not any(map(str.isdigit, text)) and not holds_only_times(text.rpartition(":")[2]):
            is_item = line[0] in "-+•" or line.startswith("* ")
            heading = heading if is_item else read_type(text)
        else:
            yield from map(_write, _entry_from_prose(text, heading, duration))


def _is_heading(text: str) -> bool:
    """Whether a line opens a section: "Sound effects (2):", "Ambience:" or "Music"."""
    return not read_spans(text, 1.0) and (text.endswith(":") or _TYPE.fullmatch(text.lower()) is not None)


def _entry_from_cells(cells: list[str], header: list[str], heading: str | None, duration: float) -> list[Entry]:
    if len(cells) == len(header) and "type" in map(_role, header):
        columns = [
            (_role(title), _END_OF_NUMBER.sub(" ms", cell) if _IN_MILLISECONDS.search(title) else cell)
            for title, cell in zip(header, cells, strict=True)
        ]
        return _entry_from_roles(dict(reversed(columns)), duration)
    labels = [_LABEL.match(cell) for cell in cells]
    roles = {_role(label[1]): cell[label.end() :] for cell, label in zip(cells, labels, strict=True) if label}
    if "type" in roles:
        return _entry_from_roles(roles, duration)
    if cells[0].rstrip(".)").isdigit():
        cells = cells[1:]
    # "speech: a voice | 1-2" holds type and name in one cell.
    if read_type(cells[0].partition(":")[0]) and cells[0].partition(":")[2].strip():
        cells = [*map(bare, cells[0].split(":", 1)), *cells[1:]]
    exact = (n for n, cell in enumerate(cells) if key_form(cell) in ("speech", "music", "sound_effect", "sfx"))
    position = next(exact, 0) if read_type(cells[0]) is None or len(cells[0].split()) > 1 else 0
    if position and read_type(cells[0]) == "sound effect":
        position = 0  # "sound effect | music | 1-2" names its type first
    kind = read_type(cells[position])
    if kind is None and (heading is None or len(cells) > 2):
        return []
    rest = cells if kind is None else cells[:position] + cells[position + 1 :]
    name = next((cell for cell in rest if not holds_only_times(cell)), "")
    others = [cell for cell in rest if cell is not name]
    if not others:
        name, times = _split_times(name)
        others = [times]
    spans = read_spans(" | ".join(others), duration)
    if not spans and len(others) == 2 and all("." in cell or ":" in cell for cell in others):
        spans = read_spans(others, duration)
    return [(kind or heading or "", name, spans)] if name or spans else []


def _split_times(text: str) -> tuple[str, str]:
    """Part "dog barking (1.0-2.0)" into the name and the times that end the text."""
    for count, start in enumerate(_FIRST_TIME.finditer(text)):
        times = text[start.start() :]
        if holds_only_times(times) or holds_only_times(_ASIDE.sub("", times)):
            return text[: start.start()].rstrip(" :,;-–—"), times
        if count == 8:  # no name holds more numbers than this
            break
    return text, ""


def _entry_from_prose(text: str, heading: str | None, duration: float) -> list[Entry]:
    """A line without columns counts only if it names a type and ends in times."""
    if text.startswith('{"'):  # JSON, which is read as a whole
        return []
    words, times = _split_times(text)
    if not times:
        words, _, times = text.rpartition(":")
        if not holds_only_times(times):
            return []
    parts = [bare(part) for part in _LOOSE_SEPARATOR.split(words, maxsplit=1)] if words[:1] not in "([" else []
    if not parts and (aside := _ASIDE.match(words)):
        parts = [bare(aside[0]), bare(words[aside.end() :])]
    name = parts[1] if len(parts) > 1 else ""
    if parts and (kind := read_type(parts[0])) and (name or heading is None or len(parts[0].split()) == 1):
        return [(kind, name, read_spans(times, duration))]
    if kind := read_type(name):  # "dog barking (sound effect): 1-2"
        return [(kind, parts[0], read_spans(times, duration))]
    return [(heading, bare(words), read_spans(times, duration))] if heading and words else []


def _entry_from_roles(roles: dict[Any, Any], duration: float) -> list[Entry]:
    kind = read_type(str(roles.get("type")))
    if kind is None:
        return []
    spans = read_spans(roles.get("spans"), duration)
    start, end = read_time(roles.get("start")), read_time(roles.get("end"))
    if start is not None and end is not None:
        spans.append((start, end))
    return [(kind, bare(str(roles.get("name") or roles.get("description") or "")), spans)]


def _entries_in_json(value: Any, duration: float, kind: str | None = None) -> list[Entry]:
    """Sources as objects, at any depth. A key such as "music" gives its type to the objects under it."""
    if isinstance(value, list):
        return [entry for item in value for entry in _entries_in_json(item, duration, kind)]
    if not isinstance(value, dict) or value.get("present") is False:
        return []
    roles = {_role(key): item for key, item in reversed(value.items())}
    if read_type(str(roles.get("type"))) or (kind and ("spans" in roles or "start" in roles)):
        return _entry_from_roles({"type": kind, **roles}, duration)
    entries = []
    for key, item in value.items():
        found = _entries_in_json(item, duration, read_type(key) or kind)
        if not found and key_form(key) in ("speech", "music") and (spans := read_spans(item, duration)):
            found = [(key_form(key), "", spans)]  # {"speech": [[1, 2]]}
        entries += found
    return entries
