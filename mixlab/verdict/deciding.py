"""Did the model listen? The one verdict, which compares a system with itself on its own clip and on another's."""

import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd

from mixlab.display.markup import format_score
from mixlab.running.benchmark import Benchmark
from mixlab.running.conditions import SAMPLED_SWAP
from mixlab.stats.bootstrap import Bootstrap
from mixlab.stats.deaf import BOOKKEEPING, LOWER_IS_BETTER
from mixlab.stats.permutation import Drop
from mixlab.verdict.swaps import Evidence, by_item, free_swap, plan_free_swap, swap_run

MIN_RECORDINGS = 10
MIN_COVERAGE = 0.4  # of a system's items, for a swap to show that it is deaf
_ENOUGH_FOR_FREE = 0.75  # of its answered items, for a swap run to add little to the free swap
# A sampled swap is judged after so many items, and at its end. Each early look, and one at the free swap before them,
# uses up this share of the error rate.
LOOKS = (50, 100, 150, 300, 600, 2_400)
_SHARE_OF_A_LOOK = 0.04

# What a benchmark gives -> the verb, and what a swap replaces.
_WORDS = {
    "audio": ("listened", "clip"),
    "image": ("looked", "image"),
    "text": ("read", "notation"),
    "mixed": ("listened, looked or read", "music"),
}
_DROP_COLUMNS = ("unswapped", "swapped", "drop", "drop_low", "drop_high", "drop_p")
_NO_EVIDENCE: dict[str, Any] = {
    "swap": "",
    "swap_metric": "",
    "n_swapped": 0,
    "n_left_out": 0,
    **dict.fromkeys(_DROP_COLUMNS, np.nan),
}


class Swapped(NamedTuple):
    """One system's `by_item` table, the swap that decides, and the share of the error rate that this may use."""

    items: pd.DataFrame
    evidence: Evidence | None
    share: float = 1.0


def swap_systems(benchmark: Benchmark, answers: pd.DataFrame, scores: pd.DataFrame, seed: int) -> dict[str, Swapped]:
    """`answers` and their `scores` hold each system's ``original`` condition, and its swap run if there is one."""
    runs = dict(iter(with_seconds(benchmark, answers).groupby(["system", "condition"], sort=False)))
    scored = dict(iter(scores.groupby(["system", "condition"], sort=False, observed=True)))
    swaps = {}
    for system in answers["system"].unique():
        items = by_item(runs[system, "original"], scored[system, "original"])
        swap = next((name for name in ("swap", "swapped", SAMPLED_SWAP) if (system, name) in scored), None)
        from_run, share = None, 1.0
        if swap:
            swapped = by_item(runs[system, swap], scored[system, swap])
            is_early = swap == SAMPLED_SWAP and (swapped["ending"] != "missing").sum() < len(items)
            from_run = swap_run(items, swapped, (scored[system, "original"], scored[system, swap]), is_sample=is_early)
            if swap == SAMPLED_SWAP:
                share = _SHARE_OF_A_LOOK if is_early else 1 - _SHARE_OF_A_LOOK * (1 + len(LOOKS))
        evidence = _choose(benchmark, items, from_run, seed)
        swaps[system] = Swapped(items, evidence, share if evidence is from_run else 1.0)
    return swaps


def verdicts(benchmark: Benchmark, swaps: Mapping[str, Swapped], bootstrap: Bootstrap) -> pd.DataFrame:
    """A row per system: ``verdict``, ``reason``, and the figures that they rest on."""
    return pd.DataFrame([{"system": system, **_decide(benchmark, *swap, bootstrap)} for system, swap in swaps.items()])


def drops_of_every_metric(swaps: Mapping[str, Swapped], bootstrap: Bootstrap) -> pd.DataFrame:
    """A row per system and metric, from the swap that gave its verdict. A metric that measures listening drops."""
    rows = []
    for system, (_, evidence, share) in swaps.items():
        for metric in [name for name in evidence.metrics if name not in BOOKKEEPING] if evidence else ():
            drop = cast(Evidence, evidence).drop(metric, share * (1 - bootstrap.confidence) / 2, bootstrap.seed)
            rows.append({"system": system, "metric": metric, **_drop_columns(metric, drop)})
    return pd.DataFrame(rows, columns=["system", "metric", *_DROP_COLUMNS]).dropna(subset="drop", ignore_index=True)


def _drop_columns(metric: str, drop: Drop) -> dict[str, float]:
    sign = -1 if metric in LOWER_IS_BETTER else 1
    values = sign * drop.right + 0.0, sign * drop.wrong + 0.0, drop.drop, drop.low, drop.high, drop.p
    return dict(zip(_DROP_COLUMNS, values, strict=True))


def with_seconds(benchmark: Benchmark, answers: pd.DataFrame) -> pd.DataFrame:
    """Give each answer the length of its audio, from the run, the item or a file at hand; else NaN."""
    seconds = pd.to_numeric(answers["seconds"], errors="coerce") if "seconds" in answers else np.nan
    answers = answers.assign(seconds=seconds)
    unknown = answers[answers["seconds"].isna() & (answers["condition"] == "original")].drop_duplicates("id")
    lengths = {item["id"]: benchmark.family.files.seconds(item, unpack=False) for item in unknown.to_dict("records")}
    known = answers["id"].map(lengths).where(answers["condition"] == "original")
    return answers.assign(seconds=answers["seconds"].fillna(known.astype(float)))


def needs_swap_run(benchmark: Benchmark, answers: pd.DataFrame, scores: pd.DataFrame, bootstrap: Bootstrap) -> bool:
    """Whether one run's free swap neither covers most of it nor, at the level of an early look, shows listening."""
    items = by_item(with_seconds(benchmark, answers), scores)
    blocks = plan_free_swap(benchmark, items, bootstrap.seed)
    if sum(block.size for block in blocks) >= _ENOUGH_FOR_FREE * items["is_answered"].sum():
        return False
    evidence = free_swap(benchmark, items, blocks, bootstrap.seed) if blocks else None
    return bool(_decide(benchmark, items, evidence, _SHARE_OF_A_LOOK, bootstrap)["verdict"] != "listens")


def _choose(benchmark: Benchmark, items: pd.DataFrame, from_run: Evidence | None, seed: int) -> Evidence | None:
    """One test alone decides, and it is chosen by how many items it covers, before either is scored."""
    blocks = plan_free_swap(benchmark, items, seed)
    if from_run and sum(block.size for block in blocks) < 0.9 * from_run.n_covered:
        return from_run
    return free_swap(benchmark, items, blocks, seed) if blocks else from_run


def _decide(
    benchmark: Benchmark, items: pd.DataFrame, evidence: Evidence | None, share: float, bootstrap: Bootstrap
) -> dict[str, Any]:
    drops = {}
    metrics = benchmark.family.evidence or (benchmark.metric,)
    level = (1 - bootstrap.confidence) / 2 / len(metrics)  # each metric is one more chance
    if evidence and evidence.n_recordings >= MIN_RECORDINGS:
        for name in metrics:
            metric = f"tolerant_{name}" if f"tolerant_{name}" in evidence.metrics else name
            drop = evidence.drop(metric, level * share, bootstrap.seed)
            if not math.isnan(drop.low):
                drops[metric] = drop
    if not (evidence and drops):
        return {"verdict": "undecided", "reason": _why_no_test(benchmark, items, evidence), **_NO_EVIDENCE}

    shown = [metric for metric, drop in drops.items() if drop.low > _by_length(drop, evidence) and drop.p <= level]
    metric = shown[0] if shown else max(drops, key=lambda name: drops[name].high)
    drop, is_covered = drops[metric], evidence.n_covered >= MIN_COVERAGE * len(items)
    is_deaf = drop.high < benchmark.margin and drop.low <= 0 and is_covered
    verdict = "listens" if shown else "deaf" if is_deaf else "undecided"
    row = {
        "swap": evidence.kind,
        "swap_metric": metric,
        "n_swapped": evidence.n_items,
        "n_left_out": evidence.n_unanswered + evidence.n_unfair,
        **_drop_columns(metric, drop),
    }
    verb = _WORDS[benchmark.family.medium][0]
    figures = _figures(benchmark, len(items), evidence, row)
    if verdict == "undecided":
        reason = f"Undecided: {figures}; {_what_would_settle(benchmark, items, evidence, drop, is_covered)}."
    elif verdict == "deaf":
        reason = f"No sign that it {verb}: {figures}, which stays under the margin of {benchmark.margin:g}."
    else:
        reason = f"It {verb}: {figures}."
    return {"verdict": verdict, "reason": reason, **row}


def _by_length(drop: Drop, evidence: Evidence) -> float:
    """The drop that length alone could cause: a reply that fills its own clip misses that share of another."""
    return evidence.length_gap * max(abs(drop.right), abs(drop.wrong))


def _figures(benchmark: Benchmark, n_items: int, evidence: Evidence, row: dict[str, Any]) -> str:
    medium = _WORDS[benchmark.family.medium][1]
    metric = re.sub(r"_f(1?)$", r" F\1", row["swap_metric"]).replace("end_to_end", "end-to-end score").replace("_", " ")
    part = f"{evidence.n_items:,}" if evidence.n_items == n_items else f"{evidence.n_items:,} of {n_items:,}"
    change = "a rise" if row["swap_metric"] in LOWER_IS_BETTER else "a drop"
    return (
        f"in a {evidence.kind} on {part} {benchmark.family.unit}{_left_out(evidence)}, {metric} is "
        f"{format_score(row['unswapped'])} with the right {medium} and {format_score(row['swapped'])} with another, "
        f"{change} of {format_score(row['drop'], row['drop_low'], row['drop_high'])}"
    )


def _left_out(evidence: Evidence) -> str:
    causes = {"failed, refused or unread": evidence.n_unanswered, "with no fair partner": evidence.n_unfair}
    counted = " and ".join(f"{count:,} {cause}" for cause, count in causes.items() if count)
    return f" (leaving out {counted})" if counted else ""


def _what_would_settle(
    benchmark: Benchmark, items: pd.DataFrame, evidence: Evidence, drop: Drop, is_covered: bool
) -> str:
    if evidence.is_sample:
        return "swapping the other recordings too may settle it"
    if not is_covered and evidence.n_unanswered >= len(items) - evidence.n_covered - evidence.n_unanswered:
        return "too few replies count, so it takes a run with more that can be read"
    if not is_covered:
        return "a swap run on the whole benchmark would settle it" if evidence.kind == "free swap" else _MORE_ALIKE
    if 0 < drop.low <= _by_length(drop, evidence):
        return f"the partners' lengths differ enough to explain that, so {_MORE_ALIKE}"
    # The interval must clear 0 or the margin, whichever is nearer to hand; twice the clips give 80% power.
    room = max(drop.drop, benchmark.margin - max(drop.drop, 0))
    growth = 2 * ((drop.high - drop.drop) / room) ** 2
    more = max(evidence.n_recordings * (growth - 1), evidence.n_recordings / 2)
    return f"about {float(f'{more:.2g}'):,.0f} more recordings would settle it"


_MORE_ALIKE = "it takes more recordings of each task and length"


def _why_no_test(benchmark: Benchmark, items: pd.DataFrame, evidence: Evidence | None) -> str:
    unit, n_recordings = benchmark.family.unit, items["clip"].nunique()
    n_unanswered = evidence.n_unanswered if evidence else int((~items["is_answered"]).sum())
    if n_recordings < MIN_RECORDINGS:
        return f"Undecided: a verdict takes at least {MIN_RECORDINGS} recordings, and there are {n_recordings}."
    if n_unanswered > len(items) / 2:
        return (
            f"Undecided: on {n_unanswered:,} of {len(items):,} {unit} the reply failed, was refused or could not be "
            "read, so it takes a run with more that can be."
        )
    if evidence and evidence.kind == "swap run":
        return f"Undecided: only {evidence.n_items:,} swaps count{_left_out(evidence)}; {_MORE_ALIKE}."
    return f"Undecided: too few {unit} share a prompt for a free swap; a swap run would settle it."
