"""The twelve attributes: their scales, boundaries, margins and prompts.

The names, the dimensions and the boundaries of pitch, loudness, velocity, duration, tempo and distance are
SonicBench's. Every other number, and all wording, is ours.
"""

from typing import NamedTuple

CLIP_SECONDS = 4.0
GAP_SECONDS = 0.5
RATE = 32_000
ROOM_METRES = (12.0, 9.0, 6.0)
SLOWEST_ATTACK, FASTEST_ATTACK = 0.2, 0.005  # seconds, at the velocities 0 and 127

TASKS = {"recognition": ("recog", "single"), "comparison": ("comparison", "pair")}  # in file names
DIRECTIONS = ("front-back", "left-right")
DIMENSIONS = {
    **dict.fromkeys(("pitch", "brightness", "loudness", "velocity"), "spectral and amplitude"),
    **dict.fromkeys(("duration", "tempo"), "temporal"),
    **dict.fromkeys(("direction", "distance", "reverberation"), "spatial and environment"),
    **dict.fromkeys(("timbre", "texture"), "timbre"),
    "counting": "scene level",
}
ATTRIBUTES = tuple(DIMENSIONS)
CLASSES = {"timbre": ("bell", "clarinet", "organ", "trumpet"), "texture": ("engine", "hiss", "rain", "waves")}
MAX_COUNT = 8


class Scale(NamedTuple):
    """How an attribute varies. In octaves, a difference is the base-2 logarithm of a ratio of values."""

    quantity: str  # what a clip's value is
    unit: str  # of a difference
    margin: float  # the default smallest difference
    largest: float
    boundary: float = 0.0  # between the two categories of recognition
    centres: tuple[float, float] = (0.0, 0.0)  # the range of a pair's midpoint
    sign: int = 1  # -1 where the first category, and the clip that is asked for, has the smaller value


SCALES = {
    "pitch": Scale("midi", "semitones", 3, 18, 65, (58, 72)),
    "brightness": Scale("centroid_hz", "octaves", 0.6, 1.2, 1500, (1100, 2000)),
    "loudness": Scale("lufs", "LU", 4, 6, -15, (-28, -18)),
    "velocity": Scale("velocity", "MIDI steps", 30, 50, 75, (45, 95)),
    "duration": Scale("seconds", "octaves", 0.4, 0.65, 2.4, (1.2, 2.6)),
    "tempo": Scale("bpm", "octaves", 0.35, 0.6, 100, (85, 140)),
    "direction": Scale("degrees", "degrees", 50, 90),
    "distance": Scale("metres", "octaves", 1, 1.6, 3, (2, 4.5), sign=-1),
    "reverberation": Scale("rt60_seconds", "octaves", 1, 1.6, 0.4, (0.3, 0.6)),
    "timbre": Scale("share", "contrast", 1, 1),
    "texture": Scale("share", "contrast", 1, 1),
    "counting": Scale("events", "events", 3, MAX_COUNT - 1),
}

# The words of A and B in recognition, its question, and the question about a pair.
WORDING = {
    "pitch": (
        ("high", "low"),
        "Notes above F4 (MIDI note 65, 349 Hz) count as high. Which is this note",
        "Which note is higher in pitch",
    ),
    "brightness": (
        ("bright", "dark"),
        "A tone counts as bright if its spectral centroid lies above 1500 Hz. Which is this tone",
        "Which tone is brighter",
    ),
    "loudness": (("loud", "soft"), "Levels above -15 LUFS count as loud. Which is this tone", "Which tone is louder"),
    "velocity": (
        ("high", "low"),
        "A note played with a MIDI velocity above 75 starts with a sharp accent. Which is this note's velocity",
        "Which note is played with the sharper, more forceful attack",
    ),
    "duration": (
        ("long", "short"),
        "A tone that lasts over 2.4 seconds counts as long. Which is this tone",
        "Which tone lasts longer",
    ),
    "tempo": (
        ("fast", "slow"),
        "More than 100 beats a minute counts as fast. Which is this pulse",
        "Which pulse is faster",
    ),
    "front-back": (("front", "back"), "On headphones, where is the noise", "Which noise is in front of the listener"),
    "left-right": (("left", "right"), "On headphones, where is the noise", "Which noise is on the listener's left"),
    "distance": (
        ("near", "far"),
        "Up to 3 metres from the microphone counts as near. Which are these claps",
        "Which claps are nearer to the microphone",
    ),
    "reverberation": (
        ("reverberant", "dry"),
        "A room counts as reverberant if sound takes over 0.4 seconds to die away in it. Which is this room",
        "Which room is more reverberant",
    ),
    "timbre": ((), "Which instrument does this note resemble more", "Which note sounds more like the {}"),
    "texture": ((), "Which does this sound resemble more", "Which sounds more like this: {}"),
    "counting": ((), "How many separate taps are there", "Which has more taps"),
}
OPENINGS = {
    "recognition": ("Listen to the recording.", "Here is one short recording.", "Judge this recording by ear."),
    "comparison": (
        "Two recordings follow one another, half a second apart.",
        "You will hear one recording, a short pause, then another.",
        "Compare the recording before the half-second pause with the one after it.",
    ),
}


def shifted(scale: Scale, value: float, difference: float) -> float:
    """The value that lies `difference` units towards the first category."""
    step = scale.sign * difference
    return value * 2**step if scale.unit == "octaves" else value + step


def prompt_for(topic: str, task: str, opening: int, words: tuple[str, ...]) -> str:
    """An item's prompt. `words` are the two options of recognition, or the class that a comparison asks for."""
    _, single, pair = WORDING[topic]
    if task == "recognition":
        question = f"{single}: A. {words[0]} or B. {words[1]}? Reply with the letter alone."
    else:
        question = f"{pair.format(*words)}? Reply with one letter alone: 'A' for the first, 'B' for the second."
    return f"{OPENINGS[task][opening]} {question} <audio>"
