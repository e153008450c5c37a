"""The question table, which every part of this package reads.

One row per question:

``id``
    Text, unique.
``question``, ``options``
    The text, and a tuple of the options as written.
``answer``, ``answer_text``
    The key's position among the options, from 0 (-1 if it is not among them), and the key as text.
``shuffled``
    True where the file lists the key apart from the distractors, so that the order of the options is mixlab's.
``audio``, ``clip``
    A tuple of the media paths as written, and the name under which questions about one clip resample together.
``benchmark``
    The recognised layout, which decides the official rule.
``released_index``
    Optional: the perceptual index that the benchmark's authors give.
``caption``
    Optional: a description of the clip. It often gives the answer away, and only a writer of distractors sees it.

Every other column is a category: text, or a tuple of texts where a question has several.
"""

import json
import unicodedata
from collections.abc import Sequence

import pandas as pd

from mixlab.io.errors import InputError
from mixlab.io.files import PathLike, digest, to_plain
from mixlab.io.tables import write_csv

COLUMNS = ("id", "question", "options", "answer", "answer_text", "shuffled", "audio", "clip", "benchmark")
OPTIONAL_COLUMNS = ("released_index", "caption")


def category_columns(questions: pd.DataFrame) -> list[str]:
    """The columns by which results can be broken down."""
    return [name for name in questions if name not in (*COLUMNS, *OPTIONAL_COLUMNS)]


def plain(text: str) -> str:
    """An option without what no reader would call a difference: spacing and a final full stop."""
    return " ".join(unicodedata.normalize("NFC", text).split()).removesuffix(".")


def right_options(options: Sequence[str], answer: int) -> list[int]:
    """The positions that count as right: the key's, and those of its repeats."""
    return [i for i, option in enumerate(options) if answer >= 0 and plain(option) == plain(options[answer])]


def chance(options: Sequence[str], answer: int) -> float:
    """The accuracy of a uniform guess."""
    return len(right_options(options, answer)) / len(options) if options else 0.0


def shuffled(texts: Sequence[str], *seed: object) -> list[str]:
    """Order texts by a hash of each with `seed`, so that their given order and their neighbours play no part."""
    return sorted(texts, key=lambda text: digest([*seed, text]))


def sample_questions(questions: pd.DataFrame, n: int, *, seed: int = 0) -> pd.DataFrame:
    """Draw `n` questions by a hash of their ids.

    Two benchmarks with the same ids give the same sample, and a larger sample contains a smaller one.
    """
    if n < 1:
        raise InputError(f"a sample needs at least one question, not {n}")
    chosen = shuffled(questions["id"].tolist(), "sample", seed)[:n]
    return questions[questions["id"].isin(chosen)].reset_index(drop=True)


def write_items(path: PathLike, items: pd.DataFrame) -> None:
    """Write a row per question or reply as CSV, with lists as JSON."""

    def as_cell(value: object) -> object:
        return json.dumps(to_plain(value), ensure_ascii=False) if isinstance(value, list | tuple) else value

    write_csv(path, items.map(as_cell), exact_columns=("id", "clip"))


def score_rows(items: pd.DataFrame, metrics: dict[str, pd.Series], keep: Sequence[str] = ()) -> pd.DataFrame:
    """The score table for per-question values: `items` has ``system``, ``id`` and ``clip``. NaN is left unscored."""
    base = items.assign(item=items["id"], cluster=items["clip"], condition=items.get("condition", "original"))
    base = base[["system", "condition", "item", "cluster", *keep]]
    parts = [
        base.assign(metric=name, numerator=values.astype(float).fillna(0.0), denominator=values.notna().astype(float))
        for name, values in metrics.items()
    ]
    return pd.concat(parts, ignore_index=True)
