"""How far a score drops when replies and references are paired wrongly: an interval, and a permutation test.

The evidence comes in independent blocks. A block is a square of cells, in which row r and column c hold the numerator
and the denominator of recording r's references against recording c's replies. The diagonal is the true pairing. For a
system that hears nothing, every other pairing within a block is as likely as that one.
"""

from collections.abc import Sequence
from itertools import permutations
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from mixlab.stats.bootstrap import ratio

PERMUTATIONS = 1_999
_TIE = 1e-12
_DRAWS_PER_BATCH = 1_000_000


class Drop(NamedTuple):
    """The score with the `right` pairing and the `wrong` ones, their difference, and the one-sided ``p``."""

    right: float
    wrong: float
    drop: float
    low: float
    high: float
    p: float


def pair_blocks(right: np.ndarray, wrong: np.ndarray) -> np.ndarray:
    """Blocks for a run on swapped audio, from sums shaped (units, 2). Permuting one exchanges its two sides."""
    return np.stack([np.stack([right, wrong], axis=1), np.stack([wrong, right], axis=1)], axis=1) / 2


def measure_drop(
    blocks: Sequence[np.ndarray], n_recordings: int, *, alpha: float, seed: int, unsampled: np.ndarray | None = None
) -> Drop:
    """Estimate the drop, with bounds that each err with probability `alpha`.

    Parameters
    ----------
    blocks : sequence of ndarray
        For each size k, an array shaped (blocks, k, k, 2) of numerators and denominators. Higher scores are better.
    n_recordings : int
        The recordings in all the blocks.
    alpha, seed
        The one-sided level, and the seed of the permutations.
    unsampled : ndarray, optional
        Where the blocks are a random sample, the sums of the right pairing in the others, shaped (units, 2). They say
        whether the sample happened to be easy, which narrows the interval (a regression estimator).
    """
    right = np.concatenate([np.trace(block, axis1=1, axis2=2) for block in blocks])
    others = [block.sum(axis=(1, 2)) - np.trace(block, axis1=1, axis2=2) for block in blocks]
    wrong = np.concatenate([sums / (block.shape[1] - 1) for sums, block in zip(others, blocks, strict=True)])
    right_score, wrong_score = _pooled(right), _pooled(wrong)
    n_blocks = len(right)
    if n_blocks < 2 or np.isnan(right_score - wrong_score):
        return Drop(right_score, wrong_score, right_score - wrong_score, np.nan, np.nan, np.nan)

    influence = _influence(right, right_score) - _influence(wrong, wrong_score)
    variance = influence.var(ddof=1) / n_blocks
    if unsampled is not None and len(unsampled) and n_blocks > 2:
        everything = np.concatenate([right, unsampled])
        ease = _influence(right, right_score)
        slope = float(np.clip(ratio(ease @ influence, ease @ ease), 0, 1)) if np.ptp(ease) > _TIE else 0.0
        luck = right_score - _pooled(everything)
        right_score, wrong_score = right_score - luck, wrong_score - (1 - slope) * luck
        known = slope**2 * _influence(everything, right_score).var(ddof=1) / len(everything)
        variance = (influence - slope * ease).var(ddof=2) / n_blocks + known

    # Differences that are all alike show no spread, yet an unseen recording may differ. So each bound allows for two
    # more: the lower as far off as any score seen, the upper by the whole scale.
    largest = min(1.0, float(np.nanmax(np.abs(ratio(*np.concatenate([right, wrong]).T)))))
    below, above = (
        _reach(variance, 2 * (size / n_recordings) ** 2, n_blocks, n_recordings, alpha) for size in (largest, 1.0)
    )
    drop = right_score - wrong_score
    p = _permutation_p(blocks, _pooled(right), seed)
    return Drop(right_score, wrong_score, drop, drop - below, drop + above, p)


def _reach(estimated: float, allowed: float, n_blocks: int, n_recordings: int, alpha: float) -> float:
    """How far a bound lies from the drop.

    Only the `estimated` variance costs degrees of freedom (Satterthwaite). They never exceed those of blocks of two.
    """
    variance = estimated + allowed
    freedom = min((n_blocks - 1) * (variance / max(estimated, _TIE)) ** 2, n_recordings // 2 - 1)
    return float(stdtrit(max(freedom, n_blocks - 1), 1 - alpha) * np.sqrt(variance))


def _pooled(sums: np.ndarray) -> float:
    return float(ratio(*sums.sum(axis=0)))


def _influence(sums: np.ndarray, score: float) -> np.ndarray:
    """What each block adds to a ratio of sums, to first order, scaled so that their mean is the ratio's error."""
    return np.asarray((sums[:, 0] - score * sums[:, 1]) / sums[:, 1].mean())


def _permutation_p(blocks: Sequence[np.ndarray], observed: float, seed: int) -> float:
    """The share of pairings that score as well as the true one, which counts among them."""
    rng = np.random.default_rng(seed)
    excess = np.zeros(PERMUTATIONS)  # a pairing scores as well if numerator - observed * denominator is 0 or more
    for block in blocks:
        size = block.shape[1]
        cells = block[..., 0] - observed * block[..., 1]
        outcomes = cells[:, np.arange(size), np.array(list(permutations(range(size))))].sum(axis=2)
        is_settled = np.ptp(outcomes, axis=1) <= _TIE
        excess += outcomes[is_settled, 0].sum()
        outcomes = outcomes[~is_settled]
        step = _DRAWS_PER_BATCH // PERMUTATIONS
        for start in range(0, len(outcomes), step):
            batch = outcomes[start : start + step]
            drawn = rng.integers(batch.shape[1], size=(len(batch), PERMUTATIONS))
            excess += np.take_along_axis(batch, drawn, axis=1).sum(axis=0)
    return float(1 + np.count_nonzero(excess >= -1e-9)) / (1 + PERMUTATIONS)
