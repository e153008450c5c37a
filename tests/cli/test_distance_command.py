import json

import numpy as np
import pandas as pd
import pytest

from mixlab.cli.main import main
from mixlab.distances.frechet import fad
from mixlab.distances.kernel import kad

QUICK = ["--resamples", "10", "--permutations", "19"]


@pytest.fixture
def sets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    arrays = {name: rng.standard_normal((40, 4)) + shift for name, shift in (("ref", 0), ("near", 0.2), ("far", 2))}
    for name, array in arrays.items():
        np.save(f"{name}.npy", array)
    return arrays


def test_distance_writes_the_same_result_twice(sets, tmp_path, capsys):
    for out in ("a.json", "b.json"):
        assert main(["distance", "ref.npy", "near.npy", "far.npy", "--out", out, "--per-clip", "c.csv", *QUICK]) == 0
    assert (tmp_path / "a.json").read_bytes() == (tmp_path / "b.json").read_bytes()
    result = json.loads((tmp_path / "a.json").read_text())
    for row in result["candidates"]:
        pair = sets["ref"], sets[row["candidate"]]
        assert (row["fad"], row["kad"]) == pytest.approx((fad(*pair), kad(*pair)))
        assert row["kad_low"] < row["kad"] < row["kad_high"] and row["fad_low"] < row["fad"] < row["fad_high"]
    assert result["candidates"][1]["kad_p"] == 0.05 and result["settings"]["bandwidth_from"] == "reference"
    assert len(pd.read_csv("c.csv")) == 80 and "KAD, near minus far: -" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["absent.npy"], "absent.npy: no such file"),
        (["near.npy", "near.npy"], "given twice"),
        (["near.npy", "--bandwidth", "nan"], "bandwidth must be"),
        (["empty"], "empty: holds no audio"),
    ],
)
def test_distance_refuses_with_one_message(sets, tmp_path, capsys, arguments, cause):
    (tmp_path / "empty").mkdir()
    assert main(["distance", "ref.npy", *arguments, "--out", "r.json"]) == 1
    assert cause in capsys.readouterr().err and not (tmp_path / "r.json").exists()
