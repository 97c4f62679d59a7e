"""The ledger's records, and what a producer is told of its events."""

from typing import Generic, Literal, TypeVar

from msgspec import Struct

from .changes import Change
from .values import Time

E = TypeVar("E")

RefusalCode = Literal[
    "invalid_event",
    "too_large",
    "conflict",
    "future_time",
    "stale",
    "unknown_node",
    "unknown_core",
    "unknown_queue",
    "unknown_view",
    "illegal_transition",
    "cores_unavailable",
    "insufficient_memory",
    "allocation_exists",
    "invalid_filter",
]
About = Literal["node", "queue", "view", "source", "past"]

# Ends the message of each refusal whose event had an id: sent again, it stays refused.
NEW_ID_ADVICE = " To try again, send it with a new id."


class Refusal(Struct, frozen=True, gc=False):
    """Why an event changed nothing."""

    code: RefusalCode
    message: str


class RecordData(Struct, Generic[E], gc=False, omit_defaults=True):
    """The event as it was sent, and what came of it.

    `about` says what the subject is, and so whose clock moves; a source and the past (an
    amendment) have none. `words` has the matters that the event spoke on, which older events may
    not undo. Bytes that were no JSON object have a null `event`, and their start in `raw`.
    """

    event: E
    changes: list[Change]
    about: About = "node"
    reason: str | None = None
    late: bool = False
    words: dict[str, Time] | None = None
    refusal: Refusal | None = None
    raw: str | None = None


class Record(Struct, Generic[E], gc=False, kw_only=True, omit_defaults=True):
    """One line of the ledger. `previous` is the SHA-256 of the line before it.

    `actor` is what the producer claims, and `via` is what the recorder knows.
    """

    specversion: Literal["1.0"]
    id: str
    source: str
    type: Literal["nodeledger.accepted", "nodeledger.refused"]
    subject: str | None = None
    time: Time
    sequence: str
    recordedtime: Time
    actor: str | None = None
    via: str
    inboxoffset: str | None = None
    previous: str
    data: RecordData[E]


class Result(Struct, gc=False):
    """What came of one event. A duplicate has the first one's `sequence` and `refusal`.

    An accepted event has no `sequence` if it left no record: a heartbeat, or an observation
    that changed nothing.
    """

    outcome: Literal["accepted", "refused", "duplicate"]
    sequence: int | None = None
    late: bool = False
    refusal: Refusal | None = None


class Counts(Struct):
    """What came of many events. A late one counts as accepted too."""

    accepted: int = 0
    refused: int = 0
    duplicate: int = 0
    late: int = 0

    def add(self, result: Result) -> None:
        if result.outcome == "accepted":
            self.accepted += 1
            self.late += result.late
        elif result.outcome == "refused":
            self.refused += 1
        else:
            self.duplicate += 1


class Receipt(Counts):
    """The counts, and a result for each event in order.

    Where nothing was `written`, they say what would have come of the events.
    """

    written: bool = True
    results: list[Result] = []
