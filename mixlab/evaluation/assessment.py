"""From a benchmark's answers to the tables of a result: scores, ranks, deaf scores and verdicts."""

from dataclasses import asdict, dataclass
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from mixlab.display.markup import format_score, in_words
from mixlab.io.errors import Caveat, InputError, caveat, excerpt
from mixlab.replies.answers import Joined
from mixlab.replies.other_scores import harness_tables, item_values
from mixlab.result.result import MAIN_TABLES, Makers, Result, Tables, as_records
from mixlab.running.benchmark import Benchmark, Scored
from mixlab.running.conditions import CONDITIONS, SAMPLED_SWAP
from mixlab.stats.bootstrap import Bootstrap
from mixlab.stats.comparisons import compare, rank
from mixlab.stats.deaf import BOOKKEEPING, LOWER_IS_BETTER
from mixlab.verdict.deaf import Rivals, beside_deaf, deaf_rivals
from mixlab.verdict.deciding import Swapped, drops_of_every_metric, swap_systems, verdicts

if TYPE_CHECKING:
    from mixlab.running.runner import Run

MAX_CATEGORY_VALUES = 200  # a column with more is an identifier, and gets no breakdown

_FIRST = ["system", "n", "score", "low", "high", "rank_low", "rank_high", "deaf", "deaf_system", "beats_deaf"]
_CONTROL_COLUMNS = [
    "system",
    "condition",
    "metric",
    "versus",
    "n",
    "score",
    "versus_score",
    "difference",
    "low",
    "high",
]
_MANY_UNREAD = 0.05  # of a system's items
_RULES_DIFFER = 0.02  # in the main score


@dataclass(repr=False, eq=False)
class Assessment:
    """Makes the tables of a `Result`, which documents them."""

    benchmark: Benchmark
    joined: Joined
    bootstrap: Bootstrap

    def result(self, caveats: list[Caveat], run: "Run | None") -> Result:
        """The summary is made now, so that its errors and caveats come from `evaluate`. The rest waits for its use."""
        family, metric = self.benchmark.family, self.benchmark.metric
        self._check_runs()
        caveats += self._caveats_of_scores()
        further = Tables(self._further_tables(), caveats)
        about = {"family": family.name, "unit": family.unit, "lower_is_better": metric in LOWER_IS_BETTER}
        about |= {"margin": self.benchmark.margin, "note": "", **family.about(), "inputs": self._inputs()}
        about |= {"bootstrap": asdict(self.bootstrap)} | ({} if run is None else self._about_run(run))
        main = Tables({name: partial(getattr, self, name) for name in (*MAIN_TABLES, "all_scores")}, caveats)
        return Result(self._name(), metric, self.benchmark.provenance, about, caveats, further, run, main, self)

    @cached_property
    def original(self) -> pd.DataFrame:
        """The answers under the original condition."""
        return self.joined.answers[self.joined.answers["condition"] == "original"].reset_index(drop=True)

    @cached_property
    def all_scores(self) -> pd.DataFrame:
        scores = self.benchmark.family.score(self.joined.answers)
        known = scores.loc[scores["condition"] == "original", "metric"].unique()
        if self.benchmark.metric not in known:
            cause = f"{self.benchmark.name} has no metric {excerpt(self.benchmark.metric)}"
            raise InputError(f"{cause}; choose with --metric among {excerpt(', '.join(known), 400)}")
        return scores

    @cached_property
    def scores(self) -> pd.DataFrame:
        return self.all_scores[self.all_scores["condition"] == "original"].reset_index(drop=True)

    @cached_property
    def metrics(self) -> pd.DataFrame:
        table = beside_deaf(self.scores, self._rivals, self.bootstrap, with_gain=self._is_scenes)
        return table.drop(columns=["condition", "numerator", "denominator"])

    @cached_property
    def summary(self) -> pd.DataFrame:
        sign = -1 if self.benchmark.metric in LOWER_IS_BETTER else 1
        ranks = rank(self._main.assign(numerator=sign * self._main["numerator"]), bootstrap=self.bootstrap)
        table = self.metrics[self.metrics["metric"] == self.benchmark.metric].drop(columns="metric")
        items = [self._swaps[system].items for system in table["system"]]
        table = table.assign(n=list(map(len, items)), n_unanswered=[int((~run["is_answered"]).sum()) for run in items])
        table = table.merge(ranks[["system", "rank", "rank_low", "rank_high"]])
        table = table.merge(verdicts(self.benchmark, self._swaps, self.bootstrap))
        table = table.astype(dict.fromkeys(["rank", "rank_low", "rank_high"], "Int64"))
        first = [*_FIRST, "verdict", "reason"]
        return table[[*first, *table.columns.drop(first)]].sort_values("rank", kind="stable", ignore_index=True)

    @property
    def differences(self) -> pd.DataFrame:
        place = {system: number for number, system in enumerate(self.summary["system"])}
        shared = self._main[self._main["item"].isin(self._shared_items)]
        ordered = shared.sort_values("system", key=lambda names: names.astype(str).map(place), kind="stable")
        return compare(ordered if len(shared) else self._main[:1], bootstrap=self.bootstrap).drop(
            columns=["condition", "metric"]
        )

    @property
    def breakdowns(self) -> pd.DataFrame:
        """An item with several values of a category counts under each."""
        columns = ["system", "category", "value", "n", "score", "low", "high", "deaf", "deaf_system", "beats_deaf"]
        items, tables = self.original.drop_duplicates("id"), []
        for category in self.benchmark.family.categories(items):
            values = items[["id", category]].set_axis(["item", "value"], axis=1).explode("value")
            values = values[values["value"].notna() & (values["value"] != "")].drop_duplicates()
            if 1 < values["value"].nunique() <= MAX_CATEGORY_VALUES:
                scores = self._main.astype({"item": str}).merge(values.sort_values("value", key=_natural), how="right")
                table = beside_deaf(scores.dropna(subset="system"), self._rivals, self.bootstrap, ("value",))
                sizes = self.original[["system", "id"]].drop_duplicates().merge(values, left_on="id", right_on="item")
                sizes = sizes.groupby(["system", "value"]).size().rename("n")
                tables.append(table.join(sizes, on=["system", "value"]).assign(category=category))
        return pd.concat(tables, ignore_index=True)[columns] if tables else pd.DataFrame(columns=columns)

    @property
    def controls(self) -> pd.DataFrame:
        """The main score or, under a control that has none, the next metric on which the verdict rests."""
        wanted = list(dict.fromkeys([self.benchmark.metric, *self.benchmark.family.evidence]))
        table = self._under_controls(wanted).drop_duplicates(["system", "condition"], ignore_index=True)
        return table[_CONTROL_COLUMNS]

    @property
    def items(self) -> pd.DataFrame:
        answers, family = self.original, self.benchmark.family
        shown = family.show(answers)
        # Questions show the reading of the rule in use, while "unparsed" is always of the tolerant one.
        is_unread = (item_values(self.scores, "unparsed", answers) == 1) & (family.name != "questions")
        shown["reading"] = shown["reading"].astype(object).mask(is_unread | (shown["reading"] == ""), None)
        table = answers[["system", "id", "clip"]].assign(**shown[["question", "reply", "reading", "reference"]])
        table = table.assign(ending=answers["ending"], score=item_values(self._main, self.benchmark.metric, answers))
        further = [*answers.columns.intersection(["harness_score"]), *family.categories(answers)]
        further = [*(["trial"] if answers["trial"].any() else []), *(name for name in further if name not in table)]
        return table.assign(**shown.drop(columns=table.columns, errors="ignore"), **answers[further])

    @property
    def _is_scenes(self) -> bool:
        return self.benchmark.family.name == "scenes"

    @cached_property
    def _main(self) -> pd.DataFrame:
        return self.scores[self.scores["metric"] == self.benchmark.metric]

    @cached_property
    def _rivals(self) -> list[Rivals]:
        return deaf_rivals(self.benchmark.family.deaf, self.original, self.bootstrap.seed)

    @cached_property
    def _swaps(self) -> dict[str, Swapped]:
        return swap_systems(self.benchmark, self.joined.answers, self.all_scores, self.bootstrap.seed)

    @cached_property
    def _shared_items(self) -> set[str]:
        return set.intersection(*(set(swap.items.index) for swap in self._swaps.values()))

    def _under_controls(self, metrics: list[str]) -> pd.DataFrame:
        """Each control's scores, and their paired differences from those of the condition that it is held against."""
        answers = self.joined.answers
        scores = self.all_scores[self.all_scores["metric"].isin(metrics)]
        runs, tables = dict(iter(scores.groupby(["system", "condition"], sort=False, observed=True))), []
        for (system, condition), run in runs.items():
            versus = CONDITIONS[condition].versus if condition in CONDITIONS else "original"
            versus = versus if (system, versus) in runs else "original"
            if condition != "original":
                asked = answers.loc[(answers["system"] == system) & (answers["condition"] == condition), "id"]
                baseline = runs[system, versus]
                both = pd.concat([run, baseline[baseline["item"].isin(asked)]])
                pairs = compare(both, between="condition", baseline=versus, bootstrap=self.bootstrap)
                tables.append(
                    pairs.sort_values("metric", key=lambda names: names.map(metrics.index)).assign(n=asked.nunique())
                )
        names = {"a": "condition", "b": "versus", "score_a": "score", "score_b": "versus_score"}
        table = pd.concat(tables, ignore_index=True).rename(columns=names) if tables else pd.DataFrame()
        return table.reindex(columns=[*_CONTROL_COLUMNS, "p"])

    def _control_metrics(self) -> pd.DataFrame:
        """Every metric under each control, beside the deaf score on the items or cards of that run."""
        answers = self.joined.answers[self.joined.answers["condition"] != "original"]
        whole = answers[answers["condition"] != SAMPLED_SWAP]
        rivals = deaf_rivals(self.benchmark.family.deaf, whole, self.bootstrap.seed)
        table = beside_deaf(self.all_scores[self.all_scores["condition"] != "original"], rivals, self.bootstrap)
        table = table[["system", "condition", "metric", "score", "low", "high", "n_clusters", "deaf", "deaf_system"]]
        pairs = self._under_controls(list(self.all_scores["metric"].unique())).drop(
            columns=["n", "score", "versus_score"]
        )
        pairs = pairs.rename(columns={"low": "difference_low", "high": "difference_high"})
        return table.merge(pairs, how="left").dropna(subset="score", ignore_index=True)

    def _further_tables(self) -> Makers:
        swaps = cache(partial(drops_of_every_metric, self._swaps, self.bootstrap))
        deaf = [rivals.scores for rivals in self._rivals]
        scored = Scored(self.original, self.scores, self.bootstrap, deaf, self.metrics, swaps)
        tables = dict(self.benchmark.family.tables(scored))
        if len(set(self.metrics["metric"]) - BOOKKEEPING) > 1 and self.summary["drop"].notna().any():
            tables["swaps"] = swaps
        if len(self.original) < len(self.joined.answers):
            tables["control_metrics"] = self._control_metrics
        if "harness_score" in self.original and self.original["harness_score"].notna().any():
            shown = self.original.assign(reply=self.benchmark.family.show(self.original)["reply"])
            logged = harness_tables(shown, self.scores, self.benchmark.metric, self.bootstrap)
            tables |= {name: table.copy for name, table in logged.items()}
        return tables

    def _check_runs(self) -> None:
        answers = self.joined.answers
        if "prompt_fingerprint" in answers:
            n_prompts = answers.groupby("system", sort=False)["prompt_fingerprint"].nunique()
            for system in n_prompts.index[n_prompts > 1]:
                caveat(
                    "its runs used different prompts, so a difference between them need not be the control's", system
                )
        if any(len(swap.items) > len(self._shared_items) for swap in self._swaps.values()):
            cause = "the systems were asked different items, so their scores and ranks are not comparable"
            caveat(f"{cause}; their differences are on the {len(self._shared_items):,} that all were asked")

    def _caveats_of_scores(self) -> list[Caveat]:
        """What the summary's own figures call for. They stand beside it, so they need no warning."""
        caveats, metric, unit = [], self.benchmark.metric, self.benchmark.family.unit
        tolerant = self.metrics[self.metrics["metric"] == f"tolerant_{metric}"].set_index("system")["score"]
        for system, score in zip(self.summary["system"], self.summary["score"], strict=True):
            items = self._swaps[system].items
            n_unread = int((~items["is_answered"] & ~items["ending"].isin(["missing", "failed", "refused"])).sum())
            if n_unread >= _MANY_UNREAD * len(items):
                cause = f"its replies to {n_unread:,} of {len(items):,} {unit} are empty or could not be read"
                caveats.append(Caveat(system, f"{cause}, and are scored as no answer"))
            if abs(tolerant.get(system, score) - score) >= _RULES_DIFFER:
                both = f"{format_score(score)} by the official rule and {format_score(tolerant[system])} by mixlab's"
                caveats.append(
                    Caveat(system, f"its {in_words(metric)} is {both} (--rule tolerant), on which the verdict rests")
                )
        return caveats

    def _name(self) -> str:
        """Items that replies carry get a benchmark's name only if they are as many, or in its owners' layout."""
        name, size = self.benchmark.name, self.benchmark.family.size
        n_items = self.original["id"].nunique()
        if not self.joined.are_items_carried or size in (None, n_items):
            return name
        caveat(f"the replies carry {n_items:,} items, where {name} has {size:,}; check them against it with --data")
        is_logged = any(entry["harness"] for entry in self.joined.inputs)
        is_unknown = "benchmark" in self.original and name not in set(self.original["benchmark"])
        return f"{name} (unchecked)" if is_logged or is_unknown else name

    def _inputs(self) -> list[dict[str, Any]]:
        """Where the benchmark is given, the keys are its own."""
        key = {} if self.joined.are_items_carried else {"key": self.benchmark.items.attrs.get("key_column")}
        return [entry | key for entry in self.joined.inputs]

    def _about_run(self, run: "Run") -> dict[str, Any]:
        first = run.rows["original"][0]
        return {"run": as_records(run.summary), **{name: first[name] for name in ("system_prompt",) if name in first}}


def _natural(values: pd.Series) -> pd.Series:
    """Numbers, and ranges that begin with one, sort by value, before any words. Other values sort as text."""
    numbers = pd.to_numeric(values.astype(str).str.extract(r"^(?:under )?(-?\d+\.?\d*)", expand=False))
    return values.astype(str) if numbers.isna().all() else numbers - values.astype(str).str.startswith("under") / 2
