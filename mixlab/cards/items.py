"""A benchmark as things to ask about: scenes or questions, each with its media files."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import pandas as pd

from mixlab.cards.dataset import DEFAULT_SPLIT, load_scenes
from mixlab.cards.detection import label_of
from mixlab.cards.rows import known_type, lower_keys, read_entries, records_of
from mixlab.cards.schema import SOURCE_TYPES, Scene, modality_of
from mixlab.io.cells import TABLE_SUFFIXES, suffix_of
from mixlab.io.errors import InputError, excerpt
from mixlab.io.files import PathLike, atomic_path, cache_folder
from mixlab.io.json_objects import is_number
from mixlab.io.records import download_split, files_in_folder, read_records
from mixlab.questions.catalog import Columns, media_paths
from mixlab.questions.loading import load_questions


class Source(NamedTuple):
    """A reference source as a prediction row names it, with its stem's path as written."""

    type: str
    name: str
    spans: list[list[float]]
    stem: str | None
    lufs: float | None = None  # the median over its spans


@dataclass(frozen=True)
class Item:
    """A scene, which has `sources`, or a question. Items with one `clip` are never each other's swap."""

    id: str
    files: tuple[str, ...]  # as written in the benchmark
    clip: str
    seconds: float = 0.0
    sources: list[Source] = field(default_factory=list)
    question: Mapping[str, Any] = field(default_factory=dict)


class Benchmark:
    """The items of a dataset, and where their files are. The arguments are those of `run`."""

    def __init__(
        self,
        dataset: PathLike | pd.DataFrame,
        *,
        split: str | None = None,
        columns: Columns | None = None,
        audio_root: PathLike | None = None,
    ) -> None:
        self.name = "the table of questions" if isinstance(dataset, pd.DataFrame) else os.fspath(dataset)
        here = Path(self.name)
        self.folder = here if here.is_dir() else here.parent if here.is_file() else Path()
        if audio_root is not None and not Path(audio_root).is_dir():
            raise InputError("no such folder", audio_root)
        self._roots = [self.folder] if audio_root is None else [Path(audio_root), self.folder]
        self._written_as: dict[str, Path] = {}
        self.questions: pd.DataFrame | None = None
        if isinstance(dataset, pd.DataFrame):
            if not {"id", "question", "options", "audio", "clip"} <= set(dataset):
                raise InputError("a DataFrame must be a question table, as from load_questions; give scenes as a file")
            self.questions = dataset
        else:
            split = split or (DEFAULT_SPLIT if _is_mixcardbench(self.name) else None)
            if columns or not _holds_scenes(dataset, split):
                self.questions = load_questions(dataset, columns=columns, split=split)
        self.split = split
        self.kind = "scenes" if self.questions is None else "questions"
        self._embedded = cache(lambda: {} if isinstance(dataset, pd.DataFrame) else _unpack(self.name, split))
        self.scenes: list[Scene] = []
        if self.questions is None:
            self.scenes = load_scenes(self.name, split)[0]
            rows = (row for _, row in records_of(self.name, split))
            self.items = list({s.eid: _scene_item(s, row) for s, row in zip(self.scenes, rows, strict=True)}.values())
        else:
            rows = (row for row in self.questions.to_dict("records"))
            self.items = [Item(row["id"], tuple(row["audio"]), row["clip"], question=row) for row in rows]

    def paths(self, item: Item) -> list[Path]:
        """An item's clips and images. A question may have none."""
        if item.files:
            return [self.find(name, item) for name in item.files]
        if packed := self._embedded().get(("id", item.id)):
            return [packed]
        return [self.find(item.clip, item)] if self.kind == "scenes" or len(self._roots) > 1 else []

    def find(self, name: str, item: Item) -> Path:
        """A file by the path that the benchmark gives, or under the audio root by its tail or with a suffix added."""
        written = Path(name.replace("\\", "/"))
        places = []
        for path in map(Path, media_paths(item.question, written.as_posix())):
            tails = [Path(*path.parts[start:]) for start in range(len(path.parts))]
            places += [self._roots[0] / tail for tail in tails] if len(self._roots) > 1 else []
            places.append(self.folder / path)
        for suffix in ("", ".wav", ".flac", ".mp3"):
            if found := next((f"{place}{suffix}" for place in places if os.path.isfile(f"{place}{suffix}")), None):
                if (rival := self._written_as.setdefault(found, written)) != written and len(self._roots) > 1:
                    raise InputError(f"both {rival} and {written} lead to {found}; mend the paths", self.name)
                return Path(found)
        packed = self._embedded().get(("id", item.id)) if item.files == (name,) else None
        if packed := packed or self._embedded().get(("path", name)):
            return packed
        raise InputError(
            f"item {excerpt(item.id)} needs the file {excerpt(name, 200)}, which is not in {self._roots[0]}; "
            "name the folder with --audio-root",
            self.name,
        )


def _is_mixcardbench(name: str) -> bool:
    path = Path(name)
    return any(path.rglob(f"{DEFAULT_SPLIT}*")) if path.is_dir() else "mixcard" in name.lower()


def _holds_scenes(dataset: PathLike, split: str | None) -> bool:
    if suffix_of(dataset) in TABLE_SUFFIXES:
        return False
    if Path(dataset, "build.json").is_file() and split is None:
        raise InputError("is a built benchmark; name one of its files, such as dataset.jsonl, or a --split", dataset)
    try:
        first = next(read_records(dataset, split=split), (0, {}))[1]
    except InputError:
        if Path(dataset).is_dir():  # SonicBench is a folder that only the reader of questions knows
            return False
        raise
    return "eid" in lower_keys(first)


def _scene_item(scene: Scene, row: dict[str, Any]) -> Item:
    entries: dict[str, list[dict[str, Any]]] = {}
    for entry in read_entries(row.get("sources"), "sources"):
        if kind := known_type(entry.get("type")):
            entries.setdefault(label_of(SOURCE_TYPES[kind], str(entry.get("label") or "")), []).append(entry)
    sources = []
    for label, spans in scene.events.items():
        first, *others = entries.get(label, [{}])
        stem = first.get("stem") if isinstance(first.get("stem"), str) and not others else None
        is_effect = modality_of(label) == "sfx"
        kind, name = ("sound effect", str(first.get("label", label))) if is_effect else (label, label)
        levels = [level for level in first["lufs"] if is_number(level)] if isinstance(first.get("lufs"), list) else []
        sources.append(Source(kind, name, [list(span) for span in spans], stem, median(levels) if levels else None))
    audio = row["audio"].get("path") if isinstance(row.get("audio"), dict) else row.get("audio")
    files = (audio,) if audio and isinstance(audio, str) else ()
    return Item(scene.eid, files, files[0] if files else scene.eid, scene.duration, sources)


def _unpack(source: str, split: str | None) -> dict[tuple[str, str], Path]:
    """Write the media inside Parquet or Arrow files to the cache folder, and index them by row id and by path."""
    path = Path(source)
    files = [path] if path.is_file() else []
    if not path.exists():
        files = download_split(source, split)
    elif path.is_dir() and any(file.suffix in (".parquet", ".arrow") for file in path.rglob("*")):
        files = files_in_folder(path, split)
    found: dict[tuple[str, str], set[Path]] = {}
    rows = (row for file in files if file.suffix.lower() in (".parquet", ".pq", ".arrow") for row in _rows(file))
    for number, row in enumerate(rows, 1):
        cell = row.get("audio") or row.get("image")
        cell = cell if isinstance(cell, dict) else {"bytes": cell}
        if isinstance(data := cell.get("bytes"), bytes):
            # The suffix only tells images from clips, whose format is read from their bytes.
            name = hashlib.sha256(data).hexdigest() + (".audio" if row.get("audio") else ".png")
            if not (target := cache_folder() / "media" / name).is_file():
                with atomic_path(target) as temporary:
                    temporary.write_bytes(data)
            ids = [row[key] for key in ("eid", "id", "question_id") if row.get(key) is not None]
            for key in (("id", str(ids[0] if ids else number)), ("path", str(cell.get("path")))):
                found.setdefault(key, set()).add(target)
    return {key: targets.pop() for key, targets in found.items() if len(targets) == 1}


def _rows(file: Path) -> Iterator[dict[str, Any]]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    is_arrow = file.suffix.lower() == ".arrow"
    for batch in pa.ipc.open_stream(pa.memory_map(str(file))) if is_arrow else pq.ParquetFile(file).iter_batches(16):
        yield from map(lower_keys, batch.to_pylist())
