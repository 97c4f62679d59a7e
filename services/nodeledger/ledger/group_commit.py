"""Group commit: the posts that come during one commit share the next. Timers run in between."""

import asyncio
import logging
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import cast

from nodeledger.common.errors import NodeledgerError, StoreError, log_failure
from nodeledger.ledger.arrivals import Arrival
from nodeledger.ledger.database import stamp
from nodeledger.ledger.folder import FolderStore
from nodeledger.ledger.founding import founding_events
from nodeledger.ledger.indexes import identity_of
from nodeledger.ledger.recorder import Recorder, wall_clock
from nodeledger.ledger.store import InboxStore, Store
from nodeledger.ledger.submitting import record_all
from nodeledger_events import Receipt, Result

MAX_WAITING_SECONDS = 15.0

_GROUP_EVENTS = 1024
_MAX_BACKFILLING = 1024
_FAILURE_SECONDS = 10.0
# Under a steady stream some post is always waiting. Timers that were put off for so long count a
# post that came this instant as one that has not come yet.
_PUT_OFF_SECONDS, _INSTANT_SECONDS = 2.0, 0.1

logger = logging.getLogger("nodeledger")


@dataclass(slots=True)
class Post:
    events: list[bytes]
    via: str
    keep_going: bool = True
    dry_run: bool = False
    came: float = field(default_factory=time.monotonic)
    receipt: Receipt = field(default_factory=Receipt)
    source: str | None = None  # of its first event, once that was needed

    @property
    def is_plain(self) -> bool:
        """Whether it is sure to be committed, and so can share a transaction."""
        return self.keep_going and not self.dry_run

    @property
    def pending(self) -> int:
        return len(self.events) - len(self.receipt.results)

    def hear(self, result: Result) -> None:
        self.receipt.add(result)
        self.receipt.results.append(result)


Waiting = tuple[Post, asyncio.Future[None]]


class GroupCommit:
    """One ledger's posts, which one thread at a time writes."""

    def __init__(
        self, store: Store, ledger: str, on_commit: Callable[[], None], threads: Executor
    ) -> None:
        # By outcome and refusal's code. A counter that starts at 0 shows its first increase.
        self.outcomes = Counter({("accepted", ""): 0, ("duplicate", ""): 0})
        self._complaint: NodeledgerError | None = None
        self._complained = 0.0
        self._store, self._ledger, self._on_commit = store, ledger, on_commit
        self._waiting: deque[Waiting] = deque()
        self._backfilling: set[str] = set()  # the sources whose last post was mostly late
        self._is_late_turn = False
        self._writing_since: float | None = None
        self._timers_wanted_since: float | None = None
        self._threads = threads
        self._turn = threading.Lock()
        # The recorder and its file's version when the timers last ran, if we wrote nothing since.
        self._timed: tuple[Recorder, int] | None = None
        self._task: asyncio.Task[None] | None = None

    @property
    def failure(self) -> NodeledgerError | None:
        """Why the last write failed. It lapses, since a server that is not ready gets no posts."""
        fresh = time.monotonic() - self._complained < _FAILURE_SECONDS
        return self._complaint if fresh else None

    @property
    def lag_seconds(self) -> float:
        """For how long the oldest post has waited for its outcome."""
        came = self._writing_since
        return self._turn_seconds() if came is None else time.monotonic() - came

    def _turn_seconds(self) -> float:
        """For how long the oldest post has waited for its turn. Any thread may ask."""
        try:
            return time.monotonic() - self._waiting[0][0].came
        except IndexError:
            return 0.0

    def post(self, post: Post) -> asyncio.Future[None]:
        done: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._waiting.append((post, done))
        self._wake()
        return done

    @property
    def is_unused(self) -> bool:
        """Whether nothing has reached the ledger or is on its way, as with a mistyped name."""
        busy = self._waiting or self._writing_since or self._timers_wanted_since
        return not (busy or self._complaint or self.outcomes.total())

    def needs_timers(self) -> bool:
        """Lets the leases run, with no write lock. A quiet ledger costs no more than this."""
        if not self._turn.acquire(blocking=False):
            return True
        try:
            if self._timed is None:
                return True
            recorder, _ = self._timed
            if recorder.timers is None or self._timed != _version(recorder):
                return True
            recorder.timers.tick(wall_clock())
            _rest(recorder)
            return bool(recorder.timers.due())
        except StoreError:  # The store has closed a file that was removed or replaced.
            return True
        finally:
            self._turn.release()

    def want_timers(self) -> None:
        self._timers_wanted_since = self._timers_wanted_since or time.monotonic()
        self._wake()

    def _wake(self) -> None:
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._work())

    async def _work(self) -> None:
        loop = asyncio.get_running_loop()
        while self._waiting or self._timers_wanted_since:
            group = self._next_group()
            failure, self._writing_since = None, group[0][0].came if group else None
            try:
                await loop.run_in_executor(self._threads, self._write, [post for post, _ in group])
            except Exception as error:
                failure, self._timers_wanted_since = error, None
            self._writing_since = None
            self._complain(failure)
            self._answer(group, failure)

    def _next_group(self) -> list[Waiting]:
        while self._turn_seconds() > MAX_WAITING_SECONDS:
            self._answer(
                [self._waiting.popleft()], busy_error(f"for {MAX_WAITING_SECONDS:g} s with events")
            )
        passed, group, events = self._pass_over(), list[Waiting](), 0
        while self._waiting and events < _GROUP_EVENTS:
            post = self._waiting[0][0]
            if group and not (post.is_plain and group[0][0].is_plain):
                break
            group.append(self._waiting.popleft())
            events += len(post.events)
        if passed:
            self._waiting = deque(sorted((*passed, *self._waiting), key=lambda w: w[0].came))
        return group

    def _pass_over(self) -> list[Waiting]:
        """Takes out the posts whose turn it is not. Late news is dear, so a flood of it gets only
        every other commit, and a timely post waits for one of its commits at most."""
        if not self._backfilling:
            return []
        late = [each for each in self._waiting if _source_of(each[0]) in self._backfilling]
        timely = [each for each in self._waiting if _source_of(each[0]) not in self._backfilling]
        self._is_late_turn = bool(late) and not (timely and self._is_late_turn)
        self._waiting = deque(late if self._is_late_turn else timely)
        return timely if self._is_late_turn else late

    def _note_lateness(self, post: Post) -> None:
        if post.receipt.late > len(post.events) // 2 and len(self._backfilling) < _MAX_BACKFILLING:
            self._backfilling.add(_source_of(post))
        elif self._backfilling and not post.receipt.late:
            self._backfilling.discard(_source_of(post))

    def _answer(self, group: list[Waiting], failure: Exception | None) -> None:
        for post, done in group:
            if is_pending(failure) or (failure is None and post.receipt.written):
                self._count(post)
                self._note_lateness(post)
            if done.cancelled():
                continue
            if failure is None:
                done.set_result(None)
            else:
                done.set_exception(failure)
        if group:
            self._on_commit()

    def _count(self, post: Post) -> None:
        for result in post.receipt.results:
            self.outcomes[result.outcome, result.refusal.code if result.refusal else ""] += 1
        if post.pending:
            self.outcomes["pending", ""] += post.pending

    def _complain(self, failure: Exception | None) -> None:
        """Tell of a failure once, and not each time that the timers meet it."""
        if failure is not None and not isinstance(failure, NodeledgerError):
            log_failure(f"Writing to {self._ledger}", failure)
            failure = StoreError(f"Writing to {self._ledger} failed. See the server's log.")
        elif failure is not None and getattr(self._complaint, "code", None) != failure.code:
            logger.warning("%s", failure)
        self._complaint, self._complained = failure, time.monotonic()

    def _write(self, posts: list[Post]) -> None:
        with self._turn:
            store, self._timed = self._store, None
            if posts and not posts[0].is_plain:
                self._submit(posts[0])
            elif not isinstance(store, FolderStore):
                self._send(cast(InboxStore, store), posts)
            elif store.has_records(self._ledger):
                self._record(store, posts)
            else:
                # Only `submit` starts a ledger.
                self._timers_wanted_since = None
                for post in posts:
                    self._submit(post)

    def _submit(self, post: Post) -> None:
        mode = {"keep_going": post.keep_going, "dry_run": post.dry_run}
        submit = self._store.submit
        post.receipt.written = submit(self._ledger, post.events, post.via, post.hear, **mode)

    def _send(self, store: InboxStore, posts: list[Post]) -> None:
        if not store.is_founded(self._ledger):
            for post in posts:
                founding = founding_events(store, self._ledger, post.events, post.via, post.hear)
                post.receipt.written = founding is not None
            posts = [post for post in posts if post.receipt.written]
        owners = (post for post in posts for _ in post.events)
        if posts:
            sent = [(post.via, post.events) for post in posts]
            store.send(self._ledger, sent, lambda result: next(owners).hear(result))

    def _record(self, store: FolderStore, posts: list[Post]) -> None:
        arrivals = (Arrival(raw, post.via) for post in posts for raw in post.events)
        owners = (post for post in posts for _ in post.events)
        timed = None
        with store.recorder(self._ledger) as recorder, recorder.writing():
            if self._timers_wanted_since and recorder.timers is None:
                recorder.start_timers()
            for result in record_all(recorder, arrivals):
                next(owners).hear(result)
            if self._may_fire_timers():
                self._timers_wanted_since = None
                recorder.fire_timers()
                timed = _version(recorder)
        self._timed = timed

    def _may_fire_timers(self) -> bool:
        """Not while a post is waiting: it may be the heartbeat that a lease needs."""
        if self._timers_wanted_since is None:
            return False
        put_off = time.monotonic() - self._timers_wanted_since > _PUT_OFF_SECONDS
        return not self._waiting or (put_off and self._turn_seconds() < _INSTANT_SECONDS)

    async def close(self) -> None:
        if self._task:
            await self._task


def _source_of(post: Post) -> str:
    if post.source is None:
        identity = identity_of(post.events[0]) if post.events else None
        post.source = identity.source if identity else ""
    return post.source


def _version(recorder: Recorder) -> tuple[Recorder, int]:
    """It changes when another connection commits."""
    return recorder, recorder.writer.log.database.value("PRAGMA data_version")


def _rest(recorder: Recorder) -> None:
    """People copy and move a quiet ledger's file, and leave its WAL behind."""
    database = recorder.writer.log.database
    if stamp(f"{database.path}-wal").size:
        with suppress(StoreError):
            database.empty_wal()


def is_pending(error: Exception | None) -> bool:
    """Whether Kafka has the events, and no recorder has yet told what came of them all."""
    return isinstance(error, StoreError) and error.code == "pending"


def busy_error(how: str) -> StoreError:
    return StoreError(
        f"The server is busy {how} that came earlier. Nothing was written: send it again.",
        "busy",
    )
