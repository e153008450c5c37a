"""Plant each kind of error in perfect and in noisy predictions, and measure how well `evaluate` locates them.

    python benchmarks/planted_errors.py DATASET [--judge embedding] [--rounds N]

Each scene gets at most one planted error, so that every error found can be called right or wrong. A found error is
right if its scene, kind, sources and field are those planted.
"""

import argparse
import copy
import warnings

import numpy as np
import pandas as pd

import mixlab
from mixlab.cards.dataset import load_scenes
from mixlab.cards.detection import count_segments, segment_mask
from mixlab.cards.diagnosis import ERROR_KINDS
from mixlab.cards.quirks import unite_as_written
from mixlab.cards.schema import CAPTION_FIELDS, MEASURED_FIELDS, SCALES, modality_of
from mixlab.cards.vocabulary import BAND_LEVELS

JITTER_SECONDS = 0.2  # every boundary moves by up to this
SLIP_RATE = 0.2  # of labels and bands that move one step, of tags replaced, and of captions that lose a word
STRANGERS = ["zither", "foghorn", "kettle", "walrus"]


def raw_value(field, value):
    """A reduced value, written as a model would write it."""
    if value is None or field not in MEASURED_FIELDS:
        return value
    if field == "frequency_profile":
        # Twelve frames can express the halves, thirds and quarters that means over segments have.
        frames = [{band: int(level + (n + 0.5) / 12) for band, level in value.items()} for n in range(12)]
        return [{"bands_label": {band: BAND_LEVELS[level] for band, level in frame.items()}} for frame in frames]
    return value["hz"] if field == "median_f0_hz" else value["label"]


def slipped(field, value, rng):
    """The value as an attentive but imperfect listener might give it."""

    def step(index, top):
        return min(max(index + rng.choice([-1, 1]), 0), top) if rng.random() < SLIP_RATE else index

    if field == "frequency_profile":
        return {band: step(level, 6) for band, level in value.items()}
    if field == "median_f0_hz":
        return {"hz": value["hz"] * 2 ** (rng.normal() / 12)}
    if field in SCALES:
        labels = list(SCALES[field])
        return value if value["index"] is None else {"label": labels[step(value["index"], len(labels) - 1)]}
    if field in CAPTION_FIELDS:
        return " ".join(value.split()[1:]) or value if rng.random() < SLIP_RATE else value
    return [str(rng.choice(STRANGERS)) if rng.random() < SLIP_RATE else tag for tag in value]


def plant(kind, scene, events, cards, rng):
    """Change `events` and `cards`. Returns the errors planted, as (reference, field), and whether they show."""
    labels = [label for label in events if events[label]]
    effects = [str(label) for label in rng.permutation([label for label in labels if modality_of(label) == "sfx"])]
    n_segments = count_segments(scene.duration)
    if kind == "omitted" and labels:
        label = str(rng.choice(labels))
        del events[label]
        return [(label, "")], True
    if kind == "invented":
        start = rng.uniform(0, scene.duration - 1)
        events[str(rng.choice(STRANGERS))] = [(start, min(start + rng.uniform(0.5, 4), scene.duration))]
        return [("", "")], True
    if kind == "conflated" and len(effects) > 1:
        kept, lost = effects[:2]
        # One source wholly inside the other leaves the very answer that omitting it would.
        shows = bool(segment_mask(events[lost], n_segments) & ~segment_mask(events[kept], n_segments))
        events[kept] = unite_as_written(events[kept] + events.pop(lost))
        return [("; ".join(sorted((kept, lost))), "")], shows
    if kind == "split" and effects:
        spans = events[effects[0]]
        if len(spans) == 1:
            (start, end), middle = spans[0], sum(spans[0]) / 2
            spans = [(start, middle), (middle, end)]
        events[effects[0]], events[str(rng.choice(STRANGERS))] = spans[: len(spans) // 2], spans[len(spans) // 2 :]
        return [(effects[0], "")], True
    if kind == "mistimed" and labels:
        label, shift = str(rng.choice(labels)), rng.uniform(1.5, 3)
        moved = [(start + shift, min(end + shift, scene.duration)) for start, end in events[label]]
        moved = [(start, end) for start, end in moved if end > start]
        events[label] = moved or [(max(start - shift, 0), end - shift) for start, end in events[label]]
        return [(label, "")], True
    answered = [label for label in labels if label in cards]
    if kind == "misbound" and len(answered) > 1:
        a, b = (str(label) for label in rng.choice(answered, 2, replace=False))
        differing = [f for f, value in cards[a].items() if value and cards[b].get(f) and differ(f, value, cards[b][f])]
        if differing:
            field = str(rng.choice(differing))
            cards[a][field], cards[b][field] = cards[b][field], cards[a][field]
            return [(a, field), (b, field)], True
    return [], True


def differ(field, a, b):
    return set(a) != set(b) if isinstance(a, list) else a != b


def predictions_with_errors(scenes, noisy, rng):
    """Prediction rows, and a table of what was planted in them."""
    rows, planted = [], []
    for scene in scenes:
        events, cards = copy.deepcopy((scene.events, {label: card for (_, label), card in scene.cards.items()}))
        # Scenes with several effects are the rarest, so they mostly get the kind that needs them.
        crowded = sum(modality_of(label) == "sfx" for label in events) > 1
        kind = "conflated" if crowded and rng.random() < 0.25 else str(rng.choice([*ERROR_KINDS, "none"]))
        errors, shows = plant(kind, scene, events, cards, rng)
        planted += [(scene.eid, kind, reference, field, shows) for reference, field in errors]
        row = {"eid": scene.eid, "sources": [], "cards": []}
        for label, spans in events.items():
            jitter = rng.uniform(-JITTER_SECONDS, JITTER_SECONDS, (len(spans), 2)) * noisy
            moved = np.sort(np.clip(np.reshape(spans, (-1, 2)) + jitter, 0, scene.duration))
            source = {"type": modality_of(label), "name": label}
            row["sources"].append(source | {"spans": moved.tolist()})
            given = {f: slipped(f, v, rng) if noisy else v for f, v in cards.get(label, {}).items() if v}
            row["cards"].append(source | {"card": {field: raw_value(field, value) for field, value in given.items()}})
        rows.append(row)
    return rows, pd.DataFrame(planted, columns=["eid", "kind", "reference", "field", "shows"])


def measure(dataset, *, noisy, judge="exact", rounds=1, seed=0):
    """Precision and recall for each kind, over `rounds` plantings."""
    rng = np.random.default_rng(seed)
    with warnings.catch_warnings(action="ignore", category=mixlab.MixlabWarning):
        scenes, _ = load_scenes(dataset)
        plantings = {str(n): predictions_with_errors(scenes, noisy, rng) for n in range(rounds)}
        replies = {name: rows for name, (rows, _) in plantings.items()}
        located = mixlab.evaluate(dataset, replies=replies, judge=judge).tables["errors"]
    planted = pd.concat([table.assign(system=name) for name, (_, table) in plantings.items()])
    keys = ["system", "eid", "kind", "reference", "field"]
    both = planted.merge(located[keys].fillna("").astype(str), on=keys, how="outer", indicator=True)
    hidden = both.loc[both["shows"].eq(False), ["system", "eid"]].assign(hidden=True)
    both = both.merge(hidden, how="left").assign(right=lambda table: table["_merge"] == "both")
    shown = both[both["hidden"].isna()]
    return pd.DataFrame(
        {
            "planted": shown[shown["_merge"] != "right_only"].groupby("kind").size(),
            "precision": shown[shown["_merge"] != "left_only"].groupby("kind")["right"].mean(),
            "recall": shown[shown["_merge"] != "right_only"].groupby("kind")["right"].mean(),
            "left_out": both[both["shows"].eq(False)].groupby("kind").size(),
        }
    ).reindex(ERROR_KINDS)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    parser.add_argument("--judge", default="exact")
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for noise in (False, True):
        table = measure(options.dataset, noisy=noise, judge=options.judge, rounds=options.rounds, seed=options.seed)
        print("noisy" if noise else "otherwise perfect", table.round(3).to_string(na_rep=""), sep="\n")
