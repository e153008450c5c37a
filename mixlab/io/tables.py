"""Writing tables as CSV that a spreadsheet opens safely."""

import csv
import io
import re

import pandas as pd

from mixlab.io.files import PathLike, write_text

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_IDENTIFIER = re.compile(r"[\w-]+")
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
    columns = [[spreadsheet_text(str(name)), *_cells(column, name in exact_columns)] for name, column in table.items()]
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(zip(*columns, strict=True))
    write_text(path, text.getvalue())


def _cells(column: pd.Series, is_exact: bool) -> list[object]:
    """Python's own values, since pandas' text columns refuse a lone surrogate."""
    cells = column.astype(object).where(column.notna(), None).tolist()
    if column.dtype.kind == "f":
        return [None if cell is None else f"{cell:.12g}" for cell in cells]
    return [cell if is_exact and _IDENTIFIER.fullmatch(str(cell)) else spreadsheet_text(cell) for cell in cells]
