"""The workload's job done with the `eventsourcing` library, set up as favourably as it allows.

Its aggregates are held in memory, saved a thousand events to a transaction, and replayed in log
order with no lookups. It uses SQLite's WAL with full syncs, as we do. It has less to do than we
have: no hash chain, no check for duplicates, no index by subject or time, and no snapshots.
"""

import msgspec
from eventsourcing.application import Application
from eventsourcing.domain import Aggregate, event

BATCH = 1000


class Node(Aggregate):
    def __init__(self, name, cores, memory_mb, rack, properties):
        self.name, self.rack, self.properties = name, rack, properties
        self.idle, self.free_mb = (1 << cores) - 1, memory_mb
        self.jobs, self.faults = {}, {}

    def allocate(self, job, count, memory_mb):
        rest = self.idle
        for _ in range(count):
            rest &= rest - 1
        cores = self.idle ^ rest
        if self.faults or job in self.jobs or cores.bit_count() < count or memory_mb > self.free_mb:
            raise ValueError(f"{self.name} cannot take the job {job}")
        self._allocate(job, cores, memory_mb)

    @event("Allocated")
    def _allocate(self, job, cores, memory_mb):
        self.jobs[job] = (cores, memory_mb)
        self.idle &= ~cores
        self.free_mb -= memory_mb

    @event("Released")
    def release(self, job):
        cores, memory_mb = self.jobs.pop(job)
        self.idle |= cores
        self.free_mb += memory_mb

    @event("FaultOpened")
    def open_fault(self, fault, reason):
        self.faults[fault] = reason

    @event("FaultClosed")
    def close_fault(self, fault):
        del self.faults[fault]


COMMANDS = {
    "nodeledger.cores.allocated": "allocate",
    "nodeledger.cores.released": "release",
    "nodeledger.node.fault_opened": "open_fault",
    "nodeledger.node.fault_closed": "close_fault",
}


def _open(path):
    return Application({"PERSISTENCE_MODULE": "eventsourcing.sqlite", "SQLITE_DBNAME": str(path)})


def ingest(events_path, path):
    application, nodes, pending = _open(path), {}, []
    with events_path.open("rb") as file:
        for line in file:
            given = msgspec.json.decode(line)
            if command := COMMANDS.get(given["type"]):
                node = nodes[given["subject"]]
                getattr(node, command)(**given["data"])
            else:
                node = nodes[given["subject"]] = Node(given["subject"], **given["data"])
            pending += node.collect_events()
            if len(pending) == BATCH:
                application.save(*pending)
                pending = []
    application.save(*pending)
    application.close()


def replay(path):
    """The number of jobs that are running at the end."""
    application, nodes, start = _open(path), {}, 1
    while notifications := application.recorder.select_notifications(start, BATCH):
        for notification in notifications:
            change = application.mapper.to_domain_event(notification)
            nodes[change.originator_id] = change.mutate(nodes.get(change.originator_id))
        start = notifications[-1].id + 1
    application.close()
    return sum(len(node.jobs) for node in nodes.values())
