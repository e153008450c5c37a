"""How far judges agree: with each other on an order of systems, and with people on single items."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from mixlab.io.errors import InputError, require_choice, warn
from mixlab.stats.bootstrap import Bootstrap, intervals, ratio, ratios
from mixlab.stats.summary import explain_missing

MAX_CATEGORIES = 1_000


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


def grader_agreement(
    people: Any, grader: Any, *, level: str = "nominal", clusters: Any = None, bootstrap: Bootstrap | None = None
) -> pd.DataFrame:
    """How far a metric or a judge agrees with people's labels of the same items.

    Parameters
    ----------
    people, grader : Series or sequence
        A value for each item. Two Series are paired by their index, anything else by position.
        Items that either side lacks are left out, with a warning.
    level : {"nominal", "ordinal", "interval"}
        Categories give accuracy and Cohen's kappa; numbers on any two scales give Pearson's and Spearman's
        correlations; marks on one shared scale (ordinal) give all four.
    clusters : Series or sequence, optional
        What is resampled together, such as each item's clip. By default the item.
    bootstrap : Bootstrap, optional
        Interval settings. Spearman's resamples keep the ranks of the whole sample.

    Returns
    -------
    DataFrame
        A row per ``measure``: ``value``, ``low``, ``high``, ``n``, ``n_left_out`` and ``n_clusters``, and
        ``no_interval`` as in `summarize`. Checked against scikit-learn and SciPy.
    """
    require_choice("level", level, ("nominal", "ordinal", "interval"))
    columns = {"people": people, "grader": grader} | ({} if clusters is None else {"cluster": clusters})
    columns = {name: pd.Series(column) if isinstance(column, dict) else column for name, column in columns.items()}
    if not all(isinstance(column, pd.Series) for column in columns.values()):
        columns = {name: list(column) for name, column in columns.items()}
    try:
        given = pd.DataFrame(columns)
    except ValueError:
        raise InputError("people, grader and clusters need one value for each item, and no item twice") from None
    pairs = given.dropna().reset_index(drop=True)
    if pairs.empty:
        raise InputError("no item has both a person's label and the grader's")
    if len(pairs) < len(given):
        warn(f"{len(given) - len(pairs)} of {len(given)} items lack a value on one side, and are left out")
    cluster, bootstrap = pairs.get("cluster", pairs.index), bootstrap or Bootstrap()
    found = {} if level == "interval" else _accuracy_and_kappa(pairs, cluster, level, bootstrap)
    if level != "nominal":
        x, y = (pd.to_numeric(pairs[side], errors="coerce").astype(float) for side in ("people", "grader"))
        if not np.isfinite([x, y]).all():
            raise InputError(f"agreement at the {level} level needs finite numbers")
        found["pearson"] = correlation(x, y, cluster, bootstrap)
        found["spearman"] = correlation(x.rank(), y.rank(), cluster, bootstrap)
    table = pd.DataFrame(found, index=["value", "low", "high"]).T.rename_axis("measure").reset_index()
    table = table.assign(n=len(pairs), n_left_out=len(given) - len(pairs))
    return explain_missing(table.assign(n_clusters=len(set(cluster))), "value", bootstrap)


def _accuracy_and_kappa(pairs: pd.DataFrame, cluster: Any, level: str, bootstrap: Bootstrap) -> dict[str, Any]:
    codes, names = pd.factorize(np.concatenate([pairs[side].to_numpy(object) for side in ("people", "grader")]))
    first, second = np.split(codes, 2)
    if len(names) > MAX_CATEGORIES:
        raise InputError(f"more than {MAX_CATEGORIES:,} categories; for scores choose level='interval'")
    if not set(first) & set(second):
        cause = "the people and the grader share no category; spell them alike, or for scores use level='interval'"
        if level == "nominal" and min(len(set(first)), len(set(second))) > 1:
            raise InputError(cause)
        warn(cause)  # a constant side, or marks at two ends of one scale, can truly never agree
    row = pd.factorize(cluster, sort=True)[0]
    sums = np.zeros((row.max() + 1, 1 + 2 * len(names)))
    for column, weight in ((0, first == second), (1 + first, 1), (1 + len(names) + second, 1)):
        np.add.at(sums, (row, column), weight)

    def kappa(totals: np.ndarray) -> np.ndarray:
        one, other = np.hsplit(totals[:, 1:], 2)
        n = one.sum(axis=1)
        observed, expected = ratio(totals[:, 0], n), ratio((one * other).sum(axis=1), n**2)
        return ratio(observed - expected, 1 - expected)[:, None]

    counts = np.column_stack([sums[:, 0], sums[:, 1:].sum(axis=1) / 2])
    return {
        "accuracy": np.ravel(intervals(counts, ratios, bootstrap)),
        "kappa": np.ravel(intervals(sums, kappa, bootstrap)),
    }


def correlation(x: pd.Series, y: pd.Series, clusters: Any, bootstrap: Bootstrap) -> np.ndarray:
    """Pearson's r and its two bounds; NaN where a side is constant."""
    x, y = ((side - side.mean()) / side.std() if side.nunique() > 1 else 0 * side for side in (x, y))
    moments = pd.DataFrame({"n": 1.0, "x": x, "y": y, "xx": x * x, "yy": y * y, "xy": x * y})

    def pearson(sums: np.ndarray) -> np.ndarray:
        n, sx, sy, sxx, syy, sxy = sums.T
        spreads = np.round([n * sxx - sx**2, n * syy - sy**2], 9).clip(0)
        return ratio(n * sxy - sx * sy, np.sqrt(spreads.prod(axis=0)))[:, None].clip(-1, 1)

    return np.ravel(intervals(moments.groupby(clusters).sum().to_numpy(), pearson, bootstrap))
