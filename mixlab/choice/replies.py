"""Reading files of replies, and pairing each reply with its question as it was shown."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from mixlab.choice.layouts import EXPECTED_COLUMNS, KEY_ROLES, read_log, recognise, with_logged_replies
from mixlab.choice.loading import REPEAT_MARK, parse_questions, position_of
from mixlab.choice.table import plain
from mixlab.io import limits
from mixlab.io.cells import LETTERS, Row, header_of, id_of, options_of, read_rows, split_options, text_of
from mixlab.io.columns import Roles, present
from mixlab.io.errors import InputError, excerpt, some_ids, warn
from mixlab.io.files import digest
from mixlab.io.records import paused_gc
from mixlab.replies.joining import Clues, Joiner, words_of
from mixlab.replies.naming import SavedReplies, Stated, name_runs
from mixlab.replies.reading import (
    SHARED_ROLES,
    ReplyFile,
    ending_of,
    further_cells,
    passes_of,
    paths_of,
    read_reply_files,
    reply_cells,
)

Replies: TypeAlias = SavedReplies
Reply: TypeAlias = dict[str, Any]
Question: TypeAlias = dict[str, Any]

MAX_PASSES = 1_000  # over one question, by one system under one condition

_ALWAYS = ("system", "condition", "trial", "reply", "file_letter", "ending")
_OPTIONAL = ("audio_from", "prompt_fingerprint", "seconds", "harness_score")  # of the replies that have them
REPLY_COLUMNS = (*_ALWAYS, *_OPTIONAL)

_RAW = ("reply", "model_output", "raw_model_outputs", "response", "output")
_EXTRACTED = ("answer_prediction", "model_prediction", "prediction")
_NAMES = {
    "id": ("id", "question_id", "qid", "item_id", "item"),
    "system": ("system", "model", "experiment"),
    "trial": ("trial", "rotation", "run"),
    "options": ("options", "choices"),
    "file_letter": ("predicted_letters", "parsed_letter"),
    "prompt": ("prompt", "question", "instruction"),
    "reference": ("reference", "correct_answer", "true_answer", "answer", "target"),
    "audio": ("audio", "audio_path", "audio_id", "audio_file"),
    **SHARED_ROLES,
}
_OTHER_KEY = "have another key in the replies than in the question file,"
_OTHER_OPTIONS = "were asked with other options than the question file has, and are graded as asked"
_ASKED_FILE = "questions_as_asked.jsonl"


@paused_gc()
def read_replies(
    source: Replies, *, columns: Mapping[str, str] | None = None, prefer_extracted: bool = False
) -> list[Reply]:
    """Each reply with its ``system``, ``condition``, ``trial``, ``id``, ``row``, and its ``own`` question or None."""
    reply_names = (*_EXTRACTED, *_RAW) if prefer_extracted else (*_RAW, *_EXTRACTED)
    roles, chosen = Roles({"reply": reply_names, **_NAMES}, "--reply-columns"), dict(columns or {})
    roles.check(chosen)
    expected = [*chosen.values(), *roles.usual(), *EXPECTED_COLUMNS]
    wanted = [chosen["reply"]] if "reply" in chosen else reply_names
    files = read_reply_files(
        source, expected, wanted, companions=(_ASKED_FILE,), read_log=read_log, adapt=with_logged_replies
    )
    parsed = [_parse(file._replace(rows=_as_asked(file, expected)), roles, chosen) for file in files]
    stated = [[Stated(reply["system"], reply["condition"], _identity(reply)) for reply in file] for file in parsed]
    for replies, names in zip(parsed, name_runs([file.origin for file in files], stated), strict=True):
        for reply, name in zip(replies, names, strict=True):
            reply["system"], reply["condition"] = name
    return [reply for replies in parsed for reply in replies]


def _identity(reply: Reply) -> tuple[Any, ...]:
    """What two replies of one run cannot share. Shards of a harness's run differ in their positions."""
    clues = reply["clues"]
    return reply["id"] or clues.position, reply["trial"], clues.options


def _as_asked(file: ReplyFile, expected: Sequence[str]) -> list[Row]:
    """One public collection keeps the options as shown, and ids of its own, in a file beside the replies."""
    rows = file.rows
    if not file.origin.is_file or rows[0].get("raw_model_outputs") is None:
        return rows
    path = Path(file.origin.content).with_name(_ASKED_FILE)
    asked = {text_of(row.get("id")): row.cells for row in read_rows(path, expected)} if path.is_file() else {}
    if not all(text_of(row.get("id")) in asked for row in rows):
        return rows
    return [row._replace(cells=asked[text_of(row.get("id"))] | row.cells) for row in rows]


def _parse(file: ReplyFile, roles: Roles, chosen: dict[str, str]) -> list[Reply]:
    rows, header = file.rows, header_of(file.rows)
    question_roles = recognise(rows)[2]
    carries_questions = bool(
        "question" in question_roles
        and {"options", "distractors"} & question_roles.keys()
        and question_roles.keys() & KEY_ROLES
    )
    if file.harness and present(header, ["reply"]):
        chosen = {"reply": "reply"} | chosen
    elif not carries_questions and "reply" not in chosen and not present(header, roles.usual("reply")):
        chosen = chosen | ({"reply": "answer"} if present(header, ["answer"]) else {})
    columns = roles.find(header, chosen, rows[0].path)
    if "reply" not in columns:
        raise roles.missing("reply", header, rows[0].path)
    if not (carries_questions or file.harness or {"id", "prompt", "audio"} & columns.keys()):
        raise roles.missing("id", header, rows[0].path)
    candidates = [columns["reply"]] if "reply" in chosen else present(header, roles.usual("reply"))
    cells, sources = reply_cells(rows, candidates, roles)
    entries = [_entry(row, columns, carries_questions) for row in rows]
    if carries_questions:
        mapping: dict[str, str] = {role: chosen[role] for role in ("id", "options") if role in chosen}
        for entry, question in zip(entries, parse_questions(rows, mapping), strict=True):
            entry |= {"own": question, "id": question["id"], "has_id": "id" in question_roles or "id" in chosen}
    passes = passes_of(rows, columns, file.harness)
    if not carries_questions:
        _add_prompted_questions(entries, passes)
    for positions in passes:
        this_pass = object()
        for place, position in positions.items():
            entry = entries[place]
            entry |= {"harness": file.harness, "pass": this_pass, "clues": _reply_clues(entry, position)}
    return [
        reply
        for entry, cell, column in zip(entries, cells, sources, strict=True)
        for reply in _trials(entry | {"column": column}, cell, columns)
    ]


def _entry(row: Row, columns: Mapping[str, str], carries_questions: bool) -> Reply:
    """All that a row says but its reply. Options in the prompt are ``prompted``, and those in a column ``shown``."""
    cells = {role: row.get(columns[role]) if role in columns else None for role in _NAMES}
    entry: Reply = {role: text_of(cells[role]).strip() for role in ("system", "condition", "trial", "reference")}
    entry |= {"id": id_of(cells["id"]), "row": row, "own": None, "shown": None, "prompted": None}
    entry |= {"has_id": bool(entry["id"]), "prompt": text_of(cells["prompt"]), "audio": paths_of(cells["audio"])}
    entry |= {"ending": ending_of(cells["status"]), "is_keyed_by_row": carries_questions} | further_cells(row, columns)
    if not carries_questions:
        if text_of(cells["options"]):
            entry["shown"] = options_of(cells["options"])
            if entry["shown"] is None:
                raise row.error(f"the options are not a list: {excerpt(cells['options'])}")
        entry["question"], entry["prompted"] = split_options(entry["prompt"]) or (entry["prompt"], None)
    return entry


def _options_seen(entry: Reply) -> list[str] | None:
    """A harness may shuffle its data set's options, and then only the prompt has the order that the model saw."""
    shown, prompted = entry["shown"], entry["prompted"]
    if shown is None or prompted is None:
        return shown or prompted
    in_order = _spelt_as(prompted, shown)
    return in_order if sorted(in_order) == sorted(shown) else shown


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


def _add_prompted_questions(entries: list[Reply], passes: list[dict[int, int]]) -> None:
    """Where every row has a prompt, options and a key, they make up its question."""
    options = [_options_seen(entry) for entry in entries]
    is_whole = all(
        entry["question"].strip() and len(seen or ()) > 1 for entry, seen in zip(entries, options, strict=True)
    )
    if not is_whole or not any(entry["reference"] for entry in entries):
        return
    rows = [entry["row"] for entry in entries]
    for positions in passes:
        repeats: Counter[str] = Counter()
        for number in positions:
            entry = entries[number]
            # Row numbers would pair the wrong questions of two logs that differ in order.
            name = entry["id"] or digest([entry["question"], sorted(options[number] or ()), entry["audio"]])[:12]
            repeats[name] += not entry["id"]
            name += f"-{repeats[name]}" if repeats[name] > 1 else ""
            cells = {"id": name, "question": entry["question"], "options": options[number], "audio": entry["audio"]}
            cells |= {"answer": entry["reference"]} | ({"task": task} if (task := entry["row"].get("task")) else {})
            rows[number] = rows[number]._replace(cells=cells)
    try:
        questions = parse_questions(rows)
    except InputError as error:
        entries[0]["fault"] = error  # it matters only if no benchmark is given
        return
    for entry, question in zip(entries, questions, strict=True):
        entry |= {"own": question, "id": question["id"]}


def _reply_clues(entry: Reply, position: int) -> Clues:
    ids, question = (entry["id"],) if entry["has_id"] else (), entry["own"]
    if entry["is_keyed_by_row"]:
        keys = (question["answer_text"],) if question["answer_text"] else ()
        return Clues(ids, question["question"], question["options"], question["audio"], "", keys, position)
    is_keyed = question is not None and question["answer"] >= 0
    keys = (question["answer_text"] if is_keyed else entry["reference"],) if entry["reference"] else ()
    return Clues(ids, entry["prompt"], tuple(entry["shown"] or ()), entry["audio"], "", keys, position)


def _trials(entry: Reply, cell: Any, columns: Mapping[str, str]) -> Iterator[Reply]:
    """A cell may list several replies."""
    row = entry["row"]
    texts = cell if isinstance(cell, list) else [cell]
    letters = row.get(columns["file_letter"]) if "file_letter" in columns else None
    by_trial = dict(enumerate(letters if isinstance(letters, list) else [letters]))
    for number, text in enumerate(texts or [None]):
        if isinstance(text, dict | list) or len(text_of(text)) > limits.MAX_ANSWER_CHARS:
            raise row.error(f"a reply must be text of at most {limits.MAX_ANSWER_CHARS:,} characters")
        yield entry | {
            "reply": None if text is None or text != text else text_of(text),
            "trial": entry["trial"] + (f".{number}" if number else ""),
            "file_letter": text_of(by_trial.get(number)) if "file_letter" in columns else None,
        }


@paused_gc()
def pair_replies(replies: list[Reply], questions: pd.DataFrame | None, *, own_keys: bool = False) -> list[Question]:
    """Join each reply to its question, and add an empty reply wherever one is missing.

    Where a reply carries another key than the question file, `own_keys` takes the reply's, as official scorers do.
    """
    table = [] if questions is None else questions.to_dict("records")
    replies = [reply for reply in replies if not reply["own"] or reply["own"]["options"]]  # MMAU-Pro has open questions
    runs: dict[tuple[str, str], dict[str, list[Question]]] = defaultdict(lambda: defaultdict(list))
    changed: dict[str, dict[str, None]] = defaultdict(dict)
    asked = _own_questions(replies) if questions is None else _joined(replies, table)
    for reply, question in zip(replies, asked, strict=True):
        question = question if questions is None else _as_shown(question, reply, changed, own_keys)
        passes = runs[reply["system"], reply["condition"]][question["id"]]
        if any((other["trial"], other["options"]) == (reply["trial"], question["options"]) for other in passes):
            raise reply["row"].error(
                f"a second reply of {reply['system']} to question {question['id']}; "
                "tell the two apart with a system, condition or trial column"
            )
        if len(passes) >= MAX_PASSES:
            raise reply["row"].error(f"more than {MAX_PASSES:,} replies to question {question['id']}")
        passes.append(question | {name: reply[name] for name in REPLY_COLUMNS if name in reply})
    for difference, ids in changed.items():
        warn(f"{len(ids)} question(s) {difference}: {some_ids(list(ids))}")
    return [item for run, answered in runs.items() for item in _completed(run, answered, table)]


def _own_questions(replies: list[Reply]) -> list[Question]:
    for reply in replies:
        if reply["own"] is None:
            cause = "the replies do not carry their questions and keys; name the benchmark with --questions"
            raise reply.get("fault") or reply["row"].error(cause)
    return [reply["own"] for reply in replies]


def _question_clues(question: Question) -> Clues:
    ids = tuple({question["id"], question["id"].partition(REPEAT_MARK)[0]})
    keys = [question["answer_text"]]
    if question["answer"] >= 0 and not question["shuffled"]:
        keys += [LETTERS[question["answer"]], f"{LETTERS[question['answer']]} {question['answer_text']}"]
    return Clues(ids, question["question"], tuple(question["options"]), tuple(question["audio"]), "", tuple(keys))


def _joined(replies: list[Reply], table: list[Question]) -> list[Question]:
    joiner = Joiner([_question_clues(question) for question in table])
    passes = defaultdict(list)
    for place, reply in enumerate(replies):
        passes[reply["pass"], reply["trial"]].append(place)
    numbers: dict[int, int | None] = {}
    for places in passes.values():
        first, clues = replies[places[0]], [replies[place]["clues"] for place in places]
        numbers |= zip(places, joiner.join(clues, first["row"].path, is_log=bool(first["harness"])), strict=True)
    questions = []
    for place, reply in enumerate(replies):
        if (number := numbers[place]) is None:
            n_unjoined = sum(number is None for number in numbers.values())
            share = f" ({n_unjoined:,} of {len(replies):,} replies fit no question)" if n_unjoined > 1 else ""
            raise reply["row"].error(_why_unjoined(reply, table) + share)
        questions.append(table[number])
    return questions


def _why_unjoined(reply: Reply, table: list[Question]) -> str:
    if not reply["has_id"]:
        return (
            "the reply has no id, its prompt fits no single question, and the order of the file cannot be confirmed; "
            "was it another version of the benchmark? If a column holds ids, name it as in --reply-columns id=NAME"
        )
    is_known = any(reply["id"] in _question_clues(question).ids for question in table)
    if is_known and reply["harness"]:
        return f"the prompt is not that of question {excerpt(reply['id'])}, and fits no single other"
    return f"{'several questions have' if is_known else 'no question has'} the id {excerpt(reply['id'])}"


def _as_shown(question: Question, reply: Reply, changed: dict[str, dict[str, None]], own_keys: bool) -> Question:
    """A letter means what it meant in the prompt, so options that come with a reply replace the benchmark's."""
    row, carried_question = reply["row"], reply["own"]
    if reply["is_keyed_by_row"]:
        shown = None if carried_question["shuffled"] else carried_question["options"]
    else:
        shown = _options_seen(reply)
        shown = _spelt_as(shown, question["options"]) if shown and reply["shown"] is None else shown
        # Outside a harness's log, a column named "answer" may well hold the model's.
        carried_question, own_keys = carried_question if reply["harness"] else None, False
    if shown is None:
        _check_order(question, reply)
        return question
    answer = position_of(question["answer_text"], shown)
    carried = carried_question["answer"] if carried_question else -1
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


def _check_order(question: Question, reply: Reply) -> None:
    """Where the options as shown are unknown, the letter of the key tells whether they were in the file's order."""
    letter = text_of(reply["row"].get("true_letter"))
    if reply["harness"] and position_of(reply["reference"], question["options"]) < 0:
        letter = reply["reference"]
    stated = position_of(letter, question["options"], "answer_letter")
    if stated >= 0 and plain(question["options"][stated]) != plain(question["answer_text"]):
        cause = f"the key {excerpt(letter)} is not the question file's, so the options were shown in another order"
        raise reply["row"].error(cause)


def _completed(run: tuple[str, str], answered: dict[str, list[Question]], table: list[Question]) -> Iterator[Question]:
    """Every question is owed as many passes as any other with its number of options got."""
    questions = table or [passes[0] for passes in answered.values()]
    owed: dict[int, int] = defaultdict(lambda: 1)
    for question in questions:
        owed[len(question["options"])] = max(owed[len(question["options"])], len(answered[question["id"]]))
    for question in questions:
        passes = answered[question["id"]]
        asked = {name: cell for name, cell in (passes[0] if passes else question).items() if name not in _OPTIONAL}
        absent = asked | dict.fromkeys(_ALWAYS) | {"system": run[0], "condition": run[1], "trial": ""}
        yield from passes + [absent] * (owed[len(question["options"])] - len(passes))
