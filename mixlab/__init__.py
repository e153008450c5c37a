"""mixlab: did the model listen?

``__init__.pyi`` lists the public names. They load on first use, so importing the package is instant.
"""

import inspect as _inspect
from typing import Any as _Any

import lazy_loader

from mixlab.io.home import expanding_home as _expanding_home

_load, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
__all__ = [name for name in _names if name != "__version__"]


def __getattr__(name: str) -> _Any:
    value = _load(name)
    globals()[name] = _expanding_home(value) if _inspect.isfunction(value) else value
    return globals()[name]
