"""Reading text however it was saved, and writing files atomically."""

import codecs
import gzip
import hashlib
import json
import math
import os
import re
import uuid
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from mixlab.io import limits
from mixlab.io.errors import InputError
from mixlab.io.home import expand_home

PathLike = str | os.PathLike[str]

# UTF-32's little-endian mark begins with UTF-16's, so it is tried first.
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_UTF8_SEQUENCE = re.compile(rb"[\xc2-\xdf][\x80-\xbf]|[\xe0-\xf4][\x80-\xbf]{2}")
_CHUNK_BYTES = 1 << 24


def read_text(path: PathLike) -> str:
    """Return a file's text with ``\\n`` line ends.

    The file may be gzipped, and in UTF-8, UTF-16, UTF-32 or Windows-1252, with or without a byte-order mark.
    """
    data = _read_bytes(path)
    encoding = _encoding_of(data)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        # A file with some sound UTF-8 is damaged or mixed; one with none comes from a Windows program.
        if encoding != "utf-8" or b"\0" in data or _UTF8_SEQUENCE.search(data):
            line = data[: error.start].decode(encoding, errors="replace").count("\n") + 1
            raise InputError(
                f"not valid {encoding.upper()} text; the file is cut off, binary or in mixed encodings",
                path,
                line,
            ) from None
        text = data.decode("cp1252", errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def _read_bytes(path: PathLike) -> bytes:
    too_large = InputError(f"larger than the limit of {limits.MAX_FILE_BYTES:,} bytes", path)
    try:
        with open(path, "rb") as file:
            if os.fstat(file.fileno()).st_size > limits.MAX_FILE_BYTES:
                raise too_large
            stream = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
            chunks, size = [], 0
            while chunk := stream.read(_CHUNK_BYTES):
                size += len(chunk)
                if size > limits.MAX_FILE_BYTES:
                    raise too_large
                chunks.append(chunk)
    except (EOFError, gzip.BadGzipFile, zlib.error):
        raise InputError("the gzip file is cut off or damaged", path) from None
    except OSError as error:
        raise InputError((error.strerror or str(error)).lower(), path) from None
    return b"".join(chunks)


def _encoding_of(data: bytes) -> str:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if data.startswith(mark):
            return encoding
    # Unmarked UTF-16 shows as a zero in every other byte.
    head = data[:200]
    for offset, encoding in ((1, "utf-16-le"), (0, "utf-16-be")):
        if head[offset::2].count(0) > len(head) / 4 and 0 not in head[1 - offset :: 2]:
            return encoding
    return "utf-8"


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path, with the same suffix, that replaces `path` only if the block succeeds."""
    target = Path(expand_home(path))
    try:
        if target.exists() and not target.is_file() and not target.is_dir():
            yield target  # a pipe or a device such as /dev/stdout must be written to, not replaced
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
    """Replace lone surrogates, as half an emoji leaves, with "?". Tokenizers, fonts and UTF-8 refuse them."""
    return text if text.isascii() else text.encode(errors="replace").decode()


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
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(value: Any) -> str:
    """SHA-256 of a JSON-like value, in hex. Key order plays no part."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def public_url(url: str) -> str:
    """A URL without the parts that can hold a secret: user, password and query."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}"


def cache_folder() -> Path:
    """Where replies and embeddings are kept: ``$MIXLAB_CACHE``, or ``mixlab`` in the user's cache folder."""
    if chosen := os.environ.get("MIXLAB_CACHE"):
        return Path(expand_home(chosen))
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "mixlab"


def bundled(relative: str) -> Path:
    """Find ``notebooks`` or ``data/published`` inside an installed wheel, or else in the checkout."""
    package = Path(__file__).parents[1]
    return (package / "_bundled" if (package / "_bundled").is_dir() else package.parent) / relative
