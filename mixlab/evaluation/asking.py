"""Putting a benchmark to a model: the first half of `evaluate`, and `run`, which is that half alone."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from mixlab.evaluation.families import load_benchmark
from mixlab.evaluation.systems import load_model
from mixlab.io.errors import require_choice
from mixlab.io.files import PathLike, expanded
from mixlab.models.chat import System, check_ready
from mixlab.result.folder import check_folder, replies_file
from mixlab.running.asking import MAX_TOKENS, Model
from mixlab.running.benchmark import Benchmark
from mixlab.running.conditions import CONDITIONS, SAMPLED_SWAP, choose_conditions
from mixlab.running.runner import Run, Runner, RunSettings, refuse_shortening, run_benchmark
from mixlab.stats.bootstrap import Bootstrap
from mixlab.verdict.categories import categories_of
from mixlab.verdict.sampling import ask_until_settled

# What each setting of `controls` asks in full.
CONTROLS = {"auto": ["original"], "full": ["battery"], "none": ["original"]}


def conditions_for(controls: str | Sequence[str]) -> list[str]:
    """The conditions that a value of ``controls`` asks in full."""
    names = [controls] if isinstance(controls, str) else list(controls)
    if len(names) == 1 and names[0] in CONTROLS:
        return CONTROLS[names[0]]
    if unknown := [name for name in names if name.partition("-")[0] not in {n.partition("-")[0] for n in CONDITIONS}]:
        require_choice("controls", unknown[0], (*CONTROLS, *CONDITIONS))
    return ["original", *names]


def ready(model: Model, store: PathLike | None, *, is_dry: bool = False) -> System:
    """A model's name or a plain function as a `System` that has passed the checks which cost nothing."""
    system = model if isinstance(model, System) else load_model(model)
    if not is_dry:
        check_ready(system, store, may_contact=True)
    return system


def ask(
    benchmark: Benchmark,
    model: Any,
    controls: str | Sequence[str],
    out: PathLike | None,
    bootstrap: Bootstrap,
    by: Sequence[str] = (),
    **settings: Any,
) -> Runner:
    """Ask what `controls` calls for, once it is known that ``out`` can take the replies and that they can be scored."""
    runner = Runner(benchmark, model, RunSettings(seed=bootstrap.seed, in_random_order=True, **settings))
    chosen = choose_conditions(conditions_for(controls), runner.stimuli.offers, benchmark.name)
    if out is not None:
        names = [replies_file(runner.name, condition) for condition in (*(row.name for row in chosen), SAMPLED_SWAP)]
        check_folder(expanded(out), names, [benchmark.family.files.source, settings["store"]])
        refuse_shortening(expanded(out) / names[0], len(runner.items))
    benchmark.family.about()
    categories_of(benchmark, benchmark.items, by)
    started = runner.start_all(chosen)
    if controls in ("auto", ["auto"]):
        ask_until_settled(runner, started["original"], bootstrap, by)
    else:
        runner.ask_conditions(started)
    return runner


def run(
    dataset: PathLike | pd.DataFrame | Benchmark,
    model: Model,
    out: PathLike | None = None,
    *,
    conditions: str | Sequence[str] = "original",
    system: str | None = None,
    split: str | None = None,
    columns: Mapping[str, str | Sequence[str]] | None = None,
    audio_root: PathLike | None = None,
    prompts: str = "mixlab",
    template: str | None = None,
    max_tokens: int = MAX_TOKENS,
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
    template : str, optional
        The wording for questions, with ``{question}`` and ``{options}``.
    max_tokens : int
        The longest reply, thinking included.
    limit : int, optional
        Ask only about the first items.
    seed : int
        Decides the noise, the swaps and the fragments.
    store : path-like, optional
        The file to which raw replies are appended. Naming it vouches that the replies in it are this model's.
        By default it is in the cache folder.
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
    chat = ready(model, store, is_dry=dry_run)
    wording: dict[str, Any] = {"prompts": None if prompts == "mixlab" else prompts, "template": template}
    benchmark = load_benchmark(dataset, split=split, audio_root=audio_root, columns=columns, **wording)
    settings = RunSettings(system, max_tokens, limit, seed, store, prices, budget, max_requests)
    names = [conditions] if isinstance(conditions, str) else conditions
    return run_benchmark(benchmark, chat, out, names, settings, dry_run=dry_run, inputs=[model])
