"""These tests drive the real coding agents, so only `.ci/agents` runs them."""

import os

import pytest

if "CASGATE_CLIENTS" not in os.environ:
    collect_ignore_glob = ["test_*.py"]


@pytest.fixture(scope="session")
def shared_lab():
    from benchmarks.agents.lab import Lab

    with Lab() as lab:
        yield lab


@pytest.fixture
def lab(shared_lab):
    """Gives one installation for all tests, and ends the conversations that a test starts."""
    yield shared_lab
    while shared_lab.agents:
        shared_lab.agents.pop().stop()


@pytest.fixture
def place(lab, tmp_path):
    """Gives the test a folder of its own in the project."""
    path = lab.project / tmp_path.name
    path.mkdir()
    return path
