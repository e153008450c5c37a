"""Scores beside their controls, and the share of the remaining room that a system gains over each."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from mixlab.stats import covering
from mixlab.stats.bootstrap import Bootstrap, intervals, ratio
from mixlab.stats.summary import (
    ClusterSums,
    ScoreTables,
    as_score_table,
    cluster_sums,
    group_codes,
    interval_columns,
    key_columns,
    ratios,
)


def gain_over(
    scores: ScoreTables,
    controls: Sequence[str],
    by: str | Sequence[str] = (),
    *,
    condition: str = "model",
    bootstrap: Bootstrap | None = None,
) -> pd.DataFrame:
    """Put each score under `condition` beside the same score under each of `controls`.

    Returns the rows and columns of `summarize` for `condition`, and for each control ``C`` the columns ``C`` and
    ``C_gain``, (score - C) / (1 - C), each with ``_low`` and ``_high``. The gain's interval is paired. Where
    it is withheld, ``C_gain_no_interval`` says why. A control that a group lacks is NaN, and so is the gain over a
    perfect one.
    """
    scores, bootstrap = as_score_table(scores), bootstrap or Bootstrap()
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

    if bootstrap.is_covering:
        bounds, reasons = _covering_bounds(sums, main, partners, bootstrap.confidence)
        bounds = np.vstack([statistics(sums.stacked.sum(axis=0, keepdims=True)), bounds])
    else:
        bounds = np.array(intervals(sums.stacked, statistics, bootstrap))
        reasons = [np.full(len(main), "")] * len(controls)
    blocks = iter(np.split(bounds, 1 + 2 * len(controls), axis=1))
    n_clusters = sums.n_clusters
    columns = interval_columns(tuple(next(blocks)), n_clusters[main], "score")
    columns |= {"numerator": sums.numerators.sum(axis=0)[main], "denominator": sums.denominators.sum(axis=0)[main]}
    for control, partner, reason in zip(controls, partners, reasons, strict=True):
        for name, n in (
            (control, n_clusters[partner]),
            (f"{control}_gain", np.minimum(n_clusters[partner], n_clusters[main])),
        ):
            named = interval_columns(tuple(next(blocks)), n, name)
            columns |= {name: named[name], f"{name}_low": named["low"], f"{name}_high": named["high"]}
        columns[f"{control}_gain_no_interval"] = reason
    return groups.iloc[codes[main]].reset_index(drop=True).assign(**columns)


def _covering_bounds(
    sums: ClusterSums, main: np.ndarray, partners: list[np.ndarray], confidence: float
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Bounds of the scores, then of each control and its gain, shaped (2, statistics); and each gain's reasons."""
    empty_column = ((0, 0), (0, 1))
    groups = covering.linearise(np.pad(sums.numerators, empty_column), np.pad(sums.denominators, empty_column))
    score_bounds = np.array(covering.bounds(groups, confidence))
    blocks, reasons = [score_bounds[:, main]], []
    for partner in partners:
        low, high, reason = covering.gain_bounds(groups.take(main), groups.take(partner), confidence)
        blocks += [score_bounds[:, partner], np.array([low, high])]
        reasons.append(reason)
    return np.hstack(blocks), reasons
