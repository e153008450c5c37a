"""Show whether systems listened to MixCardBench scenes, and where they went wrong."""

import argparse
from typing import TYPE_CHECKING

from mixlab.cli.card_options import add_card_arguments, judge_from
from mixlab.cli.options import bootstrap_from, print_table
from mixlab.display.markup import format_score
from mixlab.io.errors import InputError
from mixlab.io.outputs import check_outputs
from mixlab.io.records import paused_gc

if TYPE_CHECKING:
    from mixlab.cards.diagnosis import Diagnosis
    from mixlab.cards.judging import Judge


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--predictions", required=True, nargs="+", action="extend", metavar="FILE", help="a file for each system")
    add("--out", required=True, metavar="DIR", help="folder for fields.csv, errors.csv and the other tables")
    add("--no-judged-controls", action="store_true", help="ask the judge nothing beyond what scoring asks")
    add("--validated", metavar="DATASET", help="corrected references, to compare with the original ones")
    add("--validated-split", default="validated_235", metavar="NAME", help="their split (default %(default)s)")
    add(
        "--also-judge",
        action="append",
        default=[],
        metavar="BACKEND[:MODEL]",
        help="also rank under this judge, such as exact, openai:MODEL or replay:FILE; repeatable",
    )
    add("--detect", type=float, default=0.02, metavar="GAP", help="difference for scenes_needed.csv (default 0.02)")
    add_card_arguments(parser)


@paused_gc()
def run(arguments: argparse.Namespace) -> None:
    from mixlab.cards.diagnosis import saved_files
    from mixlab.cards.scoring import diagnose

    if not arguments.detect > 0:
        raise InputError(f"--detect must be positive, not {arguments.detect}")
    inputs = [arguments.dataset, *arguments.predictions, arguments.verdicts, arguments.store, arguments.validated]
    inputs += [name.partition(":")[2] for name in arguments.also_judge]
    check_outputs([arguments.export_verdicts, *saved_files(arguments.out)], inputs, folders=[arguments.out])
    diagnosis = diagnose(
        arguments.dataset,
        arguments.predictions,
        bootstrap=bootstrap_from(arguments),
        judge=judge_from(arguments),
        reading=arguments.reading,
        split=arguments.split,
        judged_controls=not arguments.no_judged_controls,
        validated=arguments.validated,
        validated_split=arguments.validated_split,
        other_judges=[_other_judge(arguments, name) for name in arguments.also_judge],
    )
    diagnosis.save(arguments.out, difference=arguments.detect, verdicts=arguments.export_verdicts)
    for system in diagnosis.systems:
        _print_system(diagnosis, system)
    print(diagnosis.about["comparability"])
    print(f"Every field, error and comparison is in {arguments.out}")


def _other_judge(arguments: argparse.Namespace, name: str) -> "Judge":
    backend, _, model = name.partition(":")
    return judge_from(
        arguments,
        judge_backend=backend,
        judge=model or None,
        verdicts=model if backend == "replay" else None,
        base_url=arguments.base_url if backend == "openai" else None,
        prompts="mixlab" if backend in ("entailment", "embedding", "exact") else arguments.prompts,
    )


def _print_system(diagnosis: "Diagnosis", system: str) -> None:
    from mixlab.cards.schema import MEASURED_FIELDS
    from mixlab.cards.tally import MAIN_METRICS

    fields = diagnosis.fields[diagnosis.fields["system"] == system]
    rows = [(system, "type", "score [95% interval]", "deaf", "listening gain", "swapped", "deaf on all cards")]
    for field in (*MAIN_METRICS, *MEASURED_FIELDS):
        for row in fields[fields["field"] == field].itertuples():
            own, gain = format_score(row.score, row.low, row.high), format_score(row.gain, row.gain_low, row.gain_high)
            deaf, swap, deaf_all = map(format_score, (row.deaf, row.swap, row.deaf_all))
            rows.append((field, row.modality, own, deaf, gain, swap, deaf_all))
    print_table(rows)
    rates = diagnosis.error_rates[diagnosis.error_rates["system"] == system]
    print("errors:", ", ".join(f"{n:.0f} {kind}" for kind, n in zip(rates["kind"], rates["count"], strict=True)), "\n")
