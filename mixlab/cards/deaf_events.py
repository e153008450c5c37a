"""Deaf systems for tables of sound events: some classes, on throughout every clip."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from mixlab.io.errors import hypothetically
from mixlab.stats.deaf import fold_numbers

CLASS_COUNTS = (1, 2, 3, 5)
MAX_CLASSES = 30  # with more, naming every class is a poor guess and a huge table
_END_QUANTILE = 0.9  # of the clips' last offsets: the clip length, where clips have one


def deaf_systems(
    reference: pd.DataFrame, score: Callable[[pd.DataFrame], pd.DataFrame], *, seed: int = 0
) -> pd.DataFrame:
    """Always-on events as candidates for `against_deaf`.

    `reference` is a table from `read_events`, and `score` turns such a table of estimates into a score table.
    """
    events = reference[reference["onset"].notna()]
    clips = reference["filename"].drop_duplicates()
    unfitted = {"no events": reference.head(0).copy()}
    fitted = {}
    if len(events):
        end = events.groupby("filename", dropna=False)["offset"].max().quantile(_END_QUANTILE, interpolation="higher")
        labels = _by_duration(events)
        if len(labels) <= MAX_CLASSES:
            unfitted["every class, always on"] = _always_on(clips, labels, end)
        folds, event_folds = np.split(fold_numbers(pd.concat([clips, events["filename"]]), seed), [len(clips)])
        commonest = {fold: _by_duration(events[event_folds != fold]) for fold in np.unique(folds)}
        for count in CLASS_COUNTS if len(commonest) > 1 else ():
            if count < len(labels):
                name = "the commonest class" if count == 1 else f"the {count} commonest classes"
                parts = [_always_on(clips[folds == fold], known[:count], end) for fold, known in commonest.items()]
                fitted[f"{name}, always on"] = pd.concat(parts, ignore_index=True)
    with hypothetically():
        tables = [
            score(table).assign(system=name, fitted=name in fitted) for name, table in (unfitted | fitted).items()
        ]
    return pd.concat(tables, ignore_index=True)


def _by_duration(events: pd.DataFrame) -> list[str]:
    seconds = (events["offset"] - events["onset"]).groupby(events["event_label"]).sum()
    return seconds.sort_values(ascending=False, kind="stable").index.tolist()


def _always_on(clips: pd.Series, labels: list[str], end: float) -> pd.DataFrame:
    rows = [(clip, 0.0, end, label) for clip in clips for label in labels]
    return pd.DataFrame(rows, columns=["filename", "onset", "offset", "event_label"])
