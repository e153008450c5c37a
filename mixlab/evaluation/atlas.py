"""The atlas: `evaluate` on every public set of real replies that mixlab knows."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from mixlab.catalog.downloads import DownloadError, OfflineError, download, files_of
from mixlab.evaluation.catalog import CATALOG, SOURCES
from mixlab.evaluation.evaluating import evaluate
from mixlab.io.errors import InputError
from mixlab.io.files import PathLike, cache_folder, digest, file_digest
from mixlab.io.progress import progress
from mixlab.stats.bootstrap import Bootstrap

# A set's name in `fetch` -> the start of the `set_digest` of its origin's bytes.
# The smallest come first, so that a failure comes early.
PINS = {
    "mmau": "9460bbb6ae7827c0b93e606c94ae04ba",
    "mmar": "3dcb171f86b4f9963446e78f94407655",
    "mmau-desta-replies": "3d453d1471ca10545738ed858e81ad1c",
    "mmau-replies": "b0077c29547e41c136da1059980a16f5",
    "mmar-replies": "a287161291721bf61636666906b97c8c",
    "muse-replies": "8012da0da851e41d8f758c9b56605e65",
    "sonicbench-replies": "10fbde681f52a6e6e1a97494e4fb598a",
    "cmi-replies": "b49792b08ce9e695d078159af5942f08",
}
_COLUMNS = (
    *("system", "n", "score", "low", "high", "deaf", "deaf_system", "deaf_unfitted", "deaf_unfitted_system"),
    *("above_deaf", "above_deaf_low", "above_deaf_high", "beats_deaf", "verdict", "n_swapped", "drop"),
    *("drop_low", "drop_high"),
)


def set_digest(name: str, folder: Path) -> str:
    """One SHA-256 over the names and the contents of a set's files."""
    return digest({path.relative_to(folder).as_posix(): file_digest(path) for path in files_of(SOURCES[name], folder)})


def fetch_atlas(*, mirror: str | None = None) -> Path:
    """Download the atlas's questions and replies, unless they are there, and check them against their checksums.

    Parameters
    ----------
    mirror : str, optional
        As for `fetch`.

    Returns
    -------
    Path
        The folder that holds them, in mixlab's cache folder.
    """
    folder = cache_folder() / "atlas"
    before = set(folder.rglob("*"))
    for name, expected in PINS.items():
        try:
            download(SOURCES[name], folder / name, mirror=mirror)
        except OfflineError as error:
            if any(path.is_file() for path in set(folder.rglob("*")) - before):  # so there was a network
                raise DownloadError(str(error)) from None
            raise
        if not set_digest(name, folder / name).startswith(expected):
            cause = "its checksum is not that of the files on which the atlas was computed"
            raise InputError(f"{cause}; delete the folder to download it again", folder / name)
    return folder


def atlas(folder: PathLike, *, bootstrap: Bootstrap | None = None) -> pd.DataFrame:
    """Evaluate every system on every benchmark and task whose replies are in a folder.

    Parameters
    ----------
    folder : path-like
        What `fetch_atlas` returns, or a folder into which `fetch` has put some of its sets.
    bootstrap : Bootstrap, optional
        The resamples and the seed.

    Returns
    -------
    DataFrame
        The main columns of each result's ``summary``, with ``benchmark``, ``task``, ``metric`` and ``gain``: the share
        of the way from the deaf score to a perfect one.
    """
    rows = []
    for benchmark, task, name, options in progress(list(_studies(Path(folder))), "Benchmarks", unit="benchmark"):
        result = evaluate(name, bootstrap=bootstrap, **options)
        summary, perfect = result.summary, 0.0 if result.about["lower_is_better"] else 1.0
        about = {"benchmark": benchmark, "task": task, "metric": result.metric}
        gain = (summary["score"] - summary["deaf"]) / (perfect - summary["deaf"])
        rows.append(summary.assign(**about, gain=gain)[[*about, *_COLUMNS, "gain"]])
    if not rows:
        raise InputError(f"holds none of the atlas's sets ({', '.join(PINS)})", folder)
    return pd.concat(rows, ignore_index=True)


def _studies(folder: Path) -> Iterator[tuple[str, str, str, dict[str, Any]]]:
    """The benchmark and task as the atlas names them, then the arguments of `evaluate`."""

    def files(name: str) -> list[Path]:
        return files_of(SOURCES[name], folder / name)

    for name, sets in (("mmau", ("mmau-replies", "mmau-desta-replies")), ("mmar", ("mmar-replies",))):
        replies = [path for each in sets for path in files(each) if path.stem != "questions_as_asked"]
        if replies and files(name):
            yield name.upper(), "all", name, {"replies": replies, "data": files(name)[0]}
    if files("muse-replies"):
        yield "MUSE", "all", "muse", {"replies": folder / "muse-replies"}
    if files("sonicbench-replies"):
        yield "SonicBench", "all", "sonicbench", {"replies": folder / "sonicbench-replies/Results"}
    if files("cmi-replies"):
        for name in CATALOG:
            if name.startswith("cmi/") and name != "cmi/melody":  # no replies to it are pinned
                # The owners' valence file is a copy of their arousal file.
                task = name.removeprefix("cmi/").replace("valence", "valence (in fact arousal)")
                yield "CMI-Bench", task, name, {"replies": folder / "cmi-replies"}
