"""Export a built benchmark's cards for people to correct, or read their corrections back."""

import argparse

from mixlab.io.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--benchmark", required=True, metavar="DIR", help="a folder written by mixlab build")
    direction = parser.add_mutually_exclusive_group(required=True)
    direction.add_argument("--export", metavar="SHEET", help="write the cards to this new .csv or .xlsx file")
    direction.add_argument("--corrections", metavar="SHEET", help="read this corrected spreadsheet")
    parser.add_argument("--scenes", type=int, metavar="N", help="with --export: only N scenes, drawn at random")
    parser.add_argument("--seed", type=int, default=0, help="seed of that draw (default 0)")
    parser.add_argument("--out", metavar="FILE", help="with --corrections: default validated_cards.jsonl in DIR")


def run(arguments: argparse.Namespace) -> None:
    from pathlib import Path

    from mixlab.scenes.validating import export_cards, import_cards

    if (arguments.export and arguments.out) or (arguments.corrections and arguments.scenes is not None):
        raise InputError("--scenes goes with --export, and --out with --corrections")
    if arguments.export:
        rows = export_cards(arguments.benchmark, arguments.export, scenes=arguments.scenes, seed=arguments.seed)
        print(f"Wrote {len(rows):,} cards to {arguments.export}. Correct cells in place, and put yes under 'checked'.")
        return
    out = Path(arguments.out or Path(arguments.benchmark, "validated_cards.jsonl"))
    print(import_cards(arguments.benchmark, arguments.corrections, out).to_string(index=False))
    print(f"Wrote {out}, and the same cards before correction to {out.stem}_original{out.suffix}")
