"""The swap test of Lin et al. (2026): a metric that measures listening falls when the answer is about another clip."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from mixlab.io.errors import InputError, warn
from mixlab.open.pairing import Answers, as_answers
from mixlab.stats.bootstrap import Bootstrap
from mixlab.stats.sensitivity import sensitivity


def swap_test(
    answers: Answers, score: Callable[[pd.DataFrame], pd.DataFrame], *, bootstrap: Bootstrap | None = None
) -> pd.DataFrame:
    """Score each reference against its own reply, and against the reply that another clip got to the same question.

    That reply is what the model would have said had the audio been swapped, so no model is run again.

    Parameters
    ----------
    answers : path-like or DataFrame
        As for `read_answers`, or its result. With a ``question`` column, replies move only among rows of one
        question, and a question asked of a single clip is left out.
    score : callable
        Any function from such a table to a score table, such as `score_captions` or `score_labels`.
    bootstrap : Bootstrap, optional
        Interval settings. Its seed also decides the swaps.

    Returns
    -------
    DataFrame
        A row per system, condition and metric, as from `sensitivity`: ``baseline`` is the score with the right clip.
        A ``drop`` near 0 means that the metric, or the model, cannot tell clips apart.
    """
    answers, bootstrap = as_answers(answers), bootstrap or Bootstrap()
    tables, n_alone = [], 0
    for condition, own in answers.groupby("condition", sort=False):
        own = own.sort_values(["system", "id"], kind="stable").reset_index(drop=True)
        donor = np.full(len(own), -1)
        for _, rows in own.groupby("system"):
            rng = np.random.default_rng(bootstrap.seed)  # every system gets the same swaps
            for _, asked in rows.groupby("question", dropna=False):
                donor[asked.index] = _donors(asked["clip"], rng)
        kept, n_alone = own[donor >= 0], n_alone + int((donor < 0).sum())
        if kept.empty:
            raise InputError("the swap test needs a question that was asked of two clips, or no question column")
        swapped = kept.assign(condition="swapped", reply=own["reply"].to_numpy()[donor[donor >= 0]])
        scores = score(pd.concat([kept.assign(condition="right"), swapped], ignore_index=True))
        scores = scores[~scores["metric"].isin(["unparsed", "judge_failed"])]
        tables.append(sensitivity(scores, baseline="right", bootstrap=bootstrap).assign(condition=condition))
    if n_alone:
        warn(f"{n_alone} of {len(answers)} replies are to questions asked of one clip only, and are left out")
    return pd.concat(tables, ignore_index=True)


def _donors(clips: pd.Series, rng: np.random.Generator) -> np.ndarray:
    """For each row, a row of the next clip in a random cycle; -1 if there is no other clip."""
    if clips.nunique() < 2:
        return np.full(len(clips), -1)
    members = list(clips.groupby(clips.to_numpy()).indices.values())
    cycle, donor = rng.permutation(len(members)), np.empty(len(clips), dtype=int)
    for taker, giver in zip(cycle, np.roll(cycle, 1), strict=True):
        donor[members[taker]] = clips.index[np.resize(members[giver], len(members[taker]))]
    return donor
