"""The three verdicts, on systems whose hearing is known by construction."""

import numpy as np
import pandas as pd
import pytest

import mixlab
from benchmarks import calibration

OPTIONS = ["red", "green", "blue", "grey"]


def questions(n, *, shared=False, clips=None):
    keys = np.random.default_rng(n).integers(4, size=n)
    return pd.DataFrame(
        {
            "id": [f"q{number}" for number in range(n)],
            "question": ["Which colour?" + ("" if shared else f" ({number})") for number in range(n)],
            "options": [OPTIONS] * n,
            "answer": [OPTIONS[key] for key in keys],
            "clip": [f"c{number}" for number in (range(n) if clips is None else clips)],
        }
    )


def rows(asked, replies, condition="original", **columns):
    return pd.DataFrame({"system": "s", "condition": condition, "id": asked["id"], "reply": replies, **columns})


@pytest.fixture(autouse=True)
def _in_a_fresh_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def summary(asked, *runs, **options):
    asked.to_json("asked.jsonl", orient="records", lines=True)
    return mixlab.evaluate("asked.jsonl", replies=pd.concat(runs, ignore_index=True), **options).summary.iloc[0]


def guesses(n, seed=5):
    return np.random.default_rng(seed).choice(OPTIONS, n)


def test_a_shared_prompt_gives_a_verdict_with_no_further_run():
    asked = questions(400, shared=True)
    heard = summary(asked, rows(asked, asked["answer"].where(asked.index % 2 == 0, guesses(400))))
    assert heard[["verdict", "swap", "n_swapped", "beats_deaf"]].tolist() == ["listens", "free swap", 400, True]
    assert heard["drop_low"] < 0.375 < heard["drop_high"]  # half are known, and a quarter of the rest is luck
    constant = summary(asked, rows(asked, "red"))
    assert constant[["verdict", "drop", "beats_deaf"]].tolist() == ["deaf", 0, False]


def test_without_a_swap_the_reason_asks_for_one():
    asked = questions(100)
    row = summary(asked, rows(asked, asked["answer"]))
    assert row["verdict"] == "undecided" and "a swap run would settle it" in row["reason"] and row["beats_deaf"]


def test_a_guess_on_few_items_is_undecided_not_deaf():
    asked = questions(40)
    row = summary(asked, rows(asked, guesses(40)), rows(asked, guesses(40, 6), "swap"))
    assert row["verdict"] == "undecided" and "more recordings would settle it" in row["reason"]


def test_the_margin_decides_what_counts_as_deaf():
    asked = questions(300)
    half_right = (asked["answer"].where(asked.index % 2 == half, "red") for half in (0, 1))
    runs = [
        rows(asked, replies, condition) for replies, condition in zip(half_right, ("original", "swap"), strict=True)
    ]
    assert [summary(asked, *runs, margin=margin)["verdict"] for margin in (0.01, 0.3)] == ["undecided", "deaf"]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::mixlab.MixlabWarning")
@pytest.mark.parametrize(("reply", "status"), [(None, "failed"), (None, "refused"), ("Hard to say.", "complete")])
def test_what_is_lost_on_one_side_is_no_evidence(reply, status):
    asked = questions(600)
    is_lost = (asked["answer"] == "red") & (asked.index % 2 == 0)
    swapped = rows(asked, np.where(is_lost, reply, "red"), "swap", status=np.where(is_lost, status, "complete"))
    row = summary(asked, rows(asked, "red", status="complete"), swapped)
    assert row[["verdict", "drop", "n_left_out"]].tolist() == ["deaf", 0, is_lost.sum()]
    assert f"{is_lost.sum()} failed, refused or unread" in row["reason"]


def test_a_swap_with_another_length_or_the_same_recording_does_not_count():
    asked = questions(200, clips=np.arange(200) // 2)
    original = rows(asked, asked["answer"], seconds=np.where(asked.index < 100, 5.0, 20.0))

    def verdict(shift):
        partners = asked["id"].to_numpy()[shift(np.arange(200))]
        return summary(asked, original, rows(asked, guesses(200), "swap", audio_from=partners))

    assert verdict(lambda number: number ^ 2)["verdict"] == "listens"
    for unfair in (lambda number: (number + 100) % 200, lambda number: number ^ 1):
        row = verdict(unfair)
        assert row["verdict"] == "undecided" and "200 with no fair partner" in row["reason"]


def test_many_excerpts_of_few_recordings_give_no_verdict():
    asked = questions(300, shared=True, clips=np.arange(300) % 6)
    row = summary(asked, rows(asked, asked["answer"]))
    assert row["verdict"] == "undecided" and "there are 6" in row["reason"]


def test_the_order_of_the_rows_changes_nothing():
    asked = questions(120, shared=True)
    replies = rows(asked, asked["answer"].where(asked.index % 5 == 0, guesses(120)))
    columns = ["score", "low", "high", "deaf", "verdict", "drop", "drop_low", "drop_p"]
    assert summary(asked, replies)[columns].equals(summary(asked, replies.sample(frac=1, random_state=0))[columns])


def test_a_saved_swap_run_gives_the_verdict_and_its_control():
    asked = questions(200)
    for original, swapped, verdict in ((asked["answer"], guesses(200), "listens"), ("red", "red", "deaf")):
        asked.to_json("asked.jsonl", orient="records", lines=True)
        result = mixlab.evaluate(
            "asked.jsonl", replies=pd.concat([rows(asked, original), rows(asked, swapped, "swap")])
        )
        assert result.summary.loc[0, "verdict"] == verdict
        assert result.controls["difference"].tolist() == pytest.approx([-result.summary.loc[0, "drop"]])


@pytest.mark.slow
def test_the_gallery_of_impostors_fails_and_its_listeners_pass():
    once_each = {case.name: case for case in calibration.CASES if not case.listens}
    impostors = [case._replace(n=min(case.n, 100)) for case in once_each.values()]
    listeners = [calibration.listening(0.5, kind, "auto", 80) for kind in ("questions", "labels", "scenes")]
    found = calibration.calibrate([*impostors, *listeners], runs=1)["listens"]
    assert found[: len(impostors)].sum() <= 0.05 * len(impostors) and found[len(impostors) :].all()
