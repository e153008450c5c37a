"""A system's score beside that of the best deaf system: one that answers without the audio.

Each family builds its own *candidates*, a score table whose ``system`` is a deaf system's plain name and whose
``fitted`` says whether it has seen the benchmark's other answers. This module chooses among them.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import stdtrit

from mixlab.io.errors import InputError
from mixlab.stats.bootstrap import Bootstrap, ratio
from mixlab.stats.classes import MEASURES
from mixlab.stats.summary import group_codes, key_columns

LOWER_IS_BETTER = frozenset({"wer", "cer", "error_rate", "error", "mae", "mse", "rmse"})
# These describe the replies or the benchmark, not how good an answer is, so they get no deaf score.
BOOKKEEPING = frozenset({"unparsed", "chance", "above_chance", "instruction_following", "consistency", "judge_failed"})
N_FOLDS = 5

_NO_DEAF_SCORE: dict[str, Any] = {
    "deaf": np.nan,
    "deaf_low": np.nan,
    "deaf_high": np.nan,
    "deaf_system": "",
    "deaf_fitted": False,
    "deaf_unfitted": np.nan,
    "deaf_unfitted_system": "",
    "above_deaf": np.nan,
    "above_deaf_low": np.nan,
    "above_deaf_high": np.nan,
    "beats_deaf": False,
}
DEAF_COLUMNS = list(_NO_DEAF_SCORE)
_TIE = 1e-9


class _Sums(NamedTuple):
    """Numerators and denominators, with a row per cluster and a column per system."""

    numerators: np.ndarray
    denominators: np.ndarray

    @property
    def scores(self) -> np.ndarray:
        return ratio(self.numerators.sum(axis=0), self.denominators.sum(axis=0))

    @property
    def extremes(self) -> np.ndarray:
        """The lowest and the highest score of any cluster, shaped (2, systems)."""
        values = ratio(self.numerators, self.denominators)
        return np.array([np.nanmin(values, axis=0), np.nanmax(values, axis=0)])

    @property
    def influence(self) -> np.ndarray:
        """How far each cluster moves each score, to first order. The squares sum to the score's variance."""
        return np.asarray((self.numerators - self.scores * self.denominators) / self.denominators.sum(axis=0))


def fold_numbers(groups: Sequence[Any] | pd.Series | np.ndarray, seed: int) -> np.ndarray:
    """Deal groups evenly into `N_FOLDS` folds, and return each row's fold. Row order plays no part."""
    codes, names = pd.factorize(pd.Series(list(groups), dtype=object).astype(str), sort=True)
    return np.asarray(np.random.default_rng(seed).permutation(len(names))[codes] % N_FOLDS)


def against_deaf(
    scores: pd.DataFrame, candidates: pd.DataFrame, by: str | Sequence[str] = (), *, bootstrap: Bootstrap | None = None
) -> pd.DataFrame:
    """Put the best deaf system beside each score, on the items that the system was scored on.

    Parameters
    ----------
    scores : DataFrame
        A score table of real systems.
    candidates : DataFrame
        A score table of deaf systems on the same items, with a boolean column ``fitted``. One that is marked
        ``in_sample`` was fitted with the items that it is scored on: it widens the intervals, and is never named.
    by : str or sequence of str
        Grouping columns. Where `candidates` lacks one, an item is in the groups that it has in `scores`.
    bootstrap : Bootstrap, optional
        Its confidence sets the intervals and its seed the folds. With no resamples there are no intervals.

    Returns
    -------
    DataFrame
        A row per system, condition, group and metric, bookkeeping metrics apart: ``deaf``, the score of
        ``deaf_system``, and whether that is ``deaf_fitted``; ``deaf_unfitted``, the score of
        ``deaf_unfitted_system``; ``above_deaf``, which is positive where the system is the better one, also for an
        error rate; and ``beats_deaf``. ``deaf`` and ``above_deaf`` have ``_low`` and ``_high``. Where no candidate
        has the metric, numbers are NaN, names are empty and ``beats_deaf`` is false.

    Notes
    -----
    A candidate is chosen five times, each time without one fold of the clusters. If the choices agree, its score is
    the out-of-fold score. If they differ, the out-of-fold score tends to lie below that of every choice, because a
    choice that wins elsewhere loses in the fold. The weakest choice is then reported, with its own score, unless
    the first unfitted candidate, such as a uniform guess, does as well.

    To beat the deaf score a system must beat every candidate in a paired test, so one that is no better than some
    candidate does so in at most 2.5% of runs (an intersection-union test; Berger, 1982).
    """
    bootstrap = bootstrap or Bootstrap()
    keys = key_columns(scores, by)
    for table, needed in ((scores, ["item", "metric"]), (candidates, ["system", "item", "metric", "fitted"])):
        if absent := [name for name in needed if name not in table]:
            raise InputError(f"a deaf score needs the column {absent[0]!r}; the table has {', '.join(map(str, table))}")
    run_keys = [name for name in keys if name in ("system", "condition")]
    group_keys = [name for name in keys if name not in run_keys]

    item_codes, items = pd.factorize(scores["item"])
    clusters = scores["cluster"].to_numpy()[np.unique(item_codes, return_index=True)[1]]
    cluster_of_item = pd.factorize(pd.Series(clusters, dtype=object).astype(str), sort=True)[0]
    run_codes, runs = group_codes(scores, run_keys)
    candidates = _with_groups(candidates, scores, group_keys)
    candidate_items, distinct = pd.factorize(candidates["item"])
    positions = pd.Index(list(items)).get_indexer(pd.Index(list(distinct)))[candidate_items]
    candidates = candidates.assign(item=positions)[positions >= 0]
    candidates = candidates.assign(in_sample=candidates.get("in_sample", False))
    candidate_codes, systems = group_codes(candidates, ["system", "fitted", "in_sample"])
    is_shared = np.zeros((len(items), len(runs)), dtype=bool)
    is_shared[item_codes, run_codes] = True
    is_shared &= np.isin(np.arange(len(items)), candidates["item"])[:, None]

    scores = scores.assign(item=item_codes, column=run_codes)[~scores["metric"].isin(BOOKKEEPING).to_numpy()]
    columns = [*group_keys, "item", "column", "numerator", "denominator"]
    stacked = pd.concat([scores[columns], candidates.assign(column=len(runs) + candidate_codes)[columns]])
    run_labels, rows = runs.to_dict("records") or [{}], []
    for label, group in stacked.groupby(group_keys, sort=False, observed=True, dropna=False):
        labels = dict(zip(group_keys, label, strict=True))
        present, item_sums, has_row = _item_sums(group, len(runs) + len(systems))
        is_scored = is_shared[present]
        if not str(labels["metric"]).endswith(MEASURES):  # there an empty denominator is a result, not a failure
            is_scored &= ~(has_row & (item_sums.denominators == 0))[:, : len(runs)]
        for run in np.flatnonzero(has_row[:, : len(runs)].any(axis=0)):
            kept = np.flatnonzero(is_scored[:, run])
            sums = _cluster_sums(item_sums, kept, [run, *range(len(runs), has_row.shape[1])], cluster_of_item[present])
            rows.append(run_labels[run] | labels | _compare(sums, systems, labels["metric"], bootstrap) | {"run": run})
    return pd.DataFrame(sorted(rows, key=lambda row: row["run"]), columns=[*keys, *DEAF_COLUMNS])


def _with_groups(candidates: pd.DataFrame, scores: pd.DataFrame, group_keys: list[str]) -> pd.DataFrame:
    if lacking := [name for name in group_keys if name not in candidates]:
        return candidates.merge(scores[["item", *lacking]].drop_duplicates(), on="item")
    return candidates


def _item_sums(rows: pd.DataFrame, n_columns: int) -> tuple[np.ndarray, _Sums, np.ndarray]:
    """The items that have rows, their sums with a row per item, and which cells have a row at all."""
    present, position = np.unique(rows["item"], return_inverse=True)
    cells = position * n_columns + rows["column"].to_numpy()
    numerators, denominators, counts = (
        np.bincount(cells, weights, len(present) * n_columns).reshape(-1, n_columns)
        for weights in (rows["numerator"].to_numpy(float), rows["denominator"].to_numpy(float), None)
    )
    return present, _Sums(numerators, denominators), counts > 0


def _cluster_sums(item_sums: _Sums, kept: np.ndarray, columns: list[int], clusters: np.ndarray) -> _Sums:
    names, position = np.unique(clusters[kept], return_inverse=True)
    members = sparse.csr_array((np.ones(len(kept)), (position, kept)), shape=(len(names), len(clusters)))
    numerators, denominators = (members @ values[:, columns] for values in item_sums)
    is_used = denominators.any(axis=1)
    return _Sums(numerators[is_used], denominators[is_used])


def _compare(sums: _Sums, systems: pd.DataFrame, metric: str, bootstrap: Bootstrap) -> dict[str, Any]:
    """One row of `against_deaf`, from sums whose first column is the real system's and the rest the candidates'."""
    usable = np.flatnonzero(sums.denominators[:, 1:].any(axis=0))
    is_held_out = ~systems["in_sample"].to_numpy(dtype=bool)[usable]
    if not is_held_out.any():
        return _NO_DEAF_SCORE
    sign = -1 if metric in LOWER_IS_BETTER else 1  # from here on, more is better
    system = _Sums(sign * sums.numerators[:, :1], sums.denominators[:, :1])
    deaf = _Sums(sign * sums.numerators[:, 1 + usable], sums.denominators[:, 1 + usable])
    names, is_fitted = systems["system"].to_numpy()[usable], systems["fitted"].to_numpy(dtype=bool)[usable]
    scores = deaf.scores
    without_folds = _scores_without_folds(deaf, bootstrap.seed)
    row = dict(_NO_DEAF_SCORE)
    best = _choose(without_folds, scores, np.flatnonzero(is_held_out))
    if not is_fitted.all():
        unfitted, plainest = _choose(without_folds, scores, np.flatnonzero(~is_fitted)), int(is_fitted.argmin())
        if scores[plainest] >= scores[unfitted] - _TIE:  # no choice should end below the guess that needs none
            unfitted = plainest
        row |= {"deaf_unfitted": sign * scores[unfitted] + 0.0, "deaf_unfitted_system": names[unfitted]}
        if scores[unfitted] >= scores[best] - _TIE:
            best = unfitted
    row |= {"deaf": sign * scores[best] + 0.0, "deaf_system": names[best], "deaf_fitted": bool(is_fitted[best])}
    row["above_deaf"] = system.scores[0] - scores[best]
    if not bootstrap.resamples or len(deaf.numerators) < 2:
        return row

    least, most = deaf.extremes
    is_share = sign == 1 and least.min() >= 0 and most.max() <= 1
    # A share that has been 0 or 1 throughout may yet turn out otherwise. A uniform guess's credit is exact.
    spans = np.where(is_share & ((most == 0) | (least == 1)), 1.0, most - least)
    low, high = _bounds_of_maximum(scores, deaf.influence, spans, best, bootstrap.confidence)
    low, high = np.clip([low, high], 0, 1) if is_share else sorted([sign * low, sign * high])
    row |= {"deaf_low": low, "deaf_high": high}
    if system.denominators.any():
        spans = np.maximum(most - least, np.ptp(system.extremes) or 1.0)
        leads, influence = scores - system.scores, deaf.influence - system.influence
        low, high = _bounds_of_maximum(leads, influence, spans, best, bootstrap.confidence)
        low, high = np.clip([low, high], -1, 1) if is_share and 0 <= system.scores[0] <= 1 else (low, high)
        row |= {"above_deaf_low": -high, "above_deaf_high": -low, "beats_deaf": bool(high < 0)}
    return row


def _scores_without_folds(deaf: _Sums, seed: int) -> np.ndarray:
    """Each candidate's score with each fold left out, shaped (folds, candidates)."""
    n_clusters = len(deaf.numerators)
    if n_clusters < 2:
        return deaf.scores[None]
    folds = np.random.default_rng(seed).permutation(n_clusters) % N_FOLDS
    training = folds != np.arange(min(N_FOLDS, n_clusters))[:, None]
    return np.nan_to_num(ratio(training @ deaf.numerators, training @ deaf.denominators), nan=-np.inf)


def _choose(without_folds: np.ndarray, scores: np.ndarray, among: np.ndarray) -> int:
    """The weakest of the folds' choices. A tie within a fold goes to the candidate that is better on all clusters."""
    among = among[np.argsort(-scores[among].round(9), kind="stable")]
    contest = without_folds[:, among]
    choices = (contest >= contest.max(axis=1, keepdims=True) - _TIE).argmax(axis=1)
    return int(among[choices.max()])


def _bounds_of_maximum(
    estimates: np.ndarray, influence: np.ndarray, spans: np.ndarray, chosen: int, confidence: float
) -> tuple[float, float]:
    """An interval for the largest of several true values.

    The upper bound holds if that of the truly largest does. The lower one must hold for every close rival at once,
    so it is a Bonferroni bound. Two made-up clusters, `spans` away on either side, keep a sample with little or no
    spread from looking certain, as in Bonett and Price (2012).
    """
    n_clusters = len(influence)
    errors = np.sqrt(np.sum(influence**2, axis=0) * n_clusters / (n_clusters - 1) + 2 * (spans / n_clusters) ** 2)
    tail = (1 - confidence) / 2
    margins = stdtrit(n_clusters - 1, 1 - tail) * errors
    n_rivals = np.count_nonzero(estimates + margins >= np.max(estimates - margins))
    low = np.max(estimates - stdtrit(n_clusters - 1, 1 - tail / n_rivals) * errors)
    return float(min(low, estimates[chosen])), float(np.max(estimates + margins))
