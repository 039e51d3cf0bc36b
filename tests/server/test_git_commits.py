"""Commits that go through a private copy: hooks, signals, settings, branches and names."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
import threading
from functools import partial

import commands_harness
import pytest
import repositories
from harness import CASGATE
from hook_clients import ClaudeCode, Codex
from polling import until

from casgate.store.base.errors import GateError
from casgate.store.base.names import derive

pytestmark = pytest.mark.posix
here, git = commands_harness.here, repositories.git

LINES = "".join(f"line {n}\n" for n in range(30))


def change(gate, number, agent):
    assert not gate.edit("a.cfg", f"line {number}\n", f"LINE {number}\n", agent=agent).error


def changed(*numbers):
    return "".join(f"{'LINE' if n in numbers else 'line'} {n}\n" for n in range(30))


def hook(folder, script, name=".git/hooks/pre-commit"):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)


def commit(here, *options):
    return here.ok("commit", "-m", "Work", *options)


def offered(here, refused):
    """Run the command that a refusal ends with."""
    words = shlex.split(refused.err.splitlines()[-1])
    return here(*words[words.index("commit") :])


@pytest.fixture
def two(local, git):
    git.save(a_cfg=LINES)
    change(local, 3, "ann"), change(local, 20, "bob")


def test_the_pre_commit_framework_sees_one_share_and_its_fix_comes_back(local, here, git, folder):
    pytest.importorskip("pre_commit")
    entry = "sed -i.bak -e 's/ *$//'"
    config = f"""repos:
- repo: local
  hooks:
  - {{id: trim, name: trim, language: system, files: cfg$, entry: "{entry}"}}
"""
    git.save(a_cfg=LINES, **{".pre-commit-config.yaml": config, ".gitignore": "*.bak\n"})
    env = f"PRE_COMMIT_HOME={folder.parent}/cache"
    hook(
        folder,
        f"! grep -q 'LINE 20' a.cfg && grep -q 'LINE 20' {folder.parent}/*/a.cfg || exit 1\n"
        f"{env} exec {sys.executable} -m pre_commit run",
    )
    local.edit("a.cfg", "line 3\n", "LINE 3  \n", agent="ann"), change(local, 20, "bob")
    refused = here("commit", "--by", "ann", "-m", "x", "--json").json
    assert "- files were modified by this hook" in refused["output"]
    assert (folder / "a.cfg").read_text() == changed(3, 20)
    assert local.versions("a.cfg")[0]["agent"] == "ann"
    commit(here, "--by", "ann")
    assert git("show", "HEAD:a.cfg") == changed(3)


def test_a_fix_of_lines_that_another_has_changed_does_not_block_for_ever(two, here, git, folder):
    hook(folder, "! grep -q 'line 20' a.cfg || { sed -i.bak 's/line 20/fixed/' a.cfg; exit 1; }")
    assert "a.cfg" in commit(here, "--by", "ann")["warnings"][0]
    assert git("show", "HEAD:a.cfg") == changed(3).replace("line 20", "fixed")
    commit(here, "--by", "bob")
    assert git("show", "HEAD:a.cfg") == (folder / "a.cfg").read_text() == changed(3, 20)


def test_a_tracked_cache_is_not_taken_for_a_hooks_removal(local, here, git, folder):
    (folder / "__pycache__").mkdir()
    git.save(**{"m.py": "x = 1\n"}), (folder / "__pycache__/m.pyc").touch(), git.save()
    local.put("m.py", "x = 2\n", agent="ann")
    assert commit(here, "--by", "ann")["warnings"] == [] and not git("status", "--porcelain")


def test_hooks_know_the_branch_and_have_the_ignored_files(two, here, git, folder):
    git("config", "status.showUntrackedFiles", "no")
    (folder / ".git/info/exclude").write_text(".husky\n")
    hook(folder, '[ "$(git branch --show-current)" != main ]', ".husky/pre-commit")
    git("config", "core.hooksPath", ".husky")
    assert here("commit", "--by", "ann", "-m", "x").code == 1
    assert commit(here, "--by", "ann", "--branch", "topic")["branch"] == "topic"


def test_settings_that_depend_on_the_projects_path_apply(two, here, git, folder, tmp_path):
    (tmp_path / "more").write_text('[user]\nname = "At \\"Work\\" #1"\n')
    git("config", "--global", f"includeIf.gitdir:{folder}/.path", str(tmp_path / "more"))
    commit(here, "--by", "ann")
    assert git("log", "-1", "--format=%cn") == 'At "Work" #1\n'


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, 9])
@pytest.mark.parametrize("moment", ["pre-commit", "reference-transaction"])
def test_a_signal_leaves_no_lock_and_no_stale_index(
    two, here, git, folder, tmp_path, number, moment
):
    started, go = tmp_path / "started", tmp_path / "go"
    # The copy runs the second of these too, where the folder has no mark.
    (folder / ".git/mark").touch()
    only = "" if moment == "pre-commit" else "[ $1 = prepared -a -e .git/mark ] || exit 0\n"
    script = f"{only}touch {started}\nuntil [ -e {go} ]; do sleep 0.02; done"
    hook(folder, script, f".git/hooks/{moment}")
    words = [*CASGATE, "commit", "--by", "ann", "-m", "x"]
    # A shell has what it starts in the background ignore Ctrl-C, and children inherit that.
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(words, cwd=folder, start_new_session=True, preexec_fn=heed) as running:
        try:
            until(started.exists)
            os.killpg(running.pid, number)
            running.wait(60)
        finally:
            go.touch()
    until(lambda: not list(folder.glob(".git/**/*.lock")))
    text = LINES if moment == "pre-commit" else changed(3)
    assert git("show", "HEAD:a.cfg") == git("show", ":a.cfg") == text
    commit(here, "--by", "bob")


@pytest.mark.parametrize(
    "settings",
    [
        {"core.autocrlf": "input"},
        {"core.autocrlf": "true"},
        {"core.fileMode": "false"},
        {"filter.up.clean": "tr a-z A-Z", "filter.up.smudge": "tr A-Z a-z"},
        {"core.splitIndex": "true"},
    ],
    ids=str,
)
def test_the_tree_is_the_one_that_git_would_make(local, here, git, folder, settings):
    git.save(
        a_cfg=LINES.replace("\n", "\r\n"), b_sh="b\n", **{".gitattributes": "*.up filter=up\n"}
    )
    for name, value in settings.items():
        git("config", name, value)
    change(local, 3, "ann")
    for name in ("b.sh", "new.sh", "c.up", "d/[e]*"):
        local.put(name, "text\n", agent="ann")
    (folder / "new.sh").chmod(0o755), (folder / "b.sh").chmod(0o755)
    commit(here, "--by", "ann")
    made = git("rev-parse", "HEAD^{tree}")
    git("reset", "-q", "HEAD~"), git("add", "-A")
    assert git("diff", "--cached", made.strip()) == ""


def test_a_cherry_pick_is_seen_however_references_are_kept(local, here, git, folder):
    shutil.rmtree(folder / ".git")
    git("init", "-qb", "main", "--ref-format=reftable", check=False), git("init", "-qb", "main")
    git.save(a_cfg=LINES)
    change(local, 3, "ann"), change(local, 20, "bob")
    commit(here, "--by", "ann")
    git("update-ref", "CHERRY_PICK_HEAD", "HEAD")
    assert "cherry-pick" in here("commit", "--by", "bob", "-m", "x").err


def test_a_commit_that_came_first_is_built_on(two, local, here, git, folder, tmp_path):
    once = shlex.join([*CASGATE, "commit", "--by", "bob", "-m", "Bob"])
    hook(folder, f"mkdir {tmp_path}/once 2>/dev/null || exit 0\ncd {folder.parent}/w*k && {once}")
    commit(here, "--by", "ann")
    assert git("log", "--format=%an") == "ann\nbob\nOwner\n" and not git("status", "--porcelain")


def test_a_branch_gets_the_work_and_the_folder_stays(two, local, here, git, folder):
    local.put("draft.txt", "x\n", agent="ann")
    before = (folder / ".git/index").read_bytes(), git("rev-parse", "HEAD")
    on_branch = ("--by", "ann", "--branch", "ann/fix")
    commit(here, *on_branch)
    assert git("show", "ann/fix:a.cfg") == changed(3)
    listing = here.ok("commit")
    assert [each["agent"] for each in listing["agents"]] == ["bob"]
    assert [(each["agent"], each["branch"]) for each in listing["committed"]] == [
        ("ann", "ann/fix")
    ]
    assert here("commit", "-m", "x", *on_branch).code == 4
    change(local, 4, "ann")
    version = local.read("draft.txt")["version"]
    local.ok("delete_file", path="draft.txt", expected_version=version, agent="ann")
    assert [each["agent"] for each in here.ok("commit")["agents"]] == ["ann", "bob"]
    commit(here, *on_branch)
    assert git("show", "ann/fix:a.cfg") == changed(3, 4)
    assert git("ls-tree", "--name-only", "ann/fix") == "a.cfg\n"
    assert git("log", "--format=%an", "main..ann/fix") == "ann\nann\n"
    assert ((folder / ".git/index").read_bytes(), git("rev-parse", "HEAD")) == before
    assert (folder / "a.cfg").read_text() == changed(3, 4, 20)


@pytest.mark.parametrize("kind", ["edit", "second edit", "shared", "create", "delete", "move"])
def test_a_branch_follows_an_undo_and_its_redo(local, here, git, kind):
    git.save(a_cfg=LINES, b_cfg="b\n")
    on_branch = ("--by", "ann", "--branch", "topic")
    local.put("first.txt", "x\n", agent="ann")
    if kind == "second edit":
        change(local, 10, "ann")
    commit(here, *on_branch)
    if kind == "create":
        local.put("new.txt", "x\n", agent="ann")
    elif kind == "delete":
        version = local.read("b.cfg")["version"]
        local.ok("delete_file", path="b.cfg", expected_version=version, agent="ann")
    elif kind == "move":
        local.ok("move_file", source="b.cfg", destination="c.cfg", agent="ann")
    else:
        change(local, 3, "ann")
    last = here.ok("diff")["commit"]
    commit(here, *on_branch)
    if kind == "shared":
        change(local, 20, "bob")
    for _ in range(1 if kind == "move" else 2):  # A move that is redone is the redoer's.
        last = here.ok("revert", str(last))["commit"]
        commit(here, *on_branch)
        assert git("diff", "topic~2", "topic") == "" != git("diff", "topic~1", "topic")


def test_a_branch_keeps_what_is_only_wiped_from_the_folder(two, local, here, git):
    commit(here, "--by", "ann", "--branch", "topic")
    git("checkout", ".")
    local.put("new.txt", "x\n", agent="ann")
    commit(here, "--by", "ann", "--branch", "topic")
    assert git("show", "topic:a.cfg") == changed(3)


def test_what_others_put_on_a_branch_stays_there(two, local, here, git, tmp_path):
    commit(here, "--by", "ann", "--branch", "topic")
    git("worktree", "add", "-q", str(tmp_path / "other"), "topic")
    for name in ("topic", "main", "a..b", "HEAD"):
        assert here("commit", "--by", "bob", "-m", "x", "--branch", name).code == 2
    repositories.Git(tmp_path / "other").save(a_cfg=changed(3, 10, 12))
    git("worktree", "remove", str(tmp_path / "other"))
    commit(here, "--by", "bob")
    change(local, 5, "ann")
    commit(here, "--by", "ann", "--branch", "topic")
    assert git("show", "topic:a.cfg") == changed(3, 5, 10, 12)
    local.edit("a.cfg", "line 10\n", "line ten\n", agent="ann")
    assert here("commit", "--by", "ann", "-m", "x", "--branch", "topic").code == 3


def test_only_what_was_previewed_is_confirmed(two, local, here, git):
    local.put(".env", "KEY=1\n", agent="ann")
    git("checkout", "-q", "--detach")
    shown = here.ok("commit", "--by", "ann", "--dry-run")
    assert (
        shown["branch"] is None and ".env" in shown["warnings"][0] and len(shown["warnings"]) == 2
    )
    change(local, 4, "ann")
    assert here("commit", "--by", "ann", "-m", "x", "--confirm", shown["token"]).code == 3
    token = here.ok("commit", "--by", "ann", "--dry-run")["token"]
    change(local, 21, "bob")
    commit(here, "--by", "ann", "--confirm", token)
    with pytest.raises(GateError) as again:
        local.workspace.git.commit(local.workspace.roots[0], "ann", "x", confirm=token)
    assert again.value.reason == "preview_changed" and git("show", "HEAD:a.cfg") == changed(3, 4)


def test_a_slow_commit_reports_its_stage_and_can_be_cancelled(two, local, git, folder, tmp_path):
    hook(folder, f"touch {tmp_path}/started; sleep 600")
    cancel, stages, workspace = threading.Event(), [], local.workspace
    threading.Thread(target=lambda: (until((tmp_path / "started").exists), cancel.set())).start()
    with pytest.raises(GateError) as stopped:
        workspace.git.commit(
            workspace.roots[0], "ann", "x", cancel=cancel, progress=lambda s, *_: stages.append(s)
        )
    assert stopped.value.reason == "cancelled" and "hooks" in stages[-1]
    assert git("rev-list", "--count", "HEAD") == "1\n"


def test_a_conversation_is_named_by_a_part_or_by_me(local, here, git, monkeypatch):
    git.save(a_cfg=LINES)
    parent, helper = derive("claude-code", "s").name, derive("claude-code", "s", "t").name
    codex, earlier = (derive("codex-mcp-client", each).name for each in "cd")
    change(local, 25, earlier), git.save()
    change(local, 3, parent), change(local, 20, codex)
    local.edit("a.cfg", "LINE 3", "Line 3", agent=helper)
    assert [each["agent"] for each in here.ok("commit")["agents"]] == [parent, codex]
    assert len(here.ok("log", "--agent", parent[-4:])["versions"]) == 2
    assert here("diff", "--by", "c", "--json").json["agents"] == [parent, codex]
    for name in ("CLAUDE_CODE_SESSION_ID", "CODEX_SESSION_ID"):
        monkeypatch.delenv(name, raising=False)
    assert here("diff", "--by", "me").code == 2
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", "s")
    assert commit(here, "--by", "me")["agent"] == parent
    assert git("show", "HEAD:a.cfg") == changed(25).replace("line 3\n", "Line 3\n")
    assert commit(here, "--by", "codex")["agent"] == codex


@pytest.mark.parametrize("person", [False, True])
def test_a_refusal_gives_a_command_that_succeeds(two, local, here, git, folder, person):
    local.put("own.txt", "own\n", agent="carl")
    local.edit("a.cfg", "LINE 20", "Line 20", agent="ann")
    if person:
        (folder / "a.cfg").write_text((folder / "a.cfg").read_text().replace("LINE 3", "LINE 3 x"))
    local.edit("a.cfg", "LINE 3", "Line 3", agent="carl")
    rest = here("diff", "--by", "carl")
    assert "+own" in rest.out and "a.cfg" in rest.err and "a.cfg" not in rest.out
    refused = here("commit", "--by", "carl", "-m", "It's done")
    assert refused.code == 3 and offered(here, refused).code == 0
    assert git("status", "--porcelain") == "" and git("log", "-1", "--format=%s") == "It's done\n"


@pytest.fixture
def claude(serve, folder):
    return ClaudeCode(serve(name=ClaudeCode.client_name), folder, "one")


@pytest.mark.parametrize("choice", ["include", "skip"])
def test_unsure_changes_stop_a_commit_until_it_is_told(claude, local, here, git, folder, choice):
    git.save(a_cfg=LINES)
    claude.write("own.txt", "own\n")
    claude.shell("sleep 1.1; ls *.cfg | xargs truncate -s 7; sleep 1.1")
    by = ("commit", "--by", "claude", "-m", "x")
    refused = here(*by)
    assert refused.code == 3 and "a.cfg" in refused.err and "--unsure include" in refused.err
    assert here(*by, "--unsure", choice).code == 0
    assert git("status", "--porcelain") == {"include": "", "skip": " M a.cfg\n"}[choice]


@pytest.mark.linux
@pytest.mark.parametrize("served", [True, False])
def test_looking_works_where_the_store_and_git_are_read_only(serve, git, folder, tmp_path, served):
    git.save(a_cfg=LINES, b_txt="b\n")
    server = serve("--results", "both", name=Codex.client_name)
    codex = Codex(server, folder, "one")
    codex.edit("a.cfg", "line 3\n", "LINE 3\n"), change(server, 20, "bob")
    if served:
        codex.running("echo made >new.txt; echo more >>b.txt").ask()
        (folder / "new.txt").write_text("made\n"), (folder / "b.txt").write_text("b\nmore\n")
    else:
        server.close()
        (folder / "a.cfg").write_text(changed(3, 20, 28))
    private = ["unshare", "--user", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.call([*private, "true"]):
        pytest.skip("needs a mount namespace")

    def sandboxed(*words):
        mounts = "".join(
            f"mount -o bind,ro {p} {p} && " for p in (tmp_path / "store", folder / ".git")
        )
        return subprocess.run(
            [*private, "sh", "-c", f"{mounts}exec {shlex.join([*CASGATE, *words])}"],
            cwd=folder,
            env=os.environ | {"CODEX_SESSION_ID": "one"},
            capture_output=True,
            text=True,
        )

    for line in ("log", "commit", "diff --by me", "show a.cfg 2", "conflicts", "stats", "verify"):
        done = sandboxed(*line.split())
        assert (done.returncode, done.stderr) == (0, ""), line
    ran = sandboxed("run", "--by", "me", "--", "sh", "-c", "cat *")
    assert ran.stdout == changed(3) + ("b\nmore\nmade\n" if served else "b\n")
    for line in ("commit --by me -m x", "revert --by bob"):
        assert "sandbox" in sandboxed(*line.split()).stderr
    assert "LINE 20" in (folder / "a.cfg").read_text()


def test_a_revert_can_take_several_names_and_spare_what_is_committed(two, local, here, git, folder):
    commit(here, "--by", "ann")
    change(local, 4, "ann"), change(local, 8, "carl"), local.put("new.txt", "x\n", agent="ann")
    local.ok("move_file", source="a.cfg", destination="b.cfg", agent="bob")
    here.ok("revert", "--by", "ann", "--by", "bo", "--uncommitted")
    assert (folder / "a.cfg").read_text() == changed(3, 8)
    assert git("status", "--porcelain") == " M a.cfg\n"
    assert "no uncommitted changes" in here("revert", "--by", "ann", "--uncommitted").err
    assert [each["agent"] for each in here.ok("commit")["agents"]] == ["carl"]


def test_the_files_of_a_command_that_no_scan_has_seen_are_committed(claude, here, git, folder):
    git.save(a_cfg=LINES)
    claude.write("own.txt", "own\n")
    step = claude.running("seq 30 | xargs touch").ask()
    claude.output_of("seq 30 | xargs touch")
    commit(here, "--by", "claude", "--unsure", "include")
    step.finish()
    assert git("status", "--porcelain") == ""
