"""From a score table to scores with intervals."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from mixlab.io.errors import InputError
from mixlab.stats.bootstrap import Bootstrap, intervals, ratio


class ClusterSums(NamedTuple):
    """A score table summed per cluster: a row of `groups` for each column of the two matrices."""

    groups: pd.DataFrame
    numerators: np.ndarray
    denominators: np.ndarray

    @property
    def stacked(self) -> np.ndarray:
        """Numerators, then denominators: the layout that `ratios` reads."""
        return np.hstack([self.numerators, self.denominators])

    @property
    def n_clusters(self) -> np.ndarray:
        """How many clusters each group's score rests on."""
        return np.count_nonzero(self.denominators, axis=0)


def ratios(sums: np.ndarray) -> np.ndarray:
    """Each group's score from sums laid out as `ClusterSums.stacked`."""
    numerators, denominators = np.hsplit(sums, 2)
    return ratio(numerators, denominators)


def key_columns(scores: pd.DataFrame, by: str | Sequence[str]) -> list[str]:
    """The columns that tell scores apart. Systems, conditions and metrics are never pooled."""
    wanted = [by] if isinstance(by, str) else list(by)
    missing = [name for name in (*wanted, "cluster", "numerator", "denominator") if name not in scores]
    if missing:
        raise InputError(f"the score table has no column {missing[0]!r}; it has {', '.join(map(str, scores))}")
    leading = [name for name in ("system", "condition") if name in scores]
    return list(dict.fromkeys([*leading, *wanted, *(["metric"] if "metric" in scores else [])]))


def group_codes(table: pd.DataFrame, keys: list[str]) -> tuple[np.ndarray, pd.DataFrame]:
    """Number the distinct values of `keys` in order of appearance; return the numbers and those values."""
    if keys:
        codes = table.groupby(keys, sort=False, observed=True, dropna=False).ngroup().to_numpy()
    else:
        codes = np.zeros(len(table), dtype=int)
    groups = table.iloc[np.unique(codes, return_index=True)[1]][keys].reset_index(drop=True)
    categorical = [name for name in keys if isinstance(groups[name].dtype, pd.CategoricalDtype)]
    return codes, groups.assign(**{name: groups[name].tolist() for name in categorical})


def cluster_sums(scores: pd.DataFrame, by: str | Sequence[str] = ()) -> ClusterSums:
    """Sum a score table per cluster and group. Clusters are sorted by name, so row order plays no part."""
    keys = key_columns(scores, by)
    if scores.empty:
        raise InputError("the score table is empty")
    values = scores[["numerator", "denominator"]].to_numpy(dtype=float)
    cluster_codes, names = pd.factorize(scores["cluster"])
    if not np.isfinite(values).all() or cluster_codes.min() < 0:
        raise InputError("the score table has a missing cluster, numerator or denominator")
    position = np.argsort(np.argsort([str(name) for name in names], kind="stable"))
    codes, groups = group_codes(scores, keys)
    cells, shape = position[cluster_codes] * len(groups) + codes, (len(names), len(groups))
    numerators, denominators = (
        np.bincount(cells, weights=column, minlength=shape[0] * shape[1]).reshape(shape) for column in values.T
    )
    return ClusterSums(groups, numerators, denominators)


def interval_columns(bounds: tuple[np.ndarray, ...], n_clusters: np.ndarray, name: str) -> dict[str, np.ndarray]:
    """Name an estimate and its bounds. One cluster shows no spread, so it gets no interval."""
    estimate, low, high = bounds
    low, high = (np.where(n_clusters > 1, bound, np.nan) for bound in (low, high))
    return {name: estimate, "low": low, "high": high, "n_clusters": n_clusters}


def summarize(
    scores: pd.DataFrame, by: str | Sequence[str] = (), *, bootstrap: Bootstrap | None = None
) -> pd.DataFrame:
    """Pool a score table and give each score a cluster-bootstrap interval.

    Parameters
    ----------
    scores : DataFrame
        A score table, with at least ``cluster``, ``numerator`` and ``denominator``.
    by : str or sequence of str
        Grouping columns, beside ``system``, ``condition`` and ``metric``, which always count.
    bootstrap : Bootstrap, optional
        By default a 95% percentile interval from 10,000 resamples with seed 0.

    Returns
    -------
    DataFrame
        A row per group: its keys, ``score`` (NaN if the denominator is 0), ``low`` and ``high`` (NaN with fewer
        than two clusters), ``n_clusters``, and the summed ``numerator`` and ``denominator``.

    Notes
    -----
    Equal to ``scipy.stats.bootstrap`` with the same seed, over the clusters sorted by name.
    """
    sums = cluster_sums(scores, by)
    bounds = intervals(sums.stacked, ratios, bootstrap or Bootstrap())
    return sums.groups.assign(
        **interval_columns(bounds, sums.n_clusters, "score"),
        numerator=sums.numerators.sum(axis=0),
        denominator=sums.denominators.sum(axis=0),
    )
