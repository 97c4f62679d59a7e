"""The pictures under the page's time cursor.

The map, the drawer and each change of filter ask about the same instant, so the last past picture
of each ledger is kept.
"""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from weakref import WeakKeyDictionary

from nodeledger.ledger.log import Log
from nodeledger.projections.picture import Picture
from nodeledger.questions.base import Answer, Books, Question

# Further on than this, a replay costs no more than looking for records that matter.
_MAX_LOOKED_THROUGH = 20_000


class _Kept:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.picture: Picture | None = None


_kept: WeakKeyDictionary[Log, _Kept] = WeakKeyDictionary()


def is_past(question: Question[Answer]) -> bool:
    return question.at is not None or question.upto is not None


@contextmanager
def pictures_for(books: Books, question: Question[Answer]) -> Iterator[list[Picture]]:
    """As `Books.pictures`. They are all shared: change nothing in them, and keep nothing."""
    if not is_past(question):
        with books.pictures(question) as pictures:
            yield pictures
        return
    position = books.position(question.ledger, question.upto)
    # The ledgers come in order of name, so two readers never wait for each other's locks.
    with ExitStack() as held:
        yield [_past(books, held, name, upto, question.at) for name, upto in position.items()]


def _past(books: Books, held: ExitStack, name: str, upto: int, at: datetime | None) -> Picture:
    if not upto:
        return books.past(name, upto, at)
    log = books.store.log(name)
    kept = _kept.setdefault(log, _Kept())
    held.enter_context(kept.lock)
    if kept.picture is None or not _still_holds(kept.picture, log, upto, at):
        kept.picture = books.past(name, upto, at)
    kept.picture.position = upto
    return kept.picture


def _still_holds(picture: Picture, log: Log, upto: int, at: datetime | None) -> bool:
    """Whether the records that came since leave this instant as it was."""
    if picture.at != at or not 0 <= upto - picture.position <= _MAX_LOOKED_THROUGH:
        return False
    newer = log.records(picture.position, upto)
    return all(at and record.time > at and record.data.about != "past" for record in newer)
