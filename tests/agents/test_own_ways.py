"""Each client has ways of its own to name a file, read it or change it. The hooks follow them."""

import json

from benchmarks.agents import cases
from benchmarks.agents.clients import CLAUDE_CODE, CODEX, GEMINI, PI

CHANGED = cases.OLD.replace("setting_2 = old", "setting_2 = older")
TWINS = "def a():\n    return 1\n\n\ndef b():\n    return 1\n"


def stale_for(agent, file):
    file.write_text(cases.OLD)
    agent.read(file)
    file.write_text(CHANGED)
    return file


def test_a_path_is_resolved_as_gemini_resolves_it(lab, place):
    agent = lab.start(GEMINI)
    file = stale_for(agent, place / "the only plan")
    assert "Nothing was written" in agent.edit(file.name, "setting_2 = old", "x")
    for name in (f"@{place.name}/{file.name}", str(file).replace(" ", "%20")):
        assert "Nothing was written" in agent.write(name, cases.STALE)
    assert file.read_text() == CHANGED
    agent.read(f"@{place.name}/the%20only%20plan")
    agent.write(file, cases.STALE)
    assert file.read_text() == cases.STALE


def test_a_patch_of_codex_is_checked_wherever_it_stands(lab, place):
    agent = lab.start(CODEX)
    for name, start in (("alone", ""), ("later", f"mkdir -p {place}/d && ")):
        file = stale_for(agent, place / name)
        patch = f"*** Begin Patch\n*** Add File: {file}\n+new\n*** End Patch\n"
        command = f"{start}apply_patch <<'EOF'\n{patch}EOF"
        assert "Nothing was written" in agent.shell(command) and file.read_text() == CHANGED
        agent.read(file)
        command = command.replace("+new", "+now")
        assert "casgate:" not in agent.shell(command) and file.read_text() == "now\n"
        assert lab.rows("SELECT * FROM leases") == []
        assert "casgate:" not in agent.write(file, "newer\n")
        newer, new, *_ = json.loads(lab.casgate("log", file, "--json"))["versions"]
        assert new["agent"] == newer["agent"] != "outside"


def test_an_anchor_places_a_hunk_of_codex(lab, place):
    agent, file = lab.start(CODEX), place / "twins.py"
    file.write_text(TWINS)
    agent.read(file)
    file.write_text(f"import os\n{TWINS}")
    told = agent.patch(f"*** Update File: {file}\n@@ def b():\n-    return 1\n+    return 2\n")
    assert file.read_text().endswith("def b():\n    return 2\n"), told


def test_the_command_of_a_monitor_is_checked(lab, place):
    agent = lab.start(CLAUDE_CODE, allow="Read,Bash,Monitor")
    file = stale_for(agent, place / "plan")
    given = {"description": "watch", "timeout_ms": 5000, "command": f"echo x > {file}"}
    assert "casgate: conflict" in agent.call(("Monitor", given))


def test_a_notebook_that_is_read_in_parts_counts_as_read(lab, place):
    agent, file = lab.start(CLAUDE_CODE), place / "n.ipynb"
    # Only a notebook that is too large to show is read in parts.
    cells = [{"cell_type": "markdown", "source": [f"{word} " * 9000]} for word in ("one", "two")]
    text = json.dumps({"cells": cells * 5, "metadata": {}, "nbformat": 4}, indent=1)
    file.write_text(text)
    assert "of 10." in agent.page(file, 2, 2)
    file.write_text(text.replace("two", "new", 1))
    assert "Nothing was written" in agent.shell(f"echo x > {file}")


def test_the_powershell_of_pi_is_checked(lab, place):
    agent = lab.start(PI, options=["--tools", "read,powershell,mcp__casgate__read_file"])
    file = stale_for(agent, place / "plan")
    command = f"Set-Content -Path .\\{place.name}\\{file.name} -Value x"
    assert "casgate: conflict" in agent.call(("powershell", {"command": command}))
