"""Open answers beside their references: the table that captions, labels, rankings and music tasks are scored from."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import pandas as pd

from mixlab.io import limits
from mixlab.io.cells import Row, header_of, id_of, list_of, rows_of, text_of
from mixlab.io.columns import Roles, present, require_column
from mixlab.io.errors import InputError, excerpt, some_ids, warn
from mixlab.io.files import PathLike, digest
from mixlab.io.records import paused_gc
from mixlab.io.spreadsheets import column_key
from mixlab.replies.joining import Clues, Joiner
from mixlab.replies.naming import RunName, SavedReplies, Stated, name_runs
from mixlab.replies.reading import (
    INCOMPLETE_ENDINGS,
    SHARED_ROLES,
    ReplyFile,
    ending_of,
    further_cells,
    number_of,
    passes_of,
    paths_of,
    read_reply_files,
    reply_cells,
)

Answers: TypeAlias = SavedReplies
Item: TypeAlias = dict[str, Any]
# A row of some benchmark's own files, and its number from 0 -> its cells by role, and any further columns. Empty for a
# row in another layout.
Layout: TypeAlias = Callable[[Row, int], dict[str, Any]]

_REPLY_NAMES = ("reply", "response", "prediction", "model_output", "caption", "ranking")
_ROLES = Roles(
    {
        "id": ("id", "eid", "item", "question_id", "uuid", "file_name"),
        "reply": (*_REPLY_NAMES, "model_prediction", "caption_predicted", "predicted_caption"),
        "reference": ("reference", "references", "correct_answer", "answer", "labels", "label", "relevant", "output"),
        "question": ("question", "instruction", "query"),
        "clip": ("clip", "youtube_id", "ytid"),
        "audio": ("audio_path", "audio", "audioid"),
        "start": ("audio_start",),
        "end": ("audio_end",),
        "system": ("system", "model"),
        **SHARED_ROLES,
    },
    "--columns",
)
_REFERENCE_ROLES = _ROLES._replace(
    names={**_ROLES.names, "reply": (), "reference": (*_ROLES.names["reference"], "caption")}
)
_NUMBERED_CAPTIONS = tuple(f"caption_{number}" for number in range(1, 10))  # as in Clotho
_COLUMNS = ["system", "condition", "id", "clip", "question", "reply", "reference", "source", "place"]
_FURTHER = {"ending": None, "audio": (), "start": math.nan, "seconds": math.nan}  # with their values where unknown
_OPTIONAL = ("audio_from", "prompt_fingerprint", "harness_score")
_FURTHER_CELL = "mixlabfurther"
_SECOND_REPLY = "a second reply to {} by the same system under the same condition"
# Data sets that save each excerpt as a file. The first group is the recording.
# Elsewhere a final number is as likely to count takes or speakers, so no other files are put together.
_EXCERPTS = (
    re.compile(r"(.*(?:giantsteps_clips|GS-key)/(?:.*/)?\d+)-\d+\.\w+"),
    re.compile(r"(.*VocalSet/(?:.*/)?[fm]\d+_[^/]*)_\d\d\.\w+"),
    re.compile(r"(.*(?:MTT|(?i:magnatagatune))/(?:.*/)?[^/]*)-\d+-\d+\.\w+"),
)


class NoReferencesError(InputError):
    """Replies that do not carry their references, and came without them."""


class _Table(NamedTuple):
    """Rows, and the column of each role."""

    rows: list[Row]
    columns: dict[str, str]

    def cell(self, row: Row, role: str) -> Any:
        """A row's cell for a role, or None."""
        return row.get(self.columns[role]) if role in self.columns else None


def read_answers(
    replies: Answers,
    references: PathLike | pd.DataFrame | None = None,
    *,
    columns: Mapping[str, str] | None = None,
    split: str = "test",
    pattern: str = "*",
) -> pd.DataFrame:
    """Read open answers and pair them with their references. A missing reply counts as an empty one.

    Parameters
    ----------
    replies : path-like, run, rows, DataFrame, a list of these, or a mapping from system names to them
        Rows with a ``reply`` and either an ``id`` or their own ``reference``; ``system``, ``condition``, ``clip`` and
        ``question`` are optional. CMI-Bench's replies and the logs of other harnesses are recognised.
    references : path-like or DataFrame, optional
        Rows with ``id`` and ``reference``, or CMI-Bench's own. Several rows of one id make a list.
    columns : mapping, optional
        Other names for those columns, such as ``{"reply": "text"}``.
    split : str
        Where references have a ``split`` column with several values, the rows to keep.
    pattern : str
        Of a folder of replies, the files to read, such as ``"*_GS_key.jsonl"``.

    Returns
    -------
    DataFrame
        A row per system, condition and id. ``clip`` is the recording, ``audio`` a tuple of paths, and ``start`` and
        ``seconds`` place the excerpt where known. ``ending`` is None, ``missing``, ``cut off``, ``empty``, ``failed``
        or ``refused``. ``source`` and ``place`` say where the reference stands. ``audio_from`` and ``harness_score``
        are there if any reply has them.
    """
    return paired_answers(replies, references, columns, split, pattern)


@paused_gc()
def paired_answers(
    replies: Answers,
    references: PathLike | pd.DataFrame | None,
    columns: Mapping[str, str] | None,
    split: str,
    pattern: str,
    layout: Layout | None = None,
) -> pd.DataFrame:
    """`read_answers` for files that may be in a benchmark's own `layout`."""
    chosen = dict(columns or {})
    _ROLES.check(chosen)
    expected = [*chosen.values(), *_ROLES.usual(), *_NUMBERED_CAPTIONS]
    reply_names = [*chosen.values(), *_ROLES.usual("reply")]
    files = read_reply_files(replies, expected, reply_names, pattern=pattern, adapt=partial(_laid_out, layout))
    reference_rows = None if references is None else _reference_rows(references, expected, layout)
    tables = [_reply_table(file, chosen, reference_rows) for file in files]
    if reference_rows is None:
        items: dict[str, Item] = {}
        answers = [_with_own_references(file, table, items) for file, table in zip(files, tables, strict=True)]
    else:
        items = _references(_reference_table(reference_rows, chosen, tables[0]), split, any(map(_is_cmi, tables)))
        files, tables, answers = _joined(files, tables, items)
    return _completed(_runs(files, tables, answers), items)


def read_references(
    references: PathLike | pd.DataFrame, columns: Mapping[str, str] | None, split: str, layout: Layout | None = None
) -> pd.DataFrame:
    """The items that replies are owed to, with the columns of `read_answers` that do not depend on a reply."""
    chosen = dict(columns or {})
    rows = _reference_rows(references, [*chosen.values(), *_ROLES.usual(), *_NUMBERED_CAPTIONS], layout)
    items = _references(_reference_table(rows, chosen, None), split, False)
    listed = [item | {"clip": item["clip"] or name} for name, item in items.items()]
    return pd.DataFrame(listed, dtype=object).astype({"start": float, "seconds": float})


def _reference_rows(source: PathLike | pd.DataFrame, expected: list[str], layout: Layout | None) -> list[Row]:
    """A benchmark with a layout of its own may be a folder of several tables."""
    is_folder = layout and not isinstance(source, pd.DataFrame) and Path(source).is_dir()
    tables: list[Any] = sorted(Path(source).glob("[!.]*.csv")) if is_folder else []
    return [row for table in tables or [source] for row in _laid_out(layout, rows_of(table, expected, "the table"))]


def _laid_out(layout: Layout | None, rows: list[Row]) -> list[Row]:
    """The rows with the cells that a layout finds in them. Columns with no role travel together in one cell."""
    laid_out = []
    for number, row in enumerate(rows if layout else ()):
        try:
            cells = layout(row, number) if layout else {}
        except InputError as error:
            raise row.error(error.cause) from None
        further = {name: cells.pop(name) for name in list(cells) if name not in _ROLES.names}
        # A column that the layout has read must not pass for a rival of its own cell.
        rivals = {column_key(name) for role in cells for name in _REFERENCE_ROLES.usual(role) or _ROLES.usual(role)}
        kept = {key: cell for key, cell in row.cells.items() if key not in rivals}
        laid_out.append(row._replace(cells=kept | cells | {_FURTHER_CELL: further}))
    return laid_out or rows


def as_answers(answers: Answers) -> pd.DataFrame:
    """Take a table from `read_answers` as it is, and read anything else."""
    if isinstance(answers, pd.DataFrame) and set(_COLUMNS) <= set(answers) and len(answers):
        absent = {name: [value] * len(answers) for name, value in _FURTHER.items() if name not in answers}
        return answers.reset_index(drop=True).assign(**absent)
    return read_answers(answers)


def reference_error(answers: pd.DataFrame, position: int, cause: str) -> InputError:
    """An error that names the file and line of one row's reference."""
    return InputError(cause, answers["source"].iloc[position], answers["place"].tolist()[position])


def _reply_table(file: ReplyFile, chosen: dict[str, str], reference_rows: list[Row] | None) -> _Table:
    """A column that the user named may be the replies', the references', or both."""
    rows, header = file.rows, header_of(file.rows)
    for name in chosen.values():
        require_column([*header, *header_of(reference_rows or [])], name, rows[0].path)
    chosen = {
        role: name
        for role, name in chosen.items()
        if present(header, [name]) and (role != "reference" or reference_rows is None)
    }
    if file.harness:
        added = {"question": "prompt", "reply": "reply", "reference": "reference"}
        chosen = {role: name for role, name in added.items() if present(header, [name])} | chosen
        rows = _first_trial(rows)
    table = _Table(rows, _ROLES.find(header, chosen, rows[0].path))
    _require(table, "reply", _ROLES, chosen)
    if reference_rows is None:
        if "reference" not in table.columns and not present(header, _NUMBERED_CAPTIONS):
            raise NoReferencesError(_ROLES.missing("reference", header, rows[0].path).cause, rows[0].path)
        _require(table, "reference", _ROLES, chosen)
    others = [] if "reply" in chosen else present(header, _ROLES.usual("reply"))
    candidates = [table.columns["reply"], *(name for name in others if name not in table.columns.values())]
    cells = reply_cells(rows, candidates, _ROLES)[0]
    rows = [row._replace(cells=row.cells | {"mixlabreply": cell}) for row, cell in zip(rows, cells, strict=True)]
    return _Table(rows, table.columns | {"reply": "mixlabreply"})


def _first_trial(rows: list[Row]) -> list[Row]:
    trials = [text_of(row.get("trial")) for row in rows]
    if len(set(trials)) > 1:
        warn(f"{rows[0].path}: each item was asked {len(set(trials))} times, and only the first reply is scored")
    first = min(trials)
    return [row for row, trial in zip(rows, trials, strict=True) if trial == first]


def _reference_table(rows: list[Row], chosen: dict[str, str], replies: _Table | None) -> _Table:
    header = header_of(rows)
    chosen = {
        role: name for role, name in chosen.items() if role != "reply" and (replies is None or present(header, [name]))
    }
    if replies is not None and "id" in replies.columns and present(header, [replies.columns["id"]]):
        chosen.setdefault("id", replies.columns["id"])  # the one that both files have
    table = _Table(rows, _REFERENCE_ROLES.find(header, chosen, rows[0].path))
    _require(table, "reference", _REFERENCE_ROLES, chosen)
    return table


def _require(table: _Table, role: str, roles: Roles, chosen: Mapping[str, str]) -> None:
    first, header = table.rows[0], header_of(table.rows)
    if role not in table.columns:
        if role == "reference" and present(header, _NUMBERED_CAPTIONS):
            return
        raise roles.missing(role, header, first.path)
    column = table.columns[role]
    others = [name for name in present(header, roles.usual(role)) if name not in table.columns.values()]
    rivals = [name for name in others if text_of(first.get(name)) not in ("", text_of(first.get(column)))]
    if rivals and role not in chosen and text_of(first.get(column)):
        warn(f"{first.path}: the {role} is read from {column!r}, not {rivals[0]!r}; choose with --columns {role}=")


def _plain(cell: Any) -> Any:
    """Lists and objects stay as they are; all else becomes text."""
    cell = cell.tolist() if hasattr(cell, "tolist") else list(cell) if isinstance(cell, tuple | set) else cell
    return cell if isinstance(cell, list | dict) else "" if cell is pd.NA else text_of(cell)


def _recording_of(path: str) -> str:
    matches = (pattern.fullmatch(path.replace("\\", "/")) for pattern in _EXCERPTS if len(path) < 1_000)
    return next((match[1] for match in matches if match), path)


def _item(table: _Table, row: Row) -> Item:
    """What a row says of its item. Without an id, the excerpt and the instruction name it, or else nothing does."""
    audio, clips = paths_of(table.cell(row, "audio")), paths_of(table.cell(row, "clip"))
    question, start = text_of(table.cell(row, "question")).strip(), id_of(table.cell(row, "start"))
    name = id_of(table.cell(row, "id"))
    if not name and (audio or clips):
        name = (
            "+".join(clips or audio) + (f"@{start}" if start else "") + (f"#{digest(question)[:8]}" if question else "")
        )
    reference = table.cell(row, "reference")
    if reference is None:
        reference = [text for column in _NUMBERED_CAPTIONS if (text := text_of(row.get(column)).strip())] or None
    length = number_of(table.cell(row, "end")) - number_of(start or 0)
    return {
        "id": name,
        "clip": "+".join(clips or map(_recording_of, audio)),
        "question": question,
        "reference": None if reference is None or reference is pd.NA else _plain(reference),
        "source": str(row.path),
        "place": row.place,
        "audio": audio,
        "start": number_of(start),
        "seconds": length if length > 0 else number_of(table.cell(row, "seconds")),
        **row.cells.get(_FURTHER_CELL, {}),
    }


def _clues(item: Item, ids: tuple[str, ...], position: int | None = None) -> Clues:
    reference = item["reference"]
    keys = [] if reference is None else [text_of(reference), *(list_of(reference) or ())]
    names = (*item["audio"], *([item["clip"]] if item["clip"] and not item["audio"] else ()))
    return Clues(ids, item["question"], (), names, text_of(item["start"]), tuple(keys), position)


def _references(table: _Table, split: str, is_row_by_row: bool) -> dict[str, Item]:
    rows = table.rows
    splits = [list_of(row.get("split")) or [text_of(row.get("split")).strip()] for row in rows]
    known = {name for names in splits for name in names}
    if len(known) > 1:
        if split not in known:
            raise InputError(f"no split {split!r}; it has {excerpt(sorted(known))}", rows[0].path)
        rows = [row for row, names in zip(rows, splits, strict=True) if split in names]
    items: dict[str, Item] = {}
    repeats: Counter[str] = Counter()
    has_names = bool({"id", "audio", "clip"} & table.columns.keys())
    for number, row in enumerate(rows, 1):
        item = _item(table, row)
        if has_names and not item["id"]:
            raise row.error("the id is missing")
        if item["reference"] is None:
            raise row.error("the row has no reference")
        item["id"] = _numbered(item["id"], repeats) if is_row_by_row else item["id"]
        item["id"] = item["id"] if has_names else f"row {number}"
        first = items.setdefault(item["id"], item)
        if first is not item and first["reference"] != item["reference"]:
            first["reference"] = [*_listed(first["reference"]), *_listed(item["reference"])]
    return items


def _listed(reference: Any) -> list[Any]:
    return reference if isinstance(reference, list) else [reference]


def _numbered(name: str, repeats: Counter[str]) -> str:
    repeats[name] += 1
    return name if repeats[name] == 1 else f"{name}#{repeats[name]}"


def _joiner(items: Sequence[Item]) -> Joiner:
    return Joiner([_clues(item, (item["id"],)) for item in items])


def _join(file: ReplyFile, table: _Table, stated: list[Item], joiner: Joiner, ids: Container[str]) -> list[int | None]:
    """The number of each row's item."""
    numbers: dict[int, int | None] = {}
    for positions in passes_of(table.rows, table.columns, file.harness):
        clues = []
        for number, position in positions.items():
            name = stated[number]["id"]
            has_id = id_of(table.cell(table.rows[number], "id")) or (name in ids and not _is_cmi(table))
            clues.append(_clues(stated[number], (name,) if has_id else (), position))
        numbers |= zip(positions, joiner.join(clues, table.rows[0].path, is_log=bool(file.harness)), strict=True)
    return [numbers[number] for number in range(len(stated))]


def _joined(
    files: list[ReplyFile], tables: list[_Table], items: dict[str, Item]
) -> tuple[list[ReplyFile], list[_Table], list[list[Item]]]:
    """The item of every reply. A folder's files that answer other references are left out."""
    listed = list(items.values())
    joiner = _joiner(listed)
    stated = [[_item(table, row) for row in table.rows] for table in tables]
    numbers = [_join(*arguments, joiner, items) for arguments in zip(files, tables, stated, strict=True)]
    fits = [2 * joined.count(None) < len(joined) for joined in numbers]
    kept = [n for n, file in enumerate(files) if fits[n] or file.origin.folder is None or not any(fits)]
    if len(kept) < len(files):
        first = next(file for n, file in enumerate(files) if n not in kept).origin.content
        warn(f"{len(files) - len(kept)} file(s) answer other references and were skipped; the first is {first}")
    answers: list[list[Item]] = []
    for n in kept:
        answers.append([])
        for row, number in zip(tables[n].rows, numbers[n], strict=True):
            if number is None:
                raise row.error(_why_unjoined(id_of(tables[n].cell(row, "id"))))
            answers[-1].append(listed[number])
    return [files[n] for n in kept], [tables[n] for n in kept], answers


def _why_unjoined(name: str) -> str:
    if name:
        return f"no reference has the id {excerpt(name)}"
    return (
        "the reply has no id, and its audio, question and reference fit no single row of the references; "
        "name the column that both files share as in --columns id=NAME"
    )


def _with_own_references(file: ReplyFile, table: _Table, items: dict[str, Item]) -> list[Item]:
    """The item of every reply that carries its reference. Those that no earlier pass had are added to `items`."""
    stated = [_item(table, row) for row in table.rows]
    for row, item in zip(table.rows, stated, strict=True):
        if item["reference"] is None:
            raise row.error("the row has no reference; give the references apart")
    for positions in passes_of(table.rows, table.columns, file.harness):
        unnamed = {n: position for n, position in positions.items() if not id_of(table.cell(table.rows[n], "id"))}
        _name_items(table, {n: stated[n] for n in unnamed}, list(unnamed.values()), items)
        for number in positions:
            items.setdefault(stated[number]["id"], stated[number])
    return stated


def _name_items(table: _Table, unnamed: dict[int, Item], positions: list[int], items: dict[str, Item]) -> None:
    """Give rows without an id that of the same item in an earlier pass, or else a new one."""
    repeats: Counter[str] = Counter()
    seen = set()
    for (number, item), position in zip(unnamed.items(), positions, strict=True):
        content = item["id"], text_of(item["reference"])
        if item["id"] and content in seen and not _is_cmi(table):  # there, a song may repeat a line
            raise table.rows[number].error(_SECOND_REPLY.format(excerpt(item["id"])))
        seen.add(content)
        item["id"] = _numbered(item["id"] or str(position + 1), repeats)

    def is_known(item: Item) -> bool:
        return all(items.get(item["id"], {}).get(key) == item[key] for key in ("reference", "question"))

    if not items or all(map(is_known, unnamed.values())):
        return
    earlier = list(items.values())
    clues = [_clues(item, (), position) for item, position in zip(unnamed.values(), positions, strict=True)]
    taken: set[str] = set()
    for item, match in zip(unnamed.values(), _joiner(earlier).join(clues, table.rows[0].path), strict=True):
        if match is not None and earlier[match]["id"] not in taken:
            item["id"] = earlier[match]["id"]
        elif item["id"] in items:
            item["id"] += f"/{len(items)}"
        taken.add(item["id"])


def _is_cmi(table: _Table) -> bool:
    """Whether these are CMI-Bench's replies, which have a row for each caption of a clip or line of a song."""
    return table.rows[0].get("audioid") is not None


def _runs(files: list[ReplyFile], tables: list[_Table], answers: list[list[Item]]) -> dict[RunName, dict[str, Item]]:
    stated = [
        [
            Stated(
                text_of(table.cell(row, "system")).strip(), text_of(table.cell(row, "condition")).strip(), item["id"]
            )
            for row, item in zip(table.rows, items, strict=True)
        ]
        for table, items in zip(tables, answers, strict=True)
    ]
    runs: dict[RunName, dict[str, Item]] = defaultdict(dict)
    tasks: dict[RunName, str] = {}
    names = name_runs([file.origin for file in files], stated)
    for table, items, labels, run_names in zip(tables, answers, stated, names, strict=True):
        has_systems = any(label.system for label in labels)
        if _is_cmi(table) and tasks.setdefault(run_names[0], items[0]["question"]) != items[0]["question"]:
            cause = f"the files of {run_names[0][0]} answer several tasks; give one task's, as in '*/*_GS_key.jsonl'"
            raise InputError(cause, table.rows[0].path)
        for row, item, label, run in zip(table.rows, items, labels, run_names, strict=True):
            if has_systems and not label.system:
                raise row.error("the system is empty, though other rows name theirs")
            if item["id"] in runs[run]:
                raise row.error(_SECOND_REPLY.format(excerpt(item["id"])))
            reply = table.cell(row, "reply")
            if len(text_of(reply)) > limits.MAX_ANSWER_CHARS:
                raise row.error(f"the reply is longer than {limits.MAX_ANSWER_CHARS:,} characters")
            ending = ending_of(table.cell(row, "status")) or ("missing" if reply is None else None)
            runs[run][item["id"]] = (
                item | {"reply": _plain(reply), "ending": ending} | further_cells(row, table.columns)
            )
    return runs


def _completed(runs: dict[RunName, dict[str, Item]], items: dict[str, Item]) -> pd.DataFrame:
    """Every run owes every item, or a system could gain by skipping the hard ones."""
    rows = []
    for (system, condition), run in runs.items():
        if missing := [name for name in items if name not in run]:
            warn(f"{system} ({condition}) lacks {len(missing)} replies, which count as empty: {some_ids(missing)}")
        if unfinished := [name for name, answer in run.items() if answer["ending"] in INCOMPLETE_ENDINGS]:
            cause = (
                f"{len(unfinished)} replies were cut off, empty, failed or refused, and are scored as far as they go"
            )
            warn(f"{system} ({condition}): {cause}: {some_ids(unfinished)}")
        for name, item in items.items():
            answer = run.get(name) or item | {"reply": "", "ending": "missing"}
            rows.append(answer | {"system": system, "condition": condition, "clip": item["clip"] or name})
    optional = [name for name in _OPTIONAL if any(name in row for row in rows)]
    columns = dict.fromkeys([*_COLUMNS, *_FURTHER, *optional, *next(iter(items.values()), ())])
    table = pd.DataFrame(rows, columns=list(columns), dtype=object)
    return table.astype({name: float for name in ("start", "seconds", "harness_score") if name in table})
