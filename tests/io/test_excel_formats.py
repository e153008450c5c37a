from datetime import datetime, time, timedelta

import openpyxl
import pytest

from mixlab.io.cells import read_rows
from mixlab.io.errors import InputError, MixlabWarning
from mixlab.io.spreadsheets import read_table


def workbook(path, cells, name="option"):
    book = openpyxl.Workbook()
    book.active.append([name])
    for line, (value, number_format) in enumerate(cells, 2):
        book.active.cell(line, 1, value).number_format = number_format
    book.save(path)
    return path


def test_typed_entries_come_back_as_excel_shows_them(tmp_path):
    shown = {
        "3/4": (datetime(2025, 3, 4), "m/d"),
        "6/8": (datetime(2025, 8, 6), "d/m;@"),
        "50%": (0.5, "0%"),
        "12.50%": (0.125, "0.00%"),
        "0:30": (time(0, 30), "h:mm"),
        "01:15": (time(0, 1, 15), "mm:ss"),
        "01:15.5": (time(0, 1, 15, 500_000), "mm:ss.0"),
        "2:05 PM": (time(14, 5), "[$-409]h:mm\\ AM/PM;@"),
        "45:10:00": (timedelta(hours=45, minutes=10), "[h]:mm:ss"),
        "1 1/2": (1.5, "# ?/?"),
        "2/8": (0.25, "# ?/8"),
        "0.123456": (0.123456, "0.00"),
        "True": (True, "General"),
    }
    path = workbook(tmp_path / "q.xlsx", shown.values())
    assert [row.get("option") for row in read_rows(path, ["option"])] == list(shown)
    assert read_table(path)["option"].tolist()[2] == "0.5"  # a rating or a time is still a number


@pytest.mark.parametrize("code", ["d-mmm", "mmm-yy", "mm-dd-yy", "mmmm"])
def test_a_date_that_hides_what_was_typed_is_never_scored(tmp_path, code):
    cells = [(datetime(2025, 3, 4), code)]
    with pytest.raises(InputError, match=r"line 2: 'option' holds the date 2025-03-04.*3/4"):
        read_rows(workbook(tmp_path / "q.xlsx", cells, "Option"), ["option"])
    with pytest.warns(MixlabWarning, match=r"line 2: 'recorded' holds the date 2025-03-04.*3/4"):
        read_rows(workbook(tmp_path / "q.xlsx", cells, "recorded"), ["option"])
    assert read_rows(workbook(tmp_path / "q.xlsx", cells, "Date"), ["date"])[0].get("date") == "2025-03-04"
