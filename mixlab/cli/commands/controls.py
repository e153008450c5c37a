"""Answer "did it listen?" from runs under controls, in one table and one figure."""

import argparse

from mixlab.cli.card_options import add_card_arguments, judge_from
from mixlab.cli.options import bootstrap_from, print_table
from mixlab.cli.question_options import columns_from
from mixlab.display.markup import format_score, printable
from mixlab.io.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--runs", required=True, nargs="+", action="extend", metavar="FILE", help="files or folders from mixlab run")
    add("--out", required=True, metavar="DIR", help="a report folder for the table and the figure")
    add("--columns", nargs="+", metavar="ROLE=NAME", help="for other layouts of questions, as for mixlab grade")
    add("--no-judged-controls", action="store_true", help="ask the judge nothing for the deaf baseline")
    add_card_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    import matplotlib

    matplotlib.use("Agg")
    from mixlab.cards.dataset import DEFAULT_SPLIT
    from mixlab.evaluation.controls import did_it_listen
    from mixlab.evaluation.families import family_of
    from mixlab.io.outputs import check_outputs
    from mixlab.report.control_plots import save_controls

    if arguments.export_verdicts:
        raise InputError("--export-verdicts is for mixlab score and mixlab diagnose")
    split = None if arguments.split == DEFAULT_SPLIT else arguments.split
    check_outputs([], [arguments.dataset, *arguments.runs], folders=[arguments.out])
    columns = columns_from(arguments)
    family = family_of(arguments.dataset, split, {"columns": columns} if columns else {})
    result = did_it_listen(
        arguments.dataset,
        arguments.runs,
        judge=judge_from(arguments) if family == "scenes" else None,
        reading=arguments.reading,
        judged_controls=not arguments.no_judged_controls,
        split=split,
        columns=columns,
        bootstrap=bootstrap_from(arguments),
    )
    item = f"controls/{family}"
    shown = save_controls(arguments.out, item, result)
    shown = shown.assign(deaf=shown["deaf"].map(format_score))
    print_table([list(shown), *shown.map(printable).itertuples(index=False)])
    print("\nDid it listen?")
    for system, verdict in result.verdicts.items():
        print(f"{printable(system)}: {verdict}")
    print(f"The figure and every measure are in {arguments.out}/{item}.{result.provenance}.png and .csv")
