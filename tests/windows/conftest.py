"""Shares one folder, store and server, since a process can take a minute to start under Wine."""

import uuid

import pytest
from harness import Server


@pytest.fixture(scope="session")
def top(tmp_path_factory):
    path = tmp_path_factory.mktemp("windows").resolve()
    (path / "work").mkdir()
    return path


@pytest.fixture(scope="session")
def servers(top):
    started = [
        Server(top / "work", "--store", top / "store.db", "--exclude", "private/", name=name)
        for name in ("ann", "bob")
    ]
    yield started
    for server in started:
        server.close()


@pytest.fixture
def server(servers):
    return servers[0]


@pytest.fixture
def place(top):
    """A new folder in the served one."""
    path = top / "work" / uuid.uuid4().hex[:8]
    path.mkdir()
    return path
