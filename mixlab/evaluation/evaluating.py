"""`evaluate`, the one path from a benchmark to a result."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from mixlab.evaluation.assessment import Assessment
from mixlab.evaluation.families import Carried, load_benchmark
from mixlab.io.errors import Caveat, InputError, caveats_into
from mixlab.io.files import PathLike, expanded
from mixlab.io.records import paused_gc
from mixlab.io.spreadsheets import column_key
from mixlab.result.folder import check_folder
from mixlab.result.result import Result
from mixlab.running.asking import MAX_TOKENS, Model
from mixlab.running.benchmark import Benchmark, answers_to
from mixlab.stats.bootstrap import Bootstrap


def evaluate(
    benchmark: PathLike | pd.DataFrame | Benchmark | None = None,
    model: Model | None = None,
    *,
    replies: Any = None,
    out: PathLike | None = None,
    controls: str | Sequence[str] = "auto",
    by: str | Sequence[str] = (),
    system: str | None = None,
    max_tokens: int = MAX_TOKENS,
    store: PathLike | None = None,
    prices: Mapping[str, float] | None = None,
    budget: float | None = None,
    max_requests: int | None = None,
    bootstrap: Bootstrap | None = None,
    **options: Any,
) -> Result:
    """Score a model, or replies that it gave before, and say whether it listened and whether it beats a deaf system.

    Parameters
    ----------
    benchmark : str, path-like, DataFrame or Benchmark, optional
        A name from `list_benchmarks`, a file of scenes or questions, or a `Benchmark`; see `load_benchmark`. Replies
        whose rows carry their questions and keys need none.
    model : str, callable or System, optional
        A hub id, a folder, ``file.py:function``, a function ``f(prompt, samples, rate)``, or what `load_model` gives
        for a server. The same call resumes an interrupted run.
    replies : path-like, Run, DataFrame, a list of these, or a mapping from names to them, optional
        In place of `model`: the saved replies of any number of systems, with those under controls if there are any.
        A result's folder stands for the replies of its model.
    out : path-like, optional
        A folder for ``result.json``, ``report.html``, the tables and figures, and a model's ``replies/``.
    controls : {"auto", "full", "none"} or sequence of str
        What a model is asked beside each item as it is. ``auto`` swaps the audio of a growing sample of recordings
        until the model is shown to listen or all are swapped, and asks nothing where the swap is free. ``full`` runs
        every condition that suits the benchmark. Or name conditions, as for `run`.
    by : str or sequence of str, optional
        The column whose categories get a verdict each; several are crossed. ``auto`` then goes on until all of them
        are settled. By default every category column is tested, which leaves each category less power.
    system, max_tokens, store, prices, budget, max_requests
        As for `run`.
    bootstrap : Bootstrap, optional
        Interval settings. Its seed also decides the swaps, the folds and any sample.
    **options
        For `load_benchmark`, such as ``rule="official"``, ``judge="exact"``, ``audio_root`` or ``sample``.

    Returns
    -------
    Result

    Examples
    --------
    >>> demo = mixlab.demo_run()
    >>> mixlab.evaluate(demo.dataset, replies=demo.predictions, judge="exact").summary["verdict"].tolist()[0]
    'listens'
    """
    if (model is None) == (replies is None):
        raise InputError("name either a model to run or saved replies")
    bootstrap, by = bootstrap or Bootstrap(), [by] if isinstance(by, str) else list(dict.fromkeys(by or ()))
    spending = {
        "max_tokens": max_tokens,
        "store": store,
        "prices": prices,
        "budget": budget,
        "max_requests": max_requests,
    }
    if model is None and (max_tokens != MAX_TOKENS or any((store, prices, budget, max_requests)) or controls != "auto"):
        raise InputError("controls, the store, prices and limits are for running a model, not for saved replies")
    if model is None and options.get("sample"):
        raise InputError("saved replies are scored on the whole benchmark; a sample is for running a model")
    source = _source_of_items(benchmark, replies, options)
    if out is not None:
        check_folder(expanded(out), inputs=[benchmark, model, replies, store, *options.values()])
    if model is not None:  # its checks are cheap, and the benchmark may be a download
        from mixlab.evaluation.asking import ask, ready

        model = ready(model, store)

    caveats: list[Caveat] = []
    with caveats_into(caveats):
        with paused_gc():
            loaded = _load(source, by, seed=bootstrap.seed, replies_only=model is None, **options)
        caveats += [raised for raised in loaded.family.caveats if raised not in caveats]
        runner = None if model is None else ask(loaded, model, controls, out, bootstrap, by, system=system, **spending)
        done = runner.run if runner else None
        with paused_gc():
            joined = answers_to(loaded, done or ({system: replies} if system else replies))
            result = Assessment(loaded, joined, bootstrap, by).result(caveats, done)
    if out is not None:
        result.save(out)
    if runner:
        runner.close()
    return result


def _load(source: Any, by: Sequence[str], **options: Any) -> Benchmark:
    """A file of questions has only the usual columns as categories, unless `by` asks for another."""
    loaded = load_benchmark(source, **options)
    if loaded.family.name != "questions" or loaded.items.empty or isinstance(source, Benchmark | pd.DataFrame):
        return loaded
    known = loaded.family.categories(loaded.items)
    if not (others := [name for name in by if column_key(name) not in map(column_key, known)]):
        return loaded
    options["columns"] = {**(options.get("columns") or {}), "categories": [*known, *others]}
    return load_benchmark(source, **options)


def _source_of_items(benchmark: Any, replies: Any, options: Mapping[str, Any]) -> Any:
    """A file that is named as both the benchmark and the replies is read once, as replies that carry their items."""
    given = replies if isinstance(replies, list | tuple) else [replies]
    paths = [expanded(path) for path in given if isinstance(path, str | os.PathLike)]
    if benchmark is None and replies is None:
        raise InputError("name the benchmark to put to the model")
    is_file = isinstance(benchmark, str | os.PathLike) and expanded(benchmark).is_file()
    is_both = is_file and [expanded(benchmark).resolve()] == [path.resolve() for path in paths] and len(given) == 1
    if benchmark is None or (is_both and not any(map(options.get, ("split", "details", "audio_root")))):
        return Carried(paths[0].name if len(paths) == 1 else "the replies' own items")
    return benchmark
