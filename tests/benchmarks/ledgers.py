"""The workload, ingested once a run at each size, for the benchmarks that only read it."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from tests.benchmarks import workload
from tests.benchmarks.jobs import Cost, measure

NODES, EVENTS = 20_000, 1_000_000

_scratch = cache(TemporaryDirectory)


class Ingested(NamedTuple):
    folder: Path
    cost: Cost


def sizes(scale):
    return max(round(NODES * scale), 10), max(round(EVENTS * scale), 1000)


@cache
def ingested(nodes, count):
    scratch = Path(_scratch().name)
    events, folder = workload.write(scratch / "events", nodes, count), scratch / f"{nodes}-{count}"
    cost = measure("ingest", events, folder)
    events.unlink()
    return Ingested(folder, cost)
