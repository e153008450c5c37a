"""The built wheel works away from the checkout."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pandas as pd
import pytest

from tests.card_rows import random_benchmark, write_rows

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[1]


def test_score_evaluate_and_reproduce_work_from_the_wheel(tmp_path):
    def python(*arguments, folder=tmp_path):
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
        run = subprocess.run(
            [sys.executable, *map(str, arguments)], cwd=folder, env=environment, capture_output=True, text=True
        )
        assert run.returncode == 0, run.stderr
        return run.stdout

    checkout = tmp_path / "checkout"
    for name in ("mixlab", "notebooks", "data/published"):
        shutil.copytree(ROOT / name, checkout / name)
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, checkout)
    for folder in ("papers/__pycache__", "papers/.ipynb_checkpoints", ".ipynb_checkpoints", "output", "my-report"):
        (checkout / "notebooks" / folder).mkdir(exist_ok=True)
        (checkout / "notebooks" / folder / "left-behind.py").touch()
    python("-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path, folder=checkout)
    shutil.rmtree(checkout)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        shipped = [name for name in wheel.namelist() if ".dist-info/" not in name]
    assert "mixlab/_bundled/notebooks/papers/card_tables.py" in shipped
    assert [name for name in shipped if "left-behind" in name or not name.startswith("mixlab/")] == []
    python(
        "-m", "pip", "install", "--no-index", "--no-deps", "--no-compile", "--target", "site", *tmp_path.glob("*.whl")
    )
    assert python("-c", "from mixlab.io.files import bundled; print(bundled('notebooks'))").startswith(str(tmp_path))
    for name, rows in zip(("d.jsonl", "p.jsonl"), random_benchmark(5), strict=True):
        write_rows(tmp_path / name, rows)

    def command(line):
        return python(tmp_path / "site/bin/mixlab", *line.split())

    command("score --dataset d.jsonl --predictions p.jsonl --out r.json --judge-backend exact")
    assert json.loads((tmp_path / "r.json").read_text())["stage1"]["event"]["all"]["f1"] == 1
    command("evaluate --benchmark d.jsonl --replies p.jsonl --judge exact --out result")
    assert json.loads((tmp_path / "result/result.json").read_text())["systems"][0]["score"] == 1
    assert "data:image/png" in (tmp_path / "result/report.html").read_text()  # its templates travel too
    inputs = "-p dataset d.jsonl -p predictions p.jsonl -p judge_backend exact -p card_provenance demo"
    command(f"reproduce --only mixcards -p resamples 50 {inputs}")
    assert (tmp_path / "reports/mixcards/table-15.published.csv").exists()
    computed = pd.read_csv(tmp_path / "reports/mixcards/table-15.demo.csv")
    assert len(computed) >= 6 and (computed["score"] == 1).all()
