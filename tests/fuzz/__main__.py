"""Fuzzes one target with atheris: python -m tests.fuzz filters FOLDER --seconds 60.

The corpus grows in FOLDER/corpus, and a later run goes on from it. Each distinct failure leaves
its input and its traceback in FOLDER/finds. Give one of those inputs as FOLDER to run it alone.
"""

import argparse
import os
import random
import sys
import time
import traceback
from pathlib import Path
from zlib import crc32

import atheris

from tests.fuzz.harness import TARGETS, HangError, cpu_limit, target_named, try_input
from tests.fuzz.mutating import Mutator

_HANG_SECONDS = 10  # Instrumented code is several times slower.
_MAX_BYTES = 8192  # Longer inputs cost more time than they find.
_MAX_MEMORY_MB = 1500


class Campaign:
    """It goes on past a failure, so that one run finds all that it can."""

    def __init__(self, target, folder, seconds):
        self._target, self._corpus, self._finds = target, folder / "corpus", folder / "finds"
        self._mutator = Mutator(samples := target.samples())
        self._seconds, self._runs, self._places = seconds, 0, set()
        for path in self._corpus, self._finds:
            path.mkdir(parents=True, exist_ok=True)
        for number, sample in enumerate(samples):
            (self._corpus / f"sample-{number}").write_bytes(sample)
            try_input(target, sample)  # Slow imports happen here, off the clock.

    def run(self, seed):
        self._end = time.process_time() + self._seconds
        limits = (f"-max_len={_MAX_BYTES}", f"-rss_limit_mb={_MAX_MEMORY_MB}", "-timeout=600")
        options = (f"-artifact_prefix={self._finds}/", f"-seed={seed}", "-len_control=0")
        arguments = [sys.argv[0], str(self._corpus), *limits, *options]
        atheris.Setup(arguments, self._try, custom_mutator=self._mutate)
        atheris.Fuzz()

    def _mutate(self, data, max_size, seed):
        rng = random.Random(seed)
        if rng.random() < 0.35:
            return atheris.Mutate(data, max_size)
        return self._mutator.mutate(data, rng)[:max_size]

    def _try(self, data):
        self._runs += 1
        try:
            with cpu_limit(_HANG_SECONDS):
                try_input(self._target, data)
        except (Exception, HangError) as error:
            self._keep(data, error)
        # libFuzzer counts wall time, which says little on a busy machine. It has no way to stop.
        if time.process_time() > self._end:
            print(f"{self._runs:,} inputs, {len(self._places)} distinct failures.", flush=True)
            os._exit(1 if self._places else 0)

    def _keep(self, data, error):
        frames = traceback.extract_tb(error.__traceback__)
        last = next(f for f in reversed(frames) if "site-packages" not in f.filename)
        place = f"{type(error).__name__}-{Path(last.filename).stem}-{last.lineno}"
        if place not in self._places:
            self._places.add(place)
            (path := self._finds / f"{place}-{crc32(data):08x}").write_bytes(data)
            story = "".join(traceback.format_exception(error))
            path.with_suffix(".txt").write_text(story, errors="backslashreplace")
            print(f"Found {path}", flush=True)


def main():
    parser = argparse.ArgumentParser("python -m tests.fuzz", description=__doc__)
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seconds", type=float, default=60, help="of CPU time")
    parser.add_argument("--seed", type=int, default=0, help="libFuzzer's; 0 draws a new one")
    options = parser.parse_args()
    if options.folder.is_file():
        try_input(target_named(options.target), options.folder.read_bytes())
        return
    # This stays in force, since the product imports much only when it is needed.
    with atheris.instrument_imports(include=["nodeledger", "nodeledger_events"]):
        Campaign(target_named(options.target), options.folder, options.seconds).run(options.seed)


main()
