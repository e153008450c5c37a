"""Score MixCardBench predictions, with intervals and the deaf baseline."""

import argparse
from string import ascii_lowercase
from typing import TYPE_CHECKING

from mixlab.cli.card_options import add_card_arguments, judge_from
from mixlab.cli.judge_error import add_sheet_arguments, print_corrected, use_sheets
from mixlab.cli.options import bootstrap_from, print_table
from mixlab.display.markup import MISSING, format_score
from mixlab.io.outputs import check_outputs
from mixlab.io.records import paused_gc

if TYPE_CHECKING:
    from mixlab.cards.result_file import Scores


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--predictions", required=True, metavar="FILE", help="JSON Lines, a scene a line")
    parser.add_argument("--out", required=True, metavar="FILE", help="results, as JSON")
    parser.add_argument("--per-card", metavar="FILE", help="also write each matched card's field scores")
    add_card_arguments(parser)
    add_sheet_arguments(parser)


@paused_gc()
def run(arguments: argparse.Namespace) -> None:
    from mixlab.cards.scoring import score

    check_outputs(
        [arguments.out, arguments.per_card, arguments.export_verdicts, arguments.sample_verdicts],
        [arguments.dataset, arguments.predictions, arguments.verdicts, arguments.store, arguments.better_verdicts],
    )
    result = score(
        arguments.dataset,
        arguments.predictions,
        bootstrap=bootstrap_from(arguments),
        judge=judge_from(arguments),
        reading=arguments.reading,
        split=arguments.split,
    )
    use_sheets(result, arguments)
    result.save(arguments.out, per_card=arguments.per_card, verdicts=arguments.export_verdicts)
    _print(result)
    print_corrected(result)


def _print(result: "Scores") -> None:
    from mixlab.cards.schema import MEASURED_FIELDS
    from mixlab.cards.tally import HEADLINE_METRICS, STRICT_METRICS
    from mixlab.stats.deaf import FITTED_NOTE

    summary = result.summary.to_dict("records")
    rows = [
        row
        for metric in (*HEADLINE_METRICS, *MEASURED_FIELDS, *STRICT_METRICS)
        for row in summary
        if row["metric"] == metric
    ]
    marks: dict[str, str] = {}  # each deaf system's letter

    def marked(score: float, name: str) -> str:
        return f"{format_score(score)} {marks.setdefault(name, ascii_lowercase[len(marks)])}" if name else MISSING

    lines = [("metric", "type", "scenes", "score [95% interval]", "deaf", "unfitted", "listening gain")]
    for row in rows:
        gain = format_score(row["gain"], row["gain_low"], row["gain_high"])
        if row["gain_no_interval"] and gain != MISSING:
            gain += f" (no interval: {row['gain_no_interval']})"
        deaf = marked(row["deaf"], row["deaf_system"]), marked(row["deaf_unfitted"], row["deaf_unfitted_system"])
        score = format_score(row["score"], row["low"], row["high"])
        lines.append((row["metric"], row["modality"], row["n_clusters"], score, *deaf, gain))
    print_table(lines)
    fitted = {row["deaf_system"] for row in rows if row["deaf_fitted"]}
    print(
        "\nSystems that hear nothing:",
        *(f"{mark}  {name}{' (fitted)' * (name in fitted)}" for name, mark in marks.items()),
        sep="\n  ",
    )
    print(FITTED_NOTE)
    print(*filter(None, map(result.results.get, ("deaf_left_out", "fields_note", "comparability"))), sep="\n")
