"""What `build` and `make_stimuli` record beside a benchmark, which says whether its sounds are real."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mixlab.io.errors import InputError
from mixlab.io.files import PathLike, expanded, read_text

BUILD_VERSION = 1
DEFAULT_SPLIT = "final_4884"  # of MixCardBench
SETTINGS_FILE = "stimuli.json"


def read_build(folder: PathLike) -> dict[str, Any]:
    """A built benchmark's ``build.json``."""
    path = expanded(folder) / "build.json"
    if not path.is_file():
        raise InputError("not a folder written by mixlab build: it has no build.json", folder)
    try:
        build = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(f"not valid JSON: {error.msg}", path, error.lineno) from None
    if not isinstance(build, dict) or build.get("format_version") != BUILD_VERSION:
        raise InputError(f"not in build format {BUILD_VERSION}, which is what this mixlab reads", path)
    if not all(isinstance(build.get(key), kind) for key, kind in (("id", str), ("scenes", dict), ("settings", dict))):
        raise InputError("is damaged: it lacks its id, scenes or settings", path)
    return build


def built_provenance(folders: Sequence[Path], audio: Sequence[Path]) -> str | None:
    """What the build in one of these folders, or the one that holds this audio, says of its sounds."""
    for folder in (*folders, *(path.parent.parent for path in audio)):
        if (folder / "build.json").is_file():
            return str(read_build(folder).get("provenance", "recomputed"))
    return None


def usual_split(source: Any) -> str | None:
    """MixCardBench's main split, where the source seems to be MixCardBench."""
    if not isinstance(source, str | os.PathLike):
        return None
    path = expanded(source)
    is_mixcardbench = any(path.rglob(f"{DEFAULT_SPLIT}*")) if path.is_dir() else "mixcard" in os.fspath(source).lower()
    return DEFAULT_SPLIT if is_mixcardbench else None
