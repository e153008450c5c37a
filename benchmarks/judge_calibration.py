"""Calibrate the embedding judge's threshold on half of a tag-to-UCS mapping, and report the other half.

    python benchmarks/judge_calibration.py tag_to_ucs.json

The mapping (JunWooBeck/ucs-sfx-tools, CC BY-SA 4.0) gives each tag a UCS category and subcategory. A tag with its own
subcategory should match; with a subcategory found only in other categories it should not.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_curve

from mixlab.cards.judges.embedding import NAME_THRESHOLD, name_text
from mixlab.cards.text import class_form
from mixlab.models.sentences import DEFAULT_MODEL, sentence_encoder


def labelled_pairs(path: Path, model: str = DEFAULT_MODEL) -> pd.DataFrame:
    """Every specific tag against every subcategory, as "own", "sibling" (same category) or "other"."""
    mapping = json.loads(path.read_text())
    specific = {tag: ucs for tag, ucs in mapping.items() if ucs["SubCategory"] not in (None, "MISC")}
    categories: dict[str, set[str]] = {}
    for ucs in specific.values():
        categories.setdefault(ucs["SubCategory"], set()).add(ucs["Category"])
    rows = [
        (class_form(tag), class_form(name), relation)
        for tag, ucs in specific.items()
        for name, owners in categories.items()
        for relation in ["own" if name == ucs["SubCategory"] else "sibling" if ucs["Category"] in owners else "other"]
    ]
    pairs = pd.DataFrame(rows, columns=["tag", "subcategory", "relation"])
    encode = sentence_encoder(model)
    tags, names = (encode(pairs[side].map(name_text).tolist()) for side in ("tag", "subcategory"))
    words = zip(pairs["tag"].str.split("-"), pairs["subcategory"].str.split("-"), strict=True)
    return pairs.assign(cosine=(tags * names).sum(axis=1), overlap=[bool(set(a) & set(b)) for a, b in words])


def halves(pairs: pd.DataFrame, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Split by tag, so that two spellings of one tag fall on the same side."""
    tags = np.random.default_rng(seed).permutation(sorted(set(pairs["tag"])))
    first = pairs["tag"].isin(tags[: len(tags) // 2])
    return pairs[first], pairs[~first]


def best_threshold(pairs: pd.DataFrame) -> float:
    clear = pairs[pairs["relation"] != "sibling"]
    false_rate, true_rate, thresholds = roc_curve(clear["relation"] == "own", clear["cosine"])
    return float(np.floor(thresholds[np.argmax(true_rate - false_rate)] * 100) / 100)


def match_rates(pairs: pd.DataFrame, matched: pd.Series) -> dict[str, float]:
    rates = matched.groupby(pairs["relation"]).mean()
    return {"balanced_accuracy": (rates["own"] + 1 - rates["other"]) / 2, **rates.add_prefix("matched_")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mapping", type=Path)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    arguments = parser.parse_args()
    pairs = labelled_pairs(arguments.mapping, arguments.model)
    calibration, held_out = halves(pairs, 0)
    threshold = best_threshold(calibration)
    print(f"threshold from the calibration half: {threshold:.2f} (shipped: {NAME_THRESHOLD})")
    print("held-out pairs:", held_out["relation"].value_counts().to_dict())
    rows = {
        "calibration half": match_rates(calibration, calibration["cosine"] >= threshold),
        "held-out half": match_rates(held_out, held_out["cosine"] >= threshold),
        "held-out half, word overlap": match_rates(held_out, held_out["overlap"]),
    }
    print(pd.DataFrame(rows).T.round(3).to_string())
    others = [
        match_rates(second, second["cosine"] >= best_threshold(first))["balanced_accuracy"]
        for first, second in (halves(pairs, seed) for seed in range(1, 201))
    ]
    low, high = np.quantile(others, [0.025, 0.975])
    print(f"held-out balanced accuracy over 200 other splits: mean {np.mean(others):.3f}, 95% in {low:.3f}-{high:.3f}")


if __name__ == "__main__":
    main()
