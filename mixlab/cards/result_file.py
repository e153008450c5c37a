"""One system's result: tables for notebooks, and the official scorer's two files."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from mixlab.cards.deaf import assign_folds, deaf_name, deaf_on_same_cards, fit_deaf
from mixlab.cards.deaf_cards import JUDGED_CARDS
from mixlab.cards.deaf_unfitted import always_on, better_unfitted, middle_on_same_cards, pooled, unfitted_name
from mixlab.cards.detection import KINDS
from mixlab.cards.judging import NotRecordedError, Verdicts
from mixlab.cards.matching import Matching, match_scenes
from mixlab.cards.schema import FIELDS, MEASURED_FIELDS, MODALITIES, Prediction, Scene
from mixlab.cards.tally import MAIN_METRICS, STAGE1_METRICS, Tally, score_table, tally_matching
from mixlab.io.files import PathLike, to_plain, write_json, write_jsonl
from mixlab.io.outputs import check_outputs
from mixlab.io.records import paused_gc
from mixlab.stats.bootstrap import Bootstrap
from mixlab.stats.classes import MEASURES
from mixlab.stats.deaf import FITTED_NOTE
from mixlab.stats.gain import gain_over

FORMAT_VERSION = 1
JUDGED_SCENES = 400  # the most on which `score` asks the judge about the deaf baseline

_FEW_CARDS = 30  # on which it then chooses the constant tags and captions
_ABOUT_DEAF = ("beats_deaf", "deaf_system", "deaf_fitted", "deaf_unfitted", "deaf_unfitted_system")
_LEFT_OUT = (
    "Sound-effect names, tags, captions and card scores have no deaf score here, because a chat judge would have to be "
    "asked more and recorded verdicts cannot be. mixlab diagnose with a live judge gives it."
)
_TIE = 1e-9


@dataclass(frozen=True, repr=False)
class Scores:
    """What `mixlab.score` returns.

    Attributes
    ----------
    summary : DataFrame
        A row per modality and metric: ``score``, ``low``, ``high``, the ``deaf`` score and the listening ``gain``,
        each with its interval; ``beats_deaf``; the name ``deaf_system``; and ``deaf_unfitted`` with its name.
    scores : DataFrame
        The score table, a row per scene and metric, for `compare`, `rank`, `trend` and `summarize`.
    results : dict
        The official result keys, plus intervals and provenance: what ``mixlab score --out`` holds.
    """

    summary: pd.DataFrame
    scores: pd.DataFrame
    results: dict[str, Any]
    _evaluation: Matching = field(compare=False)
    _verdicts: Verdicts = field(compare=False)

    @cached_property
    def per_card(self) -> pd.DataFrame:
        """A row per matched card: ``eid``, ``modality``, ``reference``, ``prediction`` and a column per field."""
        rows = per_card_rows(self._evaluation)
        names = pd.DataFrame(rows, columns=["eid", "modality", "reference", "prediction"])
        return names.join(pd.DataFrame([row["scores"] for row in rows], dtype=float))

    def save(self, out: PathLike, *, per_card: PathLike | None = None, verdicts: PathLike | None = None) -> None:
        """Write the results as JSON and, if asked, the per-card file and the verdicts for replay."""
        check_outputs([out, per_card, verdicts])
        if verdicts:
            self._verdicts.export(verdicts)
        if per_card:
            write_jsonl(per_card, per_card_rows(self._evaluation))
        write_json(out, self.results)

    def __repr__(self) -> str:
        return str(headline(self.summary).to_string(index=False, float_format="{:.3f}".format, na_rep="-"))

    def _repr_html_(self) -> str:
        return str(headline(self.summary).to_html(index=False, float_format="{:.3f}".format, na_rep="–"))


def headline(summary: pd.DataFrame) -> pd.DataFrame:
    """The rows and columns to look at first."""
    rows = summary[summary["metric"].isin(MAIN_METRICS)]
    return rows[["system", "modality", "metric", "score", "low", "high", "deaf", "gain", "n_clusters"]].rename(
        columns={"n_clusters": "scenes"}
    )


def summarize_with_controls(scores: pd.DataFrame, controls: Sequence[str], bootstrap: Bootstrap) -> pd.DataFrame:
    """Each score beside its controls. The plain ``gain`` is the one over the deaf baseline on the same cards.

    The intervals of ``deaf`` and ``gain`` also span those of ``deaf_in_sample``, which allows for the fitting.
    """
    controls = [*controls, "deaf_in_sample"]
    table = gain_over(scores[scores["condition"].isin(["model", *controls])], controls, "modality", bootstrap=bootstrap)
    for name in ("", "_gain"):
        for bound, outer in (("low", np.fmin), ("high", np.fmax)):
            held_out = table[f"deaf{name}_{bound}"]
            widened = outer(held_out, table[f"deaf_in_sample{name}_{bound}"])
            table[f"deaf{name}_{bound}"] = widened.where(held_out.notna())
    table = table.drop(columns=[name for name in table if name.startswith(("deaf_all_gain", "deaf_in_sample"))])
    table = table.rename(columns=lambda name: name.replace("deaf_gain", "gain"))
    return table.assign(beats_deaf=table["gain_low"] > _TIE)


@paused_gc()
def score_system(
    system: str,
    scenes: Sequence[Scene],
    predictions: Sequence[Prediction | None],
    verdicts: Verdicts,
    bootstrap: Bootstrap,
    about: Mapping[str, Any],
) -> Scores:
    """Score one system. `about` holds the result keys that describe the inputs."""
    matching = match_scenes(scenes, [prediction or Prediction() for prediction in predictions], verdicts)
    judge = describe_judge(verdicts)
    controls, names = _deaf_tallies(matching, verdicts, bootstrap.seed)
    unfitted = always_on(scenes) | middle_on_same_cards(matching)
    better = better_unfitted(controls["deaf"], unfitted)
    tallies = {"model": tally_matching(matching), **controls, "deaf": controls["deaf"] | better}
    scores = score_table(scenes, {(system, condition): tally for condition, tally in tallies.items()})
    summary = summarize_with_controls(scores, ["deaf"], bootstrap)
    summary = _with_names(summary, names | {key: unfitted_name(key[1]) for key in better}, unfitted)
    judge["judge"]["n_scenes_with_unscored_sfx"] = sum(pairing.sfx_unscored for pairing in matching.pairings)
    results = {
        "n_scenes": len(scenes),
        "n_scenes_without_prediction": sum(prediction is None for prediction in predictions),
        **_numbers(matching, summary),
        "deaf_note": FITTED_NOTE,
        "deaf_left_out": _LEFT_OUT if names and ("sfx", "segment_f1") not in names else "",
        **judge,
        **about,
        "bootstrap": asdict(bootstrap),
        "format_version": FORMAT_VERSION,
    }
    model_scores = scores[scores["condition"] == "model"].reset_index(drop=True)
    return Scores(summary, model_scores, to_plain(results), matching, verdicts)


def _deaf_tallies(
    matching: Matching, verdicts: Verdicts, seed: int
) -> tuple[dict[str, Tally], dict[tuple[str, str], str]]:
    """The deaf baseline out of fold and in sample, and the name of the deaf system behind each score.

    Tags, captions and sound-effect names need the judge. They are left out if that would cost money, or if recorded
    verdicts do not cover them. On a large dataset they are taken on a sample, since they take longer than the scoring.
    """
    scenes = matching.scenes
    sample = np.flatnonzero(assign_folds(scenes, seed)[1] < JUDGED_SCENES)
    is_whole = len(sample) == len(scenes)
    tallies: dict[str, Tally] = {"deaf": {}, "deaf_in_sample": {}}
    names = {}

    def add(part: Matching, rows: np.ndarray, *, judged: bool) -> None:
        deaf = fit_deaf(
            part.scenes, verdicts, judged=judged, seed=seed, n_judged=JUDGED_CARDS if is_whole else _FEW_CARDS
        )
        where = "" if len(rows) == len(scenes) else f", on {JUDGED_SCENES} of the scenes"
        for condition, answers in (("deaf", deaf), ("deaf_in_sample", deaf.in_sample or deaf)):
            for key, values in deaf_on_same_cards(answers, part).items():
                if key not in tallies[condition] and (not judged or is_whole or _needs_judge(*key)):
                    tallies[condition][key] = np.zeros((2, len(scenes)))
                    tallies[condition][key][:, rows] = values
                    names[key] = deaf_name(*key, judged=judged) + where

    if verdicts.judge.is_free or verdicts.judge.is_recorded:
        predictions = [matching.predictions[row] for row in sample.tolist()]
        with suppress(NotRecordedError):
            add(match_scenes([scenes[row] for row in sample.tolist()], predictions, verdicts), sample, judged=True)
    if not (is_whole and names):
        add(matching, np.arange(len(scenes)), judged=False)
    # Where every fold has the same answer, the second interval would only repeat the first.
    tallies["deaf_in_sample"] = {
        key: part for key, part in tallies["deaf_in_sample"].items() if not np.array_equal(part, tallies["deaf"][key])
    }
    return tallies, names


def _needs_judge(modality: str, metric: str) -> bool:
    return modality in ("sfx", "all") if metric in STAGE1_METRICS else metric not in MEASURED_FIELDS


def _with_names(summary: pd.DataFrame, names: dict[tuple[str, str], str], unfitted: Tally) -> pd.DataFrame:
    """Add the deaf system's name, and the unfitted one with its score."""
    keys = list(zip(summary["modality"], summary["metric"], strict=True))
    summary = summary.assign(
        deaf_system=[names.get(key, "") for key in keys],
        deaf_fitted=[key in names and names[key] != unfitted_name(key[1]) for key in keys],
        deaf_unfitted=[pooled(unfitted[key]) if key in unfitted else np.nan for key in keys],
        deaf_unfitted_system=[unfitted_name(key[1]) if key in unfitted else "" for key in keys],
    )
    # The deaf recall is that of the answer with the best F1, and always-on sources have a higher one.
    return summary.assign(beats_deaf=summary["beats_deaf"] & ~(summary["deaf_unfitted"] >= summary["score"]))


def describe_judge(verdicts: Verdicts) -> dict[str, Any]:
    """The result keys ``judge``, ``prompt_version`` and ``prompt_fingerprint``."""
    judge = verdicts.report()
    prompts = {key: judge.pop(key, None) for key in ("prompt_version", "prompt_fingerprint")}
    return {"judge": judge, **prompts}


def _place(modality: str, metric: str) -> tuple[str, ...]:
    """Where a metric sits in the results. Ours stay out of the official ``stage1`` and ``stage2``."""
    if metric in STAGE1_METRICS:
        kind, _, measure = metric.rpartition("_")
        return ("strict" if kind == "exact_event" else "stage1", kind, modality, measure)
    if metric == "end_to_end":
        return ("strict", metric, modality)
    return ("stage2", modality, metric) if metric == "card_score" else ("stage2", modality, "fields", metric, "score")


def _put(tree: dict[str, Any], place: tuple[str, ...], value: Any) -> None:
    for key in place[:-1]:
        tree = tree.setdefault(key, {})
    tree[place[-1]] = value


def _numbers(matching: Matching, summary: pd.DataFrame) -> dict[str, Any]:
    """Scores and counts, with ``intervals`` and ``deaf`` laid out like them."""
    rows = {(row["modality"], row["metric"]): row for row in summary.to_dict("records")}
    results: dict[str, Any] = {"stage1": {}, "stage2": {}, "strict": {}, "intervals": {}, "deaf": {}}

    def bounds(row: Mapping[Any, Any], prefix: str = "") -> list[float] | None:
        return None if pd.isna(row.get(f"{prefix}low")) else [row[f"{prefix}low"], row[f"{prefix}high"]]

    for modality in (*MODALITIES, "all"):
        card_metrics = ("card_score", *FIELDS[modality]) if modality in FIELDS else ()
        for metric in (*STAGE1_METRICS, "end_to_end", *card_metrics):
            row, place = rows.get((modality, metric), {}), _place(modality, metric)
            undefined = 0.0 if metric in STAGE1_METRICS else None  # as the official scorer has it
            _put(results, place, undefined if pd.isna(row.get("score")) else row["score"])
            _put(results["intervals"], place, bounds(row))
            if metric in FIELDS.get(modality, ()):
                _put(results, (*place[:-1], "n"), round(row.get("denominator", 0)))
            if not pd.isna(row.get("deaf")):
                deaf = {"deaf": row["deaf"], "interval": bounds(row, "deaf_"), "gain": row["gain"]}
                deaf |= {"gain_interval": bounds(row, "gain_"), "n_scenes": row["n_clusters"]}
                _put(results["deaf"], place, deaf | {name: row[name] for name in _ABOUT_DEAF})
    _add_counts(results, matching)
    return results


def _add_counts(results: dict[str, Any], matching: Matching) -> None:
    totals = matching.counts.sum(axis=0)
    for modality, own in zip((*MODALITIES, "all"), (*totals, totals.sum(axis=0)), strict=True):
        for kind, (hits, reference, predicted) in zip(KINDS, own.tolist(), strict=True):
            for name, count in (("tp", hits), ("fp", predicted - hits), ("fn", reference - hits)):
                _put(results, (*_place(modality, f"{kind}_{MEASURES[0]}")[:-1], name), count)
    tallies = {
        "n_reference_cards": Counter(modality for scene in matching.scenes for modality, _ in scene.cards),
        "n_predicted_cards": Counter(modality for own in matching.predictions for modality, _ in own.cards),
        "n_matched_cards": Counter(card.modality for card in matching.cards),
    }
    for modality in MODALITIES:
        results["stage2"][modality] |= {name: tally[modality] for name, tally in tallies.items()}


def per_card_rows(matching: Matching) -> list[dict[str, Any]]:
    """The lines of the official per-card file."""
    return [
        {
            "eid": matching.scenes[card.scene].eid,
            "modality": card.modality,
            "reference": card.reference_label,
            "prediction": matching.predictions[card.scene].card_names.get(("sfx", card.predicted_label))
            if card.modality == "sfx"
            else card.modality,
            "scores": scores,
        }
        for card, scores in zip(matching.cards, matching.scores, strict=True)
    ]
