"""Flags and number formats that several commands share."""

import argparse
import math
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mixlab.stats.bootstrap import Bootstrap


def add_bootstrap_arguments(parser: argparse.ArgumentParser) -> None:
    """Add ``--resamples``, ``--interval`` and ``--seed``."""
    group = parser.add_argument_group("95% intervals")
    group.add_argument("--resamples", type=int, default=10_000, metavar="N", help="default 10000; 0 for none")
    group.add_argument("--interval", choices=("percentile", "bca"), default="percentile", help="default percentile")
    group.add_argument("--seed", type=int, default=0, help="seed of everything random (default 0)")


def bootstrap_from(arguments: argparse.Namespace) -> "Bootstrap":
    """The settings that `add_bootstrap_arguments` asked for."""
    from mixlab.stats.bootstrap import Bootstrap

    return Bootstrap(resamples=arguments.resamples, method=arguments.interval, seed=arguments.seed)


def format_score(score: float | None, low: float | None = None, high: float | None = None) -> str:
    """``0.615 [0.540, 0.690]``; the score alone without an interval, and a dash without a score."""
    if score is None or math.isnan(score):
        return "-"
    if low is None or high is None or math.isnan(low):
        return f"{score:.3f}"
    return f"{score:.3f} [{low:.3f}, {high:.3f}]"
