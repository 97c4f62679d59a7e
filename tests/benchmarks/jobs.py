"""Runs one job in a process of its own, so that its time and its memory are its alone."""

import gc
import json
import subprocess
import sys
import time
from contextlib import redirect_stdout
from pathlib import Path
from typing import NamedTuple


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    answer: object


def measure(job, *arguments):
    return measure_together([(job, *arguments)])[0]


def measure_together(jobs):
    """Start them all at once, and wait for each."""
    commands = [[sys.executable, "-m", __name__, *map(str, job)] for job in jobs]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE) for command in commands]
    return [Cost(*json.loads(process.communicate()[0])) for process in processes]


def ingest(events, folder, ledger="main"):
    from nodeledger.cli.main import run

    with redirect_stdout(sys.stderr):
        if run(["ingest", events, "--data", folder, "--ledger", ledger]):
            raise RuntimeError("the workload was not accepted")


def _log(folder):
    from nodeledger.ledger.folder import FolderStore

    return FolderStore(Path(folder)).log("main")


def replay(folder):
    """Every record, with no snapshot. Gives the number of jobs that are running at the end."""
    from nodeledger.lifecycle.evolve import evolve
    from nodeledger.lifecycle.state import State

    state, log = State(), _log(folder)
    for record in log.records(0, log.head()):
        evolve(state, record)
    return sum(len(node.allocations) for node in state.nodes.values())


def decode(folder):
    """The seconds that msgspec alone takes over the records, once they are in memory."""
    from itertools import islice

    import msgspec

    from nodeledger.lifecycle.evolve import Stored

    decoder = msgspec.json.Decoder(Stored)
    lines, spent = _log(folder).lines(), 0.0
    while block := b"\n".join(islice(lines, 256)):
        start = time.perf_counter()
        decoder.decode_lines(block)
        spent += time.perf_counter() - start
    return spent


def peer_ingest(events, path):
    from tests.benchmarks import peer

    peer.ingest(Path(events), Path(path))


def peer_replay(path):
    from tests.benchmarks import peer

    return peer.replay(Path(path))


def _peak_megabytes():
    """Not `ru_maxrss`, which starts at the parent's peak."""
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


if __name__ == "__main__":
    # The command line's setting, which the peer gets too.
    gc.set_threshold(100_000, 20, 100)
    start, cpu_start = time.perf_counter(), time.process_time()
    answer = globals()[sys.argv[1]](*sys.argv[2:])
    spent = (time.perf_counter() - start, time.process_time() - cpu_start)
    print(json.dumps([*spent, _peak_megabytes(), answer]))
