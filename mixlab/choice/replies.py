"""Saved replies to questions: the questions that they carry, and the options in the order that was shown."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from mixlab.choice.choices import explain_choice
from mixlab.choice.grading import BY_WORDS
from mixlab.choice.layouts import (
    EXPECTED_COLUMNS,
    KEY_ROLES,
    Columns,
    read_log,
    recognise,
    usual_roles_among,
    with_logged_replies,
)
from mixlab.choice.loading import REPEAT_MARK, parse_questions, position_of
from mixlab.choice.table import plain
from mixlab.io.cells import LETTERS, Row, options_of, read_rows, split_options, suffix_of, text_of
from mixlab.io.columns import present
from mixlab.io.errors import InputError, caveat, excerpt, some_ids
from mixlab.io.files import digest
from mixlab.io.spreadsheets import column_key
from mixlab.replies.joining import Clues, words_of
from mixlab.replies.naming import REPLY_SUFFIXES, ReplySet
from mixlab.replies.reading import TWO_WAY_NAMES, Item, Reply, ReplyFile, ReplyForm, plain_rows

_ASKED_FILE = "questions_as_asked.jsonl"
_split_options = lru_cache(maxsize=1 << 14)(split_options)


def reply_form(reply_columns: Mapping[str, str] | None = None, columns: Columns | None = None) -> ReplyForm:
    """How replies to questions are saved. `columns` are those of the questions that the rows carry."""
    return ReplyForm(
        _clues,
        partial(_find_questions, columns or {}, {}),
        _as_shown,
        _rows,
        columns=reply_columns or {},
        suffixes=(*REPLY_SUFFIXES, ".log"),
        lists_are_trials=True,
    )


def _clues(question: Item) -> Clues:
    ids = tuple(dict.fromkeys([question["id"], question["id"].partition(REPEAT_MARK)[0]]))
    keys = [question["answer_text"]]
    if question["answer"] >= 0 and not question["shuffled"]:
        keys += [LETTERS[question["answer"]], f"{LETTERS[question['answer']]} {question['answer_text']}"]
    return Clues(ids, question["question"], tuple(question["options"]), tuple(question["audio"]), "", tuple(keys))


def _rows(origin: ReplySet, expected: Sequence[str]) -> list[Row] | None:
    """Some benchmarks' runners write logs of their own."""
    is_found = origin.folder is not None
    if is_found and origin.content.name == _ASKED_FILE:
        return None
    if origin.is_file and suffix_of(origin.content) == ".log":
        logged = read_log(Path(origin.content))
        if logged or is_found:
            return logged or None
    expected = [*expected, *EXPECTED_COLUMNS]
    rows = with_logged_replies(plain_rows(origin, expected))
    if not origin.is_file or rows[0].get("raw_model_outputs") is None:
        return rows
    # One public collection keeps the options as shown, and ids of its own, in a file beside the replies.
    path = Path(origin.content).with_name(_ASKED_FILE)
    asked = {text_of(row.get("id")): row for row in read_rows(path, expected)} if path.is_file() else {}
    beside = [asked.get(text_of(row.get("id"))) for row in rows]
    joined = [row._replace(cells=other.cells | row.cells) for row, other in zip(rows, beside, strict=True) if other]
    return joined if len(joined) == len(rows) else rows


def _find_questions(columns: Columns, parsed: dict[str, list[Item]], file: ReplyFile, is_needed: bool) -> None:
    """`parsed` keeps each file's questions, since every system's file repeats them."""
    chosen = {"id": file.columns["id"]} if _has_own_ids(file) else {}
    benchmark, rows, roles = recognise([reply.row for reply in file.replies], {**chosen, **columns})
    if not ("question" in roles and {"options", "distractors"} & roles.keys() and roles.keys() & KEY_ROLES):
        _find_in_prompts(file, is_needed)
        return
    keys = [column_key(name) for names in roles.values() for name in names]
    content = repr([benchmark, roles, [[row.cells.get(key) for key in keys] for row in rows]])
    if content not in parsed:
        parsed[content] = parse_questions(benchmark, rows, roles)
    for reply, question in zip(file.replies, parsed[content], strict=True):
        reply.item = question
        ids, key = (question["id"],) * ("id" in roles), question["answer_text"]
        shown = question["question"], question["options"], question["audio"]
        reply.clues = Clues(ids, *shown, "", (key,) * bool(key), reply.clues.position)
    if unanswerable := [question["id"] for question in parsed[content] if not question["options"]]:
        caveat(f"{file.path}: left out {len(unanswerable)} open question(s), with no options: {some_ids(unanswerable)}")
        file.replies[:] = [reply for reply in file.replies if reply.clues.options]


def _has_own_ids(file: ReplyFile) -> bool:
    """Whether the reader of replies knows a column of ids that the reader of questions would miss."""
    return "id" in file.columns and not present([file.columns["id"]], EXPECTED_COLUMNS)


def _find_in_prompts(file: ReplyFile, is_needed: bool) -> None:
    """Where every row has a prompt, options and a key, they make up its question."""
    for reply in file.replies if "options" in file.columns else ():
        cell = reply.row.get(file.columns["options"])
        options = options_of(cell) if text_of(cell) else []
        if options is None:
            raise reply.row.error(f"the options are not a list: {excerpt(cell)}")
        reply.clues = reply.clues._replace(options=tuple(options))
    rows = [_question_row(reply) for reply in file.replies]
    is_whole = all(row.cells["question"].strip() and len(row.cells["options"]) > 1 for row in rows)
    if not (is_whole and any(row.cells["answer"] for row in rows)):
        if is_needed:
            cause = "the replies do not carry their questions, options and keys; name the benchmark with --benchmark"
            raise InputError(cause, file.path)
        return
    repeats: Counter[tuple[str, ...]] = Counter()
    for reply, row in zip(file.replies, rows, strict=True):
        if not reply.clues.ids:  # row numbers would pair the wrong questions of two logs that differ in order
            name = digest([row.cells["question"], sorted(row.cells["options"]), reply.clues.audio])[:12]
            asking = name, reply.cells["system"], reply.cells["condition"], reply.cells["trial"]
            repeats[asking] += 1
            row.cells["id"] = name if repeats[asking] == 1 else f"{name}-{repeats[asking]}"
    try:
        questions = parse_questions(*recognise(rows))
    except InputError:
        if is_needed:
            raise
        return
    for reply, question in zip(file.replies, questions, strict=True):
        reply.item = question
        if question["answer"] >= 0:
            reply.clues = reply.clues._replace(keys=(question["answer_text"],))


def _question_row(reply: Reply) -> Row:
    clues = reply.clues
    question = (_split_options(clues.text) or [clues.text])[0]
    cells: dict[str, Any] = {"id": "".join(clues.ids), "question": question, "options": _options_seen(clues)}
    cells |= {"audio": clues.audio, "answer": clues.keys[0] if clues.keys else ""}
    return reply.row._replace(cells=cells | ({"task": reply.row.get("task")} if reply.row.get("task") else {}))


def _options_seen(clues: Clues) -> list[str]:
    """A harness may shuffle its data set's options, and then only the prompt has the order that the model saw."""
    listed, parts = list(clues.options), _split_options(clues.text)
    if parts is None or not listed:
        return listed or (parts[1] if parts else [])
    in_order = _spelt_as(parts[1], listed)
    return in_order if sorted(in_order) == sorted(listed) else listed


def _spelt_as(prompted: Sequence[str], options: Sequence[str]) -> list[str]:
    """Options that were cut out of a prompt, in the spelling of `options`. An instruction may follow the last one."""
    spelt = []
    for number, text in enumerate(prompted, 1):
        position = position_of(text, options)
        if position < 0:
            words = words_of(text)
            unused = [option for option in options if option not in spelt and words_of(option).strip()]
            is_last = number == len(prompted)
            fitting = [one for one in unused if words == words_of(one) or (is_last and words.startswith(words_of(one)))]
            text = max(fitting, key=len, default=text)
        spelt.append(options[position] if position >= 0 else text)
    return spelt


def _as_shown(question: Item, reply: Reply, file: ReplyFile) -> Item:
    """A letter means what it meant in the prompt, so options that come with a reply replace the benchmark's."""
    carried = reply.item
    if carried and (carried["options"], carried["answer"]) == (question["options"], question["answer"]):
        return question | {"shuffled": carried["shuffled"]}
    shown = _options_seen(reply.clues) if carried is None else [] if carried["shuffled"] else list(carried["options"])
    shown = shown or _in_columns(question, reply.row)
    if not shown:
        _check_order(question, reply, file)
        return question
    shown = shown if reply.clues.options else _spelt_as(shown, question["options"])
    answer, carried_answer = position_of(question["answer_text"], shown), carried["answer"] if carried else -1
    if carried_answer >= 0 and (answer < 0 or plain(shown[answer]) == plain(shown[carried_answer])):
        answer = carried_answer
    elif answer < 0 <= question["answer"]:
        raise reply.row.error(f"the key {excerpt(question['answer_text'])} is not among the options that were shown")
    stated = position_of(text_of(reply.row.get(file.columns.get("key_letter", ""))), shown, "answer_letter")
    if carried is None and stated >= 0 <= answer and plain(shown[stated]) != plain(shown[answer]):
        raise reply.row.error(f"the key's letter is {LETTERS[stated]}, so the options were shown in another order")
    key = shown[answer] if answer >= 0 else question["answer_text"]
    changed = {"options": tuple(shown), "answer": answer, "answer_text": key, "shuffled": False}
    if carried_answer not in (answer, -1):
        changed["carried_answer"] = carried_answer
    if not set(map(plain, shown)) <= set(map(plain, question["options"])):
        changed["has_other_options"] = True
    return question | changed


def _in_columns(question: Item, row: Row) -> list[str]:
    """Options that have a column each. Columns A to D may also hold probabilities, which are no options."""
    texts = [text_of(row.get(name)) for name in usual_roles_among(tuple(row.cells)).get("options", ())]
    options = [text for text in texts if text.strip()]
    return options if sorted(map(plain, options)) == sorted(map(plain, question["options"])) else []


def _check_order(question: Item, reply: Reply, file: ReplyFile) -> None:
    """Where the options as shown are unknown, the key's letter or index tells if they had the benchmark's order."""
    usual = usual_roles_among(tuple(reply.row.cells))
    names = [file.columns.get("key_letter"), *usual.get("answer_index", ()), file.columns.get("reference")]
    column = next(filter(None, names), "") or next(iter(usual.get("answer", ())), "")
    if column_key(column) == column_key(file.columns["reply"]):
        return
    options, key = question["options"], text_of(reply.row.get(column))
    # An index may count from 0 or from 1.
    places = {position_of(key, options, role) for role in ("answer_letter", "answer_index", "answer_number")} - {-1}
    if not places or any(plain(options[place]) == plain(question["answer_text"]) for place in places):
        return
    if "key_letter" not in file.columns and position_of(key, options) >= 0:  # an option that looks like a letter
        return
    reading = explain_choice(text_of(reply.cells["reply"]), options)
    if reading.how in BY_WORDS:
        return
    if not file.harness and present([column], (*TWO_WAY_NAMES, "label")) and reading.choice in (*places, None):
        caveat(
            f"{file.path}: the letters under {column!r} are not the keys, and are taken for the model's own. "
            "If they are keys, the options were shown in another order and this score is wrong; add an options column"
        )
        return
    cause = f"the key {excerpt(key)} is not the benchmark's, so the options were shown in another order"
    raise reply.row.error(f"{cause}; add an options column with the order shown, or rename {column!r} if it is no key")
