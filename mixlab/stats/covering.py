"""Intervals in closed form that keep their coverage near 0 and 1, with few clusters and with skewed scores.

A bootstrap can only redraw what it saw, so 10 right out of 10 comes out as [1, 1]. Here each bound allows for one more
cluster that was not seen: the worst possible one for the lower bound, and the best for the upper. The clusters then
get random weights, as in the Bayesian bootstrap, and the bound is a quantile of the weighted score. For a plain
accuracy that construction is the Clopper-Pearson interval. The quantile is worked out from three moments, so nothing
is drawn. The unseen cluster counts for less as more clusters show the spread.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

TIE = 1e-12  # sums taken in another order differ by rounding, and still count as equal
MIN_CLUSTERS = 5  # for an interval that no end of the scale holds in
MIN_CLUSTERS_FOR_GAIN = 10

_FADE = 8.0  # the unseen cluster counts in full until this many clusters carry the variance
_REACH = 2.0  # on a scale with no end, it lies this many times as far out as the farthest cluster seen
_REACH_CLUSTERS = 40  # past this many, the farthest cluster is itself a rare one, and the unseen one fades further
_LEAST_ROOM = 1 / 3  # a gain divides by the room above the control, which must be known to within this factor
_SEARCHED = (1e-7, 1 - 1e-7)  # r / (1 + r), which keeps the search for a ratio r between 0 and 1


class Linearised(NamedTuple):
    """Statistics, a column each, with what every cluster (a row) does to them."""

    estimate: np.ndarray
    influence: np.ndarray  # how far each cluster moves the statistic; a column sums to 0
    share: np.ndarray  # each cluster's share of the weight; a column sums to 1
    floor: np.ndarray  # the ends of the scale; infinite where there is none
    ceiling: np.ndarray

    def take(self, columns: np.ndarray) -> "Linearised":
        """Some of the statistics."""
        return Linearised(*(part[..., columns] for part in self))


def ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Divide elementwise, with NaN where the denominator is zero."""
    undefined = np.full(np.broadcast_shapes(np.shape(numerator), np.shape(denominator)), np.nan)
    return np.divide(numerator, denominator, out=undefined, where=np.abs(denominator) > TIE)


def linearise(numerators: np.ndarray, denominators: np.ndarray) -> Linearised:
    """Ratios of sums, from arrays shaped (clusters, statistics).

    A score is taken to lie between 0 and 1 if every cluster's does, and from 0 up if none is negative.
    """
    total = denominators.sum(axis=0)
    estimate = ratio(numerators.sum(axis=0), total)
    total = np.where(np.isnan(estimate), np.inf, total)
    influence = (numerators - np.nan_to_num(estimate) * denominators) / total
    slack = 1e-6 * np.abs(denominators)  # scores from embeddings are float32
    has_floor = (numerators >= -slack).all(axis=0)
    has_ceiling = has_floor & (numerators <= denominators + slack).all(axis=0)
    floor, ceiling = np.where(has_floor, 0.0, -np.inf), np.where(has_ceiling, 1.0, np.inf)
    return Linearised(estimate, influence, denominators / total, floor, ceiling)


def difference(first: Linearised, second: Linearised) -> Linearised:
    """`first` minus `second`, paired on the clusters that they share."""
    is_bounded = np.isfinite(first.ceiling) & np.isfinite(second.ceiling)
    first_is_smaller = _dot(first.share, first.share) >= _dot(second.share, second.share)
    return Linearised(
        first.estimate - second.estimate,
        first.influence - second.influence,
        np.where(first_is_smaller, first.share, second.share),
        np.where(is_bounded, first.floor - second.ceiling, -np.inf),
        np.where(is_bounded, first.ceiling - second.floor, np.inf),
    )


def bounds(statistics: Linearised, confidence: float) -> tuple[np.ndarray, np.ndarray]:
    """Lower and upper bounds. NaN with one cluster; on a scale with no end, also with under five or no spread."""
    return _bound(statistics, -1, confidence), _bound(statistics, 1, confidence)


def over_best(one: Linearised, rivals: Linearised, confidence: float) -> tuple[float, float, float]:
    """The lead of one statistic over the highest of its rivals, with its bounds.

    The lower bound must hold against every rival. The upper may come from any of them, so they share its error rate.
    """
    n_rivals = len(rivals.estimate)
    leads = difference(one.take(np.zeros(n_rivals, dtype=int)), rivals)
    high = _bound(leads, 1, 1 - (1 - confidence) / n_rivals)
    return leads.estimate.min(), _bound(leads, -1, confidence).min(), high.min()


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.asarray(np.einsum("ij,ij->j", first, second))


@np.errstate(divide="ignore", invalid="ignore")
def _bound(statistics: Linearised, side: int, confidence: float) -> np.ndarray:
    """The upper bound for `side` 1, and the lower for -1."""
    estimate, influence, share, floor, ceiling = statistics
    n_clusters = np.count_nonzero(share, axis=0)
    unseen_share = _dot(share, share)  # of a cluster as large as the one that a typical item is in
    n_effective = 1 / unseen_share
    # A cluster far larger than the rest pulls the estimate to itself, which hides its own deviation.
    influence = influence * np.sqrt(np.maximum((1 - 1 / n_clusters) / (1 - share), 1))
    squares = influence * influence
    farthest = np.sqrt(squares.max(axis=0))
    n_carrying = np.nan_to_num(squares.sum(axis=0) ** 2 / _dot(squares, squares))
    count = np.minimum(1, _FADE / n_carrying)

    end = ceiling if side > 0 else floor
    count *= np.where(np.isfinite(end), 1, np.minimum(1, np.sqrt(_REACH_CLUSTERS / n_effective)))
    unseen = np.where(np.isfinite(end), (end - estimate) * unseen_share, side * _REACH * farthest)
    total = 1 + count * unseen_share
    shift = count * unseen / total
    seen, unseen = influence - share * shift, unseen - unseen_share * shift
    squares = seen * seen
    # The moments of a mean with Dirichlet weights.
    n = n_effective + count
    variance = (squares.sum(axis=0) + count * unseen**2) / total**2 * n / (n + 1)
    third_moment = 2 * (_dot(squares, seen) + count * unseen**3) / total**3 * n**2 / ((n + 1) * (n + 2))
    skewness = np.nan_to_num(third_moment / variance**1.5, posinf=0, neginf=0)

    level, is_bounded = (1 + confidence) / 2, np.isfinite(ceiling)
    quantile = _skewed(side * ndtri(level), skewness)
    # With no ends to the scale, the spread itself is all that limits the unseen cluster, and it is estimated.
    quantile *= np.where(is_bounded, 1, stdtrit(np.maximum(n_effective - 1, 1), level) / ndtri(level))
    bound = np.clip(estimate + shift + quantile * np.sqrt(variance), floor, ceiling)
    bound = np.maximum(bound, estimate) if side > 0 else np.minimum(bound, estimate)
    shows_spread = farthest > TIE * np.maximum(1, np.abs(estimate))
    return np.where(np.where(is_bounded, n_clusters > 1, shows_spread & (n_clusters >= MIN_CLUSTERS)), bound, np.nan)


def _skewed(z: float, skewness: np.ndarray) -> np.ndarray:
    """The standardised gamma quantile that matches a normal one (Wilson and Hilferty), multiplied out."""
    k = np.clip(skewness, -3, 3) / 6
    return np.asarray((z - k) * (1 + k * (z - k) + (k * (z - k)) ** 2 / 3))


def gain_bounds(score: Linearised, control: Linearised, confidence: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Bounds of (score - control) / (1 - control), and for each gain without any, the reason.

    The gain is 1 - r, where r is the ratio of the two shortfalls from 1. As in Fieller's method, the interval holds
    each r for which the interval of r (1 - control) - (1 - score) holds 0. So it excludes 0 just when that of the
    plain difference does.
    """
    n_clusters = np.minimum(np.count_nonzero(score.share, axis=0), np.count_nonzero(control.share, axis=0))
    least_room = 1 - _bound(control, 1, confidence)
    has_room = least_room > np.maximum(_LEAST_ROOM * (1 - control.estimate), TIE)
    given = np.flatnonzero(has_room & (n_clusters >= MIN_CLUSTERS_FOR_GAIN))
    gains = np.full((2, len(n_clusters)), np.nan)
    for row, side in enumerate((-1, 1)):
        for column in given[:, None]:
            gains[row, column] = 1 - _shortfall_ratio(score.take(column), control.take(column), side, confidence)
    is_missing = np.isnan(gains).any(axis=0)
    gains[:, is_missing] = np.nan
    reasons = np.where(
        n_clusters < MIN_CLUSTERS_FOR_GAIN,
        f"fewer than {MIN_CLUSTERS_FOR_GAIN} clusters",
        "the control may leave no room to gain",
    )
    return gains[0], gains[1], np.where(is_missing & (n_clusters > 0), reasons, "")


def _shortfall_ratio(score: Linearised, control: Linearised, side: int, confidence: float) -> float:
    """For one statistic, the r at which one bound of r (1 - control) - (1 - score) crosses 0; NaN if it never does."""
    from scipy.optimize import brentq  # slow to import, and only scenes have gains

    @cache
    def bound(weight: float) -> float:
        contrast = difference(_shortfall(control, weight), _shortfall(score, 1 - weight))
        return float(_bound(contrast, side, confidence)[0])

    if bound(_SEARCHED[0]) > 0:
        return 0.0
    if not bound(_SEARCHED[0]) <= 0 < bound(_SEARCHED[1]):
        return np.nan
    weight = float(brentq(bound, *_SEARCHED, xtol=1e-6))
    return weight / (1 - weight)


def _shortfall(statistics: Linearised, weight: float) -> Linearised:
    estimate, influence, share, floor, ceiling = statistics
    return Linearised(weight * (1 - estimate), -weight * influence, share, weight * (1 - ceiling), weight * (1 - floor))
