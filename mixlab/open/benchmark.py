"""Open answers as a `Benchmark`: a task of `mixlab answers`, or a user's own items and scoring function."""

import math
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from mixlab.choice.differences import harness_tables
from mixlab.io.cells import id_of, list_of, text_of
from mixlab.io.errors import InputError, MixlabWarning, excerpt, require_choice
from mixlab.io.files import digest
from mixlab.io.thinking import without_thinking
from mixlab.models.chat import Job
from mixlab.open.deaf import deaf_systems
from mixlab.open.official import Official, official_tables, tolerant_only, with_tolerant
from mixlab.open.pairing import read_answers
from mixlab.open.tasks import TASKS, Task
from mixlab.running.asking import Asking, Item, Row, filling, user_says, without_notation
from mixlab.running.benchmark import MARGIN, Benchmark, Family, Scorer
from mixlab.running.media_files import MediaFiles
from mixlab.running.stimuli import medium_of_all
from mixlab.stats.bootstrap import Bootstrap
from mixlab.stats.classes import per_class, summarize_classes
from mixlab.stats.summary import score_rows

_ITEM_COLUMNS = ("id", "question", "reference", "audio", "clip", "kind", "seconds", "start", "notation", "choices")
_REPLY_COLUMNS = (
    *("system", "condition", "reply", "ending", "prompt", "source", "place"),
    *("audio_from", "harness_score", "prompt_fingerprint"),
)


def answer_benchmark(
    benchmark: Benchmark,
    files: MediaFiles,
    *,
    read: Callable[[Any], pd.DataFrame] | None = None,
    official: Official | None = None,
    rule: str = "tolerant",
    medium: str = "audio",
    **settings: Any,
) -> Benchmark:
    """Give a benchmark its family.

    `read` turns replies into a table as from `read_answers`; by default they are joined to the items by id. `settings`
    go to the task's scorer, such as ``vocabulary``. `official` is the owners' rule, which `rule` may choose.
    """
    require_choice("the rule", rule, ("tolerant", "official"))
    if rule == "official" and official is None:
        raise InputError("mixlab has no official rule for these open answers; leave it out", benchmark.name)
    items = benchmark.items if benchmark.items.empty and read else _as_items(benchmark.items)
    if callable(benchmark.score):
        name, metric = None, benchmark.metric or "score"
        task = Task(partial(_score_each, benchmark.score, metric), metric)
    else:
        require_choice("the task", benchmark.score, tuple(TASKS))
        name, task = benchmark.score, TASKS[benchmark.score]
    if unused := [setting for setting in settings if setting not in task.settings]:
        raise InputError(f"{unused[0]} is no setting of the task {name or 'with its own function'}")
    score = partial(task.score, **settings)
    # The deaf systems and the free swap write replies of their own, which a judge that costs money is spared.
    free_metrics = [metric for metric in settings.get("metrics", ()) if isinstance(metric, str)]
    free_score = partial(score, metrics=free_metrics) if "metrics" in settings and free_metrics else score
    metric = benchmark.metric or task.metric

    family = Family(
        "answers",
        ask=_ask,
        read=partial(_read, read or partial(_join, items, keep_references=name is None)),
        score=score,
        deaf=partial(_deaf, free_score, name, benchmark.deaf),
        details=partial(_details, score),
        files=files,
        show=_show,
        categories=lambda answers: [name for name in answers if name not in (*_ITEM_COLUMNS, *_REPLY_COLUMNS)],
        medium=medium_of_all(items, medium),
        evidence=(task.metric,) if benchmark.metric.startswith("judge_") else (),
        score_swaps=free_score,
        max_dealt=task.max_dealt,
        fingerprint=digest(sorted(set(items.get("question", ()))))[:12],
        tables=partial(_tables, task, free_score, metric, official, settings),
        about=lambda: {"rule": rule, "note": f"Replies are read by the {rule} rule." if official else ""},
    )
    if official and rule == "official":
        # An official rule can refuse every right reply, which says nothing about hearing.
        family = family._replace(
            score=partial(with_tolerant, official.score, score, metric),
            deaf=partial(_deaf, partial(with_tolerant, official.score, free_score, metric), name, benchmark.deaf),
            details=partial(_details, official.score),
            score_swaps=partial(tolerant_only, free_score, metric),
            evidence=(f"tolerant_{metric}",),
        )
        metric = official.metric
    margin = task.margin if benchmark.margin == MARGIN else benchmark.margin
    return replace(benchmark, items=items, metric=metric, margin=margin, family=family)


def _as_items(items: pd.DataFrame) -> pd.DataFrame:
    if absent := [name for name in ("audio", "question", "reference") if name not in items]:
        raise InputError(f"the items lack the column {absent[0]}; they have {excerpt(list(items), 200)}")
    if items.empty:
        raise InputError("the benchmark has no items")
    if taken := [name for name in _REPLY_COLUMNS if name in items and name not in ("source", "place")]:
        raise InputError(f"the items have a column {taken[0]}, which tables of replies use; rename it")
    items = items.reset_index(drop=True)
    ids = items["id"].map(id_of) if "id" in items else (items.index.to_series() + 1).astype(str)
    if len(faulty := ids[(ids == "") | ids.duplicated()]):
        raise InputError(f"each item needs an id of its own, and {excerpt(faulty.iloc[0])} is empty or taken")
    audio = [tuple(filter(None, list_of(cell) or [text_of(cell)])) for cell in items["audio"]]
    clips = items["clip"].map(text_of) if "clip" in items else [""] * len(items)
    return items.assign(
        id=ids.astype(object),
        question=items["question"].map(text_of),
        audio=audio,
        clip=[clip or "+".join(paths) or name for clip, paths, name in zip(clips, audio, ids, strict=True)],
        kind=items["task"].map(text_of) if "task" in items else "",
    )


def _ask(item: Item, asking: Asking) -> tuple[list[Row], list[Job]]:
    if not item["question"].strip():
        raise InputError(f"item {excerpt(item['id'])} has no question to ask; give the benchmark a question column")
    row = {"id": item["id"], **asking.labels}
    return [row], [filling(row, "reply", asking.request(user_says(asking.question(item))))]


def _join(items: pd.DataFrame, replies: Any, *, keep_references: bool) -> pd.DataFrame:
    """A user's function gets each reference as the object that the items hold, and a task gets it as read."""
    answers = read_answers(replies, items[["id"]].assign(reference="-" if keep_references else items["reference"]))
    kept = [name for name in answers if name in _REPLY_COLUMNS and name not in items]
    kept += ["id"] if keep_references else ["id", "reference"]
    joined = answers[kept].merge(items if keep_references else items.drop(columns="reference"), on="id", how="left")
    return joined.assign(seconds=answers["seconds"]) if "seconds" in answers and "seconds" not in items else joined


def _read(read: Callable[[Any], pd.DataFrame], replies: Any) -> pd.DataFrame:
    answers = read(replies)
    is_blank = answers["reply"].map(lambda reply: isinstance(reply, str) and not reply.strip())
    endings = answers["ending"].mask(answers["ending"].isna() & is_blank, "empty")
    kinds = answers["task"].map(text_of) if "task" in answers else ""
    prompts = answers[["question", *({"notation"} & {*answers})]].fillna("").to_dict("records")
    return answers.assign(prompt=list(map(without_notation, prompts)), kind=kinds, ending=endings)


def _score_each(score: Callable[[Any, str], float | None], metric: str, answers: pd.DataFrame) -> pd.DataFrame:
    """A reply that is absent, or that the function cannot read, scores 0."""
    values = np.full(len(answers), math.nan)
    for position, (name, reference, reply) in enumerate(answers[["id", "reference", "reply"]].itertuples(index=False)):
        text = without_thinking(text_of(reply))
        try:
            value = score(reference, text) if text.strip() else None
        except Exception as error:
            if answers["system"].iloc[position] == "deaf":  # one of our guesses, in a form that it does not expect
                continue
            cause = f"the scoring function raised {error!r} on the reply {excerpt(text)} to item {excerpt(name)}"
            raise InputError(f"{cause}; return None for a reply that it cannot read") from error
        if not (value is None or isinstance(value, Real | np.bool_)) or (value and math.isinf(value)):
            raise InputError(f"the scoring function must return a finite number or None, not {excerpt(value)}")
        values[position] = math.nan if value is None else value
    scores = pd.Series(values, answers.index)
    return score_rows(answers, {metric: scores.fillna(0.0), "unparsed": scores.isna()})


def _deaf(
    score: Scorer, task: str | None, constants: Mapping[str, str], answers: pd.DataFrame, seed: int
) -> pd.DataFrame:
    items = answers.drop_duplicates("id").reset_index(drop=True)
    given = [score(items.assign(system=name, reply=reply)).assign(fitted=False) for name, reply in constants.items()]
    return pd.concat([deaf_systems(answers, score, task, seed=seed), *given], ignore_index=True)


def _details(score: Scorer, answers: pd.DataFrame, bootstrap: Bootstrap) -> pd.DataFrame:
    """Every metric, and where there are classes their macro average and each class."""
    scores = score(answers)
    tables = [summarize_classes(scores, bootstrap=bootstrap)]
    if "label" in scores:
        tables.append(per_class(scores, bootstrap=bootstrap))
    return pd.concat(tables, ignore_index=True)


def _tables(
    task: Task,
    score: Scorer,
    metric: str,
    official: Official | None,
    settings: Mapping[str, Any],
    answers: pd.DataFrame,
    bootstrap: Bootstrap,
) -> dict[str, pd.DataFrame]:
    answers = answers.reset_index(drop=True)
    tables = task.tables(answers, **settings)
    if official is None and "harness_score" not in answers:
        return tables
    with warnings.catch_warnings(action="ignore", category=MixlabWarning):  # scoring has given them
        ours, shown = score(answers), _show(answers)
        tables |= harness_tables(shown, ours, metric, bootstrap)
        if official:
            tables |= official_tables(official, answers, ours, official.causes(answers, **settings), bootstrap)
    return tables


def _show(answers: pd.DataFrame) -> pd.DataFrame:
    def as_text(cell: Any) -> str:
        return " | ".join(map(text_of, cell)) if isinstance(cell, list | tuple) else text_of(cell)

    return answers.assign(reply=answers["reply"].map(as_text), reference=answers["reference"].map(as_text))
