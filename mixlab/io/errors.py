"""The errors and the warning that mixlab raises on purpose."""

import contextlib
import os
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from types import FrameType

_IDS_IN_A_WARNING = 30
_INNER_FILES = (os.path.join(Path(__file__).parents[1], ""), contextlib.__file__)  # decorators add frames too


class MixlabError(Exception):
    """A failure whose message is all that the user needs. Commands print it without a traceback."""

    def _render_traceback_(self) -> list[str]:
        """IPython and Jupyter show these lines in place of a traceback."""
        return [f"{type(self).__name__}: {self}"]


class InputError(MixlabError, ValueError):
    """Input that is broken, ambiguous or past a limit.

    Parameters
    ----------
    cause : str
        What is wrong and, where known, how to mend it.
    path : path-like, optional
        The file at fault.
    line : int or str, optional
        Its line, counted from 1, or another place such as ``"row 3"``.
    """

    def __init__(self, cause: str, path: object = None, line: int | str | None = None) -> None:
        self.cause, self.path, self.line = cause, path, line
        place = f"line {line}" if isinstance(line, int) else line
        prefix = ", ".join(str(part) for part in (path, place) if part is not None)
        super().__init__(f"{prefix}: {cause}" if prefix else cause)


class ModelError(MixlabError, RuntimeError):
    """A model or a server that cannot be loaded, reached or trusted."""


class MixlabWarning(UserWarning):
    """Something that changes how a result should be read."""


def warn(message: str) -> None:
    """Issue a `MixlabWarning` that points at the caller's line outside mixlab."""
    level = 1
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_code.co_filename.startswith(_INNER_FILES):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, MixlabWarning, stacklevel=level)


def excerpt(value: object, width: int = 60) -> str:
    """Quote a value for a message: on one line, cut to `width` characters."""
    text = repr(value)
    return text if len(text) <= width else text[: width - 3] + "..."


def require_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    """Refuse a setting that is not one of `choices`."""
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {excerpt(value)}")


def some_ids(ids: Sequence[str]) -> str:
    """Ids for a message."""
    more = f" and {len(ids) - _IDS_IN_A_WARNING} more" if len(ids) > _IDS_IN_A_WARNING else ""
    return ", ".join(ids[:_IDS_IN_A_WARNING]) + more
