"""The built wheel works away from the checkout."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests.card_rows import random_benchmark, write_rows

ROOT = Path(__file__).parents[1]


def test_score_and_reproduce_work_from_the_wheel(tmp_path):
    def python(*arguments, folder=tmp_path):
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
        run = subprocess.run(
            [sys.executable, *map(str, arguments)], cwd=folder, env=environment, capture_output=True, text=True
        )
        assert run.returncode == 0, run.stderr
        return run.stdout

    python("-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path, folder=ROOT)
    python(
        "-m", "pip", "install", "--no-index", "--no-deps", "--no-compile", "--target", "site", *tmp_path.glob("*.whl")
    )
    assert python("-c", "from mixlab.io.files import bundled; print(bundled('notebooks'))").startswith(str(tmp_path))
    for name, rows in zip(("d.jsonl", "p.jsonl"), random_benchmark(5), strict=True):
        write_rows(tmp_path / name, rows)
    command = tmp_path / "site/bin/mixlab"
    python(
        command,
        "score",
        "--dataset",
        "d.jsonl",
        "--predictions",
        "p.jsonl",
        "--out",
        "r.json",
        "--judge-backend",
        "exact",
    )
    assert json.loads((tmp_path / "r.json").read_text())["stage1"]["event"]["all"]["f1"] == 1
    python(
        command,
        "reproduce",
        "--only",
        "mixcards",
        "-p",
        "dataset",
        "d.jsonl",
        "-p",
        "predictions",
        "p.jsonl",
        "-p",
        "judge_backend",
        "exact",
        "-p",
        "resamples",
        50,
    )
    assert (tmp_path / "reports/mixcards/table-15.published.csv").exists()
