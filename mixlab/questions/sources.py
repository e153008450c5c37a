"""Fetching a multiple-choice benchmark of the catalog by name."""

from pathlib import Path

from mixlab.io.downloads import download
from mixlab.io.errors import require_choice
from mixlab.io.files import PathLike
from mixlab.questions.catalog import SOURCES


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
    return download(SOURCES[name], Path(folder, name), mirror=mirror)
