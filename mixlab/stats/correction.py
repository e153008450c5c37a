"""Prediction-powered inference: a judged score, corrected by better labels for a random sample of its clusters.

The estimate is the judge's score on everything, plus what the better labels change on the sample (Angelopoulos, Bates,
Fannjiang, Jordan and Zrnic, 2023). It needs no assumption about the judge: a poor one only widens the interval.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from mixlab.io.errors import InputError, excerpt
from mixlab.stats import covering
from mixlab.stats.bootstrap import Bootstrap
from mixlab.stats.summary import ScoreTables, as_score_table, cluster_sums, group_codes, key_columns


def corrected_bounds(
    everything: covering.Linearised,
    judged: covering.Linearised,
    better: covering.Linearised,
    confidence: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The corrected scores and their bounds. `judged` and `better` are the sample, under each kind of label.

    With a share f of the clusters sampled, the variance is f times that of the better score on the sample, plus 1 - f
    times that of the correction. The two margins combine in the same way, on each side.
    """
    correction = covering.difference(better, judged)
    floor, ceiling = np.minimum(everything.floor, better.floor), np.maximum(everything.ceiling, better.ceiling)
    estimate = np.clip(everything.estimate + correction.estimate, floor, ceiling)
    sampled = covering.ratio(np.count_nonzero(judged.share, axis=0), np.count_nonzero(everything.share, axis=0))
    better_margins, correction_margins = (
        np.array(covering.bounds(part, confidence)) - part.estimate for part in (better, correction)
    )
    below, above = np.sqrt(sampled * better_margins**2 + (1 - sampled) * correction_margins**2)
    return estimate, np.maximum(estimate - below, floor), np.minimum(estimate + above, ceiling)


def correct_scores(
    judged: ScoreTables, better: ScoreTables, by: str | Sequence[str] = (), *, bootstrap: Bootstrap | None = None
) -> pd.DataFrame:
    """Correct each score of a table by a second table, which scores a random sample of its clusters with better labels.

    Returns a row per group: the ``judged`` score, the corrected ``score`` with ``low`` and ``high``, ``n_clusters``,
    and ``n_sampled``, the clusters that the correction rests on. A score that the sample lacks is NaN.
    """
    judged, better, bootstrap = as_score_table(judged), as_score_table(better), bootstrap or Bootstrap()
    keys = key_columns(judged, by)
    key_columns(better, keys)
    if better.empty:
        raise InputError("the table of better scores is empty")
    if len(strangers := better["cluster"][~better["cluster"].isin(judged["cluster"])]):
        raise InputError(f"the cluster {excerpt(strangers.iloc[0])} has better scores, but no judged ones")

    # A system's sample is every cluster that it has better scores for, since better labels can take a row away.
    owner = [name for name in ("system", "condition") if name in keys] + ["cluster"]
    is_sampled = pd.MultiIndex.from_frame(judged[owner]).isin(pd.MultiIndex.from_frame(better[owner]))
    if not is_sampled.any():
        raise InputError("the better scores share no system and condition with the judged ones")
    columns = [*keys, "cluster", "numerator", "denominator"]
    parts = [judged[columns], judged.loc[is_sampled, columns], better[columns]]
    stacked = pd.concat([part.assign(_part=number) for number, part in enumerate(parts)], ignore_index=True)
    sums = cluster_sums(stacked, [*keys, "_part"])
    codes, groups = group_codes(sums.groups, keys)
    column_of = np.full((len(parts), len(groups)), -1)  # -1 picks an empty column
    column_of[sums.groups["_part"].to_numpy(), codes] = np.arange(len(codes))
    linearised = covering.linearise(*(np.pad(side, ((0, 0), (0, 1))) for side in (sums.numerators, sums.denominators)))
    everything, sample, relabelled = (linearised.take(row) for row in column_of)

    score, low, high = corrected_bounds(everything, sample, relabelled, bootstrap.confidence)
    n_clusters, *n_sampled = (np.count_nonzero(part.share, axis=0) for part in (everything, sample, relabelled))
    table = groups.assign(judged=everything.estimate, score=score, low=low, high=high)
    if not bootstrap.resamples:
        table[["low", "high"]] = np.nan
    return table.assign(n_clusters=n_clusters, n_sampled=np.minimum(*n_sampled))
