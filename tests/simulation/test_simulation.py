"""The promises hold for a few hundred seeds, and each guard that is taken out is missed."""

import subprocess
import sys

import pytest
from harness import REPOSITORY

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="The seam wraps Linux's calls.")


def simulate(start, stop, *options):
    """The seam replaces parts of the standard library, so it gets a process of its own."""
    command = [sys.executable, "-m", "tests.simulation", str(start), str(stop), *options]
    return subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True, check=False)


def test_no_seed_breaks_a_promise():
    run = simulate(0, 200)
    assert run.returncode == 0 and "0 of 200 seeds failed" in run.stderr, run.stdout + run.stderr
