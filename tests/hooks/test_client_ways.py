"""Patches, PowerShell and cut results are followed as the clients treat them."""

import json
import sqlite3
from contextlib import closing

import pytest
from hook_clients import Gemini, Step

OLD = "def a():\n    return 1\n\n\ndef b():\n    return 1\n"


@pytest.fixture
def stale(place, claude):
    (place / "f").write_text(OLD)
    (place / "other").write_text("other\n")
    claude.read("f")
    (place / "f").write_text(OLD + "more\n")


def refusal_of(agent, tool, command):
    return Step(agent, tool, {"command": command}, dict).run().refusal


@pytest.mark.parametrize(
    "command",
    [
        r"Set-Content -Path .\f -Value 'a; b'",
        "set-content -Value (Get-Date) -LiteralPath:f",
        "'x' | Out-File -Encoding utf8 f",
        "@'\r\nit's\r\n'@ | Set-Content \"f\"",
        r"Copy-Item -Destination .\f other -Force",
        "Move-Item other f",
        r"echo x > .\f 2>&1",
        "if ($true) { New-Item f -Force }",
        "$p = 'f'; [IO.File]::WriteAllText($p, 'x')",
        "Get-Content f; Set-Content f x",
    ],
)
def test_powershell_does_not_overwrite_a_stale_file(stale, claude, command):
    assert "casgate: conflict" in refusal_of(claude, "PowerShell", command)


@pytest.mark.parametrize(
    "command",
    [
        "Add-Content f x",
        "'x' | Out-File f -Append",
        "(Get-Content f) -replace 'a','b' | Set-Content f",
        "$text = Get-Content f -Raw; Set-Content f $text.Trim()",
        "Copy-Item f new",
        "Write-Output 'Set-Content f x' > $null # Set-Content f x",
        "Set-Content -Value f new",
    ],
)
def test_other_powershell_passes(stale, claude, command):
    assert refusal_of(claude, "PowerShell", command) is None


@pytest.mark.parametrize(
    ("tool", "command"),
    [
        ("Monitor", "echo x > f"),
        ("Bash", "pwsh -NoProfile -Command 'Set-Content f x'"),
        ("Bash", "true && apply_patch <<'E'\n*** Begin Patch\n*** Add File: f\n+x\nE"),
        ("Bash", "true; apply_patch '*** Begin Patch\n*** Delete File: f\n*** End Patch'"),
        ("Bash", "true; apply_patch <<'E'\n*** Update File: f\n@@\n-more\n+less\nE"),
        ("Bash", "true; apply_patch <<'E'\n*** Update File: other\n*** Move to: f\nE"),
    ],
)
def test_whatever_runs_a_command_or_a_patch_is_checked(stale, claude, tool, command):
    assert "casgate: conflict" in refusal_of(claude, tool, command)


def test_an_anchor_places_a_hunk_but_never_on_unseen_lines(place, codex):
    def refusal(*anchors):
        hunks = (f"@@ def {name}():\n-    return 1\n+    pass\n+    return 2\n" for name in anchors)
        return codex.patching("*** Update File: f\n" + "".join(hunks)).run().refusal

    (place / "f").write_text(OLD)
    codex.read("f")
    (place / "f").write_text(f"import os\n{OLD}")
    assert refusal("b") is None and refusal("a", "b") is None
    (place / "f").write_text(f"import os\n{OLD}\n\ndef c():\n    return 1\n")
    assert "casgate: conflict" in refusal("c")


def test_a_cell_of_a_notebook_that_was_read_in_part_is_guarded(place, claude):
    def save(*sources):
        cells = [{"id": f"c{n}", "source": each} for n, each in enumerate(sources)]
        (place / "n.ipynb").write_text(json.dumps({"cells": cells}, indent=1))

    save("one", "two", "three")
    part = {"cells": [{"source": "two"}], "part": {"firstCell": 2, "totalCells": 3}}
    result = {"file": part | {"filePath": str(place / "n.ipynb")}}
    Step(claude, "Read", {}, lambda: result).run()
    assert "partial_read" in claude.write("n.ipynb", "{}").refusal
    save("one", "changed", "three")
    given = {"notebook_path": "n.ipynb", "cell_id": "c1", "new_source": "mine"}
    assert "casgate: conflict" in Step(claude, "NotebookEdit", given, dict).run().refusal


def test_what_gemini_cuts_off_does_not_count_as_read(place, start):
    agent, text = start(Gemini), "".join(f"{n} {'x' * 80}\n" for n in range(1500))
    (place / "f").write_text(text)
    agent.read("f")
    agent.shell("cat f")
    assert "partial_read" in agent.write("f", text[:-100]).refusal
    agent.read("f", 700, 1200)
    assert agent.write("f", text[:-100]).refusal is None


def test_a_call_that_is_reported_twice_leaves_no_lease(project, place, claude):
    claude.running("echo x > f").ask().ask().finish().finish()
    with closing(sqlite3.connect(project.parent / "store/db", timeout=30)) as store:
        paths = [path for (path,) in store.execute("SELECT path FROM leases")]
    assert (place / "f").exists() and (place / "f").as_posix() not in paths
