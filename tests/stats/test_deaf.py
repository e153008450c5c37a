"""Choosing the best deaf system, and the test of whether a system beats it."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score

import mixlab
from mixlab.stats.deaf import against_deaf, with_deaf


def table(values, metric="accuracy", **columns):
    """A score table from each system's value on each item."""
    parts = [
        pd.DataFrame({"system": name, "item": range(len(row)), "cluster": range(len(row)), "numerator": row})
        for name, row in values.items()
    ]
    return pd.concat(parts, ignore_index=True).assign(condition="original", metric=metric, denominator=1.0, **columns)


def test_a_system_that_equals_one_of_several_tied_candidates_never_beats_them():
    rng, covered = np.random.default_rng(0), []
    for _ in range(25):
        keys = rng.integers(4, size=120)
        constants = {f"always {key}": keys == key for key in range(4)}
        result = against_deaf(table(constants), table(constants, fitted=True))
        assert not result["beats_deaf"].any()
        best = result.iloc[0]
        assert best["deaf"] == pytest.approx(constants[best["deaf_system"]].mean())
        covered.append(best["deaf_low"] <= 0.25 <= best["deaf_high"])
    assert np.mean(covered) >= 0.9


def test_luck_seldom_beats_a_uniform_guess_and_skill_does():
    rng = np.random.default_rng(1)
    systems = {f"lucky {n}": rng.random(100) < 0.25 for n in range(200)} | {"skilled": rng.random(100) < 0.6}
    result = against_deaf(table(systems), table({"a guess": np.full(100, 0.25)}, fitted=False))
    assert result["beats_deaf"].iloc[-1] and result["beats_deaf"].iloc[:-1].mean() <= 0.04


def test_the_best_is_named_with_the_best_unfitted_one_beside_it():
    position = np.arange(100)
    candidates = pd.concat(
        [
            table({"a guess": np.full(100, 0.1), "always A": position % 4 == 0}, fitted=False),
            table({"learned": position % 2 == 0}, fitted=True),
            table({"with the answers": position % 10 > 0}, fitted=True, in_sample=True),
        ]
    )
    row = against_deaf(table({"model": position % 5 > 0}), candidates).iloc[0]
    assert (row["deaf"], row["deaf_system"], row["deaf_fitted"]) == (0.5, "learned", True)
    assert (row["deaf_unfitted"], row["deaf_unfitted_system"]) == (0.25, "always A")
    assert row["above_deaf"] == pytest.approx(0.3) and row["deaf_high"] > 0.9 and not row["beats_deaf"]


def test_a_lower_error_rate_is_the_better_one():
    candidates = table({"empty": np.ones(30), "chatty": np.linspace(2, 4, 30)}, "wer", fitted=False)
    result = against_deaf(table({"perfect": np.zeros(30), "poor": np.linspace(1, 2, 30)}, "wer"), candidates)
    assert result["deaf_system"].tolist() == ["empty", "empty"] and result["beats_deaf"].tolist() == [True, False]
    assert result["above_deaf"].tolist() == pytest.approx([1, -0.5])


def test_the_deaf_score_is_taken_on_the_items_and_groups_that_were_scored():
    is_easy = np.arange(40) < 20
    candidates, scores = table({"constant": is_easy}, fitted=True), table({"model": is_easy}, part=is_easy)
    assert against_deaf(scores, candidates, "part")["deaf"].tolist() == [1, 0]
    for easy_only in (scores[is_easy], scores.assign(denominator=1.0 * is_easy)):
        assert against_deaf(easy_only, candidates)[["deaf", "beats_deaf"]].values.tolist() == [[1, False]]


def test_bookkeeping_gets_no_row_and_an_unknown_metric_an_empty_one():
    ones = {"model": np.ones(5)}
    result = against_deaf(pd.concat([table(ones, "unparsed"), table(ones, "judged")]), table(ones, fitted=False))
    assert result[["metric", "deaf_system", "beats_deaf"]].values.tolist() == [["judged", "", False]]
    with pytest.raises(mixlab.InputError, match="needs the column 'fitted'"):
        against_deaf(table(ones), table(ones))


def test_macro_averages_agree_with_scikit_learn():
    rng = np.random.default_rng(2)
    truth = rng.choice(["rock", "jazz", "folk"], 90, p=[0.6, 0.3, 0.1])
    scores, constant = (
        mixlab.score_labels(pd.DataFrame({"reference": truth, "reply": replies})) for replies in (truth, "rock")
    )
    summary = with_deaf(mixlab.summarize_classes(scores), scores, constant.assign(fitted=True))
    for average in ("macro", "micro"):
        row = summary.set_index(["average", "metric"]).loc[average, "f1"]
        assert row["deaf"] == pytest.approx(f1_score(truth, ["rock"] * 90, average=average)) and row["beats_deaf"]
