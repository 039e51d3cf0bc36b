"""A prompt, a killed client and a killed server hold nobody up."""

import json

import pytest
from polling import until

from benchmarks.agents import cases
from benchmarks.agents.clients import CLAUDE_CODE, CODEX
from benchmarks.agents.lab import Lab


@pytest.fixture
def lab():
    with Lab(installed=[CLAUDE_CODE, CODEX]) as own:
        yield own


def leases(lab):
    return lab.rows("SELECT path FROM leases")


def pause_at(lab, client, event, answer=None):
    """Add a user's own hook, which holds the client at an event until the file `go` exists."""
    file = lab.home / client.hooks_file
    settings = json.loads(file.read_text())
    command = f"cd {lab.root}; touch paused; until [ -e go ]; do sleep 0.02; done"
    command += f"; echo '{json.dumps(answer)}'" if answer else ""
    hook = {"type": "command", "command": command, "timeout": 300_000}
    settings["hooks"][event].append({"hooks": [hook]})
    file.write_text(json.dumps(settings))


def test_an_open_prompt_holds_no_lease_and_nothing_is_lost_unnoticed(lab):
    file, other = lab.project / "plan", lab.start(CODEX)
    approval = {"hookEventName": "PermissionRequest", "decision": {"behavior": "allow"}}
    pause_at(lab, CLAUDE_CODE, "PermissionRequest", {"hookSpecificOutput": approval})
    asking = lab.start(CLAUDE_CODE, allow="Read")
    file.write_text(cases.OLD)
    asking.read(file)
    other.read(file)

    asking.role.send(CLAUDE_CODE.write(file, cases.STALE))
    until(lambda: (lab.root / "paused").exists() and not leases(lab), 120)
    assert file.read_text() == cases.OLD
    other.edit(file, "setting_2 = old", cases.BY_A)
    assert cases.BY_A in file.read_text()
    (lab.root / "go").touch()
    told = asking.role.wait()
    assert cases.BY_A in file.read_text() or '"recover": true' in told


def test_a_hook_approves_nothing(lab):
    file = lab.project / "plan"
    lab.start(CLAUDE_CODE, allow="Read").write(file, "not allowed\n")
    assert not file.exists() and not leases(lab)


def test_a_client_that_is_killed_with_a_lease_stalls_nobody_for_long(lab):
    client = CLAUDE_CODE
    file, other = lab.project / "plan", lab.start(client)
    file.write_text(cases.OLD)
    other.read(file)
    pause_at(lab, client, "PreToolUse")
    (lab.root / "go").touch()
    doomed = lab.start(client)
    doomed.read(file)
    (lab.root / "go").unlink()
    doomed.role.send(client.edit(file, "setting_9 = old", cases.BY_B))
    until(lambda: leases(lab), 120)
    doomed.kill_server()
    doomed.stop()
    (lab.root / "go").touch()

    # A hook gives up on a lease after ten seconds, and then refuses the edit.
    other.edit(file, "setting_2 = old", cases.BY_A)
    assert cases.BY_A in file.read_text()
