"""Krippendorff's alpha: one minus the disagreement observed over the disagreement expected by chance."""

from typing import Any

import numpy as np
import pandas as pd

from mixlab.io.errors import InputError, require_choice
from mixlab.stats.bootstrap import Bootstrap, Statistic, intervals, ratio

LEVELS = ("nominal", "ordinal", "interval", "ratio")
MAX_DISTINCT_VALUES = 2_000  # at the nominal and ratio levels


def krippendorff_alpha(values: Any, *, level: str = "interval") -> float:
    """How far raters agree: 1 is perfect, 0 is chance.

    Parameters
    ----------
    values : DataFrame or array
        A row per unit and a column per rater, with NaN or None where a rater gave no value.
    level : {"nominal", "ordinal", "interval", "ratio"}
        What a difference between two values means. All but the first need numbers.

    Returns
    -------
    float
        NaN if no unit has two values, or if all values are the same.
    """
    cells = pd.DataFrame(values).to_numpy(dtype=object)
    units = np.repeat(np.arange(len(cells)), cells.shape[1])
    return alpha_with_interval(cells.ravel(), units, level=level, bootstrap=Bootstrap(resamples=0))[0]


def alpha_with_interval(
    values: Any, units: Any, *, clusters: Any = None, level: str = "interval", bootstrap: Bootstrap | None = None
) -> tuple[float, float, float]:
    """Alpha and its bounds from long data: each value, its unit, and the cluster to resample (by default the unit).

    The interval is for these raters on other units. Ordinal values keep their ranks from the whole sample.
    """
    require_choice("level", level, LEVELS)
    table = pd.DataFrame({"value": np.asarray(values), "unit": np.asarray(units)})
    table = table.assign(cluster=np.asarray(units if clusters is None else clusters)).dropna(subset="value")
    table = table[table.duplicated("unit", keep=False)]  # a lone value can be paired with nothing
    if table["value"].nunique() < 2:
        return np.nan, np.nan, np.nan
    unit = pd.factorize(table["unit"])[0]
    sums, statistic = (_by_squares if level in ("ordinal", "interval") else _by_counts)(table["value"], unit, level)
    cluster = table["cluster"].groupby(unit).first().to_numpy()
    per_cluster = pd.DataFrame(sums).groupby(cluster).sum().to_numpy()
    estimate, low, high = intervals(per_cluster, statistic, bootstrap or Bootstrap())
    return float(estimate[0]), float(low[0]), float(high[0])


def _numbers(values: pd.Series, level: str) -> pd.Series:
    numbers = pd.to_numeric(values, errors="coerce").astype(float)
    if not np.isfinite(numbers).all() or (level == "ratio" and numbers.min() < 0):
        raise InputError(f"alpha at the {level} level needs finite numbers{', none negative' * (level == 'ratio')}")
    return numbers


def _by_squares(values: pd.Series, unit: np.ndarray, level: str) -> tuple[np.ndarray, Statistic]:
    """Squared differences sum to a variance. The ordinal difference is the difference between mid-ranks."""
    numbers = _numbers(values, level).rank() if level == "ordinal" else _numbers(values, level)
    scores = ((numbers - numbers.mean()) / numbers.std()).to_numpy()
    count, total, squares = (np.bincount(unit, scores**power) for power in (0, 1, 2))
    observed = (count * squares - total**2) / (count - 1)

    def alpha(sums: np.ndarray) -> np.ndarray:
        observed, count, total, squares = sums.T
        return 1 - ratio((count - 1) * observed, count * squares - total**2)[:, None]

    return np.column_stack([observed, count, total, squares]), alpha


def _by_counts(values: pd.Series, unit: np.ndarray, level: str) -> tuple[np.ndarray, Statistic]:
    code, distinct = pd.factorize(values if level == "nominal" else _numbers(values, level))
    if len(distinct) > MAX_DISTINCT_VALUES:
        raise InputError(f"alpha at the {level} level takes up to {MAX_DISTINCT_VALUES:,} distinct values")
    difference = 1 - np.eye(len(distinct))
    if level == "ratio":
        numbers = np.asarray(distinct, dtype=float)
        difference = np.nan_to_num(ratio(numbers[:, None] - numbers, numbers[:, None] + numbers)) ** 2
    counts = np.zeros((unit.max() + 1, len(distinct)))
    np.add.at(counts, (unit, code), 1)

    def disagreement(counts: np.ndarray) -> np.ndarray:
        return ratio(((counts @ difference) * counts).sum(axis=1), counts.sum(axis=1) - 1)

    def alpha(sums: np.ndarray) -> np.ndarray:
        return 1 - ratio(sums[:, 0], disagreement(sums[:, 1:]))[:, None]

    return np.column_stack([disagreement(counts), counts]), alpha
