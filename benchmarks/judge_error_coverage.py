"""How often the interval holds the true score under a judge that errs, with and without the correction.

The first cases are simulated verdicts. The last goes through the sheet, on synthetic scenes whose sound effects are
often named by a synonym, which the exact judge misses and the better labels accept.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import mixlab
from mixlab.display.paper_tables import to_markdown

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.card_rows import random_benchmark

# name -> the chance that the judge accepts a wrong answer, and that it rejects a right one
JUDGES = {"Lenient judge": (0.2, 0.02), "Nearly perfect judge": (0.03, 0.0), "Coin": (0.5, 0.5)}
SYNONYMS = {"dog": "hound", "car": "automobile"}
TRUTH = 0.6


def coverage(case: str, n_labelled: int, truth: float, **tables: pd.DataFrame) -> dict[str, object]:
    """A row of the printed table: each kind of interval's coverage and mean width."""
    row: dict[str, object] = {"Case": case, "Labelled": n_labelled}
    for name, table in tables.items():
        covered = (table["low"] <= truth) & (truth <= table["high"])
        row[name.replace("_", " ")] = f"{covered.mean():.0%} ({(table['high'] - table['low']).mean():.3f})"
    return row


def simulated_verdicts(
    judge: str, n_labelled: int, runs: int, rng: np.random.Generator, n_clusters: int = 2000
) -> dict[str, pd.DataFrame]:
    """Clusters of one to five verdicts. Each run is a system of one score table."""
    lenient, strict = JUDGES[judge]
    size = rng.integers(1, 6, (runs, n_clusters))
    right = rng.binomial(size, rng.beta(2 * TRUTH, 2 * (1 - TRUTH), size.shape))
    accepted = rng.binomial(right, 1 - strict) + rng.binomial(size - right, lenient)
    system, cluster = np.indices(size.shape).reshape(2, -1)
    judged = pd.DataFrame({"system": system, "cluster": cluster, "numerator": accepted.ravel()})
    judged["denominator"] = size.ravel()
    better = judged.assign(numerator=right.ravel())[cluster < n_labelled]
    return {
        "Judge_alone": mixlab.summarize(judged),
        "Sample_alone": mixlab.summarize(better),
        "Corrected": mixlab.correct_for_judge(judged, better),
    }


def through_the_sheet(n_labelled: int, runs: int, rng: np.random.Generator) -> list[dict[str, object]]:
    """Each run scores 300 scenes drawn from 3,000, whose score under the better labels is the truth."""
    exact, plain = mixlab.load_judge("exact"), {synonym: name for name, synonym in SYNONYMS.items()}

    def better(questions: list[mixlab.Question]) -> list:
        return exact([q._replace(prediction=plain.get(q.prediction, q.prediction)) for q in questions])

    scenes, answers = random_benchmark(3000)
    for position, answer in enumerate(answers):
        text = json.dumps(answer)
        for name, other in (SYNONYMS | {"door": "cat", "bell": "frog"}).items():
            text = text.replace(f'"{name}"', f'"{other}"') if rng.random() < 0.4 else text
        answers[position] = json.loads(text)
    keys, tables = ["modality", "metric"], {"Judge_alone": [], "Corrected": []}
    truth = mixlab.score(scenes, answers, judge=better).summary.set_index(keys)["score"]
    with tempfile.TemporaryDirectory() as folder:
        for run in range(runs):
            drawn = rng.choice(len(scenes), 300, replace=False)
            result = mixlab.score([scenes[n] for n in drawn], [answers[n] for n in drawn], judge="exact")
            mixlab.sample_verdicts(
                result, sheet := Path(folder, f"{run}.csv"), n_scenes=n_labelled, judge=better, seed=run
            )
            tables["Judge_alone"].append(result.summary.set_index(keys))
            tables["Corrected"].append(mixlab.correct_for_judge(result, sheet).set_index(keys))
    rows = []
    for case, key in (
        ("Scenes, effects' event F1", ("sfx", "event_f1")),
        ("Scenes, end to end", ("all", "end_to_end")),
    ):
        picked = {name: pd.concat([table.loc[[key]] for table in parts]) for name, parts in tables.items()}
        rows.append(coverage(case, n_labelled, truth[key], **picked))
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--scene-runs", type=int, default=100)
    arguments = parser.parse_args()
    generator = np.random.default_rng(0)
    results = [
        coverage(judge, n, TRUTH, **simulated_verdicts(judge, n, arguments.runs, generator))
        for judge in JUDGES
        for n in (30, 200)
    ]
    results += through_the_sheet(60, arguments.scene_runs, generator)
    print(to_markdown(pd.DataFrame(results)))
