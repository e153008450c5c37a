"""What ``score`` and ``evaluate`` share about the judge of scenes: its limits, and the sheet on its error."""

import argparse
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from mixlab.cli.options import print_table
from mixlab.display.markup import format_score


def add_sheet_arguments(parser: argparse.ArgumentParser) -> None:
    """Add ``--sample-verdicts`` and ``--better-verdicts``."""
    add = parser.add_argument_group("the judge's error").add_argument
    add("--sample-verdicts", metavar="FILE", help="write a CSV sheet of 100 random scenes' verdicts to label")
    add("--better-verdicts", metavar="FILE", help="that sheet, filled in: corrects the judged scores")


def add_judge_limits(add: Callable[..., object]) -> None:
    """Add the flags that say how hard a chat judge is tried."""
    add("--judge-attempts", type=int, metavar="N", help="tries for each verdict (default 2)")
    add("--judge-max-tokens", type=int, metavar="N", help="limit of a first reply (default 512)")
    add("--max-judge-failures", type=float, metavar="SHARE", help="stop above this (default 0.05)")


def write_sheet(result: object, arguments: argparse.Namespace) -> None:
    """Write the blank sheet, if one was asked for."""
    if arguments.sample_verdicts:
        from mixlab.cards.judge_error import sample_verdicts

        sample_verdicts(result, arguments.sample_verdicts, seed=arguments.seed)


def print_corrected(corrected_rows: Iterable[Mapping[Any, Any]]) -> None:
    """Print the main corrected scores, if there are any."""
    from mixlab.cards.tally import MAIN_METRICS

    rows = [("metric", "type", "judged", "corrected [95% interval]", "scenes labelled")]
    for row in corrected_rows:
        if row["metric"] in MAIN_METRICS:
            corrected = format_score(row["score"], row["low"], row["high"])
            labelled = f"{row['n_sampled']} of {row['n_clusters']}"
            rows.append((row["metric"], row["modality"], format_score(row["judged"]), corrected, labelled))
    if len(rows) > 1:
        print()
        print_table(rows)
