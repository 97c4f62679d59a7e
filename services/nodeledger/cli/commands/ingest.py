from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from io import BufferedReader
from itertools import chain
from pathlib import Path

from nodeledger.cli import groups
from nodeledger.cli.inputs import File, name_of, opened
from nodeledger.cli.options import STORE, Output, StoreOptions
from nodeledger.cli.output import note, progress
from nodeledger.cli.results import Tally
from nodeledger.client.backend import Backend
from nodeledger.common.errors import NodeledgerError
from nodeledger.common.eventfile import Entry, read_batches
from nodeledger.common.numbering import Numbering
from nodeledger_events import Counts

GROUP = groups.RECORD


def command(
    file: File,
    /,
    *,
    keep_going: bool = False,
    dry_run: bool = False,
    output: Output = "table",
    store: StoreOptions = STORE,
) -> int:
    """Record a file of events, all or nothing.

    If any event would be refused or meet an objection, nothing is written and its line is named.

    Parameters
    ----------
    file
        JSON Lines or a JSON array, gzipped or not. With -, a stream on stdin, which keeps going.
    keep_going
        Record every event, those that are refused or meet an objection too.
    dry_run
        Say what would happen, and write nothing.
    """
    keep_going = keep_going or file == "-"
    tally = Tally(recorded=keep_going and not dry_run, keep_going=keep_going)
    with opened(file) as stream, store.open() as backend:
        submit = _submitter(backend, tally, name_of(file), keep_going, dry_run)
        if file != "-":
            _ingest_file(Path(file), stream, submit)
        else:
            batches = read_batches(stream, "stdin")
            # A stream is committed as it comes, and holds no lock while it waits for more.
            for batch in [chain.from_iterable(batches)] if dry_run else batches:
                submit(batch)
        if keep_going and not dry_run:
            with suppress(NodeledgerError):  # A producer may have no right to read.
                tally.forget_cleared(backend)
    if tally.counts == Counts():
        note("There were no events to read.")
    elif tally.malformed and tally.counts == Counts(refused=tally.counts.refused):
        note("If this is a scheduler's output or a sheet, give it to `nodeledger import`.")
    return tally.finish(output, dry_run)


def _submitter(
    backend: Backend, tally: Tally, name: str, keep_going: bool, dry_run: bool
) -> Callable[[Iterable[Entry]], object]:
    prefix = f"{name}, line "

    def events(entries: Iterable[Entry], lines: Numbering) -> Iterator[bytes]:
        for line, raw in entries:
            lines.append(line)
            yield raw

    def submit(entries: Iterable[Entry]) -> None:
        waiting = iter(lines := Numbering())  # the lines of the events that have no result yet
        tally.written = backend.submit(
            events(entries, lines),
            lambda result: tally.add(result, next(waiting), prefix),
            keep_going=keep_going,
            dry_run=dry_run,
        )

    return submit


def _ingest_file(
    path: Path, stream: BufferedReader, submit: Callable[[Iterable[Entry]], object]
) -> None:
    with progress(path.name, path.stat().st_size or None) as advance:

        def entries() -> Iterator[Entry]:
            for count, entry in enumerate(chain.from_iterable(read_batches(stream, str(path)))):
                if count % 4096 == 0 and stream.seekable():
                    advance(stream.tell())
                yield entry

        submit(entries())
