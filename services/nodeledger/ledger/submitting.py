"""Running events through a recorder in one transaction, which may then be rolled back."""

from collections.abc import Iterable, Iterator

from nodeledger.common.numbering import Numbering
from nodeledger.ledger.arrivals import Arrival
from nodeledger.ledger.recorder import Recorder
from nodeledger.ledger.store import Listener, blocks
from nodeledger_events import Result

# One block of the log, and few enough to stay in the processor's cache.
_BATCH_EVENTS = 256
# Each batch rewinds the nodes that it has late news of, so a backfill is cheaper in large ones.
_MAX_BATCH_EVENTS = 65_536
_BATCH_BYTES = 32 * 1024 * 1024
# Added to a sequence, so that one number holds a whole result that is no refusal.
_LATE, _DUPLICATE = 1 << 61, 1 << 62


class _RollbackError(Exception):
    pass


def submit(
    recorder: Recorder,
    events: Iterable[bytes],
    via: str,
    listen: Listener,
    *,
    keep_going: bool,
    dry_run: bool,
) -> bool:
    """As `Store.submit`. It goes on past a refusal, so that one run names every bad event."""
    blocked = False
    try:
        with recorder.writing():
            for result in record_all(recorder, (Arrival(raw, via) for raw in events)):
                blocked = blocked or blocks(result) is not None
                listen(result)
            if dry_run or (blocked and not keep_going):
                raise _RollbackError
    except _RollbackError:
        return False
    return True


def record_all(recorder: Recorder, arrivals: Iterable[Arrival]) -> Iterator[Result]:
    """As `Recorder.record`, for any number. Any may gain or lose an objection until the last is in,
    so the results wait till then."""
    numbers, refused = Numbering(), dict[int, Result]()
    for result in _in_batches(recorder, iter(arrivals)):
        if result.refusal:
            refused[numbers.count] = result
        mark = _DUPLICATE if result.outcome == "duplicate" else _LATE * result.late
        numbers.append(mark + (result.sequence or 0))
    objections = recorder.reviser.objections
    for place, number in enumerate(numbers):
        mark = number - (sequence := number % _LATE)
        if place in refused:
            yield refused[place]
        elif mark == _DUPLICATE:
            yield Result("duplicate", sequence)
        else:
            objection = objections.get(sequence)
            yield Result("accepted", sequence or None, mark == _LATE, None, objection)


def _in_batches(recorder: Recorder, arrivals: Iterator[Arrival]) -> Iterator[Result]:
    count = _BATCH_EVENTS
    while batch := _batch(arrivals, count):
        before = recorder.reviser.backdated
        yield from recorder.record(batch)
        is_backfill = recorder.reviser.backdated - before > len(batch) // 4
        count = min(4 * count, _MAX_BATCH_EVENTS) if is_backfill else max(count // 4, _BATCH_EVENTS)


def _batch(arrivals: Iterator[Arrival], count: int) -> list[Arrival]:
    """It runs on to the end of a listing, since a poll stands only for what comes with it."""
    batch, size = [], 0
    for arrival in arrivals:
        batch.append(arrival)
        size += len(arrival.raw)
        if size > _BATCH_BYTES or (len(batch) >= count and b".observed" not in arrival.raw):
            break
    return batch
