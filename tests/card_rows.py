"""Small MixCardBench rows for tests."""

import json
import warnings

import numpy as np
import pandas as pd

import mixlab
from mixlab.cards.vocabulary import BAND_LEVELS, BANDS_HZ, LOUDNESS_LABELS

QUICK = mixlab.Bootstrap(resamples=200)


def source(name, *spans, **card):
    return {
        "name": name,
        "type": name if name in ("speech", "music") else "sfx",
        "spans": [list(s) for s in spans],
        "card": card,
    }


def scene(eid, *sources, duration=10.0):
    cards = {"speech": None, "music": None, "sfx": []}
    for entry in sources:
        if entry["card"] and entry["type"] == "sfx":
            cards["sfx"].append({"class": entry["name"], **entry["card"]})
        elif entry["card"]:
            cards[entry["type"]] = entry["card"]
    listed = [{"type": s["type"], "label": s["name"], "spans": s["spans"]} for s in sources]
    return {"eid": eid, "duration": duration, "sources": listed, "cards": cards}


def prediction(eid, *sources):
    return {
        "eid": eid,
        "sources": [{key: s[key] for key in ("type", "name", "spans")} for s in sources],
        "cards": [{key: s[key] for key in ("type", "name", "card")} for s in sources if s["card"]],
    }


def profile(*levels):
    """Ten bands from level indices; one index stands for all ten."""
    levels = levels * 10 if len(levels) == 1 else levels
    return [{"bands_label": {band: BAND_LEVELS[level] for band, level in zip(BANDS_HZ, levels, strict=False)}}]


def random_sources(rng):
    names = rng.choice(["speech", "music", "dog", "door", "bell", "rain", "car"], rng.integers(1, 5), replace=False)
    return [
        source(
            str(name),
            (start := round(rng.uniform(0, 6), 2), round(start + rng.uniform(1, 4), 2)),
            loudness=LOUDNESS_LABELS[rng.integers(6)],
            frequency_profile=profile(*rng.integers(7, size=10)),
            perceived_audio_quality=rng.choice(["dry", "clear", "thin", "harsh"], 2, replace=False).tolist(),
            descriptive_caption=f"A {name} sounds for the {rng.integers(100)}th time.",
        )
        for name in names
    ]


def random_benchmark(n_scenes, seed=0):
    """Dataset rows, and perfect predictions for them."""
    rng = np.random.default_rng(seed)
    drawn = {f"s{n:03}": random_sources(rng) for n in range(n_scenes)}
    return [scene(eid, *own) for eid, own in drawn.items()], [prediction(eid, *own) for eid, own in drawn.items()]


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def read_rows(path):
    return [json.loads(line) for line in path.read_text().splitlines() if line.strip()]


def score(dataset, predictions, **options):
    return mixlab.score(dataset, predictions, **{"judge": "exact", "bootstrap": QUICK, **options})


def evaluate(dataset, replies, **options):
    scenes = pd.DataFrame(dataset) if isinstance(dataset, list) else dataset
    return mixlab.evaluate(scenes, replies=replies, **{"judge": "exact", "bootstrap": QUICK, **options})


def quietly():
    """For inputs whose warnings another test checks."""
    return warnings.catch_warnings(action="ignore", category=mixlab.MixlabWarning)


def deaf_scores(dataset):
    """The deaf scores of some scenes, with no system at hand."""
    with quietly():
        return evaluate(dataset, pd.DataFrame()).tables["deaf"]
