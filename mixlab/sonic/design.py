"""What each item is, before any sound is made.

Items come in twins that share their prompt and their difference and have opposite keys, so nothing that can be read
without listening predicts a key. Everything else is drawn for each item before its key is looked at. An item depends
on the seed and on its own number, so a larger set begins with the smaller one.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from mixlab.io.errors import InputError, require_choice
from mixlab.sonic.attributes import (
    ATTRIBUTES,
    CLASSES,
    MAX_COUNT,
    OPENINGS,
    SCALES,
    TASKS,
    WORDING,
    prompt_for,
    shifted,
)

SPLIT_SEED = 42
SPLITS = ("train", "eval")
SPREAD = 1.5  # a lone margin gives differences from itself up to this many times itself
MIN_LEVELS, MAX_LEVELS = 3, 50  # of a sweep
MATCHED_LUFS = -26.0
# Sounds with high peaks need more room under full scale.
_PEAKY = {"distance": -36.0, "reverberation": -36.0, "texture": -30.0, "tempo": -30.0, "counting": -30.0}

Margins = Mapping[str, float | Sequence[float]]


class Sound(NamedTuple):
    """A user's recording. `word` names its class in prompts, and `midi` is a note's pitch."""

    word: str
    path: str
    content: str
    split: str
    midi: float | None = None


class Trial(NamedTuple):
    """One question. `clips` holds the settings of the clip that the key points to, then those of its rival."""

    attribute: str
    task: str
    number: int
    prompt: str
    key: str
    words: tuple[str, ...]
    difference: float
    clips: tuple[dict[str, Any], dict[str, Any]]
    split: str
    seed: tuple[int, ...]
    sounds: tuple[Sound, ...]


def levels_for(margins: Margins | None, sweep: int) -> dict[str, list[float]]:
    """Each attribute's margin, or the levels of its sweep: a list as given, else `sweep` halvings of the margin."""
    if sweep and not MIN_LEVELS <= sweep <= MAX_LEVELS:
        raise InputError(f"a sweep has {MIN_LEVELS} to {MAX_LEVELS} levels, not {sweep}")
    for name in margins or {}:
        require_choice("the attribute of a margin", name, ATTRIBUTES)
    levels = {}
    for name, scale in SCALES.items():
        own = sorted({float(level) for level in np.atleast_1d((margins or {}).get(name, scale.margin))})
        if not 0 < len(own) <= MAX_LEVELS or not all(0 < level <= scale.largest for level in own):
            raise InputError(f"{name} takes 1 to {MAX_LEVELS} margins above 0 and up to {scale.largest:g} {scale.unit}")
        if name == "counting" and any(level % 1 for level in own):
            raise InputError("the margins of counting are whole numbers of events")
        if sweep and len(own) == 1:
            steps = np.arange(1, min(sweep, scale.largest) + 1)
            own = (steps if name == "counting" else own[0] / 2.0 ** np.arange(sweep)[::-1]).astype(float).tolist()
        levels[name] = own
    return levels


def plan_item(
    attribute: str, task: str, number: int, *, seed: int, levels: Sequence[float], direction: str, pool: Sequence[Sound]
) -> Trial:
    """Plan one item. `pool` holds the user's recordings for this attribute, if any."""
    place = (ATTRIBUTES.index(attribute), list(TASKS).index(task))
    twin, scale = number // 2, SCALES[attribute]
    shared, own = np.random.default_rng([seed, *place, 0, twin]), np.random.default_rng([seed, *place, 1, number])
    first_is_keyed = (number + shared.integers(2)) % 2 == 0
    # Each level of a sweep goes to both splits in turn.
    visit, level = divmod(twin, len(levels))
    split = SPLITS[(visit + np.random.default_rng([SPLIT_SEED, *place, 3, level, visit // 2]).integers(2)) % 2]
    difference = levels[level]
    if len(levels) == 1 and attribute != "counting":
        difference = round(shared.uniform(difference, min(SPREAD * difference, scale.largest)), 6)
    topic = direction if attribute == "direction" else attribute
    fixed = _held_fixed(attribute, topic, own)
    words: tuple[str, ...] = WORDING[topic][0]
    sounds: tuple[Sound, ...] = ()
    if attribute in CLASSES:
        names = sorted({sound.word for sound in pool}) or CLASSES[attribute]
        words = tuple(names[i] for i in shared.permutation(len(names))[:2])
        sounds = _recordings(words, [sound for sound in pool if sound.split == split], own)
        fixed |= {"classes": words}
        values = [(1 + difference) / 2, (1 - difference) / 2]
    elif attribute == "counting":
        fewer = int(shared.integers(1, MAX_COUNT - int(difference) + 1))
        values = [fewer + int(difference), fewer]
        if task == "recognition":
            values = values[:: shared.choice([1, -1])]
            words = tuple(map(str, values))
    elif task == "recognition":
        values = [shifted(scale, scale.boundary, side * difference) for side in (1, -1)]
    else:
        centre = own.uniform(*scale.centres)
        values = [shifted(scale, centre, side * difference / 2) for side in (1, -1)]
    if task == "recognition" and not first_is_keyed:
        values.reverse()
    keyed, rival = ({**fixed, scale.quantity: value} for value in values)
    prompt = prompt_for(topic, task, int(shared.integers(len(OPENINGS[task]))), words)
    key, voice = "A" if first_is_keyed else "B", (seed, *place, 2, number)
    return Trial(attribute, task, number, prompt, key, words, difference, (keyed, rival), split, voice, sounds)


def _held_fixed(attribute: str, topic: str, rng: np.random.Generator) -> dict[str, Any]:
    """What varies from item to item, whatever the key, and is the same in both clips of a pair."""
    fixed: dict[str, Any] = {
        "lufs": _PEAKY.get(attribute, MATCHED_LUFS),
        "onset_seconds": rng.uniform(0.05, 0.2),
        "centroid_hz": rng.uniform(1_400, 2_200),
    }
    if attribute in ("direction", "distance", "reverberation", "texture"):
        fixed["centroid_hz"] = rng.uniform(3_000, 5_000)
    else:
        fixed["midi"] = rng.uniform(50, 62) if attribute == "brightness" else rng.uniform(55, 70)
    if attribute in ("distance", "reverberation"):
        fixed |= {"metres": rng.uniform(3, 5), "rt60_seconds": rng.uniform(0.5, 0.7)}
    elif attribute in ("tempo", "counting"):
        fixed |= {"events": int(rng.integers(4, 6)), "decay_seconds": rng.uniform(0.02, 0.035)}
    else:
        fixed["seconds"] = rng.uniform(3.4, 3.7) if attribute == "texture" else rng.uniform(2, 3.5)
    if attribute == "direction":
        fixed |= {"axis": topic, "side": int(rng.choice([1, -1])), "head_radius_metres": rng.uniform(0.08, 0.095)}
    return {name: round(value, 4) if isinstance(value, float) else value for name, value in fixed.items()}


def _recordings(words: Sequence[str], pool: Sequence[Sound], rng: np.random.Generator) -> tuple[Sound, ...]:
    """One recording of each class; of notes, two that are close in pitch, since they are tuned to meet."""
    if not pool:
        return ()
    lead = int(rng.integers(2))
    leaders, others = ([sound for sound in pool if sound.word == words[i]] for i in (lead, 1 - lead))
    one = leaders[rng.integers(len(leaders))]
    shuffled = [others[i] for i in rng.permutation(len(others))]
    other = min(shuffled, key=lambda sound: abs((sound.midi or 0) - (one.midi or 0)))
    return (other, one) if lead else (one, other)
