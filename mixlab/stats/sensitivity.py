"""Does a grader's score fall when the answer is made worse?"""

import numpy as np
import pandas as pd

from mixlab.io.errors import InputError
from mixlab.stats.bootstrap import Bootstrap
from mixlab.stats.comparisons import compare
from mixlab.stats.summary import ScoreTables, as_score_table, summarize

_TIE = 1e-6  # embeddings are float32


def sensitivity(scores: ScoreTables, *, baseline: str = "faithful", bootstrap: Bootstrap | None = None) -> pd.DataFrame:
    """Compare each condition of a score table with the baseline condition, on the items that both have.

    Parameters
    ----------
    scores : DataFrame
        A score table in which each item appears under the baseline and under some flawed conditions.
    baseline : str
        The condition of the sound answers.
    bootstrap : Bootstrap, optional
        Interval settings.

    Returns
    -------
    DataFrame
        A row per system, condition and metric: the ``baseline`` and the flawed ``score``, their ``drop`` with
        ``low``, ``high`` and two-sided ``p``, and ``noticed``, the share of items on which the flawed answer scores
        lower, with ``noticed_low`` and ``noticed_high``. Ties count half, so a blind grader gets 0.5.
    """
    scores = as_score_table(scores)
    keys = ["system", "metric", "item", "cluster"]
    items = scores.groupby([*keys, "condition"], sort=False, observed=True)[["numerator", "denominator"]].sum()
    items = items.reset_index().astype({"condition": str})
    is_sound = items["condition"] == baseline
    pairs = items[~is_sound].merge(items[is_sound].drop(columns="condition"), on=keys, suffixes=("", "_sound"))
    if pairs.empty:
        raise InputError(f"no item is scored both under the condition {baseline!r} and under another")
    # An item that only one side could score, such as one on which a judge failed, is no pair.
    is_pair = ((pairs["denominator"] > 0) & (pairs["denominator_sound"] > 0)).astype(float)
    flawed = pairs.assign(numerator=pairs["numerator"] * is_pair, denominator=pairs["denominator"] * is_pair)
    sound = pairs.assign(numerator=pairs["numerator_sound"] * is_pair, denominator=pairs["denominator_sound"] * is_pair)
    sides = pd.concat([sound.assign(side="sound"), flawed.assign(side="flawed")])
    table = compare(sides, between="side", bootstrap=bootstrap).drop(columns=["a", "b", "standard_error", "p_holm"])
    gap = (sound["numerator"] / sound["denominator"] - flawed["numerator"] / flawed["denominator"]).fillna(0)
    wins = is_pair * np.where(gap.abs() < _TIE, 0.5, gap > 0)
    noticed = summarize(pairs.assign(numerator=wins, denominator=is_pair), bootstrap=bootstrap)
    names = {"score": "noticed", "low": "noticed_low", "high": "noticed_high", "denominator": "n"}
    table = table.rename(columns={"score_a": "baseline", "score_b": "score", "difference": "drop"})
    return table.merge(noticed[["system", "condition", "metric", *names]].rename(columns=names))
