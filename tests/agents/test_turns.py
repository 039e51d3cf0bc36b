"""Each real client tells of its turns, and its agent can undo one."""

import json
import sys
from operator import attrgetter
from pathlib import Path

import pytest

from benchmarks.agents.clients import CLIENTS, CODEX


@pytest.mark.parametrize("client", CLIENTS, ids=attrgetter("name"))
def test_a_turn_is_undone_by_the_person_and_from_the_agents_shell(lab, place, client):
    # Codex's sandbox lets no command write to the store.
    options = {"sandbox": "danger-full-access"} if client is CODEX else {}

    def turn(*calls, resume=True):
        agent = lab.start(client, resume=resume, **options)
        (own, *_) = json.loads(lab.casgate("status", "--json"))["conversations"]
        assert (own["state"], own["title"][:2]) == ("working", agent.role.prompt[:2])
        told = [agent.role.wait(), *map(agent.call, calls)]
        agent.role.send()
        agent.process.wait(60)
        return own["name"], told

    def files():
        return "".join(sorted(each.name for each in place.iterdir()))

    name, _ = turn(client.write(place / "a", "a\n"), resume=False)
    turn(client.write(place / "b", "b\n"), client.shell(f"echo c > {place}/c"))
    lab.casgate("undo", "--by", name)
    assert files() == "a"
    undo = client.shell(f"{Path(sys.executable).with_name('casgate')} undo")
    _, told = turn(client.write(place / "d", "d\n"), undo)
    assert files() == "d", told
    assert "undone on purpose" in told[0]
    (own, *_) = json.loads(lab.casgate("status", "--json"))["conversations"]
    assert (own["name"], own["state"], own["turns"]) == (name, "closed", 3)


def test_status_works_in_codexs_sandbox(lab, place):
    agent = lab.start(CODEX)
    agent.write(place / "a", "a\n")
    (place / "a").write_text("saved since\n")
    told = agent.shell(f"{Path(sys.executable).with_name('casgate')} status")
    assert "working" in told
    assert "The store holds" in told
