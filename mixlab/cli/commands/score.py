"""Score MixCardBench predictions, with intervals and the deaf baseline."""

import argparse

from mixlab.cli.card_options import add_card_arguments, judge_from
from mixlab.cli.judge_error import add_sheet_arguments, print_corrected, use_sheets
from mixlab.cli.options import bootstrap_from, print_table
from mixlab.io.markup import format_score
from mixlab.io.outputs import check_outputs
from mixlab.io.records import paused_gc


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--predictions", required=True, metavar="FILE", help="JSON Lines, a scene a line")
    parser.add_argument("--out", required=True, metavar="FILE", help="results, as JSON")
    parser.add_argument("--per-card", metavar="FILE", help="also write each matched card's field scores")
    add_card_arguments(parser)
    add_sheet_arguments(parser)


@paused_gc()
def run(arguments: argparse.Namespace) -> None:
    from mixlab.cards.schema import MEASURED_FIELDS
    from mixlab.cards.scoring import score
    from mixlab.cards.tally import HEADLINE_METRICS, STRICT_METRICS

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
    rows = [("metric", "type", "score [95% interval]", "deaf", "listening gain")]
    for metric in (*HEADLINE_METRICS, *MEASURED_FIELDS, *STRICT_METRICS):
        for row in result.summary[result.summary["metric"] == metric].itertuples():
            own, gain = format_score(row.score, row.low, row.high), format_score(row.gain, row.gain_low, row.gain_high)
            rows.append((metric, row.modality, own, format_score(row.deaf), gain))
    print_table(rows)
    print("\nDeaf is the best constant answer. Where it needs the judge, mixlab diagnose gives it.")
    print(result.results["comparability"])
    print_corrected(result)
