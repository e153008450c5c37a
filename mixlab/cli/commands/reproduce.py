"""Run the notebooks and write their tables and figures."""

import argparse

from mixlab.io.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", default="reports", metavar="DIR", help="folder to write (default reports)")
    parser.add_argument("--only", action="append", metavar="NAME", help="run this notebook alone; repeatable")
    parser.add_argument("--force", action="store_true", help="run notebooks again even if nothing has changed")
    parser.add_argument(
        "-p",
        "--parameter",
        nargs="+",
        action="append",
        default=[],
        metavar=("NAME", "VALUE"),
        help="set a notebook parameter; a list parameter takes several values",
    )


def run(arguments: argparse.Namespace) -> None:
    from mixlab.report.reproduction import reproduce

    parameters: dict[str, list[str]] = {}
    for name, *values in arguments.parameter:
        if not values:
            raise InputError(f"-p {name} needs a value")
        parameters.setdefault(name, []).extend(values)
    items = reproduce(
        arguments.out,
        only=arguments.only,
        force=arguments.force,
        parameters={name: values[0] if len(values) == 1 else values for name, values in parameters.items()},
    )
    for notebook, group in items.groupby("notebook"):
        print(f"{notebook}: {', '.join(f'{n} {name}' for name, n in group['provenance'].value_counts().items())}")
    print(f"See {arguments.out}/README.md")
