"""A Python function as the model under test."""

import hashlib
import importlib
import importlib.util
import inspect
import os
import re
import sys
import sysconfig
import uuid
from collections.abc import Callable, Iterator
from functools import partial, reduce
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from mixlab.io.errors import InputError, MixlabError, ModelError, excerpt, warn
from mixlab.models.chat import Reply, Request, System, as_reply, check_workers
from mixlab.models.queries import as_query, as_text

_MAX_VALUES = 100_000  # looked at for a function's fingerprint
_INSTALLED = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, PurePath, re.Pattern, np.generic, type(...))


def import_function(place: str) -> Callable[..., Any]:
    """The function at ``module:name`` or ``file.py:name``. Modules are also looked for in the current folder."""
    source, _, name = place.rpartition(":")
    if not source or not name:
        raise InputError(f"the python back end takes module:function or file.py:function, not {excerpt(place)}")
    folder = str(Path(source).resolve().parent) if source.endswith(".py") else os.getcwd()
    if folder not in sys.path:
        sys.path.append(folder)
    try:
        spec = importlib.util.spec_from_file_location(Path(source).stem, source) if source.endswith(".py") else None
        if spec and spec.loader:
            module = importlib.util.module_from_spec(spec)
            sys.modules.setdefault(spec.name, module)
            spec.loader.exec_module(module)
        else:
            module = importlib.import_module(source)
        function: Any = reduce(getattr, name.split("."), module)
    except Exception as error:
        raise ModelError(f"cannot import {place!r}: {type(error).__name__}: {error}") from error
    if not callable(function):
        raise ModelError(f"{place!r} is not a function")
    return function


def function_chat(model: str | Callable[..., Any], *, workers: int = 1, revision: str | None = None) -> System:
    """Call ``function(request)`` or ``function(prompt, samples, rate)``, which may also ask for ``request``."""
    check_workers(workers)
    function = model if callable(model) else import_function(model)
    name = _name_of(function)
    takes_prompt, takes_record = _parameters_taken(function, name)

    def complete(request: Request) -> Reply:
        query = as_query(request)
        arguments = (query.prompt, query.samples, query.rate) if takes_prompt else (query,)
        keywords: dict[str, Any] = {}
        if takes_prompt and takes_record:
            keywords["request"] = query
        elif takes_prompt and query.images:
            keywords["images"] = query.images
        try:
            answer = function(*arguments, **keywords)
        except MixlabError:
            raise
        except Exception as error:
            return Reply(f"{name} raised {type(error).__name__}: {str(error)[:300]}", "failed")
        if not takes_record and not isinstance(answer, str | None):
            raise ModelError(f"{name} must return text, not {excerpt(answer)}. To return data, write {name}(request)")
        try:
            return as_reply(as_text(answer, query) if takes_record else answer, "stop")
        except ValueError as wanted:
            raise ModelError(f"at stage {query.stage!r}, {name} must return {wanted}; not {excerpt(answer)}") from None

    identity = {"backend": "python", **function_identity(function, revision)}
    return System(identity, lambda batch: list(map(complete, batch)), workers=workers)


def function_identity(function: Callable[..., Any], revision: str | None) -> dict[str, str]:
    """What the reply store knows a function by: its name, and its code unless the user names a revision."""
    return {"model": _name_of(function), "revision": revision or _fingerprint(function, _name_of(function))}


def _name_of(function: Callable[..., Any]) -> str:
    return str(getattr(getattr(function, "func", function), "__name__", type(function).__name__))


def _parameters_taken(function: Callable[..., Any], name: str) -> tuple[bool, bool]:
    """Whether a function takes prompt, samples and rate, and whether it takes the record."""
    try:
        signature = inspect.signature(function)
    except ValueError:  # compiled code
        return True, False

    def accepts(n_positional: int, **keywords: None) -> bool:
        try:
            signature.bind(*[None] * n_positional, **keywords)
        except TypeError:
            return False
        return True

    names = list(signature.parameters)
    if "request" in names and accepts(3, request=None):
        return True, True
    if names[:1] == ["request"] and names[1:3] != ["samples", "rate"] and accepts(1):
        return False, True
    if not (accepts(3) or accepts(3, images=None)):
        raise InputError(f"{name}{signature} must take (request), or (prompt, samples, rate)")
    return True, False


def _fingerprint(function: Callable[..., Any], name: str) -> str:
    """A hash of the code and of the values that it reaches. Where some are opaque, one that is never seen again."""
    total = hashlib.sha256()
    seen: dict[int, tuple[int, Any]] = {}
    stack: list[Any] = [function]
    for _ in range(_MAX_VALUES):
        if not stack:
            return total.hexdigest()[:16]
        value = stack.pop()
        if isinstance(value, _PLAIN):
            total.update(repr(value).encode(errors="backslashreplace") + b"\0")
        elif isinstance(value, np.ndarray) and value.dtype != object:
            total.update(repr((value.shape, value.dtype)).encode() + value.tobytes())
        elif id(value) in seen:
            total.update(b"seen %d" % seen[id(value)][0])
        else:
            seen[id(value)] = len(seen), value  # holding the value keeps its id from being used again
            try:
                parts = list(_parts(value))
            except (TypeError, ValueError, OSError):
                break
            stack += [*parts, len(parts), type(value).__name__]
    warn(
        f"{name} depends on state that mixlab cannot fingerprint ({type(value).__name__}), so a later run will not "
        "reuse its replies; to resume, name this version with --revision (revision= of load_model)"
    )
    return uuid.uuid4().hex


def _is_installed(value: Any) -> bool:
    module = value if isinstance(value, ModuleType) else sys.modules.get(getattr(value, "__module__", None) or "")
    if module is None or module.__name__ == "__main__":
        return False
    return str(getattr(module, "__file__", None) or _INSTALLED[0]).startswith(_INSTALLED) or (
        module.__name__.partition(".")[0] == "mixlab"
    )


def _names(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names(inner) for inner in code.co_consts if isinstance(inner, CodeType)))


def _parts(value: Any) -> Iterator[Any]:
    """What a value's behaviour rests on. Installed code counts by its name. Raises TypeError for what is opaque."""
    if isinstance(value, list | tuple):
        yield from value
    elif isinstance(value, set | frozenset):
        yield from sorted(value, key=repr)
    elif isinstance(value, dict):
        yield from value.items()
    elif isinstance(value, CodeType):
        yield from (value.co_code, value.co_consts, value.co_names)
    elif isinstance(value, partial):
        yield from (value.func, value.args, value.keywords)
    elif isinstance(value, MethodType):
        yield from (value.__func__, value.__self__)
    elif isinstance(value, ModuleType):
        yield value.__name__ if _is_installed(value) else Path(str(value.__file__)).read_bytes()
    elif isinstance(value, FunctionType):
        yield from (value.__code__, value.__defaults__, value.__kwdefaults__)
        yield from inspect.getclosurevars(value).nonlocals.items() if value.__closure__ else ()
        if not _is_installed(value):
            yield from ((n, value.__globals__[n]) for n in sorted(_names(value.__code__)) if n in value.__globals__)
    elif isinstance(value, type) and not _is_installed(value):
        yield from value.__bases__
        yield from (item for key, item in vars(value).items() if key == "__call__" or not key.startswith("__"))
    elif isinstance(value, type | np.ufunc) or (inspect.isbuiltin(value) and _is_installed(value.__self__)):
        yield value.__name__
    elif hasattr(value, "__wrapped__"):
        yield value.__wrapped__
    elif not _is_installed(type(value)):
        yield from (type(value), vars(value))
    else:
        raise TypeError
