"""Stopping when the answer is known: swap a growing random sample of recordings until the verdict is settled."""

from collections import defaultdict

import numpy as np

from mixlab.io.errors import hypothetically
from mixlab.running.asking import Item
from mixlab.running.benchmark import answers_to
from mixlab.running.conditions import CONDITIONS, SAMPLED_SWAP
from mixlab.running.costs import BudgetSpentError
from mixlab.running.hearing import Started
from mixlab.running.runner import AllFailedError, Runner
from mixlab.stats.bootstrap import Bootstrap
from mixlab.verdict.deciding import LOOKS, MIN_RECORDINGS, needs_swap_run, swap_systems, verdicts

SWAP = CONDITIONS["swap"]._replace(name=SAMPLED_SWAP)


def swap_until_settled(runner: Runner, bootstrap: Bootstrap) -> None:
    """After the original condition, ask as much of the swap as the verdict needs: none if the swap is free.

    The sample and the looks depend on the seed alone, so a run that is resumed stops at the same place.
    """
    benchmark, family = runner.benchmark, runner.benchmark.family
    with hypothetically():
        answers = answers_to(benchmark, runner.run).answers
        scores = family.score(answers)
    if answers["clip"].nunique() < MIN_RECORDINGS or not needs_swap_run(benchmark, answers, scores, bootstrap):
        return

    waiting = _in_random_order(runner)
    started: list[Started] = []
    for look in (*LOOKS, len(runner.items)):
        items: list[Item] = []
        while waiting and len(started) + len(items) < look:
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
        with hypothetically():
            rows = [*runner.run.rows["original"], *(row for start in started for row in start.rows)]
            both = answers_to(benchmark, rows).answers
            swaps = swap_systems(benchmark, both, family.score(both), bootstrap.seed)
        if verdicts(benchmark, swaps, bootstrap)["verdict"].iloc[0] != "undecided":
            break
    if started:
        runner.finish(SAMPLED_SWAP, started)


def _in_random_order(runner: Runner) -> list[list[Item]]:
    """The items of each recording, shuffled."""
    recordings = defaultdict(list)
    for item in runner.items:
        recordings[item["clip"]].append(item)
    names = sorted(recordings)
    return [recordings[names[number]] for number in np.random.default_rng(runner.settings.seed).permutation(len(names))]
