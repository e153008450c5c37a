"""A workbook's cells as Excel shows them. It stores a typed 3/4 as a date, 50% as 0.5 and 0:30 as a time of day."""

import calendar
import datetime
import re
from fractions import Fraction

_DECORATION = re.compile(r"\[(?![hms]+\])[^\]]*\]|[_*].")  # locale, colour and padding
_TOKEN = re.compile(r'"[^"]*"|\\.|am/pm|\[[hms]+\]|y+|m+|d+|h+|s+|\.0+|.', re.IGNORECASE)
_FRACTION = re.compile(r"(#+ +)?[?#0]+/([?#0]+|[1-9]\d{0,3})")
_DAY_AND_MONTH = re.compile(r"[md]{1,2}\\?\W[md]{1,2}")
_LOCAL_DATE = "mm-dd-yy"  # stands for the short date of the computer that opens the file


class DateText(str):
    """A date in a form that is unlikely to be what was typed, if that was a metre, a ratio or a range."""


def stored_text(value: object) -> str:
    """A cell's value as text, whatever its format."""
    if isinstance(value, float):
        return f"{value:.15g}"  # the digits that Excel shows
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    return "" if value is None else str(value)


def shown_text(value: object, number_format: str | None) -> str:
    """A percentage, fraction, date or time in its format. Other numbers keep all their digits."""
    if value is None or isinstance(value, str | bool):
        return stored_text(value)
    code = _DECORATION.sub("", (number_format or "").partition(";")[0])
    if isinstance(value, int | float):
        return _number(value, code.replace("\\", ""))
    if isinstance(value, datetime.datetime) and re.search("[dy]", code, re.IGNORECASE):
        text = stored_text(value) if code == _LOCAL_DATE else _moment(value, code)
        return text if _DAY_AND_MONTH.fullmatch(code.lower()) or value.time() != datetime.time() else DateText(text)
    if isinstance(value, datetime.datetime | datetime.time):
        value = datetime.timedelta(0, value.second, value.microsecond, minutes=value.minute, hours=value.hour)
    if isinstance(value, datetime.timedelta) and datetime.timedelta() <= value < datetime.timedelta(days=100_000):
        return _moment(datetime.datetime.min + value, code)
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


def _moment(moment: datetime.datetime, code: str) -> str:
    tokens = _TOKEN.findall(code)
    kinds = {place: token.lower().strip("[]") for place, token in enumerate(tokens) if token[0].lower() in "[ymdhs"}
    letters = "".join(kind[:1] for kind in kinds.values())
    elapsed = int((moment - datetime.datetime.min).total_seconds())
    hour = (moment.hour % 12 or 12) if "am/pm" in code.lower() else moment.hour
    parts = [token.strip('"').removeprefix("\\") for token in tokens]
    for number, (place, kind) in enumerate(kinds.items()):
        is_minutes = letters[:number].endswith("h") or letters[number + 1 :].startswith("s")
        values = {"y": moment.year % 100, "d": moment.day, "h": hour, "s": moment.second}
        values["m"] = moment.minute if is_minutes else moment.month
        if tokens[place].startswith("["):
            values = {"h": elapsed // 3600, "m": elapsed // 60, "s": elapsed}
        names = {"yyyy": str(moment.year), "mmmm": calendar.month_name[moment.month]}
        names |= {"mmm": calendar.month_abbr[moment.month], "ddd": f"{moment:%a}", "dddd": f"{moment:%A}"}
        parts[place] = names.get(kind) or str(values.get(kind[:1], "")).zfill(min(len(kind), 2))
    for place, token in enumerate(tokens):
        if token.lower() == "am/pm":
            parts[place] = "AM" if moment.hour < 12 else "PM"
        elif token.startswith(".0"):
            parts[place] = f".{moment.microsecond:06}"[: len(token)]
    return "".join(parts)
