"""Getting a public set from its origin, whole or not at all. pooch and the hub's client check the transfers."""

import os
import shutil
import sys
import tarfile
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from mixlab._version import __version__
from mixlab.io.errors import InputError, MixlabError
from mixlab.io.files import PathLike, digest, file_digest, is_offline, public_url, write_json
from mixlab.io.outputs import check_outputs
from mixlab.io.progress import progress

FORMAT_VERSION = 1
RECEIPT = ".fetched.json"
HUB_SETS = "https://huggingface.co/datasets/"
MAX_DOWNLOAD_BYTES = 8 * 1024**3
MAX_UNPACKED_BYTES = 16 * 1024**3
MAX_ARCHIVE_ENTRIES = 100_000
TIMEOUT_SECONDS = 30  # of silence
_HEADERS = {"User-Agent": f"mixlab/{__version__}"}  # Zenodo refuses the default of requests


class DownloadError(MixlabError):
    """A file that did not arrive whole."""


class OfflineError(DownloadError):
    """A download that was not possible: it is forbidden, or no server can be reached."""


class Source(NamedTuple):
    """A public set.

    `url` is the folder of its files (it ends in ``/``), a ``.tar.gz`` that holds them, or a hub data set's page.
    In the last two, a name in `files` may be a pattern, and is matched against the end of each path.
    """

    url: str
    revision: str | None  # None where no fixed one is known
    files: Mapping[str, str | None]  # a name or a pattern -> its SHA-256, where known
    licence: str
    credit: str
    size: str = "size not known"  # of the download, for a person to read
    unpack: Callable[[Path], None] | None = None  # writes, beside a file, whatever of its contents is not there yet
    paths: Mapping[str, str] | None = None  # a name -> its path in the folder at `url`, where that is another
    main: str = ""  # the file to read, where the others only go with it


def files_of(source: Source, folder: PathLike) -> list[Path]:
    """The set's files in `folder`, or an empty list if any is missing."""
    matches = [sorted(Path(folder).glob(pattern)) for pattern in source.files]
    return sorted(path for paths in matches for path in paths) if all(matches) else []


def download(source: Source, folder: PathLike, *, mirror: str | None = None) -> list[Path]:
    """Put a set's files in `folder`, unless they are there already, check them and return them.

    A `mirror` is a server to ask instead, which holds ``https://HOST/PATH`` as ``MIRROR/HOST/PATH``; by default
    ``$MIXLAB_MIRROR``.
    """
    files = _download(source, Path(folder), mirror or os.environ.get("MIXLAB_MIRROR") or None)
    if source.unpack:
        for path in files:
            source.unpack(path)
    return files


def _download(source: Source, target: Path, mirror: str | None) -> list[Path]:
    if files := files_of(source, target):
        if changed := _changed_file(source, target):
            cause = f"its SHA-256 is not {source.files[changed]}, so it is another version"
            raise InputError(f"{cause}; delete it to download it again", target / changed)
        return files
    if is_offline():
        raise OfflineError(f"{target.name} is not here and MIXLAB_OFFLINE is set. {_by_hand(source, target)}")
    if mirror is not None and not mirror.startswith(("http://", "https://")):
        raise InputError("a download needs an address that begins with http:// or https://")
    check_outputs([], folders=[target])
    print(f"Fetching {source.url} ({source.size}) into {target}. Licence: {source.licence}.", file=sys.stderr)
    # Files gather beside the target, where they outlive an interruption.
    staged = target.with_name(f".{target.name}-{digest([source.url, source.revision])[:12]}")
    try:
        staged.mkdir(parents=True, exist_ok=True)
        revision = _gather(source, staged, mirror)
        _move_in(source, staged, target)
    except DownloadError as error:
        kind = DownloadError if mirror else type(error)  # whoever names a mirror expects it to answer
        raise kind(f"{error}. {_by_hand(source, target)}") from None
    except OSError as error:
        raise InputError(f"cannot be written: {error.strerror}", target) from None
    finally:
        if staged.is_dir() and not any(staged.iterdir()):
            staged.rmdir()
    files = files_of(source, target)
    receipt = {
        "format_version": FORMAT_VERSION,
        "url": source.url,
        "revision": revision,
        "sha256": {path.relative_to(target).as_posix(): file_digest(path) for path in files},
        "licence": source.licence,
        "credit": source.credit,
    }
    write_json(target / RECEIPT, receipt)
    return files


def _changed_file(source: Source, folder: Path) -> str | None:
    known = ((name, sha256) for name, sha256 in source.files.items() if sha256)
    return next((name for name, sha256 in known if file_digest(folder / name) != sha256), None)


def _gather(source: Source, staged: Path, mirror: str | None) -> str | None:
    """Bring the files into `staged`, and return their revision."""
    url = _mirrored(source.url, mirror)
    if url.endswith("/"):
        for name, sha256 in progress(source.files.items(), "Files", unit="file"):
            _retrieve(url + (source.paths or {}).get(name, name), staged / name, sha256)
    elif url.endswith(".tar.gz"):
        archive = staged / "archive"
        _retrieve(url, archive, None)
        try:
            _unpack(archive, source, staged)
        except BaseException:
            shutil.rmtree(staged)
            raise
    else:
        return _snapshot(source, staged, mirror)
    return source.revision


def _mirrored(url: str, mirror: str | None) -> str:
    return url if mirror is None else f"{mirror.rstrip('/')}/{url.removeprefix('https://')}"


def _retrieve(url: str, path: Path, sha256: str | None) -> None:
    import pooch
    import requests
    from urllib3.exceptions import MaxRetryError, SSLError

    pooch.get_logger().setLevel("WARNING")
    try:
        pooch.retrieve(url, sha256, path.name, path.parent, downloader=_transfer)
    except (requests.RequestException, ValueError) as error:
        fault = error.args[0] if error.args else None
        never_connected = isinstance(fault, MaxRetryError) and not isinstance(fault.reason, SSLError)
        kind = OfflineError if never_connected else DownloadError
        raise kind(f"cannot download {public_url(url)} ({_cause(error)})") from None


def _transfer(url: str, path: str, _pooch: object) -> None:
    """pooch's own downloader draws its bar for every file, however small."""
    import requests

    with requests.get(url, headers=_HEADERS, timeout=TIMEOUT_SECONDS, stream=True) as response:
        response.raise_for_status()
        _check_headers(response)
        size = int(response.headers.get("Content-Length", 0)) or None
        with open(path, "wb") as file, progress(None, url.rpartition("/")[2], total=size, unit="B") as bar:
            bar.unit_scale = True
            for chunk in response.iter_content(1 << 18):
                bar.update(file.write(chunk))


def _cause(error: Exception) -> str:
    """A transfer's fault in a few words. The clients' own texts repeat the address, with any password in it."""
    if (response := getattr(error, "response", None)) is not None:
        return f"the server answered {response.status_code}"
    if "IncompleteRead" in str(error):
        return "it broke off"
    return str(error).partition(" Deleted")[0] if type(error) is ValueError else type(error).__name__


def _check_headers(response: Any) -> None:
    if response.headers.get("Content-Type", "").startswith("text/html"):  # a login page or a portal
        raise ValueError("the server sent a web page")
    if response.headers.get("Content-Length") == "0":
        raise ValueError("the server sent an empty file")
    if int(response.headers.get("Content-Length", 0)) > MAX_DOWNLOAD_BYTES:
        raise ValueError(f"it is larger than the limit of {MAX_DOWNLOAD_BYTES:,} bytes")


def _unpack(archive: Path, source: Source, folder: Path) -> None:
    """Write the wanted plain files. pooch's own unpacking trusts an archive's paths before Python 3.12."""
    size = 0
    taken: dict[str, str] = {}
    try:
        with tarfile.open(archive, "r|*") as entries:
            for count, entry in enumerate(entries, 1):
                size += entry.size
                if count > MAX_ARCHIVE_ENTRIES or size > MAX_UNPACKED_BYTES:
                    limit = f"{MAX_ARCHIVE_ENTRIES:,} entries or {MAX_UNPACKED_BYTES:,} bytes"
                    raise DownloadError(f"{source.url} unpacks to more than the limit of {limit}")
                if entry.isfile() and (name := _local_name(entry.name, source, taken)):
                    entries.extract(entry.replace(name=name), folder, filter="data")
    except (tarfile.TarError, EOFError, zlib.error) as error:
        raise DownloadError(f"{source.url} cannot be unpacked ({error})") from None


def _snapshot(source: Source, staged: Path, mirror: str | None) -> str:
    """Download from the hub, all at one commit, and return that commit."""
    import huggingface_hub

    name = source.url.removeprefix(HUB_SETS)
    # The user's token is for the hub alone.
    server: dict[str, Any] = {"endpoint": _mirrored("https://huggingface.co", mirror), "token": False} if mirror else {}
    patterns = [*source.files, *(f"*/{pattern}" for pattern in source.files)]
    taken: dict[str, str] = {}
    try:
        hub = huggingface_hub.HfApi(**server)
        commit = str(hub.dataset_info(name, revision=source.revision, timeout=TIMEOUT_SECONDS).sha)
        tree = hub.list_repo_tree(name, recursive=True, repo_type="dataset", revision=commit)
        files = (entry for entry in tree if isinstance(entry, huggingface_hub.hf_api.RepoFile))
        sizes = [file.size for file in files if _local_name(file.path, source, taken)]
        print(f"The hub lists {len(sizes):,} file(s) of {sum(sizes) / 1e6:,.1f} MB in all.", file=sys.stderr)
        snapshot = staged / f".{digest(commit)[:12]}"
        huggingface_hub.snapshot_download(
            name, repo_type="dataset", revision=commit, allow_patterns=patterns, local_dir=snapshot, **server
        )
    except DownloadError:
        raise
    except Exception as error:  # the hub client lets its transport's own errors through
        raise DownloadError(f"cannot download {source.url} ({_cause(error)})") from None
    # Where the hub fails half way, its client may return the folder as it stands.
    if absent := [path for path in taken.values() if not (snapshot / path).is_file()]:
        raise DownloadError(f"cannot download {absent[0]} from {source.url}")
    for local, path in taken.items():
        (staged / local).parent.mkdir(parents=True, exist_ok=True)
        os.replace(snapshot / path, staged / local)
    return commit


def _local_name(name: str, source: Source, taken: dict[str, str]) -> str | None:
    """The end of a path that fits one of the source's patterns. It is added to `taken`, which maps it to the path."""
    path = PurePosixPath(name)
    if ".." in path.parts or path.name.startswith("._"):  # the latter are macOS's notes on files
        return None
    fitting = (pattern for pattern in source.files if path.match(pattern))
    local = next(("/".join(path.parts[-1 - pattern.count("/") :]) for pattern in fitting), None)
    if local and taken.setdefault(local, name) != name:
        raise DownloadError(f"{source.url} holds both {taken[local]} and {name}, which would be saved as one {local}")
    return local


def _move_in(source: Source, staged: Path, target: Path) -> None:
    try:
        for pattern in source.files:
            if not any(staged.glob(pattern)):
                raise DownloadError(f"{source.url} holds no {pattern}")
        if changed := _changed_file(source, staged):
            raise DownloadError(f"the SHA-256 of {changed} is not the expected {source.files[changed]}")
        for path in files_of(source, staged):
            destination = target / path.relative_to(staged)
            destination.parent.mkdir(parents=True, exist_ok=True)
            os.replace(path, destination)
    finally:
        shutil.rmtree(staged)


def _by_hand(source: Source, target: Path) -> str:
    first, *others = source.files
    if source.url.endswith("/") and not others:
        return f"To get it by hand, save {source.url}{(source.paths or {}).get(first, first)} as {target / first}"
    names = ", ".join(source.files) if len(others) < 5 else f"{first} and {len(others)} more like it"
    return f"To get it by hand, take {names} from {source.url} and put them in {target}"
