"""The flags and the printed table of ``mixlab score`` that carry the judge's error into the interval."""

import argparse
from typing import TYPE_CHECKING

from mixlab.cli.options import bootstrap_from, print_table
from mixlab.display.markup import format_score

if TYPE_CHECKING:
    from mixlab.cards.result_file import Scores


def add_sheet_arguments(parser: argparse.ArgumentParser) -> None:
    """Add ``--sample-verdicts`` and ``--better-verdicts``."""
    add = parser.add_argument_group("the judge's error").add_argument
    add("--sample-verdicts", metavar="FILE", help="write a CSV sheet of 100 random scenes' verdicts to label")
    add("--better-verdicts", metavar="FILE", help="that sheet, filled in: corrects the judged scores")


def use_sheets(result: "Scores", arguments: argparse.Namespace) -> None:
    """Write the blank sheet, and put the scores that the filled one corrects into the results."""
    from mixlab.cards.judge_error import correct_for_judge, sample_verdicts
    from mixlab.io.files import to_plain

    if arguments.better_verdicts:
        table = correct_for_judge(result, arguments.better_verdicts, bootstrap=bootstrap_from(arguments))
        result.results["judge_error"] = to_plain(table.to_dict("records"))
    if arguments.sample_verdicts:
        sample_verdicts(result, arguments.sample_verdicts, seed=arguments.seed)


def print_corrected(result: "Scores") -> None:
    """Print the main corrected scores, if there are any."""
    from mixlab.cards.tally import MAIN_METRICS

    rows = [("metric", "type", "judged", "corrected [95% interval]", "scenes labelled")]
    for row in result.results.get("judge_error", []):
        if row["metric"] in MAIN_METRICS:
            corrected = format_score(row["score"], row["low"], row["high"])
            labelled = f"{row['n_sampled']} of {row['n_clusters']}"
            rows.append((row["metric"], row["modality"], format_score(row["judged"]), corrected, labelled))
    if len(rows) > 1:
        print()
        print_table(rows)
