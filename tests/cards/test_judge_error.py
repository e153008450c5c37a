import json

import pandas as pd
import pytest

from mixlab import InputError, MixlabWarning, correct_for_judge, load_judge, sample_verdicts
from mixlab.cli.main import main
from tests.card_rows import random_benchmark, score, write_rows

KEYS = ["modality", "metric"]


def people(questions):
    """Know that a hound is a dog, which the exact judge does not."""
    return load_judge("exact")([q._replace(prediction="dog") if q.prediction == "hound" else q for q in questions])


@pytest.fixture(scope="module")
def rows():
    scenes, answers = random_benchmark(60)
    return scenes, json.loads(json.dumps(answers).replace('"dog"', '"hound"').replace('"rain"', '"=rain"'))


@pytest.fixture(scope="module")
def result(rows):
    return score(*rows)


@pytest.fixture
def sheet(result, tmp_path):
    return sample_verdicts(result, tmp_path / "filled.csv", n_scenes=30, judge=people)


def corrected(result, sheet, tmp_path, **options):
    sheet.to_csv(tmp_path / "saved.csv", index=False, **options)
    return correct_for_judge(result, tmp_path / "saved.csv").set_index(KEYS)


def test_labelling_every_scene_gives_the_better_judges_own_result(rows, result, tmp_path):
    sample_verdicts(result, tmp_path / "all.csv", n_scenes=999, judge=people)
    table = correct_for_judge(result, tmp_path / "all.csv").set_index(KEYS)
    truth = score(*rows, judge=people).summary.set_index(KEYS).loc[table.index]
    pd.testing.assert_frame_equal(table[["score", "low", "high"]], truth[["score", "low", "high"]], atol=1e-9)
    assert table.loc[("sfx", "event_f1"), "judged"] < table.loc[("sfx", "event_f1"), "low"]
    assert ("speech", "event_f1") not in table.index and ("sfx", "loudness") in table.index


def test_a_sheet_may_be_sorted_and_saved_in_another_way(result, sheet, tmp_path):
    expected = correct_for_judge(result, tmp_path / "filled.csv").set_index(KEYS)
    sheet["mark"] = sheet["mark"].astype(object).mask((sheet["kind"] == "pair") & (sheet["mark"] == 1), "Yes")
    saved = sheet.sort_values("reference").rename(columns=str.upper)
    pd.testing.assert_frame_equal(corrected(result, saved, tmp_path, sep=";", encoding="utf-16"), expected)


def test_people_may_stop_early_but_not_skip(result, sheet, tmp_path):
    with pytest.warns(MixlabWarning, match=r"first 2\d of 30"):
        assert corrected(result, sheet[sheet["draw"] <= 20], tmp_path)["n_sampled"].max() < 30
    with pytest.raises(InputError, match=r"draw 2 .* skipping"):
        corrected(result, sheet[sheet["draw"] != 2], tmp_path)


def test_broken_sheets_get_one_message(rows, result, sheet, tmp_path):
    with pytest.raises(InputError, match=r"line \d+: mark must be"):
        corrected(result, sheet.assign(mark=5), tmp_path)
    with pytest.raises(InputError, match=r"line \d+: ref_exact"):
        corrected(result, sheet.assign(ref_exact=9), tmp_path)
    with pytest.raises(InputError, match="other predictions"):
        corrected(score(*random_benchmark(60)), sheet, tmp_path)
    with pytest.raises(InputError, match="would destroy"):
        sample_verdicts(result, tmp_path / "filled.csv")
    sample_verdicts(result, tmp_path / "blank.csv")
    with pytest.raises(InputError, match="from the top"):
        correct_for_judge(result, tmp_path / "blank.csv")


def test_model_text_is_no_formula(tmp_path):
    scenes, answers = random_benchmark(4)
    answers = json.loads(json.dumps(answers).replace('"A ', '"=1+1 '))
    sample_verdicts(score(scenes, answers), tmp_path / "sheet.csv")
    text = (tmp_path / "sheet.csv").read_text()
    assert "'=1+1" in text and ",=1+1" not in text


def test_the_command_writes_a_sheet_and_reads_one(rows, sheet, tmp_path, capsys):
    dataset, predictions = (write_rows(tmp_path / f"{n}.jsonl", part) for n, part in enumerate(rows))
    command = ["score", "--dataset", dataset, "--predictions", predictions, "--out", tmp_path / "r.json"]
    command += ["--judge-backend", "exact", "--sample-verdicts", tmp_path / "new.csv"]
    assert main([*map(str, command), "--better-verdicts", str(tmp_path / "filled.csv")]) == 0
    assert pd.read_csv(tmp_path / "new.csv")["mark"].isna().all()
    saved = pd.DataFrame(json.loads((tmp_path / "r.json").read_text())["judge_error"]).set_index(KEYS)
    assert saved.loc[("sfx", "event_f1"), "score"] > saved.loc[("sfx", "event_f1"), "judged"]
    assert "corrected" in capsys.readouterr().out
