"""List the benchmarks that evaluate knows by name."""

import argparse

from mixlab.cli.options import print_table


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--benchmark", metavar="NAME", help="say more of this one: its origin, credit, audio and rule")
    parser.add_argument("--out", metavar="F.csv", help="also write the table")


def run(arguments: argparse.Namespace) -> None:
    from mixlab.evaluation.catalog import list_benchmarks, records
    from mixlab.io.errors import require_choice
    from mixlab.io.tables import write_csv

    table = list_benchmarks()
    if arguments.benchmark:
        require_choice("the benchmark", arguments.benchmark.lower(), tuple(table["name"]))
        table = table[table["name"] == arguments.benchmark.lower()]
    if arguments.out:
        write_csv(arguments.out, table)
    shown = table.drop(columns="title").astype(object).fillna("?")
    if not arguments.benchmark:
        shown["licence"] = shown["licence"].str.partition(";")[0]
        return print_table([list(shown), *shown.itertuples(index=False)])
    record = next(record for _, record in records() if record.name == arguments.benchmark.lower())
    origin = [("origin", record.origin.url), ("credit", record.origin.credit)] if record.origin else []
    rule = record.official_note or (record.official.note if record.official else "mixlab has none.")
    further = [("data", record.media), ("official rule", rule)]
    print_table([("title", record.title), *shown.iloc[0].items(), *origin, *further])
