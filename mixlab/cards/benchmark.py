"""Scenes as a `Benchmark`: MixCardBench, or one that `build` made."""

import json
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from mixlab.cards.asking import ask_scene
from mixlab.cards.dataset import fields_note, fields_that_count
from mixlab.cards.deaf import deaf_systems
from mixlab.cards.diagnosis import Diagnosis, diagnose_systems
from mixlab.cards.judges.choice import JudgeLike, as_judge, comparability
from mixlab.cards.judging import Verdicts
from mixlab.cards.matching import match_scenes
from mixlab.cards.predictions import load_predictions, read_runs
from mixlab.cards.prompts import scene_wording
from mixlab.cards.scene_set import SceneSet
from mixlab.cards.schema import READINGS, Prediction, Span
from mixlab.cards.snr import lowest_snr, recall_by_snr
from mixlab.cards.tally import score_table, tally_matching
from mixlab.cards.vocabulary import BANDS_HZ
from mixlab.io.errors import require_choice
from mixlab.io.records import paused_gc
from mixlab.running.asking import Row, asked_entries
from mixlab.running.benchmark import Benchmark, Family
from mixlab.stats.bootstrap import Bootstrap
from mixlab.verdict.swaps import NO_REPLY

# (modality, metric) of the official results -> its name in a result
METRICS = {
    **{("all", metric): metric for metric in ("segment_f1", "event_f1", "end_to_end")},
    **{
        (modality, metric): f"{modality}_{metric}"
        for metric in ("segment_f1", "event_f1", "card_score")
        for modality in ("speech", "music", "sfx")
    },
}
_MAX_DEALT = 2_000  # a sample of 1,000 scenes tells a drop to about 0.02
_TOP_BAND = (
    (float(BANDS_HZ[-2]) * float(BANDS_HZ[-1])) ** 0.5,  # where the two highest bands meet
    "its level for the 10 kHz band of frequency_profile can only be a guess",
)


def scene_benchmark(
    name: str,
    scenes: SceneSet,
    *,
    judge: JudgeLike = None,
    rule: str = "official",
    prompts: str = "mixlab",
    only: Collection[str] | None = None,
) -> Benchmark:
    """`rule` is the reading of `score`, and `only` keeps some scenes by id. The judge is loaded on first need."""
    require_choice("the rule", rule, READINGS)
    wording = scene_wording(prompts)
    items = pd.DataFrame([item for item in scenes.items if only is None or item["id"] in only])
    kept = [scene for scene in scenes.scenes if only is None or scene.eid in only]
    items["reference"] = items["id"].map({scene.eid: scene for scene in kept})
    if any(scene.notes and scene.notes.snr_db for scene in kept):
        items["lowest_snr_db"] = items["id"].map({scene.eid: lowest_snr(scene) for scene in kept})
    verdicts = cache(lambda: Verdicts(as_judge(judge)))
    # The deaf systems and the free swap put questions of their own, which a judge that costs money is spared.
    free_verdicts = cache(lambda: verdicts() if verdicts().judge.is_free else Verdicts(as_judge("exact")))

    def deaf(answers: pd.DataFrame, seed: int) -> pd.DataFrame:
        references = list(answers.drop_duplicates("id")["reference"])
        return _renamed(deaf_systems(references, free_verdicts(), judged=True, seed=seed))

    def details(answers: pd.DataFrame, bootstrap: Bootstrap) -> Diagnosis:
        systems = {str(system): list(rows["reading"]) for system, rows in answers.groupby("system", sort=False)}
        is_free = verdicts().judge.is_free
        diagnosis = diagnose_systems(kept, systems, verdicts(), judged_controls=is_free, bootstrap=bootstrap)
        diagnosis.about |= {
            "dataset": scenes.files.source,
            "reading": rule,
            **comparability(verdicts().judge.info, rule),
        }
        return diagnosis

    def about() -> dict[str, Any]:
        info = verdicts().report()
        note = f"Judge: {info.get('judge_model') or 'recorded'}; {rule} reading."
        if free_verdicts() is not verdicts():
            note += " The deaf score and the free swap match names by their spelling, to spare this judge."
        fields = {"fields_that_count": fields_that_count(kept), "details_note": fields_note(kept)}
        return {"rule": rule, "judge": info, **comparability(verdicts().judge.info, rule), **fields, "note": note}

    def tables(answers: pd.DataFrame, bootstrap: Bootstrap) -> dict[str, pd.DataFrame]:
        if not any(scene.notes and scene.notes.snr_db for scene in kept):
            return {}
        runs = {str(system): rows for system, rows in answers.groupby("system", sort=False)}
        matchings = {
            name: match_scenes(list(run["reference"]), list(run["reading"]), verdicts()) for name, run in runs.items()
        }
        return {"snr": recall_by_snr(matchings, bootstrap)}

    has_stems = all(scene.polyphony <= len(scene.events) <= len(scene.stems) for scene in kept)
    family = Family(
        "scenes",
        ask=partial(ask_scene, scenes, wording),
        read=partial(_read, items, kept, rule),
        score=partial(_score, verdicts),
        deaf=deaf,
        details=details,
        files=scenes.files,
        show=_show,
        categories=lambda answers: [name for name in ("polyphony", "lowest_snr_db") if name in answers],
        unit="scenes",
        evidence=("segment_f1", "end_to_end"),
        score_swaps=partial(_score, free_verdicts),
        max_dealt=_MAX_DEALT,
        offers=frozenset({"sources", "stems"} if has_stems else {"sources"}),
        fingerprint=wording.fingerprint,
        highest_band=_TOP_BAND,
        tables=tables,
        prepare=verdicts,
        about=about,
    )
    return Benchmark(name, items, "cards", "segment_f1", family=family)


@paused_gc()
def _read(items: pd.DataFrame, scenes: list[Any], reading: str, replies: Any) -> pd.DataFrame:
    tables = []
    for (system, condition), rows in read_runs(replies).items():
        row_of = {str(row.get("eid")): row for row in rows}
        asked = scenes if condition == "original" else [scene for scene in scenes if scene.eid in row_of]
        is_given = {eid: bool(row.pop("sources_given", False)) for eid, row in row_of.items()}
        name = system if condition == "original" else f"{system} ({condition})"
        predictions = load_predictions(rows, asked, reading, name)[0]
        answered = [row_of.get(scene.eid) for scene in asked]
        table = pd.DataFrame({"system": system, "condition": condition, "id": [scene.eid for scene in asked]})
        table = table.assign(
            reference=asked,
            reply=answered,
            reading=[prediction or Prediction() for prediction in predictions],
            ending=list(map(_ending, answered)),
            sources_given=table["id"].map(is_given).eq(True),
        )
        for key in ("audio_from", "prompt_fingerprint"):
            table[key] = [row and row.get(key) for row in answered]
        tables.append(table)
    return pd.concat(tables, ignore_index=True).merge(items.drop(columns="reference"), on="id").assign(prompt="")


def _ending(row: Row | None) -> str | None:
    """The worst way in which any reply about a scene ended."""
    endings = {"missing"} if row is None else {entry["status"] for entry in asked_entries([row])}
    return next((ending for ending in (*NO_REPLY, "cut off") if ending in endings), None)


@paused_gc()
def _score(verdicts: Callable[[], Verdicts], answers: pd.DataFrame) -> pd.DataFrame:
    tables = []
    for (system, condition), run in answers.groupby(["system", "condition"], sort=False):
        scenes = [replace(scene, eid=eid) for scene, eid in zip(run["reference"], run["id"], strict=True)]
        tally = tally_matching(match_scenes(scenes, list(run["reading"]), verdicts()))
        tally = {key: part for key, part in tally.items() if key in METRICS}
        is_blank = np.array([not (prediction.events or prediction.cards) for prediction in run["reading"]])
        if run["sources_given"].any():  # copied from the reference, so they earn no Stage 1 score and are no evidence
            tally, is_blank = {key: part for key, part in tally.items() if "_f1" not in key[1]}, is_blank | True
        unparsed = {("all", "unparsed"): np.array([is_blank, np.ones(len(run))])}
        table = _renamed(score_table(scenes, {(system, condition): unparsed | tally}))
        tables.append(table.assign(cluster=table["item"].map(dict(zip(run["id"], run["clip"], strict=True)))))
    verdicts().check()
    return pd.concat(tables, ignore_index=True)


def _renamed(scores: pd.DataFrame) -> pd.DataFrame:
    """Fold the modality into the metric's name, so that no sum over the table counts a source twice."""
    names = METRICS | {("all", "unparsed"): "unparsed"}
    metrics = pd.MultiIndex.from_frame(scores[["modality", "metric"]]).map(names.get)
    scores = scores.assign(metric=metrics).dropna(subset="metric").drop(columns="modality")
    return scores.astype(dict.fromkeys(["system", "condition", "item", "cluster", "metric"], object))


def _show(answers: pd.DataFrame) -> pd.DataFrame:
    return answers.assign(
        question="",
        reply=answers["reply"].map(_raw_text),
        reading=[_timeline(prediction.events) for prediction in answers["reading"]],
        reference=[_timeline(scene.events) for scene in answers["reference"]],
    )


def _raw_text(row: Row | None) -> str | None:
    if row is None:
        return None
    cards = row.get("cards") if isinstance(row.get("cards"), list) else []
    parts = [row.get("inventory") or row.get("sources"), *(card.get("card") for card in cards or ())]
    return "\n\n".join(
        part if isinstance(part, str) else json.dumps(part, ensure_ascii=False) for part in parts if part
    )


def _timeline(events: dict[str, list[Span]]) -> str:
    lines = (f"{label}: {', '.join(f'{start:g}-{end:g}' for start, end in spans)}" for label, spans in events.items())
    return "\n".join(lines)
