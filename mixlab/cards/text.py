"""The text normalisations of the official protocol."""

import math
import re
from functools import lru_cache
from typing import Any

EMPTY_WORDS = frozenset({"", "n/a", "none", "unknown", "null", "nan", "loudness n/a"})

_CLASS_GAPS = re.compile(r"[\s_-]+")
_KEY_GAPS = re.compile(r"[^a-z0-9]+")

# A benchmark repeats a few thousand labels some hundred thousand times.
remembered = lru_cache(maxsize=1 << 15)


def tidy(text: str) -> str:
    """``" Very  Loud"`` becomes ``"very loud"``."""
    return " ".join(text.lower().split())


@remembered
def scale_form(text: str) -> str:
    """``"Very_loud"`` becomes ``"very loud"``."""
    return tidy(text.replace("-", " ").replace("_", " "))


@remembered
def class_form(text: str) -> str:
    """``"Cat Domestic"`` becomes ``"cat-domestic"``."""
    return _CLASS_GAPS.sub("-", text.strip()).lower()


@remembered
def key_form(text: str) -> str:
    """``"Short Caption:"`` becomes ``"short_caption"``."""
    return _KEY_GAPS.sub("_", text.lower()).strip("_")


def is_blank(value: Any) -> bool:
    """Whether a value is no answer: null, NaN, an empty list or object, or an empty word."""
    if isinstance(value, str):
        return tidy(value) in EMPTY_WORDS
    if isinstance(value, (list, dict)):
        return not value
    return value is None or (isinstance(value, float) and math.isnan(value))


def as_list(value: Any) -> list[Any]:
    """A list as it is, and anything else as the only item of one."""
    return value if isinstance(value, list) else [value]
