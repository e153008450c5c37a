"""Grade open answers: captions, labels, rankings and music tasks."""

import argparse
from collections.abc import Callable
from functools import partial
from typing import Any

from mixlab.cli.options import KEY_HELP, add_bootstrap_arguments, bootstrap_from
from mixlab.cli.question_options import roles_from
from mixlab.display.markup import format_score, printable
from mixlab.io.errors import InputError
from mixlab.io.outputs import check_outputs

_MUSIC_TASKS = ("tags", "key", "beats", "melody", "lyrics", "arousal", "valence", "technique")
_TASKS_OF = {
    "metrics": ("captions",),
    "judge": ("captions",),
    "vocabulary": ("labels", "tags", "technique"),
    "k": ("rankings",),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--task", required=True, choices=("captions", "coverage", "labels", "rankings", *_MUSIC_TASKS))
    add("--replies", required=True, nargs="+", metavar="R", help="rows with a reply, and an id or a reference")
    add("--references", metavar="F", help="rows with id and reference; for coverage, a MixCardBench dataset")
    add("--out", required=True, metavar="R.json", help="the result")
    add("--columns", nargs="+", metavar="ROLE=NAME", help="such as reply=text reference=gold")
    add("--split", help="the split of the references (default test; for coverage final_4884)")
    add("--swap-test", action="store_true", help="also score each reference against another clip's reply")
    add(
        "--metrics",
        nargs="+",
        metavar="M",
        help="default bleu rouge_l meteor; also meaning, cider_d, embedding, rouge_l_recall",
    )
    add("--judge", metavar="MODEL", help="a chat model that marks captions by the rubric")
    add("--base-url", metavar="URL", help="the judge's OpenAI-compatible server; without it the judge runs locally")
    add("--api-key-env", metavar="NAME", help=KEY_HELP)
    add("--vocabulary", metavar="F", help="a label a line, with any synonyms after bars: drums | drum kit")
    add("-k", type=int, nargs="+", metavar="K", help="cut-offs of a ranking (default 1 5 10)")
    add_bootstrap_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    from mixlab.cli.score_output import write_result
    from mixlab.open.deaf import deaf_systems
    from mixlab.open.pairing import read_answers
    from mixlab.open.rankings import compare_inputs
    from mixlab.open.swap_test import swap_test

    check_outputs([arguments.out], [*arguments.replies, arguments.references, arguments.vocabulary])
    for flag, tasks in _TASKS_OF.items():
        if getattr(arguments, flag) and arguments.task not in tasks:
            raise InputError(f"{flag} is a setting of the task {' or '.join(tasks)}, not of {arguments.task}")
    if arguments.base_url and not arguments.judge:
        raise InputError("--base-url needs --judge, the name of the served model")
    bootstrap, tables = bootstrap_from(arguments), {}
    settings = {name: value for name in ("task", "references", *_TASKS_OF) if (value := getattr(arguments, name))}
    if arguments.task == "coverage":
        return _coverage(arguments, settings)
    columns, split = roles_from(arguments.columns), arguments.split or "test"
    answers = read_answers(arguments.replies, arguments.references, columns=columns, split=split)
    score = _scorer(arguments, with_judge=True)
    scores = score(answers)
    if arguments.swap_test:
        tables["swap_test"] = swap_test(answers, score, bootstrap=bootstrap)
    conditions = answers.groupby("system")["condition"].agg(set)
    if all("both" in own and len(own) > 1 for own in conditions):
        tables["inputs"] = compare_inputs(scores, bootstrap=bootstrap)
    candidates = deaf_systems(answers, _scorer(arguments, with_judge=False), arguments.task, seed=bootstrap.seed)
    write_result(arguments.out, scores, candidates, settings, bootstrap, **tables)
    if arguments.judge:
        print("The judge's marks have no deaf score, since the judge would have to mark the deaf captions too.")
    for name, value, words in (("swap_test", "drop", "with the wrong clip"), ("inputs", "gain", "over one input")):
        for row in tables[name].to_dict("records") if name in tables else ():
            run_name = printable(f"{row['system']} {row.get('condition', 'both')}")
            change = format_score(row[value], row["low"], row["high"])
            print(f"{run_name}, {row['metric']}: {value} {words} {change}, {row['n_clusters']} recordings")


def _coverage(arguments: argparse.Namespace, settings: dict[str, Any]) -> None:
    from mixlab.cards.dataset import DEFAULT_SPLIT, load_scenes
    from mixlab.cli.score_output import write_result
    from mixlab.graders.coverage import coverage_scorer, read_captions
    from mixlab.open.deaf import deaf_systems
    from mixlab.stats.summary import summarize

    if not arguments.references or arguments.swap_test or arguments.columns:
        raise InputError("coverage needs a dataset as --references, and takes neither --swap-test nor --columns")
    scenes, bootstrap = (
        load_scenes(arguments.references, arguments.split or DEFAULT_SPLIT)[0],
        bootstrap_from(arguments),
    )
    answers, score = read_captions(scenes, arguments.replies), coverage_scorer(scenes)
    scores, candidates = score(answers), deaf_systems(answers, score, "captions", seed=bootstrap.seed)
    fields = summarize(scores, ["modality", "field"], bootstrap=bootstrap)
    write_result(arguments.out, scores, candidates, settings, bootstrap, fields=fields)


def _scorer(arguments: argparse.Namespace, *, with_judge: bool) -> Callable[..., Any]:
    from mixlab.open.captioning import DEFAULT_METRICS, rubric_judge
    from mixlab.open.labels import read_vocabulary
    from mixlab.open.tasks import TASKS

    task = TASKS[arguments.task]
    settings = {name: value for name in task.settings if (value := getattr(arguments, name))}
    if arguments.vocabulary:
        settings["vocabulary"] = read_vocabulary(arguments.vocabulary)
    if arguments.judge and with_judge:
        judge = rubric_judge(arguments.judge, base_url=arguments.base_url, api_key_env=arguments.api_key_env)
        settings["metrics"] = [*settings.get("metrics", DEFAULT_METRICS), judge]
    return partial(task.score, **settings)
