"""The commands for people, `install` with its hooks, and the demo."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from commands_harness import Commands
from harness import CASGATE, Server
from hook_clients import ClaudeCode, Codex, Gemini

from casgate.server.hooks import relay


def test_a_person_can_look_repair_and_clear_up(local, folder, monkeypatch):
    monkeypatch.chdir(folder)
    command, file = Commands(), folder / "Docs" / "plan.md"
    first = local.put("Docs/plan.md", "one\n\ntwo\n\nthree\n")
    local.edit("Docs/plan.md", "one", "ONE", agent="ann")
    draft = local.write("Docs/plan.md", "one\n\ntwo\n\n\u4e09\n", first["version"])["draft"]
    assert draft in command("conflicts").out
    command.ok("resolve", draft)
    assert file.read_bytes().decode() == "ONE\n\ntwo\n\n\u4e09\n"
    assert [each["number"] for each in command.ok("log", r"docs\PLAN.md")["versions"]] == [3, 2, 1]
    assert "+ONE" in command("diff", r"Docs\plan.md", 1, 2).out
    command.ok("revert", "--by", "ann")
    assert file.read_bytes().decode() == "one\n\ntwo\n\n\u4e09\n"
    command.ok("restore", r"Docs\plan.md", 1)
    assert command("show", r"Docs\plan.md", 1).raw == file.read_bytes()
    for words in (["stats"], ["token", "list"], ["forget", "Docs", "--yes"], ["verify"]):
        command.ok(*words)
    assert command("show", r"Docs\plan.md", 2).code


def test_the_demo_loses_nothing_behind_the_gate():
    ran = subprocess.run([*CASGATE, "demo", "--agents", "2", "--json"], capture_output=True)
    assert ran.returncode == 0, ran
    landed = {each["scenario"]: each["landed"] for each in json.loads(ran.stdout)["scenarios"]}
    assert landed.pop("no_gate") == 1 and set(landed.values()) == {2}


class RelayedGemini(Gemini):
    """Runs the relay itself, since Wine has no PowerShell to run the hook's command line."""

    def send(self, hook, event):
        assert relay.__file__ in hook["command"]
        words = [sys.executable, "-I", "-S", relay.__file__]
        sent = json.dumps(event).encode()
        return subprocess.run(words, input=sent, capture_output=True, check=True).stdout


@pytest.fixture
def home(tmp_path, monkeypatch):
    for name in ("HOME", "USERPROFILE", "APPDATA"):
        monkeypatch.setenv(name, str(tmp_path))
    return tmp_path


def test_an_installed_server_guards_each_clients_own_tools(home, folder, monkeypatch, request):
    monkeypatch.chdir(folder)
    command = Commands()
    for client in ("claude-code", "codex", "gemini", "claude-desktop"):
        command.ok("install", client, folder)
    settings = json.loads((home / ".gemini" / "settings.json").read_bytes())
    entry = settings["mcpServers"]["casgate"]
    assert "BeforeTool" in settings["hooks"] and Path(entry["command"]).is_file()
    serve = entry["args"].index("serve")
    start = [entry["command"], *entry["args"][:serve]]
    server = Server(*entry["args"][serve + 1 :], command=start, name=Gemini.client_name)
    request.addfinalizer(server.close)
    server.tools()

    ann = ClaudeCode(server, folder)
    for kind in (ClaudeCode, Codex, RelayedGemini):
        name, bob = f"{kind.__name__}.txt", kind(server, folder)
        (folder / name).write_bytes(b"one\r\ntwo\r\n")
        ann.read(name)
        assert ann.edit(name, "one", "ONE").refusal is None
        assert "Nothing was written" in bob.write(name, "one\nTWO\n").refusal
        assert b"ONE" in (folder / name).read_bytes()
        assert command.ok("log", name)["versions"][0]["agent"].startswith("claude-code/")

    command.ok("uninstall", "gemini")
    assert "casgate" not in (home / ".gemini" / "settings.json").read_text()
