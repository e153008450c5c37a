"""`evaluate`, the one path from a benchmark to a result, and `run`, its first half."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from mixlab.choice.benchmark import QUESTION_TEMPLATE
from mixlab.choice.layouts import Columns
from mixlab.evaluation.assessment import read_replies
from mixlab.evaluation.families import load_benchmark
from mixlab.evaluation.systems import load_model
from mixlab.io.errors import InputError, require_choice
from mixlab.io.files import PathLike
from mixlab.io.outputs import check_outputs
from mixlab.io.records import paused_gc
from mixlab.models.chat import System, check_ready
from mixlab.result.folder import result_files
from mixlab.result.result import Result
from mixlab.running.benchmark import Benchmark
from mixlab.running.conditions import CONDITIONS, SAMPLED_SWAP, choose_conditions
from mixlab.running.runner import Run, Runner, RunSettings, run_benchmark
from mixlab.stats.bootstrap import Bootstrap
from mixlab.verdict.sampling import swap_until_settled

Model = System | PathLike | Callable[..., Any]

# What each setting of `controls` asks in full.
CONTROLS = {"auto": ["original"], "full": ["battery"], "none": ["original"]}


def evaluate(
    benchmark: PathLike | pd.DataFrame | Benchmark,
    model: Model | None = None,
    *,
    replies: Any = None,
    out: PathLike | None = None,
    controls: str | Sequence[str] = "auto",
    system: str | None = None,
    max_tokens: int = 2048,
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
    benchmark : str, path-like, DataFrame or Benchmark
        A name from `list_benchmarks`, a file of scenes or questions, or a `Benchmark`; see `load_benchmark`.
    model : str, callable or System, optional
        A hub id, a folder, ``file.py:function``, a function ``f(prompt, samples, rate)``, or what `load_model` gives
        for a server. The same call resumes an interrupted run.
    replies : path-like, Run, DataFrame, a list of these, or a mapping from names to them, optional
        In place of `model`: the saved replies of any number of systems, with those under controls if there are any.
    out : path-like, optional
        A folder for ``result.json``, ``report.html``, the tables and figures, and a model's ``replies/``.
    controls : {"auto", "full", "none"} or sequence of str
        What a model is asked beside each item as it is. ``auto`` swaps the audio of a growing sample of recordings
        until the verdict is settled, and asks nothing where the swap is free. ``full`` runs every condition that
        suits the benchmark. Or name conditions, as for `run`.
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
    bootstrap = bootstrap or Bootstrap()
    settings = RunSettings(system, max_tokens, None, bootstrap.seed, store, prices, budget, max_requests)
    if model is None and (settings._replace(seed=0, system=None) != RunSettings() or controls != "auto"):
        raise InputError("controls, the store, prices and limits are for running a model, not for saved replies")
    if model is None and options.get("sample"):
        raise InputError("saved replies are scored on the whole benchmark; a sample is for running a model")
    if out is not None:
        check_outputs(result_files(Path(out)), [benchmark, model, replies, store, *options.values()], folders=[out])
    chat = None if model is None else as_system(model)  # its checks are cheap, and the benchmark may be a download
    if chat is not None:
        check_ready(chat, store, may_contact=True)
    with paused_gc():
        loaded = load_benchmark(benchmark, seed=bootstrap.seed, replies_only=model is None, **options)

    done = None if chat is None else run_with_controls(loaded, chat, out, controls, settings, bootstrap)
    with paused_gc():
        answers = read_replies(loaded, done or ({system: replies} if system else replies), controls_alone=True)
        result = Result(loaded, answers, bootstrap, done)
        result._check()
    if out is not None:
        result.save(out)
    return result


def conditions_for(controls: str | Sequence[str]) -> list[str]:
    """The conditions that a value of ``controls`` asks in full."""
    names = [controls] if isinstance(controls, str) else list(controls)
    if len(names) == 1 and names[0] in CONTROLS:
        return CONTROLS[names[0]]
    if unknown := [name for name in names if name.partition("-")[0] not in {n.partition("-")[0] for n in CONDITIONS}]:
        require_choice("controls", unknown[0], (*CONTROLS, *CONDITIONS))
    return ["original", *names]


def run_with_controls(
    benchmark: Benchmark,
    system: System,
    out: PathLike | None,
    controls: str | Sequence[str],
    settings: RunSettings,
    bootstrap: Bootstrap,
) -> Run:
    """Ask what `controls` calls for. The replies go to ``out/replies``."""
    runner = Runner(benchmark, system, settings._replace(in_random_order=True))
    chosen = choose_conditions(conditions_for(controls), runner.stimuli.offers, benchmark.name)
    if out is not None:
        file_name = re.sub(r"[^\w-]+", "_", runner.name).strip("_")[-100:] or "system"
        runner.write_to(Path(out, "replies", f"{file_name}.jsonl"), [*(row.name for row in chosen), SAMPLED_SWAP])
    benchmark.family.prepare()
    runner.ask_conditions(runner.start_all(chosen))
    if controls in ("auto", ["auto"]):
        swap_until_settled(runner, bootstrap)
    return runner.run


def as_system(model: Model) -> System:
    """Accept a model's name or a plain function wherever a `System` is wanted."""
    return model if isinstance(model, System) else load_model(model)


def run(
    dataset: PathLike | pd.DataFrame | Benchmark,
    model: Model,
    out: PathLike | None = None,
    *,
    conditions: str | Sequence[str] = "original",
    system: str | None = None,
    split: str | None = None,
    columns: Columns | None = None,
    audio_root: PathLike | None = None,
    prompts: str = "mixlab",
    template: str = QUESTION_TEMPLATE,
    max_tokens: int = 2048,
    limit: int | None = None,
    seed: int = 0,
    store: PathLike | None = None,
    dry_run: bool = False,
    prices: Mapping[str, float] | None = None,
    budget: float | None = None,
    max_requests: int | None = None,
) -> Run:
    """Put a benchmark to a model and keep its raw replies. The same call resumes an interrupted run.

    Parameters
    ----------
    dataset : str, path-like, DataFrame or Benchmark
        The benchmark, as for `load_benchmark`.
    model : str, callable or System
        As for `evaluate`.
    out : path-like, optional
        The JSON Lines file to write. With several conditions, a control goes beside it as ``NAME.CONDITION.jsonl``.
    conditions : str or sequence of str
        ``original``, ``no-audio``, ``silence``, ``noise``, ``swap``, ``fragment``; for questions ``rotated``; for
        scenes ``given-sources`` and ``stem``; or ``battery`` for all but ``fragment`` that suit the benchmark.
    system : str, optional
        The name in the rows; by default the model's.
    split, columns, audio_root
        As for `load_benchmark`.
    prompts : {"mixlab", "official"}
        The wording for scenes. The official one needs the authors' package.
    template : str
        The wording for questions, with ``{question}`` and ``{options}``.
    max_tokens : int
        The longest reply, thinking included.
    limit : int, optional
        Ask only about the first items.
    seed : int
        Decides the noise, the swaps and the fragments.
    store : path-like, optional
        The file to which raw replies are appended. By default one in the cache folder.
    dry_run : bool
        Check the files and estimate what would be spent, without asking or writing anything.
    prices : mapping, optional
        Money for a million ``input`` tokens, a million ``output`` tokens, a minute of ``audio`` and a ``request``.
    budget, max_requests : optional
        Send no more once this call has spent so much money, or made so many requests. Stored replies are free.

    Raises
    ------
    InputError
        If a file is missing or broken. All are checked before the first request.
    ModelError
        If the key or the model's name is wrong, or if request after request fails.
    MixlabError
        If the budget ends before the original condition does. Every reply so far is stored.
    """
    wording = {"prompts": None if prompts == "mixlab" else prompts}
    wording["template"] = None if template == QUESTION_TEMPLATE else template
    chat = as_system(model)
    if not dry_run:
        check_ready(chat, store, may_contact=True)
    benchmark = load_benchmark(dataset, split=split, audio_root=audio_root, columns=columns, **wording)  # type: ignore[arg-type]
    settings = RunSettings(system, max_tokens, limit, seed, store, prices, budget, max_requests)
    names = [conditions] if isinstance(conditions, str) else conditions
    return run_benchmark(benchmark, chat, out, names, settings, dry_run=dry_run, inputs=[model])
