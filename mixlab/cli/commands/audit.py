"""Find the questions of a benchmark that need no audio."""

import argparse

from mixlab.cli.options import add_bootstrap_arguments, bootstrap_from
from mixlab.cli.question_options import add_question_arguments, questions_from
from mixlab.display.markup import format_score, printable
from mixlab.io.outputs import check_outputs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", required=True, metavar="F.csv", help="a row per question")
    parser.add_argument("--summary", metavar="F.json", help="also write the verdict, the accuracies and the settings")
    add_question_arguments(parser)
    group = parser.add_argument_group("text-only model")
    group.add_argument(
        "--model",
        metavar="M",
        help="id or folder; default google/flan-t5-base, better Qwen/Qwen2.5-7B; none for no model",
    )
    group.add_argument(
        "--variant",
        choices=("letters", "text-sum", "text-mean"),
        default="letters",
        help="letters is the paper's index (default); the others are the chapter's odds",
    )
    group.add_argument("--options-shown", type=int, metavar="K", help="show K at once; 4 for RUL-MuChoMusic's protocol")
    group.add_argument("--repeats", type=int, default=1, metavar="N", help="sets of rotations (default 1)")
    group.add_argument("--batch-size", type=int, default=16, metavar="N", help="default 16")
    group.add_argument("--device", help="default cuda when there is one, else cpu")
    group.add_argument("--dtype", choices=("float32", "bfloat16", "float16"), default="float32", help="default float32")
    group.add_argument("--store", metavar="F.jsonl", help="where values are kept for resuming (default in the cache)")
    add_bootstrap_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    from mixlab.audits.leaks import audit
    from mixlab.choice.table import write_items
    from mixlab.io.files import write_json
    from mixlab.models.text_probe import DEFAULT_PROBE, TextProbe

    check_outputs([arguments.out, arguments.summary], [arguments.questions, arguments.details, arguments.store])
    questions, bootstrap, probe = questions_from(arguments), bootstrap_from(arguments), None
    if arguments.model != "none":
        settings = {name: getattr(arguments, name) for name in ("batch_size", "device", "dtype", "store")}
        probe = TextProbe(arguments.model or DEFAULT_PROBE, **settings)
    asking = {name: getattr(arguments, name) for name in ("variant", "options_shown", "repeats", "seed")}
    result = audit(questions, model=probe, bootstrap=bootstrap, **asking)
    write_items(arguments.out, result.items)
    methods = result.methods.to_dict("records")
    if arguments.summary:
        summary = {"format_version": 1, "verdict": result.verdict, "methods": methods, **result.settings}
        write_json(
            arguments.summary, {**summary, "sample": arguments.sample, "leakiest": list(result.leakiest()["id"])}
        )
    print(result.verdict)
    for row in methods:
        accuracy = format_score(row["accuracy"], row["low"], row["high"])
        print(f"  {row['method']}: {accuracy}, chance {row['chance']:.3f}{' (leaks)' if row['leaks'] else ''}")
    print("Leakiest questions:")
    for row in result.leakiest(5).to_dict("records"):
        index = f" (index {row['perceptual_index']:.3g})" if probe else ""
        print(f"  {printable(row['id'])}{index}: {printable(row['question'])} -> {printable(row['answer_text'], 50)}")
