"""Does a true description in other words beat the best constant card, on every field that a build scores?

    python benchmarks/faithful_cards.py DATASET

The description is made from the reference, and stands for no model. Its tags are reworded by the table below, which a
language model wrote. Each of its levels is off by a normal error of 1.5 dB, and its pitch and tempo by one of 2%.
"""

import argparse
import json

import numpy as np

import mixlab
from mixlab.scenes.fields import LabelEdges

OTHER_WORDS = {
    **{"single event": "a single occurrence", "intermittent": "occurs intermittently", "periodic": "repeats regularly"},
    **{"continuous": "goes on continuously", "sustained": "sustained sound", "impact/abrupt": "abrupt impact"},
    **{"fade in": "fades in", "fade out": "fades out", "rising": "rises", "falling": "falls"},
    "sustained with occasional bursts": "sustained, with bursts now and then",
    **{"metal": "heavy metal", "jazz": "jazzy", "classical": "classical music", "electronic": "electronica"},
    **{"ragtime": "ragtime piano", "waltz": "a waltz", "folk": "folk music", "rock": "rock music"},
    **{"guitar": "electric guitar", "strings": "string section", "drums": "drum kit", "bass": "bass guitar"},
    **{"trumpet": "solo trumpet", "tabla": "tabla drums"},
}
EDGES = LabelEdges()


def reworded(card, rng):
    answer = {}
    for field in ("genre", "instruments", "temporal_descriptors", "sounding_object", "sounding_action"):
        answer[field] = [OTHER_WORDS.get(tag.lower(), tag) for tag in card.get(field) or ()]
    levels = [lufs + rng.normal(0, 1.5) for lufs, _ in card["loudness"]]
    answer |= {"segments": card["segments"], "loudness": [[lufs, EDGES.label("loudness", lufs)] for lufs in levels]}
    answer["frequency_profile"] = [
        {"bands_label": {band: EDGES.label("bands", db + rng.normal(0, 1.5)) for band, db in part["bands_db"].items()}}
        for part in card["frequency_profile"]
    ]
    answer["median_f0_hz"] = [[*span, hz * rng.normal(1, 0.02)] for *span, hz in card.get("median_f0_hz") or ()]
    bpm = card["tempo"][0] * rng.normal(1, 0.02) if isinstance(card.get("tempo"), list) else None
    return answer | {
        "tempo": [bpm, EDGES.label("tempo", bpm)] if bpm else card.get("tempo"),
        "plurality": card.get("plurality"),
    }


def faithful(row, rng):
    raw = json.loads(row["raw_cards"])
    cards = [card for card in (raw["speech"], raw["music"], *raw["sfx"]) if card]
    order = sorted(row["sources"], key=lambda source: ("speech", "music", "sfx").index(source["type"]))
    sources = [{"type": source["type"], "name": source["label"], "spans": source["spans"]} for source in order]
    answers = [source | {"card": reworded(card, rng)} for source, card in zip(sources, cards, strict=True)]
    return {"eid": row["eid"], "sources": sources, "cards": answers}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("dataset")
    with open(path := parser.parse_args().dataset) as lines:
        rng = np.random.default_rng(0)
        result = mixlab.score(path, [faithful(json.loads(line), rng) for line in lines])
    counted = result.results["fields_that_count"]
    rows = result.summary[[row.metric in counted.get(row.modality, ()) for row in result.summary.itertuples()]]
    print(rows[["modality", "metric", "n_clusters", "score", "deaf", "beats_deaf"]].round(3).to_string(index=False))
