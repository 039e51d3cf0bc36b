"""What one `casgate install` gives the real clients."""

import json

import pytest

from benchmarks.agents.clients import CLIENTS

every_client = pytest.mark.parametrize("client", CLIENTS, ids=lambda client: client.name)


@every_client
def test_the_first_step_has_the_tools_and_shares_the_name_of_the_hooks(lab, place, client):
    agent = lab.start(client)
    (place / "spec.md").write_text("one\n")
    assert "one" in str(agent.casgate("read_file", path=str(place / "spec.md")))
    (place / "spec.md").write_text("two\n")
    assert "spec.md changed by outside" in str(agent.write(place / "new.md", "x\n"))
    [report] = json.loads(lab.casgate("doctor", client.name, "--json"))["clients"]
    assert report["starts"] and report["hooks_last_ran"]


@every_client
def test_a_subagents_calls_and_hooks_share_a_memory_of_their_own(lab, place, client):
    parent, spec = lab.start(client), place / "spec.md"
    spec.write_text("one\n")
    [helper] = parent.subagents(1)
    assert "one" in str(helper.casgate("read_file", path=str(spec)))
    spec.write_text("two\n")
    assert "spec.md changed by outside" in str(helper.write(place / "new.md", "x\n"))
    [version] = json.loads(lab.casgate("log", place / "new.md", "--json"))["versions"]
    assert version["agent"].startswith(client.agent) and "." in version["agent"]


@every_client
def test_a_client_that_starts_in_the_home_folder_works_unguarded(lab, client, monkeypatch):
    monkeypatch.setattr(lab, "project", lab.home)
    lab.run("git", "init", "-q")  # Codex wants a repository.
    file = lab.home / f"{client.name}.txt"
    told = str(lab.start(client).write(file, "x\n"))
    assert file.read_text() == "x\n" and "hook" not in told.lower()
