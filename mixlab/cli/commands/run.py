"""Put a benchmark to a model under some conditions, and keep its raw replies."""

import argparse
import shlex

from mixlab.cli.model_options import add_model_arguments, given, model_from, print_spending, spending_from
from mixlab.cli.question_options import columns_from
from mixlab.io.errors import InputError
from mixlab.running.conditions import CONDITIONS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--dataset", "--questions", required=True, metavar="D", help="a name, or a file, folder or hub id")
    add("--out", metavar="P.jsonl", help="with several conditions, a control goes to P.CONDITION.jsonl")
    add("--split", help="the split of a folder or a hub data set")
    add("--columns", nargs="+", metavar="ROLE=NAME", help="for other layouts of questions, as for mixlab evaluate")
    add("--audio-root", metavar="DIR", help="the folder with the clips or images (default: the dataset's)")
    add("--limit", type=int, metavar="N", help="ask about the first N items only")
    add_model_arguments(parser, required=True)
    add = parser.add_argument_group("controls").add_argument
    add("--condition", nargs="+", action="extend", metavar="C", help="original, or any of these, which are flags too:")
    helps = {name: condition.help for name, condition in CONDITIONS.items() if name != "original"}
    for name, text in (helps | {"battery": "the original and every usual control that suits the benchmark"}).items():
        add(f"--{name}", dest="condition", action="append_const", const=name, help=text)
    add("--seed", type=int, default=0, help="seed of the noise, the swaps and the listener (default 0)")


def run(arguments: argparse.Namespace) -> None:
    from mixlab.evaluation import asking
    from mixlab.io.outputs import check_outputs

    if not (arguments.out or arguments.dry_run):
        raise InputError("name the file to write with --out, or ask for a --dry-run")
    check_outputs([arguments.out], [arguments.model])
    result = asking.run(
        arguments.dataset,
        model_from(arguments),
        arguments.out,
        conditions=arguments.condition or "original",
        columns=columns_from(arguments),
        **given(arguments, "split", "audio_root", "prompts", "template", "limit", "seed", "dry_run"),
        **spending_from(arguments),
    )
    print_spending(result, is_estimate=arguments.dry_run)
    if arguments.dry_run:
        return
    files = shlex.join(map(str, result.files.values()))
    print(f"Wrote {files}; raw replies are in {result.store}")
    if "original" in result.files:
        benchmark = shlex.quote(arguments.dataset)
        print(f"Did it listen? mixlab evaluate --benchmark {benchmark} --replies {files} --out DIR")
