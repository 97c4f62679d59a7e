"""One simulated process, and its way to Kafka. Any call may fail, and it may die between any two.

It stands where `kafka.cluster.Cluster` and `kafka.service` stand in production.
"""

from contextlib import suppress
from datetime import timedelta

from nodeledger.kafka.protocol import UnavailableError
from tests.simulation.broker import TOPICS
from tests.support.events import START

# Most calls are idle reads, and most bugs lie next to a write.
_READ, _WRITE = 0.25, 3


class Killed(SystemExit):
    """Nothing that the process does on its way out reaches Kafka, as after SIGKILL."""


class Process:
    def __init__(self, world, name):
        self.name = name
        self.is_awake = True
        self.skew = 0.0
        self.clock, self.broker, self.faults = world.clock, world.broker, world.faults
        self._page_sizes = world.rng.choice(((1, 2, 3, 1000), (5, 1000), (1000,)))

    def now(self):
        return START + timedelta(seconds=self.clock.now + self.skew)

    def call(self, doing, action, weight=_WRITE):
        self._stumble(f"before it can {doing}", weight)
        self._reach_broker()
        if self.faults.strikes("lost request", weight):
            raise self._fail("lost request", doing)
        if self.faults.strikes("late request", weight) and weight == _WRITE:
            self.clock.later(self.faults.spell(), lambda: _unheard(action))
            raise self._fail("late request", doing)
        answer = action()
        self.clock.sleep(self.faults.delay())
        self._stumble(f"after its call to {doing}", weight)
        if self.faults.strikes("lost answer", weight):
            raise self._fail("lost answer", doing)
        return answer

    def _stumble(self, when, weight):
        if self.faults.strikes("crash", weight):
            self.faults.note(f"{self.name} crashes {when}", "crash")
            self.is_awake = False
            raise Killed
        if self.faults.strikes("pause", weight):
            seconds, self.is_awake = self.faults.spell(), False
            self.faults.note(f"{self.name} is paused for {seconds:.1f} s {when}", "pause")
            self.clock.sleep(seconds)
            self.is_awake = True

    def _reach_broker(self):
        self.clock.sleep(self.faults.delay())
        if self.broker.is_down and not self.broker.hangs:
            raise UnavailableError("No broker answers.")
        if self.broker.is_down:
            self.clock.sleep(self.broker.down_until - self.clock.now)

    def _fail(self, kind, doing):
        unknown = doing == "commit" and kind != "lost request"
        self.faults.note(f"{self.name}: {kind} to {doing}", "unknown commit" if unknown else kind)
        return UnavailableError(f"Cannot {doing}: it did not answer in time.")

    def fetch(self, topic, offset, wait=0, size=None):
        partition = self.broker.partitions[topic]

        def read():
            if wait and partition.stable <= offset <= len(partition.slots):
                self.clock.wait(partition.waiters, wait)
            return partition.page(offset, size or self.faults.rng.choice(self._page_sizes))

        return self.call(f"read {topic} at {offset}", read, _READ)

    def end(self, topic):
        return self.call(f"read {topic}", lambda: len(self.broker.partitions[topic].slots), _READ)

    def topics(self):
        return self.call("list the topics", TOPICS.values, _READ)

    def writer(self, transactional_id):
        return Producer(self, transactional_id)

    def id(self):
        return "simulated"

    def create_missing(self, ledger, kinds):
        """Every topic is there from the start."""

    def close(self):
        pass


class Producer:
    def __init__(self, process, owner):
        self._process, self._broker, self._owner = process, process.broker, owner
        self._epoch = owner and process.call("take an epoch", lambda: self._broker.new_epoch(owner))
        self._retried = False

    def offsets_of_sent(self, topic, messages, headers=()):
        return self._process.call(
            f"write to {topic}", lambda: self._broker.append(topic, messages, headers)
        )

    def send(self, topic, messages, headers=()):
        def write():
            last = self._broker.send(self._owner, self._epoch, topic, messages, headers)
            if self._retried:
                self._retried = False
                self._broker.stray_commit(self._owner, self._epoch)
            return last

        return self._process.call(f"write to {topic}", write)

    def commit(self):
        self._process.call("commit", lambda: self._broker.end(self._owner, self._epoch, True))
        self._retried = self._process.faults.strikes("stray commit")

    def close(self):
        pass


class Membership:
    """A `protocol.Claim`."""

    def __init__(self, process, group):
        self._process, self._group = process, group
        group.join(process)

    def held(self):
        return self._group.holds(self._process)

    def bookmark(self):
        return self._process.call("read the bookmark", lambda: self._group.bookmark)

    def save(self, bookmark):
        self._process.call("save the bookmark", lambda: self._group.save(self._process, bookmark))


def _unheard(action):
    with suppress(UnavailableError):
        action()
