"""The benchmarks that mixlab knows by name, and getting their files."""

import os
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from mixlab.catalog.downloads import Source, download, files_of
from mixlab.choice import records as questions
from mixlab.io.errors import InputError, require_choice
from mixlab.io.files import PathLike, cache_folder
from mixlab.open import records as answers
from mixlab.open.tasks import TASKS


class Entry(NamedTuple):
    """What the catalog shows of a record, whatever its family. Without an `origin`, `media` says how to get it."""

    name: str
    title: str
    family: str
    size: int | None
    metric: str
    checked: str
    origin: Source | None
    media: str
    official: str = "It is the default."  # what the owners' rule does


def _entry(record: questions.Record | answers.Record, family: str, metric: str) -> Entry:
    if isinstance(record, questions.Record):
        official = record.official_note
    else:
        official = record.official.note if record.official else "mixlab has none."
    about = record.checked, record.origin, record.media, official
    return Entry(record.name, record.title, family, record.size, metric, *about)


_ENTRIES = (
    Entry(
        "mixcardbench",
        "MixCardBench",
        "scenes",
        4884,
        "segment_f1",
        "origin not checked; 72 real cards and the official scorer",
        None,
        "Its data is not public yet; ask its authors (github.com/Sound-Captioning-for-Accessibility/mixcardbench), "
        "or make scenes of your own with mixlab build.",
    ),
    *(_entry(record, "questions", "accuracy") for record in questions.RECORDS.values()),
    *(_entry(record, "answers", record.metric or TASKS[record.task].metric) for record in answers.RECORDS.values()),
)
CATALOG = {entry.name: entry for entry in _ENTRIES}
# What `fetch` knows: each benchmark under its name, and each of its extras as NAME-KEY.
SOURCES = questions.SOURCES | answers.SOURCES


def list_benchmarks() -> pd.DataFrame:
    """The benchmarks that `evaluate` knows by name.

    Returns
    -------
    DataFrame
        ``name``, ``title``, ``family``, ``size`` (items), ``metric`` (the main one), ``licence``, and ``checked``:
        whether against the origin's own files, and if not, what the record rests on.
    """
    table = pd.DataFrame(_ENTRIES).astype({"size": "Int64"})
    table["licence"] = [entry.origin.licence if entry.origin else "none stated" for entry in _ENTRIES]
    table = table[["name", "title", "family", "size", "metric", "licence", "checked"]]
    return table.sort_values("name", ignore_index=True)


def fetch(name: str, folder: PathLike = "data", *, mirror: str | None = None) -> list[Path]:
    """Download a benchmark's public files into ``folder/name``, unless its files are there already.

    Parameters
    ----------
    name : str
        Such as ``"mmau"``; ``mixlab fetch --list`` gives them all, with licence and credit.
    folder : path-like
        The data folder.
    mirror : str, optional
        A server to ask instead, which holds ``https://HOST/PATH`` as ``MIRROR/HOST/PATH``; by default
        ``$MIXLAB_MIRROR``.

    Returns
    -------
    list of Path
        The files. ``.fetched.json`` beside them records their checksums, origin, licence and credit.
    """
    require_choice("the data set", name, tuple(SOURCES))
    return download(SOURCES[name], Path(folder, name), mirror=mirror)


def entry_named(name: object) -> Entry | None:
    """The entry that a name means, in any case. A file of that name is meant instead, if there is one."""
    is_name = isinstance(name, str) and not os.path.isfile(name)
    return CATALOG.get(str(name).strip().lower().replace("_", "-")) if is_name else None


def at_hand(name: str, source: Source | None) -> Path | None:
    """A set's main file, or else the folder of its many, if `mixlab fetch` or an earlier call has brought it."""
    for folder in (Path("data", name), cache_folder() / "data" / name) if source else ():
        if source and (files := files_of(source, folder)):
            return files[0] if len(files) == 1 else folder / source.main
    return None


def obtain(entry: Entry, mirror: str | None, *, extra: tuple[str, Source] | None = None) -> Path:
    """A benchmark's files, or one of its record's extras. A download first says its size and licence."""
    name, source = (f"{entry.name}-{extra[0]}", extra[1]) if extra else (entry.name, entry.origin)
    if source is None:
        raise InputError(f"{entry.title} cannot be downloaded. {entry.media} Then name its file with --data")
    place = at_hand(name, source)
    if place is None:
        download(source, cache_folder() / "data" / name, mirror=mirror)
    return place or obtain(entry, mirror, extra=extra)
