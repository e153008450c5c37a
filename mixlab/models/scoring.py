"""Scoring MixCardBench predictions, from files and a judge's name."""

import os
from typing import Any

from mixlab._version import __version__
from mixlab.cards.dataset import DEFAULT_SPLIT, load_scenes
from mixlab.cards.predictions import load_predictions, named_systems
from mixlab.cards.results import Scores, score_system
from mixlab.cards.rows import Rows
from mixlab.cards.verdicts import Judge, Verdicts
from mixlab.io.errors import InputError
from mixlab.io.records import paused_gc
from mixlab.models.judges.choice import JudgeLike, as_judge, comparability
from mixlab.models.loading import versions
from mixlab.stats.bootstrap import Bootstrap


@paused_gc()
def score(
    dataset: Rows,
    predictions: Rows,
    *,
    judge: JudgeLike = None,
    reading: str = "official",
    split: str = DEFAULT_SPLIT,
    system: str | None = None,
    bootstrap: Bootstrap | None = None,
) -> Scores:
    """Score one system on MixCardBench as the official scorer does, with intervals and the deaf baseline.

    Parameters
    ----------
    dataset : path-like, str or rows
        JSON Lines or JSON (also gzipped), Parquet, a saved Hugging Face dataset, a hub id, or the rows themselves.
        Reference cards may be reduced or raw. Audio is never opened.
    predictions : path-like or rows
        A row per scene, with ``eid``, ``sources`` and ``cards``.
    judge : Judge, str or callable, optional
        From `load_judge`, a back end's name, or a function from a list of `Question` to a list of verdicts.
        By default the embedding judge.
    reading : {"official", "tolerant"}
        How the model's answers are read. The official reading warns where the tolerant one would differ.
    split : str
        The split of a saved or hub dataset.
    system : str, optional
        The system's name in the tables; by default the prediction file's.
    bootstrap : Bootstrap, optional
        Interval settings. Its seed also assigns the folds of the deaf baseline.

    Returns
    -------
    Scores
        With the tables ``summary``, ``scores`` and ``per_card``, and the official ``results``.

    Raises
    ------
    InputError
        If a file is broken. The message names file, line and cause.
    ModelError
        If the judge cannot be reached, or fails on too many questions.
    """
    systems = named_systems(predictions)
    if len(systems) > 1:
        raise InputError(f"score takes one system's predictions and got {len(systems)}; diagnose takes several")
    ((name, rows),) = systems.items()
    scenes, dataset_warnings = load_scenes(dataset, split)
    loaded, prediction_warnings = load_predictions(rows, scenes, reading)
    chosen = as_judge(judge)
    about = {
        "dataset": _as_given(dataset),
        "split": split,
        "predictions": _as_given(predictions),
        **provenance(chosen, reading),
        "warnings": dataset_warnings | prediction_warnings,
    }
    return score_system(system or name, scenes, loaded, Verdicts(chosen), bootstrap or Bootstrap(), about)


def provenance(judge: Judge, reading: str) -> dict[str, Any]:
    """The result keys that say how the numbers were made."""
    used = {"mixlab": __version__, **versions("numpy", "scipy", "json-repair")}
    return {"reading": reading, **comparability(judge.info, reading), "versions": used}


def _as_given(rows: Rows) -> str | None:
    return os.fspath(rows) if isinstance(rows, str | os.PathLike) else None
