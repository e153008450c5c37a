"""The flags with which health, audit and repair name a benchmark."""

import argparse
from typing import TYPE_CHECKING

from mixlab.io.errors import InputError

if TYPE_CHECKING:
    import pandas as pd


def add_question_arguments(parser: argparse.ArgumentParser) -> None:
    """Add ``--questions``, ``--columns``, ``--split``, ``--details`` and ``--sample``."""
    group = parser.add_argument_group("questions")
    group.add_argument("--questions", required=True, metavar="Q", help="a benchmark's file, folder or hub id")
    group.add_argument(
        "--columns", nargs="+", metavar="ROLE=NAME", help="for other layouts: question=text options=a,b,c answer=gold"
    )
    group.add_argument("--split", help="the split of a folder or a hub data set")
    group.add_argument("--details", metavar="Q2", help="take clips and categories from a benchmark with the same ids")
    group.add_argument("--sample", type=int, metavar="N", help="use N questions, drawn by --seed")


def roles_from(pairs: list[str] | None) -> dict[str, str]:
    """``ROLE=NAME`` arguments as a mapping."""
    if malformed := [pair for pair in pairs or () if not all(pair.partition("="))]:
        raise InputError(f"expected ROLE=NAME, not {malformed[0]!r}")
    return {role: name for role, _, name in (pair.partition("=") for pair in pairs or ())}


def columns_from(arguments: argparse.Namespace) -> dict[str, list[str]]:
    """The layout of questions that ``--columns`` gives, in which a role may have several columns."""
    return {role: names.split(",") for role, names in roles_from(arguments.columns).items()}


def questions_from(arguments: argparse.Namespace) -> "pd.DataFrame":
    """The question table that `add_question_arguments` asked for."""
    from mixlab.choice.loading import load_questions
    from mixlab.choice.table import sample_questions

    columns = columns_from(arguments)
    questions = load_questions(arguments.questions, columns=columns, split=arguments.split, details=arguments.details)
    size = arguments.sample
    return questions if size is None else sample_questions(questions, size, seed=arguments.seed)
