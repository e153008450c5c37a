"""The benchmarks of open answers that mixlab knows, one record each. To add one, add its record here."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from mixlab.answers import cmi
from mixlab.answers.music_tasks import NOTES
from mixlab.answers.official import Official
from mixlab.io.downloads import Source


@dataclass(frozen=True, kw_only=True)
class Record:
    """All that mixlab knows of one benchmark."""

    name: str
    title: str
    size: int | None  # items
    task: str  # a row of `tasks.TASKS`
    metric: str = ""  # by default the task's
    settings: Mapping[str, Any] = field(default_factory=dict)  # of the task
    origin: Source
    checked: str  # on which real files, or that the record was written from a description
    media: str  # where its audio lies, for a person to read
    reply_files: str = "*"  # the names of its files in a folder that holds the replies to other tasks too
    official: Official | None = None
    caveat: str = ""  # given as a warning whenever it is loaded


_CMI_RULES = {
    **{"labels": cmi.CLASSES, "tags": cmi.TAGS, "key": cmi.KEY, "beats": cmi.BEATS, "melody": cmi.MELODY},
    **{"lyrics": cmi.LYRICS, "arousal": cmi.RATINGS, "valence": cmi.RATINGS, "technique": cmi.TECHNIQUE},
    "captions": cmi.CAPTIONS,
}


def _cmi(name: str, title: str, size: int | None, task: str, path: str, **more: Any) -> Record:
    folder, file = path.split("/")
    url = f"https://raw.githubusercontent.com/nicolaus625/CMI-bench/4c15f41/data/{folder}/"
    return Record(
        name=f"cmi/{name}",
        title=f"CMI-Bench, {title}",
        size=size,
        task=task,
        origin=Source(url, "4c15f41", {f"CMI_{file}.jsonl": None}, "CC BY 4.0", "Y. Ma et al.", "the questions alone"),
        media="Get the audio by hand: unpack test_Data.zip of the hub set nicolaus625/CMI-bench.",
        reply_files=f"*_{file}.*",
        official=_CMI_RULES[task],
        **{"checked": "checked on real replies", **more},
    )


_GENRES = ("blues", "classical", "country", "disco", "hiphop", "jazz", "metal", "pop", "reggae", "rock")
_SINGING = ("belt", "breathy", "inhaled", "lip_trill", "spoken", "straight", "trill", "trillo", "vibrato", "vocal_fry")
# The prompt offers instruments, and the keys are NSynth's families.
_FAMILIES = {
    **dict.fromkeys(("bass", "flute", "guitar", "mallet", "organ", "vocal"), ()),
    **{"keyboard": ("piano",), "string": ("violin", "cello"), "brass": ("trumpet",), "reed": ("saxophone", "clarinet")},
}
_SHARPS = ("C", "C#", "D", "D#", "E", "F", "F#", "G", "G#", "A", "A#", "B")
_PITCHES = {str(n): [f"{names[n % 12]}{n // 12 - 1}" for names in (NOTES, _SHARPS) if n >= 12] for n in range(128)}
_CMI_CAPTIONS = {"metrics": ("bleu", "rouge_l", "rouge_l_recall", "meteor")}

_RECORDS = (
    _cmi("key", "key of GiantSteps", 2406, "key", "GS-key/GS_key"),
    _cmi("genre", "genre of GTZAN", 290, "labels", "GTZAN/GTZAN", metric="accuracy", settings={"vocabulary": _GENRES}),
    _cmi(
        "instrument",
        "instrument of NSynth",
        4096,
        "labels",
        "NSynth/Nsynth_instrument",
        metric="accuracy",
        settings={"vocabulary": _FAMILIES},
    ),
    _cmi(
        "pitch",
        "pitch of NSynth",
        4096,
        "labels",
        "NSynth/Nsynth_pitch",
        metric="accuracy",
        settings={"vocabulary": _PITCHES},
    ),
    _cmi(
        "vocal-technique",
        "singing technique of VocalSet",
        1140,
        "labels",
        "VocalSet/VocalSet_tech",
        metric="accuracy",
        settings={"vocabulary": _SINGING},
    ),
    _cmi("beats", "beats of GTZAN", 290, "beats", "Beat-Transformer/gtzan_beat"),
    _cmi("downbeats", "downbeats of GTZAN", 290, "beats", "Beat-Transformer/gtzan_downbeat"),
    _cmi("ballroom-beats", "beats of Ballroom", 685, "beats", "Beat-Transformer/ballroom_beat"),
    _cmi("ballroom-downbeats", "downbeats of Ballroom", 685, "beats", "Beat-Transformer/ballroom_downbeat"),
    _cmi("melody", "melody of MedleyDB", None, "melody", "MedleyDB/MedleyDB", checked="written from its owners' code"),
    _cmi("lyrics", "lyrics of DSing", 482, "lyrics", "DSing/DSing"),
    _cmi("arousal", "arousal of EMO", 125, "arousal", "EMO/EMO_arousal"),
    _cmi(
        "valence",
        "valence of EMO",
        125,
        "valence",
        "EMO/EMO_valence",
        caveat="CMI-Bench's valence file is a copy of its arousal file, prompt and references alike, so these scores "
        "are of arousal",
    ),
    _cmi(
        "technique",
        "playing technique of Guzheng Tech99",
        94,
        "technique",
        "Guzheng/Guzheng_Tech",
        settings={"vocabulary": [name.lower() for name in cmi.TECHNIQUES]},
    ),
    _cmi("tags", "tags of MagnaTagATune", 5329, "tags", "MTT/MTT"),
    _cmi("mtg-top50", "top 50 tags of MTG-Jamendo", 11356, "tags", "MTG/MTG_top50tags"),
    _cmi("mtg-genre", "genre tags of MTG-Jamendo", 11479, "tags", "MTG/MTG_genre"),
    _cmi("mtg-instrument", "instrument tags of MTG-Jamendo", 5115, "tags", "MTG/MTG_instrument"),
    _cmi("mtg-emotion", "emotion tags of MTG-Jamendo", 4231, "tags", "MTG/MTG_emotion"),
    _cmi("musiccaps", "captions of MusicCaps", 2813, "captions", "MusicCaps/MusicCaps", settings=_CMI_CAPTIONS),
    _cmi("sdd", "captions of Song Describer", 1106, "captions", "SDD/SDD", settings=_CMI_CAPTIONS),
)
RECORDS = {record.name: record for record in _RECORDS}
