"""Stopping when the answer is known: swap a growing random sample of recordings until the verdict is settled."""

import warnings
from collections import defaultdict

import numpy as np
import pandas as pd

from mixlab.io.errors import MixlabWarning, warn
from mixlab.running.asking import Item
from mixlab.running.conditions import CONDITIONS, SAMPLED_SWAP
from mixlab.running.costs import BudgetSpentError
from mixlab.running.hearing import Started
from mixlab.running.runner import AllFailedError, Runner
from mixlab.stats.bootstrap import Bootstrap
from mixlab.verdict.deciding import LOOKS, MIN_RECORDINGS, needs_swap_run, verdicts

SWAP = CONDITIONS["swap"]._replace(name=SAMPLED_SWAP)


def swap_until_settled(runner: Runner, bootstrap: Bootstrap) -> None:
    """After the original condition, ask as much of the swap as the verdict needs: none if the swap is free.

    The sample and the looks depend on the seed alone, so a run that is resumed stops at the same place.
    """
    benchmark, family = runner.benchmark, runner.benchmark.family
    with warnings.catch_warnings(action="ignore", category=MixlabWarning):  # the result gives them, once
        answers = family.read(runner.run)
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
            warn(f"the swap ended before the verdict was settled: {error}")
            break
        started += batch
        with warnings.catch_warnings(action="ignore", category=MixlabWarning):
            swapped = family.read([row for start in started for row in start.rows])
            swapped = swapped[swapped["ending"] != "missing"]
            both = pd.concat([answers, swapped], ignore_index=True), pd.concat([scores, family.score(swapped)])
        if verdicts(benchmark, *both, bootstrap)["verdict"].iloc[0] != "undecided":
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
