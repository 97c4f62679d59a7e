"""Loading a cluster's past: the output of `sacct`, under a ledger that has polled its nodes."""

import random
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

from tests.benchmarks.commands import command
from tests.benchmarks.harness import Row
from tests.support.listings import slurm_node

JOBS = 1_000_000
NODES = 1000
SLOTS = 4
HEADER = "JobID|User|Account|Partition|State|ExitCode|Submit|Start|End|NodeList|AllocTRES|JobName\n"


def write_jobs(path, count, nodes):
    """Each node runs four at a time. As in sacct, they are in order of id and not of start."""
    chance, first = random.Random(1), datetime.fromisoformat("2026-01-01")
    free = [0] * (nodes * SLOTS)
    with path.open("w") as file:
        file.write(HEADER)
        for job in range(1, count + 1):
            slot = chance.randrange(len(free))
            start = free[slot] + chance.randrange(600)
            free[slot] = start + chance.randrange(60, 14_400)
            began, ended = ((first + timedelta(seconds=s)).isoformat() for s in (start, free[slot]))
            state, user = "FAILED|1:0" if job % 10 == 0 else "COMPLETED|0:0", chance.randrange(500)
            file.write(
                f"{job}|user{user}|group{user // 20}|batch|{state}|{began}|{began}|{ended}|"
                f"node{slot // SLOTS:04}|billing=8,cpu=8,gres/gpu=1,mem=4000M,node=1|train-{job}\n"
            )


def load(count):
    with tempfile.TemporaryDirectory() as scratch:
        folder, nodes = Path(scratch), max(10, NODES * count // JOBS)
        listed = (slurm_node(f"node{n:04}", cpus=32, gres="gpu:a100:4") for n in range(nodes))
        (folder / "nodes").write_text("".join(listed))
        write_jobs(folder / "jobs", count, nodes)
        command(folder / "data", "import", folder / "nodes")
        return command(folder / "data", "import", folder / "jobs")


def run(scale):
    count = max(4000, round(JOBS * scale))
    quarter, (cpu, peak, whole) = load(count // 4).wall_seconds, load(count)
    rate, measure = count / whole, f"Importing {count:,} jobs from `sacct`"
    ours = f"{rate:,.0f} jobs/s ({count / cpu:,.0f} a CPU-second)"
    yield Row(measure, ours, target="at least 5,000/s", met=rate >= 5000)
    yield Row("Its peak memory", f"{peak:,.0f} MB", target="under 1 GB", met=peak < 1000)
    ratio = whole / quarter
    beside = "The same, beside a quarter of the jobs"
    yield Row(beside, f"{whole:.1f} s", f"{quarter:.1f} s", ratio, "linear: at most 5", ratio <= 5)
