"""The one check, made before any work, that outputs can be written and destroy nothing that is read."""

import glob
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from mixlab.io.errors import InputError
from mixlab.io.files import PathLike, expanded, is_stream, walk

_RECORDS = ("build.json", "stimuli.json", "manifest.json")  # versioned like results, but read again


def check_outputs(
    outputs: Iterable[PathLike | None], inputs: Iterable[object] = (), *, folders: Iterable[PathLike | None] = ()
) -> None:
    """Refuse an output that cannot be written, or that is an input or another output. Nothing is created.

    Parameters
    ----------
    outputs : iterable of path-like or None
        The files to write. Pipes and devices, such as ``/dev/stdout``, pass.
    inputs : iterable
        What is read, as the user gave it: files, folders, patterns, ``file.py:function``, and lists or mappings
        of these. Anything else, such as None, a table or a model, is passed over.
    folders : iterable of path-like or None
        The folders to write into. They may hold inputs, so name the files that go there in `outputs` too.
    """
    files = [path for path in map(expanded, filter(None, outputs)) if not is_stream(path)]
    sources = [path for source in inputs for path in _paths_named(source)]

    taken = {_identity(path) for path in sources}
    for path in files:
        if _identity(path) in taken:
            raise InputError("is named twice, and writing it would destroy an input or another output", path)
        taken.add(_identity(path))

    replaced = {_identity(path): path for path in files if os.path.isfile(path) and not _is_result(path)}
    for source in sources if replaced else ():
        for file in walk(source):
            if destroyed := replaced.get(_identity(file)):
                cause = f"is in the input folder {source}, and writing it would destroy it; name a file outside"
                raise InputError(cause, destroyed)

    real_files = {Path(os.path.realpath(path)) for path in files}
    for path in map(expanded, filter(None, folders)):
        _require_writable(path, Path(os.path.realpath(path)), real_files)
    for path in files:
        if os.path.isdir(path):
            raise InputError("is a folder; name a file", path)
        _require_writable(path, Path(os.path.realpath(path)).parent, real_files)


def _identity(path: PathLike) -> object:
    """Equal for two names of one file: through links, or in another letter case where the disk ignores case."""
    try:
        status = os.stat(path)
    except OSError:
        return os.path.realpath(path)
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(path)


def _paths_named(source: object) -> Iterator[str]:
    """Every path that an input may stand for."""
    if isinstance(source, Mapping | list | tuple):
        for item in source.values() if isinstance(source, Mapping) else source:
            if isinstance(item, str | os.PathLike | list | tuple):
                yield from _paths_named(item)
    elif isinstance(source, str | os.PathLike) and (name := os.path.expanduser(source)):
        yield name
        if not os.path.exists(name):
            yield from glob.glob(name, recursive=True)
            module = name.rpartition(":")[0]
            if module:
                yield module if module.endswith(".py") else module.replace(".", os.sep) + ".py"


def _is_result(path: Path) -> bool:
    """Is this one of mixlab's JSON results? A rerun may replace the one that it left beside its inputs."""
    if path.suffix != ".json" or path.name in _RECORDS or not os.access(path, os.R_OK):
        return False
    with open(path, "rb") as file:
        return b'\n  "format_version": ' in file.read(256)


def _require_writable(output: PathLike, folder: Path, files: set[Path]) -> None:
    """The folder, or else the nearest of its parents that exists, must take new files."""
    for parent in (folder, *folder.parents):
        if parent in files or (os.path.lexists(parent) and not os.path.isdir(parent)):
            raise InputError(f"cannot be written: {parent} is a file, not a folder", output)
        if os.path.isdir(parent):
            if not os.access(parent, os.W_OK | os.X_OK):
                raise InputError(f"cannot be written: the folder {parent} is read-only", output)
            return
