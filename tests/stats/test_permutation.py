"""The drop under a swap, against SciPy's tests and brute force."""

from itertools import permutations, product

import numpy as np
import pytest
import scipy.stats
from scipy import stats

from mixlab.stats.permutation import association_p, measure_drop


def with_denominators(values):
    return np.stack([values, np.ones_like(values)], axis=-1).astype(float)


def drop_of(right, wrong, **settings):
    blocks = [with_denominators(np.stack([right, wrong, wrong, right], axis=1).reshape(-1, 2, 2)) / 2]
    return measure_drop(blocks, len(right), alpha=0.025, seed=0, **settings)


def test_a_swap_run_has_the_paired_t_interval_and_the_sign_test():
    rng = np.random.default_rng(0)
    right, wrong = rng.binomial(1, 0.45, 1_000), rng.binomial(1, 0.42, 1_000)
    drop, interval = drop_of(right, wrong), stats.ttest_rel(right, wrong).confidence_interval()
    assert (drop.right, drop.wrong) == pytest.approx((right.mean(), wrong.mean()))
    assert (drop.low, drop.high) == pytest.approx(interval, abs=2e-4)
    exact = stats.binomtest(int((right > wrong).sum()), int((right != wrong).sum()), alternative="greater").pvalue
    assert drop.p == pytest.approx(exact, abs=0.02)


def test_dealt_blocks_have_the_p_of_every_pairing_counted():
    cells = np.random.default_rng(3).random((4, 3, 3)) + 0.15 * np.eye(3)
    sums = [[block[range(3), order].sum() for order in permutations(range(3))] for block in cells]
    totals = np.array([sum(chosen) for chosen in product(*sums)])
    exact = np.mean(totals >= totals[0] - 1e-12)
    assert 0.02 < exact < 0.98
    assert measure_drop([with_denominators(cells)], 12, alpha=0.025, seed=0).p == pytest.approx(exact, abs=0.03)


def test_differences_that_are_all_alike_still_give_an_interval():
    drop = drop_of(np.ones(12), np.ones(12))
    assert drop.low < 0 < 0.05 < drop.high and drop.p == 1


def test_the_interval_of_a_sample_covers_and_gains_from_the_rest():
    rng, covered, narrower = np.random.default_rng(1), [], []
    for _ in range(300):
        right, wrong = rng.binomial(1, 0.5, 600), rng.binomial(1, 0.3, 100)
        drop, plain = drop_of(right[:100], wrong, unsampled=with_denominators(right[100:])), drop_of(right[:100], wrong)
        covered.append(drop.low <= 0.2 <= drop.high)
        narrower.append((drop.high - drop.low) / (plain.high - plain.low))
    assert np.mean(covered) >= 0.92 and np.mean(narrower) < 0.8


def test_a_p_value_below_the_draws_is_bounded_from_above():
    p = drop_of(np.r_[np.ones(60), np.zeros(10)], np.r_[np.zeros(60), np.ones(10)]).p
    exact = scipy.stats.binomtest(60, 70, alternative="greater").pvalue
    assert exact <= p < 100 * exact


def test_association_is_tested_within_strata():
    rng = np.random.default_rng(0)
    strata = rng.integers(2, size=400)
    one, other = (np.where(rng.random(400) < 0.8, strata, 1 - strata) for _ in range(2))
    assert association_p(one, other, np.zeros(400, dtype=int), 0) < 0.01 < association_p(one, other, strata, 0)
