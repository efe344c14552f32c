"""Reads when a line was written. A date may be in any language, or absent, so only gaps count."""

import re
from datetime import date
from typing import NamedTuple

_DAY = 86400
_CLOCK = re.compile(r"(?<![\d:])(\d{1,2}):(\d\d)(?::(\d\d(?:[.,]\d{1,9})?))?")
_AFTERNOON = re.compile(r"(?<![a-z])p\.? ?m\b|下午|晚上|午後|오후", re.IGNORECASE)
_MORNING = re.compile(r"(?<![a-z])a\.? ?m\b|上午|凌晨|午前|오전", re.IGNORECASE)
_YEAR_FIRST = re.compile(r"(\d{4})\D{1,2}(\d{1,2})\D{1,2}(\d{1,2})")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_NAMED_MONTH = re.compile(
    rf"(?:\b(\d{{1,2}})\W{{1,2}})?\b({'|'.join(_MONTHS)})[a-z]{{0,6}}\W{{1,2}}"
    r"(?:(\d{1,2})\b\W{0,2})?(\d{4})?"
)


class Stamp(NamedTuple):
    day: int | str  # a day's number, or the date as written when it cannot be read without a guess
    seconds: float


def parse_stamp(text: str) -> Stamp | None:
    if epoch := re.fullmatch(r"(\d{10})\.?(\d{0,9})", text):
        days, seconds = divmod(float(f"{epoch[1]}.{epoch[2]}"), _DAY)
        return Stamp(date(1970, 1, 1).toordinal() + int(days), seconds)
    if serial := re.fullmatch(r"(\d{5})[.,](\d{1,15})", text):  # as a spreadsheet counts days
        return Stamp(date(1899, 12, 30).toordinal() + int(serial[1]), float(f".{serial[2]}") * _DAY)
    if not (clock := _CLOCK.search(text)):
        return None
    hour = int(clock[1])
    if _AFTERNOON.search(text):
        hour = hour % 12 + 12
    elif _MORNING.search(text):
        hour %= 12
    seconds = hour * 3600 + int(clock[2]) * 60 + float((clock[3] or "0").replace(",", "."))
    return Stamp(_day(text[: clock.start()].strip().lower()), seconds)


def _day(text: str) -> int | str:
    try:
        if match := _YEAR_FIRST.search(text):
            return date(int(match[1]), int(match[2]), int(match[3])).toordinal()
        if (match := _NAMED_MONTH.search(text)) and (day := match[1] or match[3]):
            # syslog gives no year. A leap year fits every date.
            return date(int(match[4] or 2000), _MONTHS.index(match[2]) + 1, int(day)).toordinal()
    except ValueError:
        pass
    return text


def gap(earlier: Stamp | None, later: Stamp | None) -> float | None:
    """Return the seconds from one stamp to the other, or None if they cannot be compared."""
    if earlier is None or later is None:
        return None
    seconds = later.seconds - earlier.seconds
    if isinstance(earlier.day, int) and isinstance(later.day, int):
        return (later.day - earlier.day) * _DAY + seconds
    if earlier.day != later.day:
        return None
    # With no date, 23:59 to 00:01 is two minutes forward.
    return seconds if earlier.day else (seconds + _DAY / 2) % _DAY - _DAY / 2
