"""A notebook's parameters, read with Python's parser.

papermill only warns about an unknown name or a missing tag, and misreads defaults that hold an equals sign.
"""

import ast
import difflib
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from mixlab.io.errors import InputError, excerpt
from mixlab.io.files import read_text

_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def read_parameters(notebook: Path) -> dict[str, Any]:
    """The names and defaults in the notebook's one ``parameters`` cell, which may hold literals only."""
    cells = json.loads(read_text(notebook))["cells"]
    tagged = [cell for cell in cells if "parameters" in cell["metadata"].get("tags", [])]
    if len(tagged) != 1:
        raise InputError(f"needs exactly one cell tagged 'parameters', and has {len(tagged)}", notebook)
    defaults = {}
    for statement in ast.parse("".join(tagged[0]["source"])).body:
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                with suppress(ValueError):
                    defaults[name] = ast.literal_eval(value)
                    continue
        # A value derived here would keep its default after papermill injects the others.
        raise InputError(f"the parameters cell must hold literals only: {ast.unparse(statement)}", notebook)
    return defaults


def refuse_unknown(given: Mapping[str, Any], known: set[str]) -> None:
    """Refuse a parameter that no chosen notebook has."""
    for name in given:
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1)
            hint = f"did you mean {close[0]!r}? " if close else ""
            raise InputError(f"unknown parameter {name!r}; {hint}known are {', '.join(sorted(known))}")


def convert(name: str, value: Any, default: Any) -> Any:
    """Give a value, which may be text from the command line, the type of the parameter's default."""
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if isinstance(default, list):
        if isinstance(value, str) and value.lstrip().startswith("["):
            try:
                value = yaml.safe_load(value)  # reads both [a, b] and ["a", "b"]
            except yaml.YAMLError:
                raise InputError(f"parameter {name}: {excerpt(value)} is not a list") from None
        items = value if isinstance(value, list | tuple) else [value]
        return [convert(name, item, default[0] if default else "") for item in items]
    if isinstance(value, list | tuple):
        raise InputError(f"parameter {name} takes one value, not {len(value)}")
    if not isinstance(value, str):
        return value
    if not isinstance(default, int | float):
        return os.path.expanduser(value)  # it may be a path, whose contents the manifest records
    try:
        return _BOOLEANS[value.lower()] if isinstance(default, bool) else type(default)(value)
    except (KeyError, ValueError):
        raise InputError(f"parameter {name} takes a value like {default}, not {excerpt(value)}") from None
