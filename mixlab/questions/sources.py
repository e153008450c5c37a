"""Where the public question sets come from, and getting them from there. Only SonicBench has audio here."""

import json
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import quote

from mixlab.io.downloads import DownloadError, download, safe_relative, unpack
from mixlab.io.errors import InputError, require_choice
from mixlab.io.files import PathLike, digest, file_digest, read_text, write_json
from mixlab.io.outputs import check_outputs
from mixlab.io.progress import progress

FORMAT_VERSION = 1
RECEIPT = ".fetched.json"


class Source(NamedTuple):
    """A public set. `url` is the folder of its files, a ``.tar.gz`` that holds them, or a hub listing."""

    url: str
    revision: str | None  # None where no fixed one is known
    files: Mapping[str, str | None]  # a name or a pattern -> its SHA-256, where known
    licence: str
    credit: str


_UNCONFIRMED = "not confirmed; read it at the origin before use"
_SONIC_ATTRIBUTES = (
    *("pitch", "brightness", "loudness", "velocity", "duration", "tempo"),
    *("direction", "distance", "reverberation", "timbre", "texture", "counting"),
)
SOURCES = {
    "muchomusic": Source(
        "https://zenodo.org/records/12709974/files/",
        "Zenodo record 12709974",
        {"muchomusic.csv": None},
        "CC BY-SA 4.0",
        "B. Weck, I. Manco, E. Benetos, E. Quinton, G. Fazekas and D. Bogdanov",
    ),
    "rul-muchomusic": Source(
        "https://github.com/yongyizang/AreYouReallyListening/archive/HEAD.tar.gz",
        None,
        {
            "RUL-MuchoMusic.json": "c6508f282eeeb34beb3446911587434f3787e5c720c708092e6cbc25deffea48",
            "distractors.json": "bbe4473baa39ab16bcd70db651319a16c0d3150932b7ea1feabc83b7bd115ce0",
        },
        "MIT; derived from MuChoMusic, CC BY-SA 4.0",
        "Y. Zang, S. O'Brien, T. Berg-Kirkpatrick, J. McAuley and Z. Novack",
    ),
    "mmau": Source(
        "https://raw.githubusercontent.com/Sakshi113/MMAU/110127f/",
        "110127f",
        {"mmau-test-mini.json": "9f18fda99f8dbc2bc5ecd6323fb5063309f54969810b5c6f1caeb3b8d904cf1c"},
        "Apache-2.0 (the repository); the hub copy with audio is reported as CC BY-NC 4.0",
        "S. Sakshi et al.",
    ),
    "mmar": Source(
        "https://raw.githubusercontent.com/ddlBoJack/MMAR/3bce090/",
        "3bce090",
        {"MMAR-meta.jsonl": "1c9a343e7bebf1037482b935c54eacd43cc63df7b2c668724b5560caf1f84fad"},
        "none stated in the repository; the hub copy with audio is reported as CC BY-NC 4.0",
        "Z. Ma et al.",
    ),
    "mmau-pro": Source(
        "https://huggingface.co/datasets/gamma-lab-umd/MMAU-Pro/resolve/main/",
        None,
        {"test.parquet": None},
        _UNCONFIRMED,
        "S. Kumar et al.",
    ),
    "hummusqa": Source(
        "https://zenodo.org/records/18462524/files/",
        "Zenodo record 18462524",
        {"HumMusQA.csv": None},
        _UNCONFIRMED,
        "B. Weck, P. Puentes, A. Poltronieri, S. Prabhu and D. Bogdanov",
    ),
    "musictheorybench": Source(
        "https://huggingface.co/api/datasets/m-a-p/MusicTheoryBench",
        None,
        {"*test*.parquet": None},
        _UNCONFIRMED,
        "Multimodal Art Projection (m-a-p)",
    ),
    "wildscore": Source(
        "https://huggingface.co/api/datasets/GM77/WildScore", None, {"*.csv": None}, _UNCONFIRMED, "G. Mundada et al."
    ),
    "sonicbench": Source(
        "https://huggingface.co/datasets/YirongSun/SonicBench/resolve/main/json/",
        None,
        {f"{attribute}_{task}.json": None for attribute in _SONIC_ATTRIBUTES for task in ("recog", "comparison")},
        "MIT",
        "Y. Sun et al., EIT-NLP",
    ),
    "sonicbench-audio": Source(
        "https://huggingface.co/api/datasets/YirongSun/SonicBench",
        None,
        {"json/*.json": None, "probe_json/*/*.json": None, "*/task_*/*.wav": None},
        "MIT",
        "Y. Sun et al., EIT-NLP",
    ),
    "sonicbench-replies": Source(
        "https://github.com/qiuxins/SonicBench/archive/d9f621e.tar.gz",
        "d9f621e",
        {"Results/*/*.jsonl": None},
        "MIT",
        "Y. Sun et al., EIT-NLP",
    ),
}


def fetch(name: str, folder: PathLike = "data", *, mirror: str | None = None) -> list[Path]:
    """Download a public question set into ``folder/name``, unless its files are there already.

    Parameters
    ----------
    name : str
        Such as ``"mmau"``; ``mixlab fetch --list`` gives them all, with licence and credit.
    folder : path-like
        The data folder.
    mirror : str, optional
        A server to ask instead, which holds ``https://HOST/PATH`` as ``MIRROR/HOST/PATH``.

    Returns
    -------
    list of Path
        The files. ``.fetched.json`` beside them records their checksums, origin, licence and credit.
    """
    require_choice("the data set", name, tuple(SOURCES))
    source, target = SOURCES[name], Path(folder, name)
    url = source.url if mirror is None else f"{mirror.rstrip('/')}/{source.url.removeprefix('https://')}"
    is_present = all(any(target.glob(pattern)) for pattern in source.files)
    revision = source.revision
    if not is_present:
        check_outputs([], folders=[target])
        try:
            revision = _download_all(source, url, target) or revision
        except DownloadError as error:
            raise DownloadError(f"{error}. {_by_hand(source, target)}") from None
        except OSError as error:
            raise InputError(f"cannot be written: {error.strerror}", target) from None
    files = sorted(path for pattern in source.files for path in target.glob(pattern))
    digests = {path.relative_to(target).as_posix(): file_digest(path) for path in files}
    for file, expected in source.files.items():
        if expected and digests[file] != expected:
            cause = f"its SHA-256 is not {expected}, so it is another version; delete it to download it again"
            raise InputError(cause, target / file)
    if not is_present:
        receipt = {"format_version": FORMAT_VERSION, "url": source.url, "revision": revision, "sha256": digests}
        write_json(target / RECEIPT, {**receipt, "licence": source.licence, "credit": source.credit})
    return files


def _download_all(source: Source, url: str, target: Path) -> str | None:
    """Gather everything aside, and move it in only once it is whole. Returns the commit that a hub listed."""
    target.parent.mkdir(parents=True, exist_ok=True)
    commit = None
    with tempfile.TemporaryDirectory(prefix=f".{target.name}-", dir=target.parent) as scratch:
        staged, container = Path(scratch, "files"), Path(scratch, target.name)
        if url.endswith("/"):
            for file, sha256 in source.files.items():
                download(url + file, staged / file, sha256=sha256)
        elif url.endswith(".tar.gz"):
            download(url, container)
            unpack(container, staged, lambda path: _wanted(path, source))
        else:
            download(url, container)
            commit, names = _listing(container)
            # A listing can name thousands of files, so those of one commit outlive an interruption.
            staged = target.with_name(f".{target.name}-{digest(commit)[:12]}")
            base = url.replace("/api/datasets/", "/datasets/")
            for name in progress(names, "Downloading", unit="file"):
                if (local := _wanted(safe_relative(name, source.url), source)) and not (staged / local).is_file():
                    download(f"{base}/resolve/{quote(commit, safe='')}/{quote(name)}", staged / local)
        for pattern, sha256 in source.files.items():
            if not any(staged.glob(pattern)):
                raise DownloadError(f"{source.url} holds no {pattern}")
            if sha256 and (found := file_digest(staged / pattern)) != sha256:
                raise DownloadError(f"the SHA-256 of {pattern} is {found}, not the expected {sha256}")
        for path in staged.iterdir():
            target.mkdir(exist_ok=True)
            os.replace(path, target / path.name)
        staged.rmdir()
    return commit


def _wanted(path: PurePosixPath, source: Source) -> str | None:
    """The end of a path that fits one of the source's patterns, wherever the origin keeps it."""
    fitting = (pattern for pattern in source.files if path.match(pattern))
    return next(("/".join(path.parts[-1 - pattern.count("/") :]) for pattern in fitting), None)


def _listing(path: Path) -> tuple[str, list[str]]:
    try:
        listing = json.loads(read_text(path))
        return str(listing["sha"]), [str(entry["rfilename"]) for entry in listing["siblings"]]
    except (ValueError, KeyError, TypeError, RecursionError):
        raise DownloadError("the hub's list of files cannot be read") from None


def _by_hand(source: Source, target: Path) -> str:
    origin = source.url.replace("/api/datasets/", "/datasets/")
    first, *others = source.files
    if origin.endswith("/") and not others:
        return f"To get it by hand, save {origin}{first} as {target / first}"
    return f"To get it by hand, take {', '.join(source.files)} from {origin} and put them in {target}"
