import os
import subprocess
import sys
from collections import Counter

import pytest

from tests.simulation.bugs import BUGS
from tests.simulation.history import ViolationError
from tests.simulation.running import CHECKERS, simulate
from tests.support.needs import ROOT
from tests.support.soak import scaled

BATCH = 40
QUICK_SEEDS = 80
LONG_BATCH = 5

# Every batch of seeds must meet each of these, or its passing would say little.
FAULTS = {
    *("crash", "pause", "outage", "rebalance", "clock jump", "expiry", "held inbox"),
    *("lost request", "late request", "lost answer", "unknown commit", "torn transaction"),
    *("fenced writer", "transaction timeout", "lost replica", "power cut", "slow reader"),
    "lost offsets",
}
OUTCOMES = {
    *("accepted", "duplicate", "conflict", "invalid_event", "illegal_transition", "tombstone"),
    *("nodeledger.node.lost", "nodeledger.node.decommissioned", "nodeledger.cores.unreserved"),
    *("read", "list", "change", "bookmark", "backdated", "objection"),
}


def run_batch(first, count=BATCH, **options):
    met = Counter()
    for seed in range(first, first + count):
        verdict = simulate(seed, **options)
        assert not verdict.broken, str(verdict)
        met += verdict.met
    return met


@pytest.mark.parametrize("first", range(0, QUICK_SEEDS, BATCH))
def test_every_promise_holds(first):
    assert (FAULTS | OUTCOMES) - run_batch(first).keys() == set()


@pytest.mark.soak
@pytest.mark.parametrize("first", range(QUICK_SEEDS, QUICK_SEEDS + scaled(800), BATCH))
def test_every_promise_holds_for_more_seeds(first):
    assert run_batch(first)["record"] > 50 * BATCH


@pytest.mark.soak
@pytest.mark.parametrize("first", range(10_000, 10_000 + scaled(20), LONG_BATCH))
def test_every_promise_holds_through_long_storms(first):
    assert run_batch(first, LONG_BATCH, storm_seconds=200)["record"] > 300 * LONG_BATCH


@pytest.mark.parametrize("name", BUGS)
def test_a_planted_bug_is_caught(name):
    bug = BUGS[name]
    raised = (simulate(seed, bug=bug).broken.get(bug.checker) for seed in range(60))
    assert any(isinstance(error, ViolationError) for error in raised)


def test_every_checker_has_a_planted_bug():
    assert {bug.checker for bug in BUGS.values()} == CHECKERS.keys()


def test_a_seed_runs_alike_in_every_process_and_under_every_hash_seed():
    here = [str(simulate(seed)) for seed in range(6)]
    assert len({line.split()[-1] for line in here}) == 6
    for hash_seed in "1", "2":
        assert replayed("0-5", PYTHONHASHSEED=hash_seed).stdout.splitlines()[:6] == here


def test_a_failure_names_the_command_that_reproduces_it():
    name = "a_batch_is_sent_backwards"
    verdicts = (simulate(seed, bug=BUGS[name]) for seed in range(20))
    verdict = next(verdict for verdict in verdicts if verdict.broken)
    arguments = str(verdict).rpartition("python -m tests.simulation")[2].split()
    again = replayed(*arguments, "--bug", name)
    assert again.returncode == 1
    assert str(verdict) in again.stdout


def replayed(*arguments, **variables):
    command = [sys.executable, "-m", "tests.simulation", *arguments]
    environment = os.environ | variables
    return subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
