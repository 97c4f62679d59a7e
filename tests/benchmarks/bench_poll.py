"""One poll of a large Slurm cluster in which 1% of the nodes have changed."""

import subprocess
import sys
import tempfile
from pathlib import Path

from tests.benchmarks.harness import Row, seconds
from tests.support.listings import program, slurm_job, slurm_node

NODES = 20_000
JOBS_A_NODE = 2
ROUNDS = 3


def write_cluster(folder, count, round_number):
    """Half the nodes run jobs. Each round drains a hundredth of them and resumes the last."""
    nodes, jobs = [], []
    for number in range(count):
        name, busy = f"node-{number:05}", number % 2 == 0
        drained = number % 200 == round_number
        state = ("MIXED" if busy else "IDLE") + "+DRAIN" * drained
        tail = "Reason=BIOS update [root@2026-03-01T08:00:00]" * drained
        partitions = f"batch,part{number % 10}"
        nodes.append(
            slurm_node(
                name, state, busy=8 * JOBS_A_NODE * busy, cpus=64, tail=tail, partitions=partitions
            )
        )
        for slot in range(JOBS_A_NODE * busy):
            jobs.append(slurm_job(len(jobs) + 1, name, f"{8 * slot}-{8 * slot + 7}"))
    (folder / "node").write_text("".join(nodes))
    (folder / "job").write_text("".join(jobs))


def poll_seconds(count):
    """The whole command from a cold start, which a running collector does not pay."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        body = f"sys.stdout.write(open(os.path.join({scratch!r}, sys.argv[-1])).read())"
        command = [
            *(sys.executable, "-m", "nodeledger", "collect", "slurm", "--once"),
            *("--command", program(folder / "scontrol", body), "--data", folder / "data"),
        ]
        times = []
        for round_number in range(ROUNDS + 1):
            write_cluster(folder, count, round_number)
            times.append(seconds(lambda: subprocess.run(command, check=True, capture_output=True)))
        return min(times[1:])


def run(scale):
    count = max(800, round(NODES * scale))
    quarter, whole = poll_seconds(count // 4), poll_seconds(count)
    measure = f"One poll of {count:,} Slurm nodes and their jobs, 1% changed"
    yield Row(measure, f"{whole:.2f} s", target="under 10 s", met=whole < 10)
    yield Row(
        "The same, beside a quarter of the nodes",
        f"{whole:.2f} s",
        f"{quarter:.2f} s",
        whole / quarter,
        "linear: at most 5",
        whole / quarter <= 5,
    )
