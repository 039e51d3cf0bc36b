"""After `casgate install`, agents that use only their own tools lose no work to each other."""

import json
from operator import attrgetter

import pytest

from benchmarks.agents import cases
from benchmarks.agents.clients import CLAUDE_CODE, CLIENTS, CODEX, GEMINI, OPENCODE


@pytest.mark.parametrize("client", [*CLIENTS, OPENCODE], ids=attrgetter("name"))
def test_two_subagents(lab, place, client):
    a, b = lab.start(client).subagents(2)
    assert cases.losses(a, b, place) == {}
    assert cases.racing_edits(a, b, place / "raced", 10) == []
    (spec := place / "spec.md").write_text("one\n")
    assert "one" in a.casgate("read_file", path=str(spec))
    spec.write_text("two\n")
    assert "spec.md" in a.write(place / "new.md", "x\n")
    [version] = json.loads(lab.casgate("log", place / "new.md", "--json"))["versions"]
    assert version["agent"].startswith(client.agent) and "." in version["agent"]


@pytest.mark.parametrize("client", [CLAUDE_CODE, GEMINI], ids=attrgetter("name"))
def test_a_parent_keeps_its_subagents_work(lab, place, client):
    parent, file = lab.start(client), place / "plan"
    file.write_text(cases.OLD)
    parent.read(file)
    (child,) = parent.subagents(1)
    child.read(file)
    child.edit(file, "setting_2 = old", cases.BY_A)
    child.role.send(*client.ending)
    assert "Nothing was written" in parent.shell(f"printf '%s' '{cases.STALE}' > {file}")
    assert cases.BY_A in file.read_text()


def test_different_clients(lab, place):
    claude, codex, gemini = map(lab.start, CLIENTS)
    for n, (a, b) in enumerate([(claude, codex), (codex, gemini), (gemini, claude)]):
        (folder := place / str(n)).mkdir()
        assert cases.losses(a, b, folder) == {}
        assert cases.racing_edits(a, b, folder / "raced", 20) == []


def test_both_are_told_how_to_bring_back_what_a_script_overwrote(lab, place):
    a, b = lab.start(CLAUDE_CODE), lab.start(CODEX)
    file, script = place / "plan", place / "save.sh"
    file.write_text(cases.OLD)
    script.write_text(f"printf '%s' '{cases.STALE}' > {file}\n")
    a.read(file)
    b.read(file)
    a.edit(file, "setting_2 = old", cases.BY_A)

    assert '"recover": true' in b.shell(f"sh {script}")
    assert '"recover": true' in a.shell("true")
    assert "casgate" not in a.shell("true")
    a.casgate("revert_changes", recover=True, path=str(file))
    assert cases.BY_A in file.read_text() and cases.BY_B in file.read_text()


def test_a_cell_that_another_has_changed_is_kept(lab, place):
    a, b, file = lab.start(CLAUDE_CODE), lab.start(CLAUDE_CODE), place / "n.ipynb"
    blank = {"cell_type": "markdown", "metadata": {}, "source": ["old\n", "text"]}
    cells = [blank | {"id": name} for name in ("one", "two")]
    file.write_text(
        json.dumps({"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 5})
    )

    def replace(agent, cell, text):
        given = {"notebook_path": str(file), "cell_id": cell, "new_source": text}
        return agent.call(("NotebookEdit", given))

    a.read(file)
    b.read(file)
    assert "casgate:" not in replace(a, "one", "from a")
    assert "+" in replace(b, "one", "from b").partition("casgate: conflict")[2]
    assert "from a" in file.read_text()
    b.read(file)
    assert "casgate:" not in replace(b, "one", "from b") and "from b" in file.read_text()


def test_a_command_of_codex_in_another_workdir(lab, place):
    (file := place / "far.txt").write_text(cases.OLD)
    agent = lab.start(CODEX)
    agent.shell("cat far.txt", workdir=str(place))
    file.write_text(cases.BY_A)
    assert "casgate: conflict" in agent.shell("echo new > far.txt", workdir=str(place))
    assert file.read_text() == cases.BY_A
