"""Diagnosing one or more systems: controls, located errors and comparisons."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from mixlab.cards.bands import band_table
from mixlab.cards.deaf import Deaf, deaf_on_all_cards, deaf_on_same_cards, fit_deaf, swap_tally
from mixlab.cards.deaf_unfitted import always_on, better_unfitted, middle_on_same_cards
from mixlab.cards.judging import NotRecordedError, Verdicts
from mixlab.cards.matching import Matching, match_scenes
from mixlab.cards.misbinding import locate_misbinding
from mixlab.cards.result_file import describe_judge, headline, summarize_with_controls
from mixlab.cards.scene_detail import SceneDetail, scene_detail
from mixlab.cards.schema import Prediction, Scene, modality_of
from mixlab.cards.snr import recall_by_snr
from mixlab.cards.source_errors import LocatedError, locate_source_errors
from mixlab.cards.tally import MAIN_METRICS, STAGE1_METRICS, Tally, score_table, tally_matching
from mixlab.io.errors import require_choice, warn
from mixlab.io.files import PathLike, write_json
from mixlab.io.outputs import check_outputs
from mixlab.io.progress import progress
from mixlab.io.tables import write_csv
from mixlab.stats.bootstrap import Bootstrap
from mixlab.stats.comparisons import clusters_needed, compare, rank, trend
from mixlab.stats.summary import summarize

FORMAT_VERSION = 1
ERROR_KINDS = ("omitted", "invented", "conflated", "split", "mistimed", "misbound")
_TABLES = ("fields", "errors", "error_rates", "misbinding", "differences", "ranks", "polyphony", "trends", "bands")
_OPTIONAL_TABLES = ("snr", "references", "judges", "judge_agreement")

Result = TypeVar("Result")


@dataclass(repr=False, eq=False)
class Diagnosis:
    """What `mixlab.diagnose` returns. Each table is computed when first used; docs/diagnosis.md lists their columns.

    Attributes
    ----------
    scores : DataFrame
        The score table. Its ``condition`` is ``model``, or one of the controls ``deaf``, ``deaf_in_sample``,
        ``deaf_all`` and ``swap``.
    errors : DataFrame
        A row per located error.
    references, judges, judge_agreement : DataFrame or None
        Present when validated references or other judges were given.
    about : dict
        Judge, settings, versions and the counts of warnings.
    """

    scores: pd.DataFrame
    errors: pd.DataFrame
    about: dict[str, Any]
    _evaluations: dict[str, Matching]
    _misbinding: pd.DataFrame
    _deaf: Deaf
    _verdicts: Verdicts
    _bootstrap: Bootstrap
    references: pd.DataFrame | None = None
    judges: pd.DataFrame | None = None
    judge_agreement: pd.DataFrame | None = None

    @property
    def _own(self) -> pd.DataFrame:
        return self.scores[self.scores["condition"] == "model"].drop(columns="condition")

    @property
    def _main(self) -> pd.DataFrame:
        own = self._own
        return own[own["metric"].isin(MAIN_METRICS)]

    @cached_property
    def _where_present(self) -> pd.DataFrame:
        """Scenes without a type hold only its false alarms, and would make sparse scenes look hardest."""
        present = {(scene.eid, modality_of(label)) for scene in self._scenes for label in scene.events}
        main = self._main
        return main[pd.MultiIndex.from_frame(main[["item", "modality"]]).isin(present) | (main["modality"] == "all")]

    @cached_property
    def fields(self) -> pd.DataFrame:
        """Every Stage 1 number and card field beside the deaf baseline, the listening gain and the swap control."""
        table = summarize_with_controls(self.scores, ["deaf", "deaf_all", "swap"], self._bootstrap)
        table = table.drop(columns="numerator").rename(columns={"metric": "field", "denominator": "n"})
        first = ["system", "modality", "field", "score", "deaf", "gain"]
        table["stage"] = np.where(table["field"].isin(STAGE1_METRICS), 1, 2)
        return table[[*first, *table.columns.drop(first)]]

    @cached_property
    def deaf(self) -> pd.DataFrame:
        """The deaf baseline on the whole dataset, whichever sources the systems found."""
        return deaf_table(self._deaf, self._scenes, self._bootstrap)

    @cached_property
    def error_rates(self) -> pd.DataFrame:
        """Errors of each kind per scene, with intervals."""
        eids = pd.Series([scene.eid for scene in self._scenes]).value_counts()
        cells = pd.MultiIndex.from_product([self.systems, ERROR_KINDS, eids.index], names=["system", "kind", "cluster"])
        counts = self.errors.groupby(["system", "kind", "eid"]).size().reindex(cells, fill_value=0)
        table = counts.rename("numerator").reset_index()
        rates = summarize(table.assign(denominator=table["cluster"].map(eids)), "kind", bootstrap=self._bootstrap)
        return rates.rename(columns={"score": "per_scene", "numerator": "count"}).drop(columns="denominator")

    @cached_property
    def misbinding(self) -> pd.DataFrame:
        """How often a value fits another source of its scene better than its own, against sources of other scenes."""
        names = {"metric": "field", "score_a": "rate", "score_b": "chance", "difference": "excess"}
        columns = ["system", "modality", *names.values(), "low", "high", "p", "n_clusters"]
        if self._misbinding.empty:
            return pd.DataFrame(columns=columns)
        table = compare(self._misbinding, "modality", between="condition", baseline="chance", bootstrap=self._bootstrap)
        return table.rename(columns=names)[columns]

    @cached_property
    def differences(self) -> pd.DataFrame:
        """Paired differences between every two systems, with Holm's correction within each score."""
        return compare(self._own, "modality", bootstrap=self._bootstrap)

    @cached_property
    def ranks(self) -> pd.DataFrame:
        """Each system's rank on the headline scores, with its interval."""
        return rank(self._main, "modality", bootstrap=self._bootstrap)

    @cached_property
    def polyphony(self) -> pd.DataFrame:
        """The headline scores for each number of sources in the scene, over the scenes that hold the type."""
        table = summarize(self._where_present, ["modality", "polyphony"], bootstrap=self._bootstrap)
        return table.sort_values("polyphony", kind="stable", ignore_index=True)

    @cached_property
    def snr(self) -> pd.DataFrame:
        """How much of a source is found, by how far it stands above the rest. Empty unless the scenes were built."""
        return recall_by_snr(self._evaluations, self._bootstrap)

    @cached_property
    def trends(self) -> pd.DataFrame:
        """The change in each headline score per added source, with cluster-robust errors."""
        return trend(self._where_present, "polyphony", "modality", confidence=self._bootstrap.confidence)

    @cached_property
    def bands(self) -> pd.DataFrame:
        """Agreement and bias of the frequency profile in each band."""
        return band_table(self._evaluations, self._bootstrap)

    def scenes_needed(self, difference: float = 0.02) -> pd.DataFrame:
        """How many scenes it takes to detect `difference` in each headline score, with power 0.8 at level 0.05."""
        # Scenes without a given type of source count too, and only the whole table has a row for every scene.
        table = clusters_needed(self._own, difference, "modality").rename(columns={"clusters_needed": "scenes_needed"})
        return table[table["metric"].isin(MAIN_METRICS)].reset_index(drop=True)

    def worst_scenes(self, system: str | None = None, n: int = 10, *, kind: str | None = None) -> pd.DataFrame:
        """A system's `n` worst scenes: by card points lost end to end, or by the number of errors of one `kind`."""
        system = self.system_named(system)
        own = self._own
        own = own[(own["system"] == system) & (own["modality"] == "all")].astype({"item": str, "metric": str})
        sums = own.groupby(["metric", "item"])[["numerator", "denominator"]].sum()
        table = pd.DataFrame({"polyphony": {scene.eid: scene.polyphony for scene in self._scenes}}).rename_axis("eid")
        for metric in ("segment_f1", "end_to_end"):
            part = sums[sums.index.get_level_values("metric") == metric].droplevel("metric")
            table[metric] = part["numerator"] / part["denominator"]
        table["points_lost"] = part["denominator"] - part["numerator"]
        errors = self.errors[self.errors["system"] == system]
        counts = pd.crosstab(errors["eid"], errors["kind"]).reindex(
            index=table.index, columns=ERROR_KINDS, fill_value=0
        )
        table = table.join(counts.rename_axis(columns=None)).reset_index()
        if kind is not None:
            require_choice("kind", kind, ERROR_KINDS)
            table = table[table[kind] > 0]
        order = [*([kind] if kind else []), "points_lost", "segment_f1"]
        return table.sort_values(order, ascending=[name == "segment_f1" for name in order], ignore_index=True).head(n)

    def scene(self, eid: str, system: str | None = None) -> SceneDetail:
        """One scene's timelines, cards and errors for one system, as tables. `mixlab.view_scene` draws them."""
        system = self.system_named(system)
        errors = self.errors[(self.errors["system"] == system) & (self.errors["eid"] == eid)]
        return scene_detail(self._evaluations[system], eid, system, errors.reset_index(drop=True))

    @property
    def systems(self) -> list[str]:
        """The systems' names."""
        return list(self._evaluations)

    @property
    def _scenes(self) -> Sequence[Scene]:
        return self._evaluations[self.systems[0]].scenes

    def system_named(self, system: str | None) -> str:
        """Check a system's name. It may be left out when there is only one."""
        if system is None and len(self.systems) == 1:
            return self.systems[0]
        require_choice("system", system, tuple(self.systems))
        return str(system)

    def save(self, out: PathLike, *, difference: float = 0.02, verdicts: PathLike | None = None) -> None:
        """Write every table as CSV into a folder, with ``diagnosis.json``, and if asked the verdicts for replay."""
        out = Path(out).expanduser()
        check_outputs([verdicts, *saved_files(out)], folders=[out])
        tables = {name: getattr(self, name) for name in (*_TABLES, "deaf", *_OPTIONAL_TABLES)}
        tables["snr"] = None if self.snr.empty else self.snr
        tables["scenes_needed"] = self.scenes_needed(difference)
        worst = {system: self.worst_scenes(system, 50) for system in self.systems}
        tables["worst_scenes"] = pd.concat(worst, names=["system"]).reset_index("system")
        if verdicts:
            self._verdicts.export(verdicts)
        for name, table in tables.items():
            if table is None:
                Path(out, f"{name}.csv").unlink(missing_ok=True)  # an earlier run's would pass for this one's
            else:
                write_csv(Path(out, f"{name}.csv"), table, exact_columns=("eid",))
        answers = [
            {"sources": answer.events, "cards": {label: card for (_, label), card in answer.cards.items()}}
            for answer in self._deaf.answers
        ]
        write_json(Path(out, "diagnosis.json"), {**self.about, "deaf_answers_by_fold": answers})

    def _headline(self) -> pd.DataFrame:
        return headline(self.fields.rename(columns={"field": "metric"}))

    def __repr__(self) -> str:
        return str(self._headline().to_string(index=False, float_format="{:.3f}".format, na_rep="-"))

    def _repr_html_(self) -> str:
        return str(self._headline().to_html(index=False, float_format="{:.3f}".format, na_rep="–"))


def deaf_table(deaf: Deaf, scenes: Sequence[Scene], bootstrap: Bootstrap) -> pd.DataFrame:
    """The deaf baseline on a whole dataset: a row per modality and field. One scene alone gives no rows."""
    scores = score_table(scenes, {("deaf", "deaf"): deaf_on_all_cards(deaf, len(scenes))})
    if scores.empty:
        return pd.DataFrame(columns=["modality", "field", "score", "low", "high", "n_clusters", "n"])
    table = summarize(scores.drop(columns=["system", "condition"]), "modality", bootstrap=bootstrap)
    return table.drop(columns="numerator").rename(columns={"metric": "field", "denominator": "n"})


def diagnose_systems(
    scenes: Sequence[Scene],
    systems: Mapping[str, Sequence[Prediction]],
    verdicts: Verdicts,
    *,
    judged_controls: bool,
    bootstrap: Bootstrap,
) -> Diagnosis:
    """Score each system, then run the controls and locate the errors."""
    matchings = {name: match_scenes(scenes, own, verdicts) for name, own in systems.items()}
    verdicts.check()  # a judge that fails on the scoring is not asked for the controls too
    unrecorded: set[str] = set()

    def control(name: str, run: Callable[..., Result]) -> Result:
        try:
            return run(verdicts, judged=judged_controls, seed=bootstrap.seed)
        except NotRecordedError:
            unrecorded.add(name)
            return run(verdicts, judged=False, seed=bootstrap.seed)

    deaf = control("the deaf baseline", partial(fit_deaf, scenes))
    floor = deaf_on_all_cards(deaf, len(scenes))
    tallies: dict[tuple[str, str], Tally] = {}
    misbinding: dict[tuple[str, str], Tally] = {}
    errors = []
    for name, matching in progress(matchings.items(), "Diagnosing", unit="system"):
        swap = control("the swap control", partial(swap_tally, matching))
        fitted = deaf_on_same_cards(deaf, matching)
        own = {
            "model": tally_matching(matching),
            "deaf": fitted | better_unfitted(fitted, always_on(scenes) | middle_on_same_cards(matching)),
            "deaf_in_sample": deaf_on_same_cards(deaf.in_sample or deaf, matching),
            "deaf_all": floor,
            "swap": swap,
        }
        tallies |= {(name, condition): tally for condition, tally in own.items()}
        misbound, rates = control("misbinding", partial(locate_misbinding, matching))
        misbinding |= {(name, condition): tally for condition, tally in rates.items()}
        located = sorted(locate_source_errors(matching, verdicts) + misbound, key=lambda error: error.scene)
        errors += [_error_row(name, scenes[error.scene], error) for error in located]
    if unrecorded:
        warn(
            f"the recorded verdicts do not cover {' or '.join(sorted(unrecorded))}, so these are given only where no "
            "judge is needed; diagnose with a live judge and --export-verdicts records them all"
        )
    about = describe_judge(verdicts) | {"n_scenes": len(scenes), "format_version": FORMAT_VERSION}
    about["judged_controls"] = judged_controls and not unrecorded
    columns = ["system", "eid", "kind", "modality", "reference", "prediction", "field", "other_source", "size"]
    return Diagnosis(
        score_table(scenes, tallies),
        pd.DataFrame(errors, columns=columns).astype({"size": float}),
        about,
        matchings,
        score_table(scenes, misbinding),
        deaf,
        verdicts,
        bootstrap,
    )


def _error_row(system: str, scene: Scene, error: LocatedError) -> tuple[Any, ...]:
    reference, other = (error.reference[:1], error.reference[1]) if error.field else (error.reference, None)
    sides = ("; ".join(labels) or None for labels in (reference, error.prediction))
    return (system, scene.eid, error.kind, error.modality, *sides, error.field, other, error.size)


def saved_files(out: PathLike) -> list[Path]:
    """The files that `Diagnosis.save` writes or removes."""
    tables = (*_TABLES, *_OPTIONAL_TABLES, "deaf", "scenes_needed", "worst_scenes")
    return [Path(out, "diagnosis.json"), *(Path(out, f"{name}.csv") for name in dict.fromkeys(tables))]
