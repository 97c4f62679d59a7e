"""LIKE, in a time that grows with the pattern and the value, and not with their product."""

import re
from collections.abc import Callable
from functools import lru_cache

from .scalars import Scalar, Truth

# A regular expression may try a piece that has `_` at every place, each time almost to its end.
_LONG_TEXT = 2000
_FEW_PLACES = 256


def like(value: Scalar, pattern: Scalar) -> Truth:
    return None if pattern is None else matcher(str(pattern))(value)


@lru_cache(maxsize=256)
def matcher(pattern: str) -> Callable[[Scalar], Truth]:
    """A test for a LIKE pattern.

    The pieces between its `%` have fixed lengths, so the first place where each fits is the best
    one. No choice is ever taken back, whatever the pattern.
    """
    head, *rest = _pieces(pattern.lower())
    if not rest:
        return lambda value: None if value is None else bool(head.regex.fullmatch(_lower(value)))
    *middle, tail = rest
    # The commonest pattern, %text%, is three times as quick this way.
    if len(middle) == 1 and (plain := middle[0].plain) and not (head.length or tail.length):
        return lambda value: None if value is None else plain in _lower(value)

    def matches(value: Scalar) -> Truth:
        if value is None:
            return None
        text = _lower(value)
        at, end = head.length, len(text) - tail.length
        if end < at or not head.regex.match(text) or not tail.regex.match(text, end):
            return False
        for piece in middle:
            if (at := piece.find(text, at, end)) < 0:
                return False
            at += piece.length
        return True

    return matches


class _Piece:
    """A stretch with no `%`. Among its characters, None stands for any."""

    def __init__(self, characters: list[str | None]) -> None:
        self.length = len(characters)
        self.regex = re.compile("".join(re.escape(c) if c else "." for c in characters), re.DOTALL)
        self.plain = None if None in characters else "".join(filter(None, characters))
        self._offsets: dict[str, list[int]] = {}
        for offset, character in enumerate(characters):
            if character:
                self._offsets.setdefault(character, []).append(offset)

    def find(self, text: str, start: int, end: int) -> int:
        if self.plain is not None:
            return text.find(self.plain, start, end)
        near = min(end, start + self.length + _FEW_PLACES)
        if found := self.regex.search(text, start, near if len(text) >= _LONG_TEXT else end):
            return found.start()
        return self._find_by_bits(text, start, end) if len(text) >= _LONG_TEXT else -1

    def _find_by_bits(self, text: str, start: int, end: int) -> int:
        """Tries all places at once: bit N of `places` says that the piece may start at N."""
        places = (1 << max(end - self.length + 1 - start, 0)) - 1 << start
        for character, offsets in self._offsets.items():
            if places.bit_count() <= _FEW_PLACES:
                break
            found = _places_of(character, text)
            for offset in offsets:
                places &= found >> offset
        left = re.finditer("1", f"{places:b}"[::-1])
        return next((bit.start() for bit in left if self.regex.match(text, bit.start())), -1)


@lru_cache(maxsize=1024)
def _places_of(character: str, text: str) -> int:
    return int("1".join("0" * len(between) for between in text.split(character))[::-1], 2)


def _lower(value: Scalar) -> str:
    text = str(value)
    return text.lower() if len(text) < _LONG_TEXT else _lower_long(text)


# A filter may try thousands of patterns on one value.
_lower_long = lru_cache(maxsize=16)(str.lower)


def _pieces(pattern: str) -> list[_Piece]:
    pieces: list[list[str | None]] = [[]]
    for token in re.findall(r"\\.|%+|.", pattern, re.DOTALL):
        if token[0] == "%":
            pieces.append([])
        else:
            pieces[-1].append(None if token == "_" else token[-1])
    return list(map(_Piece, pieces))
