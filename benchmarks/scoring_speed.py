"""CPU time and memory of scoring, each as a ratio to its baseline, measured in one run.

    python benchmarks/scoring_speed.py FOLDER [--released CHECKOUT]

FOLDER holds dataset.jsonl.gz, predictions.jsonl.gz and verdicts.jsonl.gz of a 4,884-scene case. CHECKOUT is the
source of an earlier release, whose `score` is then timed too.
"""

import argparse
import gzip
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import scipy.stats

from mixlab.stats.bootstrap import Bootstrap, intervals
from mixlab.stats.summary import ratios

LOAD_ONLY = (
    "import gzip, json, sys\n"
    "rows = [[json.loads(line) for line in gzip.open(name, 'rt') if line.strip()] for name in sys.argv[1:]]"
)


def measure(*arguments: object, checkout: Path | None = None) -> tuple[float, float]:
    """CPU seconds and peak megabytes of a whole Python process, which finds mixlab in `checkout` if one is given."""
    process = subprocess.Popen(
        [sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, cwd=checkout
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {' '.join(map(str, arguments))}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def repeated(source: Path, target: Path, times: int) -> Path:
    """The same scenes `times` over, under new ids."""
    with gzip.open(source, "rt") as lines, open(target, "w") as out:
        for row in (json.loads(line) for line in lines if line.strip()):
            out.writelines(json.dumps(row | {"eid": f"{row['eid']}-{copy}"}) + "\n" for copy in range(times))
    return target


def time_commands(folder: Path, scratch: Path, repeats: int, released: Path | None) -> None:
    dataset, predictions, verdicts = (folder / f"{name}.jsonl.gz" for name in ("dataset", "predictions", "verdicts"))
    larger = [repeated(path, scratch / path.stem, 10) for path in (dataset, predictions)]

    def command(name: str, data: Path, answers: Path, *judge: object) -> list[object]:
        return ["-m", "mixlab", name, "--dataset", data, "--predictions", answers, "--out", scratch / name, *judge]

    commands = {
        "json only": ["-c", LOAD_ONLY, dataset, predictions, verdicts],
        "score, replay": command("score", dataset, predictions, "--verdicts", verdicts),
        "score, exact": command("score", dataset, predictions, "--judge-backend", "exact"),
        "evaluate, exact": [
            "-m",
            "mixlab",
            "evaluate",
            "--benchmark",
            dataset,
            "--replies",
            predictions,
            "--judge",
            "exact",
        ],
    }
    commands["evaluate, exact, with report"] = [*commands["evaluate, exact"], "--out", scratch / "report"]
    checkouts = {"released score, replay": released} if released else {}
    commands |= dict.fromkeys(checkouts, commands["score, replay"])
    rounds = [
        {name: measure(*arguments, checkout=checkouts.get(name)) for name, arguments in commands.items()}
        for _ in range(repeats)
    ]
    medians = {name: np.median([timings[name] for timings in rounds], axis=0) for name in commands}
    medians["score, replay, 10 x scenes"] = np.array(measure(*command("score", *larger, "--verdicts", verdicts)))
    for name, (seconds, megabytes) in medians.items():
        print(f"{name:28} {seconds:6.2f} CPU s {megabytes:6.0f} MB")
    for name, baseline, target in (
        ("score, replay", "json only", "at most 4"),
        ("score, replay, 10 x scenes", "score, replay", "about 10"),
        ("evaluate, exact", "score, exact", "at most 2"),
        ("evaluate, exact, with report", "score, exact", "at most 5"),  # the report holds the whole diagnosis
        *(("score, replay", name, "at most 1") for name in checkouts),
    ):
        print(f"{name} / {baseline}: {medians[name][0] / medians[baseline][0]:.2f} (target: {target})")


def time_bootstrap(n_clusters: int = 4884, n_statistics: int = 40) -> None:
    rng = np.random.default_rng(0)
    denominators = rng.integers(1, 100, (n_statistics, n_clusters)).astype(float)
    numerators = denominators * rng.random(denominators.shape)
    for method in ("percentile", "bca"):
        start = time.process_time()
        _, low, _ = intervals(np.vstack([numerators, denominators]).T, ratios, Bootstrap(method=method))
        ours = time.process_time() - start
        peer = scipy.stats.bootstrap(
            (numerators, denominators),
            lambda a, b, axis: a.sum(axis) / b.sum(axis),
            paired=True,
            vectorized=True,
            axis=-1,
            n_resamples=10_000,
            batch=10,
            method=method,
            rng=np.random.default_rng(0),
        )
        theirs = time.process_time() - start - ours
        gap = np.abs(low - peer.confidence_interval.low).max()
        print(f"bootstrap, {method}: {ours:.2f} s against SciPy's {theirs:.1f} s, {theirs / ours:.0f} x; gap {gap:.0e}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--released", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        time_commands(options.folder.resolve(), Path(temporary), options.repeats, options.released)
    time_bootstrap()
