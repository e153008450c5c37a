"""The made-up scores here test arithmetic; the real ratings are those of Stahl, Windtner and Sontacchi."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from mixlab.io.errors import InputError, MixlabWarning
from mixlab.listening import rating_model
from mixlab.listening.analysis import analyse_ratings, rating_means, screen_listeners
from mixlab.listening.ratings import read_ratings
from mixlab.stats.bootstrap import Bootstrap

QUICK = Bootstrap(50)


def as_ratings(cube, conditions="abc"):
    levels = [*(list(map(str, range(n))) for n in cube.shape[:2]), list(conditions)[: cube.shape[2]]]
    index = pd.MultiIndex.from_product(levels, names=["listener", "item", "condition"])
    return pd.DataFrame({"rating": cube.ravel()}, index).reset_index()


def crossed(seed=0, listeners=8, items=6):
    rng = np.random.default_rng(seed)
    shapes = [(listeners, 1, 1), (1, items, 1), (listeners, 1, 3), (1, items, 3), (listeners, items, 1)]
    effects = sum(size * rng.standard_normal(shape) for size, shape in zip([9, 9, 3, 3, 3], shapes, strict=True))
    return 50 + effects + 2 * rng.standard_normal((listeners, items, 3)) + [0, 0, 15]


def mean_square(cube, axes):
    effect = cube.mean(axis=tuple({0, 1, 2} - set(axes)), keepdims=True)
    for axis in axes:
        effect = effect - effect.mean(axis=axis, keepdims=True)
    return np.sum(effect**2) * cube.size / effect.size / np.prod([cube.shape[axis] - 1 for axis in axes])


def test_the_model_matches_the_analysis_of_variance_of_a_balanced_design():
    cube = crossed()
    study = analyse_ratings(as_ratings(cube), bootstrap=QUICK)
    residual, by_listener, by_item = (mean_square(cube, axes) for axes in ((0, 1, 2), (0, 2), (1, 2)))
    variances = study.variances.set_index("term")["variance"]
    expected = [residual, (by_listener - residual) / 6, (by_item - residual) / 8]
    assert list(variances[["residual", "listener:condition", "item:condition"]]) == pytest.approx(expected, rel=0.01)
    pair = study.contrasts.iloc[1]
    gaps = cube[..., 0] - cube[..., 2]
    assert (pair.a, pair.b, pair.df) == ("a", "c", 5) and pair.difference == pytest.approx(gaps.mean())
    assert pair.model_standard_error**2 == pytest.approx(2 * (by_listener + by_item - residual) / 48, rel=0.01)
    clustered = stats.sem(gaps.mean(axis=0)) ** 2 + stats.sem(gaps.mean(axis=1)) ** 2 - stats.sem(gaps.ravel()) ** 2
    assert pair.standard_error**2 == pytest.approx(clustered)
    assert pair.p == pytest.approx(2 * stats.t.sf(abs(gaps.mean()) / clustered**0.5, 5))
    assert study.contrasts["p_holm"].min() == pytest.approx(3 * study.contrasts["p"].min())
    assert list(study.contrasts["p_holm"] < 0.05) == [False, True, True]


def test_the_model_corrects_for_who_rated_what():
    rng = np.random.default_rng(0)
    ratings = as_ratings(np.arange(8)[:, None, None] * 10 + rng.standard_normal((8, 6, 2)) + [0, 5])
    ratings = ratings[(ratings["condition"] == "a") | (ratings["listener"] < "4")]  # only the harsh listeners heard b
    study = analyse_ratings(ratings, bootstrap=QUICK)
    assert study.means["mean"].diff()[1] < -10
    assert study.contrasts["difference"][0] == pytest.approx(-5, abs=0.7)


def test_items_of_one_condition_each_and_large_designs_drop_terms(monkeypatch):
    ratings = as_ratings(crossed())
    nested = ratings.assign(item=ratings["item"] + ratings["condition"])
    assert list(rating_model.fit_rating_model(nested)[1]["term"]) == [
        "listener",
        "item",
        "listener:condition",
        "residual",
    ]
    monkeypatch.setattr(rating_model, "MAX_RANDOM_EFFECTS", 60)
    with pytest.warns(MixlabWarning, match="leaves out listener:item"):
        rating_model.fit_rating_model(ratings)


@pytest.mark.parametrize("shape", [(7, 1, 1), (1, 5, 1)])
def test_means_reduce_to_a_t_interval_when_only_listeners_or_items_vary(shape):
    values = np.random.default_rng(0).standard_normal(shape)
    row = rating_means(as_ratings(np.broadcast_to(values, (7, 5, 1)))).iloc[0]
    assert row.standard_error == pytest.approx(stats.sem(values.ravel()))
    assert (row.low, row.high) == pytest.approx(stats.ttest_1samp(values.ravel(), 0).confidence_interval(), rel=0.01)


def test_means_cover_the_truth():
    means = pd.concat(rating_means(as_ratings(crossed(seed)[..., :1])) for seed in range(100))
    assert 0.9 <= np.mean((means["low"] < 50) & (means["high"] > 50)) < 1


def test_screening_finds_planted_listeners():
    cube = np.random.default_rng(0).uniform(0, 5, (9, 20, 3)) + np.array([95, 50, 20])
    cube[0, :4, 0], cube[1, :3, 0] = 89, 10  # 20% fails, and exactly 15% passes
    cube[2, :4, 1] = 95
    cube[3:6, 10:15, 1] = 95  # a third of the listeners: these items are at fault
    cube[7] = 90
    cube[8, :, 1:] = 85, 100
    ratings = as_ratings(cube, ["reference", "anchor70", "codec"])
    table = screen_listeners(ratings).set_index("listener")
    assert list(table.index[table["excluded"]]) == ["0", "2", "7"]
    assert ["reference" in table["reason"]["0"], "anchor" in table["reason"]["2"]] == [True, True]
    assert screen_listeners(ratings, min_correlation=0.3)["excluded"][8]
    assert not screen_listeners(ratings, hidden_reference="")["excluded"][0]
    kept = [analyse_ratings(ratings, screen=on, mixed_model=False, bootstrap=QUICK).means for on in (True, False)]
    assert [means["n_listeners"][0] for means in kept] == [6, 9]


def test_a_five_point_scale_is_not_screened_as_mushra():
    ratings = as_ratings(np.random.default_rng(0).integers(1, 6, (4, 6, 2)), ["reference", "ours"])
    assert not screen_listeners(ratings)["excluded"].any()
    with pytest.raises(InputError, match="scale from 0 to 100"):
        screen_listeners(ratings, hidden_reference="reference")


def test_degenerate_ratings():
    ratings = as_ratings(crossed())
    with pytest.warns(MixlabWarning, match="needs two listeners"):
        study = analyse_ratings(ratings[ratings["listener"] == "0"], bootstrap=QUICK)
    assert study.contrasts.empty and study.means["low"].isna().all()
    with pytest.warns(MixlabWarning, match="144 rating.* are averaged"):
        pd.testing.assert_frame_equal(rating_means(pd.concat([ratings, ratings])), rating_means(ratings))
    with pytest.raises(InputError, match="not a number"):
        rating_means(ratings.assign(rating=np.nan))
    with pytest.raises(InputError, match="every listener fails"):
        analyse_ratings(ratings, hidden_reference="a")


@pytest.mark.slow
def test_real_ratings_are_screened_as_their_authors_did(shared):
    folder = shared / "data" / "listening" / "neural_codec_mushra"
    names = ("ratings_long.csv", "ratings_formated.csv", "ratings_formated_filtered.csv")
    long, lists, screened = (read_ratings(folder / name) for name in names)
    pd.testing.assert_frame_equal(long, lists)
    study = analyse_ratings(long, bootstrap=QUICK)
    pd.testing.assert_frame_equal(study.ratings, screened)
    np.testing.assert_allclose(study.means["mean"], screened.groupby("condition", sort=False)["rating"].mean())
    against_reference = study.contrasts[(study.contrasts[["a", "b"]] == "Reference").any(axis=1)]
    assert len(study.contrasts) == 36 and (against_reference["p_holm"] < 0.01).all()
    assert study.reliability["alpha"][0] > study.reliability["alpha"][2] > 0
