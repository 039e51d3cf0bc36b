"""Three clients finish overlapping tasks in one clone of minimist, each on a branch of its own."""

import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from benchmarks.agents.clients import CLIENTS, CODEX
from benchmarks.agents.lab import Lab

TESTS = "node node_modules/tape/bin/tape 'test/*.js'"
SUMMARY = f"sh -c \"{TESTS} 2>&1 | grep -E '^# (pass|fail|ok)|Error:'\""
HEX = "\tif ((/^0x[0-9a-f]+$/i).test(x)) { return true; }\n"
BINARY = "\tif ((/^0b[01]+$/i).test(x)) { return true; }\n"
START = "\tif (!opts) { opts = {}; }\n"
SPLIT = "\tif (typeof args === 'string') { args = args.split(' '); }\n"


@pytest.fixture
def clone():
    packages = Path(os.environ["CASGATE_CLIENTS"], "project/node_modules")
    with Lab() as lab:
        shutil.copytree(packages / "minimist", lab.project, dirs_exist_ok=True)
        shutil.copytree(packages, lab.project / "node_modules", symlinks=True)
        (lab.project / ".gitignore").write_text("node_modules\n")
        lab.run("git", "add", "-A")
        lab.run("git", "commit", "-qm", "Start")
        yield lab


def a_test(call, expected):
    return (
        "var parse = require('../');\n"
        f"require('tape')('new', function (t) {{ t.equal({call}, {expected}); t.end(); }});\n"
    )


def offered(verb, told):
    """Return the command that casgate has told a model."""
    return re.search(rf"/\S+/casgate {verb} --by \S+ .*?(COMMAND|--message=\w+)", told)[0]


def test_each_conversation_tests_and_commits_its_own_work(clone):
    lab, index = clone, clone.project / "index.js"
    with ThreadPoolExecutor() as pool:
        claude, codex, gemini = pool.map(lab.start, CLIENTS)
    assert "casgate run" not in claude.read(index)
    claude.edit(index, "function isNumber(x)", "function looksNumeric(x)")

    # Codex hears of the half-done rename when it reads the file, and Gemini when its tests fail.
    run = {codex: offered("run", codex.read(index))}
    codex.edit(index, HEX, HEX + BINARY)
    codex.write(lab.project / "test/binary.js", a_test("parse(['-n', '0b101']).n", 5))
    gemini.write(lab.project / "test/string.js", a_test("parse('-n 5').n", 5))
    told = gemini.shell(f"{TESTS} > /dev/null")
    assert "isNumber is not defined" in told
    run[gemini] = offered("run", told)
    assert "casgate run" not in gemini.read(index)
    gemini.edit(index, START, START + SPLIT)
    for agent in (codex, gemini):
        assert "# ok" in agent.shell(run[agent].replace("COMMAND", SUMMARY))
    run[claude] = offered("run", claude.read(index))
    claude.edit(index, "&& isNumber(val)", "&& looksNumeric(val)")
    claude.edit(index, "!isNumber(arg)", "!looksNumeric(arg)")
    assert "# ok" in claude.shell(run[claude].replace("COMMAND", SUMMARY))

    casgate = run[codex].split()[0]
    for agent, own, other in (
        (codex, "0b[01]", "looksNumeric"),
        (claude, "looksNumeric", "0b[01]"),
    ):
        told = agent.shell(f"{casgate} diff --by me")
        assert own in told and other not in told
    assert "# ok" in codex.shell(f"{casgate} run --by me -- {SUMMARY}")
    looks = ("commit", "log", "conflicts", "show index.js 1", "stats")
    assert "all ran" in codex.shell(
        " && ".join([*(f"{casgate} {e}" for e in looks), "echo all ran"])
    )

    branches = {claude: "rename", gemini: "string", codex: "binary"}
    for agent, branch in branches.items():
        told = agent.shell(f"git checkout -b {branch} && git add -A && git commit -m {branch}")
        assert "casgate: not run" in told
        told = agent.shell(commit := offered("commit", told))
        if agent is codex:
            # Like git, it needs the user's leave to write in .git.
            assert "commit outside it" in told
            codex.role.send()
            codex.process.wait(60)
            told = lab.start(CODEX, resume=True, sandbox="danger-full-access").shell(commit)
        assert f" on {branch}, by " in told

    marks = {"rename": "looksNumeric", "string": SPLIT, "binary": BINARY}
    lab.run("git", "stash", "-uq")
    for branch in marks:
        lab.run("git", "checkout", "-q", branch)
        assert [name for name, mark in marks.items() if mark in index.read_text()] == [branch]
        assert (lab.project / f"test/{branch}.js").exists() == (branch != "rename")
        assert "# ok" in lab.run("sh", "-c", TESTS)
