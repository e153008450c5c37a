"""Did it listen? Each system's score under each control, with paired differences."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from mixlab.audits.leaks import MIN_VERDICT_CLIPS
from mixlab.cards.deaf import deaf_on_same_cards, fit_deaf
from mixlab.cards.items import Benchmark
from mixlab.cards.judges.choice import JudgeLike, as_judge
from mixlab.cards.judging import Verdicts
from mixlab.cards.matching import match_scenes
from mixlab.cards.predictions import load_predictions
from mixlab.cards.rows import name_of, records_of
from mixlab.cards.schema import MEASURED_FIELDS, Prediction
from mixlab.cards.tally import HEADLINE_METRICS, Tally, score_table, tally_matching
from mixlab.evaluation.asking import Row, asked_entries
from mixlab.evaluation.conditions import CONDITIONS, DEAFENING, GIVEN_SOURCES, names_own_options
from mixlab.evaluation.runner import FORMAT_VERSION, Run
from mixlab.io.errors import InputError, excerpt, warn
from mixlab.io.files import PathLike
from mixlab.io.naming import reply_sets
from mixlab.questions.grading import grade
from mixlab.questions.layouts import Columns
from mixlab.scenes.pipeline import read_build
from mixlab.sonic.stimuli import SETTINGS_FILE
from mixlab.stats.bootstrap import Bootstrap
from mixlab.stats.comparisons import compare
from mixlab.stats.summary import summarize

Runs = dict[tuple[str, str], list[Row]]  # by system and condition
_KEYS = ["system", "condition", "modality", "metric"]


@dataclass(frozen=True, repr=False)
class Controls:
    """What `did_it_listen` returns.

    Attributes
    ----------
    table : DataFrame
        A row per ``system``, ``condition``, ``modality`` and ``metric``: ``score``, ``low``, ``high``; ``deaf``, the
        deaf baseline on the same cards or the chance rate; the paired ``difference`` from the condition named in
        ``versus``, with its bounds and ``p_holm``; and ``n_incomplete``, the condition's replies that did not end well.
    verdicts : dict
        A sentence for each system.
    scores : DataFrame
        The score table.
    provenance, note : str
        ``demo`` for synthetic sounds, else ``recomputed``; and the number of items and the judge, for a caption.
    """

    table: pd.DataFrame
    verdicts: dict[str, str]
    scores: pd.DataFrame
    provenance: str
    note: str

    @property
    def finding(self) -> str:
        """The verdicts as running text."""
        return " ".join(f"Did {system} listen? {verdict}" for system, verdict in self.verdicts.items())

    def __repr__(self) -> str:
        return "\n".join(f"{system}: {verdict}" for system, verdict in self.verdicts.items())


def did_it_listen(
    dataset: PathLike | pd.DataFrame,
    runs: Run | PathLike | Sequence[Run | PathLike],
    *,
    judge: JudgeLike = None,
    reading: str = "official",
    judged_controls: bool = True,
    split: str | None = None,
    columns: Columns | None = None,
    bootstrap: Bootstrap | None = None,
) -> Controls:
    """Score runs under their controls, on the items that all of them were asked.

    Parameters
    ----------
    dataset, split, columns
        As for `run`. Audio is never opened.
    runs : Run, path-like or a sequence of them
        What `run` returned or wrote: files, folders of them or patterns. Each system needs its ``original``.
    judge, reading, judged_controls
        For scenes, as for `diagnose`.
    bootstrap : Bootstrap, optional
        Interval settings. Both sides of a difference see the same resampled scenes or clips.
    """
    benchmark = Benchmark(dataset, split=split, columns=columns)
    return controls_of(benchmark, runs, judge, reading, judged_controls, bootstrap or Bootstrap())


def controls_of(
    benchmark: Benchmark, runs: Any, judge: JudgeLike, reading: str, judged_controls: bool, bootstrap: Bootstrap
) -> Controls:
    """`did_it_listen` for a benchmark that is already loaded."""
    grouped, shared = _read_runs(runs, benchmark)
    note = f"{len(shared):,} {benchmark.kind}."
    if benchmark.questions is None:
        scenes = [scene for scene in benchmark.scenes if scene.eid in shared]
        verdicts = Verdicts(as_judge(judge))
        scores, deaf = _score_scenes(scenes, grouped, verdicts, reading, judged_controls, bootstrap)
        note += f" Judge: {verdicts.judge.info.get('judge_model') or 'recorded'}; {reading} reading."
    else:
        scores, deaf = _score_questions(benchmark.questions[benchmark.questions["id"].isin(shared)], grouped)
    table = summarize(scores, "modality", bootstrap=bootstrap).drop(columns=["numerator", "denominator"])
    floor = summarize(deaf, "modality", bootstrap=replace(bootstrap, resamples=0)).rename(columns={"score": "deaf"})
    table = table.merge(floor[[*_KEYS, "deaf"]], how="left").merge(_differences(scores, bootstrap), how="left")
    incomplete = {key: sum(e["status"] != "complete" for e in asked_entries(rows)) for key, rows in grouped.items()}
    table["n_incomplete"] = [incomplete[key] for key in zip(table["system"], table["condition"], strict=True)]
    table = table.dropna(subset="score").reset_index(drop=True)
    headline = table[(table["modality"] == "all") & table["metric"].isin(["segment_f1", "accuracy"])]
    sentences = {str(system): _verdict(own) for system, own in headline.groupby("system", sort=False)}
    return Controls(table, sentences, scores, _provenance(benchmark), note)


def _provenance(benchmark: Benchmark) -> str:
    """A built benchmark says whether its sounds are synthetic, and questions lead to it by their audio paths."""
    audio = [benchmark.folder / name for name in benchmark.items[0].files]
    for folder in (benchmark.folder, *(path.parent.parent for path in audio)):
        if (folder / "build.json").is_file():
            return str(read_build(folder).get("provenance", "recomputed"))
    if names_own_options(benchmark.items[0]):
        inner = benchmark.folder.resolve()
        if any((folder / SETTINGS_FILE).is_file() for folder in (inner, inner.parent, inner.parent.parent)):
            return "demo"
    return "recomputed"


def _read_runs(runs: Any, benchmark: Benchmark) -> tuple[Runs, set[str]]:
    """The rows by system and condition, kept to the items that every run has, and those items' ids."""
    given = list(runs) if isinstance(runs, list | tuple) else [runs]
    sources = [("a run", rows) for run in given if isinstance(run, Run) for rows in run.rows.values()]
    paths = [path for path in given if not isinstance(path, Run)]
    key, known = "eid" if benchmark.kind == "scenes" else "id", {item.id for item in benchmark.items}
    grouped: Runs = {}
    origins: dict[tuple[str, str], int] = {}
    sources += [(part.name, part.content) for part in reply_sets(paths, (".jsonl", ".json"))] if paths else []
    for number, (name, rows) in enumerate(sources):
        for place, row in records_of(rows):
            run = str(row.get("system") or name), str(row.get("condition") or "original")
            fault = None
            if row.get("mixlab_run", FORMAT_VERSION) != FORMAT_VERSION:
                fault = f"run format {excerpt(row['mixlab_run'])} needs a newer mixlab"
            elif str(row.get(key)) not in known:
                fault = f"the {key} {excerpt(row.get(key))} is not in {benchmark.name}"
            elif origins.setdefault(run, number) != number:
                fault = f"a second run of {run[0]} under {run[1]}; tell them apart with --system of mixlab run"
            if fault:
                raise InputError(fault, name_of(rows, name), place)
            grouped.setdefault(run, []).append({**row, key: str(row[key]), "system": run[0], "condition": run[1]})
    systems = list(dict.fromkeys(system for system, _ in grouped))
    for system in systems:
        if (system, "original") not in grouped:
            raise InputError(f"{system} has no run under the original condition, with which controls are compared")
        own = (row for run, rows in grouped.items() if run[0] == system for row in rows)
        if len({str(row["prompt_fingerprint"]) for row in own if row.get("prompt_fingerprint")}) > 1:
            warn(f"the runs of {system} used different prompts, so a difference between them need not be the control's")
    ids = [{row[key] for row in rows} for rows in grouped.values()]
    if not ids or not (shared := set.intersection(*ids)):
        raise InputError("the runs have no item in common")
    if len(shared) < len(known):
        warn(f"only the {len(shared):,} of {len(known):,} items that every run has are compared")
    place_of = {condition: number for number, condition in enumerate(CONDITIONS)}
    order = sorted(grouped, key=lambda run: (systems.index(run[0]), place_of.get(run[1], len(place_of))))
    return {run: [row for row in grouped[run] if row[key] in shared] for run in order}, shared


def _score_scenes(
    scenes: list[Any], runs: Runs, verdicts: Verdicts, reading: str, judged: bool, bootstrap: Bootstrap
) -> tuple[pd.DataFrame, pd.DataFrame]:
    fitted = fit_deaf(scenes, verdicts, judged=judged, seed=bootstrap.seed)
    own, deaf = {}, {}
    for (system, condition), rows in runs.items():
        is_given = condition in GIVEN_SOURCES or any(row.get("sources_given") for row in rows)
        # Given sources earn no Stage 1 score here, so there is nothing to warn of.
        rows = [{name: value for name, value in row.items() if name != "sources_given"} for row in rows]
        loaded = load_predictions(rows, scenes, reading, f"{system} ({condition})")[0]
        matching = match_scenes(scenes, [prediction or Prediction() for prediction in loaded], verdicts)
        kept = {"end_to_end", *MEASURED_FIELDS, *(("card_score",) if is_given else HEADLINE_METRICS)}
        own[system, condition] = {key: part for key, part in tally_matching(matching).items() if key[1] in kept}
        unknown = {key: 0 * part for key, part in own[system, condition].items()}
        floor = deaf_on_same_cards(fitted, matching)
        deaf[system, condition] = unknown | (_with_sources_given(floor) if is_given else floor)
    verdicts.report()
    return score_table(scenes, own), score_table(scenes, deaf)


def _with_sources_given(deaf: Tally) -> Tally:
    """A deaf system that is told the sources misses none, so its end-to-end score is its card score."""
    cards = {(modality, "end_to_end"): part for (modality, metric), part in deaf.items() if metric == "card_score"}
    pooled = {("all", "end_to_end"): np.sum(list(cards.values()), axis=0)} if cards else {}
    return {key: part for key, part in deaf.items() if key[1] != "end_to_end"} | cards | pooled


def _score_questions(questions: pd.DataFrame, runs: Runs) -> tuple[pd.DataFrame, pd.DataFrame]:
    replies = pd.DataFrame([row for rows in runs.values() for row in rows], dtype=object)
    scores = grade(replies, questions, bootstrap=Bootstrap(resamples=0)).scores.assign(modality="all")
    return scores[scores["metric"] == "accuracy"], scores[scores["metric"] == "chance"].assign(metric="accuracy")


def _differences(scores: pd.DataFrame, bootstrap: Bootstrap) -> pd.DataFrame:
    """Each control less the original. Stems are held against the given sources, where masking alone differs."""
    pairs = compare(scores, "modality", between="condition", baseline="original", bootstrap=bootstrap)
    given = scores[scores["condition"].isin(GIVEN_SOURCES)]
    if given["condition"].nunique() == len(GIVEN_SOURCES):
        masking = compare(given, "modality", between="condition", baseline="given-sources", bootstrap=bootstrap)
        pairs = pd.concat([masking, pairs]).drop_duplicates(["system", "modality", "metric", "a"])
    names = {"a": "condition", "b": "versus", "low": "difference_low", "high": "difference_high"}
    return pairs.rename(columns=names)[[*_KEYS, "versus", "difference", "difference_low", "difference_high", "p_holm"]]


def _verdict(rows: pd.DataFrame) -> str:
    """Yes takes a drop under every deafening control. As all must hold, no correction for their number is due."""
    original: Mapping[str, Any] = rows[rows["condition"] == "original"].iloc[0]
    controls = rows[rows["condition"].isin(DEAFENING)]
    if controls.empty:
        return f"No verdict: none of {', '.join(DEAFENING)} was run."
    if original["n_clusters"] < MIN_VERDICT_CLIPS or controls["difference_high"].isna().any():
        return "No verdict, for want of clips or resamples."
    closest = controls.loc[controls["difference_high"].idxmax()]
    if closest["difference_high"] >= -1e-9:
        finding = "Not shown"
    elif "swap" not in set(controls["condition"]):
        finding = "It notices whether there is audio; only swap can show that it hears which"
    else:
        finding = "Yes, though no better than the deaf baseline" if original["score"] <= original["deaf"] else "Yes"
    measure = "accuracy" if original["metric"] == "accuracy" else "segment F1"
    verdict = (
        f"{finding}: {measure} is {original['score']:.3f}, and "
        f"{closest['score']:.3f} under the closest control, {closest['condition']} (difference "
        f"{closest['difference']:+.3f} [{closest['difference_low']:+.3f}, {closest['difference_high']:+.3f}])."
    )
    n_incomplete = int(rows["n_incomplete"].sum())
    return verdict + (f" {n_incomplete:,} replies were failed, refused, empty or cut off." if n_incomplete else "")
