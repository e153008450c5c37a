"""How many true pairs and near misses the judges match, on pairs that they were tuned on and on others.

    python benchmarks/judge_calibration.py FOLDER

Three sources of pairs are each split into a tuning half and a held-out half:

- judge_pairs.csv, beside this script, has names, tags and captions, each with a true match and a near miss. A language
  model wrote and labelled them.
- FOLDER/tag_to_ucs.json (JunWooBeck/ucs-sfx-tools, CC BY-SA 4.0) gives each tag a UCS category and subcategory. A tag
  should match its own subcategory. The others of its category are near misses, and the rest are unrelated.
- FOLDER/ontology.json is AudioSet's (Google, CC BY-SA 4.0). The names of one class should match, and siblings are near
  misses. Some siblings, such as "bark" and "yip", are in truth one source.
"""

import argparse
import itertools
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_curve
from statsmodels.stats.proportion import proportion_confint

from mixlab import Judge, Question, load_judge
from mixlab.cards.judges.embedding import NAME_THRESHOLD, name_text
from mixlab.cards.text import class_form
from mixlab.models.sentences import sentence_encoder


def labelled_pairs(path: Path) -> pd.DataFrame:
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
    encode = sentence_encoder()
    tags, names = (encode(pairs[side].map(name_text).tolist()) for side in ("tag", "subcategory"))
    return pairs.assign(cosine=(tags * names).sum(axis=1))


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


def written_pairs() -> pd.DataFrame:
    table = pd.read_csv(Path(__file__).with_name("judge_pairs.csv"), keep_default_na=False)
    pairs = table.melt(["half", "kind", "field", "reference"], var_name="relation", value_name="answer")
    return pairs.assign(source="written", relation=pairs["relation"].str.replace("_", " "))


def ucs_pairs(path: Path) -> pd.DataFrame:
    calibration, held_out = halves(labelled_pairs(path), 0)
    pairs = pd.concat([calibration.assign(half="tuning"), held_out.assign(half="held out")], ignore_index=True)
    pairs = pairs.rename(columns={"subcategory": "reference", "tag": "answer"}).drop(columns="cosine")
    relations = pairs["relation"].map({"own": "true", "sibling": "near miss", "other": "unrelated"})
    return pairs.assign(source="UCS", kind="pair", relation=relations)


def ontology_pairs(path: Path) -> pd.DataFrame:
    classes = json.loads(path.read_text())
    names = {entry["id"]: re.sub(r"[()]", "", entry["name"]).split(", ") for entry in classes}
    rows = []
    for number, entry in enumerate(classes):
        half = "held out" if number % 2 else "tuning"
        children = [names[child][0] for child in entry["child_ids"]]
        rows += [(half, "near miss", *siblings) for siblings in itertools.pairwise(children)]
        rows += [(half, "true", *synonyms) for synonyms in itertools.pairwise(names[entry["id"]][:2])]
    pairs = pd.DataFrame(rows, columns=["half", "relation", "reference", "answer"])
    # A class with two parents can put one pair in both halves.
    pairs = pairs.sort_values("half", ascending=False).drop_duplicates(["reference", "answer"])
    return pairs.assign(source="AudioSet", kind="pair")


def matched(judge: Judge, pairs: pd.DataFrame) -> list[bool]:
    """Names match from a similarity of 0.5, tags exactly or partly, and captions from a mark of 0.5."""
    questions = []
    for pair in pairs.itertuples():
        if pair.kind == "pair":
            questions.append(Question("pair", None, class_form(pair.reference), class_form(pair.answer)))
        elif pair.kind == "tags":
            questions.append(Question("tags", pair.field, (pair.reference,), (pair.answer,)))
        else:
            questions.append(Question("caption", pair.field, pair.reference, pair.answer))
    return [max(verdict.values()) >= 0.5 for verdict in judge(questions)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    threshold = best_threshold(halves(labelled_pairs(folder / "tag_to_ucs.json"), 0)[0])
    print(f"the cosine that best parts UCS's true and unrelated tuning pairs: {threshold} (shipped: {NAME_THRESHOLD})")
    pairs = pd.concat(
        [written_pairs(), ucs_pairs(folder / "tag_to_ucs.json"), ontology_pairs(folder / "ontology.json")]
    )
    for backend in ("entailment", "embedding"):
        groups = pairs.assign(matched=matched(load_judge(backend), pairs))
        rates = groups.groupby(["half", "source", "kind", "relation"])["matched"].agg(["size", "sum", "mean"])
        rates["low"], rates["high"] = proportion_confint(rates.pop("sum"), rates["size"], method="wilson")
        print(f"\nshare matched by the {backend} judge, with Wilson's 95% interval\n{rates.round(3).to_string()}")


if __name__ == "__main__":
    main()
