"""A number for each of millions of events, where most follow the one before."""

from array import array
from collections.abc import Iterator


class Numbering:
    """Only a number that breaks the run takes room. It may be read while it still grows."""

    def __init__(self) -> None:
        self.count = 0
        self._breaks = array("q")  # pairs: a place, and its number
        self._next = 0

    def append(self, number: int) -> None:
        if number != self._next:
            self._breaks.extend((self.count, number))
        self._next = number + 1
        self.count += 1

    def __iter__(self) -> Iterator[int]:
        breaks, at, place, number = self._breaks, 0, 0, 0
        while place < self.count:
            if at < len(breaks) and breaks[at] == place:
                number, at = breaks[at + 1], at + 2
            yield number
            place, number = place + 1, number + 1
