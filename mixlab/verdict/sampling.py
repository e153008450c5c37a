"""Stopping when the answer is known: swap a growing random sample of recordings until the verdict is settled."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from mixlab.io.errors import hypothetically
from mixlab.running.asking import Item, Row
from mixlab.running.benchmark import answers_to
from mixlab.running.conditions import CONDITIONS, SAMPLED_SWAP
from mixlab.running.costs import BudgetSpentError
from mixlab.running.hearing import Started
from mixlab.running.runner import AllFailedError, Runner
from mixlab.stats.bootstrap import Bootstrap
from mixlab.verdict.categories import categories_of
from mixlab.verdict.deciding import MIN_RECORDINGS, Verdict
from mixlab.verdict.swaps import LOOKS, MOST, SHARE_OF_A_LOOK, Swapped, swap_systems

SWAP = CONDITIONS["swap"]._replace(name=SAMPLED_SWAP)


def swap_until_settled(runner: Runner, bootstrap: Bootstrap, by: Sequence[str]) -> None:
    """After the original condition, ask as much of the swap as the verdict needs: none if the swap is free.

    Only ``listens`` ends it early, and with `by` only that in every category. ``deaf`` takes a swap of every item.
    The sample and the looks depend on the seed alone, so a run that is resumed stops at the same place.
    """
    benchmark = runner.benchmark

    def look(rows: list[Row]) -> tuple[Swapped, bool]:
        with hypothetically():
            answers = answers_to(benchmark, [*runner.run.rows["original"], *rows]).answers
            [swapped] = swap_systems(benchmark, answers, benchmark.family.score(answers)).values()
        categories = categories_of(benchmark, answers, by)
        verdict = Verdict(benchmark, swapped._replace(share=SHARE_OF_A_LOOK), categories, bootstrap.confidence)
        is_open = by and len(verdict.listens_in) < sum(category.is_picked for category in categories)
        return swapped, verdict.finding.verdict == "listens" and not is_open

    free, is_settled = look([])
    if free.items["clip"].nunique() < MIN_RECORDINGS or is_settled:
        return
    wanted, looks = runner.items, list(LOOKS)
    if free.evidence and free.evidence.covers.mean() >= MOST:
        unreached = set(free.items.index[~free.evidence.covers & free.items["is_answered"]])
        wanted, looks = [item for item in wanted if item["id"] in unreached], []

    waiting = _in_random_order(wanted, runner.settings.seed)
    started: list[Started] = []
    for size in (*looks, len(wanted)):
        items: list[Item] = []
        while waiting and len(started) + len(items) < size:
            items += waiting.pop()
        if not items:
            continue
        batch = runner.start(SWAP, items)
        try:
            runner.ask(SAMPLED_SWAP, batch)
        except (AllFailedError, BudgetSpentError) as error:
            runner.leave_unfinished(f"the swap ended before the verdict was settled: {error}")
            break
        started += batch
        if waiting and look([row for start in started for row in start.rows])[1]:
            break
    if started:
        runner.finish(SAMPLED_SWAP, started)


def _in_random_order(items: list[Item], seed: int) -> list[list[Item]]:
    """The items of each recording, shuffled."""
    recordings = defaultdict(list)
    for item in items:
        recordings[item["clip"]].append(item)
    names = sorted(recordings)
    return [recordings[names[number]] for number in np.random.default_rng(seed).permutation(len(names))]
