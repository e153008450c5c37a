import numpy as np
import pandas as pd
import pytest
import scipy.stats
import statsmodels.api as sm
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.power import NormalIndPower

from mixlab import Bootstrap, InputError, clusters_needed, compare, rank, trend
from mixlab.stats.agreement import rank_agreement

QUICK = Bootstrap(1000)


def scores_of(**systems):
    frames = [
        pd.DataFrame({"system": name, "cluster": [f"c{n:04}" for n in range(len(values))], "numerator": values})
        for name, values in systems.items()
    ]
    return pd.concat(frames, ignore_index=True).assign(metric="m", denominator=1)


@pytest.fixture
def three():
    rng = np.random.default_rng(0)
    shared = rng.normal(0.5, 0.2, 120)
    return {name: shared + rng.normal(shift, 0.05, 120) for name, shift in {"a": 0.1, "b": 0.004, "c": 0.0}.items()}


def test_differences_equal_the_paired_t_test_with_holm(three):
    result = compare(scores_of(**three), bootstrap=Bootstrap(1000, "percentile"))
    expected = [scipy.stats.ttest_rel(three[a], three[b]).pvalue for a, b in zip(result["a"], result["b"], strict=True)]
    assert result["p"].tolist() == pytest.approx(expected, rel=1e-6)
    assert result["p_holm"].tolist() == pytest.approx(multipletests(result["p"], method="holm")[1])
    peer = scipy.stats.bootstrap(
        (three["a"] - three["b"],), np.mean, n_resamples=1000, method="percentile", rng=np.random.default_rng(0)
    )
    assert (result["low"][0], result["high"][0]) == pytest.approx(tuple(peer.confidence_interval))


def test_equal_systems_do_not_differ_and_two_scenes_prove_nothing():
    assert compare(scores_of(a=[0.1, 0.7, 0.3], b=[0.1, 0.7, 0.3]), bootstrap=QUICK)["p"].tolist() == [1]
    assert compare(scores_of(a=[1, 1], b=[0, 0]), bootstrap=QUICK)["p"][0] > 0.4


def test_a_baseline_is_always_subtracted(three):
    result = compare(scores_of(**three), baseline="a", bootstrap=QUICK)
    assert result["b"].tolist() == ["a", "a"] and (result["difference"] < 0).all()
    with pytest.raises(InputError, match="no system named 'z'"):
        compare(scores_of(**three), baseline="z")


def test_one_system_has_no_pairs():
    assert compare(scores_of(a=[1, 0, 1]), bootstrap=QUICK).empty


def test_rank_intervals_separate_only_what_differs(three):
    result = rank(scores_of(**three, twin=three["a"]), bootstrap=QUICK).set_index("system")
    assert result.loc["a", ["rank", "rank_low", "rank_high", "p_best"]].tolist() == [1, 1, 2, 0.5]
    assert result.loc["c", ["rank_low", "rank_high"]].tolist() == [3, 4]


def test_clusters_needed_equals_a_power_analysis(three):
    needed = clusters_needed(scores_of(a=three["a"], b=three["b"]), 0.01)["clusters_needed"][0]
    effect = 0.01 / np.std(three["a"] - three["b"], ddof=1)
    assert needed == pytest.approx(NormalIndPower().solve_power(effect, power=0.8, alpha=0.05, ratio=0), abs=1)
    alone = clusters_needed(scores_of(a=three["a"]), 0.05)["clusters_needed"][0]
    assert alone == pytest.approx(
        NormalIndPower().solve_power(0.05 / np.std(three["a"], ddof=1), power=0.8, alpha=0.05), abs=1
    )


def test_trend_on_sums_equals_a_clustered_regression_on_items():
    rng = np.random.default_rng(1)
    level, size = rng.integers(1, 8, 90), rng.integers(1, 6, 90)
    cluster = np.repeat(np.arange(90), size)
    value = (0.9 - 0.05 * level + rng.normal(0, 0.1, 90))[cluster] + rng.normal(0, 0.1, len(cluster))
    sums = pd.DataFrame(
        {"cluster": range(90), "level": level, "numerator": np.bincount(cluster, value), "denominator": size}
    )
    ours = trend(sums, "level").iloc[0]
    fit = sm.OLS(value, sm.add_constant(level[cluster])).fit(
        cov_type="cluster", cov_kwds={"groups": cluster}, use_t=True
    )
    assert ours["slope"] == pytest.approx(fit.params[1])
    assert 1 < (ours["high"] - ours["low"]) / np.ptp(fit.conf_int()[1]) < 1.1
    assert ours["low"] < -0.05 < ours["high"]


def test_rank_agreement():
    table = rank_agreement(pd.DataFrame({"x": [3, 2, 1], "y": [0.9, 0.5, 0.1], "z": [1, 2, 3]}))
    assert table["tau"].tolist() == [1, -1, -1]
    assert table["same_rank"].tolist() == [3, 1, 1]
