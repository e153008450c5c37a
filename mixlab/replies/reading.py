"""Reading saved replies as rows, for multiple choice and open answers alike."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from mixlab.io.cells import Row, header_of, id_of, list_of, rows_of, suffix_of, text_of
from mixlab.io.columns import Roles, present
from mixlab.io.errors import InputError, warn
from mixlab.replies.harnesses import LOG_COLUMNS, as_replies, read_inspect_archive
from mixlab.replies.naming import REPLY_SUFFIXES, ReplySet, reply_sets

INCOMPLETE_ENDINGS = ("cut off", "empty", "failed", "refused")  # in the status column that mixlab run writes
SHARED_ROLES = {
    "condition": ("condition",),
    "status": ("status",),
    "audio_from": ("audio_from",),
    "prompt_fingerprint": ("prompt_fingerprint",),
    "seconds": ("seconds",),
    "harness_score": ("harness_score",),
}

_NOT_JSON = "-overall.json"  # UltraEval-Audio prints its totals into this file


class ReplyFile(NamedTuple):
    """The rows of one set of replies."""

    origin: ReplySet
    rows: list[Row]
    harness: str  # that wrote them, or ""


def read_reply_files(
    source: Any,
    expected: Sequence[str],
    reply_names: Sequence[str],
    *,
    pattern: str = "*",
    companions: tuple[str, ...] = (),
    read_log: Callable[[Path], list[Row]] | None = None,
    adapt: Callable[[list[Row]], list[Row]] = lambda rows: rows,
) -> list[ReplyFile]:
    """Read what `reply_sets` lists, leaving out a folder's files that have none of the columns `reply_names`.

    `companions` are the names of files that belong beside replies, and are left out with no warning. For
    benchmarks' own logs, `read_log` reads a ``.log`` file (no rows if it is no such log), and `adapt` adds cells.
    """
    files = []
    sets = reply_sets(source, (*REPLY_SUFFIXES, ".log") if read_log else REPLY_SUFFIXES, pattern=pattern)
    for origin in sets:
        if origin.folder is not None and origin.content.name.endswith((_NOT_JSON, *companions)):
            continue
        is_log = origin.is_file and suffix_of(origin.content) == ".log"
        if is_log and read_log and (logged := read_log(Path(origin.content))):
            rows = logged
        elif is_log and origin.folder is not None:
            continue
        elif origin.is_file and suffix_of(origin.content) == ".eval":
            rows = read_inspect_archive(origin.content)
        else:
            rows = rows_of(origin.content, [*expected, *LOG_COLUMNS], "the table of replies")
        harness, rows = as_replies(adapt(rows))
        if origin.folder is not None and not present(header_of(rows), reply_names):
            warn(f"{origin.content} was skipped: it has no column of replies")
        elif harness == "OpenAI batch" and len(sets) > 1 and not any(row.get("system") for row in rows):
            warn(f"{origin.content} was skipped: its requests failed, and name no model; they count as missing")
        else:
            files.append(ReplyFile(origin, rows, harness))
    if not files:
        raise InputError("no file of replies was found", sets[0].content.parent if sets[0].folder else None)
    return files


def reply_cells(rows: list[Row], columns: Sequence[str], roles: Roles) -> tuple[list[Any], list[str]]:
    """Each row's reply, and its column. `columns` are those that could hold replies, best first.

    Files that were joined together have their replies under several names. A column that differs from a better one
    in some row holds something else, such as a parsed guess, and is never read.
    """
    cells, sources = [row.get(columns[0]) for row in rows], [columns[0]] * len(rows)
    is_blank = [not text_of(cell).strip() for cell in cells]
    for column in columns[1:] if any(is_blank) else ():
        others = [row.get(column) for row in rows]
        filled = [number for number, cell in enumerate(others) if text_of(cell).strip()]
        gaps = [number for number in filled if is_blank[number]]
        is_same_kind = all(is_blank[n] or text_of(others[n]) == text_of(cells[n]) for n in filled)
        if is_same_kind and not all(is_blank):
            for number in gaps:
                cells[number], sources[number], is_blank[number] = others[number], column, False
        elif gaps:
            warn(
                f"{rows[0].path}: {len(gaps):,} row(s) have nothing under {columns[0]!r}, and their {column!r} was not "
                f"read; choose with {roles.flag} reply=NAME"
            )
    return cells, sources


def ending_of(status: Any) -> str | None:
    """How a reply failed to end well, or None."""
    ending = text_of(status).strip().lower()
    return ending if ending in INCOMPLETE_ENDINGS else None


def number_of(cell: Any) -> float:
    """A cell as a number, which may have a decimal comma; NaN for anything else."""
    try:
        return float(text_of(cell).replace(",", "."))
    except ValueError:
        return math.nan


def further_cells(row: Row, columns: Mapping[str, str]) -> dict[str, Any]:
    """Those of ``audio_from``, ``prompt_fingerprint``, ``seconds`` and ``harness_score`` that a row has."""
    cells: dict[str, Any] = {}
    for role in ("audio_from", "prompt_fingerprint"):
        if role in columns and (text := id_of(row.get(columns[role]))):
            cells[role] = text
    for role in ("seconds", "harness_score"):
        if role in columns and math.isfinite(number := number_of(row.get(columns[role]))):
            cells[role] = number
    return cells


def paths_of(cell: Any) -> tuple[str, ...]:
    """The paths in a cell: one, a list, or the audio object of a Hugging Face dataset."""
    cell = cell.get("path") if isinstance(cell, dict) else cell
    return tuple(filter(None, listed if (listed := list_of(cell)) is not None else [id_of(cell)]))


def passes_of(rows: list[Row], columns: Mapping[str, str], harness: str) -> list[dict[int, int]]:
    """Split rows into passes over the benchmark. Each maps its rows' numbers to the positions that they suggest."""
    passes: dict[Hashable, dict[int, int]] = defaultdict(dict)
    labels = [columns[role] for role in ("system", "condition", "trial") if role in columns]
    for number, row in enumerate(rows):
        positions = passes[tuple(text_of(row.get(column)) for column in labels)]
        stated = id_of(row.get("position")) if harness else ""
        positions[number] = int(stated) if stated.isdecimal() and len(stated) < 12 else len(positions)
    return list(passes.values())
