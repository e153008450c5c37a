from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from mixlab.distances import resampling
from mixlab.distances.comparing import measure_distances
from mixlab.distances.embeddings import as_embeddings
from mixlab.distances.frechet import fad
from mixlab.distances.kernel import Kernel, kad
from mixlab.distances.resampling import fad_infinity
from mixlab.io.errors import InputError, MixlabWarning
from mixlab.stats.bootstrap import Bootstrap

QUICK = {"permutations": 19, "bootstrap": Bootstrap(20)}


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def ragged(n_clips, seed):
    return [normal(1 + clip % 3, 3, seed=100 * seed + clip) for clip in range(n_clips)]


def test_the_table_agrees_with_the_plain_functions_and_records_the_bandwidth():
    x, y = ragged(30, 1), ragged(25, 2)
    for bandwidth, source in (("reference", "reference"), ("candidate", "candidate"), (1.5, "fixed")):
        result = measure_distances(x, y, bandwidth=bandwidth, kernel="iq", **QUICK)
        row = result.table.iloc[0]
        assert row.kad == pytest.approx(kad(x, y, bandwidth=bandwidth, kernel="iq"))
        assert row.kad == pytest.approx(kad(x, y, bandwidth=row.bandwidth, kernel="iq"))
        assert result.settings["bandwidth_from"] == source
    assert (row.fad, row.fad_infinity) == pytest.approx((fad(x, y), fad_infinity(x, y, splits=20)))
    assert (row.n_clips, row.n_vectors) == (25, 49)


def select(embeddings, is_chosen):
    clips = np.split(embeddings.vectors, np.cumsum(embeddings.counts)[:-1])
    return [clips[position] for position in np.flatnonzero(is_chosen)]


def test_every_kad_draw_equals_kad_of_those_clips():
    x, y = ragged(11, 1), ragged(9, 2)
    sets = [as_embeddings(x), as_embeddings(y)]
    halves = [quarters < 2 for quarters in resampling.draw_quarters(sets, Bootstrap(3))]
    shuffles = resampling.draw_permutations(11, 9, 4, seed=0)
    draws, _ = resampling.kad_draws(*sets, Kernel("gaussian", 2.0), halves, shuffles)
    for split in range(3):
        for side in (0, 1):
            parts = [select(each, marks[:, split] != side) for each, marks in zip(sets, halves, strict=True)]
            assert draws.halves[split, side] == pytest.approx(kad(*parts, bandwidth=2))
    pooled = as_embeddings(x + y)
    expected = [kad(select(pooled, mask), select(pooled, ~mask), bandwidth=2) for mask in shuffles.T]
    np.testing.assert_allclose(draws.permuted, expected)


def test_permutation_p_approaches_the_exact_one():
    pooled = np.r_[normal(4, 2), normal(4, 2, seed=1) + 0.8]
    row = measure_distances(pooled[:4], pooled[4:], bandwidth=1, permutations=1500, bootstrap=Bootstrap(0)).table.iloc[
        0
    ]
    splits = [(pooled[list(chosen)], np.delete(pooled, chosen, axis=0)) for chosen in combinations(range(8), 4)]
    assert row.fad_p == pytest.approx(np.mean([fad(*pair) >= row.fad - 1e-9 for pair in splits]), abs=0.04)
    assert row.kad_p == pytest.approx(np.mean([kad(*pair, bandwidth=1) >= row.kad - 1e-9 for pair in splits]), abs=0.04)


def test_extrapolation_removes_the_bias_and_is_seeded():
    x, y = normal(600, 32), normal(400, 32, seed=1) + 0.25
    assert fad(x, y) > 2.8  # the truth is 32 * 0.25^2 = 2
    assert fad_infinity(x, y, splits=20) == pytest.approx(2, abs=0.4)
    assert fad_infinity(x, y, splits=5) == fad_infinity(x, y, splits=5) != fad_infinity(x, y, splits=5, seed=1)


def test_the_extrapolated_interval_reaches_the_limit_of_a_slow_power_law():
    estimate, low, high = resampling.extrapolate(resampling.limits(*(5 + 3 * np.sqrt([1, 2, 4]))), allowance=0.1)
    assert (low, high) == pytest.approx((4.9, estimate + 0.1))


def test_intervals_cover_the_truth_for_clips_of_correlated_frames():
    # For unit Gaussians a shift s apart in d dimensions, with bandwidth 2.
    truth = {"kad": 200 * (4 / 6) ** 1.5 * (1 - np.exp(-3 * 0.7**2 / 12)), "fad_infinity": 3 * 0.7**2}
    rows = []
    for seed in range(60):
        x, y = (
            0.95 * normal(40, 1, 3, seed=s) + 0.312 * normal(40, 8, 3, seed=s + 1) for s in (4 * seed, 4 * seed + 2)
        )
        rows.append(
            measure_distances(x, y + 0.7, bandwidth=2, permutations=0, bootstrap=Bootstrap(16, seed=seed)).table
        )
    table = pd.concat(rows)
    for name, value in truth.items():
        assert np.mean((table[f"{name}_low"] <= value) & (value <= table[f"{name}_high"])) >= 0.88
        assert (table[f"{name}_high"] - table[f"{name}_low"]).mean() < 6 * table[name].std()


def test_repeating_frames_does_not_narrow_an_interval():
    x, y = normal(30, 3), normal(30, 3, seed=1) + 1
    once = measure_distances(x, y, bandwidth=2, **QUICK).table
    often = measure_distances(*(np.repeat(e[:, None], 20, axis=1) for e in (x, y)), bandwidth=2, **QUICK).table
    np.testing.assert_allclose(often[["kad_low", "kad_high", "kad_p"]], once[["kad_low", "kad_high", "kad_p"]])


def test_pairing_by_clip_name_finds_a_gap_that_separate_intervals_hide():
    x, y = normal(60, 4), normal(60, 4, seed=1) + 1
    first = as_embeddings({f"{i}.wav": row for i, row in enumerate(y)})
    second = as_embeddings({f"{i}.mp3": y[i] + 0.05 for i in reversed(range(60))})
    result = measure_distances(x, {"a": first, "b": second}, **QUICK)
    assert result.table["kad_high"][0] > result.table["kad"][1]
    assert result.differences["paired_clips"].all() and (result.differences["high"] < 0).all()
    assert (result.differences["p_holm"] < 0.01).all()
    pd.testing.assert_frame_equal(measure_distances(x, {"a": first}, **QUICK).table, result.table[:1])


def test_equal_candidates_do_not_differ():
    y = normal(20, 2, seed=1)
    assert list(measure_distances(normal(20, 2), {"a": y, "b": y}, **QUICK).differences["p"]) == [1, 1]


def test_unequal_sizes_and_own_bandwidths_are_not_compared():
    x, sets = normal(80, 4), {"large": normal(80, 4, seed=1), "small": normal(20, 4, seed=2)}
    with pytest.warns(MixlabWarning, match="not comparable .*small: 20 clips"):
        differences = measure_distances(x, sets, **QUICK).differences.set_index("metric")
    assert differences["comparable"].to_dict() == {"kad": True, "fad": False}
    assert differences["p"].isna().to_dict() == {"kad": False, "fad": True}
    with pytest.warns(MixlabWarning, match="scale of its own"):
        result = measure_distances(x, {"a": x + 1, "b": 2 * x}, bandwidth="candidate", **QUICK)
    assert list(result.differences["comparable"]) == [False, True]


def test_a_planted_outlier_comes_first():
    x, y = ragged(40, 1), ragged(30, 2)
    y[7] = y[7] + 6
    clips = measure_distances(x, y, **QUICK).clips
    assert (clips["clip"][0], clips["percentile"][0]) == ("7", 100)
    assert clips["kad_change"][0] == pytest.approx(kad(x, y) - kad(x, y[:7] + y[8:]))
    assert 25 < clips["percentile"].median() < 75


def test_few_clips_get_values_but_no_intervals():
    with pytest.warns(MixlabWarning, match="at least 8 clips"):
        row = measure_distances(normal(5, 2), normal(4, 2, seed=1)).table.iloc[0]
    assert row.fad > 0 and row[["fad_low", "kad_high", "fad_infinity"]].isna().all()


@pytest.mark.parametrize("options", [{"permutations": -1}, {"bootstrap": Bootstrap(9, "bca")}])
def test_draws_that_cannot_be_made_are_refused(options):
    with pytest.raises(InputError, match="FAD and KAD"):
        measure_distances(normal(9, 2), normal(9, 2), **options)
