"""A hook stops no agent because casgate is broken or absent, and reaches nobody else."""

import os
import socket
import stat
import subprocess
import sys
import threading
from contextlib import closing

import pytest
from hook_clients import ClaudeCode, Codex
from http_harness import HttpServer
from polling import until

from casgate.server.hooks import relay
from casgate.server.hooks.listener import Listener
from casgate.server.hooks.settings import CLIENTS, entries, is_ours
from casgate.tools.tool import Reply

BASE = {"casgate": "claude-code", "session_id": "s", "cwd": "/", "hook_event_name": "PreToolUse"}


def answer_to(server, arguments):
    reply = server.reply(server.request("tools/call", {"name": "hook", "arguments": arguments}))
    assert not reply["result"].get("isError")
    return reply["result"]["content"][0]["text"]


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"casgate": ["codex"]},
        BASE | {"tool_name": "Write", "tool_input": "{not json"},
        BASE | {"tool_name": "Write", "tool_input": {"file_path": "a\0b", "content": 5}},
        BASE | {"tool_name": "Bash", "tool_input": {"command": "cat 'a\0b' > \0"}},
        BASE | {"hook_event_name": "SomethingNew", "tool_name": "Unknown"},
    ],
)
def test_an_event_that_makes_no_sense_gets_an_empty_answer(tools, arguments):
    assert answer_to(tools, arguments) == ""
    # A command that is left running would make later tests' saves unsure.
    answer_to(tools, BASE | {"hook_event_name": "PostToolBatch"})


def test_the_tool_is_not_listed(tools):
    assert "hook" not in [each["name"] for each in tools.tools()]


def test_the_tool_is_not_offered_over_http(store, folder):
    with HttpServer(store, folder) as server:
        assert "There is no tool 'hook'" in server.client().call("hook", **BASE).text


def test_a_path_that_is_not_served_is_left_alone(servers, tmp_path):
    (tmp_path / "f").write_text("unread\n")
    step = Codex(servers[Codex], tmp_path).write("f", "new\n")
    assert (step.refusal, step.told) == (None, "")


@pytest.mark.posix
def test_a_store_that_cannot_be_written_stops_nobody(serve, folder, store):
    agent = ClaudeCode(serve(), folder)
    agent.write("f", "one\n")
    store.parent.rename(store.parent.with_name("away"))
    store.parent.write_text("in the way")
    assert not agent.write("f", "two\n").refusal and not agent.shell("echo 3 > f").refusal


def test_every_entry_is_known_as_ours():
    groups = [group for client in CLIENTS for each in entries(client).values() for group in each]
    assert all(is_ours(hook) for group in groups for hook in group["hooks"])
    assert not is_ours({"type": "mcp_tool", "server": "other", "tool": "hook", "input": {}})


@pytest.mark.posix
def test_geminis_command_succeeds_once_casgate_is_gone(tmp_path):
    (group,) = entries("gemini", python=str(tmp_path / "no python"))["BeforeTool"]
    done = subprocess.run(["bash", "-c", group["hooks"][0]["command"]], capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


@pytest.fixture(params=["", "long" * 30], ids=["socket", "port"])
def home(request, tmp_path_factory, monkeypatch):
    """A home with a long path gets a loopback port, as Windows always does."""
    (path := tmp_path_factory.mktemp("h") / request.param).mkdir(exist_ok=True)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(path))
    return path


def shout(payload):
    return Reply({}, payload.decode().upper())


def relayed(folder, payload):
    command = [sys.executable, "-I", "-S", relay.__file__]
    done = subprocess.run(command, input=payload, cwd=folder, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    return done.stdout


def test_the_relay_finds_the_server_of_its_folder(home, folder, tmp_path):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    assert relayed(folder, b"no server") == b""
    with closing(Listener([str(folder)], shout)):
        assert relayed(folder, b"a" * 3_000_000) == b"A" * 3_000_000
        assert relayed(elsewhere, b"a") == b""
    assert list((home / ".casgate/relay").iterdir()) == []


@pytest.mark.posix
def test_each_end_of_the_relay_proves_that_it_can_read_the_card(home, folder):
    heard = []
    with closing(
        Listener([str(folder)], lambda payload: heard.append(payload) or shout(b"answer"))
    ):
        (card,) = (home / ".casgate/relay").glob("*.card")
        if os.name == "posix":
            assert [stat.S_IMODE(p.stat().st_mode) for p in (card, card.parent)] == [0o600, 0o700]
        lines = card.read_bytes().split(b"\n")
        for secret in (1, 2):
            card.write_bytes(b"\n".join([*lines[:secret], b"0" * 32, *lines[secret + 1 :]]))
            assert relayed(folder, b"text") == b""
    assert b"text" not in heard


def test_a_killed_servers_card_is_passed_over_and_removed(home, folder):
    with socket.create_server(("127.0.0.1", 0)) as gone:
        port = gone.getsockname()[1]
    with closing(Listener([str(folder)], shout)):
        (card := home / ".casgate/relay/0.card").write_text(f"{port}\na\nb\n0\n{folder}")
        assert relayed(folder, b"a") == b"A"
        Listener([str(folder)], shout).close()
        assert not card.exists() and relayed(folder, b"a") == b"A"


@pytest.mark.posix
@pytest.mark.parametrize("home", ["socket"], indirect=True)
def test_an_answer_that_the_relay_no_longer_waits_for_teaches_nothing(home, folder, monkeypatch):
    gone, learnt, threads = threading.Event(), [], []

    def answer(payload):
        threads.append(threading.current_thread())
        assert gone.wait(60)
        return Reply({}, "answer", learn=lambda: learnt.append(payload))

    with closing(Listener([str(folder)], answer)):
        (card,) = (home / ".casgate/relay").glob("*.card")
        monkeypatch.setattr(relay, "_SECONDS", 1)
        with pytest.raises(TimeoutError):
            relay._ask(card.read_text().split("\n"), b"late")
        gone.set()
        until(lambda: threads)
        threads[0].join()
        assert relayed(folder, b"in time") == b"answer"
    assert learnt == [b"in time"]
