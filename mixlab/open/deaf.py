"""Deaf systems for open answers. Each writes replies without the audio, and is scored like any other system.

A fitted one answers each fold of the recordings from the references of the other folds, so no reference is ever
scored against itself.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from mixlab.io.errors import hypothetically, require_choice
from mixlab.io.progress import progress
from mixlab.open.guesses import FITTED, FIXED, Guess, as_reply, mean_rating, typical_captions
from mixlab.open.pairing import Answers, as_answers
from mixlab.stats.bootstrap import ratio
from mixlab.stats.deaf import BOOKKEEPING, LOWER_IS_BETTER, N_FOLDS, fold_numbers

Scorer: TypeAlias = Callable[[pd.DataFrame], pd.DataFrame]

MAX_CONSTANTS = 24  # every key
SHORTLIST = 12  # references that are tried as the one reply to everything
SAMPLE = 60  # items on which they are tried
MAX_NAME_CHARS = 40

_CLOSED_TASKS = ("key", "labels", None)  # a few answers recur, and each is worth a try
_OPEN_TASKS = ("captions", None)
_SCORED_ALONE = ("key", "labels", "rankings")  # an item's score depends on its reference and reply alone


class _DeafSystem(NamedTuple):
    name: str
    replies: list[Any]
    fitted: bool


def deaf_systems(answers: Answers, score: Scorer, task: str | None = None, *, seed: int = 0) -> pd.DataFrame:
    """Score the deaf systems that suit a task, as candidates for `against_deaf`.

    Parameters
    ----------
    answers : path-like or DataFrame
        As for `read_answers`, or its result. With several systems or conditions, each item counts once.
    score : callable
        A function from such a table to a score table. It is called on replies that no model gave, so leave out a
        judge that costs money.
    task : str, optional
        A row of `TASKS`. Without one, the references of other clips are tried as replies.
    seed : int
        Decides the folds and the sample.

    Returns
    -------
    DataFrame
        A score table whose ``system`` names a deaf system, with ``fitted``.
    """
    if task is not None:
        require_choice("the task", task, tuple(name for name in FITTED if name))
    answers = as_answers(answers)
    items = answers.drop_duplicates("id").sort_values("id", key=lambda ids: ids.astype(str)).reset_index(drop=True)
    items = items.assign(system="deaf", condition="original")
    folds = fold_numbers(items["clip"], seed)
    with hypothetically():
        systems = [*_unfitted(items, task), *_constants(items, folds, task), *_cross_fitted(items, folds, task)]
        if task in _OPEN_TASKS:
            systems += _best_references(items, folds, score, seed)
        systems += _habits(answers, len(items))
        distinct: dict[str, _DeafSystem] = {}
        for system in systems:
            if all(system.name != other.name for other in distinct.values()):
                distinct.setdefault(repr(system.replies), system)
        tables = []
        for name, replies, fitted in progress(list(distinct.values()), "Deaf systems", unit="system"):
            scores = _scored(items.assign(reply=pd.Series(replies, dtype=object)), score, task)
            is_constant = replies.count(replies[0]) == len(replies)
            tables.append(scores.assign(system=name, fitted=fitted, refitted=fitted and not is_constant))
    candidates = pd.concat(tables, ignore_index=True)
    return candidates[~candidates["metric"].isin(BOOKKEEPING)].reset_index(drop=True)


def _scored(answers: pd.DataFrame, score: Scorer, task: str | None) -> pd.DataFrame:
    """The score table. Where that is safe, a pair of reference and reply that recurs is scored once."""
    if task not in _SCORED_ALONE:
        return score(answers)
    pairs = answers["reference"].map(repr) + answers["reply"].map(repr)
    first_id = answers["id"].groupby(pairs).transform("first")
    scores = score(answers[first_id == answers["id"]].reset_index(drop=True))
    twins = pd.DataFrame({"first_id": first_id, "item": answers["id"], "cluster": answers["clip"]})
    scores = scores.drop(columns="cluster").rename(columns={"item": "first_id"})
    return twins.merge(scores, on="first_id").drop(columns="first_id")


def _unfitted(items: pd.DataFrame, task: str | None) -> Iterator[_DeafSystem]:
    for name, reply in (FIXED.get(task, {}) | {"an empty answer": ""}).items():
        yield _DeafSystem(name, [reply] * len(items), fitted=False)
    if (
        task in ("captions", "labels", "tags", "rankings", "attributes", "short", None)
        and items["question"].fillna("").any()
    ):
        yield _DeafSystem("the prompt, repeated", list(items.get("prompt", items["question"]).fillna("")), fitted=False)


def _constants(items: pd.DataFrame, folds: np.ndarray, task: str | None) -> Iterator[_DeafSystem]:
    """One reply to everything: each short answer that is the reference in two folds, and so is known to every fold."""
    if task not in _CLOSED_TASKS:
        return
    texts = items["reference"].map(as_reply)
    spread = pd.Series(folds).groupby(texts).agg(["size", "nunique"])
    spread = spread[(spread["nunique"] > 1) & (spread.index.str.len() <= MAX_NAME_CHARS)]
    if spread["size"].sum() > len(items) / 2:
        for text in spread["size"].nlargest(MAX_CONSTANTS).index:
            yield _DeafSystem(f"always {text}", [text] * len(items), fitted=True)


def _cross_fitted(items: pd.DataFrame, folds: np.ndarray, task: str | None) -> Iterator[_DeafSystem]:
    if len(set(folds)) < 2:
        return
    guesses, references = dict(FITTED[task]), items["reference"].to_numpy()
    if task is None and pd.to_numeric(items["reference"].map(as_reply), errors="coerce").notna().all():
        guesses["the mean answer"] = mean_rating
    groupings = {"task": items.get("task"), "prompt": items.get("prompt", items["question"])}
    for name, guess in guesses.items():
        replies = _out_of_fold(guess, references, folds)
        yield _DeafSystem(name, replies, fitted=True)
        for kind, column in groupings.items():
            if column is not None and len(groups := items.groupby(column.fillna("")).indices) > 1:
                replies = list(replies)  # these stand where no other fold has the task or the prompt
                for rows in groups.values():
                    if len(set(folds[rows])) > 1:
                        for row, reply in zip(rows, _out_of_fold(guess, references[rows], folds[rows]), strict=True):
                            replies[row] = reply
                yield _DeafSystem(f"{name} for each {kind}", replies, fitted=True)


def _out_of_fold(guess: Guess, references: np.ndarray, folds: np.ndarray) -> list[Any]:
    reply_of = {fold: guess(list(references[folds != fold])) for fold in set(folds)}
    return [reply_of[fold] for fold in folds]


def _best_references(items: pd.DataFrame, folds: np.ndarray, score: Scorer, seed: int) -> Iterator[_DeafSystem]:
    """For each metric and fold, the reference that scores best on a sample, with both taken from the other folds."""
    if len(set(folds)) < 2:
        return
    references = items["reference"].to_numpy()
    shortlist = [
        (fold, text)
        for fold in sorted(set(folds))
        for text in typical_captions(list(references[folds == fold]))[: -(-SHORTLIST // N_FOLDS)]
    ]
    sample = np.sort(np.random.default_rng(seed).permutation(len(items))[:SAMPLE])
    fold_of_item = dict(zip(items["id"], folds, strict=True))
    trials = []
    for number, (_, text) in enumerate(shortlist):
        table = score(items.iloc[sample].assign(reply=text).reset_index(drop=True))
        trials.append(table.assign(number=number, fold=table["item"].map(fold_of_item)))
    tried = pd.concat(trials)
    source_fold = np.array([fold for fold, _ in shortlist])
    tried = tried[~tried["metric"].isin(BOOKKEEPING) & (tried["fold"] != source_fold[tried["number"]])]
    for metric, rows in tried.groupby("metric", sort=False, observed=True):
        reply_of = {}
        for fold in set(folds):
            unseen = rows[(rows["fold"] != fold) & (source_fold[rows["number"]] != fold)]
            sums = unseen.groupby("number")[["numerator", "denominator"]].sum()
            merit = ratio(*sums.to_numpy(dtype=float).T) * (-1 if metric in LOWER_IS_BETTER else 1)
            reply_of[fold] = "" if np.isnan(merit).all() else shortlist[sums.index[np.nanargmax(merit)]][1]
        yield _DeafSystem(f"another clip's reference, picked for {metric}", [reply_of[fold] for fold in folds], True)


def _habits(answers: pd.DataFrame, n_items: int) -> Iterator[_DeafSystem]:
    """A reply that a real system gives to most clips, given to all. So no constant system beats the deaf score."""
    for (system, _), replies in answers.groupby(["system", "condition"], sort=False)["reply"]:
        texts = replies.map(repr)
        counts = texts.value_counts()
        if counts.iloc[0] > max(len(replies) / 2, 1):
            habit = replies[texts == counts.index[0]].iloc[0]
            yield _DeafSystem(f"always the commonest reply of {system}", [habit] * n_items, fitted=True)
