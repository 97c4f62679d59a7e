"""Runs the benchmarks and prints one Markdown table: `python -m tests.benchmarks [NAME...]`."""

import argparse
import gc
from importlib import import_module
from pathlib import Path

NAMES = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*"))


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks")
    parser.add_argument(
        "names", nargs="*", help=f"any of {', '.join(NAMES)}; all but years by default"
    )
    parser.add_argument("--scale", type=float, default=1.0, help="a fraction of the full size")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(NAMES):
        parser.error(f"no benchmark is named {', '.join(unknown)}")
    gc.set_threshold(100_000, 20, 100)  # as every command and the server do
    print("| Measure | nodeledger | Beside | Ratio | Target |\n|---|---|---|---|---|")
    for name in arguments.names or [name for name in NAMES if name != "years"]:
        for row in import_module(f"tests.benchmarks.bench_{name}").run(arguments.scale):
            ratio = "" if row.ratio is None else f"{row.ratio:.2f}"
            verdict = {None: "", True: ": met", False: ": **missed**"}[row.met]
            cells = (row.measure, row.ours, row.peer, ratio, row.target + verdict)
            print(f"| {' | '.join(cells)} |", flush=True)


main()
