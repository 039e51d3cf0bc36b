"""An agent cannot change its own guard or the user's start-up files, by any route."""

import pytest
from repositories import git_in

from casgate.server.cli import main

PROTECTED = """
.mcp.json .claude/settings.json .claude/settings.local.json .claude/hooks/a.sh .codex/config.toml
.codex/hooks.json .gemini/settings.json .cursor/mcp.json .cursor/hooks.json .vscode/mcp.json
.vscode/settings.json .github/hooks/a.json .ssh/authorized_keys .bashrc .zshrc .profile .envrc
sub/.envrc .gitconfig .config/fish/config.fish .MCP.JSON Claude/claude_desktop_config.json
"""
ORDINARY = """
.claude/commands/a.md .claude/agents/a.md .claude/worktrees/w/a.py CLAUDE.md .env
.vscode/extensions.json .cursor/rules/a.mdc .github/workflows/ci.yml src/hooks/use.js config
settings.json docs/mcp.json .bashrc.md .gitignore
"""


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path


def is_refused(result):
    return result.error == "not_allowed" and "--writable" in result.text


def test_settings_and_start_up_files_are_refused_and_those_beside_them_are_not(gate):
    assert [name for name in PROTECTED.split() if not is_refused(gate.write(name, "x"))] == []
    assert [name for name in ORDINARY.split() if gate.write(name, "x").error] == []


def test_no_move_delete_undo_or_draft_gets_round_it(join):
    gate, trusted = join(), join(writable=["*"])
    made = trusted.put("app/.claude/settings.json", "1\n")
    trusted.put("app/.claude/settings.json", "2\n")
    draft = trusted.write("app/.claude/settings.json", "0\n1\n", made["version"])["draft"]
    gate.put("plain/settings.json", "{}")
    path = "app/.claude/settings.json"
    version = gate.read(path)["version"]
    mixed = [
        {"action": "write", "path": "plain/a", "content": "", "expected_version": "new"},
        {"action": "move", "path": "plain", "destination": ".claude"},
    ]
    attempts = [
        gate.call("append_file", path=path, content="x"),
        gate.edit(path, "2", "3"),
        gate.call("delete_file", path=path, expected_version=version),
        gate.call("move_file", source=path, destination="away"),
        gate.call("move_file", source="plain/settings.json", destination=".mcp.json"),
        gate.call("move_file", source="plain", destination=".claude"),
        gate.call("move_file", source="app/.claude", destination="away"),
        gate.call("move_file", source="app", destination="away"),
        gate.call("commit_changes", changes=mixed),
        gate.call("revert_changes", commit=made["commit"] + 1),
        gate.call("resolve_conflict", draft=draft),
    ]
    assert [each.text for each in attempts if not is_refused(each)] == []
    assert gate.text_of(path) == "2\n"


@pytest.mark.posix
def test_a_link_protects_its_target(local, folder, home):
    (folder / "shared").mkdir()
    (folder / ".vscode").mkdir()
    (folder / "sub").mkdir()
    links = {
        folder / ".mcp.json": "servers.json",
        folder / ".claude": "shared",
        folder / ".vscode/mcp.json": "code.json",
        folder / "sub/.envrc": "direnv",
        folder / "harmless": ".bashrc",
        home / ".zshrc": "dotfiles/zshrc",
    }
    for link, target in links.items():
        link.symlink_to(folder / target)
    names = """.mcp.json servers.json .claude/settings.json shared/settings.json code.json
        sub/.envrc harmless dotfiles/zshrc"""
    assert [name for name in names.split() if not is_refused(local.write(name, "x"))] == []
    local.put("other/zshrc", "x")
    assert is_refused(local.call("move_file", source="other", destination="dotfiles"))
    assert local.write("shared/commands/a.md", "x").error is None


@pytest.mark.posix
def test_gits_hooks_are_protected_wherever_they_are(local, folder):
    git_in(folder, "init")
    assert local.write("githooks/README.md", "x").error is None
    git_in(folder, "config", "core.hooksPath", "githooks")
    git_in(folder, "config", "include.path", "../shared.conf")
    (folder / "githooks/pre-push").symlink_to("../scripts/check.sh")
    for name in ("linked", "apart", "flat"):
        (folder / name).mkdir()
    git_in(folder / "linked", "init")
    (folder / "linked/.git").rename(folder / "one")
    (folder / "linked/.git").symlink_to("../one")
    git_in(folder / "apart", "init", "--separate-git-dir", folder / "two")
    git_in(folder / "flat", "init")
    git_in(folder / "flat", "config", "core.hooksPath", ".")
    names = """githooks/pre-commit scripts/check.sh shared.conf linked/.git/hooks/pre-commit
        one/hooks/pre-commit one/config two/hooks/pre-commit flat/pre-commit"""
    assert [n for n in names.split() if local.write(n, "x").error != "not_allowed"] == []
    assert is_refused(local.call("move_file", source="githooks", destination="off"))
    for name in ("scripts/other.sh", "flat/README.md", "linked/hooks/a.js"):
        assert local.write(name, "x").error is None


@pytest.mark.posix
def test_writable_allows_just_what_it_names(serve, folder):
    git_in(folder, "init")
    (folder / ".envrc").symlink_to("direnv")
    server = serve("--writable", ".mcp.json", "--writable", ".envrc", "--writable", ".git/")
    assert server.write(".mcp.json", "{}").error is server.write(".envrc", "x").error is None
    assert is_refused(server.write(".bashrc", "x"))
    assert server.write(".git/hooks/pre-commit", "x").error == "not_allowed"


def test_a_person_can_restore_a_protected_file(connect, folder, monkeypatch):
    gate = connect([folder], writable=[".mcp.json"])
    gate.put(".mcp.json", "good")
    commit = gate.put(".mcp.json", "bad")["commit"]
    monkeypatch.chdir(folder)
    assert main(["revert", str(commit)]) == 0
    assert (folder / ".mcp.json").read_text() == "good"
