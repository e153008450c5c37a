"""How far several judges agree on an order of systems."""

from itertools import combinations

import numpy as np
import pandas as pd


def rank_agreement(scores: pd.DataFrame) -> pd.DataFrame:
    """Compare every two columns of a table that has a row per system and a column per judge.

    Returns ``judge_a``, ``judge_b``, Kendall's ``tau`` (tau-b; NaN with fewer than two systems or no spread),
    ``same_rank``, the number of systems that both put in the same place, and ``n_systems``.
    """
    from scipy.stats import kendalltau

    rows = []
    for a, b in combinations(scores.columns, 2):
        ranks = scores[[a, b]].dropna().round(12).rank(method="min", ascending=False)
        tau = kendalltau(ranks[a], ranks[b]).statistic if ranks.nunique().min() > 1 else np.nan
        rows.append((a, b, tau, int((ranks[a] == ranks[b]).sum()), len(ranks)))
    return pd.DataFrame(rows, columns=["judge_a", "judge_b", "tau", "same_rank", "n_systems"])
