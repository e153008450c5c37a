"""Every metric under every control, side by side: what `did_it_listen` returns."""

from dataclasses import dataclass, field

import pandas as pd

from mixlab.running.conditions import CONDITIONS
from mixlab.stats.bootstrap import Bootstrap
from mixlab.stats.comparisons import compare
from mixlab.stats.summary import summarize

KEYS = ["system", "condition", "modality", "metric"]


@dataclass(frozen=True, repr=False)
class Controls:
    """What `did_it_listen` returns.

    Attributes
    ----------
    table : DataFrame
        A row per ``system``, ``condition``, ``modality`` and ``metric``: ``score``, ``low``, ``high``; ``deaf``, the
        best deaf system's score on the same items or cards; the paired ``difference`` from the condition named in
        ``versus``, with its bounds and ``p_holm``; and ``n_incomplete``, the condition's replies that did not end well.
    verdicts : dict
        A sentence for each system.
    scores : DataFrame
        The score table.
    provenance, note : str
        ``demo`` for synthetic sounds, else ``recomputed``; and the number of items and the judge, for a caption.
    summary : DataFrame
        The verdicts as `evaluate` gives them.
    """

    table: pd.DataFrame
    verdicts: dict[str, str]
    scores: pd.DataFrame
    provenance: str
    note: str
    summary: pd.DataFrame = field(default_factory=pd.DataFrame)

    @property
    def finding(self) -> str:
        """The verdicts as running text."""
        return " ".join(f"Did {system} listen? {verdict}" for system, verdict in self.verdicts.items())

    def __repr__(self) -> str:
        return "\n".join(f"{system}: {verdict}" for system, verdict in self.verdicts.items())


def control_table(scores: pd.DataFrame, deaf: pd.DataFrame, bootstrap: Bootstrap) -> pd.DataFrame:
    """``Controls.table`` but for its count of replies. `deaf` has `KEYS` and the column ``deaf``."""
    table = summarize(scores, "modality", bootstrap=bootstrap).drop(columns=["numerator", "denominator"])
    table = table.merge(deaf[[*KEYS, "deaf"]], how="left").merge(_differences(scores, bootstrap), how="left")
    return table.dropna(subset="score").reset_index(drop=True)


def _differences(scores: pd.DataFrame, bootstrap: Bootstrap) -> pd.DataFrame:
    """Each control less the condition that its row of the table names, where that was run, else less the original."""
    pairs = [compare(scores, "modality", between="condition", baseline="original", bootstrap=bootstrap)]
    present = set(scores["condition"])
    for name, condition in CONDITIONS.items():
        if condition.versus != "original" and {name, condition.versus} <= present:
            both = scores[scores["condition"].isin([name, condition.versus])]
            pairs.insert(
                0, compare(both, "modality", between="condition", baseline=condition.versus, bootstrap=bootstrap)
            )
    names = {"a": "condition", "b": "versus", "low": "difference_low", "high": "difference_high"}
    table = pd.concat(pairs).rename(columns=names).drop_duplicates(KEYS)
    return table[[*KEYS, "versus", "difference", "difference_low", "difference_high", "p_holm"]]
