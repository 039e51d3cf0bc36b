import os
from functools import partial

import pytest
from harness import Server
from hook_clients import ClaudeCode, Codex, Gemini


@pytest.fixture(scope="package")
def project(tmp_path_factory):
    path = tmp_path_factory.mktemp("hooks").resolve() / "project"
    path.mkdir()
    return path


@pytest.fixture(scope="package")
def servers(project):
    """Runs one server for each client, all on one project and one store."""
    home = str(project.parent)
    env = os.environ | {"HOME": home, "USERPROFILE": home, "CASGATE_STORE": f"{home}/store/db"}
    kinds = (ClaudeCode, Codex, Gemini)
    serve = partial(Server, project, "--results", "both", env=env)
    started = {kind: serve(name=kind.client_name) for kind in kinds}
    for server in started.values():
        server.env = env
        server.tools()
    yield started
    for server in started.values():
        server.close()


@pytest.fixture
def place(project, tmp_path):
    (path := project / tmp_path.name).mkdir()
    return path


@pytest.fixture
def start(servers, place):
    """Starts a conversation of a client, in the test's own folder."""
    return lambda kind: kind(servers[kind], place)


@pytest.fixture
def claude(start):
    return start(ClaudeCode)


@pytest.fixture
def codex(start):
    return start(Codex)


@pytest.fixture
def tools(servers):
    """Gives casgate's own tools on the project."""
    return servers[Codex]
