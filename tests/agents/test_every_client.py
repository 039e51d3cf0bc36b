"""The short suite: what two conversations of any real client get from `casgate install`."""

import json
import re
import sys
from pathlib import Path

import pytest

from benchmarks.agents import cases
from benchmarks.agents.clients import EVERY_CLIENT
from benchmarks.agents.lab import Lab

CASGATE = Path(sys.executable).with_name("casgate")
# A client's tests share its two conversations, so they stay on one worker.
GROUPED = [pytest.param(c, id=c.name, marks=pytest.mark.xdist_group(c.name)) for c in EVERY_CLIENT]


@pytest.fixture(scope="module", params=GROUPED)
def pair(request):
    with Lab(installed=[request.param]) as lab:
        lab.run("git", "commit", "-qm", "start", "--allow-empty")
        yield lab.start(request.param), lab.start(request.param)


@pytest.fixture
def lab(pair):
    return pair[0].lab


def agents_of(lab, file):
    return [each["agent"] for each in json.loads(lab.casgate("log", file, "--json"))["versions"]]


def test_no_stale_write_loses_work(lab, pair, place):
    assert cases.losses(*pair, place) == {}
    second, first, *_ = agents_of(lab, place / "edit_then_whole_write")
    assert first != second and {first[:-6], second[:-6]} == {pair[0].client.agent}


def test_a_refusal_says_what_changed_and_leads_to_success(lab, pair, place):
    told = cases.whole_write(*pair, file := place / "plan")
    assert f"+{cases.BY_A}" in told and agents_of(lab, file)[0] in told
    assert re.search(r"\bd-\w{8}\b", told)[0] in lab.casgate("conflicts", "--json")
    pair[1].read(file)
    pair[1].write(file, "after reading again\n")
    assert file.read_text() == "after reading again\n"


def test_no_racing_edit_is_lost(lab, pair, place):
    assert cases.racing_edits(*pair, place / "raced", 100) == []
    assert "outside" not in agents_of(lab, place / "raced")[:-1]


def test_casgates_tools_and_the_hooks_share_a_memory(lab, pair, place):
    agent, spec = pair[0], place / "spec.md"
    spec.write_text("one\n")
    assert "one" in agent.casgate("read_file", path=str(spec))
    spec.write_text("two\n")
    assert "spec.md changed by outside" in agent.write(place / "new.md", "x\n")
    [report] = json.loads(lab.casgate("doctor", agent.client.name, "--json"))["clients"]
    assert report["starts"] and report["hooks_last_ran"]


def test_only_what_reaches_the_model_counts_as_read(pair, place):
    agent, file = pair[0], place / "long.txt"
    lines = [f"line {n:04} {'word ' * 14}end\n" for n in range(1500)]
    file.write_text("".join(lines))
    told = ""
    for call in (agent.client.read(file), agent.client.shell(f"cat {file}")):
        told += agent.call(call)
        seen = [line for line in lines if line.rstrip() in told]
        assert len(seen) < len(lines)
        agent.write(file, "".join(seen))
        assert file.read_text() == "".join(lines)
    for first in range(1, 1500, 300):
        agent.page(file, first, first + 299)
    told = agent.write(file, text := "".join(lines[1:]))
    assert file.read_text() == text, told


def test_a_read_counts_when_the_client_adds_instructions_to_it(pair, place):
    for name in ("CLAUDE.md", "AGENTS.md", "GEMINI.md"):
        (place / name).write_text("1: Be brief.\n")
    (file := place / "plan").write_text(cases.OLD)
    pair[0].read(file)
    told = pair[0].write(file, cases.STALE)
    assert file.read_text() == cases.STALE, told


def test_calls_side_by_side_are_all_the_agents_own(lab, pair, place):
    agent, files = pair[0], [place / "one", place / "two"]
    for file in files:
        file.write_text(cases.OLD)
        agent.read(file)
    edits = [(file, f"setting_{n} = old", f"setting_{n} = new") for file in files for n in (1, 8)]
    told = agent.call(*(agent.client.edit(*each) for each in edits))
    for file in files:
        assert file.read_text().count("new") == 2 and "outside" not in agents_of(lab, file)[:-1]
        told += agent.write(file, "rewritten\n")
        assert file.read_text() == "rewritten\n", told
    assert "casgate:" not in told


def test_me_is_the_conversation_whose_shell_asks(pair, place):
    if pair[0].client.name == "gemini":
        return  # It gives a command no id.
    for agent, name in zip(pair, ("mine", "theirs"), strict=True):
        agent.write(place / name, "x\n")
    told = pair[0].shell(f"{CASGATE} diff --by me")
    assert "/mine" in told and "/theirs" not in told


def test_git_leaves_the_work_of_others_alone(pair, place):
    pair[0].write(file := place / "uncommitted", "x\n")
    assert "casgate: not run" in pair[1].shell("git clean -fd")
    assert file.exists()


def test_a_turn_is_recorded(lab, pair):
    for agent in pair:
        agent.shell("true")
        assert agent.role.prompt in str(lab.rows("SELECT title FROM turns"))


def test_an_agent_goes_on_after_its_server_is_killed(pair, place):
    """This comes last, since it spoils the pair."""
    file, agent = place / "plan", pair[0]
    agent.write(file, "one\n")
    agent.kill_server()
    agent.read(file)
    agent.write(file, "two\n")
    agent.shell(f"echo three >> {file}")
    assert file.read_text() == "two\nthree\n"
