"""A benchmark's own rule for open answers, and where it parts from mixlab's."""

from collections.abc import Callable
from typing import NamedTuple

import pandas as pd

from mixlab.questions.differences import beside, cause_table, item_values
from mixlab.running.benchmark import Scorer
from mixlab.stats.bootstrap import Bootstrap


class Official(NamedTuple):
    """How a benchmark's owners score a table from `read_answers`."""

    metric: str  # the main one
    score: Scorer
    causes: Callable[..., list[str]]  # the answers and the task's settings -> why each may be marked differently
    note: str
    is_pooled: bool = False  # an item has no score of its own, so `causes` is empty where both rules read alike


def with_tolerant(official: Scorer, ours: Scorer, metric: str, answers: pd.DataFrame) -> pd.DataFrame:
    """The official scores, and beside them those of `tolerant_only`."""
    return pd.concat([official(answers), tolerant_only(ours, metric, answers)], ignore_index=True)


def tolerant_only(ours: Scorer, metric: str, answers: pd.DataFrame) -> pd.DataFrame:
    """Our main metric as ``tolerant_METRIC``, and what we could not read. The verdict rests on these."""
    scores = ours(answers).astype({"metric": object})
    return scores[scores["metric"].isin([metric, "unparsed"])].replace({"metric": {metric: f"tolerant_{metric}"}})


def official_tables(
    rule: Official, answers: pd.DataFrame, ours: pd.DataFrame, causes: list[str], bootstrap: Bootstrap
) -> dict[str, pd.DataFrame]:
    """Both scores, and the replies that the two rules mark differently. `ours` is our score table of `answers`."""
    theirs = rule.score(answers)
    items = answers[["system", "id", "reply", "reference"]].assign(cause=causes)
    if rule.is_pooled:
        items = items[items["cause"] != ""]
    else:
        values = {
            name: item_values(scores, rule.metric, items) for name, scores in (("ours", ours), ("official", theirs))
        }
        change = values["official"] - values["ours"]
        effect = change / items.groupby("system")["id"].transform("size")
        items = items.assign(**values, effect=effect)[abs(change) > 1e-9]
    return {
        "official": beside(ours, theirs, "official", bootstrap),
        "official_causes": cause_table(items),
        "official_differences": items.sort_values(["system", "cause"], kind="stable", ignore_index=True),
    }
