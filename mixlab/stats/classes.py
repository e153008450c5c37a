"""Precision, recall and F1 by class: their rows in the score table, and their micro and macro averages."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from mixlab.stats import covering
from mixlab.stats.bootstrap import Bootstrap, intervals, ratio
from mixlab.stats.summary import ScoreTables, as_score_table, cluster_sums, group_codes, interval_columns, summarize

MEASURES = ("precision", "recall", "f1")

_DOUBT_CLUSTERS = 2.0  # the doubt about a rare class falls by a factor of e with each this many clusters


def class_rows(keys: Mapping[str, Any], counts: Mapping[str, np.ndarray]) -> pd.DataFrame:
    """Score rows from key columns, and from the hits, reference and predicted sizes under each metric's prefix."""
    names, numerators, denominators = [], [], []
    for prefix, (hits, reference, predicted) in counts.items():
        names += [prefix + measure for measure in MEASURES]
        numerators += [hits, hits, 2 * hits]
        denominators += [predicted, reference, reference + predicted]
    metric, row = np.divmod(np.arange(len(names) * len(hits)), max(len(hits), 1))
    columns = {name: column[row] for name, column in keys.items()}
    columns["metric"] = pd.Categorical.from_codes(metric, pd.Index(names, dtype=object), validate=False)
    columns["numerator"] = np.concatenate(numerators, dtype=float)
    return pd.DataFrame(columns | {"denominator": np.concatenate(denominators, dtype=float)}, copy=False)


def summarize_classes(scores: ScoreTables, *, bootstrap: Bootstrap | None = None) -> pd.DataFrame:
    """Micro and macro averages of a score table with a ``label`` column.

    In the macro average a class that is never predicted has precision and F1 0, and one that is only predicted has
    recall 0. Only a class that neither side has is left out. Rare classes bias that average, so its default
    interval also allows for what their true scores may be, and for classes that the sample lacks.

    Returns
    -------
    DataFrame
        The columns of `summarize`, and ``average``: "micro", "macro", or empty for a metric without classes.
    """
    scores, bootstrap = as_score_table(scores), bootstrap or Bootstrap()
    micro = summarize(scores, bootstrap=bootstrap)
    sums = cluster_sums(scores.assign(label=scores.get("label", "")), "label")
    groups = sums.groups
    named = np.flatnonzero(groups["label"].fillna("") != "")
    if not len(named):
        return micro.assign(average="")
    codes, macro = group_codes(groups.iloc[named], [name for name in groups if name != "label"])
    f1_of = groups["metric"].str.replace(r"(precision|recall)$", "f1", regex=True)
    position = {key: n for n, key in enumerate(groups.itertuples(index=False, name=None))}
    partners = [position.get(key, n) for n, key in enumerate(groups.assign(metric=f1_of).itertuples(False, None))]
    members = np.eye(len(macro))[codes]

    def means(totals: np.ndarray) -> np.ndarray:
        numerators, denominators = np.hsplit(totals, 2)
        exists = denominators[:, partners][:, named] > 0
        return ratio(np.nan_to_num(ratio(numerators, denominators))[:, named] @ members, exists @ members)

    n_clusters = np.count_nonzero(sums.denominators[:, partners][:, named] @ members, axis=0)
    if bootstrap.is_covering:
        sizes = np.count_nonzero(sums.denominators[:, partners], axis=0)
        limits = np.full((2, len(macro)), np.nan)
        for code in range(len(macro)):
            if len(classes := named[(codes == code) & (sizes[named] > 0)]):
                numerators, denominators = sums.numerators[:, classes], sums.denominators[:, classes]
                limits[:, code] = macro_bounds(numerators, denominators, sizes[classes], bootstrap.confidence)
        bounds = (means(sums.stacked.sum(axis=0, keepdims=True))[0], limits[0], limits[1])
    else:
        bounds = intervals(sums.stacked, means, bootstrap)
    macro = macro.assign(**interval_columns(bounds, n_clusters, "score"))
    micro["average"] = np.where(micro["metric"].isin(macro["metric"]), "micro", "")
    return pd.concat([micro, macro.assign(average="macro")], ignore_index=True)


def macro_bounds(
    numerators: np.ndarray, denominators: np.ndarray, sizes: np.ndarray, confidence: float
) -> tuple[float, float]:
    """Bounds of a mean over classes, from arrays shaped (clusters, classes) and the clusters that name each class.

    Sampling error averages out over the classes, but bias does not, so three allowances are added to it.
    """
    classes = covering.linearise(numerators, denominators)
    scores = np.nan_to_num(classes.estimate)
    # A class's few clusters pull its score towards themselves, and so hide part of their spread.
    pulls = np.nan_to_num(ratio(numerators - scores * denominators, denominators.sum(axis=0)))
    influence = (pulls / np.sqrt(np.maximum(1 - classes.share, 0.5))).mean(axis=1, keepdims=True)
    share = classes.share.sum(axis=1, keepdims=True)
    if not share.any():
        return 0.0, 1.0
    mean = covering.Linearised(
        scores.mean(keepdims=True),
        influence,
        share / share.sum(),
        np.full(share.shape, np.nan),
        classes.floor.min(keepdims=True),
        classes.ceiling.max(keepdims=True),
        n_items=np.zeros(1),
        is_difference=np.zeros(1, dtype=bool),
    )
    low, high = np.ravel(covering.bounds(mean, confidence))

    ratio_bias = -(pulls * classes.share).sum(axis=0).mean()
    # A class with no denominator may score anything; one with few gets part of an unseen cluster.
    n_clusters = np.count_nonzero(denominators, axis=0)
    unseen = np.exp(-n_clusters / _DOUBT_CLUSTERS)
    doubt = unseen / (n_clusters + unseen)
    low, high = low - ratio_bias - np.mean(doubt * scores), high - ratio_bias + np.mean(doubt * (1 - scores))

    # Chao's estimate of the classes that the sample lacks. Their mean may lie halfway to either end.
    once, twice = np.sum(sizes == 1), np.sum(sizes == 2)
    n_lacking = once * (once - 1) / (2 * (twice + 1))
    pull = n_lacking / (n_lacking + len(scores)) / 2
    low, high = np.clip([low * (1 - pull), high * (1 - pull) + pull], mean.floor, mean.ceiling)
    return float(np.minimum(low, scores.mean())), float(np.maximum(high, scores.mean()))


def per_class(scores: pd.DataFrame, *, bootstrap: Bootstrap | None = None) -> pd.DataFrame:
    """`summarize` for each class. The empty label only keeps clips without any class among the clusters."""
    table = summarize(scores.assign(label=scores.get("label", "")), "label", bootstrap=bootstrap)
    return table[table["label"].fillna("") != ""].sort_values("label", kind="stable").reset_index(drop=True)
