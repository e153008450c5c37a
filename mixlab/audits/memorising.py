"""The test for a memorised order, given a model by name."""

from typing import Any

import pandas as pd

from mixlab.audits.auditing import Model, as_probe
from mixlab.audits.contamination import measure_order
from mixlab.io.files import PathLike
from mixlab.questions.loading import as_questions
from mixlab.stats.bootstrap import Bootstrap


def order_test(
    questions: PathLike | pd.DataFrame,
    *,
    model: Model,
    order: str = "options",
    control: Model | None = None,
    shuffles: int = 7,
    shard_size: int = 4,
    bootstrap: Bootstrap | None = None,
) -> dict[str, Any]:
    """Does a local model find a benchmark's published order more likely than shuffled ones?

    Parameters
    ----------
    questions : path-like or DataFrame
        A benchmark's file, or a table from `load_questions`, in the published order.
    model : str or callable
        The suspected model's id or folder, or a probe such as a `TextProbe`.
    order : {"options", "questions"}
        Shuffle each question's options, or the questions within shards of `shard_size` neighbours.
    control : str or callable, optional
        A model that cannot have seen the benchmark, whose log-likelihoods are subtracted. Use one unless the
        published order is known to be random: any model prefers "one, two, three" to "two, three, one".
    shuffles : int
        Shuffled orders for each question or shard.
    bootstrap : Bootstrap, optional
        Interval settings. Its seed also decides the shuffles.

    Returns
    -------
    dict
        ``n`` questions or shards; ``advantage``, the published order's mean gain in nats, with ``low`` and ``high``;
        ``preferred``, the share of shuffles that it beats (0.5 by chance); and the one-sided permutation ``p``.
    """
    return measure_order(
        as_questions(questions),
        as_probe(model),
        order=order,
        control=None if control is None else as_probe(control),
        shuffles=shuffles,
        shard_size=shard_size,
        bootstrap=bootstrap,
    )
