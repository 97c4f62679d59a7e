"""What a test needs from outside the project. Without it the test skips, but in CI it fails."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SAMPLES = Path(os.environ.get("NODELEDGER_SAMPLES", ROOT.parent / "shared" / "data"))


def missing(what):
    if os.environ.get("CI"):
        pytest.fail(f"Nothing may skip in CI: {what}")
    pytest.skip(what)


def shared_data(name):
    """The path of a sample of real output. These are other people's, so they are read in place."""
    path = SAMPLES / name
    if not path.exists():
        missing(f"the sample {name} is absent; set NODELEDGER_SAMPLES to the folder of samples")
    return path
