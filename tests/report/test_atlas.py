"""The atlas's correction over all results, the script that checks it, and the masking study."""

import json
import runpy
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mixlab import Bootstrap
from notebooks.papers.atlas import corrected, listens_p
from notebooks.papers.control_plots import evaluate_masking, masking_table

CHECK = Path(__file__).parents[2] / "benchmarks/check_atlas.py"


def test_a_results_p_value_pays_for_every_category_that_was_tested():
    summary = pd.DataFrame({"system": ["a", "b", "c"], "drop_p": [0.5, 0.01, np.nan]})
    parts = pd.DataFrame({"system": "a", "drop": [0.3, 0.0, np.nan], "drop_p": [0.001, np.nan, np.nan]})
    assert listens_p(summary, parts).tolist() == pytest.approx([0.006, 0.015, np.nan], nan_ok=True)
    assert listens_p(summary, pd.DataFrame()).tolist() == pytest.approx([0.75, 0.015, np.nan], nan_ok=True)


def test_the_correction_only_withholds_verdicts():
    alone = ["listens", "listens", "undecided", "deaf", "deaf"]
    table = pd.DataFrame({"verdict_alone": alone, "listens_p": [0.001, 0.025, 0.0001, 0.6, np.nan]})
    table = corrected(table.assign(benchmark="SonicBench", system=[*"abcd", "audio_flamingo_3"]))
    assert table["verdict"].tolist() == ["listens", "undecided", "undecided", "deaf", "undecided"]
    assert table["verdict_alone"].tolist() == alone


@pytest.mark.parametrize("hears", [True, False])
@pytest.mark.parametrize("verdict", ["listens", "deaf"])
def test_the_check_fails_on_a_wrong_verdict(tmp_path, hears, verdict):
    rows = [
        {"question": "Genre?", "audioid": str(clip), "correct_answer": key, "response": key if hears else "jazz"}
        for clip, key in enumerate(["jazz", "rock"] * 15)
    ]
    replies = tmp_path / "cmi-replies/a/a_GTZAN.jsonl"
    replies.parent.mkdir(parents=True)
    replies.write_text(json.dumps(rows))
    table = tmp_path / "atlas.csv"
    table.write_text(f"benchmark,task,system,verdict,listens_p,drop\nCMI-Bench,genre,a,{verdict},0.01,0\n")
    assert runpy.run_path(str(CHECK))["main"](str(tmp_path), str(table)) == (hears != (verdict == "listens"))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:mixlab does not know the condition")
def test_masking_sets_refusals_apart_and_the_verdict_names_it(shared, tmp_path):
    with tarfile.open(shared / "data/qa/sakura/sakura_masking.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    results = evaluate_masking(tmp_path / "pooneh_version", bootstrap=Bootstrap(200))
    table = masking_table(results).set_index(["track", "percent_masked"])
    assert len(table) == 24 and table["score"].between(table["low"], table["high"]).all()
    assert table.loc[("animal", 100), "loss"] > 0.5 and table.loc[("animal", 100), "more_unanswered"] > 300
    assert all("Under mask-100" in result.summary["reason"].iloc[0] for result in results.values())
