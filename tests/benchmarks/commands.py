"""Whole commands, of this source or the first release's, with their CPU-seconds and memory."""

import json
import os
import shutil
import subprocess
import sys
from typing import NamedTuple

from tests.support.needs import ROOT

FIRST_RELEASE = "39f0889"
METER = ROOT / "tests/benchmarks/metering.py"


class Spent(NamedTuple):
    seconds: float
    megabytes: float
    wall_seconds: float

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.megabytes:,.0f} MB"


def command(folder, *arguments, source=ROOT):
    argv = [sys.executable, "-m", "nodeledger", *map(str, arguments), "--data", folder]
    env = os.environ | {"PYTHONPATH": f"{source}/services:{source}/events"}
    done = subprocess.run([sys.executable, METER, *argv], env=env, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{argv} failed: {done.stderr[-1000:]}")
    return Spent(*json.loads(done.stdout))


def first_release(scratch):
    """A folder with its source."""
    archive = subprocess.check_output(["git", "archive", FIRST_RELEASE], cwd=ROOT)
    (scratch / "old.tar").write_bytes(archive)
    shutil.unpack_archive(scratch / "old.tar", scratch / "old")
    return scratch / "old"
