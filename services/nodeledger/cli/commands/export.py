import sys

from nodeledger.cli.options import STORE, StoreOptions, Upto
from nodeledger.cli.output import note_if_empty


def command(*, upto: Upto = None, store: StoreOptions = STORE) -> None:
    """Write one ledger's records to stdout, byte for byte, one a line."""
    count = 0
    with store.open() as backend:
        for line in backend.export(upto):
            sys.stdout.buffer.write(line + b"\n")
            count += 1
    if upto is None:
        note_if_empty({"": count})
