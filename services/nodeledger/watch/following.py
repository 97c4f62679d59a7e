"""Follows a watch for as long as it is read, on a store or through a server."""

import time
from collections.abc import Iterator
from typing import Protocol, cast

from msgspec import structs

from nodeledger.backend import Backend, LocalBackend
from nodeledger.questions.base import Books
from nodeledger.watch.watching import POLL_SECONDS, Watch, WatchRequest
from nodeledger_events.watching import WatchMessage


class _Server(Protocol):
    def watch(self, request: WatchRequest) -> Iterator[WatchMessage]: ...


def follow(backend: Backend, request: WatchRequest) -> Iterator[WatchMessage]:
    """Every message, as it comes. It never ends."""
    request = structs.replace(request, ledger=request.ledger or backend.ledger)
    if isinstance(backend, LocalBackend):
        return _polling(backend.books, request)
    return cast(_Server, backend).watch(request)


def _polling(books: Books, request: WatchRequest) -> Iterator[WatchMessage]:
    watch, first = Watch.start(books, request)
    yield first
    while True:
        yield from watch.poll()
        if not watch.behind:
            if bookmark := watch.bookmark():
                yield bookmark
            time.sleep(POLL_SECONDS)
