"""Download a benchmark's public files, and print their licence and credit."""

import argparse

from mixlab.io.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="such as mmau; see --list")
    parser.add_argument("--benchmark", metavar="NAME", help="the same, as other commands take it")
    parser.add_argument("--list", action="store_true", help="describe the sets and download nothing")
    parser.add_argument("--out", default="data", metavar="DIR", help="the set goes into DIR/NAME (default data)")
    parser.add_argument("--mirror", metavar="URL", help="ask URL/HOST/PATH in place of https://HOST/PATH")


def run(arguments: argparse.Namespace) -> None:
    from mixlab.evaluation.catalog import fetch, sources
    from mixlab.io.errors import require_choice

    arguments.name = arguments.name or arguments.benchmark
    if not arguments.list and not arguments.name:
        raise InputError(f"name a set: {', '.join(sources())}")
    names = [arguments.name.lower().replace("_", "-")] if arguments.name else list(sources())
    for name in names:
        require_choice("the data set", name, tuple(sources()))
        source = sources()[name]
        checked = "checked by SHA-256" if all(source.files.values()) else "no checksum is known"
        print(f"{name}: {source.url} ({source.size})\n  revision: {source.revision or 'not pinned'}; {checked}")
        print(f"  licence: {source.licence}\n  credit: {source.credit}", flush=True)
    if not arguments.list:
        files = fetch(names[0], arguments.out, mirror=arguments.mirror)
        print(f"Ready: {files[0]}" + (f" and {len(files) - 1} more" if len(files) > 1 else ""))
