"""The default intervals: exact coverage where it can be enumerated, and a seeded subset of the benchmark elsewhere."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.stats.proportion import proportion_confint

from benchmarks import interval_coverage, judge_error_coverage
from mixlab import (
    Bootstrap,
    InputError,
    MixlabWarning,
    compare,
    correct_for_judge,
    grader_agreement,
    measure_distances,
    rank,
    summarize,
    trend,
)
from mixlab.stats.deaf import against_deaf
from mixlab.stats.influence import roc_auc_values


def table(numerator, denominator=1, **columns):
    return pd.DataFrame(
        {"cluster": range(len(numerator)), "numerator": numerator, "denominator": denominator, **columns}
    )


def gains(model, control):
    model, control = (scores.assign(item=scores["cluster"]) for scores in (model, control))
    return against_deaf(model, control.assign(system="deaf", fitted=False), with_gain=True)


def gain(model, control):
    return gains(table(model, metric="score"), table(control, metric="score")).iloc[0]


def interval(result):
    return tuple(result.loc[0, ["low", "high"]])


def drawn(kind, n, runs=100):
    """Two systems, for each way in which an interval is made."""
    rng, shape = np.random.default_rng(n), (runs, n)
    return {
        "right or wrong": lambda: interval_coverage.paired_accuracies(rng, shape, p=0.5, lost=0.3, won=0.15),
        "clustered": lambda: interval_coverage.paired_clusters(rng, shape, lost=0.04),
        "graded": lambda: interval_coverage.paired_grades(rng, shape, zeros=0.03),
        "crowded": lambda: [interval_coverage.graded(rng, shape, a, 2)[0] for a in (18, 14)],
        "long tail": lambda: [interval_coverage.error_rate(rng, shape, 1.0, mean)[0] for mean in (0.5, 0.3)],
        "signed": lambda: [(rng.normal(mean, 3, shape), 1) for mean in (0, 1)],
    }[kind]()


KINDS = ["right or wrong", "clustered", "graded", "crowded", "long tail", "signed"]


@pytest.mark.parametrize("n", [12, 30, 80])
@pytest.mark.parametrize("kind", KINDS)
def test_adding_100_moves_a_score_by_100_and_a_difference_not_at_all(kind, n):
    scores = interval_coverage.table_of(drawn(kind, n))
    shifted = scores.assign(numerator=scores["numerator"] + 100 * scores["denominator"])
    np.testing.assert_allclose(summarize(shifted)[["low", "high"]] - 100, summarize(scores)[["low", "high"]], atol=1e-8)
    np.testing.assert_allclose(*(compare(each)[["low", "high", "p"]] for each in (shifted, scores)), atol=1e-8)


@pytest.mark.parametrize("n", [5, 12, 30, 80])
@pytest.mark.parametrize("kind", KINDS)
def test_p_is_the_level_at_which_the_interval_touches_0(kind, n):
    scores = interval_coverage.table_of(drawn(kind, n))
    for confidence in (0.5, 0.95, 0.999):
        result = compare(scores, bootstrap=Bootstrap(confidence=confidence))
        assert (result["p"] < 1 - confidence).equals((result["low"] > 0) | (result["high"] < 0))
    run = (result["p"] - 0.05).abs().idxmin()
    if (p := result["p"][run]) < 1:
        touching = compare(scores[scores["metric"] == run], bootstrap=Bootstrap(confidence=1 - p))
        assert np.abs(interval(touching)).min() < 1e-8


def test_graded_scores_get_the_t_interval():
    rng = np.random.default_rng(0)
    b = rng.normal(0.4, 0.1, 40)
    a = b + rng.normal(0.04, 0.05, 40)
    assert interval(summarize(table(a))) == pytest.approx(stats.ttest_1samp(a, 0).confidence_interval())
    result, expected = compare({"a": table(a), "b": table(b)}), stats.ttest_rel(a, b)
    assert (*interval(result), result["p"][0]) == pytest.approx((*expected.confidence_interval(), expected.pvalue))


def test_unequal_clusters_get_the_jackknife_and_korn_graubard():
    rng = np.random.default_rng(0)
    size = rng.integers(5, 15, 50)
    right = rng.binomial(size, rng.beta(2, 2, 50))
    p, left_out = right.sum() / size.sum(), (right.sum() - right) / (size.sum() - size)
    error = np.sqrt(49 * left_out.var())
    assert interval(summarize(table(2.5 * right, size))) == pytest.approx(
        stats.t.interval(0.95, 49, 2.5 * p, 2.5 * error)
    )
    n = p * (1 - p) / error**2 * (stats.t.ppf(0.975, size.sum() - 1) / stats.t.ppf(0.975, 49)) ** 2
    assert interval(summarize(table(right, size))) == pytest.approx(
        proportion_confint(n * p, n, method="beta"), abs=2e-4
    )


@pytest.mark.parametrize(("won", "lost", "n"), [(1, 7, 21), (0, 0, 30), (6, 16, 161)])
def test_paired_items_get_the_interval_of_bonett_and_price(won, lost, n):
    a, b = np.arange(n) < won, np.arange(n)[::-1] < lost
    up, down = (won + 1) / (n + 2), (lost + 1) / (n + 2)
    expected = stats.norm.interval(0.95, up - down, np.sqrt((up + down - (up - down) ** 2) / (n + 2)))
    assert interval(compare({"a": table(a), "b": table(b)})) == pytest.approx(expected)


def test_a_long_tail_gets_the_bound_of_willink():
    x = np.random.default_rng(0).gamma(2, size=100)
    a, (low, high) = stats.skew(x, bias=False) / 60, interval(summarize(table(x)))
    assert low == pytest.approx(stats.ttest_1samp(x, 0).confidence_interval().low)
    assert high == pytest.approx(
        x.mean() - stats.sem(x) * (np.cbrt(1 + 6 * a * (stats.t.ppf(0.025, 99) - a)) - 1) / (2 * a)
    )


def test_clusters_without_an_error_count_as_one_item_each():
    assert interval(summarize(table([50] * 20, 50))) == pytest.approx(stats.binomtest(20, 20).proportion_ci())


@pytest.mark.parametrize("n", [5, 20, 72, 200])
def test_an_accuracy_is_covered_whatever_its_value(n):
    right = np.arange(n + 1)
    result = summarize(interval_coverage.table_of([(np.arange(n) < right[:, None], 1)]))
    low, high = result[["low", "high"]].to_numpy().T
    truth = np.linspace(0.0005, 0.9995, 1000)[:, None]
    assert (stats.binom.pmf(right, n, truth) * ((low <= truth) & (truth <= high))).sum(axis=1).min() >= 0.95
    np.testing.assert_allclose(np.c_[low, high], [stats.binomtest(k, n).proportion_ci() for k in right], atol=1e-9)


@pytest.mark.parametrize("case", interval_coverage.CASES)
def test_every_kind_covers_on_few_clusters(case):
    is_slow = case.startswith(("Macro", "Ten", "The same, rare classes"))
    coverage, _, share_given = interval_coverage.measure(case, 30, 40 if is_slow else 400)
    assert coverage >= 0.92 and share_given > 0.9


@pytest.mark.parametrize("case", ["Accuracy 0.5", "Graded score near 0.5", "Error rate", "Difference of accuracies"])
def test_large_tables_get_no_wider_than_the_bootstrap(case):
    ours, percentile = (
        interval_coverage.measure(case, 1000, 5, Bootstrap(1000, m))[1] for m in ("covering", "percentile")
    )
    assert 0.95 < ours / percentile < 1.1


def test_a_gain_without_grounds_gets_a_reason_instead():
    few = gain([1, 1], [0.5, 0.5])
    assert few["gain"] == 1 and np.isnan(few["gain_low"]) and "10 clusters" in few["gain_no_interval"]
    cramped = gain(np.full(30, 0.7), np.arange(30) > 0)
    assert np.isnan(cramped["gain_low"]) and "no room" in cramped["gain_no_interval"]
    perfect = gain(np.ones(30), np.full(30, 0.5))
    assert 0.5 < perfect["gain_low"] < 0.9 and perfect["gain_high"] == 1


def test_a_gain_is_above_0_just_when_the_difference_is():
    sides = interval_coverage.paired_accuracies(np.random.default_rng(0), (200, 60), p=0.6, lost=0.4, won=0.2)
    scores = interval_coverage.table_of(sides)
    differs = compare(scores)["low"] > 0
    assert 0.1 < differs.mean() < 0.9
    assert differs.equals(gains(*(side for _, side in scores.groupby("system")))["gain_low"] > 0)


def test_withheld_intervals_say_why():
    result = summarize([table([3.0] * 9, metric="flat"), table([3, 8, 4], metric="few"), table([1] * 9, metric="all")])
    assert result["no_interval"].tolist() == ["no spread", "fewer than 5 clusters", ""]
    line = trend(table(np.linspace(0, 1, 9), level=[1] * 8 + [5]), "level").iloc[0]
    assert np.isnan(line["p"]) and "one cluster" in line["no_interval"]
    agreement = grader_agreement(list("ab") * 5, list("ab") * 5).set_index("measure")
    assert agreement.loc["accuracy", "low"] < 0.75 and agreement.loc["kappa", "no_interval"] == "no spread"


def test_skew_does_not_set_equal_systems_apart():
    rng = np.random.default_rng(0)
    sides = [(rng.lognormal(-(sigma**2) / 2, sigma, (100, 30)), 1) for sigma in (0.1, 0.5, 1.2)]
    ranks = rank(interval_coverage.table_of(sides), bootstrap=Bootstrap(1))
    assert (ranks["rank_low"] == 1).groupby(ranks["metric"]).all().mean() >= 0.92


def test_the_interval_of_an_area_under_a_curve_ends_at_1():
    truth = np.arange(20) % 3 == 0
    values = roc_auc_values(truth, np.random.default_rng(0).normal(1.5 * truth))
    assert summarize(table(values, metric="roc_auc"))["high"].tolist() == [1]


def test_results_and_lists_of_them_are_taken_as_score_tables():
    a, b = table(np.arange(40) % 5 > 0, system="a"), table(np.arange(40) % 5 > 3, system="b")
    for function in (summarize, compare, rank):
        expected = function(pd.concat([a, b]))
        pd.testing.assert_frame_equal(function([SimpleNamespace(scores=a), b]), expected)
        pd.testing.assert_frame_equal(function({"a": a.assign(system="x"), "b": b.assign(system="x")}), expected)
    for wrong, message in (([a, a], "would be pooled"), ("a.json", "got str"), ([], "empty"), ([a, None], "NoneType")):
        with pytest.raises(InputError, match=message):
            compare(wrong)


def test_fad_does_not_prefer_a_collapsed_set_but_still_tells_a_far_one():
    real, perfect, narrow, far = np.random.default_rng(0).standard_normal((4, 60, 40))
    candidates = {"perfect": perfect, "narrow": 0.8 * narrow, "far": far + 1}
    with pytest.warns(MixlabWarning, match="perfect and narrow"):
        result = measure_distances(real, candidates, bootstrap=Bootstrap(20), permutations=0)
    collapsed, shifted, _ = result.differences.query("metric == 'fad'").itertuples()
    assert collapsed.difference > 0 > collapsed.difference_infinity and not collapsed.comparable
    assert shifted.comparable and shifted.low < -40 < shifted.high < 0


def test_the_correction_is_prediction_powered_inference():
    """The estimate and the normal interval of PPI for a mean, with the weight `lam` on the judge."""
    rng = np.random.default_rng(0)
    truth = rng.random(20_000) < 0.6
    judged = truth ^ (rng.random(20_000) < np.where(truth, 0.05, 0.3))
    row = correct_for_judge(table(judged), table(truth[:4000])).iloc[0]
    lam = 1 - 4000 / 20_000
    imputed, rectifier = lam * judged[4000:], truth[:4000] - lam * judged[:4000]
    margin = 1.96 * np.sqrt(imputed.var() / len(imputed) + rectifier.var() / len(rectifier))
    assert row["score"] == pytest.approx(imputed.mean() + rectifier.mean())
    assert (row["high"] - row["low"]) / 2 == pytest.approx(margin, rel=0.02)


@pytest.mark.parametrize("judge", judge_error_coverage.JUDGES)
def test_corrected_intervals_cover(judge):
    result = judge_error_coverage.simulated_verdicts(judge, 40, 300, np.random.default_rng(0), n_clusters=400)
    assert ((result["Corrected"]["low"] <= 0.6) & (result["Corrected"]["high"] >= 0.6)).mean() >= 0.92
