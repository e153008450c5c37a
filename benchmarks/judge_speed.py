"""CPU time of a first and a second `mixlab score` with the default judge, as ratios to the embedding judge's.

    python -m benchmarks.judge_speed FOLDER

FOLDER holds dataset.jsonl.gz and predictions.jsonl.gz. Each judge starts with an empty store.
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.scoring_speed import measure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    inputs = ["--dataset", folder / "dataset.jsonl.gz", "--predictions", folder / "predictions.jsonl.gz"]
    with tempfile.TemporaryDirectory() as scratch:
        for run, target in (("first", "at most 4"), ("second", "about 1")):
            seconds = {}
            for judge in ("entailment", "embedding"):
                outputs = ["--store", f"{scratch}/{judge}.jsonl", "--out", f"{scratch}/{judge}.json"]
                seconds[judge], megabytes = measure("-m", "mixlab", "score", *inputs, "--judge", judge, *outputs)
                print(f"{run} score, {judge:10} {seconds[judge]:6.1f} CPU s {megabytes:6.0f} MB", flush=True)
            print(f"ratio: {seconds['entailment'] / seconds['embedding']:.2f} (target: {target})")


if __name__ == "__main__":
    main()
