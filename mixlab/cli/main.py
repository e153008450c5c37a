"""The ``mixlab`` command.

Each module of ``mixlab.cli.commands`` is one command, with ``add_arguments(parser)`` and ``run(arguments)``.
Heavy imports wait until ``run``, so that ``--help`` is instant.
"""

import argparse
import gc
import io
import os
import pkgutil
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NoReturn

from mixlab._version import __version__
from mixlab.cli import commands
from mixlab.io.errors import MixlabError, MixlabWarning
from mixlab.io.home import expand_word


def build_parser() -> argparse.ArgumentParser:
    """The parser of every command."""
    parser = argparse.ArgumentParser(prog="mixlab", description="Did the model listen?")
    parser.add_argument("--version", action="version", version=f"mixlab {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for entry in pkgutil.iter_modules(commands.__path__):
        module = import_module(f"{commands.__name__}.{entry.name}")
        subparser = subparsers.add_parser(entry.name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(subparser)
        subparser.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. Expected failures print one message and no traceback."""
    arguments = build_parser().parse_args([expand_word(word) for word in (sys.argv[1:] if argv is None else argv)])
    with warnings.catch_warnings():
        warnings.simplefilter("always", MixlabWarning)
        warnings.showwarning = _show_warning
        try:
            arguments.run(arguments)
            sys.stdout.flush()
        except MixlabError as error:
            print(f"mixlab: error: {error}", file=sys.stderr)
            return 1
        except KeyboardInterrupt:
            print("mixlab: interrupted; the same command resumes from what was stored", file=sys.stderr)
            return 130
        except BrokenPipeError:  # the reader, such as head, has had enough
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 141
    return 0


def run_and_exit() -> NoReturn:
    """The console script."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the terminal cannot show is no failure
    status = main()
    gc.freeze()  # spares the interpreter a last walk over every loaded row
    sys.exit(status)


def _show_warning(message: Warning | str, *_where: Any, **_how: Any) -> None:
    print(f"mixlab: warning: {message}", file=sys.stderr)
