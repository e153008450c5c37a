"""Fit psychometric curves and thresholds to a model's replies to a sweep of stimuli."""

import argparse

from mixlab.cli.options import print_table
from mixlab.display.markup import printable
from mixlab.io.outputs import check_outputs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--stimuli", required=True, metavar="DIR", help="made by mixlab stimuli --sweep")
    parser.add_argument("--replies", required=True, nargs="+", metavar="R", help="files or folders of replies")
    parser.add_argument("--out", required=True, metavar="DIR", help="for the tables and figures")


def run(arguments: argparse.Namespace) -> None:
    from mixlab.report.sonic_items import provenance_of, save_curves
    from mixlab.sonic.perception import psychometric

    check_outputs([], folders=[arguments.out])
    curves = psychometric(arguments.replies, arguments.stimuli)
    shown = save_curves(arguments.out, curves, provenance=provenance_of(arguments.stimuli))
    print_table([list(shown), *shown.map(str).map(printable).to_numpy().tolist()])
    print(f"Tables and figures: {arguments.out}")
