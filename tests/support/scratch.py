"""Folders for runs that make many small databases, where a disk's flushes would take most time."""

from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

_IN_MEMORY = "/dev/shm" if Path("/dev/shm").is_dir() else None


@contextmanager
def scratch():
    with TemporaryDirectory(prefix="nodeledger-", dir=_IN_MEMORY) as folder:
        yield Path(folder)
