"""Downloading a file whole or not at all, and taking files out of an archive safely."""

import http.client
import shutil
import tarfile
import urllib.error
import urllib.request
import zlib
from collections.abc import Callable
from pathlib import Path, PurePosixPath

from mixlab._version import __version__
from mixlab.io.errors import InputError, MixlabError, excerpt
from mixlab.io.files import PathLike, atomic_path, file_digest, public_url
from mixlab.io.progress import progress

MAX_DOWNLOAD_BYTES = 4 * 1024**3
MAX_UNPACKED_BYTES = 8 * 1024**3
MAX_ARCHIVE_ENTRIES = 100_000
TIMEOUT_SECONDS = 30  # of silence

_CHUNK_BYTES = 1 << 18


class DownloadError(MixlabError):
    """A file that did not arrive whole."""


def download(url: str, path: PathLike, *, sha256: str | None = None) -> None:
    """Save `url` as `path`, which is left as it was unless the whole file arrives with the right checksum."""
    if not url.startswith(("http://", "https://")):
        raise InputError("a download needs an address that begins with http:// or https://")
    request = urllib.request.Request(url, headers={"User-Agent": f"mixlab/{__version__}"})
    with atomic_path(path) as temporary, open(temporary, "wb") as file:
        try:
            with urllib.request.urlopen(request, timeout=TIMEOUT_SECONDS) as response:
                fault = _copy(response, file.write, Path(path).name)
        except (OSError, http.client.HTTPException, ValueError) as error:
            is_status = isinstance(error, urllib.error.HTTPError)
            fault = str(error if is_status else getattr(error, "reason", error)) or type(error).__name__
        file.flush()
        if not fault and sha256 and (found := file_digest(temporary)) != sha256:
            fault = f"its SHA-256 is {found}, not the expected {sha256}"
        if fault:
            raise DownloadError(f"cannot download {public_url(url)} ({fault})")


def _copy(response: http.client.HTTPResponse, write: Callable[[bytes], object], label: str) -> str:
    """Copy a response's body, and return what was wrong with it, if anything."""
    if response.headers.get_content_type() == "text/html":
        return "the server sent a web page"
    promised, size = response.length, 0
    with progress(None, label, total=promised, unit="B") as bar:
        bar.unit_scale = True
        while max(size, promised or 0) <= MAX_DOWNLOAD_BYTES and (chunk := response.read(_CHUNK_BYTES)):
            write(chunk)
            size += len(chunk)
            bar.update(len(chunk))
    if max(size, promised or 0) > MAX_DOWNLOAD_BYTES:
        return f"it is larger than the limit of {MAX_DOWNLOAD_BYTES:,} bytes"
    return f"it broke off after {size:,} bytes" if not size or size < (promised or 0) else ""


def safe_relative(name: str, source: object) -> PurePosixPath:
    """A name from an archive or a server as a path that cannot leave its folder on any system."""
    path = PurePosixPath(name)
    if path.is_absolute() or ".." in path.parts or any(mark in name for mark in "\\:\0"):
        raise InputError(f"the entry {excerpt(name)} would be written outside its folder", source)
    return path


def unpack(archive: PathLike, folder: PathLike, rename: Callable[[PurePosixPath], str | None]) -> list[Path]:
    """Write the plain files of a tar archive to which `rename` gives a name. Links and devices are never made."""
    written, size = [], 0
    try:
        with tarfile.open(archive, "r|*") as entries:
            for count, entry in enumerate(entries, 1):
                size += entry.size
                if count > MAX_ARCHIVE_ENTRIES or size > MAX_UNPACKED_BYTES:
                    limit = f"{MAX_ARCHIVE_ENTRIES:,} entries or {MAX_UNPACKED_BYTES:,} bytes"
                    raise InputError(f"unpacks to more than the limit of {limit}", archive)
                name = rename(PurePosixPath(entry.name)) if entry.isfile() else None
                if name and (content := entries.extractfile(entry)):
                    written.append(Path(folder, safe_relative(name, archive)))
                    with atomic_path(written[-1]) as temporary, open(temporary, "wb") as file:
                        shutil.copyfileobj(content, file)
    except (tarfile.TarError, EOFError, zlib.error) as error:
        raise InputError(f"not a whole tar archive ({error})", archive) from None
    return written
