"""Run the notebooks and write their tables and figures."""

import argparse

from mixlab.io.errors import InputError, MixlabError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", default="reports", metavar="DIR", help="folder to write (default reports)")
    parser.add_argument("--only", action="append", metavar="NAME", help="run this notebook alone; repeatable")
    parser.add_argument("--force", action="store_true", help="run notebooks again even if nothing has changed")
    parser.add_argument("--fetch", action="store_true", help="download the public replies and recompute the atlas")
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
    from mixlab.catalog.downloads import OfflineError
    from mixlab.report.reproduction import reproduce

    parameters: dict[str, list[str]] = {}
    fault: MixlabError | None = None
    for name, *values in arguments.parameter:
        if not values:
            raise InputError(f"-p {name} needs a value")
        parameters.setdefault(name, []).extend(values)
    if arguments.fetch and "atlas" in (arguments.only or ["atlas"]) and "atlas_data" not in parameters:
        from mixlab.evaluation.atlas import fetch_atlas

        try:
            parameters["atlas_data"] = [str(fetch_atlas())]
        except MixlabError as error:
            fault = error  # the other notebooks need no download
    items = reproduce(
        arguments.out,
        only=arguments.only,
        force=arguments.force,
        parameters={name: values[0] if len(values) == 1 else values for name, values in parameters.items()},
    )
    for notebook, group in items.groupby("notebook"):
        print(f"{notebook}: {', '.join(f'{n} {name}' for name, n in group['provenance'].value_counts().items())}")
    left_out = f"the atlas was not recomputed, and any that {arguments.out} held stays: {fault}"
    if isinstance(fault, OfflineError):
        print(f"Left out: {left_out}")
    elif fault:
        raise MixlabError(left_out)
    print(f"See {arguments.out}/README.md")
