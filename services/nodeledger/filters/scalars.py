"""How single values compare: numbers, text, booleans, units and patterns. None is NULL."""

import math
import operator
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any

Number = int | float
Scalar = str | int | float | None
Truth = bool | None

ORDERINGS: dict[str, Callable[[Any, Any], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}

_DIGITS = r"[+-]?(?:[0-9]{1,40}(?:\.[0-9]{0,40})?|\.[0-9]{1,40})(?:e[+-]?[0-9]{1,3})?"
_NUMBER = re.compile(_DIGITS, re.IGNORECASE)
_QUANTITY = re.compile(rf"({_DIGITS}) ?([kmgtp])(i?b?|hz|bps|b/s|bit|bit/s)", re.IGNORECASE)
_BOOLEANS = {"true": "yes", "false": "no"}

# Each unit's step between prefixes, its own prefix, and what may follow a prefix.
_BYTES, _BITS = ("", "b", "i", "ib"), ("", "b", "bps", "b/s", "bit", "bit/s")
_UNITS = {
    "MB": (1024, "m", _BYTES),
    "GB": (1024, "g", _BYTES),
    "Gb/s": (1000, "g", _BITS),
    "MHz": (1000, "m", ("", "hz")),
    "GHz": (1000, "g", ("", "hz")),
}


def tidy(value: Number) -> Number | None:
    """A whole number as an int while that is exact, a huge one as a float, and no infinity."""
    if isinstance(value, int):
        return value if value.bit_length() <= 64 else float(value) if abs(value) < 1e308 else None
    if not math.isfinite(value):
        return None
    return int(value) if value.is_integer() and abs(value) < 2**53 else value


def number(value: Scalar) -> Number | None:
    """The number that a value is or spells."""
    if not isinstance(value, str):
        return value
    text = value.strip()
    if not _NUMBER.fullmatch(text):
        return None
    return tidy(int(text) if text.lstrip("+-").isdigit() else float(text))


def has_unit(text: str) -> bool:
    return _QUANTITY.fullmatch(text.strip()) is not None


def in_unit(text: str, unit: str) -> Number | None:
    """A quantity such as 256GB as a number of `unit`, if it is of that kind."""
    match = _QUANTITY.fullmatch(text.strip().lower())
    step, prefix, endings = _UNITS[unit]
    if not match or match[3] not in endings:
        return None
    steps = "kmgtp".index(match[2]) - "kmgtp".index(prefix)
    amount = float(match[1])
    return tidy(amount * step**steps if steps >= 0 else amount / step**-steps)


def fold(text: str) -> str:
    """Text as it compares: without case, and with one spelling of each boolean."""
    lower = text.lower()
    return _BOOLEANS.get(lower, lower)


def boolean(value: Scalar) -> Truth:
    folded = fold(value) if isinstance(value, str) else None
    return True if folded == "yes" else False if folded == "no" else None


def short_name(host: str) -> str:
    """A host name without its domain. An IP address has no shorter name."""
    return host if host.replace(".", "").isdigit() or ":" in host else host.partition(".")[0]


def equal(left: Scalar, right: Scalar) -> Truth:
    if isinstance(left, str) and isinstance(right, str):
        return fold(left) == fold(right)
    left, right = number(left), number(right)
    return None if left is None or right is None else left == right


def ordered(holds: Callable[[Any, Any], bool], left: Scalar, right: Scalar) -> Truth:
    """Two texts that both spell numbers, or sizes, are in the order of those."""
    first, second = number(left), number(right)
    if first is not None and second is not None:
        return holds(first, second)
    if not isinstance(left, str) or not isinstance(right, str):
        return None
    first, second = in_unit(left, "MB"), in_unit(right, "MB")
    if first is not None and second is not None:
        return holds(first, second)
    return holds(fold(left), fold(right))


def like(value: Scalar, pattern: Scalar) -> Truth:
    return None if pattern is None else matcher(str(pattern))(value)


@lru_cache(maxsize=256)
def matcher(pattern: str) -> Callable[[Scalar], Truth]:
    """A test for a LIKE pattern.

    The pieces between its `%` have fixed lengths, so the first place where each fits is the best
    one. No choice is ever taken back, whatever the pattern.
    """
    needle = pattern[1:-1].lower()
    if pattern[:1] == "%" == pattern[-1:] and not set(needle) & set("%_\\"):
        return lambda value: None if value is None else needle in str(value).lower()
    (head, start), *rest = _pieces(pattern.lower())
    if not rest:
        return lambda value: None if value is None else bool(head.fullmatch(str(value).lower()))
    *middle, (tail, tail_length) = rest

    def matches(value: Scalar) -> Truth:
        if value is None:
            return None
        text = str(value).lower()
        at, end = start, len(text) - tail_length
        if end < at or not head.match(text) or not tail.match(text, end):
            return False
        for piece, _ in middle:
            found = piece.search(text, at, end)
            if not found:
                return False
            at = found.end()
        return True

    return matches


def _pieces(pattern: str) -> list[tuple[re.Pattern[str], int]]:
    pieces: list[list[str]] = [[]]
    for token in re.findall(r"\\.|%+|.", pattern, re.DOTALL):
        if token[0] == "%":
            pieces.append([])
        else:
            pieces[-1].append("." if token == "_" else re.escape(token[-1]))
    return [(re.compile("".join(piece), re.DOTALL), len(piece)) for piece in pieces]
