"""From a name, a file or a table to a `Benchmark`. This is the only place that picks a family."""

import difflib
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from mixlab.cards.benchmark import scene_benchmark
from mixlab.cards.judges.choice import load_judge
from mixlab.cards.rows import lower_keys
from mixlab.cards.scene_set import SceneSet, usual_split
from mixlab.choice import records as question_catalog
from mixlab.choice.benchmark import question_benchmark
from mixlab.choice.loading import is_question_table, load_questions
from mixlab.choice.second_reader import load_reader
from mixlab.evaluation.catalog import CATALOG, Entry, at_hand, entry_named, obtain
from mixlab.io.cells import TABLE_SUFFIXES, suffix_of
from mixlab.io.errors import InputError, excerpt, warn
from mixlab.io.files import PathLike, shuffled
from mixlab.io.provenance import SETTINGS_FILE, built_provenance, read_build
from mixlab.io.records import read_records
from mixlab.open import records as answer_catalog
from mixlab.open.benchmark import answer_benchmark
from mixlab.open.captioning import DEFAULT_METRICS, rubric_judge
from mixlab.open.labels import read_vocabulary
from mixlab.open.pairing import NoReferencesError, paired_answers, read_references
from mixlab.open.tasks import TASKS
from mixlab.running.benchmark import Benchmark
from mixlab.running.media_files import MediaFiles


class _Request(NamedTuple):
    """What every family's loader gets."""

    name: str
    entry: Entry | None
    data: Any  # a path or a table; None for a benchmark of the catalog whose replies may carry all that is needed
    split: str | None
    audio_root: PathLike | None
    obtain: Callable[[], Path]
    sample: Callable[[list[str]], set[str] | None]  # ids -> those to keep, or None for all

    def files(self, **options: Any) -> MediaFiles:
        source = self.data if isinstance(self.data, str | os.PathLike) else None
        advice = self.entry.media if self.entry else ""
        return MediaFiles(source, split=self.split, audio_root=self.audio_root, advice=advice, **options)

    def sampled(self, items: pd.DataFrame) -> pd.DataFrame:
        kept = self.sample(list(items["id"]))
        return items if kept is None else items[items["id"].isin(kept)].reset_index(drop=True)


def load_benchmark(
    benchmark: PathLike | pd.DataFrame | Benchmark,
    *,
    data: PathLike | None = None,
    split: str | None = None,
    audio_root: PathLike | None = None,
    sample: int | None = None,
    seed: int = 0,
    metric: str | None = None,
    margin: float | None = None,
    provenance: str | None = None,
    mirror: str | None = None,
    replies_only: bool = False,
    **options: Any,
) -> Benchmark:
    """Load a benchmark for `evaluate` or `run`. Its family is told from its name or its columns.

    Parameters
    ----------
    benchmark : str, path-like, DataFrame or Benchmark
        A name from `list_benchmarks`; a file, folder or hub id of scenes, of multiple-choice questions or (with
        ``task``) of open answers; a table of any of these; or a `Benchmark` of your own.
    data : path-like, optional
        Your copy of a named benchmark. Otherwise it is taken from ``data/NAME`` or downloaded to the cache folder.
    split : str, optional
        The split of a folder or a hub data set.
    audio_root : path-like, optional
        The folder with the clips or images; by default the benchmark's own.
    sample, seed : int, optional
        Keep so many items, drawn at random. A larger sample contains a smaller one.
    metric, margin, provenance : optional
        In place of the benchmark's own; see `Benchmark`.
    mirror : str, optional
        A server to download from instead, as for `fetch`. By default ``$MIXLAB_MIRROR``.
    replies_only : bool
        No model will be run, so download nothing unless the replies turn out to lack their references.
    **options
        Those of the family. Scenes: ``judge``, ``rule`` (the reading of `score`) and ``prompts``. Questions: ``rule``,
        ``template``, ``columns``, ``details`` and ``reply_columns``, as for `grade`, `run` and `load_questions`, and
        ``judge``, the second reader of `grade`. Open answers: ``task``, ``rule``, ``columns``, the task's settings
        (such as ``vocabulary``, ``metrics`` or ``k``), and ``judge``, a `rubric_judge` or its model.
        A served judge has ``judge_url``, and ``judge_api_key_env`` for the variable with its key.

    Raises
    ------
    InputError
        If a file is broken, or an option is not one of the family's.
    """
    options = {name: value for name, value in options.items() if value is not None and not _is_empty(value)}
    if sample is not None and sample < 1:
        raise InputError(f"a sample needs at least one item, not {sample}")
    entry = entry_named(benchmark)
    if data is not None and entry is None:
        raise InputError(f"--data is the file of a named benchmark, and {excerpt(benchmark)} is no name of the catalog")
    get_files = partial(obtain, entry, mirror) if entry else Path
    if entry and data is None and replies_only:
        data = at_hand(entry.name, entry.origin)
    elif entry and data is None:
        data, audio_root = _with_media(entry, audio_root, mirror)
    request = _Request(
        entry.name if entry else _name_of(benchmark),
        entry,
        data if entry else benchmark,
        split,
        audio_root,
        get_files,
        lambda ids: None if sample is None else set(shuffled(ids, "sample", seed)[:sample]),
    )
    if isinstance(benchmark, Benchmark) and benchmark.family is not None:
        if fixed := [*options, *(["sample"] if sample else []), *(["audio_root"] if audio_root else [])]:
            raise InputError(f"{benchmark.name} is loaded already; give {fixed[0]} to load_benchmark")
        loaded = benchmark
    else:
        family = family_of(benchmark, split, options)
        load, known = _FAMILIES[family]
        if unknown := [name for name in options if name not in known]:
            raise InputError(f"{unknown[0]} is no option for {family}, which take {', '.join(known)}", request.name)
        loaded = load(request, **options)
        loaded = replace(loaded, provenance=_recorded_provenance(loaded) or loaded.provenance)
    changed = {"metric": metric, "margin": margin, "provenance": provenance}
    return replace(loaded, **{name: value for name, value in changed.items() if value is not None})  # type: ignore[arg-type]


def _is_empty(value: object) -> bool:
    return isinstance(value, Mapping | list) and not value


def _with_media(entry: Entry, audio_root: PathLike | None, mirror: str | None) -> tuple[Path, PathLike | None]:
    """The questions and the audio root for a run. The audio is fetched if the origin has it and the user has none."""
    record = question_catalog.RECORDS.get(entry.name)
    if record is None or "audio" not in record.extras or audio_root is not None:
        return obtain(entry, mirror), audio_root
    get_media = partial(obtain, entry, mirror, extra=("audio", record.extras["audio"]))
    return (get_media(), None) if record.audio_has_questions else (obtain(entry, mirror), get_media())


def _name_of(benchmark: object) -> str:
    if isinstance(benchmark, Benchmark):
        return benchmark.name
    if not isinstance(benchmark, str | os.PathLike):
        return "the table"
    path = Path(benchmark)
    if path.exists():
        path = Path(os.path.abspath(path))
        return f"{path.parent.name}/{path.name}" if (path.parent / "build.json").is_file() else path.name
    close = difflib.get_close_matches(os.fspath(benchmark).lower(), CATALOG, cutoff=0.75)
    if not path.suffix and (len(path.parts) == 1 or path.parts[0] in {name.split("/")[0] for name in CATALOG}):
        hint = f"did you mean {close[0]}?" if close else "mixlab benchmarks lists the names"
        raise InputError(f"no such file, and no benchmark has that name; {hint}", benchmark)
    return os.fspath(benchmark)


def family_of(benchmark: Any, split: str | None, options: Mapping[str, Any]) -> str:
    """The name of the family that a benchmark belongs to, from the catalog or its first row."""
    if entry := entry_named(benchmark):
        return entry.family
    if isinstance(benchmark, Benchmark) and benchmark.family is not None:
        return benchmark.family.name
    if isinstance(benchmark, Benchmark) or "task" in options:
        return "answers"
    if isinstance(benchmark, pd.DataFrame):
        return "scenes" if "eid" in benchmark else "questions"
    if isinstance(benchmark, list):
        return "scenes"
    if not isinstance(benchmark, str | os.PathLike):
        raise InputError(f"a benchmark is a name, a path, a DataFrame or a Benchmark, not {excerpt(benchmark)}")
    if "columns" in options or suffix_of(benchmark) in TABLE_SUFFIXES:
        return "questions"
    if Path(benchmark, "build.json").is_file():
        return "scenes"
    try:
        first = next(read_records(benchmark, split=split or usual_split(benchmark)), (0, {}))[1]
    except InputError:
        if Path(benchmark).is_dir():  # SonicBench is a folder that only the reader of questions knows
            return "questions"
        raise
    return "scenes" if "eid" in lower_keys(first) else "questions"


def _load_scenes(
    request: _Request,
    judge_url: str | None = None,
    judge_api_key_env: str | None = None,
    verdicts: PathLike | None = None,
    **options: Any,
) -> Benchmark:
    if judge_url or judge_api_key_env or verdicts:
        options["judge"] = load_judge(
            None, options.get("judge"), base_url=judge_url, api_key_env=judge_api_key_env, verdicts=verdicts
        )
    data = request.obtain() if request.data is None else request.data
    if isinstance(data, str | os.PathLike) and Path(data, "build.json").is_file() and request.split is None:
        splits = list(read_build(data)["scenes"])
        if len(splits) > 1 and "test" not in splits:
            raise InputError(f"is a built benchmark; name one of its files, or a --split of {', '.join(splits)}", data)
        data = Path(data, "test.jsonl" if len(splits) > 1 else "dataset.jsonl")
    scenes = SceneSet(data, split=request.split, audio_root=request.audio_root)
    return scene_benchmark(request.name, scenes, only=request.sample([item["id"] for item in scenes.items]), **options)


def _load_questions(
    request: _Request,
    columns: Any = None,
    details: PathLike | None = None,
    judge: Any = None,
    judge_url: str | None = None,
    judge_api_key_env: str | None = None,
    **options: Any,
) -> Benchmark:
    options["second_reader"] = load_reader(judge, judge_url, judge_api_key_env)

    def read(source: Any) -> pd.DataFrame:
        if is_question_table(source):
            return request.sampled(source)
        return request.sampled(load_questions(source, columns=columns, split=request.split, details=details))

    questions = (lambda: read(request.obtain())) if request.data is None else read(request.data)
    files = request.files(other_paths=question_catalog.media_paths)
    return question_benchmark(request.name, questions, files, **options)


def _load_answers(
    request: _Request,
    task: str | None = None,
    columns: Mapping[str, str] | None = None,
    judge: Any = None,
    judge_url: str | None = None,
    judge_api_key_env: str | None = None,
    **settings: Any,
) -> Benchmark:
    record = answer_catalog.RECORDS.get(request.name) if request.entry else None
    metric, layout = "", record.layout if record else None
    if record and task in (None, record.task):
        task, metric = record.task, record.metric
        settings = {**record.settings, "official": record.official, "medium": record.medium, **settings}
    if isinstance(settings.get("vocabulary"), str | os.PathLike):
        settings["vocabulary"] = read_vocabulary(settings["vocabulary"])
    if judge is not None:
        rubric = judge if callable(judge) else rubric_judge(judge, base_url=judge_url, api_key_env=judge_api_key_env)
        settings["metrics"] = [*settings.get("metrics", DEFAULT_METRICS), rubric]
    if isinstance(own := request.data, Benchmark):
        files = MediaFiles(None, folder=own.folder, audio_root=request.audio_root)
        loaded = answer_benchmark(own, files, **settings)
        return answer_benchmark(replace(own, items=request.sampled(loaded.items)), files, **settings)

    split = request.split or "test"
    everything = pd.DataFrame() if request.data is None else read_references(request.data, columns, split, layout)
    items = request.sampled(everything) if len(everything) else everything

    def read(replies: Any) -> pd.DataFrame:
        pattern = record.reply_files if record and not _are_in_a_result(replies) else "*"
        pair = partial(paired_answers, columns=columns, split=split, pattern=pattern)
        if len(items) < len(everything):
            answers = pair(replies, items)
            return answers.merge(items[["id", *items.columns.difference(answers.columns)]], "left", on="id")
        try:
            return pair(replies, request.data, layout=layout)
        except NoReferencesError:
            if record is None:
                raise
            return pair(replies, request.obtain(), layout=layout)

    if record and record.caveat:
        warn(record.caveat)
    benchmark = Benchmark(request.name, items, task or "", metric)
    return answer_benchmark(benchmark, request.files(), read=read, **settings)


def _are_in_a_result(replies: Any) -> bool:
    """A result's replies are named after its systems, and not as the benchmark's owners name theirs."""
    places = replies if isinstance(replies, list) else [replies]
    return all(isinstance(place, str | os.PathLike) and Path(place, "../result.json").is_file() for place in places)


_TASK_SETTINGS = dict.fromkeys(setting for task in TASKS.values() for setting in task.settings)
_JUDGE_OPTIONS = ("judge", "judge_url", "judge_api_key_env")
# A family -> its loader, and the options that it takes.
_FAMILIES: dict[str, tuple[Callable[..., Benchmark], tuple[str, ...]]] = {
    "scenes": (_load_scenes, (*_JUDGE_OPTIONS, "verdicts", "rule", "prompts")),
    "questions": (_load_questions, ("rule", "template", "columns", "details", "reply_columns", *_JUDGE_OPTIONS)),
    "answers": (_load_answers, ("task", "columns", "rule", *_JUDGE_OPTIONS, *_TASK_SETTINGS)),
}


def _recorded_provenance(benchmark: Benchmark) -> str | None:
    """What `build` or `make_stimuli` wrote beside the benchmark, or beside the audio that its first item names."""
    files = benchmark.family.files
    audio = [files.folder / name for name in benchmark.items["audio"].iloc[0]] if len(benchmark.items) else []
    beside = [files.folder] if files.source else []
    if built := built_provenance(beside, audio):
        return built
    inner = files.folder.resolve()
    is_made = beside and any((folder / SETTINGS_FILE).is_file() for folder in (inner, *list(inner.parents)[:2]))
    return "demo" if is_made and "sonicbench" in set(benchmark.items.get("benchmark", ())) else None
