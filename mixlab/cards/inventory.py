"""The official reading of a Stage 1 answer, and the merge of its sources."""

import re
from collections.abc import Iterable
from typing import Any

from mixlab.cards import quirks

# Possessive quantifiers keep both patterns linear on any input; they accept what the official ones accept.
_LINE = re.compile(r"\d++[.)]\s*+(speech|music|sound effects?|sfx)\s*+\|([^|]++)(?:\|(.*+))?", re.IGNORECASE)
_SPAN = re.compile(r"(?<!\d)(\d++(?:\.\d*+)?+)\s*+[-–to]++\s*+(\d++(?:\.\d*+)?+)")


def parse_inventory(text: str, duration: float) -> list[dict[str, Any]]:
    """One source for each line like ``2. sound effect | door knocking | 1.0-2.0; 4.5-5.0``."""
    sources = []
    for line in text.splitlines():
        if match := _LINE.fullmatch(line.strip()):
            kind = match[1].lower()
            times = ((float(start), float(end)) for start, end in _SPAN.findall(match[3] or ""))
            sources.append(
                {
                    "type": kind if kind in ("speech", "music") else "sound effect",
                    "name": match[2].strip(),
                    "spans": [quirks.cap_end_only(start, end, duration) for start, end in times if end > start],
                }
            )
    return sources


def merge_sources(sources: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """Pool all speech, all music, and sound effects of one name, keeping the first one's name and place."""
    pools: dict[tuple[str, str], tuple[str, list[Any]]] = {}
    for source in sources:
        kind = source["type"]
        name = kind if kind in ("speech", "music") else source["name"]
        pools.setdefault((kind, name.lower()), (name, []))[1].extend(source["spans"])
    return [
        {"type": kind, "name": name, "spans": [list(span) for span in quirks.unite_as_written(spans)]}
        for (kind, _), (name, spans) in pools.items()
    ]
