"""Runs seeds: python -m tests.simulation 17 --trace, or python -m tests.simulation 0-999."""

import argparse
import sys
from collections import Counter

from tests.simulation.bugs import BUGS
from tests.simulation.running import simulate
from tests.simulation.world import STORM_SECONDS


def seeds(text):
    first, _, last = text.partition("-")
    return range(int(first), int(last or first) + 1)


def main():
    parser = argparse.ArgumentParser("python -m tests.simulation", description=__doc__)
    parser.add_argument("seeds", type=seeds, help="a seed, or a range of them such as 0-999")
    parser.add_argument("--storm", type=int, default=STORM_SECONDS, help="seconds of faults")
    parser.add_argument("--trace", action="store_true", help="print each fault as it struck")
    parser.add_argument("--bug", choices=BUGS, metavar="NAME", help="plant one from bugs.py")
    options, met, failed = parser.parse_args(), Counter(), 0
    for seed in options.seeds:
        verdict = simulate(seed, options.storm, BUGS.get(options.bug))
        print(*(verdict.trace if options.trace else ()), verdict, sep="\n", flush=True)
        met, failed = met + verdict.met, failed + bool(verdict.broken)
    print("Met:", ", ".join(f"{name} {count}" for name, count in sorted(met.items())))
    print(f"{failed} of {len(options.seeds)} failed.")
    return 1 if failed else 0


sys.exit(main())
