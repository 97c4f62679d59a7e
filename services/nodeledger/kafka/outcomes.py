"""What came of events that were sent to an inbox, as its records and receipts tell."""

import time
from collections.abc import Iterator, Sequence

import msgspec

from nodeledger.kafka.cluster import Cluster
from nodeledger.kafka.protocol import Message
from nodeledger.kafka.topics import topic
from nodeledger_events import InboxReceipt, Refusal, Result


class _Data(msgspec.Struct, gc=False):
    late: bool = False
    refusal: Refusal | None = None


class _Outline(msgspec.Struct, gc=False):
    """As much of a record as its result needs."""

    sequence: str
    inboxoffset: str
    data: _Data


_outlines = msgspec.json.Decoder(_Outline)
_receipts = msgspec.json.Decoder(InboxReceipt)


class Outcomes:
    """Make it before sending: it reads what is written from then on. It needs no replica."""

    def __init__(self, cluster: Cluster, ledger: str) -> None:
        self._cluster = cluster
        self._ledger, self._receipts = topic(ledger, "ledger"), topic(ledger, "receipts")
        self._next = {name: cluster.end(name) for name in (self._ledger, self._receipts)}
        self._found: dict[int, Result] = {}
        self._sequence = 0  # of the last record read
        self._at_end = dict.fromkeys(self._next, False)

    def of(self, offsets: Sequence[int], patience: float) -> Iterator[Result]:
        """The result for each offset in turn. It ends early if none comes for so many seconds."""
        awaited = set(offsets)
        for offset in offsets:
            if not self._is_known(offset) and not self._wait_for(offset, awaited, patience):
                return
            yield self._found.pop(offset)

    def _is_known(self, offset: int) -> bool:
        """Kafka ends a transaction topic by topic, so a receipt may show before its record does."""
        if (result := self._found.get(offset)) is None:
            return False
        return (result.sequence or 0) <= self._sequence or self._at_end[self._ledger]

    def _wait_for(self, offset: int, awaited: set[int], patience: float) -> bool:
        # One fetch can wait on only one topic's leader, so the two are polled, ever more slowly.
        wait, deadline = 0.005, time.monotonic() + patience
        while True:
            answers = [*self._from_receipts(), *self._from_ledger(wait)]
            self._found.update(answer for answer in answers if answer[0] in awaited)
            if self._is_known(offset):
                return True
            if any(answered < offset for answered, _ in answers):
                deadline = time.monotonic() + patience  # A recorder is working towards ours.
            if time.monotonic() > deadline:
                return False
            wait = min(wait * 1.5, 0.2)

    def _from_ledger(self, wait: float) -> Iterator[tuple[int, Result]]:
        for message in self._read(self._ledger, wait):
            try:
                record = _outlines.decode(message.value or b"")
                offset, sequence = int(record.inboxoffset), int(record.sequence)
            except (ValueError, RecursionError):
                continue  # A timer's record, which has no offset; or damage, which readers report.
            self._sequence = sequence
            late, refusal = record.data.late, record.data.refusal
            yield offset, Result("refused" if refusal else "accepted", sequence, late, refusal)

    def _from_receipts(self) -> Iterator[tuple[int, Result]]:
        for message in self._read(self._receipts, 0):
            try:
                receipt = _receipts.decode(message.value or b"")
            except (ValueError, RecursionError):
                continue
            yield receipt.inbox_offset, receipt.result

    def _read(self, name: str, wait: float) -> list[Message]:
        page = self._cluster.fetch(name, self._next[name], wait)
        self._next[name], self._at_end[name] = page.next, page.next >= page.end
        return page.messages
