"""Scores beside their controls, and the share of the remaining room that a system gains over each."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from mixlab.stats.bootstrap import Bootstrap, intervals, ratio
from mixlab.stats.summary import cluster_sums, group_codes, interval_columns, key_columns, ratios


def gain_over(
    scores: pd.DataFrame,
    controls: Sequence[str],
    by: str | Sequence[str] = (),
    *,
    condition: str = "model",
    bootstrap: Bootstrap | None = None,
) -> pd.DataFrame:
    """Put each score under `condition` beside the same score under each of `controls`.

    Returns the rows and columns of `summarize` for `condition`, and for each control ``C`` the columns ``C`` and
    ``C_gain``, (score - C) / (1 - C), each with ``_low`` and ``_high``. Score and control see the same resamples,
    so the gain's interval is paired. A control that a group lacks is NaN, and so is the gain over a perfect one.
    """
    sums = cluster_sums(scores, [*key_columns(scores, by), "condition"])
    conditions = sums.groups["condition"].to_numpy()
    codes, groups = group_codes(sums.groups, [name for name in sums.groups if name != "condition"])
    main = np.flatnonzero(conditions == condition)
    partners = []  # for each control, the column beside each of `main`; -1 picks a column of NaN
    for control in controls:
        column_of = np.full(len(groups), -1)
        column_of[codes[conditions == control]] = np.flatnonzero(conditions == control)
        partners.append(column_of[codes[main]])

    def statistics(totals: np.ndarray) -> np.ndarray:
        each = np.pad(ratios(totals), ((0, 0), (0, 1)), constant_values=np.nan)
        blocks = [each[:, main]]
        for partner in partners:
            blocks += [each[:, partner], ratio(each[:, main] - each[:, partner], 1 - each[:, partner])]
        return np.hstack(blocks)

    bounds = np.array(intervals(sums.stacked, statistics, bootstrap or Bootstrap()))
    blocks = iter(np.split(bounds, 1 + 2 * len(controls), axis=1))
    n_clusters = sums.n_clusters
    columns = interval_columns(tuple(next(blocks)), n_clusters[main], "score")
    columns |= {"numerator": sums.numerators.sum(axis=0)[main], "denominator": sums.denominators.sum(axis=0)[main]}
    for control, partner in zip(controls, partners, strict=True):
        for name, n in (
            (control, n_clusters[partner]),
            (f"{control}_gain", np.minimum(n_clusters[partner], n_clusters[main])),
        ):
            named = interval_columns(tuple(next(blocks)), n, name)
            columns |= {name: named[name], f"{name}_low": named["low"], f"{name}_high": named["high"]}
    return groups.iloc[codes[main]].reset_index(drop=True).assign(**columns)
