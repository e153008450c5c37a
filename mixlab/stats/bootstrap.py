"""The cluster bootstrap for any function of column sums.

A resample is a vector of how often each cluster was drawn, so the sums of every column come from one matrix
product. The draws are those of ``scipy.stats.bootstrap`` with the same seed, which makes SciPy an exact oracle.
"""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit
from threadpoolctl import threadpool_limits

from mixlab.io import limits
from mixlab.io.errors import InputError, require_choice
from mixlab.io.progress import progress
from mixlab.stats import covering
from mixlab.stats.covering import TIE, ratio

__all__ = ["METHODS", "Bootstrap", "Statistic", "intervals", "jackknife", "ratio", "ratios", "resampled_sums"]

METHODS = ("covering", "percentile", "bca")

# Maps sums of shape (draws, columns) to statistics of shape (draws, statistics); NaN where undefined.
Statistic = Callable[[np.ndarray], np.ndarray]

_COUNTS_PER_BATCH = 1_000_000
_MIN_BATCH = 64  # below this the matrix product waits for memory


@dataclass(frozen=True)
class Bootstrap:
    """How intervals are drawn.

    Parameters
    ----------
    resamples : int
        Number of resamples; 0 leaves the intervals out.
    method : {"covering", "percentile", "bca"}
        The default draws nothing for scores, differences and gains: it is Korn-Graubard for proportions, Bonett-Price
        for paired right/wrong items and the jackknife t otherwise, widened where those cover too seldom.
        The others are the bootstrap's plain percentiles, and its bias-corrected and accelerated ones.
    confidence : float
        Coverage aimed at, between 0 and 1.
    seed : int
        Seed of the draws.
    """

    resamples: int = 10_000
    method: str = "covering"
    confidence: float = 0.95
    seed: int = 0

    def __post_init__(self) -> None:
        require_choice("the interval method", self.method, METHODS)
        if not isinstance(self.resamples, Integral) or not 0 <= self.resamples <= limits.MAX_RESAMPLES:
            raise InputError(f"resamples must be from 0 to {limits.MAX_RESAMPLES:,}, not {self.resamples}")
        if not 0 < self.confidence < 1:
            raise InputError(f"confidence must lie between 0 and 1, not {self.confidence}")
        if not isinstance(self.seed, Integral) or self.seed < 0:
            raise InputError(f"the seed must be a whole number from 0 up, not {self.seed}")

    @property
    def is_covering(self) -> bool:
        """Whether intervals are wanted, by the covering method."""
        return self.method == "covering" and self.resamples > 0


def ratios(sums: np.ndarray) -> np.ndarray:
    """Scores from sums laid out as all the numerators, then all the denominators."""
    numerators, denominators = np.hsplit(sums, 2)
    return ratio(numerators, denominators)


def resampled_sums(values: np.ndarray, resamples: int, seed: int) -> np.ndarray:
    """Column sums, shaped (resamples, columns), of `values` (clusters, columns) with its rows redrawn."""
    n_clusters = len(values)
    # Many statistics share a denominator, and counts add up exactly in float32, which is twice as fast.
    first_of: dict[bytes, int] = {}
    twins = [first_of.setdefault(column.tobytes(), index) for index, column in enumerate(values.T)]
    distinct = np.array(list(first_of.values()), dtype=int)
    is_count = ((values == values.round()) & (np.abs(values) * n_clusters < 2**24)).all(axis=0)[distinct]
    blocks = [
        (columns, values[:, columns].astype(dtype))
        for columns, dtype in ((distinct[is_count], np.float32), (distinct[~is_count], np.float64))
        if len(columns)
    ]
    rng = np.random.default_rng(seed)
    sums = np.empty((resamples, values.shape[1]))
    batch = max(_MIN_BATCH, _COUNTS_PER_BATCH // n_clusters)
    counts = np.empty((min(batch, resamples), n_clusters), dtype=np.float32)
    # Extra BLAS threads would only spin while the draws are made.
    with threadpool_limits(1, user_api="blas"):
        for start in progress(range(0, resamples, batch), "Resampling", unit="batch"):
            drawn = counts[: resamples - start]
            for row in drawn:
                row[:] = np.bincount(rng.integers(0, n_clusters, n_clusters), minlength=n_clusters)
            for columns, block in blocks:
                sums[start : start + batch, columns] = drawn.astype(block.dtype, copy=False) @ block
    return sums[:, twins]


def jackknife(values: np.ndarray, statistic: Statistic) -> np.ndarray:
    """The statistics with each cluster left out in turn, shaped (clusters, statistics)."""
    return statistic(values.sum(axis=0) - values)


def intervals(
    values: np.ndarray, statistic: Statistic, bootstrap: Bootstrap
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the estimate, the lower and the upper bound of each statistic.

    `values` has a row per cluster. Resamples in which a statistic is undefined are left out of its interval. Under the
    covering method `ratios` has a closed form. Any other statistic gets the span of its percentile and BCa intervals,
    widened for few clusters, and no interval with under five clusters or no spread.
    """
    estimate = statistic(values.sum(axis=0, keepdims=True))[0]
    if bootstrap.is_covering and statistic is ratios:
        return estimate, *covering.bounds(covering.linearise(*np.hsplit(values, 2)), bootstrap.confidence)
    bounds = np.full((2, len(estimate)), np.nan)
    if bootstrap.resamples and len(values) > 1:
        draws = statistic(resampled_sums(values, bootstrap.resamples, bootstrap.seed))
        left_out = draws[:0] if bootstrap.method == "percentile" else jackknife(values, statistic)
        for column in np.flatnonzero(~np.isnan(estimate)):
            if len(defined := _defined(draws[:, column])):
                bounds[:, column] = _quantiles(estimate[column], defined, _defined(left_out[:, column]), bootstrap)
    return estimate, bounds[0], bounds[1]


def _quantiles(estimate: float, draws: np.ndarray, left_out: np.ndarray, bootstrap: Bootstrap) -> np.ndarray:
    levels = np.array([1 - bootstrap.confidence, 1 + bootstrap.confidence]) / 2
    if bootstrap.method == "percentile":
        return np.quantile(draws, levels)
    if bootstrap.method == "bca":
        return np.quantile(draws, _bca_levels(levels, estimate, draws, left_out))
    n_clusters = len(left_out)
    if n_clusters < covering.MIN_CLUSTERS or np.ptp(draws) < TIE:
        return np.full(2, np.nan)
    # A t interval is this much wider than the percentiles of a mean.
    levels = ndtr(stdtrit(n_clusters - 1, levels) * np.sqrt(n_clusters / (n_clusters - 1)))
    candidates = np.quantile(draws, [*levels, *_bca_levels(levels, estimate, draws, left_out)])
    return np.array([candidates.min(), candidates.max()])


def _defined(values: np.ndarray) -> np.ndarray:
    return values[~np.isnan(values)]


def _bca_levels(levels: np.ndarray, estimate: float, draws: np.ndarray, left_out: np.ndarray) -> np.ndarray:
    """Efron and Tibshirani (1993), equations 14.10, 14.14 and 14.15. Ties count half, as in SciPy."""
    below = (np.mean(draws < estimate - TIE) + np.mean(draws <= estimate + TIE)) / 2
    if not 0 < below < 1 or len(left_out) < 2 or np.ptp(left_out) < TIE:
        return levels
    influence = left_out.mean() - left_out
    acceleration = np.sum(influence**3) / (6 * np.sum(influence**2) ** 1.5)
    bias = ndtri(below)
    shifted = bias + ndtri(levels)
    return np.asarray(ndtr(bias + shifted / (1 - acceleration * shifted)))
