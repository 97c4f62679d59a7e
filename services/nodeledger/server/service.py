"""What the routes share: the ledgers, the threads that read them, the writers and the watches."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from typing import TypeVar

from nodeledger.common.errors import NodeledgerError, StoreError
from nodeledger.ledger.dispatching import Dispatcher
from nodeledger.ledger.store import MAIN, Store, ledger_name
from nodeledger.queries.question import Ledgers, parse_position, position_text
from nodeledger.server.access import Gate, Grant
from nodeledger.server.broadcast import Broadcaster
from nodeledger.server.uploads import Uploads

T = TypeVar("T")

WAIT_SECONDS = 10.0
TIMELINE_SECONDS = 60.0

_BUILD_SECONDS = 5.0


class Service:
    """With a `ledger`, that one stands in wherever a request names none."""

    def __init__(self, store: Store, gate: Gate, ledger: str | None = None) -> None:
        self.gate = gate
        self.uploads = Uploads()
        self.ledger = None if ledger is None else ledger_name(ledger)
        self.ledgers = Ledgers(store)
        self.broadcaster = Broadcaster(self.ledgers)
        self.commits = Dispatcher(store, self.broadcaster.poke)
        self.alerts: dict[str, Counter[str]] = {}  # Alertmanager's, by ledger and outcome
        self._built: dict[str, int] = {}  # how far each ledger's timeline has come
        self.started = datetime.now(UTC)
        # Replays have threads of their own, so that they never keep a question about now waiting.
        self._quick = ThreadPoolExecutor(4, "nodeledger-present")
        self._slow = ThreadPoolExecutor(3, "nodeledger-past")

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        jobs = (self.broadcaster.run(), self.commits.run_timers(), self._keep_timelines())
        tasks = [asyncio.create_task(job) for job in jobs]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            await self.commits.close()
            for pool in (self._quick, self._slow):
                pool.shutdown(wait=False, cancel_futures=True)

    async def _keep_timelines(self) -> None:
        """A little at a time, so that no read has a day's records to build."""
        while True:
            await asyncio.sleep(TIMELINE_SECONDS)
            # Whoever reads a ledger that is damaged or out of reach is told so.
            with suppress(NodeledgerError):
                for name in await self.read(self.ledgers.store.names):
                    with suppress(NodeledgerError):
                        await self.read(partial(self._build_timeline, name), slow=True)

    def _build_timeline(self, ledger: str) -> None:
        # Measured: numpy takes 0.1 s to import.
        from nodeledger.projections.timeline.keeping import keep_up

        log, start = self.ledgers.store.log(ledger), time.monotonic()
        if (head := log.head()) != self._built.get(ledger):
            keep_up(ledger, log, _BUILD_SECONDS)
            if time.monotonic() - start < _BUILD_SECONDS:
                self._built[ledger] = head

    def ledgers_for(self, grant: Grant, ledger: str | None) -> Ledgers:
        grant.check_ledger(ledger)
        return self.ledgers if grant.ledgers is None else self.ledgers.limited_to(grant.ledgers)

    def ledger_to_write(self, grant: Grant, named: str | None) -> str:
        ledger = self.ledger or MAIN if named is None else ledger_name(named)
        grant.check_ledger(ledger)
        return ledger

    async def read(self, job: Callable[[], T], *, slow: bool = False) -> T:
        pool = self._slow if slow else self._quick
        return await asyncio.get_running_loop().run_in_executor(pool, job)

    async def wait_for(self, ledgers: Ledgers, ledger: str | None, text: str) -> None:
        """Until the ledgers have reached a position."""
        deadline = time.monotonic() + WAIT_SECONDS
        while True:
            heads = await self.read(lambda: ledgers.position(None))
            wanted = parse_position("wait_for", text, [ledger] if ledger else heads or [MAIN])
            if all(heads.get(name, 0) >= count for name, count in wanted.items()):
                return
            if time.monotonic() > deadline or self.broadcaster.closed:
                raise StoreError(
                    f"The position is {position_text(heads)}, and did not reach "
                    f"{position_text(wanted)[:200]} in {WAIT_SECONDS:g} s. Ask again.",
                    "behind",
                )
            await asyncio.sleep(0.05)
