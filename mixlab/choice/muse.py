"""MUSE (B. Carone et al.) has no file of questions. Its keys lie in the names of its stimuli, and its replies in logs.

The options are the authors' stock phrases, which their rule looks for. The questions are in our words.
"""

import re
from collections.abc import Callable
from itertools import product
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from mixlab.io.cells import Row, as_rows
from mixlab.io.errors import InputError
from mixlab.io.files import PathLike, read_text

LOG_NAME = re.compile(
    r"(?P<task>.+?)_(?P<model>[^_]+)_CHAT_(?P<mode>SYSINST|COT)_Group(?P<group>[AB])_seed(?P<seed>\d+)\.log"
)

_ENTRY = re.compile(r"^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d,\d+ - ", re.MULTILINE)
_STIMULI = re.compile(r"Stimul(?:us|i)(?: \(combined\))?: file1?=(.+?)(?:, file2=(.+?))?\s*$")
_RESPONSE = re.compile(r"\[\w+/\w+\] Q\d+ - LLM Full Response:")
_LOGGED_TASKS = {"instrumentID": "instrument_identification", "contourID": "contour_identification"}
_ASKED_TWICE = ("meter_identification", "I-vi-VI-V_Fmaj_piano_172_3_4")  # once in each of the two groups


class _Task(NamedTuple):
    question: str
    options: tuple[str, ...]
    key: Callable[..., int]  # the stimuli's names -> a position
    stimuli: str = ""  # the names asked about, where the folder of combined pairs does not list them
    folder: str = ""


def _stems_differ(first: str, second: str) -> int:
    """A melody's number or a chord progression stands before the first underscore."""
    return int(first.partition("_")[0].lower() != second.partition("_")[0].lower())


def _syncopation(name: str) -> int:
    return int(name[4]) if re.match(r"Sync\d", name) else 0


def _first_in(*words: str) -> Callable[[str], int]:
    """The key is the first of these patterns that the name holds."""
    return lambda name: next((place for place, word in enumerate(words) if re.search(word, name, re.IGNORECASE)), -1)


_TASKS = {
    "instrument_identification": _Task(
        "Which instrument is playing?",
        ("Piano", "Guitar", "Bass", "Drums"),
        _first_in("piano", "^(?!.*(bass|beat))", "bass", "beat"),
        """Abmajor_Piano_120 Abmin_Arp_Asc_Bass BbMaj_Scale_Arch_Bass Bbminor_Piano_120 Beat_1_140 Beat_2_140 Beat_3_140
        Beat_4_140_34 Beat_5_140 Bmaj_Scale_InvArch_Piano Bmajor_Guitar_120 DMaj_Arp_Desc Dbmin_Scale_InvArch_Bass
        EMaj_Arp_Desc_Bass Ebmin_Scale_Arch_Piano Emin_Arp_Desc_Bass Eminor_Guitar_120 FMaj_Scale_InvArch GMaj_Arp_Asc
        Gbmin_Arp_Desc_Piano""",
    ),
    "contour_identification": _Task(
        "Which shape does the melody trace?",
        (
            "Arch (ascending and then descending)",
            "Inverted Arch (descending and then ascending)",
            "Ascending (pitch raises over time)",
            "Descending (pitch falls over time)",
        ),
        _first_in("_Arch", "_InvArch", "_Asc", "_Desc"),
        """AMaj_Arp_Asc_Piano AbMaj_Arp_Asc_Bass Abmin_Arp_Asc_Bass BbMaj_Scale_Arch_Bass Bmaj_Scale_InvArch_Piano
        Bmin_Scale_InvArch_Piano CMaj_Scale_Arch Cmin_Scale_Arch DMaj_Arp_Desc Dbmaj_Scale_InvArch_Bass
        Dbmin_Scale_InvArch_Bass Dm_Arp_Desc EMaj_Arp_Desc_Bass Ebmaj_Scale_Arch_Piano Ebmin_Scale_Arch_Piano
        Emin_Arp_Desc_Bass FMaj_Scale_InvArch GMaj_Arp_Asc Gbmin_Arp_Desc_Piano Gm_Arp_Asc""",
    ),
    "oddballs": _Task(
        "You hear two melodies. Is every note the same in both?",
        ("Yes, these are the same exact melody.", "No, these are not the same exact melody."),
        lambda first, second: int(first != second),
    ),
    "rhythm_matching": _Task(
        "You hear two drum patterns. Are they identical?",
        ("Yes, these are the same exact drum set patterns.", "No, these are not the same exact drum set patterns."),
        lambda first, second: int(first != second),
    ),
    "transposition": _Task(
        "You hear two melodies. Apart from their keys, are they the same?",
        ("Yes, these are the same melody.", "No, these are not the same melody."),
        _stems_differ,
    ),
    "chord_quality": _Task(
        "Is this chord major or minor?",
        ("Major", "Minor"),
        _first_in("major", "minor"),
        """Abminor_Piano_120 Amajor_Guitar_120 Bbmajor_Piano_120 Bmajor_Guitar_120 Bminor_Guitar_120 Cmajor_Guitar_120
        Cminor_Guitar_120 Dbmajor_Piano_120 Dbminor_Piano_120 Dmajor_Guitar_120 Dminor_Guitar_120 Ebmajor_Piano_120
        Ebminor_Piano_120 Eminor_Guitar_120 Fmajor_Piano_120 Fminor_Piano_120 Gbmajor_Piano_120 Gbminor_Piano_120
        Gmajor_Guitar_120 Gminor_Guitar_120""",
    ),
    "key_modulation": _Task(
        "Does the music move to another key?",
        ("Yes, a key modulation occurs.", "No, the key stays the same."),
        _first_in("_mod_", ""),
        """I-IV-V_Abmaj_Mod_Bbmaj_piano_132 I-IV-V_Abmaj_Mod_Fmin_pivot_relative_minor_175 I-IV-V_Emaj_CleanGuit_132
        I-IV-V_Emaj_piano_150 I-V-vi-IV_Dbmaj_mod_Abmaj_commonchord_CrunchGuit_100 I-V-vi-IV_Dbmaj_mod_Bbmin_piano_115
        I-V-vi-IV_Dmaj_AcousticGuit_115 I-V-vi-IV_Dmaj_piano_145 I-vi-IV-V_Fmaj_CrunchGuit_140
        I-vi-VI-V_Amaj_mod_Fsmin_piano_160_3_4 I-vi-VI-V_Fmaj_piano_172_3_4 I-vi-ii-V_Bmaj_mod_Csmin_CleanWahGuitar_120
        I-vi-ii-V_Bmaj_mod_Fsmaj_128 I-vi-ii-V_Cmaj_CleanGuitar_80 I-vi-ii-V_Cmaj_piano_125
        I-vi_IV-V_Amaj_mod_Bbmaj_CrunchEffectsGuit_140 vi-IV-I-V_Fsmaj_mod_Csmaj_piano_135
        vi-IV-I-V_Fsmaj_mod_Dsmin_AcousticGuit_relativeminor_118 vi-IV-I-V_Gmaj_CrunchGuit_150
        vi-IV-I-V_Gmaj_piano_165""",
        "Intermediate/",
    ),
    "chord_progression_matching": _Task(
        "You hear two excerpts. Whatever their keys and instruments, do they follow the same chord progression?",
        ("Yes, these are the same chord progression.", "No, these are not the same chord progression."),
        _stems_differ,
        folder="Intermediate/",
    ),
    "syncopation": _Task(
        "You hear two drum patterns. Which is the more syncopated?",
        ("The rhythm in Excerpt 1 is more syncopated.", "The rhythm in Excerpt 2 is more syncopated."),
        lambda first, second: int(_syncopation(first) <= _syncopation(second)),
        folder="Intermediate/",
    ),
    "meter_identification": _Task(
        "How are the beats grouped?",
        ("Groups of 3", "Groups of 4", "Groups of 5"),
        _first_in("_3$|_3_4$|AcousticGuit_118$", "_4$", "_5$"),
        """50s_3 Circles_3 Circles_solo_3 ComeOn_4 Dance_5 DoDoDoDoDo_4 Falling_5 Five_solo_5 Flow_4 GII_5 Harm_4
        I-vi-VI-V_Fmaj_piano_172_3_4 Piano_3 Rosewood_4 Scene_3 SunKing_4 off_4 opbeat_4
        vi-IV-I-V_Gmaj_AcousticGuit_118""",
        "Intermediate/",
    ),
}


# The origin's logs by name, so that they can be had without its audio.
_IN_LOGS = {task: logged for logged, task in _LOGGED_TASKS.items()}
LOGS = [
    f"{_IN_LOGS.get(task, task)}_{model}_CHAT_{mode}_Group{group}_seed{seed}.log"
    for task, model, mode, group, seed in product(
        _TASKS, ("AF3", "G25Flash", "G25Pro", "Qwen2.5-Omni"), ("COT", "SYSINST"), "AB", "123"
    )
]


def _question(task: str, names: list[str], group: str = "A") -> dict[str, Any]:
    is_repeat = (task, *names) == _ASKED_TWICE and group == "B"
    return {
        "id": f"{task}/{'__'.join(names)}" + ("/again" if is_repeat else ""),
        "question": _TASKS[task].question,
        "options": list(_TASKS[task].options),
        "answer_index": _TASKS[task].key(*names),
        "audio": [f"stimuli/{_TASKS[task].folder}{name}.wav" for name in names],
        "task": task,
        "muse_task": task,
    }


def _task_of_pair(first: str, second: str) -> str:
    if re.match(r"M\d", first):
        return "oddballs" if first == second or "_Odd_" in second else "transposition"
    if first.startswith("Beat"):
        return "rhythm_matching"
    return "syncopation" if "Sync" in first else "chord_progression_matching"


def questions_in(folder: Path) -> list[Row]:
    """The questions about a folder that holds ``stimuli/``; none if it is not MUSE's."""
    pairs = [path.stem.split("__", 1) for path in sorted(folder.glob("stimuli/combined/[!.]*__*.wav"))]
    if not pairs:
        return []
    questions = [_question(_task_of_pair(*pair), pair) for pair in pairs]
    questions += [_question(task, [name]) for task in _TASKS for name in _TASKS[task].stimuli.split()]
    questions.append(_question(_ASKED_TWICE[0], [_ASKED_TWICE[1]], "B"))
    questions.sort(key=lambda question: question["id"])
    return as_rows(folder, [(question["id"], question) for question in questions])


def read_log(path: PathLike) -> list[Row]:
    """The trials of one log, each with its question. The system is the model with its mode; the trial is the seed."""
    run = LOG_NAME.fullmatch(Path(path).name)
    task = _LOGGED_TASKS.get(run["task"], run["task"]) if run else ""
    if run is None or task not in _TASKS:
        raise InputError("a log of MUSE is named TASK_MODEL_CHAT_MODE_GroupA_seed1.log, after one of its tasks", path)
    trials: list[dict[str, Any]] = []
    for entry in _ENTRY.split(read_text(path)):
        if stimuli := _STIMULI.match(entry):
            # A model that takes one clip got each pair joined, as FIRST__SECOND.wav.
            stems = (PurePosixPath(file.replace("\\", "/")).stem for file in stimuli.groups() if file)
            names = [name for stem in stems for name in stem.split("__")]
            if len(names) != (1 if _TASKS[task].stimuli else 2):
                raise InputError(f"these are not the stimuli of a trial of {task}", path, f"trial {len(trials) + 1}")
            labels = {"system": f"{run['model']} {run['mode']}", "trial": run["seed"], "reply": None}
            trials.append(_question(task, names, run["group"]) | labels)
        elif trials and (response := _RESPONSE.match(entry)):
            trials[-1]["reply"] = entry[response.end() :].strip()
    return as_rows(path, [(f"trial {number}", trial) for number, trial in enumerate(trials, 1)])
