"""Grade replies to a multiple-choice benchmark."""

import argparse
from typing import TYPE_CHECKING

from mixlab.cli.options import add_bootstrap_arguments, bootstrap_from
from mixlab.cli.question_options import (
    add_question_arguments,
    add_second_reader_arguments,
    questions_from,
    roles_from,
    second_reader_from,
)
from mixlab.cli.score_output import beats_deaf, print_deaf_systems
from mixlab.display.markup import format_score, printable
from mixlab.io.outputs import check_outputs

if TYPE_CHECKING:
    from mixlab.choice.grading import Grades

_PAIRS_PRINTED = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--replies", required=True, nargs="+", metavar="R", help="files or folders of replies")
    parser.add_argument("--out", required=True, metavar="R.json", help="the result")
    parser.add_argument(
        "--rule",
        default="tolerant",
        help="tolerant (default); official, the benchmark's own; or the name of a benchmark whose rule to borrow",
    )
    parser.add_argument("--reply-columns", nargs="+", metavar="ROLE=NAME", help="such as reply=text id=uid")
    parser.add_argument("--exclude-unkeyed", action="store_true", help="leave out questions without a usable key")
    parser.add_argument("--per-item", metavar="F.csv", help="also write each reply with how it was read")
    add_second_reader_arguments(parser)
    add_question_arguments(parser, required=False)
    add_bootstrap_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    from mixlab.choice.grading import grade
    from mixlab.choice.table import write_items
    from mixlab.io.errors import InputError
    from mixlab.io.files import write_json

    check_outputs(
        [arguments.out, arguments.per_item],
        [arguments.questions, arguments.details, arguments.second_reader, *arguments.replies],
    )
    if not arguments.questions and (arguments.columns or arguments.split or arguments.details):
        raise InputError("--columns, --split and --details describe --questions; for replies use --reply-columns")
    grades = grade(
        arguments.replies,
        questions_from(arguments) if arguments.questions else None,
        rule=arguments.rule,
        reply_columns=roles_from(arguments.reply_columns),
        exclude_unkeyed=arguments.exclude_unkeyed,
        second_reader=second_reader_from(arguments),
        bootstrap=bootstrap_from(arguments),
    )
    write_json(arguments.out, grades.to_dict())
    if arguments.per_item:
        write_items(arguments.per_item, grades.items)
    _print(grades)


def _print(grades: "Grades") -> None:
    settings = grades.settings
    excluded = f"; {settings['n_excluded']} without a key excluded" if settings["n_excluded"] else ""
    print(f"Rule: {settings['rule']}; replies read from {', '.join(settings['reply_columns'])}{excluded}")
    for row in grades.summary.to_dict("records"):
        label = row["system"] + ("" if row["condition"] == "original" else f" ({row['condition']})")
        line = (
            f"{printable(label)}: accuracy {format_score(row['accuracy'], row['accuracy_low'], row['accuracy_high'])}"
        )
        line += f", chance {row['chance']:.3f}, deaf {format_score(row['deaf'])} (beats deaf: {beats_deaf(row)})"
        line += f"; {row['n']} questions, {row['n_unparsed']} unparsed, "
        line += f"{row['n_missing']} missing" + (f", {row['n_incomplete']} incomplete" if row["n_incomplete"] else "")
        if row["n_second_read"]:
            line += f"; {row['n_second_read']} read by the second reader, without which {row['accuracy_by_rules']:.3f}"
        print(line + (f"; consistency {format_score(row['consistency'])}" if "consistency" in row else ""))
    _print_comparisons(grades)
    print_deaf_systems(grades.summary.assign(metric="accuracy").to_dict("records"))


def _print_comparisons(grades: "Grades") -> None:
    if len(grades.comparisons) > _PAIRS_PRINTED:
        print(f"{len(grades.comparisons)} paired comparisons are in the result file")
        return
    for pair in grades.comparisons.to_dict("records"):
        difference = format_score(pair["difference"], pair["low"], pair["high"])
        names = f"{pair['a']} - {pair['b']}" + ("" if pair["within"] == "original" else f" ({pair['within']})")
        print(f"{printable(names, 200)}: {difference}, Holm p {pair['p_holm']:.2g}, {pair['n']} questions")
