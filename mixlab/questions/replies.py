"""Reading files of replies, and pairing each reply with its question as it was shown."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, TypeAlias

import pandas as pd

from mixlab.io import limits
from mixlab.io.cells import FILE_SUFFIXES, Row, as_rows, id_of, options_of, read_rows, suffix_of, text_of
from mixlab.io.errors import InputError, excerpt, warn
from mixlab.io.files import PathLike
from mixlab.io.spreadsheets import column_key
from mixlab.questions.layouts import EXPECTED_COLUMNS, KEY_ROLES, recognise
from mixlab.questions.loading import REPEAT_MARK, parse_questions, position_of, some_ids
from mixlab.questions.table import plain

Replies: TypeAlias = PathLike | Sequence[PathLike] | Mapping[str, PathLike] | pd.DataFrame

MAX_PASSES = 1_000  # over one question, by one system under one condition

REPLY_COLUMNS = ("system", "condition", "trial", "reply", "file_letter", "ending")
INCOMPLETE_ENDINGS = ("cut off", "empty", "failed", "refused")  # in the status column that mixlab run writes

_RAW = ("reply", "model_output", "raw_model_outputs", "response", "output")
_EXTRACTED = ("answer_prediction", "model_prediction", "prediction")
_USUAL_NAMES = {
    "id": ("id", "question_id", "qid", "item_id", "item"),
    "system": ("system", "model", "experiment"),
    "condition": ("condition",),
    "trial": ("trial", "rotation", "run"),
    "options": ("options", "choices"),
    "status": ("status",),
    "file_letter": ("predicted_letters", "parsed_letter"),
}
_OTHER_KEY = "have another key in the replies than in the question file,"
_OTHER_OPTIONS = "were asked with other options than the question file has, and are graded as asked"
_ASKED_FILE = "questions_as_asked.jsonl"


def read_replies(
    source: Replies, *, columns: Mapping[str, str] | None = None, prefer_extracted: bool = False
) -> list[dict[str, Any]]:
    """Each reply with its ``system``, ``condition``, ``trial``, ``id``, ``row``, and its ``own`` question or None."""
    names = {**_USUAL_NAMES, "reply": (*_EXTRACTED, *_RAW) if prefer_extracted else (*_RAW, *_EXTRACTED)}
    if unknown := [role for role in columns or {} if role not in names]:
        raise InputError(f"{unknown[0]!r} is no role of a reply column; the roles are {', '.join(names)}")
    names |= {role: (name,) for role, name in (columns or {}).items()}
    if isinstance(source, pd.DataFrame):
        records = [
            (f"row {label}", cells) for label, cells in zip(source.index, source.to_dict("records"), strict=True)
        ]
        return _named(_parse(as_rows("the table of replies", records), names, columns or {}), "system")
    if isinstance(source, Mapping):
        return [
            {**reply, "system": system}
            for system, path in source.items()
            for reply in read_replies(path, columns=columns, prefer_extracted=prefer_extracted)
        ]
    paths = [Path(source)] if isinstance(source, str | os.PathLike) else [Path(path) for path in source]
    labels = [_stem(path.resolve()) for path in paths]
    replies: list[dict[str, Any]] = []
    for path, label in zip(paths, labels, strict=True):
        label = label if labels.count(label) == 1 else str(path)
        if path.is_dir():
            replies += _read_folder(path, label, names, columns or {})
        else:
            replies += _named(_parse(_rows(path, names), names, columns or {}), label)
    if not replies:
        raise InputError("no file of replies was found", ", ".join(map(str, paths)) or None)
    return replies


def _stem(path: Path) -> str:
    name = path.name.removesuffix(".gz")
    return name[: -len(suffix_of(path))] if suffix_of(path) in FILE_SUFFIXES else name


def _named(replies: list[dict[str, Any]], system: str) -> list[dict[str, Any]]:
    return [{**reply, "system": reply["system"] or system} for reply in replies]


def _rows(path: Path, names: Mapping[str, Sequence[str]]) -> list[Row]:
    expected = [*(name for options in names.values() for name in options), *EXPECTED_COLUMNS]
    rows = read_rows(path, expected)
    # One public collection keeps the options as shown, and ids of its own, in a file beside the replies.
    if "rawmodeloutputs" in rows[0].cells and (asked_path := path.with_name(_ASKED_FILE)).is_file():
        asked = {text_of(row.get("id")): row.cells for row in read_rows(asked_path, expected)}
        if all(text_of(row.get("id")) in asked for row in rows):
            rows = [row._replace(cells={**asked[text_of(row.get("id"))], **row.cells}) for row in rows]
    return rows


def _read_folder(
    folder: Path, label: str, names: Mapping[str, Sequence[str]], columns: Mapping[str, str]
) -> Iterator[dict[str, Any]]:
    """A file is a system, but the files of one folder that share no question are the parts of one."""
    folders: dict[Path, dict[Path, list[dict[str, Any]]]] = defaultdict(dict)
    for path in sorted(folder.rglob("*")):
        relative = path.relative_to(folder)
        is_hidden = any(part.startswith((".", "~$", "__")) for part in relative.parts)
        if is_hidden or not path.is_file() or suffix_of(path) not in set(FILE_SUFFIXES) - {".txt"}:
            continue
        rows = _rows(path, names)
        if _column(rows, names["reply"]):
            folders[relative.parent][relative] = _parse(rows, names, columns)
        elif path.name != _ASKED_FILE:
            warn(f"{path} was skipped: it has no column of replies")
    for parent, files in folders.items():
        ids = [{reply["id"] for reply in replies} for replies in files.values()]
        is_one_system = len(ids) > 1 and sum(map(len, ids)) == len(set().union(*ids))
        for relative, replies in files.items():
            whole = parent.as_posix() if parent.parts else label
            yield from _named(replies, whole if is_one_system else (parent / _stem(relative)).as_posix())


def _column(rows: list[Row], names: Sequence[str]) -> str | None:
    return next((name for name in names if (key := column_key(name)) and any(key in r.cells for r in rows)), None)


def _parse(rows: list[Row], names: Mapping[str, Sequence[str]], given: Mapping[str, str]) -> list[dict[str, Any]]:
    found = {role: _column(rows, options) for role, options in names.items()}
    _, _, roles = recognise(rows)
    carries_questions = "question" in roles and {"options", "distractors"} & roles.keys() and roles.keys() & KEY_ROLES
    if not carries_questions and not found["reply"] and "reply" not in given:
        found["reply"] = _column(rows, ["answer"])
    for role in ("reply", *given, *(() if carries_questions else ("id",))):
        if not found[role]:
            raise InputError(
                f"no column of {role} ({', '.join(names[role])}) among {excerpt(sorted(rows[0].cells), 200)}; "
                f"name it as in --reply-columns {role}=NAME",
                rows[0].path,
            )
    mapping = {role: given[role] for role in ("id", "options") if role in given}
    owns: Sequence[dict[str, Any] | None] = parse_questions(rows, mapping) if carries_questions else [None] * len(rows)
    keys = {role: column_key(name or "") for role, name in found.items()}
    replies = []
    for row, own in zip(rows, owns, strict=True):
        cells = {role: row.cells.get(key) if key else None for role, key in keys.items()}
        labels = {role: text_of(cells[role]).strip() for role in ("id", "system", "condition", "trial")}
        shown = None if own or not text_of(cells["options"]) else options_of(cells["options"])
        if shown is None and not own and text_of(cells["options"]):
            raise row.error(f"the options are not a list: {excerpt(cells['options'])}")
        entry = {
            **labels,
            "id": own["id"] if own else id_of(cells["id"]),
            "condition": labels["condition"] or "original",
        }
        entry |= {
            "ending": ending if (ending := text_of(cells["status"]).strip().lower()) in INCOMPLETE_ENDINGS else None,
            "own": own,
            "shown": shown,
            "row": row,
            "column": found["reply"],
            "has_id": "id" in roles or "id" in given,
        }
        texts = cells["reply"] if isinstance(cells["reply"], list) else [cells["reply"]]
        letters = cells["file_letter"] if isinstance(cells["file_letter"], list) else [cells["file_letter"]]
        for number, text in enumerate(texts or [None]):
            entry["file_letter"] = text_of(dict(enumerate(letters)).get(number)) if found["file_letter"] else None
            if isinstance(text, dict | list) or len(text_of(text)) > limits.MAX_ANSWER_CHARS:
                raise row.error(f"a reply must be text of at most {limits.MAX_ANSWER_CHARS:,} characters")
            reply = None if text is None or text != text else text_of(text)
            replies.append({**entry, "reply": reply, "trial": labels["trial"] + (f".{number}" if number else "")})
    return replies


def pair_replies(
    replies: list[dict[str, Any]], questions: pd.DataFrame | None, *, own_keys: bool = False
) -> list[dict[str, Any]]:
    """Join each reply to its question, and add an empty reply wherever one is missing.

    Where a reply carries another key than the question file, `own_keys` takes the reply's, as official scorers do.
    """
    table = [] if questions is None else questions.to_dict("records")
    index = _index(table)
    runs: dict[tuple[str, str], dict[str, list[dict[str, Any]]]] = defaultdict(lambda: defaultdict(list))
    changed: dict[str, dict[str, None]] = defaultdict(dict)
    for reply in replies:
        row, own = reply["row"], reply["own"]
        if own is not None and not own["options"]:
            continue  # an open question of MMAU-Pro
        if questions is None and own is None:
            raise row.error("the replies do not carry their questions and keys; name the benchmark with --questions")
        question = own if questions is None else _as_shown(_find(reply, index), reply, changed, own_keys)
        passes = runs[reply["system"], reply["condition"]][question["id"]]
        if any((other["trial"], other["options"]) == (reply["trial"], question["options"]) for other in passes):
            raise row.error(
                f"a second reply of {reply['system']} to question {question['id']}; "
                "tell the two apart with a system, condition or trial column"
            )
        if len(passes) >= MAX_PASSES:
            raise row.error(f"more than {MAX_PASSES:,} replies to question {question['id']}")
        passes.append({**question, **{name: reply[name] for name in REPLY_COLUMNS}})
    for difference, ids in changed.items():
        warn(f"{len(ids)} question(s) {difference}: {some_ids(list(ids))}")
    return [item for run, answered in runs.items() for item in _completed(run, answered, table)]


def _file_name(question: Mapping[str, Any]) -> tuple[str, ...]:
    return tuple(PurePosixPath(path.replace("\\", "/")).name for path in question["audio"])


def _search_keys(question: Mapping[str, Any]) -> list[tuple[Any, ...]]:
    """Ways to know a question whose id differs between files, surest first."""
    content = (plain(question["question"]), frozenset(map(plain, question["options"])))
    by_file = [(_file_name(question), content[0]), (_file_name(question),)] if question["audio"] else []
    return [(*content, question["clip"]), *by_file]


def _index(table: list[dict[str, Any]]) -> dict[Any, list[dict[str, Any]]]:
    index = defaultdict(list)
    for question in table:
        names = {question["id"], question["id"].partition(REPEAT_MARK)[0]}
        for key in (*names, *_search_keys(question)):
            index[key].append(question)
    return dict(index)


def _find(reply: dict[str, Any], index: dict[Any, list[dict[str, Any]]]) -> dict[str, Any]:
    own = reply["own"]
    keys = [*([reply["id"]] if reply["has_id"] or not own else []), *(_search_keys(own) if own else [])]
    for key in (*keys, reply["id"]):
        if len(found := index.get(key, [])) == 1:
            return found[0]
    cause = "several questions have" if reply["id"] in index else "no question has"
    raise reply["row"].error(f"{cause} the id {excerpt(reply['id'])}")


def _as_shown(
    question: dict[str, Any], reply: dict[str, Any], changed: dict[str, dict[str, None]], own_keys: bool
) -> dict[str, Any]:
    """A letter means what it meant in the prompt, so options that come with a reply replace the benchmark's."""
    own, row = reply["own"], reply["row"]
    shown = own["options"] if own and not own["shuffled"] else reply["shown"]
    if shown is None:
        stated = position_of(text_of(row.get("true_letter")), question["options"], "answer_letter")
        if stated >= 0 and plain(question["options"][stated]) != plain(question["answer_text"]):
            raise row.error("true_letter is not the question file's key, so the options were shown in another order")
        return question
    answer = position_of(question["answer_text"], shown)
    carried = own["answer"] if own and not own["shuffled"] else -1
    if carried >= 0 and (answer < 0 or plain(shown[answer]) == plain(shown[carried])):
        answer = carried
    elif carried >= 0:
        whose = "the replies', as the official scorer does" if own_keys else "the question file's"
        changed[f"{_OTHER_KEY} and are graded by {whose}"][question["id"]] = None
        answer = carried if own_keys else answer
    elif answer < 0 <= question["answer"]:
        raise row.error(f"the key {excerpt(question['answer_text'])} is not among the options that were shown")
    if not set(map(plain, shown)) <= set(map(plain, question["options"])):
        changed[_OTHER_OPTIONS][question["id"]] = None
    key = shown[answer] if answer >= 0 else question["answer_text"]
    return {**question, "options": tuple(shown), "answer": answer, "answer_text": key, "shuffled": False}


def _completed(
    run: tuple[str, str], answered: dict[str, list[dict[str, Any]]], table: list[dict[str, Any]]
) -> Iterator[dict[str, Any]]:
    """Every question is owed as many passes as any other with its number of options got."""
    questions = table or [passes[0] for passes in answered.values()]
    owed: dict[int, int] = defaultdict(lambda: 1)
    for question in questions:
        owed[len(question["options"])] = max(owed[len(question["options"])], len(answered[question["id"]]))
    for question in questions:
        passes = answered[question["id"]]
        absent = {
            **(passes[0] if passes else question),
            **dict(zip(REPLY_COLUMNS, (*run, "", None, None, None), strict=True)),
        }
        yield from passes + [absent] * (owed[len(question["options"])] - len(passes))
