"""Times as sheets spell them. Whether the day or the month comes first is never guessed."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

_NUMERIC = re.compile(r"([0-9]{1,2})([./-])([0-9]{1,2})\2([0-9]{4}|[0-9]{2})\b,?(.*)", re.DOTALL)
_YEAR_FIRST = re.compile(r"([0-9]{4})[./-]([0-9]{1,2})[./-]([0-9]{1,2})(?![0-9]),?(.*)", re.DOTALL)
_CLOCK = re.compile(
    r"[T ]*(?:([0-9]{1,2}):([0-9]{2})(?::([0-9]{2}(?:[.,][0-9]{1,9})?))?)? ?([AP]M)? ?"
    r"(Z|UTC|GMT|[+-][0-9]{2}(?::?[0-9]{2})?)?",
    re.IGNORECASE,
)
_SERIAL = re.compile(r"[3-6][0-9]{4}(?:[.,][0-9]+)?")
_EPOCH = re.compile(r"[0-9]{9,10}(?:\.[0-9]+)?")
_SERIAL_ZERO = datetime.fromisoformat("1899-12-30")
_NOT_A_TIME = "is not a time. Write it as 2026-03-01 08:00."


def day_first(cells: Iterable[str]) -> bool | None:
    """The order that the sheet's own dates prove, if they do. Nobody writes 03.14.2026."""
    dates = list(filter(None, map(_NUMERIC.fullmatch, cells)))
    day = any(int(date[1]) > 12 or date[2] == "." for date in dates)
    month = any(int(date[3]) > 12 for date in dates)
    return day if day != month else None


def read(cell: str, is_day_first: bool | None) -> datetime:
    """The time, with no zone unless it gives one. Raises ValueError with the end of a sentence."""
    if _SERIAL.fullmatch(cell):
        return _SERIAL_ZERO + timedelta(seconds=round(float(cell.replace(",", ".")) * 86400))
    if _EPOCH.fullmatch(cell):
        return datetime.fromtimestamp(float(cell), UTC)
    if date := _YEAR_FIRST.fullmatch(cell):
        return _assembled(*date.groups())
    if date := _NUMERIC.fullmatch(cell):
        first, _, second, year, clock = date.groups()
        if is_day_first is None and int(first) != int(second):
            raise ValueError("could have the day or the month first. Write it as 2026-03-01 08:00.")
        day, month = (first, second) if is_day_first else (second, first)
        return _assembled(year if len(year) == 4 else f"20{year}", month, day, clock)
    return _in_words(cell)


def _assembled(year: str, month: str, day: str, clock: str) -> datetime:
    if not (parts := _CLOCK.fullmatch(clock)):
        raise ValueError(_NOT_A_TIME)
    hour, minute, second, half, zone = parts.groups("")
    hours = int(hour or 0) % 12 + 12 * (half.upper() == "PM") if half else int(hour or 0)
    zone = "Z" if zone.isalpha() else zone
    text = f"{year}-{month:0>2}-{day:0>2}T{hours:02}:{minute or '00'}:{second or '00'}{zone}"
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        raise ValueError(_NOT_A_TIME) from None


def _in_words(cell: str) -> datetime:
    """Such as 1 Mar 2026 08:00, in any language. It must give its day, month and year."""
    if len(cell) > 80 or not re.search(r"[^\W\d]{3}", cell):
        raise ValueError(_NOT_A_TIME)
    import dateparser  # slow to load, and seldom needed

    time = dateparser.parse(cell, settings={"STRICT_PARSING": True, "PARSERS": ["absolute-time"]})
    if time is None:
        raise ValueError(_NOT_A_TIME)
    return time
