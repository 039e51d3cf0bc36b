"""Plays calls with a real client, or with a stand-in that sends the same events far more cheaply.

A player's `call` returns what the model was told.
"""

import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from .clients import CODEX
from .lab import Lab


class RealStage:
    def __init__(self, stack):
        self._lab = stack.enter_context(Lab())
        self.project, self.run = self._lab.project, self._lab.run
        self.store = self._lab.home / ".casgate/versions.db"

    def start(self, client):
        return _Real(self._lab.start(client, **_options(client)))


def _options(client):
    """Codex's sandbox would not let it commit."""
    return {"sandbox": "danger-full-access"} if client is CODEX else {}


class _Real:
    def __init__(self, agent):
        self._agent = agent

    def call(self, tool, *words):
        return getattr(self._agent, tool)(*words)

    @contextmanager
    def subagent(self):
        (helper,) = self._agent.subagents(1)
        yield _Real(helper)
        helper.role.send(*helper.client.ending)

    def resume(self):
        agent = self._agent
        agent.role.send()
        agent.process.wait(60)
        self._agent = agent.lab.start(agent.client, resume=True, **_options(agent.client))

    def last_told(self):
        return self._agent.role.wait()


class StandInStage:
    def __init__(self, stack):
        sys.path.append(str(Path(__file__).parents[2] / "tests/support"))
        self._stack = stack
        home = Path(stack.enter_context(tempfile.TemporaryDirectory())).resolve()
        self.project, self.store = home / "project", home / ".casgate/versions.db"
        self._env = os.environ | {"HOME": str(home), "CASGATE_STORE": str(self.store)}
        self.project.mkdir()
        self.run("git", "init", "-q")

    def run(self, *command):
        subprocess.run(command, cwd=self.project, check=True, capture_output=True)

    def start(self, client):
        import hook_clients

        kind = getattr(hook_clients, type(client).__name__)
        return _StandIn(self, kind(self.serve(kind), self.project))

    def serve(self, kind):
        from harness import Server

        server = Server(self.project, env=self._env, name=kind.client_name, fresh=True)
        self._stack.callback(server.close)
        server.env = self._env
        server.tools()
        return server


class _StandIn:
    def __init__(self, stage, client):
        self._stage, self._client, self._told = stage, client, ""

    def call(self, tool, *words):
        step = getattr(self._client, "read" if tool == "page" else tool)(*words)
        return step.refusal or step.told

    @contextmanager
    def subagent(self):
        with self._client.delegating() as (helper, step):
            yield _StandIn(self._stage, helper)
        self._told = step.told

    def resume(self):
        self._client.server.close()
        self._client.server = self._stage.serve(type(self._client))

    def last_told(self):
        return self._told


@contextmanager
def staged(kind):
    with ExitStack() as stack:
        yield kind(stack)
