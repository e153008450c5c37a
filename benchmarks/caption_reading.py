"""How the word-based readers fare on natural prose: the descriptive captions of a dataset's own reference cards.

    python benchmarks/caption_reading.py DATASET

A scene's own captions should cover its cards, and another scene's should not.
"""

import argparse

import pandas as pd

import mixlab
from mixlab.cards.dataset import load_scenes
from mixlab.cards.vocabulary import VOCABULARIES
from mixlab.graders.coverage import caption_coverage
from mixlab.open.labels import score_labels

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset")
    dataset = parser.parse_args().dataset
    scenes = load_scenes(dataset)[0]
    own = [" ".join(card["descriptive_caption"] or "" for card in scene.cards.values()) for scene in scenes]
    captions = pd.concat(
        pd.DataFrame({"eid": [scene.eid for scene in scenes], "caption": texts, "condition": name})
        for name, texts in (("own", own), ("next scene's", own[1:] + own[:1]))
    )
    music = [card for scene in scenes if (card := scene.cards.get(("music", "music"))) and card["instruments"]]
    answers = pd.DataFrame([{"reference": card["instruments"], "reply": card["descriptive_caption"]} for card in music])
    vocabulary = sorted({*VOCABULARIES["instruments"], *answers["reference"].explode()})
    for scores in (caption_coverage(dataset, captions), score_labels(answers, vocabulary)):
        print(mixlab.summarize(scores).drop(columns="system").round(3).to_string(index=False))
