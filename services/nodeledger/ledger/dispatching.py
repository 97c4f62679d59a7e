"""A server's writing: it hands each post to its ledger's group commit, and keeps timers running."""

import asyncio
import fcntl
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from nodeledger.common.errors import InputError, StoreError
from nodeledger.ledger.database import stamp
from nodeledger.ledger.folder import FolderStore
from nodeledger.ledger.group_commit import GroupCommit, Post, busy_error
from nodeledger.ledger.store import Store

MAX_LEDGERS = 256
MAX_WAITING_BYTES = 128 * 1024 * 1024
TIMER_SECONDS = 0.5

# All ledgers share them. One that waits for another process's lock holds one meanwhile.
_THREADS = 16


class Dispatcher:
    """A group commit for each ledger. On a folder, they are also its running recorder."""

    def __init__(self, store: Store, on_commit: Callable[[], None]) -> None:
        self.by_ledger: dict[str, GroupCommit] = {}
        self._store, self._on_commit = store, on_commit
        self._waiting_bytes = 0
        self._folder_lock: int | None = None
        self._threads = ThreadPoolExecutor(_THREADS, "nodeledger-writes")

    async def post(self, ledger: str, post: Post, size: int) -> None:
        """Fills the post's receipt. When this returns, what was written is durable."""
        if ledger not in self.by_ledger and len(self.by_ledger) >= MAX_LEDGERS:
            raise InputError(
                f"This server writes to its limit of {MAX_LEDGERS} ledgers. Name one of them."
            )
        if self._waiting_bytes + size > MAX_WAITING_BYTES:
            raise busy_error(f"with {MAX_WAITING_BYTES // 2**20} MiB of events")
        self._waiting_bytes += size
        group_commit = self._commit_of(ledger)
        try:
            await group_commit.post(post)
        finally:
            self._waiting_bytes -= size
        if not post.receipt.written and self.by_ledger.get(ledger, group_commit).is_unused:
            self.by_ledger.pop(ledger, None)

    def _commit_of(self, ledger: str) -> GroupCommit:
        if ledger not in self.by_ledger:
            self.by_ledger[ledger] = GroupCommit(
                self._store, ledger, self._on_commit, self._threads
            )
        return self.by_ledger[ledger]

    async def run_timers(self) -> None:
        """For every ledger in the folder, those that appear later too."""
        while isinstance(self._store, FolderStore):
            for ledger in await asyncio.to_thread(self._ledgers_to_time, self._store):
                self._commit_of(ledger).want_timers()
            await asyncio.sleep(TIMER_SECONDS)

    def _ledgers_to_time(self, store: FolderStore) -> list[str]:
        try:
            self._lock_folder(store)
            names = store.names() if os.access(store.folder, os.W_OK) else []
        except (OSError, StoreError):
            # Another server has the lock, there is no folder yet, or /readyz tells what is wrong.
            return []
        commits = ((name, self.by_ledger.get(name)) for name in names)
        return [name for name, commit in commits if not commit or commit.needs_timers()]

    def _lock_folder(self, store: FolderStore) -> None:
        """Of two servers on a folder one keeps the leases, or each would miss heartbeats."""
        held = self._folder_lock
        if held is None or os.fstat(held).st_ino != stamp(store.folder).inode:
            self._folder_lock = os.open(store.folder, os.O_RDONLY)
            if held is not None:
                os.close(held)
        assert self._folder_lock is not None
        fcntl.flock(self._folder_lock, fcntl.LOCK_EX | fcntl.LOCK_NB)

    async def close(self) -> None:
        for group_commit in list(self.by_ledger.values()):
            await group_commit.close()
        self._threads.shutdown()
        if self._folder_lock is not None:
            os.close(self._folder_lock)
