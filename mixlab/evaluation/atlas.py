"""What ``mixlab reproduce --fetch`` downloads: the public replies that the atlas notebook evaluates."""

from pathlib import Path

from mixlab.catalog.downloads import DownloadError, OfflineError, download, files_of
from mixlab.evaluation.catalog import sources
from mixlab.io.errors import InputError
from mixlab.io.files import cache_folder, digest, file_digest

# A set's name in `fetch` -> the start of the `set_digest` of its origin's bytes.
# The smallest come first, so that a failure comes early.
PINS = {
    "mmau": "9460bbb6ae7827c0b93e606c94ae04ba",
    "mmar": "3dcb171f86b4f9963446e78f94407655",
    "mmau-desta-replies": "3d453d1471ca10545738ed858e81ad1c",
    "mmau-replies": "b0077c29547e41c136da1059980a16f5",
    "mmar-replies": "a287161291721bf61636666906b97c8c",
    "muse-replies": "8012da0da851e41d8f758c9b56605e65",
    "sakura-replies": "772df0dc8cb13c6cc602b14634fd1e00",
    "sonicbench-replies": "10fbde681f52a6e6e1a97494e4fb598a",
    "cmi-replies": "b49792b08ce9e695d078159af5942f08",
}


def set_digest(name: str, folder: Path) -> str:
    """One SHA-256 over the names and the contents of a set's files."""
    return digest(
        {path.relative_to(folder).as_posix(): file_digest(path) for path in files_of(sources()[name], folder)}
    )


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
            download(sources()[name], folder / name, mirror=mirror)
        except OfflineError as error:
            if any(path.is_file() for path in set(folder.rglob("*")) - before):  # so there was a network
                raise DownloadError(str(error)) from None
            raise
        if not set_digest(name, folder / name).startswith(expected):
            cause = "its checksum is not that of the files on which the atlas was computed"
            raise InputError(f"{cause}; delete the folder to download it again", folder / name)
    return folder
