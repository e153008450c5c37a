"""Precision, recall and F1 by class: their rows in the score table, and their micro and macro averages."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from mixlab.stats.bootstrap import Bootstrap, intervals, ratio
from mixlab.stats.summary import cluster_sums, group_codes, interval_columns, summarize

MEASURES = ("precision", "recall", "f1")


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


def summarize_classes(scores: pd.DataFrame, *, bootstrap: Bootstrap | None = None) -> pd.DataFrame:
    """Micro and macro averages of a score table with a ``label`` column.

    In the macro average a class that is never predicted has precision and F1 0, and one that is only predicted has
    recall 0. Only a class that neither side has is left out, in each resample as in the whole sample.

    Returns
    -------
    DataFrame
        The columns of `summarize`, and ``average``: "micro", "macro", or empty for a metric without classes.
    """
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
    macro = macro.assign(
        **interval_columns(intervals(sums.stacked, means, bootstrap or Bootstrap()), n_clusters, "score")
    )
    micro["average"] = np.where(micro["metric"].isin(macro["metric"]), "micro", "")
    return pd.concat([micro, macro.assign(average="macro")], ignore_index=True)


def per_class(scores: pd.DataFrame, *, bootstrap: Bootstrap | None = None) -> pd.DataFrame:
    """`summarize` for each class. The empty label only keeps clips without any class among the clusters."""
    table = summarize(scores.assign(label=scores.get("label", "")), "label", bootstrap=bootstrap)
    return table[table["label"].fillna("") != ""].sort_values("label", kind="stable").reset_index(drop=True)
