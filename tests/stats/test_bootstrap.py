import numpy as np
import pandas as pd
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from mixlab import Bootstrap, InputError, summarize
from mixlab.stats.bootstrap import intervals
from mixlab.stats.summary import ratios


def table(numerator, denominator, **columns):
    clusters = [f"c{n:04}" for n in range(len(numerator))]
    return pd.DataFrame({"cluster": clusters, "numerator": numerator, "denominator": denominator, **columns})


def scipy_interval(data, statistic, method="percentile", seed=0, resamples=2000):
    rng = np.random.default_rng(seed)
    result = scipy.stats.bootstrap(data, statistic, paired=True, n_resamples=resamples, method=method, rng=rng)
    return tuple(result.confidence_interval)


@pytest.mark.parametrize("method", ["percentile", "bca"])
@pytest.mark.parametrize("whole_numbers", [False, True])
def test_intervals_equal_scipy(method, whole_numbers):
    rng = np.random.default_rng(1)
    denominator = rng.integers(1, 30, 157)
    numerator = rng.binomial(denominator, 0.3) if whole_numbers else denominator * rng.beta(1, 4, 157)
    ours = summarize(table(numerator, denominator), bootstrap=Bootstrap(2000, method, seed=5)).iloc[0]
    expected = scipy_interval((numerator, denominator), lambda a, b, axis: a.sum(axis) / b.sum(axis), method, 5)
    assert (ours["low"], ours["high"]) == pytest.approx(expected, abs=1e-12)


def test_large_counts_stay_exact():
    denominator = np.full(50, 2**24 + 1)
    result = summarize(table(denominator - np.arange(50), denominator), bootstrap=Bootstrap(2000, "percentile")).iloc[0]
    expected = scipy_interval((np.arange(50),), lambda a, axis: 1 - a.mean(axis) / (2**24 + 1))
    assert (result["low"], result["high"]) == pytest.approx(expected, abs=1e-14)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["covering", "percentile", "bca"])
def test_coverage_with_correlated_items(method):
    """Items of a cluster share its difficulty. Resampling clusters covers the truth; resampling items does not."""
    rng = np.random.default_rng(2)
    covered = {"clusters": 0, "items": 0}
    for seed in range(300):
        size = rng.integers(1, 12, 80)
        hits = rng.binomial(size, rng.beta(1.2, 0.8, 80))
        _, low, high = intervals(np.column_stack([hits, size]).astype(float), ratios, Bootstrap(400, method, seed=seed))
        covered["clusters"] += low[0] <= 0.6 <= high[0]
        naive = scipy.stats.binomtest(hits.sum(), size.sum()).proportion_ci(method="wilson")
        covered["items"] += naive.low <= 0.6 <= naive.high
    assert 0.91 <= covered["clusters"] / 300 <= 0.98
    assert covered["items"] / 300 < 0.85


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(1, 5)), min_size=2, max_size=20), st.randoms())
def test_row_order_plays_no_part_and_bounds_are_possible(pairs, random):
    scores = table([min(pair) for pair in pairs], [pair[1] for pair in pairs])
    shuffled = scores.iloc[random.sample(range(len(pairs)), len(pairs))]
    result = summarize(scores, bootstrap=Bootstrap(50))
    pd.testing.assert_frame_equal(result, summarize(shuffled, bootstrap=Bootstrap(50)))
    assert 0 <= result["low"][0] <= result["score"][0] <= result["high"][0] <= 1
    assert result["low"][0] < result["high"][0]


def test_one_cluster_gets_no_interval_and_no_denominator_no_score():
    result = summarize(table([1, 0, 1, 0], [2, 0, 1, 1], metric=["one", "none", "two", "two"])).set_index("metric")
    assert result["score"].tolist() == pytest.approx([0.5, np.nan, 0.5], nan_ok=True)
    assert result["low"].isna().tolist() == [True, True, False]


def test_systems_and_metrics_are_never_pooled():
    result = summarize(table([1, 0, 1, 1], [1] * 4, system=list("abab"), metric="m"))
    assert dict(zip(result["system"], result["score"], strict=True)) == {"a": 1, "b": 0.5}


@pytest.mark.parametrize(
    "settings", [{"resamples": -1}, {"resamples": 10**9}, {"method": "x"}, {"confidence": 95}, {"seed": -1}]
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(InputError):
        Bootstrap(**settings)


def test_a_missing_value_is_refused():
    with pytest.raises(InputError, match="missing"):
        summarize(table([1, np.nan], [1, 1]))
