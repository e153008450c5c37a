import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn import metrics

from mixlab import Bootstrap, InputError, MixlabWarning
from mixlab.stats import influence
from mixlab.stats.agreement import grader_agreement
from mixlab.stats.sensitivity import sensitivity


def test_agreement_equals_scikit_learn_and_scipy():
    rng = np.random.default_rng(0)
    people = rng.integers(1, 6, 60)
    grader = (people + rng.integers(-1, 2, 60)).clip(1, 5)
    table = grader_agreement(people, grader, level="ordinal", bootstrap=Bootstrap(100, "percentile")).set_index(
        "measure"
    )
    measures = [metrics.accuracy_score, metrics.cohen_kappa_score, lambda a, b: stats.pearsonr(a, b)[0]]
    for name, measure in zip(table.index, measures, strict=False):
        settings = {"paired": True, "vectorized": False, "n_resamples": 100, "method": "percentile"}
        bounds = stats.bootstrap(
            (people, grader), measure, rng=np.random.default_rng(0), **settings
        ).confidence_interval
        assert table.loc[name, ["value", "low", "high"]].tolist() == pytest.approx([measure(people, grader), *bounds])
    assert table.loc["spearman", "value"] == pytest.approx(stats.spearmanr(people, grader)[0])


def test_series_pair_by_index_and_gaps_are_reported():
    people, grader = pd.Series({"a": "yes", "b": "no", "c": "no"}), pd.Series({"b": "no", "a": "yes"})
    with pytest.warns(MixlabWarning, match="1 of 3"):
        assert grader_agreement(people, grader)["value"].tolist() == [1, 1]
    assert grader_agreement([1, 2, 3], [0.1] * 3, level="interval")["value"].isna().all()
    with pytest.raises(InputError, match="one value for each item"):
        grader_agreement([1, 2], [1])


def _r2(truth, estimate):
    scored = np.nan_to_num((estimate - np.nanmean(estimate)) / np.nanstd(estimate))
    return metrics.r2_score(stats.zscore(truth), scored)


@pytest.mark.parametrize(
    ("values_of", "measure"),
    [
        (influence.roc_auc_values, metrics.roc_auc_score),
        (influence.average_precision_values, metrics.average_precision_score),
        (influence.standardised_r2_values, _r2),
    ],
)
def test_influence_values_follow_the_jackknife(values_of, measure):
    rng, n = np.random.default_rng(2), 200
    truth = rng.random(n) < 0.4
    score = (truth + rng.normal(size=n)).round()
    if measure is _r2:
        truth, score = truth + rng.normal(size=n), np.where(rng.random(n) < 0.2, np.nan, score)
    whole, values = measure(truth, score), values_of(truth, score)
    pseudo = np.array([n * whole - (n - 1) * measure(np.delete(truth, i), np.delete(score, i)) for i in range(n)])
    assert values.mean() == pytest.approx(whole)
    assert np.corrcoef(values, pseudo)[0, 1] > 0.995 and values.std() == pytest.approx(pseudo.std(), rel=0.05)


def test_sensitivity_uses_only_items_scored_on_both_sides():
    rows = [("faithful", n, value, 1) for n, value in enumerate([0.9, 0.5, 0.4, 0.0, 0.0])]
    rows += [("omitted", n, value, n < 3) for n, value in enumerate([0.3, 0.5, 0.1, 0.0])]
    scores = pd.DataFrame(rows, columns=["condition", "item", "numerator", "denominator"]).astype({"denominator": int})
    row = sensitivity(scores.assign(system="s", metric="m", cluster=scores["item"])).iloc[0]
    assert row[["baseline", "drop", "noticed", "n"]].tolist() == pytest.approx([0.6, 0.3, 2.5 / 3, 3])


def test_dicts_are_compared_by_their_values_item_by_item():
    table = grader_agreement({"a": 1, "b": 0, "c": 1}, {"c": 0, "b": 1, "a": 0}).set_index("measure")
    assert table.loc["accuracy", "value"] == 0


def test_categories_spelled_differently_are_refused():
    with pytest.raises(InputError, match="share no category"):
        grader_agreement(["yes", "no"], [True, False])
    with pytest.warns(MixlabWarning, match="share no category"):
        assert grader_agreement(["yes", "yes"], ["no", "no"])["value"].iloc[0] == 0
