"""Runs the command line, in this process or as a process of its own."""

import io
import json
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple
from unittest.mock import patch

from nodeledger.cli.main import run


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


class Cli:
    """`store` are options that every command gets, such as `--kafka HOST:PORT`."""

    def __init__(self, data, *store):
        self.data = data
        self.store = ["--data", str(data), *store]

    def __call__(self, *arguments, stdin=b""):
        out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", newline="") for _ in range(2))
        given = io.TextIOWrapper(io.BufferedReader(io.BytesIO(stdin)), "utf-8")
        with redirect_stdout(out), redirect_stderr(err), patch.object(sys, "stdin", given):
            status = run([*map(str, arguments), *self.store])
        return Ran(status, _text(out), _text(err))

    def ok(self, *arguments, **options):
        ran = self(*arguments, **options)
        assert ran.status == 0, ran.err
        return ran

    def json(self, *arguments, **options):
        return self.ok(*arguments, "-o", "json", **options).json

    def argv(self, *arguments):
        return [sys.executable, "-m", "nodeledger", *map(str, arguments), *self.store]

    def start(self, *arguments, **options):
        return subprocess.Popen(self.argv(*arguments), **options)


def _text(stream):
    stream.flush()
    return stream.buffer.getvalue().decode()
