"""What is particular to the plugins of OpenCode and pi, and to the Claude Agent SDK."""

import json
import os
import signal
import sys
from operator import attrgetter
from pathlib import Path

import pytest

from benchmarks.agents import cases
from benchmarks.agents.clients import CLAUDE_CODE, OPENCODE, PI, WITH_PLUGINS
from benchmarks.agents.lab import Lab

EXAMPLE = Path(__file__).parents[2] / "examples" / "with_claude_agent_sdk.py"


@pytest.mark.parametrize("client", WITH_PLUGINS, ids=attrgetter("name"))
def test_everything_passes_when_casgate_is_broken_stopped_or_removed(client):
    with Lab(installed=[client]) as lab:
        agent, file, relay = lab.start(client), lab.project / "plan", lab.home / ".casgate/relay"

        def is_unguarded():
            file.write_text("unread\n")
            told = agent.write(file, "written\n") + agent.shell(f"echo more >> {file}")
            return file.read_text() == "written\nmore\n" and "casgate" not in told

        assert not is_unguarded()
        (card,) = relay.glob("*.card")
        good = card.read_text()
        card.write_text("damaged")
        assert is_unguarded()
        card.write_text(good.replace(good.split("\n")[2], "another secret"))
        assert is_unguarded()
        card.write_text(good)
        assert not is_unguarded()
        if client is PI:  # The relay is the same in both, and this takes 20 seconds.
            agent.kill_server(signal.SIGSTOP)
            assert is_unguarded()
        agent.kill_server()
        assert is_unguarded()
        relay.parent.rename(lab.root / "removed")
        assert is_unguarded()


def test_opencodes_patches_and_working_folder_are_followed(lab, place):
    agent, file = lab.start(OPENCODE, model="openai/gpt-5"), place / "plan"
    file.write_text(cases.OLD)
    agent.read(file)
    file.write_text(cases.BY_A)
    assert "casgate: conflict" in agent.shell("echo x > plan", workdir=place.name)
    assert "Nothing was written" in agent.patch(f"*** Add File: {place.name}/plan\n+x\n")
    agent.read(file)
    agent.patch(f"*** Update File: {file}\n@@\n-{cases.BY_A}\n+x\n")
    assert file.read_text() == "x\n"


def test_an_edit_that_fails_in_opencode_gives_up_its_lease(lab, place):
    agent, file = lab.start(OPENCODE), place / "plan"
    agent.write(file, cases.OLD)
    assert "casgate:" not in agent.edit(file, "no such words", "x")
    agent.shell("true")
    # A lease that has only expired stays in the table until the next one ends.
    assert lab.rows("SELECT * FROM leases WHERE kind = 'edit'") == []


def test_a_path_is_resolved_as_pi_resolves_it(lab, place):
    agent, file = lab.start(PI), place / "it\u2019s a plan"
    file.write_text(cases.OLD)
    assert "setting_2" in agent.read(place / "it's a plan")
    file.write_text(changed := cases.OLD.replace("setting_2 = old", "setting_2 = older"))
    assert "casgate: conflict" in agent.edit(place / "it's a plan", "setting_2 = old", "x")
    for name in (file.as_uri(), f"~/{os.path.relpath(file, lab.home)}"):
        assert "Nothing was written" in agent.write(name, cases.STALE)
    assert file.read_text() == changed


def test_the_example_guards_two_agents_of_the_sdk():
    with Lab(casgate=False) as lab:
        sdk = Path(os.environ["CASGATE_CLIENTS"], "sdk")
        command = ["env", f"PYTHONPATH={sdk}", sys.executable, EXAMPLE, lab.project]
        a, b = lab.launch(CLAUDE_CODE, command, 2)
        assert cases.losses(a, b, lab.project) == {}
        assert cases.racing_edits(a, b, lab.project / "raced", 20) == []
        assert "setting_2" in a.casgate("read_file", path="whole_write")
        for agent in (a, b):
            agent.role.send()
        assert a.process.wait(60) == 0


@pytest.mark.parametrize("client", WITH_PLUGINS, ids=attrgetter("name"))
def test_a_turn_is_undone_and_its_agent_is_told(lab, place, client):
    def latest():
        return json.loads(lab.casgate("status", "--json"))["conversations"][0]

    agent = lab.start(client)
    assert latest()["state"] == "working"
    agent.write(place / "a", "a\n")
    agent.shell(f"echo b > {place}/b")
    agent.role.send()
    agent.process.wait(60)
    lab.casgate("undo", "--by", name := latest()["name"])
    assert list(place.iterdir()) == []
    agent = lab.start(client, resume=True)
    assert "undone on purpose" in agent.role.wait() + agent.shell("true")
    assert (latest()["name"], latest()["turns"]) == (name, 2)
