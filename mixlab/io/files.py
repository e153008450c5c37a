"""Reading text however it was saved, and writing files atomically."""

import gzip
import hashlib
import io
import json
import math
import os
import re
import uuid
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from mixlab.io import limits
from mixlab.io.errors import InputError, caveat

PathLike = str | os.PathLike[str]

_CHUNK_BYTES = 1 << 20
_UNCOUNTED_BYTES = 1 << 28  # a gzip file that unpacks to more is measured before it is kept
_STRAY_MARK = re.compile(r"(?<![^\n}\]])\ufeff+")  # at the start, or where files were joined


def expanded(path: PathLike) -> Path:
    """A path with ``~`` expanded. ``Path.expanduser`` would raise for a name such as ``~old.csv``."""
    return Path(os.path.expanduser(path))


def open_bytes(source: PathLike | bytes) -> io.BytesIO | io.BufferedReader:
    """Open a file, or its bytes, for reading."""
    return io.BytesIO(source) if isinstance(source, bytes) else open(expanded(source), "rb")


def is_stream(path: PathLike) -> bool:
    """Whether this is a pipe, or a device such as ``/dev/stdout``."""
    return os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)


def walk(folder: PathLike, skipped: tuple[str, ...] = (), onerror: Any = None) -> Iterator[Path]:
    """The files below a folder, through links too, except those under a name that begins as one of `skipped` does."""
    visited = set()
    for parent, folders, names in os.walk(folder, onerror=onerror, followlinks=True):
        real = os.path.realpath(parent)
        if real in visited:  # a link back into the tree
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith(skipped))
        yield from (Path(parent, name) for name in names if not name.startswith(skipped))


def read_text(path: PathLike) -> str:
    """Return a file's text with ``\\n`` line ends and no byte-order marks.

    The file may be gzipped. Any encoding but UTF-8, UTF-16 and UTF-32 is a guess, and is named in a warning.
    """
    import chardet  # only here, since `mixlab --help` imports this module

    data = _read_bytes(path)
    if not data:
        return ""
    encoding = chardet.detect(data, max_bytes=len(data))["encoding"]
    if encoding is None:
        raise InputError("not valid text; the file is cut off or binary", path)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"not valid {encoding.upper()} text; the file is cut off or damaged", path, line) from None
    if not encoding.lower().startswith(("ascii", "utf-8", "utf-16", "utf-32")):
        caveat(f"{path}: its encoding was guessed to be {encoding}; if that is wrong, save it as UTF-8")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return _STRAY_MARK.sub("", text) if "\ufeff" in text else text


def _read_bytes(path: PathLike) -> bytes:
    too_large = InputError(f"larger than the limit of {limits.MAX_FILE_BYTES:,} bytes", path)
    try:
        with open_bytes(path) as file:
            size = os.fstat(file.fileno()).st_size
            if size > limits.MAX_FILE_BYTES:
                raise too_large
            data = file.read() if size else b"".join(_chunks(file, too_large))  # a pipe states no size
        if not data.startswith(b"\x1f\x8b"):
            return data
        unpacked = _chunks(gzip.GzipFile(fileobj=io.BytesIO(data)), too_large)
        start = list(islice(unpacked, _UNCOUNTED_BYTES // _CHUNK_BYTES))
        return gzip.decompress(data) if sum(map(len, unpacked)) else b"".join(start)
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise InputError("the gzip file is cut off or damaged", path) from None
    except OSError as error:
        raise InputError((error.strerror or str(error)).lower(), path) from None


def _chunks(stream: io.BufferedIOBase, too_large: InputError) -> Iterator[bytes]:
    size = 0
    while chunk := stream.read(_CHUNK_BYTES):
        size += len(chunk)
        if size > limits.MAX_FILE_BYTES:
            raise too_large
        yield chunk


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path, with the same suffix, that replaces `path` only if the block succeeds."""
    target = expanded(path)
    try:
        if is_stream(target):
            yield target  # it must be written to, not replaced
            return
        target = target.resolve()
        temporary = target.with_name(f".{uuid.uuid4().hex[:12]}.{target.name}")
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary
            os.replace(temporary, target)
        finally:
            temporary.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"cannot be written: {error.strerror or error}", path) from None


def write_text(path: PathLike, text: str) -> None:
    """Write UTF-8 text atomically, creating the folder."""
    with atomic_path(path) as temporary:
        # Model text can hold lone surrogates, which UTF-8 cannot.
        temporary.write_text(text, encoding="utf-8", errors="backslashreplace", newline="\n")


def valid_text(text: str) -> str:
    """Replace lone surrogates, as half an emoji leaves, with ``?``. Tokenizers, fonts and UTF-8 refuse them."""
    return text.encode(errors="replace").decode()


def write_json(path: PathLike, value: Any) -> None:
    """Write indented, strictly valid JSON atomically. NaN and infinities become null."""
    write_text(path, json.dumps(to_plain(value), indent=2, ensure_ascii=False) + "\n")


def write_jsonl(path: PathLike, rows: Iterable[Any]) -> None:
    """Write JSON Lines atomically. NaN and infinities become null."""
    write_text(path, "".join(json.dumps(to_plain(row)) + "\n" for row in rows))


def to_plain(value: Any) -> Any:
    """Turn NumPy values, tuples, paths and non-finite numbers into what JSON can hold."""
    if value is None or isinstance(value, str):
        return value
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {str(key): to_plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_plain(item) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def file_digest(path: PathLike) -> str:
    """SHA-256 of a file's bytes, in hex."""
    with open_bytes(path) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(value: Any) -> str:
    """SHA-256 of a JSON-like value, in hex. Key order plays no part."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def public_url(url: str) -> str:
    """A URL without the parts that can hold a secret: user, password and query."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"


def is_offline() -> bool:
    """Whether ``MIXLAB_OFFLINE`` forbids asking any server for a data set."""
    return os.environ.get("MIXLAB_OFFLINE", "") not in ("", "0")


def cache_folder() -> Path:
    """Where replies and embeddings are kept: ``$MIXLAB_CACHE``, or ``mixlab`` in the user's cache folder."""
    if chosen := os.environ.get("MIXLAB_CACHE"):
        return expanded(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "mixlab"


def bundled(relative: str) -> Path:
    """Find ``notebooks`` or ``data/published`` inside an installed wheel, or else in the checkout."""
    package = Path(__file__).parents[1]
    return (package / "_bundled" if (package / "_bundled").is_dir() else package.parent) / relative


def shuffled(texts: Sequence[str], *seed: object) -> list[str]:
    """Order texts by a hash of each with `seed`, so that their given order and their neighbours play no part."""
    return sorted(texts, key=lambda text: digest([*seed, text]))
