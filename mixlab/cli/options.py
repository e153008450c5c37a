"""Flags and printing that several commands share."""

import argparse
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from mixlab.io.errors import InputError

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


def print_table(rows: Sequence[Sequence[object]]) -> None:
    """Print rows in aligned columns; the first row is the header."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def refuse_overwriting(outputs: Sequence[str | None], inputs: Sequence[str | None]) -> None:
    """Refuse an output path that is also an input, or another output."""
    taken = {os.path.realpath(path) for path in inputs if path}
    for path in filter(None, outputs):
        if os.path.realpath(path) in taken and not os.path.realpath(path).startswith(("/dev/", "/proc/")):
            raise InputError("is named twice, and writing it would destroy an input or another output", path)
        taken.add(os.path.realpath(path))
