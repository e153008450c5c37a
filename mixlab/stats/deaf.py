"""A system's score beside that of the best deaf system: one that answers without the audio.

Each family builds its own *candidates*, a score table whose ``system`` is a deaf system's plain name and whose
``fitted`` says whether it has seen the benchmark's other answers. This module chooses among them.
"""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from mixlab.io.errors import InputError
from mixlab.stats import covering
from mixlab.stats.bootstrap import Bootstrap, intervals, ratios
from mixlab.stats.classes import MEASURES
from mixlab.stats.summary import first_places, group_codes, key_columns

LOWER_IS_BETTER = frozenset({"wer", "cer", "error_rate", "error", "mae", "mse", "rmse", "tolerant_wer"})
# These describe the replies or the benchmark, not how good an answer is, so they get no deaf score.
BOOKKEEPING = frozenset(
    {"unparsed", "chance", "above_chance", "instruction_following", "consistency", "judge_failed", "accuracy_by_rules"}
)
N_FOLDS = 5
FITTED_NOTE = "A fitted deaf system hears nothing, but has seen the benchmark's other answers, which a model has not."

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
GAIN_COLUMNS = ["gain", "gain_low", "gain_high", "gain_no_interval"]
_MARKS = ("fitted", "refitted", "in_sample")
_TIE = 1e-9
_EXACT_CLUSTERS = 10


class _Sums(NamedTuple):
    """Numerators and denominators, with a row per cluster or item and a column per system."""

    numerators: np.ndarray
    denominators: np.ndarray


def fold_numbers(groups: Sequence[Any] | pd.Series | np.ndarray, seed: int) -> np.ndarray:
    """Deal groups evenly into `N_FOLDS` folds, and return each row's fold. Row order plays no part."""
    codes, names = pd.factorize(pd.Series(list(groups), dtype=object).astype(str), sort=True)
    return np.asarray(np.random.default_rng(seed).permutation(len(names))[codes] % N_FOLDS)


def against_deaf(
    scores: pd.DataFrame,
    candidates: pd.DataFrame,
    by: str | Sequence[str] = (),
    *,
    bootstrap: Bootstrap | None = None,
    with_gain: bool = False,
) -> pd.DataFrame:
    """Put the best deaf system beside each score, on the items that the system was scored on.

    Parameters
    ----------
    scores : DataFrame
        A score table of real systems.
    candidates : DataFrame
        A score table of deaf systems on the same items, with a boolean column ``fitted``. Two more are optional.
        One marked ``refitted`` answers each fold from the others' answers, so its items are not independent, and its
        variance is doubled. One marked ``in_sample`` was fitted with the items that it is scored on: it widens the
        intervals, and is never named.
    by : str or sequence of str
        Grouping columns. Where `candidates` lacks one, an item is in the groups that it has in `scores`.
    bootstrap : Bootstrap, optional
        Its confidence sets the intervals and its seed the folds. With no resamples there are no intervals.
    with_gain : bool
        For scores whose best is 1, add `GAIN_COLUMNS`: the share of the way from the deaf score to 1.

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
    choice that wins elsewhere loses in the fold. The second weakest of the five choices is then reported, with its
    own score, unless the first unfitted candidate, such as a uniform guess, does as well. So one fold alone cannot
    overrule the other four.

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
    clusters = scores["cluster"].iloc[first_places(item_codes)].to_numpy()
    cluster_of_item = pd.factorize(pd.Series(clusters, dtype=object).astype(str), sort=True)[0]
    run_codes, runs = group_codes(scores, run_keys)
    candidates = _with_groups(candidates, scores, group_keys)
    candidate_items, distinct = pd.factorize(candidates["item"])
    positions = pd.Index(list(items)).get_indexer(pd.Index(list(distinct)))[candidate_items]
    candidates = candidates.assign(item=positions)[positions >= 0]
    marks = {name: candidates[name].eq(True) if name in candidates else False for name in _MARKS}
    candidate_codes, systems = group_codes(candidates.assign(**marks), ["system", *_MARKS])
    is_shared = np.zeros((len(items), len(runs)), dtype=bool)
    is_shared[item_codes, run_codes] = True
    is_shared &= np.bincount(candidates["item"], minlength=len(items))[:, None] > 0

    scores = scores.assign(item=item_codes, column=run_codes)[~scores["metric"].isin(BOOKKEEPING).to_numpy()]
    columns = ["item", "column", "numerator", "denominator"]
    stacked = pd.concat([scores[columns], candidates.assign(column=len(runs) + candidate_codes)[columns]])
    # Stacking the labels themselves would turn two sets of categories into a million strings.
    (of_scores, first), (of_candidates, second) = (group_codes(table, group_keys) for table in (scores, candidates))
    joint, groups = group_codes(pd.concat([first, second]), group_keys)
    grouped = stacked.groupby(joint[np.concatenate([of_scores, len(first) + of_candidates])])
    run_labels, rows = runs.to_dict("records") or [{}], []
    for labels, (_, group) in zip(groups.to_dict("records"), grouped, strict=True):
        present, item_sums, has_row = _item_sums(group, len(runs) + len(systems))
        is_scored = is_shared[present]
        if not str(labels["metric"]).endswith(MEASURES):  # there an empty denominator is a result, not a failure
            is_scored &= ~(has_row & (item_sums.denominators == 0))[:, : len(runs)]
        for run in np.flatnonzero(has_row[:, : len(runs)].any(axis=0)):
            kept = np.flatnonzero(is_scored[:, run])
            columns_of_run = [int(run), *range(len(runs), has_row.shape[1])]
            sums = _cluster_sums(item_sums, kept, columns_of_run, cluster_of_item[present])
            compared = _compare(sums, systems, labels["metric"], bootstrap, with_gain)
            rows.append(run_labels[run] | labels | compared | {"run": run})
    columns = [*keys, *DEAF_COLUMNS, *(GAIN_COLUMNS if with_gain else ())]
    return pd.DataFrame(sorted(rows, key=lambda row: row["run"]), columns=columns)


def _with_groups(candidates: pd.DataFrame, scores: pd.DataFrame, group_keys: list[str]) -> pd.DataFrame:
    if lacking := [name for name in group_keys if name not in candidates]:
        return candidates.merge(scores[["item", *lacking]].drop_duplicates(), on="item")
    return candidates


def _item_sums(rows: pd.DataFrame, n_columns: int) -> tuple[np.ndarray, _Sums, np.ndarray]:
    """The items that have rows, their sums with a row per item, and which cells have a row at all."""
    position, present = pd.factorize(rows["item"].to_numpy(), sort=True)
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


def _compare(sums: _Sums, systems: pd.DataFrame, metric: str, bootstrap: Bootstrap, with_gain: bool) -> dict[str, Any]:
    """One row of `against_deaf`, from sums whose first column is the real system's and the rest the candidates'."""
    usable = np.flatnonzero(sums.denominators[:, 1:].any(axis=0))
    is_fitted, is_refitted, is_in_sample = systems[list(_MARKS)].to_numpy(dtype=bool)[usable].T
    if is_in_sample.all():
        return _NO_DEAF_SCORE
    names, sign = systems["system"].to_numpy()[usable], -1 if metric in LOWER_IS_BETTER else 1
    statistics = covering.linearise(*sums)
    system, deaf = statistics.take(np.zeros(len(usable), dtype=int)), statistics.take(1 + usable)
    merit = sign * deaf.estimate
    merit_without_folds = _without_folds(sign * sums.numerators, sums.denominators, bootstrap.seed)[:, 1 + usable]

    row = dict(_NO_DEAF_SCORE)
    best = _choose(merit_without_folds, merit, np.flatnonzero(~is_in_sample))
    if not is_fitted.all():
        unfitted, plainest = _choose(merit_without_folds, merit, np.flatnonzero(~is_fitted)), int(is_fitted.argmin())
        if merit[plainest] >= merit[unfitted] - _TIE:  # no choice should end below the guess that needs none
            unfitted = plainest
        if merit[unfitted] >= merit[best] - _TIE:
            best = unfitted
        row |= {"deaf_unfitted": deaf.estimate[unfitted], "deaf_unfitted_system": names[unfitted]}
    leads = covering.difference(system, deaf) if sign == 1 else covering.difference(deaf, system)
    row |= {"deaf": deaf.estimate[best], "deaf_system": names[best], "deaf_fitted": bool(is_fitted[best])}
    row["above_deaf"] = leads.estimate[best]
    if with_gain:
        row["gain"] = float(covering.ratio(leads.estimate[best], 1 - deaf.estimate[best]))
    if with_gain and bootstrap.resamples:
        # An answer fitted in sample errs the other way, so the interval spans both.
        spanned = np.array([best, *np.flatnonzero(is_in_sample & ((names == names[best]) | (merit > merit[best])))])
        if bootstrap.is_covering:
            lows, highs, reasons = covering.gain_bounds(system.take(spanned), deaf.take(spanned), bootstrap.confidence)
        else:
            paired = np.hstack([part[:, [0, *(1 + usable[spanned])]] for part in sums])
            (_, lows, highs), reasons = intervals(paired, _gains, bootstrap), np.array([""])
        row |= {"gain_low": lows.min(), "gain_high": highs.max(), "gain_no_interval": max(map(str, reasons))}
    if bootstrap.resamples:
        # Two items that each teach the other's answer are right or wrong together, which at worst doubles a variance.
        from_fitting = is_refitted * np.sum(deaf.influence**2, axis=0)
        deaf, leads = _with_more_variance(deaf, from_fitting), _with_more_variance(leads, from_fitting)
        row["deaf_low"], row["deaf_high"] = _bounds_of_extreme(deaf, sign, best, bootstrap.confidence)
        row["above_deaf_low"], row["above_deaf_high"] = _bounds_of_extreme(leads, -1, best, bootstrap.confidence)
        row["beats_deaf"] = bool(row["above_deaf_low"] > _TIE)
    return row


def _gains(sums: np.ndarray) -> np.ndarray:
    score, deaf = np.hsplit(ratios(sums), [1])
    return covering.ratio(score - deaf, 1 - deaf)


def _with_more_variance(statistics: covering.Linearised, variance: np.ndarray) -> covering.Linearised:
    increase = np.nan_to_num(covering.ratio(variance, np.sum(statistics.influence**2, axis=0)))
    return statistics._replace(influence=statistics.influence * np.sqrt(1 + increase))


def _without_folds(numerators: np.ndarray, denominators: np.ndarray, seed: int) -> np.ndarray:
    """Each column's score with each fold of the clusters left out, shaped (folds, columns)."""
    n_clusters = len(numerators)
    folds = np.random.default_rng(seed).permutation(n_clusters) % N_FOLDS
    training = folds != np.arange(min(N_FOLDS, n_clusters))[:, None] if n_clusters > 1 else np.ones((1, 1))
    return np.nan_to_num(covering.ratio(training @ numerators, training @ denominators), nan=-np.inf)


def _choose(merit_without_folds: np.ndarray, merit: np.ndarray, among: np.ndarray) -> int:
    """The weakest of the folds' choices but one. A tie within a fold goes to the better candidate on all clusters."""
    among = among[np.argsort(-merit[among].round(9), kind="stable")]
    contest = merit_without_folds[:, among]
    choices = (contest >= contest.max(axis=1, keepdims=True) - _TIE).argmax(axis=1)
    return int(among[np.sort(choices)[-2:][0]])


def _bounds_of_extreme(
    statistics: covering.Linearised, side: int, chosen: int, confidence: float
) -> tuple[float, float]:
    """Bounds of the largest (`side` 1) or the smallest (-1) of several true values, around the `chosen` estimate.

    The outer bound holds if that of the true extreme does. The inner one may come from any close rival, so those
    share its error rate.
    """
    bounds = side * _bounds(statistics, confidence)[::side]
    if np.isnan(bounds[:, chosen]).any():
        return np.nan, np.nan
    rivals = np.flatnonzero(bounds[1] >= np.nanmax(bounds[0]))
    if len(rivals) > 1:
        shared = 1 - (1 - confidence) / len(rivals)
        bounds[0] = np.nanmax(side * _bounds(statistics.take(rivals), shared)[::side][0])
    inner, outer = min(np.nanmax(bounds[0]), side * statistics.estimate[chosen]), np.nanmax(bounds[1])
    return (inner, outer) if side == 1 else (-outer, -inner)


def _bounds(statistics: covering.Linearised, confidence: float) -> np.ndarray:
    """Each statistic's bounds. One that is the same in many clusters, as an empty answer's error rate is, is exact."""
    bounds = np.array(covering.bounds(statistics, confidence))
    is_exact = np.isnan(bounds) & (np.count_nonzero(statistics.share, axis=0) >= _EXACT_CLUSTERS)
    return np.where(is_exact, statistics.estimate, bounds)


def with_deaf(
    summary: pd.DataFrame, scores: pd.DataFrame, candidates: pd.DataFrame, *, bootstrap: Bootstrap | None = None
) -> pd.DataFrame:
    """The result of `summarize_classes` with the columns of `against_deaf`, macro averages included."""
    keys = key_columns(scores, ())
    table = against_deaf(scores, candidates, bootstrap=bootstrap).assign(is_macro=False)
    if (summary["average"] == "macro").any():
        macro = against_deaf(_macro_values(scores), _macro_values(candidates), bootstrap=bootstrap)
        macro = macro.assign(deaf_low=macro["deaf_low"].clip(0, 1), deaf_high=macro["deaf_high"].clip(0, 1))
        table = pd.concat([table, macro.assign(is_macro=True)])
    merged = summary.assign(is_macro=summary["average"] == "macro").merge(table, "left", [*keys, "is_macro"])
    types = {name: bool for name, value in _NO_DEAF_SCORE.items() if value is False}
    return merged.drop(columns="is_macro").fillna(_NO_DEAF_SCORE).astype(types)


def _macro_values(scores: pd.DataFrame) -> pd.DataFrame:
    """A score table with a value per item whose mean is the macro average: that average plus the item's influence."""
    tables = []
    run_keys = [name for name in ("system", "condition", *_MARKS) if name in scores]
    for run, rows in scores.groupby(run_keys, sort=False, observed=True, dropna=False):
        item_codes, items = group_codes(rows, ["item", "cluster"])
        labelled = rows.assign(item=item_codes)[(rows["label"].astype(object).fillna("") != "").to_numpy()]
        labels, names = pd.factorize(labelled["label"])
        metrics = labelled.groupby("metric", sort=False, observed=True).indices
        numerators, denominators = labelled[["numerator", "denominator"]].to_numpy(dtype=float).T
        for metric, at in metrics.items():
            f1_rows = metrics.get(re.sub("(precision|recall)$", "f1", str(metric)), at)
            n_classes = len(np.unique(labels[f1_rows][denominators[f1_rows] > 0])) or 1
            hits, sizes = (np.bincount(labels[at], values[at], len(names)) for values in (numerators, denominators))
            class_scores = np.nan_to_num(covering.ratio(hits, sizes))
            residuals = numerators[at] - class_scores[labels[at]] * denominators[at]
            influence = np.nan_to_num(covering.ratio(residuals, sizes[labels[at]]))
            by_item = np.bincount(labelled["item"].to_numpy()[at], influence, len(items))
            values = (class_scores.sum() + len(items) * by_item) / n_classes
            labels_of_run = dict(zip(run_keys, run, strict=True))
            tables.append(items.assign(**labels_of_run, metric=metric, numerator=values, denominator=1.0))
    return pd.concat(tables, ignore_index=True)
