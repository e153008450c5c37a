"""Which column plays which role in each public benchmark's files."""

import re
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any

from mixlab.io.cells import LETTERS, Row, list_of, text_of
from mixlab.io.errors import InputError, excerpt
from mixlab.io.files import digest
from mixlab.io.spreadsheets import column_key

# role -> its column, or its columns
Columns = Mapping[str, str | Sequence[str]]

FORMAT_VERSION = 1
KEY_ROLES = ("answer", "answer_text", "answer_letter", "answer_index", "answer_number")
ROLES = ("id", "question", "options", "distractors", *KEY_ROLES, "audio", "clip", "categories")

_USUAL_NAMES = {
    "id": ("id", "question_id", "qid", "item_id", "item"),
    "question": ("question", "stem", "prompt"),
    "options": ("choices_list", "options", "choices"),
    "distractors": ("distractors",),
    "answer_index": ("answer_index",),
    "answer_letter": ("true_letter", "answer_letter"),
    "answer": ("answer", "correct_answer", "true_answer", "key"),
    "audio": ("audio", "audio_path", "audio_id", "audio_file"),
    "clip": ("clip", "clip_id"),
}
_USUAL_CATEGORIES = ("task", "category", "sub-category", "difficulty", "subject", "genre")

# The benchmark, the columns by which it is recognised, and the roles that the usual names do not settle.
_LAYOUTS: tuple[tuple[str, tuple[str, ...], Columns], ...] = (
    (
        "muchomusic",
        ("correct_answer", "distractor_1_answer"),
        {"id": "question_id", "categories": ("dataset", "genre", "knowledge", "reasoning")},
    ),
    ("muchomusic", ("answers", "answer_orders"), {"categories": ("dataset", "genre", "knowledge", "reasoning")}),
    ("rul-muchomusic", ("correct_answer", "distractors", "caption"), {}),
    ("rul-muchomusic", ("correct_answer", "distractors", "PI"), {}),
    ("rul-muchomusic", ("correct_answer", "distractor4", "perceptualIndex"), {}),
    (
        "mmau-pro",
        ("choices", "category", "task_identifier"),
        {"answer_text": "answer", "categories": ("category", "length_type", "perceptual_skills", "reasoning_skills")},
    ),
    (
        "mmar",
        ("choices", "modality", "category"),
        {"answer_text": "answer", "categories": ("modality", "category", "sub-category")},
    ),
    (
        "mmau",
        ("choices", "task", "difficulty"),
        {"answer_text": "answer", "categories": ("task", "category", "sub-category", "difficulty")},
    ),
    (
        "hummusqa",
        ("question", "True answer", "Distractor 1"),
        {"categories": ("Main Category", "Secondary Categories", "Difficulty")},
    ),
    ("hummusqa", ("audio", "answer", "distractor_1", "distractor_3"), {}),
    ("musictheorybench", ("stem", "options", "subject"), {"categories": ("subject", "split")}),
    (
        "wildscore",
        ("final_options", "truth_letter"),
        {"options": "final_options", "answer_letter": "truth_letter", "audio": "image"},
    ),
    ("sonicbench", ("voice", "conversations"), {"categories": ("attribute", "task")}),
    ("sonicbench", ("audio_path", "prompt", "reference"), {"categories": ("attribute", "task")}),
)
EXPECTED_COLUMNS = tuple(
    dict.fromkeys([*(n for names in _USUAL_NAMES.values() for n in names), *(n for _, s, _ in _LAYOUTS for n in s)])
)

_SONIC_WORDS = {
    **dict.fromkeys(("pitch", "velocity"), ("high", "low")),
    **{"brightness": ("bright", "dark"), "loudness": ("loud", "soft"), "duration": ("long", "short")},
    **{"tempo": ("fast", "slow"), "direction": ("front", "back"), "distance": ("near", "far")},
    "reverberation": ("reverberant", "dry"),
}
_SONIC_NAMED = re.compile(r"\bA\. (\w+),? or B\. (\w+)|'A' for (\d+), 'B' for (\d+)")


def names_in(columns: Columns | None) -> list[str]:
    """Every column that a mapping names."""
    return [name for names in (columns or {}).values() for name in ([names] if isinstance(names, str) else names)]


def recognise(rows: list[Row], columns: Columns | None = None) -> tuple[str, list[Row], dict[str, list[str]]]:
    """The benchmark's name ("" if unknown), the rows with its derived cells, and the columns of each role found."""
    _check_mapping(rows, columns or {})
    present = _present(rows)
    found = (layout for layout in _LAYOUTS if present.issuperset(map(column_key, layout[1])))
    benchmark, _, special = ("", (), {}) if "mixlabquestions" in present else next(found, ("", (), {}))
    if derive := {"muchomusic": _muchomusic, "hummusqa": _hummusqa, "sonicbench": _sonicbench}.get(benchmark):
        rows = [row._replace(cells={**row.cells, **derive(row, number)}) for number, row in enumerate(rows, 1)]
        present = _present(rows)
    roles = _usual_roles(present)
    if "answerorders" in present:  # copies of this file number their rows under the name question_id
        special = {**special, "id": "id"}
    for given in (special, columns or {}):
        chosen = {
            role: [n for n in names_in({role: names}) if column_key(n) in present] for role, names in given.items()
        }
        for rivals in (KEY_ROLES, ("options", "distractors")):
            if any(chosen.get(role) for role in rivals):
                roles = {role: names for role, names in roles.items() if role not in rivals}
        roles |= {role: names for role, names in chosen.items() if names}
    return benchmark, rows, roles


def _present(rows: list[Row]) -> set[str]:
    return {key for row in rows for key in row.cells}


def _check_mapping(rows: list[Row], columns: Columns) -> None:
    if unknown := [role for role in columns if role not in ROLES]:
        raise InputError(f"{unknown[0]!r} is no role of a column; the roles are {', '.join(ROLES)}")
    present = _present(rows)
    if absent := [name for name in names_in(columns) if column_key(name) not in present]:
        raise InputError(f"no column {absent[0]!r}; it has {excerpt(sorted(present), 300)}", rows[0].path)


def _usual_roles(present: set[str]) -> dict[str, list[str]]:
    roles = {role: [name for name in names if column_key(name) in present][:1] for role, names in _USUAL_NAMES.items()}
    roles["categories"] = [name for name in _USUAL_CATEGORIES if column_key(name) in present]
    for role, patterns in (
        ("options", ("option{}", "choice{}", "{}")),
        ("distractors", ("distractor{}answer", "distractor{}")),
    ):
        for pattern in patterns:
            for marks in (LETTERS.lower(), range(len(LETTERS) + 1)):
                names = [name for mark in marks if (name := pattern.format(mark)) in present]
                if not roles[role] and len(names) > 1 and names[0][-1:] in "a01r":
                    roles[role] = names
    if roles["options"]:
        del roles["distractors"]
    return {role: names for role, names in roles.items() if names}


def _muchomusic(row: Row, _number: int) -> dict[str, Any]:
    cells = {name: list_of(row.get(f"music_{name}", name)) or [] for name in ("knowledge", "reasoning")}
    if "answerorders" not in row.cells:
        clip = text_of(row.get("dataset_identifier")).strip().removesuffix(".json")
        is_video = text_of(row.get("dataset")).strip().lower() == "musiccaps" and len(clip) > 11
        return {**cells, "clip": clip.rpartition("_")[0] if is_video else clip}
    options, order = list_of(row.get("answers")), list_of(row.get("answer_orders"))
    if not options or not order or len(options) != len(order) or order.count("0") != 1:
        raise row.error("answers and answer_orders must be lists of one length, with one 0 in answer_orders")
    # A worked example may come first, and the id is the clip's, which several questions share.
    question = text_of(row.get("prompt")).rpartition("Question:")[2].partition("Options:")[0].strip()
    clip = text_of(row.get("id"))
    name = f"{clip}:{digest([question, sorted(options)])[:8]}"
    return {
        **cells,
        "id": name,
        "clip": clip,
        "question": question,
        "options": options,
        "answerindex": order.index("0"),
    }


def _hummusqa(row: Row, number: int) -> dict[str, Any]:
    """Excerpts of one track resample together."""
    audio = text_of(row.get("audio_path", "audio"))
    track = text_of(row.get("Song link")).strip().rstrip("/").rpartition("/track/")[2].partition("/")[0]
    if named := re.search(r"q(\d+)_(\d+)\.mp3$", audio):
        number, track = int(named[1]), named[2]
    cells: dict[str, Any] = {"audio": audio or (f"audio_excerpts/q{number}_{track}.mp3" if track else "")}
    if "secondarycategories" in row.cells:
        secondary = text_of(row.get("Secondary Categories"))
        cells["secondarycategories"] = list_of(secondary) or [
            part for part in re.split(r"\s*[;,]\s*", secondary) if part
        ]
    return {**cells, "id": row.get("id") or number, "clip": row.get("clip") or track}


def _sonicbench(row: Row, _number: int) -> dict[str, Any]:
    if "conversations" in row.cells:
        try:
            turns = {turn["from"]: turn["value"] for turn in row.cells["conversations"]}
            audio, prompt, key = (list_of(row.get("voice")) or [row.get("voice")])[0], turns["human"], turns["gpt"]
        except (KeyError, TypeError):
            raise row.error("conversations needs a turn from 'human' and one from 'gpt'") from None
    else:
        audio, prompt, key = row.get("audio_path"), row.get("prompt"), row.get("reference")
    # Replies hold absolute paths of their authors' computers.
    parts = PurePosixPath(text_of(audio).replace("\\", "/")).parts[-3:]
    name = PurePosixPath(*parts).stem
    attribute = "reverberation" if name.startswith("reverb") else name.partition("_")[0]
    is_pair = "_pair_" in name
    prompt = text_of(prompt).replace("<audio>", "").strip()
    named = _SONIC_NAMED.search(prompt)
    words = [word for word in named.groups() if word] if named else _SONIC_WORDS.get(attribute, ("A", "B"))
    return {
        **{"id": name, "audio": "/".join(parts), "question": prompt, "answerletter": key},
        **{"attribute": attribute, "task": "comparison" if is_pair else "recognition"},
        "options": ["first", "second"] if is_pair else list(words),
    }
