"""Gives real clients a new home folder, a project and a scripted model, and nothing else."""

import json
import os
import signal
import socket
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing, suppress
from pathlib import Path

from .clients import EVERY_CLIENT
from .model import Model

_CODEX_CONFIG = """model_provider = "scripted"
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
otel = {{exporter = "none", metrics_exporter = "none"}}
features.plugins = false
features.apps = false
[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"
env_key = "SCRIPTED_KEY"
wire_api = "responses"
"""
_GEMINI_SETTINGS = {
    "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
    "privacy": {"usageStatisticsEnabled": False},
    "telemetry": {"enabled": False},
    "security": {"auth": {"selectedType": "gemini-api-key"}},
    # A script repeats itself, and there is no model to ask whether that is a loop.
    "model": {"disableLoopDetection": True},
}


def is_isolated():
    interfaces = [name for _, name in socket.if_nameindex()]
    return "CASGATE_CLIENTS" in os.environ and interfaces == ["lo"]


class Agent:
    """Is one context in a real client. `agent.read(path)` and the like return what it was told."""

    def __init__(self, lab, client, role, process):
        self.lab, self.client, self.role, self.process = lab, client, role, process

    def __getattr__(self, tool):
        make = getattr(self.client, tool)
        return lambda *words, **named: self.call(make(*words, **named))

    def call(self, *calls):
        self.role.send(*calls)
        return self.role.wait()

    def subagents(self, count):
        """Start subagents side by side."""
        roles = [self.lab.model.role() for _ in range(count)]
        self.role.send(*map(self.client.spawn, roles))
        return [Agent(self.lab, self.client, role, self.process) for role in roles]

    def kill_server(self, number=signal.SIGKILL):
        """Signal the casgate server among the descendants of this agent's client."""
        pending = [str(self.process.pid)]
        for pid in pending:
            # Short-lived processes and threads end while this looks at them.
            with suppress(OSError):
                if b"casgate\0serve" in Path(f"/proc/{pid}/cmdline").read_bytes():
                    return os.kill(int(pid), number)
                for task in Path(f"/proc/{pid}/task").iterdir():
                    with suppress(OSError):
                        pending += (task / "children").read_text().split()
        raise LookupError("The client has no server.")

    def stop(self):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()


class Lab:
    def __init__(self, *, casgate=True, installed=EVERY_CLIENT):
        """With `casgate`, each of these has had the real `casgate install`, with no options."""
        if not is_isolated():
            raise RuntimeError("Start this through .ci/agents, which cuts the network off.")
        self._scratch = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self.root = Path(self._scratch.name).resolve()
        self.home, self.project, temporary = (self.root / n for n in ("home", "project", "tmp"))
        for folder in (self.home / ".codex", self.home / ".gemini", self.project, temporary):
            folder.mkdir(parents=True)
        self.model, self.agents = Model(), []
        (self.home / ".codex/config.toml").write_text(_CODEX_CONFIG.format(url=self.model.url))
        (self.home / ".gemini/settings.json").write_text(json.dumps(_GEMINI_SETTINGS))
        (self.home / ".gitconfig").write_text("[user]\nname = Test\nemail = test@example.invalid\n")
        (self.home / ".pi/agent").mkdir(parents=True)
        for_pi = {"providers": {"anthropic": {"baseUrl": self.model.url}}}
        (self.home / ".pi/agent/models.json").write_text(json.dumps(for_pi))
        provider = {"options": {"baseURL": f"{self.model.url}/v1", "apiKey": "dummy"}}
        for_opencode = {"provider": dict.fromkeys(("anthropic", "openai"), provider)}
        # Its own snapshots take most of a second for each step in a large repository.
        for_opencode |= {"autoupdate": False, "share": "disabled", "snapshot": False}
        self._env = {
            "PATH": f"{os.environ['PATH']}:{Path(os.environ['CASGATE_NODE']).parent}",
            "HOME": str(self.home),
            "LANG": "C.UTF-8",
            "SHELL": "/bin/bash",
            "TMPDIR": str(temporary),
            "CLAUDE_CODE_TMPDIR": str(temporary),
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_TELEMETRY": "1",
            "DISABLE_AUTOUPDATER": "1",
            "DO_NOT_TRACK": "1",
            "PI_OFFLINE": "1",
            "OPENCODE_DISABLE_MODELS_FETCH": "1",
            "OPENCODE_CONFIG_CONTENT": json.dumps(for_opencode),
            "npm_config_offline": "true",
            "ANTHROPIC_BASE_URL": self.model.url,
            "GOOGLE_GEMINI_BASE_URL": self.model.url,
            **dict.fromkeys(("ANTHROPIC_API_KEY", "GEMINI_API_KEY", "SCRIPTED_KEY"), "dummy"),
        }
        self.run("git", "init", "-q")
        for client in installed if casgate else ():
            self.casgate("install", client.name)

    def run(self, *command):
        done = subprocess.run(
            command, cwd=self.project, env=self._env, capture_output=True, text=True, check=False
        )
        if done.returncode:
            raise RuntimeError(f"{command} failed: {done.stdout}{done.stderr}")
        return done.stdout

    def casgate(self, *words):
        return self.run(Path(sys.executable).with_name("casgate"), *map(str, words))

    def rows(self, query):
        with closing(sqlite3.connect(self.home / ".casgate/versions.db", timeout=30)) as store:
            return store.execute(query).fetchall()

    def start(self, client, **options):
        """Start a conversation, and wait until it asks the model for its first step."""
        return self.launch(client, client.command(**options), 1)[0]

    def launch(self, client, command, count):
        """Run a program that starts a conversation for each prompt among its last arguments."""
        roles = [self.model.role() for _ in range(count)]
        with open(self.root / f"{roles[0].name}.log", "wb") as log:
            process = subprocess.Popen(
                [*map(str, command), *(role.prompt for role in roles)],
                cwd=self.project,
                env=self._env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.agents += (agents := [Agent(self, client, role, process) for role in roles])
        for role in roles:
            role.wait()
        return agents

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for agent in self.agents:
            agent.stop()
        self.model.close()
        self._scratch.cleanup()
