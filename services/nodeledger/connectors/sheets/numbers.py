"""Numbers as sheets spell them: 2,4 or 2.4, 1.024 or 1,024, and with or without a unit."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

_SPLIT = re.compile(
    r"([+-]?[0-9][0-9.,'\u2019 ]{0,40}?(?:[eE][+-]?[0-9]{1,2})?) ?([A-Za-z/]{1,8})?"
)
_EXPONENT = r"(?:[eE][+-]?[0-9]+)?"
# Three groups at most, or an IP address would be a number.
_SPELLINGS = {
    mark: re.compile(
        rf"[+-]?(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{group}'\u2019 ][0-9]{{3}}){{1,2}})"
        rf"(?:[{mark}][0-9]+)?{_EXPONENT}"
    )
    for mark, group in (".,", ",.")
}


class Figure(NamedTuple):
    """What a cell is worth under each decimal mark that can read it, in plain digits."""

    readings: dict[str, str]
    unit: str

    def read(self, mark: str | None) -> str | None:
        """None where the two marks give different numbers, and `mark` does not settle it."""
        values = set(self.readings.values())
        return values.pop() if len(values) == 1 else self.readings.get(mark or "")


@lru_cache(maxsize=4096)
def figure(cell: str) -> Figure | None:
    match = _SPLIT.fullmatch(unicodedata.normalize("NFKC", cell))
    if not match:
        return None
    digits = match[1].strip()
    readings = {
        mark: re.sub(rf"[^0-9eE+{mark}-]", "", digits).replace(",", ".")
        for mark, spelling in _SPELLINGS.items()
        if spelling.fullmatch(digits)
    }
    return Figure(readings, match[2] or "") if readings else None


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that these cells prove, if they agree on one."""
    figures = filter(None, map(figure, set(cells)))
    marks = {next(iter(found.readings)) for found in figures if len(found.readings) == 1}
    return marks.pop() if len(marks) == 1 else None
