"""`did_it_listen`: the verdict of `evaluate`, with every metric under every control."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from mixlab.cards.judges.choice import JudgeLike, as_judge
from mixlab.cards.judging import Verdicts
from mixlab.cards.under_controls import scores_under_controls
from mixlab.choice.layouts import Columns
from mixlab.display.markup import format_score
from mixlab.evaluation.assessment import Assessment, beside_deaf, deaf_systems, read_replies
from mixlab.evaluation.families import family_of, load_benchmark
from mixlab.io.errors import InputError, MixlabWarning, warn
from mixlab.io.files import PathLike
from mixlab.running.asking import asked_entries
from mixlab.running.benchmark import Benchmark
from mixlab.running.conditions import CONDITIONS
from mixlab.running.control_table import Controls, control_table
from mixlab.running.runner import Run
from mixlab.stats.bootstrap import Bootstrap


def did_it_listen(
    dataset: PathLike | pd.DataFrame | Benchmark,
    runs: Run | PathLike | Sequence[Run | PathLike],
    *,
    judge: JudgeLike = None,
    reading: str = "official",
    judged_controls: bool = True,
    split: str | None = None,
    columns: Columns | None = None,
    bootstrap: Bootstrap | None = None,
) -> Controls:
    """Give each system's verdict, as `evaluate` does, and its scores under each control on the items that all share.

    Parameters
    ----------
    dataset, split, columns
        As for `run`. Audio is never decoded.
    runs : Run, path-like or a sequence of them
        What `run` returned or wrote: files, folders of them or patterns. Each system needs its ``original``.
    judge, reading, judged_controls
        For scenes, as for `diagnose`.
    bootstrap : Bootstrap, optional
        Interval settings. Both sides of a difference see the same resampled scenes or clips.
    """
    bootstrap = bootstrap or Bootstrap()
    options: dict[str, Any] = {"columns": columns} if columns else {}
    if is_scenes := family_of(dataset, split, options) == "scenes":
        judge = as_judge(judge)
        options |= {} if isinstance(dataset, Benchmark) else {"judge": judge, "rule": reading}
    benchmark = load_benchmark(dataset, split=split, replies_only=True, **options)
    with warnings.catch_warnings():  # a run on part of the benchmark is compared on that part
        warnings.filterwarnings("ignore", r".*(missing prediction row|lacks \d+ replies)", MixlabWarning)
        answers = read_replies(benchmark, runs)
    answers = answers[answers["ending"] != "missing"]
    shared = _on_shared_items(answers, len(benchmark.items))
    assessment = Assessment(benchmark, answers, bootstrap)

    if is_scenes:
        verdicts = Verdicts(as_judge(judge))
        scores, deaf = scores_under_controls(shared, verdicts, judged=judged_controls, seed=bootstrap.seed)
    else:
        scores = benchmark.family.score(shared).assign(modality="all")
        scores = scores[scores["metric"] == benchmark.metric]
        deaf = beside_deaf(scores, deaf_systems(benchmark, shared, bootstrap.seed), "modality", bootstrap)
    table = control_table(scores, deaf, bootstrap)
    incomplete = {name: _n_incomplete(run) for name, run in shared.groupby(["system", "condition"])}
    table["n_incomplete"] = [incomplete[name] for name in zip(table["system"], table["condition"], strict=True)]

    summary = assessment.summary.set_index("system").loc[list(dict.fromkeys(shared["system"]))].reset_index()
    sentences = {row["system"]: _sentence(row, table) for row in summary.to_dict("records")}
    note = f"{shared['id'].nunique():,} {benchmark.family.unit}. {assessment.about['note']}".strip()
    return Controls(table, sentences, scores, benchmark.provenance, note, summary)


def _on_shared_items(answers: pd.DataFrame, n_items: int) -> pd.DataFrame:
    """The answers to the items that every run has, by system and in the order of the table of conditions."""
    ids = [set(run) for _, run in answers.groupby(["system", "condition"])["id"]]
    if not ids or not (shared := set.intersection(*ids)):
        raise InputError("the runs have no item in common")
    if len(shared) < n_items:
        warn(f"only the {len(shared):,} of {n_items:,} items that every run has are compared")
    places = {name: place for place, name in enumerate(CONDITIONS)}
    order = {"system": pd.factorize(answers["system"])[0], "condition": answers["condition"].map(places)}
    ordered = answers.loc[pd.DataFrame(order).sort_values(list(order), kind="stable").index]
    return ordered[ordered["id"].isin(shared)]


def _n_incomplete(run: pd.DataFrame) -> int:
    if isinstance(run["reply"].iloc[0], dict) and "eid" in run["reply"].iloc[0]:  # a scene's row holds several replies
        return sum(entry["status"] != "complete" for entry in asked_entries(list(run["reply"])))
    return int(run["ending"].notna().sum())


def _sentence(verdict: Mapping[str, Any], table: pd.DataFrame) -> str:
    """The verdict under the opening words that programs look for."""
    rows = table[(table["system"] == verdict["system"]) & table["condition"].isin(["no-audio", "silence", "noise"])]
    drops = rows[(rows["modality"] == "all") & rows["metric"].isin(["segment_f1", "accuracy"])]["difference_high"] < 0
    if verdict["verdict"] == "listens":
        opening = "Yes" if verdict["beats_deaf"] else "Yes, though no better than the deaf baseline"
    elif verdict["swap"]:
        opening = "Not shown"
    elif len(drops) and drops.all():
        opening = "It notices whether there is audio; only swap can show that it hears which"
    else:
        opening = "No verdict"
    reason = verdict["reason"]
    if verdict["verdict"] == "listens" and not verdict["beats_deaf"]:
        lead = format_score(*(verdict[f"above_deaf{end}"] for end in ("", "_low", "_high")), signed=True)
        reason += f" Its lead over the deaf score, {lead}, is not shown to be above 0."
    return f"{opening}: {reason.partition(': ')[2] if verdict['verdict'] != 'deaf' else reason[0].lower() + reason[1:]}"
