"""``~/file`` means the home folder. It is expanded where paths come in: the command line and public functions."""

import functools
import inspect
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

_IN_A_WORD = re.compile(r"(?:^|(?<=[=:]))~(?=/)|(?<==)~$")  # also after "--out=", "NAME=" and "replay:"


def expand_word(word: str) -> str:
    """Expand a command-line word where the shell has not, as in ``--out=~/x`` or within quotes."""
    return _IN_A_WORD.sub(lambda _: os.path.expanduser("~"), word)


def expanding_home(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a function so that its path arguments are expanded. Arguments that are typed as text stay as they are."""
    signature = inspect.signature(function)
    takes_path = {
        name
        for name, parameter in signature.parameters.items()
        if name in ("model", "embedder", "judge") or re.search(r"Path|Any", str(parameter.annotation))
    }
    if not takes_path:
        return function

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        try:
            call = signature.bind(*args, **kwargs)
        except TypeError:
            return function(*args, **kwargs)  # raises Python's own message, with the function's name
        for name in takes_path.intersection(call.arguments):
            call.arguments[name] = expand_home(call.arguments[name])
        return function(*call.args, **call.kwargs)

    wrapper.__module__ = "mixlab"  # where pickle finds it
    return wrapper


def expand_home(value: Any, depth: int = 2) -> Any:
    """Expand a path, or the paths in a list, tuple or dict. Anything else is returned as it is."""
    if _is_path(value):
        name = os.fspath(value)
        if name[:2] in ("~/", "~" + os.sep):
            return os.path.expanduser(name) if isinstance(value, str) else Path(name).expanduser()
    elif depth and type(value) in (list, tuple):
        return type(value)(expand_home(item, 0) for item in value) if any(map(_is_path, value[:1])) else value
    elif depth and type(value) is dict:
        return {key: expand_home(item, depth - 1) for key, item in value.items()}
    return value


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)
