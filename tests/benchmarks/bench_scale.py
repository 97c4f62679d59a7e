"""Ten times the events, ten times the nodes, and two recorders beside one."""

from pathlib import Path
from tempfile import TemporaryDirectory

from tests.benchmarks import workload
from tests.benchmarks.harness import Row, seconds
from tests.benchmarks.jobs import measure, measure_together
from tests.benchmarks.ledgers import ingested, sizes

# Timings of the same job differ by this much between runs.
NOISE = 1.3


def run(scale):
    nodes, count = sizes(scale)
    base = _costs(nodes, count)
    yield from _growth("10 times the events", base, _costs(nodes, 10 * count), 10, 1)
    yield from _growth("10 times the nodes", base, _costs(10 * nodes, 2 * count), 2, 10)
    with TemporaryDirectory() as scratch:
        yield _recorders(Path(scratch), nodes // 4, count // 4)


def _costs(nodes, count):
    folder, cost = ingested(nodes, count)
    return cost, measure("replay", folder)


def _growth(label, base, grown, events, nodes):
    for job, before, after in zip(("Ingest", "Replay"), base, grown, strict=True):
        ratio = after.cpu_seconds / before.cpu_seconds / events
        times = (
            f"{after.cpu_seconds:,.1f} s for {events} times the events",
            f"{before.cpu_seconds:,.1f} s",
        )
        yield Row(
            f"{job}, {label}: CPU time for each event",
            *times,
            ratio,
            f"at most {NOISE}",
            ratio <= NOISE,
        )
        ratio, limit = after.megabytes / before.megabytes, max(nodes, NOISE)
        sizes = (f"{after.megabytes:,.0f} MB", f"{before.megabytes:,.0f} MB")
        yield Row(f"{job}, {label}: memory", *sizes, ratio, f"at most {limit}", ratio <= limit)


def _recorders(folder, nodes, count):
    events = workload.write(folder / "events.jsonl", nodes, count)

    def record(name, at_once):
        jobs = [("ingest", events, folder / name, ledger) for ledger in "abcd"]
        for start in range(0, len(jobs), at_once):
            measure_together(jobs[start : start + at_once])

    one, two = seconds(lambda: record("one", 1)), seconds(lambda: record("two", 2))
    rates = (f"{4 * count / two:,.0f} events/s", f"one recorder: {4 * count / one:,.0f}")
    return Row("Two recorders on four ledgers", *rates, one / two)
