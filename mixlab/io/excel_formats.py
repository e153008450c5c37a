"""A workbook's cells as Excel shows them. It stores a typed 3/4 as a date, 50% as 0.5 and 0:30 as a time of day."""

import datetime
import re
from fractions import Fraction

_DECORATION = re.compile(r"\[(?![hms]+\])[^\]]*\]|[_*].|\\")  # locale, colour, padding and escapes
_TIME_FORMAT = re.compile(r"(?=.*[hs\[])[\[\]hms:. 0]+(am/pm)?")
_TIME_PART = re.compile(r"am/pm|\.0+|(\[?[hms])[hms]*\]?")
_FRACTION = re.compile(r"(#+ +)?[?#0]+/([?#0]+|[1-9]\d{0,3})")
_DAY_AND_MONTH = re.compile(r"[md]{1,2}\W[md]{1,2}")


class DateText(str):
    """A date as ``YYYY-MM-DD``, which may have been typed as a metre, a ratio or a range."""


def stored_text(value: object) -> str:
    """A cell's value as text, whatever its format."""
    if isinstance(value, float):
        return f"{value:.15g}"  # the digits that Excel shows
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return "" if value is None else str(value)


def shown_text(value: object, number_format: str | None) -> str:
    """A percentage, fraction, time, or day and month in its format. Other numbers keep all their digits."""
    if value is None or isinstance(value, str | bool):
        return stored_text(value)
    code = _DECORATION.sub("", (number_format or "").partition(";")[0]).lower()
    if isinstance(value, int | float):
        return _number(value, code)
    if isinstance(value, datetime.datetime) and _DAY_AND_MONTH.fullmatch(code):
        numbers = {"d": value.day, "m": value.month}
        return re.sub("d+|m+", lambda part: str(numbers[part[0][0]]).zfill(len(part[0])), code)
    if isinstance(value, datetime.datetime) and not _TIME_FORMAT.fullmatch(code):
        return DateText(stored_text(value))
    if isinstance(value, datetime.datetime | datetime.time):
        value = datetime.timedelta(0, value.second, value.microsecond, minutes=value.minute, hours=value.hour)
    if isinstance(value, datetime.timedelta) and value.days >= 0 and _TIME_FORMAT.fullmatch(code):
        return _time(value, code)
    return stored_text(value)


def _number(value: float, code: str) -> str:
    if percent := re.fullmatch(r"[#,0]+(?:\.(0+))?( ?%)", code):
        return f"{100 * value:.{len(percent[1] or '')}f}{percent[2]}"
    fraction = _FRACTION.fullmatch(code)
    if not fraction or value <= 0 or value % 1 == 0:
        return stored_text(value)
    whole = int(value) if fraction[1] else 0
    if fraction[2].isdigit() and int(fraction[2]):
        numerator, denominator = round((value - whole) * int(fraction[2])), int(fraction[2])
    else:
        numerator, denominator = (
            Fraction(value - whole).limit_denominator(10 ** len(fraction[2]) - 1).as_integer_ratio()
        )
    return f"{whole or ''} {numerator}/{denominator}".strip()


def _time(time: datetime.timedelta, code: str) -> str:
    seconds = int(time.total_seconds())
    hour = time.seconds // 3600
    numbers = {"h": (hour % 12 or 12) if "am/pm" in code else hour, "m": seconds // 60 % 60, "s": seconds % 60}
    numbers |= {"[h": seconds // 3600, "[m": seconds // 60, "[s": seconds}  # in brackets, they do not wrap around

    def shown(part: re.Match[str]) -> str:
        if part[1]:
            return str(numbers[part[1]]).zfill(len(part[0].strip("[]")))
        if part[0] == "am/pm":
            return "AM" if hour < 12 else "PM"
        return f".{time.microseconds:06}"[: len(part[0])]

    return _TIME_PART.sub(shown, code)
