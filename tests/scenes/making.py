"""Small inputs for the tests of building."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from mixlab.io.audio import load_audio, write_audio
from mixlab.scenes.building import build
from mixlab.scenes.synthetic import synthesize

RATE = 16_000
TREE = {
    "Human voice": ["Speech", "Singing", "Whispering"],
    "Speech": ["Male speech, man speaking", "Female speech, woman speaking", "Narration, monologue"],
    "Breathing": ["Snoring"],
    "Animal": ["Dog", "Owl"],
    "Dog": ["Bark"],
    "Bark": ["Yip"],
    "Owl": ["Hoot"],
    "Door": ["Knock", "Tap"],
    "Impact": ["Tap"],
    "Music": ["Bell", "Guitar"],
    "Sounds of things": ["Bell", "Door"],
    "Channel, environment and background": ["Hubbub, speech noise, speech babble", "Inside, small room"],
    "Rain": [],
}


def mid(name):
    return "/m/" + "".join(filter(str.isalpha, name.lower()))


def write_ontology(folder):
    names = dict.fromkeys(name for parent, below in TREE.items() for name in (parent, *below))
    rows = [{"id": mid(n), "name": n, "child_ids": [mid(child) for child in TREE.get(n, [])]} for n in names]
    Path(folder, "ontology.json").write_text(json.dumps(rows))
    return Path(folder, "ontology.json")


def write_events(folder, clips):
    """`clips` maps a clip to its (class, start, end)."""
    lines = [f"{clip}\t{start}\t{end}\t{mid(name)}\n" for clip, events in clips.items() for name, start, end in events]
    Path(folder, "events.tsv").write_text("segment_id\tstart_time_seconds\tend_time_seconds\tlabel\n" + "".join(lines))
    return {"templates": Path(folder, "events.tsv"), "ontology": write_ontology(folder)}


def tone(hz, seconds, amplitude=0.1, rate=RATE):
    return (amplitude * np.sin(2 * np.pi * hz * np.arange(round(seconds * rate)) / rate)).astype(np.float32)


def make_library(folder):
    rows = []
    for voice in range(4):
        label = ("Male speech, man speaking", "Female speech, woman speaking")[voice % 2]
        for take in range(2):
            text = f"voice {voice} take {take}"
            rows.append((f"speech/{voice}/{take}", {"label": label, "speaker": f"s{voice}", "transcript": text}))
    rows += [(f"music/{n}/0", {"genre": genre, "instruments": "bass"}) for n, genre in enumerate(["A", "B", "C"])]
    rows += [(f"sfx/{label}/{take}", {"label": label}) for label in ("Bark", "Knock", "Rain") for take in range(3)]
    for path, _ in rows:
        write_audio(folder / f"{path}.wav", *load_audio(synthesize(path), rate=RATE))
    common = {"licence": "CC0", "credit": "=tester"}
    table = pd.DataFrame([{"path": f"{p}.wav", "type": p.split("/")[0], **row, **common} for p, row in rows])
    table.to_csv(folder / "manifest.csv", index=False)
    return folder / "manifest.csv"


def quick_build(out, scenes, **options):
    """Build at a low rate in this process, and return the dataset's rows."""
    build(out, scenes, **{"rate": RATE, "workers": 1, **options})
    return read_rows(Path(out, "dataset.jsonl"))


def read_rows(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def recipes(out):
    return [json.loads(Path(out, row["recipe"]).read_text()) for row in read_rows(Path(out, "dataset.jsonl"))]


def pieces(source):
    return [piece for placement in source["placements"] for piece in placement["pieces"]]


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}
