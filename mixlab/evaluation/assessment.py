"""From a benchmark's answers to the tables of a result: scores, ranks, deaf scores and verdicts."""

import warnings
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd

from mixlab._version import __version__
from mixlab.io.errors import InputError, MixlabWarning, excerpt, warn
from mixlab.io.files import digest, to_plain
from mixlab.replies.naming import RunName
from mixlab.running.benchmark import Benchmark
from mixlab.running.conditions import CONDITIONS, SAMPLED_SWAP
from mixlab.running.runner import Run
from mixlab.stats.bootstrap import Bootstrap, ratio
from mixlab.stats.comparisons import compare, rank
from mixlab.stats.deaf import LOWER_IS_BETTER, against_deaf
from mixlab.stats.summary import summarize
from mixlab.verdict.deciding import verdicts
from mixlab.verdict.swaps import by_item

FORMAT_VERSION = 1
MAX_CATEGORY_VALUES = 200  # a column with more is an identifier, and gets no breakdown

_FIRST = ["system", "n", "score", "low", "high", "rank_low", "rank_high", "deaf", "deaf_system", "beats_deaf"]

DeafSystems = list[tuple[list[RunName], pd.DataFrame]]  # some runs, and the scores of their deaf systems


def read_replies(benchmark: Benchmark, replies: Any, *, controls_alone: bool = False) -> pd.DataFrame:
    """The answers of every system. A control holds only the items that it was asked.

    With `controls_alone`, a system that has one run, under a control, is scored on that and named for it.
    """
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", rf".*\({SAMPLED_SWAP}\) lacks", MixlabWarning)
        answers = benchmark.family.read(replies)
    if controls_alone:
        is_alone = answers.groupby("system")["condition"].transform("nunique").eq(1) & answers["condition"].ne(
            "original"
        )
        runs = answers.loc[is_alone, ["system", "condition"]].to_numpy()
        answers.loc[is_alone, "system"] = [name if control in name else f"{name} ({control})" for name, control in runs]
        answers.loc[is_alone, "condition"] = "original"
    is_original = answers["condition"] == "original"
    if orphans := sorted(set(answers["system"]) - set(answers["system"][is_original])):
        raise InputError(f"{orphans[0]} has no run under the original condition, with which controls are compared")
    answers = answers[is_original | (answers["ending"] != "missing")].reset_index(drop=True)
    if "prompt_fingerprint" in answers:
        n_prompts = answers.groupby("system", sort=False)["prompt_fingerprint"].nunique()
        for system in n_prompts.index[n_prompts > 1]:
            warn(f"the runs of {system} used different prompts, so a difference between them need not be the control's")
    return answers


@dataclass(frozen=True, repr=False, eq=False)
class Assessment:
    """The tables of `Result`, which documents them. Each is computed when it is first used."""

    _benchmark: Benchmark
    _answers: pd.DataFrame
    _bootstrap: Bootstrap = field(default_factory=Bootstrap)
    run: Run | None = None

    @property
    def benchmark(self) -> str:
        """The benchmark's name."""
        return self._benchmark.name

    @property
    def metric(self) -> str:
        """The name of the main score."""
        return self._benchmark.metric

    @property
    def provenance(self) -> str:
        """``recomputed`` for real data, ``demo`` for synthetic."""
        return self._benchmark.provenance

    @property
    def confidence(self) -> float:
        """The level of every interval, such as 0.95."""
        return self._bootstrap.confidence

    @cached_property
    def about(self) -> dict[str, Any]:
        """How the numbers were made: the family, the rule or the judge, the margin, and a ``note`` for captions."""
        family = self._benchmark.family
        how = {"family": family.name, "unit": family.unit, "lower_is_better": self.metric in LOWER_IS_BETTER}
        return {**how, "margin": self._benchmark.margin, "note": "", **family.about()}

    @cached_property
    def all_scores(self) -> pd.DataFrame:
        """The score table of every condition."""
        scores = self._benchmark.family.score(self._answers)
        if self.metric not in set(scores["metric"][scores["condition"] == "original"]):
            known = ", ".join(map(str, scores["metric"].unique()))
            raise InputError(f"{self.benchmark} has no metric {excerpt(self.metric)}; it has {known}")
        return scores

    @cached_property
    def scores(self) -> pd.DataFrame:
        """The score table of the original condition, for `summarize`, `compare` and `rank`."""
        return self.all_scores[self.all_scores["condition"] == "original"].reset_index(drop=True)

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """Every metric of every system, with its interval and its deaf score."""
        table = summarize(self.scores, bootstrap=self._bootstrap).drop(columns=["numerator", "denominator"])
        return table.merge(self._beside_deaf(self.scores), how="left").drop(columns="condition")

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row per system, best first: the main score, its rank, the deaf score and the verdict."""
        sign = -1 if self.metric in LOWER_IS_BETTER else 1
        ranks = rank(self._main.assign(numerator=sign * self._main["numerator"]), bootstrap=self._bootstrap)
        runs = {system: by_item(answers, self._of(system)) for system, answers in self._original.groupby("system")}
        table = self.metrics[self.metrics["metric"] == self.metric].drop(columns="metric")
        table = table.assign(
            n=[len(runs[system]) for system in table["system"]],
            n_unanswered=[int((~runs[system]["is_answered"]).sum()) for system in table["system"]],
        )
        table = table.merge(ranks[["system", "rank", "rank_low", "rank_high"]])
        table = table.merge(verdicts(self._benchmark, self._answers, self.all_scores, self._bootstrap))
        table = table.astype(dict.fromkeys(["rank", "rank_low", "rank_high"], "Int64"))
        first = [*_FIRST, "verdict", "reason"]
        return table[[*first, *table.columns.drop(first)]].sort_values("rank", kind="stable", ignore_index=True)

    @cached_property
    def differences(self) -> pd.DataFrame:
        """Paired differences in the main score between every two systems, with Holm's correction."""
        place = {system: number for number, system in enumerate(self.summary["system"])}
        ordered = self._main.sort_values("system", key=lambda names: names.astype(str).map(place), kind="stable")
        return compare(ordered, bootstrap=self._bootstrap).drop(columns=["condition", "metric"])

    @cached_property
    def breakdowns(self) -> pd.DataFrame:
        """The main score and the deaf score by ``category`` and ``value``. An item with several counts under each."""
        columns = ["system", "category", "value", "n", "score", "low", "high", "deaf", "deaf_system", "beats_deaf"]
        items, tables = self._original.drop_duplicates("id"), []
        for category in self._benchmark.family.categories(items):
            values = items[["id", category]].set_axis(["item", "value"], axis=1).explode("value")
            values = values[values["value"].notna() & (values["value"] != "")].drop_duplicates()
            if 1 < values["value"].nunique() <= MAX_CATEGORY_VALUES:
                scores = self._main.astype({"item": str}).merge(values.sort_values("value", key=_natural), how="right")
                scores = scores.dropna(subset="system")
                table = summarize(scores, "value", bootstrap=self._bootstrap).merge(self._beside_deaf(scores, "value"))
                tables.append(table.assign(category=category, n=table["value"].map(values["value"].value_counts())))
        return pd.concat(tables, ignore_index=True)[columns] if tables else pd.DataFrame(columns=columns)

    @cached_property
    def controls(self) -> pd.DataFrame:
        """The main score under each control that was run, and its paired difference from the one it is held against."""
        columns = ["system", "condition", "versus", "n", "score", "versus_score", "difference", "low", "high"]
        main = self.all_scores[self.all_scores["metric"] == self.metric]
        runs, tables = dict(iter(main.groupby(["system", "condition"], sort=False, observed=True))), []
        for (system, condition), scores in runs.items():
            versus = CONDITIONS[condition].versus if condition in CONDITIONS else "original"
            versus = versus if (system, versus) in runs else "original"
            if condition != "original":
                baseline = runs[system, versus]
                both = pd.concat([scores, baseline[baseline["item"].isin(scores["item"])]])
                pair = compare(both, between="condition", baseline=versus, bootstrap=self._bootstrap)
                tables.append(pair.assign(n=scores["item"].nunique()))
        names = {"a": "condition", "b": "versus", "score_a": "score", "score_b": "versus_score"}
        if not tables:
            return pd.DataFrame(columns=columns)
        return pd.concat(tables, ignore_index=True).rename(columns=names)[columns]

    @cached_property
    def items(self) -> pd.DataFrame:
        """A row per system and item, as text: ``question``, raw ``reply``, ``reading``, ``reference`` and ``score``."""
        shown = self._benchmark.family.show(self._original)
        sums = self._main.astype({"system": str, "item": str}).groupby(["system", "item"])[["numerator", "denominator"]]
        sums = sums.sum().reindex(pd.MultiIndex.from_frame(shown[["system", "id"]]))
        shown = shown.assign(score=ratio(*sums.to_numpy(dtype=float).T))
        columns = ["system", "id", "clip", "question", "reply", "reading", "reference", "ending", "score"]
        return shown.reindex(columns=columns).reset_index(drop=True)

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        """Further tables that only some benchmarks have, by name."""
        return dict(self._benchmark.family.tables(self._original, self._bootstrap))

    @cached_property
    def details(self) -> Any:
        """The family's own analysis: a `Diagnosis` for scenes, `Grades` for questions, a table for open answers."""
        with warnings.catch_warnings(action="ignore", category=MixlabWarning):  # reading the replies has given them
            return self._benchmark.family.details(self._original, self._bootstrap)

    def _check(self) -> None:
        """Compute the summary now, so that its errors and warnings come from `evaluate`."""
        _ = self.summary, self.about

    def to_dict(self) -> dict[str, Any]:
        """What ``result.json`` holds."""
        head = {"format_version": FORMAT_VERSION, "mixlab": __version__, "benchmark": self.benchmark}
        head |= {"metric": self.metric, "provenance": self.provenance, "systems": _records(self.summary)}
        cost = {} if self.run is None else {"run": _records(self.run.summary)}
        tables = {"metrics": _records(self.metrics), "controls": _records(self.controls), **cost}
        return dict(to_plain({**head, **tables, **self.about, "bootstrap": asdict(self._bootstrap)}))

    @cached_property
    def _original(self) -> pd.DataFrame:
        return self._answers[self._answers["condition"] == "original"]

    @cached_property
    def _main(self) -> pd.DataFrame:
        return self.scores[self.scores["metric"] == self.metric]

    @cached_property
    def _unparsed(self) -> pd.DataFrame:
        return self.scores[(self.scores["metric"] == "unparsed") & (self.scores["numerator"] > 0)]

    def _of(self, system: str) -> pd.DataFrame:
        return self._unparsed[self._unparsed["system"] == system]

    @cached_property
    def _deaf_systems(self) -> DeafSystems:
        return deaf_systems(self._benchmark, self._original, self._bootstrap.seed)

    def _beside_deaf(self, scores: pd.DataFrame, by: str | tuple[()] = ()) -> pd.DataFrame:
        return beside_deaf(scores, self._deaf_systems, by, self._bootstrap)


def deaf_systems(benchmark: Benchmark, answers: pd.DataFrame, seed: int) -> DeafSystems:
    """Score the deaf systems once for each group of runs that showed the same prompts, options in their order."""
    groups: dict[str, dict[RunName, pd.DataFrame]] = {}
    for name, run in answers.groupby(["system", "condition"], sort=False):
        groups.setdefault(digest(sorted(zip(run["id"], run["prompt"], strict=True))), {})[name] = run
    return [(list(runs), benchmark.family.deaf(pd.concat(runs.values()), seed)) for runs in groups.values()]


def beside_deaf(scores: pd.DataFrame, deaf: DeafSystems, by: str | tuple[()], bootstrap: Bootstrap) -> pd.DataFrame:
    """`against_deaf` for each group of runs."""
    runs = pd.MultiIndex.from_frame(scores[["system", "condition"]])
    tables = [against_deaf(scores[runs.isin(names)], candidates, by, bootstrap=bootstrap) for names, candidates in deaf]
    return pd.concat(tables, ignore_index=True)


def _natural(values: pd.Series) -> pd.Series:
    """Numbers, and ranges that begin with one, sort by value, before any words. Other values sort as text."""
    numbers = pd.to_numeric(values.astype(str).str.extract(r"^(?:under )?(-?\d+\.?\d*)", expand=False))
    return values.astype(str) if numbers.isna().all() else numbers - values.astype(str).str.startswith("under") / 2


def _records(table: pd.DataFrame) -> list[dict[str, Any]]:
    return list(table.astype(object).where(table.notna(), None).to_dict("records"))
