"""Most of a command's time is imports, so each must do without the slow modules of the others."""

import subprocess
import sys
from importlib import import_module

import pytest
import repositories

git = repositories.git

FOR_CHANGES = {
    "casgate.store.commit.pipeline",
    "casgate.store.commit.refusals",
    "casgate.store.hooks.guard",
    "casgate.store.merge.code.languages",
    "casgate.store.merge.engine",
    "casgate.store.merge.formats.registry",
    "casgate.store.upkeep",
    "psycopg",
    "tqdm",
    "tree_sitter",
}
FOR_SERVERS = {
    "anyio",
    "asyncio",
    "casgate.store.claims",
    "casgate.store.history.timeline",
    "casgate.store.hooks",
    "casgate.store.read",
    "casgate.tools",
    "concurrent.futures",
    "logging",
    "mcp",
    "msgspec",
    "pydantic",
}
PROGRAM = """
import sys
from casgate.server.cli import main
status = main()
with open("../imported", "w") as file:
    file.write(" ".join(sys.modules))
sys.exit(status)
"""


def imported_by(folder, *words):
    subprocess.run([sys.executable, "-c", PROGRAM, *words], cwd=folder, input=b"", check=True)
    return set((folder.parent / "imported").read_text().split())


@pytest.mark.parametrize("command", ["log", "status", "diff", "run --by ann -- git status"])
def test_a_daily_command_imports_neither_the_server_nor_the_merge_engine(
    local, git, folder, command
):
    git.save(a_py="a = 1\n", b_py="b = 1\n")
    local.put("a.py", "a = 2\n", agent="ann")
    local.put("b.py", "b = 2\n", agent="bob")
    imported = imported_by(folder, *command.split())
    assert "casgate.store.workspace" in imported
    assert not imported & (FOR_CHANGES | FOR_SERVERS)


def test_a_server_starts_without_the_code_that_changes_files(folder):
    imported = imported_by(folder, "serve", ".")
    assert "mcp" in imported and not imported & FOR_CHANGES


def test_a_server_builds_no_model_of_the_sdk_that_it_does_not_use(folder):
    check = "import mcp_types; assert not mcp_types.CreateMessageResult.__pydantic_complete__"
    program = f"from casgate.server.cli import main; main(); {check}"
    subprocess.run([sys.executable, "-c", program, "serve", folder], input=b"", check=True)


@pytest.mark.parametrize("name", ["casgate.store.merge", "casgate.store.workspace"])
def test_an_entrance_has_each_name_that_it_offers_and_no_other(name):
    entrance = import_module(name)
    assert [each for each in entrance.__all__ if not hasattr(entrance, each)] == []
    assert not hasattr(entrance, "unknown")
