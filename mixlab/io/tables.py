"""Writing tables as CSV that a spreadsheet opens safely."""

import re

import pandas as pd

from mixlab.io.files import PathLike, write_text

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?([eE][+-]?\d+)?")


def spreadsheet_text(value: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value):
        return "'" + value
    return value


def write_csv(path: PathLike, table: pd.DataFrame, *, exact_columns: tuple[str, ...] = ()) -> None:
    """Write a table atomically, without its index, with 12 significant digits and no live formulas.

    In `exact_columns`, plain identifiers stay as they are even after a hyphen (YouTube ids can begin with one),
    so that the column still joins with other files. Such a cell can call no function.
    """
    safe = table.copy()
    for name in table:
        if not pd.api.types.is_numeric_dtype(table[name]):
            cells = table[name].astype(object)
            plain = cells.astype(str).str.fullmatch(r"[\w-]+") if name in exact_columns else False
            safe[name] = cells.map(spreadsheet_text).mask(pd.Series(plain, cells.index, dtype=bool), cells)
    header = [spreadsheet_text(str(name)) for name in table]
    write_text(path, safe.to_csv(index=False, header=header, float_format="%.12g", lineterminator="\n"))
