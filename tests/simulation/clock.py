"""Simulated time. Tasks take turns on one thread, so their order follows from the seed alone."""

import asyncio
from heapq import heappop, heappush
from itertools import count
from math import inf

from greenlet import GreenletExit, getcurrent, greenlet


class Clock:
    """It stands in for the module `time`. Work takes no time: only `sleep` and `wait` do."""

    def __init__(self):
        self.now = 0.0
        self._due = []
        self._order = count()
        self._tasks = []
        self._main = getcurrent()
        self._stopped = False

    def monotonic(self):
        return self.now

    def later(self, seconds, action):
        heappush(self._due, (self.now + seconds, next(self._order), action))

    def spawn(self, function, *arguments):
        self._tasks.append(task := greenlet(lambda: function(*arguments), self._main))
        self.later(0, task.switch)

    def sleep(self, seconds):
        self.later(seconds, getcurrent().switch)
        self._pass_turn()

    def wait(self, waiters, seconds):
        """Sleep until `wake(waiters)`, but no longer than so many seconds."""
        task = getcurrent()

        def resume():
            nonlocal task
            sleeper, task = task, None
            if sleeper is not None:
                sleeper.switch()

        waiters.append(resume)
        self.later(seconds, resume)
        self._pass_turn()

    def wake(self, waiters):
        while waiters:
            self.later(0, waiters.pop())

    def _pass_turn(self):
        if self._stopped:
            raise GreenletExit
        self._main.switch()

    def run(self, seconds, until=lambda: False):
        """Let time pass, and say whether `until` came true first."""
        end = self.now + seconds
        while (self._due[0][0] if self._due else inf) <= end:
            self.now, _, action = heappop(self._due)
            action()
            if until():
                return True
        self.now = end
        return until()

    def stop(self):
        self._stopped = True
        for task in self._tasks:
            task.throw()


class Loop(asyncio.BaseEventLoop):
    """asyncio on the simulated clock. What was meant for a thread runs a moment later, in turn."""

    def __init__(self, clock, delay):
        super().__init__()
        self._clock, self._delay, self._selector = clock, delay, self

    def time(self):
        return self._clock.now

    def select(self, timeout):
        if timeout != 0:
            self._clock.sleep(1 if timeout is None else timeout)

    def run_in_executor(self, executor, func, *args):
        future = self.create_future()

        def work():
            if future.cancelled():
                return
            try:
                future.set_result(func(*args))
            except Exception as error:
                future.set_exception(error)

        self.call_later(self._delay(), work)
        return future

    def _process_events(self, events):
        pass

    def _write_to_self(self):
        pass
