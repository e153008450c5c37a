"""Running one model over one benchmark."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from mixlab.cards.items import Benchmark, Item
from mixlab.evaluation.asking import Asking, Row, Started, asked_entries, start_item
from mixlab.evaluation.conditions import Stimuli, choose_conditions, names_own_options
from mixlab.evaluation.hearing import check_hearing
from mixlab.evaluation.prompts import QUESTION_TEMPLATE, scene_wording
from mixlab.evaluation.systems import load_model
from mixlab.io.errors import InputError, ModelError, warn
from mixlab.io.files import PathLike, digest, write_jsonl
from mixlab.io.progress import progress
from mixlab.models.chat import Job, Reply, Request, System, converse, failure_of, stored_reply
from mixlab.models.media import media_of
from mixlab.models.store import ReplyStore
from mixlab.questions.layouts import Columns

FORMAT_VERSION = 1
MAX_FAILURES_IN_A_ROW = 20
STATUSES = ("complete", "cut off", "refused", "empty", "failed", "not asked")
_NO_AUDIO_HINT = "Some audio models refuse a request without audio; for them use silence or noise."


@dataclass(frozen=True, repr=False)
class Run:
    """What `run` returns.

    Attributes
    ----------
    summary : DataFrame
        A row per condition: ``items``, ``replies`` and how many ended in each way, then what this call spent:
        ``requests``, ``audio_minutes``, ``input_tokens`` and ``output_tokens``. For a dry run: ``items``, ``stored``,
        and the ``requests`` and ``audio_minutes`` still to send, of which ``estimated`` requests are a guess.
    rows : dict
        Each condition's prediction rows or replies, as `score` and `grade` take them.
    files : dict
        Each condition's file, if any was written.
    store : Path
        The reply store.
    """

    summary: pd.DataFrame
    rows: dict[str, list[Row]]
    files: dict[str, Path]
    store: Path

    def __repr__(self) -> str:
        return str(self.summary.to_string(index=False, float_format="{:.1f}".format))

    def _repr_html_(self) -> str:
        return str(self.summary.to_html(index=False, float_format="{:.1f}".format))


class _AllFailedError(ModelError):
    """So many requests failed that the rest would too."""


def run(
    dataset: PathLike | pd.DataFrame,
    model: System | Callable[..., str | None],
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
) -> Run:
    """Put MixCard scenes or multiple-choice questions to a model. The same call resumes an interrupted run.

    Parameters
    ----------
    dataset : path-like, str or DataFrame
        Scenes as for `score`, questions as for `load_questions`, or a question table.
    model : System or callable
        From `load_model`, or ``f(prompt, samples, rate)``, which returns text.
    out : path-like, optional
        The JSON Lines file to write. With several conditions, a control goes beside it as ``NAME.CONDITION.jsonl``.
    conditions : str or sequence of str
        ``original``, ``no-audio``, ``silence``, ``noise``, ``swap``; for questions ``rotated``; for scenes
        ``given-sources`` and ``stem``; or ``battery`` for all that suit the benchmark.
    system : str, optional
        The name in the rows; by default the model's.
    split, columns
        As for `load_questions`.
    audio_root : path-like, optional
        The folder with the clips or images; by default the dataset's own.
    prompts : {"mixlab", "official"}
        The wording for scenes. The official one needs the authors' package.
    template : str
        The wording for questions, with ``{question}`` and ``{options}``.
    max_tokens : int
        The longest reply, thinking included.
    limit : int, optional
        Ask only about the first items.
    seed : int
        Decides the noise and the swaps.
    store : path-like, optional
        The file to which raw replies are appended. By default one in the cache folder.
    dry_run : bool
        Check the files and count what would be sent, without asking or writing anything.

    Raises
    ------
    InputError
        If a file is missing or broken. All are checked before the first request.
    ModelError
        If the key or the model's name is wrong, or if request after request fails.
    """
    if max_tokens < 1 or seed < 0 or (limit is not None and limit < 1):
        raise InputError("the limit and max_tokens must be at least 1, and the seed 0 or more")
    if "{question}" not in template or "{options}" not in template:
        raise InputError("the template must contain {question} and {options}")
    chat = model if isinstance(model, System) else load_model(model)
    benchmark = Benchmark(dataset, split=split, columns=columns, audio_root=audio_root)
    if (prompts != "mixlab") if benchmark.kind == "questions" else (template != QUESTION_TEMPLATE):
        raise InputError("--prompts words the requests about scenes, and --template those about questions")
    if template != QUESTION_TEMPLATE and all(map(names_own_options, benchmark.items)):
        raise InputError("--template would have no effect: SonicBench's prompts are sent as they are", benchmark.name)
    chosen, items = choose_conditions(conditions, benchmark), benchmark.items[:limit]
    asking = Asking(Stimuli(benchmark, seed), scene_wording(prompts), template, max_tokens, chat.hearing.rate == 0)
    wording = digest(template)[:12] if benchmark.kind == "questions" else asking.wording.fingerprint
    labels = {"system": system or chat.identity["model"], "mixlab_run": FORMAT_VERSION, "prompt_fingerprint": wording}
    replies = ReplyStore(chat.identity, store)
    files = {} if out is None else _files(Path(out), chosen, [Path(benchmark.name), replies.path])
    started = {
        condition: [
            start_item(asking, item, condition, {**labels, "condition": condition})
            for item in progress(items, "Checking files", unit="item")
        ]
        for condition in chosen
    }
    check_hearing(chat, benchmark.kind, started)
    if dry_run:
        seen: set[str] = set()
        plans = [{"condition": name, **_plan(items, own, replies, seen)} for name, own in started.items()]
        return Run(pd.DataFrame(plans), {}, {}, replies.path)
    summary, rows = [], {}
    for condition, own in started.items():
        try:
            spent = _ask(chat, own, replies, condition)
        except _AllFailedError as error:
            hint = f" {_NO_AUDIO_HINT}" if condition == "no-audio" else ""
            if not hint or len(chosen) == 1:
                raise ModelError(f"{error}{hint}") from None
            warn(f"no-audio was left out: {error}{hint}")
            continue
        rows[condition] = [row for item_rows, _ in own for row in item_rows]
        if files:
            write_jsonl(files[condition], rows[condition])
        summary.append({"condition": condition, "items": len(items), **_endings(rows[condition], condition), **spent})
    return Run(pd.DataFrame(summary), rows, {name: files[name] for name in rows if files}, replies.path)


def _files(out: Path, conditions: list[str], inputs: list[Path]) -> dict[str, Path]:
    files = {
        name: out if name == "original" or len(conditions) == 1 else out.with_name(f"{out.stem}.{name}{out.suffix}")
        for name in conditions
    }
    for path in files.values():
        if path.is_dir():
            raise InputError("is a folder; name a file such as predictions.jsonl", path)
        if path.resolve() in [each.resolve() for each in inputs]:
            raise InputError("is the dataset or the reply store, and writing it would destroy that", path)
    return files


def _minutes(request: Request) -> float:
    return sum(part.seconds for part in media_of(request)) / 60


def _ask(chat: System, started: Started, store: ReplyStore, condition: str) -> dict[str, float]:
    """Do one condition's jobs, and return what that cost."""
    jobs = [job for _, own in started for job in own]
    # Questions about one clip go together, so that it is encoded once.
    places: dict[tuple[str, ...], int] = {}
    jobs.sort(key=lambda job: places.setdefault(tuple(part.key for part in media_of(job.request)), len(places)))
    spent: dict[str, float] = {"requests": 0, "audio_minutes": 0.0, "input_tokens": 0, "output_tokens": 0}
    causes, n_in_a_row = [], 0
    n_settled = 0
    with progress(None, f"Asking ({condition})", total=len(jobs), unit="request") as bar:

        def arrived(request: Request, reply: Reply) -> None:
            nonlocal n_in_a_row
            for name, amount in zip(list(spent), (1, _minutes(request), *reply[2:]), strict=True):
                spent[name] += amount
            bar.set_postfix_str(f"{spent['input_tokens']:,} tokens in, {spent['output_tokens']:,} out", refresh=False)
            if reply.status != "failed":
                n_in_a_row = 0
                return
            causes.append(reply.text)
            # What failed in an earlier run too says nothing of the server, and must not bar the way to the rest.
            n_in_a_row += failure_of(request, store)["failure"] == 2
            if n_in_a_row >= MAX_FAILURES_IN_A_ROW:
                raise _AllFailedError(f"{n_in_a_row} requests failed in a row; the same command resumes. {reply.text}")

        def counted(job: Job) -> Job:
            def then(reply: Reply) -> list[Job]:
                nonlocal n_settled
                further = [counted(each) for each in job.then(reply) or ()]
                n_settled += reply.status != "failed"
                bar.total += len(further)
                bar.update()
                return further

            return Job(job.request, then)

        converse(chat, map(counted, jobs), store, arrived)
    if causes and not n_settled:
        raise _AllFailedError(f"every request failed. {causes[0]}")
    return spent


def _endings(rows: list[Row], condition: str) -> dict[str, int]:
    counts = Counter(entry["status"] for entry in asked_entries(rows))
    if faults := ", ".join(f"{counts[status]:,} {status}" for status in STATUSES[1:] if counts[status]):
        message = f"{condition}: of {counts.total():,} replies, {faults}; the rows say which."
        if counts["cut off"]:
            message += " A higher --max-tokens asks everything again."
        if counts["failed"]:
            cause = next(entry["cause"] for entry in asked_entries(rows) if entry["status"] == "failed")
            message += f" The same command tries the failed ones again. The first: {cause}"
        warn(message)
    return {"replies": counts.total(), **{status.replace(" ", "_"): counts[status] for status in STATUSES}}


def _plan(items: list[Item], started: Started, store: ReplyStore, seen: set[str]) -> dict[str, float]:
    """Count requests. Until a scene's inventory is known, it is taken to list as many sources as the reference."""
    plan: dict[str, float] = {"items": len(items), "stored": 0, "requests": 0, "estimated": 0, "audio_minutes": 0.0}
    for item, (_, first) in zip(items, started, strict=True):
        jobs = list(first)
        while jobs:
            job = jobs.pop()
            is_new = (key := digest(job.request)) not in seen
            seen.add(key)
            if reply := stored_reply(store, job.request):
                plan["stored"] += is_new
                jobs += job.then(reply) or ()
            elif is_new:
                n_cards = len(item.sources) if "inventory_of" in job.request else 0
                plan["requests"] += 1 + n_cards
                plan["estimated"] += n_cards
                plan["audio_minutes"] += (1 + n_cards) * _minutes(job.request)
    return plan
