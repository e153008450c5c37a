"""Against the official scorer's own results on generated scenes."""

import json

import pandas as pd
import pytest

import mixlab
from mixlab.cards.tally import folded
from tests.card_rows import deaf_scores, evaluate, quietly, read_rows, score


def flat(tree):
    return pd.json_normalize(tree).iloc[0].to_dict()


@pytest.mark.slow
@pytest.mark.parametrize(("case", "suffix"), [("open", ".jsonl"), ("full", ".jsonl.gz")])
def test_results_equal_the_official_scorers(shared, case, suffix):
    folder = shared / "cases/conformance" / case
    judge = mixlab.load_judge(verdicts=folder / f"verdicts{suffix}")
    with quietly():
        results = score(folder / f"dataset{suffix}", folder / f"predictions{suffix}", judge=judge).results
    expected = json.loads((folder / "expected_results.json").read_text())
    assert flat({key: results[key] for key in expected}) == pytest.approx(flat(expected), abs=1e-9, rel=0)
    assert results["judge"]["judge_calls"] == {"open": 2235, "full": 47287}[case]


@pytest.mark.slow
@pytest.mark.parametrize(("case", "suffix"), [("open", ".jsonl"), ("full", ".jsonl.gz")])
def test_evaluate_equals_the_official_scorer_too(shared, case, suffix):
    dataset, replies, verdicts = (
        shared / "cases/conformance" / case / f"{name}{suffix}" for name in ("dataset", "predictions", "verdicts")
    )
    with quietly():
        scores = evaluate(dataset, replies, judge=None, verdicts=verdicts).metrics.set_index("metric")["score"]
    official = json.loads((dataset.parent / "expected_results.json").read_text())
    expected = {
        folded(modality, f"{kind}_{measure}"): numbers[measure]
        for kind, by_modality in official["stage1"].items()
        for modality, numbers in by_modality.items()
        for measure in ("precision", "recall", "f1")
    }
    for modality, cards in official["stage2"].items():
        expected[folded(modality, "card_score")] = cards["card_score"]
        expected |= {folded(modality, name): field["score"] for name, field in cards["fields"].items()}
    assert len(expected) > 50 and scores[list(expected)].to_dict() == pytest.approx(expected, abs=1e-9, rel=0)


def test_per_card_file_equals_the_official_one_and_parquet_scores_the_same(shared, tmp_path):
    folder = shared / "cases/conformance/open"
    rows = read_rows(folder / "dataset.jsonl")
    nested = [row | {"cards": json.loads(row["cards"])} if isinstance(row["cards"], str) else row for row in rows]
    pd.DataFrame(nested).to_parquet(tmp_path / "dataset.parquet")
    expected = read_rows(folder / "expected_per_card.jsonl")
    for dataset in (folder / "dataset.jsonl", tmp_path / "dataset.parquet"):
        with quietly():
            result = score(
                dataset, folder / "predictions.jsonl", judge=mixlab.load_judge(verdicts=folder / "verdicts.jsonl")
            )
        result.save(tmp_path / "r.json", per_card=tmp_path / "cards.jsonl")
        ours = read_rows(tmp_path / "cards.jsonl")
        assert ours == [row | {"scores": pytest.approx(row["scores"], abs=1e-9)} for row in expected]


def test_reader_cases(shared):
    folder = shared / "cases/conformance/open"
    for case in read_rows(folder / "inventory_cases.jsonl"):
        assert mixlab.read_inventory(case["text"]) == case["sources"]
        assert mixlab.read_inventory(case["text"], reading="tolerant") == case["sources"]
    for case in read_rows(folder / "reduce_cases.jsonl"):
        assert mixlab.read_card(case["card"], case["modality"]) == case["reduced"]


@pytest.mark.parametrize(("reading", "key"), [("official", "official"), ("tolerant", "intended")])
def test_ordinary_answers(shared, reading, key):
    for case in read_rows(shared / "cases/ordinary_answers.jsonl"):
        if case["kind"] == "inventory":
            assert mixlab.read_inventory(case["text"], reading=reading) == case[key], case["id"]
        else:
            card = mixlab.read_card(case["text"], case["modality"], reading=reading)
            assert {field: card[field] for field in case[key]} == case[key], case["id"]


def test_diagnosis_from_recorded_verdicts_leaves_out_what_they_do_not_cover(shared):
    folder = shared / "cases/conformance/open"
    with pytest.warns(mixlab.MixlabWarning) as warned:
        judge = mixlab.load_judge(verdicts=folder / "verdicts.jsonl")
        fields = evaluate(folder / "dataset.jsonl", folder / "predictions.jsonl", judge=judge).tables["fields"]
    assert any("have no deaf score" in str(warning.message) for warning in warned)
    deaf = fields.set_index(["modality", "field"])["deaf"]
    assert deaf[["music"]].dropna().index.get_level_values("field").str.contains("caption|genre|card_score").sum() == 0
    assert deaf["music", "loudness"] > 0.7 and pd.isna(deaf["sfx", "segment_f1"])


def test_deaf_baseline_on_the_real_cards(shared):
    table = deaf_scores(shared / "data/mixcardbench-sample/scenes_raw.jsonl")
    assert table.query("field == 'loudness'")["score"].between(0.82, 0.88).tolist() == [True] * 3
    assert table.query("field == 'frequency_profile'")["score"].between(0.79, 0.88).tolist() == [True] * 3
