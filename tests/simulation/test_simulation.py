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


def test_a_seed_replays_exactly_whatever_ran_before_it():
    alone, after_others = (simulate(start, 9, "--traces", "all").stdout for start in (6, 0))
    assert alone.count("Trace of seed") == 3 and after_others.endswith(alone)


@pytest.mark.parametrize(
    ("guard", "promise"),
    [
        ("final-refusal", "only_replies_teach"),
        ("delivered-reply", "only_replies_teach"),
        ("file-sync", "acknowledged_is_durable"),
        ("folder-sync", "acknowledged_is_durable"),
        ("store-sync", "acknowledged_is_durable"),
        ("look-after-swap", "outside_edits_count"),
        ("check-of-heads", "errors_have_a_cause"),
        ("replay", "lands_whole_and_once"),
    ],
)
def test_a_guard_that_is_switched_off_is_missed(guard, promise):
    """Any change to the system calls reshuffles the seeds, so the range is wide."""
    run = simulate(0, 100_000, "--without", guard, "--until", promise, "--traces", "none")
    assert f"breaks {promise}" in run.stdout, run.stdout + run.stderr
