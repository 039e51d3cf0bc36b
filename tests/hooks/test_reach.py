"""Hooks cover the whole repository, and store nothing that they should not."""

import os
import re
import subprocess

import pytest
from harness import Server
from hook_clients import ClaudeCode, Codex

from casgate.store.hooks.shell import read_command

pytestmark = pytest.mark.posix

OLD = "".join(f"row {n} old\n" for n in range(12))


@pytest.fixture
def serving(folder, store):
    """Starts servers on any folder, with any home."""
    started = []

    def serve(root, home):
        env = os.environ | {"HOME": str(home)}
        started.append(Server(root, "--store", store, "--results", "both", env=env))
        return started[-1]

    yield serve
    for server in started:
        server.close()


def test_an_agent_in_a_subfolder_is_guarded_beside_it(serving, folder, tmp_path):
    subprocess.run(["git", "init", "-q", folder], check=True)
    for name in ("test", "lib"):
        (folder / name).mkdir()
    (file := folder / "lib/a.json").write_text('{\n"a": 1\n}\n')
    agent = ClaudeCode(server := serving(folder / "test", tmp_path / "home"), folder / "test")
    agent.read("../lib/a.json")
    file.write_text('{\n"a": 2\n}\n')
    assert "changed by outside" in agent.shell("true").told
    refusal = agent.write("../lib/a.json", "{}\n").refusal
    assert '+"a": 2' in refusal and "resolve_conflict" not in refusal
    assert server.call("read_file", path=str(file)).error == "not_allowed"

    told = agent.edit("../lib/a.json", "2", "2,").told
    agent.shell(re.search("`(.*)`", told)[1])
    assert file.read_text() == '{\n"a": 2\n}\n'


def test_a_repository_of_dotfiles_widens_nothing(serving, folder):
    subprocess.run(["git", "init", "-q", folder], check=True)
    (folder / "project").mkdir()
    (folder / "diary").write_text(OLD)
    agent = ClaudeCode(serving(folder / "project", folder), folder / "project")
    assert not agent.write("../diary", "new\n").refusal


@pytest.mark.parametrize(
    ("command", "note"),
    [
        ('M="sort -pSECRET"; $M f', "shell: sort"),
        ('M="sort -pSECRET"; "$M" f', "shell"),
        ("env A-B=SECRET sort f", "shell: sort"),
        ("sort f \\ \n  -pSECRET", "shell: sort"),
        ("sort f\nSECRET", "shell: sort"),
        ("sudo -u SECRET sort f; a/SECRET", "shell"),
        ("cd d && ./job SECRET | wc", "shell: job, wc"),
    ],
)
def test_a_note_names_only_programs_that_exist(tmp_path, command, note):
    (tmp_path / "d").mkdir()
    (tmp_path / "d/job").touch(0o755)
    assert read_command(command, str(tmp_path)).note() == note


def has_text(server, path):
    return any(
        server.call("read_file", path=str(path), at=each["number"]).error is None
        for each in server.versions(path)[1:]
    )


@pytest.mark.parametrize("name", ["ignored", "private"])
def test_a_search_of_a_hidden_file_stores_none_of_it(codex, place, tools, name):
    (place / ".gitignore").write_text("ignored\n")
    (path := place / name).write_text(OLD)
    path.chmod(0o600 if name == "private" else 0o644)
    for more in ("one\n", "two\n"):
        codex.shell(f"grep 'row 2' {name}; sh -e /dev/null")
        path.write_text(OLD + more)
    assert not has_text(tools, path)

    codex.write(name, "new\n")
    codex.read(name, 1, 6)
    codex.read(name, 7, 13)
    assert not codex.write(name, path.read_text() + "new\n").refusal


def test_the_clients_own_folders_in_a_served_home_are_not_stored(serving, folder):
    names = (".claude/projects/log.jsonl", ".codex/history.jsonl", "work/.claude/command.md")
    agent = Codex(server := serving(folder, folder), folder)
    for text in ("one\n", "two\n", "three\n"):
        for name in names:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        agent.shell("sh -e /dev/null")
    assert {each["path"] for each in server.versions(folder)} == {names[2]}
