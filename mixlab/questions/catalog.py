"""The multiple-choice benchmarks that mixlab knows, one record each. To add one, add its record here.

A record says where the benchmark comes from, which columns recognise its files, where its audio or images lie, how it
is asked and how its owners read a reply. `layouts` applies the columns, and `official` holds the scorers.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Any, Literal

from mixlab.io.cells import Row, list_of, text_of
from mixlab.io.downloads import Source
from mixlab.io.errors import InputError, warn
from mixlab.io.files import digest
from mixlab.questions import official
from mixlab.questions.official import Rule
from mixlab.questions.sonic_rows import option_words, parse_sonic_row

# role -> its column, or its columns
Columns = Mapping[str, str | Sequence[str]]
Question = Mapping[str, Any]  # a row of the question table


@dataclass(frozen=True)
class Layout:
    """One shape of a benchmark's files."""

    columns: tuple[str, ...]  # a file that has them all is in this layout
    roles: Columns = field(default_factory=dict)  # those that the usual names do not settle
    derive: Callable[[Row, int], dict[str, Any]] | None = None  # a row and its number -> further cells, by name


@dataclass(frozen=True, kw_only=True)
class Record:
    """All that mixlab knows of one benchmark."""

    name: str
    title: str
    size: int | None  # questions
    origin: Source
    checked: str  # on which real files, or that the record was written from a description
    layouts: tuple[Layout, ...]
    extras: Mapping[str, Source] = field(default_factory=dict)  # fetched as NAME-KEY; "audio" holds the media
    file_pattern: str | None = None  # the names of its files, where the benchmark is a folder
    is_open: Callable[[Row, list[str]], bool] | None = None  # a row and its options -> whether to leave it out
    medium: Literal["audio", "image", "text"] = "audio"  # what a control withholds or swaps
    media: str  # where its audio or images lie, for a person to read
    other_paths: Callable[[Question, str], list[str]] | None = None  # where else a file may lie than as written
    prompt: str | None = None  # a template with {question} and {options}; None for mixlab's usual one
    official: Rule | None = None
    official_prompt: str | None = None  # a template for the kind of reply that the official rule can read
    official_wants_words: bool = False  # the rule cannot read a letter
    official_note: str  # what the rule does, or why mixlab has none
    official_caveat: str = ""  # given as a warning whenever the rule is used


def _muchomusic_skills(row: Row) -> dict[str, Any]:
    return {name: list_of(row.get(f"music_{name}", name)) or [] for name in ("knowledge", "reasoning")}


def _muchomusic_question(row: Row, _number: int) -> dict[str, Any]:
    """The recording is a Song Describer track, or a video of which MusicCaps took ten seconds."""
    clip = text_of(row.get("dataset_identifier")).strip().removesuffix(".json")
    dataset = text_of(row.get("dataset")).strip().lower()
    audio = ""
    if dataset == "musiccaps" and len(clip) > 11:
        clip, _, start = clip.rpartition("_")
        audio = f"musiccaps/audio/[{clip}]-[{start}-{int(start) + 10}].wav" if start.isdecimal() else ""
    elif dataset == "sdd" and clip:
        audio = f"sdd/audio/{clip[-2:].zfill(2)}/{clip}.2min.mp3"
    return {**_muchomusic_skills(row), "clip": clip, "audio": row.get("audio", "audio_path") or audio}


def _muchomusic_prediction(row: Row, _number: int) -> dict[str, Any]:
    options, order = list_of(row.get("answers")), list_of(row.get("answer_orders"))
    if not options or not order or len(options) != len(order) or order.count("0") != 1:
        raise row.error("answers and answer_orders must be lists of one length, with one 0 in answer_orders")
    # A worked example may come first, and the id is the clip's, which several questions share.
    question = text_of(row.get("prompt")).rpartition("Question:")[2].partition("Options:")[0].strip()
    clip = text_of(row.get("id"))
    return {
        **_muchomusic_skills(row),
        "id": f"{clip}:{digest([question, sorted(options)])[:8]}",
        "clip": clip,
        "question": question,
        "options": options,
        "answer_index": order.index("0"),
    }


def _muchomusic_paths(question: Question, written: str) -> list[str]:
    """The owners' download script names a video's excerpt otherwise than their evaluation does."""
    excerpt = re.search(r"\[([^]]+)\]-\[(\d+)-\d+\]\.wav$", written)
    downloaded = [f"musiccaps/audio/{excerpt[1]}_{excerpt[2]}.wav"] if excerpt else []
    return [*downloaded, question["clip"]]


def _mmar_recording(row: Row, _number: int) -> dict[str, Any]:
    """A file is named by its video and the times of the excerpt. The url column spells one video in several ways."""
    name = PurePosixPath(text_of(row.get("audio_path", "id")).replace("\\", "/")).name
    video = re.match(r"(.+?)_(?:\d+-\d+(?:-\d+)?_\d+-\d+|multi_segment)", name)
    return {"clip": row.get("clip") or (video[1] if video else "")}


def _mmau_pro_is_open(row: Row, options: list[str]) -> bool:
    return len(options) < 2 or row.get("category") in ("open", "instruction following")


def _hummusqa_question(row: Row, number: int) -> dict[str, Any]:
    """Excerpts of one track resample together."""
    audio = text_of(row.get("audio_path", "audio"))
    track = text_of(row.get("Song link")).strip().rstrip("/").rpartition("/track/")[2].partition("/")[0]
    if named := re.search(r"q(\d+)_(\d+)\.mp3$", audio):
        number, track = int(named[1]), named[2]
    cells: dict[str, Any] = {"audio": audio or (f"audio_excerpts/q{number}_{track}.mp3" if track else "")}
    if row.get("Secondary Categories") is not None:
        secondary = text_of(row.get("Secondary Categories"))
        cells["Secondary Categories"] = list_of(secondary) or [*filter(None, re.split(r"\s*[;,]\s*", secondary))]
    return {**cells, "id": row.get("id") or number, "clip": row.get("clip") or track}


def _sonicbench_question(row: Row, _number: int) -> dict[str, Any]:
    if row.get("conversations") is not None:
        item = parse_sonic_row(row.get("voice"), row.get("conversations"))
    else:
        item = parse_sonic_row(row.get("audio_path"), prompt=text_of(row.get("prompt")), key=row.get("reference"))
    name = item.audio.stem
    attribute = "reverberation" if name.startswith("reverb") else name.partition("_")[0]
    is_pair = "_pair_" in name
    return {
        "id": name,
        "audio": item.audio.as_posix(),
        "question": item.prompt,
        "options": ["first", "second"] if is_pair else list(option_words(item.prompt, attribute)),
        "answer_letter": item.key,
        "attribute": attribute,
        "task": "comparison" if is_pair else "recognition",
    }


_UNCONFIRMED = "not confirmed; read it at the origin before use"
_DESCRIBED = "written from a description"
_ASK_FOR_TEXT = "{question}\n\n{options}\n\nReply with only the words of the best option, without its letter."
_WORD_SETS = "A reply must hold every word of the key, and no word that only a wrong option has. Letters fail."
_MUCHOMUSIC_CATEGORIES = ("dataset", "genre", "knowledge", "reasoning")
_SONIC_CREDIT = "Y. Sun et al., EIT-NLP"
_SONIC_FILES = [
    f"{attribute}_{task}.json"
    for attribute in (
        *("pitch", "brightness", "loudness", "velocity", "duration", "tempo"),
        *("direction", "distance", "reverberation", "timbre", "texture", "counting"),
    )
    for task in ("recog", "comparison")
]

# A file belongs to the first record with a layout that it fits.
_RECORDS = (
    Record(
        name="muchomusic",
        title="MuChoMusic",
        size=1187,
        origin=Source(
            "https://zenodo.org/records/12709974/files/",
            "Zenodo record 12709974",
            {"muchomusic.csv": None},
            "CC BY-SA 4.0",
            "B. Weck, I. Manco, E. Benetos, E. Quinton, G. Fazekas and D. Bogdanov",
            "under 1 MB",
        ),
        checked="checked on real files",
        layouts=(
            Layout(
                ("correct_answer", "distractor_1_answer"),
                {"id": "question_id", "categories": _MUCHOMUSIC_CATEGORIES},
                _muchomusic_question,
            ),
            # Copies of the prediction file number their rows under the name question_id.
            Layout(
                ("answers", "answer_orders"), {"id": "id", "categories": _MUCHOMUSIC_CATEGORIES}, _muchomusic_prediction
            ),
        ),
        media="Get Song Describer's audio (Zenodo) and MusicCaps's (YouTube) by hand, into one folder as "
        "sdd/audio/00/415600.2min.mp3 and musiccaps/audio/[YTID]-[30-40].wav.",
        other_paths=_muchomusic_paths,
        official=official.muchomusic,
        official_note="Takes the only capital among the options' letters, even inside a word, or else the first "
        "option quoted.",
    ),
    Record(
        name="rul-muchomusic",
        title="RUL-MuChoMusic",
        size=1187,
        origin=Source(
            "https://github.com/yongyizang/AreYouReallyListening/archive/HEAD.tar.gz",
            None,
            {
                "RUL-MuchoMusic.json": "c6508f282eeeb34beb3446911587434f3787e5c720c708092e6cbc25deffea48",
                "distractors.json": "bbe4473baa39ab16bcd70db651319a16c0d3150932b7ea1feabc83b7bd115ce0",
            },
            "MIT; derived from MuChoMusic, CC BY-SA 4.0",
            "Y. Zang, S. O'Brien, T. Berg-Kirkpatrick, J. McAuley and Z. Novack",
            "a few MB",
        ),
        checked="checked on real files",
        layouts=(
            Layout(("correct_answer", "distractors", "caption")),
            Layout(("correct_answer", "distractors", "PI")),
            Layout(("correct_answer", "distractor4", "perceptualIndex")),
        ),
        media="Its audio is MuChoMusic's, got by hand: a folder of ID.mp3, or MuChoMusic's own layout with "
        "muchomusic.csv as the details.",
        other_paths=_muchomusic_paths,
        official=official.rul_muchomusic,
        official_prompt="{question}\n\n{options}\n\nGuess if you must. End with your option's letter in double square "
        "brackets, like [[X]].",
        official_note="Takes the last [[X]], the last letter after one of a few phrases, the earliest letter marked "
        "as an option, or the first option quoted.",
    ),
    Record(
        name="mmau-pro",
        title="MMAU-Pro",
        size=None,
        origin=Source(
            "https://huggingface.co/datasets/gamma-lab-umd/MMAU-Pro/resolve/main/",
            None,
            {"test.parquet": None},
            _UNCONFIRMED,
            "S. Kumar et al.",
        ),
        checked="checked on 8 real rows",
        layouts=(
            Layout(
                ("choices", "category", "task_identifier"),
                {
                    "answer_text": "answer",
                    "categories": ("category", "length_type", "perceptual_skills", "reasoning_skills"),
                },
            ),
        ),
        is_open=_mmau_pro_is_open,
        media="Unpack data.zip of the hub set gamma-lab-umd/MMAU-Pro by hand; it holds data/ID.wav.",
        official_note="MMAU-Pro's rule needs the nvidia/NV-Embed-v2 embedder, whose code mixlab does not run",
    ),
    Record(
        name="mmar",
        title="MMAR",
        size=1000,
        origin=Source(
            "https://raw.githubusercontent.com/ddlBoJack/MMAR/3bce090/",
            "3bce090",
            {"MMAR-meta.jsonl": "1c9a343e7bebf1037482b935c54eacd43cc63df7b2c668724b5560caf1f84fad"},
            "none stated in the repository; the hub copy with audio is reported as CC BY-NC 4.0",
            "Z. Ma et al.",
            "3 MB",
        ),
        checked="checked on real files",
        layouts=(
            Layout(
                ("choices", "modality", "category"),
                {"answer_text": "answer", "categories": ("modality", "category", "sub-category")},
                _mmar_recording,
            ),
        ),
        media="The hub set BoJack/MMAR has audio/ID.wav.",
        official=official.mmau,
        official_prompt=_ASK_FOR_TEXT,
        official_wants_words=True,
        official_note=_WORD_SETS,
    ),
    Record(
        name="mmau",
        title="MMAU test-mini",
        size=1000,
        origin=Source(
            "https://raw.githubusercontent.com/Sakshi113/MMAU/110127f/",
            "110127f",
            {"mmau-test-mini.json": "9f18fda99f8dbc2bc5ecd6323fb5063309f54969810b5c6f1caeb3b8d904cf1c"},
            "Apache-2.0 (the repository); the hub copy with audio is reported as CC BY-NC 4.0",
            "S. Sakshi et al.",
            "under 1 MB",
        ),
        checked="checked on real files",
        layouts=(
            Layout(
                ("choices", "task", "difficulty"),
                {"answer_text": "answer", "categories": ("task", "category", "sub-category", "difficulty")},
            ),
        ),
        media="Get test-mini-audios/ID.wav by hand, from the link at github.com/Sakshi113/MMAU.",
        official=official.mmau,
        official_prompt=_ASK_FOR_TEXT,
        official_wants_words=True,
        official_note=_WORD_SETS,
    ),
    Record(
        name="hummusqa",
        title="HumMusQA",
        size=320,
        origin=Source(
            "https://zenodo.org/records/18462524/files/",
            "Zenodo record 18462524",
            {"HumMusQA.csv": None},
            _UNCONFIRMED,
            "B. Weck, P. Puentes, A. Poltronieri, S. Prabhu and D. Bogdanov",
        ),
        checked="checked on 13 real rows",
        layouts=(
            Layout(
                ("question", "True answer", "Distractor 1"),
                {"categories": ("Main Category", "Secondary Categories", "Difficulty")},
                _hummusqa_question,
            ),
            Layout(("audio", "answer", "distractor_1", "distractor_3"), derive=_hummusqa_question),
        ),
        media="Get audio_excerpts/qROW_TRACK.mp3 by hand, from Zenodo record 18462524.",
        official_note="HumMusQA's rule needs Gemini to map replies to letters",
    ),
    Record(
        name="musictheorybench",
        title="MusicTheoryBench",
        size=367,
        origin=Source(
            "https://huggingface.co/datasets/m-a-p/MusicTheoryBench",
            None,
            {"*test*.parquet": None},
            _UNCONFIRMED,
            "Multimodal Art Projection (m-a-p)",
        ),
        checked=_DESCRIBED,
        layouts=(Layout(("stem", "options", "subject"), {"categories": ("subject", "split")}),),
        medium="text",
        media="Its notation is ABC text in the questions' file.",
        official_note="MusicTheoryBench's own rule is not known to mixlab",
    ),
    Record(
        name="wildscore",
        title="WildScore",
        size=None,
        origin=Source(
            "https://huggingface.co/datasets/GM77/WildScore", None, {"*.csv": None}, _UNCONFIRMED, "G. Mundada et al."
        ),
        checked=_DESCRIBED,
        layouts=(
            Layout(
                ("final_options", "truth_letter"),
                {"options": "final_options", "answer_letter": "truth_letter", "audio": "image"},
            ),
        ),
        medium="image",
        media="The hub set GM77/WildScore has images/NAME.jpg.",
        official_note="WildScore's own rule is not known to mixlab",
    ),
    Record(
        name="sonicbench",
        title="SonicBench",
        size=2400,
        origin=Source(
            "https://huggingface.co/datasets/YirongSun/SonicBench/resolve/main/json/",
            None,
            dict.fromkeys(_SONIC_FILES),
            "MIT",
            _SONIC_CREDIT,
            "about 1 MB",
        ),
        checked="checked on real replies",
        layouts=(
            Layout(("voice", "conversations"), {"categories": ("attribute", "task")}, _sonicbench_question),
            Layout(("audio_path", "prompt", "reference"), {"categories": ("attribute", "task")}, _sonicbench_question),
        ),
        extras={
            "audio": Source(
                "https://huggingface.co/datasets/YirongSun/SonicBench",
                None,
                dict.fromkeys(("json/*.json", "probe_json/*/*.json", "*/task_*/*.wav")),
                "MIT",
                _SONIC_CREDIT,
            ),
            "replies": Source(
                "https://github.com/qiuxins/SonicBench/archive/d9f621e.tar.gz",
                "d9f621e",
                {"Results/*/*.jsonl": None},
                "MIT",
                _SONIC_CREDIT,
            ),
        },
        file_pattern=r"[a-z]+_(recog|comparison)\.json",
        media="The hub set YirongSun/SonicBench has ATTRIBUTE/task_TASK/NAME.wav beside json/ and probe_json/.",
        other_paths=lambda _question, written: [f"../{written}", f"../../{written}"],
        prompt="{question}",  # each question lists its own options
        official=official.sonicbench,
        official_note="Letters only.",
        official_caveat="SonicBench publishes no scorer; its rule here is a reconstruction that accepts letters only",
    ),
)

RECORDS: dict[str, Record] = {record.name: record for record in _RECORDS}
RULES: dict[str, Rule] = {record.name: record.official for record in _RECORDS if record.official}
# What `fetch` knows: each benchmark under its name, and each of its extras as NAME-KEY.
SOURCES: dict[str, Source] = {
    f"{record.name}-{key}" if key else record.name: source
    for record in _RECORDS
    for key, source in {"": record.origin, **record.extras}.items()
}


def official_rule(benchmark: str) -> Rule:
    """The rule of a recognised benchmark."""
    record = RECORDS.get(benchmark)
    if record is None or record.official is None:
        unknown = "the questions are of no recognised benchmark, so they have no official rule"
        cause = record.official_note if record else unknown
        raise InputError(f"{cause}; use the default rule, or name one of {', '.join(RULES)}")
    if record.official_caveat:
        warn(record.official_caveat)
    return record.official


def media_paths(question: Question, written: str) -> list[str]:
    """The paths to try, in order, for a file that a question names as `written`."""
    record = RECORDS.get(question.get("benchmark", ""))
    return [written, *(record.other_paths(question, written) if record and record.other_paths else ())]
