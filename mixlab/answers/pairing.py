"""Open answers beside their references: the table that captions, labels, rankings and music tasks are scored from."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from mixlab.io import limits
from mixlab.io.cells import Row, as_rows, id_of, list_of, read_rows, text_of
from mixlab.io.errors import InputError, excerpt, warn
from mixlab.io.files import PathLike, digest
from mixlab.io.spreadsheets import column_key
from mixlab.questions.loading import some_ids

Answers: TypeAlias = PathLike | Sequence[PathLike] | pd.DataFrame

_NAMES = {
    "id": ("id", "eid", "item", "question_id", "uuid", "file_name"),
    "reply": ("reply", "response", "prediction", "model_output", "caption", "ranking"),
    "reference": ("reference", "references", "correct_answer", "answer", "labels", "label", "relevant", "output"),
    "question": ("question", "instruction", "query"),
    "clip": ("clip", "audio_path", "audio"),
    "system": ("system", "model"),
    "condition": ("condition",),
}
_NUMBERED_CAPTIONS = tuple(f"caption_{number}" for number in range(1, 10))  # as in Clotho
_COLUMNS = ["system", "condition", "id", "clip", "question", "reply", "reference", "source", "place"]


def read_answers(
    replies: Answers,
    references: PathLike | pd.DataFrame | None = None,
    *,
    columns: Mapping[str, str] | None = None,
    split: str = "test",
) -> pd.DataFrame:
    """Read open answers and pair them with their references. A missing reply counts as an empty one.

    Parameters
    ----------
    replies : path-like, list of them, or DataFrame
        Rows with a ``reply`` and either an ``id`` or their own ``reference``; ``system``, ``condition``, ``clip`` and
        ``question`` are optional. CMI-Bench's prediction rows are recognised.
    references : path-like or DataFrame, optional
        Rows with ``id`` and ``reference``, or CMI-Bench's own. Several rows of one id make a list.
    columns : mapping, optional
        Other names for those columns, such as ``{"reply": "text"}``.
    split : str
        Where references have a ``split`` column with several values, the rows to keep.

    Returns
    -------
    DataFrame
        A row per system, condition and id, with the ``source`` and ``place`` of its reference for messages.
    """
    if unknown := [role for role in columns or {} if role not in _NAMES]:
        raise InputError(f"{unknown[0]!r} is no role of a column; the roles are {', '.join(_NAMES)}")
    names = _NAMES | {role: (name,) for role, name in (columns or {}).items()}
    truth, present = None, set()
    if references is not None:
        rows = _rows(references, names)
        own = names if "reference" in (columns or {}) else names | {"reference": (*names["reference"], "caption")}
        truth, present = _references(rows, own, split), set(rows[0].cells)
    runs: dict[tuple[str, str], dict[str, dict[str, Any]]] = {}
    files = [replies] if isinstance(replies, str | os.PathLike | pd.DataFrame) else list(replies)
    for file in files:
        rows = _rows(file, names)
        if absent := [name for name in (columns or {}).values() if column_key(name) not in {*present, *rows[0].cells}]:
            raise InputError(f"no column {excerpt(absent[0])}", rows[0].path)
        _require(rows, names["reply"], "reply")
        if truth is None:
            _require(rows, (*names["reference"], *_NUMBERED_CAPTIONS), "reference")
        default = "system" if isinstance(file, pd.DataFrame) else Path(file).name.removesuffix(".gz").rsplit(".", 1)[0]
        has_systems = any(text_of(row.get(*names["system"])).strip() for row in rows)
        for number, row in enumerate(rows, 1):
            system, condition = (text_of(row.get(*names[role])).strip() for role in ("system", "condition"))
            if not system and has_systems:
                raise row.error("the system is empty, though other rows name theirs")
            run = runs.setdefault((system or default, condition or "original"), {})
            name = _id(row, names) or (str(number) if truth is None else "")
            if name in run:
                raise row.error(f"a second reply to {excerpt(name)} by the same system under the same condition")
            if truth is not None and name not in truth:
                raise row.error(f"no reference has the id {excerpt(name)}")
            reply = row.get(*names["reply"])
            if len(text_of(reply)) > limits.MAX_ANSWER_CHARS:
                raise row.error(f"the reply is longer than {limits.MAX_ANSWER_CHARS:,} characters")
            run[name] = (_item(row, name, names) if truth is None else truth[name]) | {"reply": _plain(reply)}
    return _completed(runs, truth)


def as_answers(answers: Answers) -> pd.DataFrame:
    """Take a table from `read_answers` as it is, and read anything else."""
    is_read = isinstance(answers, pd.DataFrame) and set(_COLUMNS) <= set(answers) and len(answers)
    return answers.reset_index(drop=True) if is_read else read_answers(answers)  # type: ignore[union-attr]


def reference_error(answers: pd.DataFrame, position: int, cause: str) -> InputError:
    """An error that names the file and line of one row's reference."""
    return InputError(cause, answers["source"].iloc[position], answers["place"].tolist()[position])


def _rows(source: PathLike | pd.DataFrame, names: Mapping[str, Sequence[str]]) -> list[Row]:
    if isinstance(source, pd.DataFrame):
        labels = (f"row {label}" for label in source.index)
        return as_rows("the table", list(zip(labels, source.to_dict("records"), strict=True)))
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"answers come as a file or a DataFrame, not as {excerpt(source)}")
    return read_rows(source, [*(name for own in names.values() for name in own), *_NUMBERED_CAPTIONS])


def _require(rows: list[Row], names: Sequence[str], role: str) -> None:
    if all(row.get(*names) is None for row in rows):
        cause = f"no {role} column, such as {names[0]!r}; the columns are {excerpt(list(rows[0].cells), 200)}"
        raise InputError(cause, rows[0].path)
    rivals = {text_of(cell): name for name in reversed(names) if (cell := rows[0].get(name)) is not None}
    if len(others := [name for name in names if name in rivals.values() and name not in _NUMBERED_CAPTIONS]) > 1:
        warn(f"{rows[0].path}: the {role} is read from {others[0]!r}, not {others[1]!r}; choose with --columns {role}=")


def _plain(cell: Any) -> Any:
    """Lists and objects stay as they are; all else becomes text."""
    cell = cell.tolist() if hasattr(cell, "tolist") else list(cell) if isinstance(cell, tuple | set) else cell
    return cell if isinstance(cell, list | dict) else "" if cell is pd.NA else text_of(cell)


def _clip(row: Row, names: Mapping[str, Sequence[str]]) -> str:
    cell = row.get(*names["clip"])
    return "+".join(list_of(cell) or [id_of(cell)])


def _id(row: Row, names: Mapping[str, Sequence[str]]) -> str:
    """CMI-Bench's rows have an empty id; the excerpt and the instruction tell them apart."""
    if (name := id_of(row.get(*names["id"]))) or not (clip := _clip(row, names)):
        return name
    start, question = id_of(row.get("audio_start")), text_of(row.get(*names["question"])).strip()
    return clip + (f"@{start}" if start else "") + (f"#{digest(question)[:8]}" if question else "")


def _item(row: Row, name: str, names: Mapping[str, Sequence[str]]) -> dict[str, Any]:
    reference = row.get(*names["reference"])
    if reference is None:
        reference = [text for column in _NUMBERED_CAPTIONS if (text := text_of(row.get(column)).strip())] or None
    if reference is None or (isinstance(reference, float) and reference != reference):
        raise row.error("the row has no reference")
    item = {"id": name, "clip": _clip(row, names) or name, "question": text_of(row.get(*names["question"])).strip()}
    return item | {"reference": _plain(reference), "source": str(row.path), "place": row.place}


def _references(rows: list[Row], names: Mapping[str, Sequence[str]], split: str) -> dict[str, dict[str, Any]]:
    _require(rows, (*names["reference"], *_NUMBERED_CAPTIONS), "reference")
    splits = [list_of(row.get("split")) or [text_of(row.get("split")).strip()] for row in rows]
    if len(known := {name for own in splits for name in own}) > 1:
        if split not in known:
            raise InputError(f"no split {split!r}; it has {excerpt(sorted(known))}", rows[0].path)
        rows = [row for row, own in zip(rows, splits, strict=True) if split in own]
    items: dict[str, dict[str, Any]] = {}
    for row in rows:
        if not (name := _id(row, names)):
            raise row.error("the id is missing")
        item = _item(row, name, names)
        if (first := items.setdefault(name, item)) is not item:
            if not isinstance(first["reference"], list):
                first["reference"] = [first["reference"]]
            first["reference"] += item["reference"] if isinstance(item["reference"], list) else [item["reference"]]
    return items


def _completed(
    runs: dict[tuple[str, str], dict[str, dict[str, Any]]], truth: dict[str, dict[str, Any]] | None
) -> pd.DataFrame:
    """Every run owes every item, or a system could gain by skipping the hard ones."""
    if not runs:
        raise InputError("no replies were given")
    owed = truth or {name: item for run in runs.values() for name, item in run.items()}
    rows = []
    for (system, condition), run in runs.items():
        if missing := [name for name in owed if name not in run]:
            warn(f"{system} ({condition}) lacks {len(missing)} replies, which count as empty: {some_ids(missing)}")
        own = (run.get(name) or item | {"reply": ""} for name, item in owed.items())
        rows += [item | {"system": system, "condition": condition} for item in own]
    return pd.DataFrame(rows, columns=_COLUMNS, dtype=object)
