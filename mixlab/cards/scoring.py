"""Scoring and diagnosing MixCardBench predictions, from files and a judge's name."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import pandas as pd

from mixlab._version import __version__
from mixlab.cards.dataset import DEFAULT_SPLIT, fields_note, fields_that_count, load_scenes
from mixlab.cards.deaf import fit_deaf
from mixlab.cards.diagnosis import Diagnosis, deaf_table, diagnose_systems
from mixlab.cards.judges.choice import JudgeLike, as_judge, comparability
from mixlab.cards.judging import Judge, Verdicts
from mixlab.cards.predictions import load_predictions, read_systems
from mixlab.cards.result_file import Scores, score_system
from mixlab.cards.robustness import compare_judges, compare_references
from mixlab.cards.rows import Rows, name_of
from mixlab.cards.schema import Prediction
from mixlab.io.errors import InputError
from mixlab.io.files import PathLike
from mixlab.io.records import paused_gc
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
        By default the entailment judge.
    reading : {"official", "tolerant"}
        How the model's answers are read. The official reading warns where the tolerant one would differ.
    split : str
        The split of a saved or hub dataset.
    system : str, optional
        The system's name in the tables; by default the rows' ``system``, or else the prediction file's.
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
    systems = read_systems(predictions)
    if len(systems) > 1:
        raise InputError(f"score takes one system's predictions and got {len(systems)}; diagnose takes several")
    (name,) = systems
    scenes, dataset_warnings = load_scenes(dataset, split)
    loaded, prediction_warnings = load_predictions(systems.pop(name), scenes, reading)
    chosen = as_judge(judge)
    about = {
        "dataset": _as_given(dataset),
        "split": split,
        "predictions": _as_given(predictions),
        "fields_that_count": fields_that_count(scenes),
        "fields_note": fields_note(scenes),
        **provenance(chosen, reading),
        "warnings": dataset_warnings | prediction_warnings,
    }
    return score_system(system or name, scenes, loaded, Verdicts(chosen), bootstrap or Bootstrap(), about)


@paused_gc()
def diagnose(
    dataset: Rows,
    predictions: Rows | Sequence[PathLike] | Mapping[str, Rows],
    *,
    judge: JudgeLike = None,
    reading: str = "official",
    split: str = DEFAULT_SPLIT,
    judged_controls: bool = True,
    validated: Rows | None = None,
    validated_split: str = "validated_235",
    other_judges: Sequence[JudgeLike] = (),
    bootstrap: Bootstrap | None = None,
) -> Diagnosis:
    """Show whether each system listened, where it went wrong, and how the systems compare.

    Parameters
    ----------
    dataset, judge, reading, split, bootstrap
        As for `score`. The bootstrap's seed also decides the folds, the swaps and the chance sources.
    predictions : path-like, list of path-like, or mapping
        Prediction files, folders of them, patterns or runs, or a mapping from system names to files or rows.
        Of a system's conditions, ``original`` is taken.
    judged_controls : bool
        The controls of tags, captions and sound-effect names put several times as many questions to the judge as
        scoring does. False leaves those out, for a judge that costs money.
    validated : path-like, str or rows, optional
        Corrected references for some of the scenes, to compare with the original ones.
    validated_split : str
        Their split, if they are a saved or hub dataset.
    other_judges : sequence of Judge, str or callable
        Further judges under which to rank the systems.

    Returns
    -------
    Diagnosis
        With the tables ``fields``, ``errors`` and others, and ``worst_scenes``.
    """
    bootstrap = bootstrap or Bootstrap()
    named = read_systems(predictions)
    files = {name: name_of(rows, "") or None for name, rows in named.items()}
    scenes, dataset_warnings = load_scenes(dataset, split)
    corrected = None if validated is None else load_scenes(validated, validated_split)[0]
    loaded = {name: load_predictions(named.pop(name), scenes, reading, name) for name in files}
    systems = {name: [prediction or Prediction() for prediction in own] for name, (own, _) in loaded.items()}
    verdicts, *others = (Verdicts(as_judge(each)) for each in (judge, *other_judges))
    references = compare_references(scenes, corrected, systems, verdicts, bootstrap) if corrected else None
    diagnosis = diagnose_systems(scenes, systems, verdicts, judged_controls=judged_controls, bootstrap=bootstrap)
    diagnosis.references = references
    diagnosis.about |= {
        "dataset": _as_given(dataset),
        "predictions": files,
        "fields_that_count": fields_that_count(scenes),
        **provenance(verdicts.judge, reading),
        "bootstrap": asdict(bootstrap),
        "dataset_warnings": dataset_warnings,
        "warnings": {name: counts for name, (_, counts) in loaded.items()},
    }
    if others:
        judges: dict[str, Verdicts] = {}
        for number, each in enumerate((verdicts, *others), 1):
            name = str(each.judge.info.get("judge_model") or "recorded").rpartition("/")[2]
            judges[f"{name} ({number})" if name in judges else name] = each
        diagnosis.judges, diagnosis.judge_agreement = compare_judges(scenes, systems, judges, bootstrap)
        diagnosis.about["other_judges"] = [each.report() for each in others]
    return diagnosis


@paused_gc()
def deaf_baseline(
    dataset: Rows, *, judge: JudgeLike = None, split: str = DEFAULT_SPLIT, bootstrap: Bootstrap | None = None
) -> pd.DataFrame:
    """What the best constant answer scores on a dataset, fitted out of fold by scene. Needs no predictions.

    Parameters
    ----------
    dataset, judge, split, bootstrap
        As for `score`.

    Returns
    -------
    DataFrame
        A row per ``modality`` and ``field`` (Stage 1 numbers included): ``score``, ``low``, ``high``,
        ``n_clusters`` (scenes) and ``n`` (cards, or the Stage 1 denominator).
    """
    bootstrap = bootstrap or Bootstrap()
    scenes, verdicts = load_scenes(dataset, split)[0], Verdicts(as_judge(judge))
    deaf = fit_deaf(scenes, verdicts, judged=True, seed=bootstrap.seed)
    verdicts.report()
    return deaf_table(deaf, scenes, bootstrap)


def provenance(judge: Judge, reading: str) -> dict[str, Any]:
    """The result keys that say how the numbers were made."""
    used = {"mixlab": __version__, **versions("numpy", "scipy", "json-repair")}
    return {"reading": reading, **comparability(judge.info, reading), "versions": used}


def _as_given(rows: Rows) -> str | None:
    return os.fspath(rows) if isinstance(rows, str | os.PathLike) else None
