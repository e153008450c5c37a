"""Give a benchmark harder distractors, drop what blind models solve, and measure the result."""

import argparse

from mixlab.cli.options import KEY_HELP, add_bootstrap_arguments, bootstrap_from
from mixlab.cli.question_options import add_question_arguments, questions_from
from mixlab.display.markup import format_score
from mixlab.io.outputs import check_outputs
from mixlab.models.backends import BACKENDS, choose_backend, load_system


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", required=True, metavar="F.jsonl", help="the repaired questions")
    parser.add_argument("--measure-with", required=True, metavar="M", help="a text model that takes no other part")
    parser.add_argument("--summary", metavar="F.json", help="also write the measured effect and the dropped ids")
    add_question_arguments(parser)
    group = parser.add_argument_group("new distractors")
    origin = group.add_mutually_exclusive_group()
    origin.add_argument("--pools", metavar="FILE", help="candidates by question id")
    origin.add_argument("--writer", metavar="M", help="a chat model that writes the candidates")
    group.add_argument("--writer-backend", choices=BACKENDS, help="default openai, or python for file.py:function")
    group.add_argument("--base-url", metavar="URL", help="the writer's OpenAI-compatible server")
    group.add_argument("--api-key-env", metavar="NAME", help=KEY_HELP)
    group.add_argument("--candidates", type=int, default=24, metavar="N", help="written per question (default 24)")
    group.add_argument("--model", metavar="M", help="the text model that chooses (default google/flan-t5-base)")
    group.add_argument("--distractors", type=int, metavar="N", help="default: as many as each question has")
    group = parser.add_argument_group("blind filter")
    group.add_argument("--filter-with", nargs="+", default=[], metavar="M", help="text models")
    group.add_argument("--threshold", type=int, metavar="N", help="drop what N of them solve (default: above chance)")
    add_bootstrap_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    from mixlab.audits.candidates import write_candidates
    from mixlab.audits.repair import check_roles, repair
    from mixlab.choice.loading import check_question_path, write_questions
    from mixlab.io.files import write_json
    from mixlab.models.text_probe import DEFAULT_PROBE

    check_outputs([arguments.out, arguments.summary], [arguments.questions, arguments.details, arguments.pools])
    check_question_path(arguments.out)
    questions, pools, bootstrap = questions_from(arguments), arguments.pools, bootstrap_from(arguments)
    model = arguments.model or DEFAULT_PROBE
    if arguments.writer:
        check_roles(arguments.measure_with, [model, *arguments.filter_with])  # before anything is paid for
        backend = arguments.writer_backend or choose_backend(arguments.writer, arguments.base_url, default="openai")
        chat = load_system(arguments.writer, backend, base_url=arguments.base_url, api_key_env=arguments.api_key_env)
        pools = write_candidates(questions, chat, n=arguments.candidates)
    settings = {name: getattr(arguments, name) for name in ("measure_with", "filter_with", "threshold", "seed")}
    result = repair(questions, pools, model=model, n_distractors=arguments.distractors, bootstrap=bootstrap, **settings)
    write_questions(arguments.out, result.questions)
    effect = result.effect.to_dict("records")
    if arguments.summary:
        write_json(arguments.summary, {"format_version": 1, "effect": effect, "dropped": result.dropped, **settings})
    print(f"Kept {len(result.questions)} of {len(questions)} questions. Accuracy above chance without audio:")
    for row in effect:
        change = format_score(row["difference"], row["low"], row["high"])
        before, after = format_score(row["before"]), format_score(row["after"])
        print(f"  {row['method']} ({row['role']}): {before} before, {after} after, change {change}")
    if pools is not None:
        print("Nothing here heard the audio: check that the new distractors are false of their clips.")
