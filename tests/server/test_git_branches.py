"""Work on branches: what counts as committed where, and how it comes home with `casgate pull`."""

import os
import shlex
from contextlib import contextmanager

import commands_harness
import pytest
import repositories

pytestmark = pytest.mark.posix
here, git = commands_harness.here, repositories.git

LINES = "".join(f"line {n}\n" for n in range(30))


def changed(*numbers):
    return "".join(f"{'LINE' if n in numbers else 'line'} {n}\n" for n in range(30))


REVIEWED = changed(3, 5).replace("LINE 3", "Line three")


@pytest.fixture
def team(local, here, git, folder, tmp_path):
    """Ann has work on the branch `tax`, and Bob has an uncommitted line in the same file."""

    class Team:
        def change(self, number, agent="ann"):
            assert not local.edit(
                "a.cfg", f"line {number}\n", f"LINE {number}\n", agent=agent
            ).error

        def commit(self, branch=None, agent="ann"):
            return here.ok(
                "commit", "-m", "Work", "--by", agent, *["--branch", branch] * bool(branch)
            )

        def left(self):
            """Return each agent's uncommitted files, on which the listing and status agree."""
            rows = {
                e["agent"]: [f["path"] for f in e["files"]] for e in here.ok("commit")["agents"]
            }
            status = here.ok("status")
            shown = {each["name"]: each["uncommitted"] for each in status["conversations"]}
            assert {n: f for n, f in (shown | {"outside": status["outside"]}).items() if f} == rows
            return rows

        @contextmanager
        def elsewhere(self, *start):
            git("worktree", "add", "-q", str(tmp_path / "other"), *start)
            yield repositories.Git(tmp_path / "other")
            git("worktree", "remove", str(tmp_path / "other"))

        def review(self, other):
            other("rm", "-q", "debug.txt")
            other.save(a_cfg=REVIEWED)

        def follow(self, refused):
            assert refused.code == 3, refused
            return here.ok(*shlex.split(refused.err.splitlines()[-1])[1:])

    git.save(a_cfg=LINES, b_cfg="b\n")
    team = Team()
    team.change(20, "bob"), team.change(3), team.change(5)
    local.put("debug.txt", "x\n", agent="ann"), local.put("new.txt", "1\n2\n3\n", agent="ann")
    team.commit("tax")
    return team


@pytest.mark.parametrize("how", ["added", "squashed", "rebased", "renamed", "copied"])
def test_a_reviewers_changes_outlast_the_next_commit(team, git, how):
    with team.elsewhere("tax") as other:
        team.review(other)
        if how == "squashed":
            other("reset", "--soft", "HEAD~"), other("commit", "--amend", "-m", "Anew")
        elif how == "rebased":
            git("commit", "--allow-empty", "-m", "Later"), other("rebase", "main")
    name = "vat" if how in ("renamed", "copied") else "tax"
    if how == "renamed":
        git("branch", "-m", "tax", "vat")
    elif how == "copied":
        git("branch", "vat", "tax"), git("branch", "-D", "tax")
    assert team.left() == {"bob": ["a.cfg"]}
    team.change(10)
    assert [each["path"] for each in team.commit(name)["files"]] == ["a.cfg"]
    assert git("show", f"{name}:a.cfg") == REVIEWED.replace("line 10", "LINE 10")
    assert team.left() == {"bob": ["a.cfg"]}


def test_a_clash_with_a_reviewer_is_settled_at_its_lines_alone(team, local, here, git):
    with team.elsewhere("tax") as other:
        other.save(a_cfg=REVIEWED.replace("line 12", "LINE 12"))
    local.edit("a.cfg", "LINE 3", "LINE 3!", agent="ann")
    team.follow(here("commit", "-m", "x", "--by", "ann", "--branch", "tax"))
    assert git("show", "tax:a.cfg") == changed(3, 5, 12).replace("LINE 3", "LINE 3!")
    assert team.left() == {"bob": ["a.cfg"]}


def test_what_a_reviewer_has_done_too_counts_as_committed(team, here):
    with team.elsewhere("tax") as other:
        other.save(a_cfg=changed(3, 5, 10))
    team.change(10)
    assert here("commit", "-m", "x", "--by", "ann", "--branch", "tax").code == 4
    assert team.left() == {"bob": ["a.cfg"]}


def test_work_goes_to_one_branch_until_that_loses_it(team, here, git, tmp_path):
    team.change(10)
    assert "LINE 3" not in here("diff", "--by", "ann").out
    team.commit("docs"), team.change(15), team.commit()
    assert (git("show", "docs:a.cfg"), git("show", "main:a.cfg")) == (changed(10), changed(15))
    assert team.left() == {"bob": ["a.cfg"]}
    assert here("run", "--by", "ann", "--", "cp", "a.cfg", str(tmp_path / "ran")).code == 0
    assert (tmp_path / "ran").read_text() == changed(3, 5, 10, 15)
    git("branch", "-D", "tax")
    assert team.left() == {"ann": ["a.cfg", "debug.txt", "new.txt"], "bob": ["a.cfg"]}
    team.commit("docs"), git("branch", "-f", "docs", "docs~")
    team.commit("docs", "bob"), team.commit()
    assert git("show", "main:a.cfg") == changed(3, 5, 15) and team.left() == {}


def test_another_conversation_builds_on_a_branch(team, local, here, git):
    local.edit("new.txt", "2", "two", agent="carl")
    refused = here("commit", "-m", "x", "--by", "carl", "--branch", "own")
    assert "branch tax" in refused.err and "+two" in here("diff", "--by", "carl").out
    team.commit("tax", "carl")
    assert git("show", "tax:new.txt") == "1\ntwo\n3\n" and team.left() == {"bob": ["a.cfg"]}
    local.edit("new.txt", "3", "three", agent="carl")
    team.follow(here("commit", "-m", "x", "--by", "carl", "--branch", "own"))
    assert git("show", "own:new.txt") == "1\ntwo\nthree\n" and team.left() == {"bob": ["a.cfg"]}


@pytest.mark.parametrize(("name", "bobs"), [("log.txt", "ship"), ("log.py", None)])
def test_lines_that_were_added_in_one_place_go_to_their_own_branches(team, local, git, name, bobs):
    line = "{} = 1\n" if name == "log.py" else "- {}\n"
    local.put(name, line.format("start"), agent="carl"), team.commit(None, "carl")
    for agent, word, branch in (("ann", "a", "log"), ("bob", "b", bobs), ("ann", "c", "log")):
        local.put(name, (git.folder / name).read_text() + line.format(word), agent=agent)
        team.commit(branch, agent)
    assert git("show", f"{bobs or 'main'}:{name}") == line.format("start") + line.format("b")
    assert team.left() == {}


def test_an_undo_is_for_its_branch_alone(team, here, git):
    here.ok("revert", "--by", "ann")
    assert "--branch tax" in here("commit", "-m", "x", "--by", "ann").err
    team.change(10), team.commit()
    assert git("show", "main:a.cfg") == changed(10)
    team.commit("tax")
    assert git("diff", "main~", "tax") == "" and team.left() == {"bob": ["a.cfg"]}


def test_lines_that_were_wiped_can_be_written_anew(team, local, git):
    git("checkout", ".")
    local.edit("a.cfg", "line 3\n", "other\n", agent="ann")
    team.commit()
    assert git("show", "main:a.cfg") == LINES.replace("line 3\n", "other\n") and team.left() == {}


def test_a_hooks_fix_is_committed_with_the_rest(team, git, folder):
    hook = folder / ".git/hooks/pre-commit"
    hook.write_text("#!/bin/sh\nsed -i.bak 's/LINE 10/fixed/' a.cfg; git add a.cfg\n")
    hook.chmod(0o755)
    team.change(10), team.commit("tax")
    assert "fixed" in (folder / "a.cfg").read_text() and team.left() == {"bob": ["a.cfg"]}
    assert "LINE 10" not in git("cat-file", "--batch-all-objects", "--batch")


@pytest.mark.parametrize(
    ("how", "deleted"),
    [("merged", True), ("squashed", False), ("squashed", True), ("diverged", False)],
)
def test_a_reviewed_branch_comes_home(team, local, here, git, folder, tmp_path, how, deleted):
    git("clone", "-q", ".", str(tmp_path / "hub"))
    git("remote", "add", "origin", str(tmp_path / "hub")), git("fetch", "-q")
    git("branch", "-u", "origin/main")
    hub = repositories.Git(tmp_path / "hub")
    hub("merge", *["--squash"] * (how == "squashed"), "origin/tax")
    (hub.folder / "b.cfg").write_text("B\n"), (hub.folder / "new.txt").chmod(0o755)
    hub("rm", "-qf", "debug.txt"), hub.save(a_cfg=REVIEWED)
    if how == "diverged":
        local.put("main.txt", "x\n", agent="carl"), team.commit(None, "carl")
    team.change(25, "dora"), team.commit("open", "dora")
    team.change(10), local.put("later.txt", "x\n", agent="ann")
    if deleted:
        git("branch", "-D", "tax")
    here.ok("pull")
    assert git("status", "--porcelain") == " M a.cfg\n?? later.txt\n"
    expected = changed(3, 5, 10, 20, 25).replace("LINE 3", "Line three")
    assert (folder / "a.cfg").read_text() == expected and (folder / "b.cfg").read_text() == "B\n"
    assert os.access(folder / "new.txt", os.X_OK)
    # Work that no commit has any more can be recovered.
    lost = [each["path"] for each in here.ok("status")["undone"]]
    assert lost == ["debug.txt"] * (deleted and how == "squashed")
    assert team.left() == {"ann": ["a.cfg", "later.txt"], "bob": ["a.cfg"]}
    assert [each["branch"] for each in here.ok("commit")["committed"]] == ["open"]
    team.commit(None, "bob")
    assert git("show", "main:a.cfg") == REVIEWED.replace("line 20", "LINE 20")
    assert here("pull").out == "Already up to date.\n"


def test_a_pull_that_clashes_changes_nothing_until_it_is_told(team, here, git, folder):
    with team.elsewhere("tax") as other:
        other.save(a_cfg=changed(3, 5, 12).replace("line 20", "twenty"), own_env="theirs\n")
    (
        (folder / ".git/info/exclude").write_text("own.env\n"),
        (folder / "own.env").write_text("mine\n"),
    )
    before = git("status", "--porcelain"), git("diff"), git("rev-parse", "HEAD")
    refused = here("pull", "tax")
    assert "a.cfg, own.env" in refused.err
    assert (git("status", "--porcelain"), git("diff"), git("rev-parse", "HEAD")) == before
    team.follow(refused)
    assert (folder / "a.cfg").read_text() == changed(3, 5, 12, 20)
    assert (folder / "own.env").read_text() == "mine\n"
    assert team.left() == {"bob": ["a.cfg"], "outside": ["own.env"]}


def test_a_pull_keeps_what_is_staged(team, here, git, folder):
    (folder / "b.cfg").write_text("staged\n"), git("add", "a.cfg", "b.cfg")
    team.change(25, "bob")
    here.ok("pull", "tax")
    assert git("show", ":a.cfg") == changed(3, 5, 20)
    assert git("status", "--porcelain") == "MM a.cfg\nM  b.cfg\n"


def test_a_pull_that_git_stops_half_way_can_be_finished(team, here, git, folder):
    with team.elsewhere("tax") as other:
        team.review(other)
    (folder / ".git/index.lock").touch()
    assert "run it again" in here("pull", "tax").err
    (folder / ".git/index.lock").unlink(), here.ok("pull", "tax")
    assert (folder / "a.cfg").read_text() == REVIEWED.replace("line 20", "LINE 20")
    assert team.left() == {"bob": ["a.cfg"]}


def test_branches_that_git_cannot_merge_are_refused(team, here, git):
    with team.elsewhere("-b", "rival") as other:
        other.save(b_cfg="one\n")
    (git.folder / "b.cfg").write_text("two\n"), git("commit", "-m", "Two", "b.cfg")
    before = git("status", "--porcelain"), git("rev-parse", "HEAD")
    assert "b.cfg" in here("pull", "rival").err and here("pull", "none").code == 4
    assert (git("status", "--porcelain"), git("rev-parse", "HEAD")) == before


@pytest.mark.parametrize("mover", ["folder", "reviewer", "reviewer, half done"])
def test_a_pull_follows_a_moved_file(team, local, here, git, folder, mover):
    with team.elsewhere("tax") as other:
        other.save(a_cfg=REVIEWED)
        if mover != "folder":
            other("mv", "a.cfg", "c.cfg"), other.save()
    if mover == "folder":
        local.ok("move_file", source="a.cfg", destination="c.cfg", agent="bob")
    elif mover.endswith("half done"):
        (folder / ".git/index.lock").touch()
        assert "run it again" in here("pull", "tax").err
        (folder / ".git/index.lock").unlink()
    here.ok("pull", "tax")
    assert [(e["agent"], len(e["files"])) for e in here.ok("commit")["agents"]] == [("bob", 1)]
    team.commit(None, "bob")
    assert git("show", "main:c.cfg") == REVIEWED.replace("line 20", "LINE 20")
    assert git("status", "--porcelain") == "" and not (folder / "a.cfg").exists()


@pytest.mark.parametrize(
    ("theirs", "ours"), [("data", "data/own.db"), ("own.db/x", "own.db"), ("b.cfg", "b.cfg")]
)
def test_a_pull_leaves_what_is_in_its_way_or_claimed(team, local, here, git, folder, theirs, ours):
    def put(path):
        path.parent.mkdir(exist_ok=True), path.write_text("text\n")

    with team.elsewhere("tax") as other:
        put(other.folder / theirs), team.review(other)
    if ours == theirs:
        local.ok("claim_files", paths=[ours], agent="bob", seconds=60)
    else:
        put(folder / ours), (folder / ".git/info/exclude").write_text("*.db\n")
    before = git("status", "--porcelain"), git("diff"), git("rev-parse", "HEAD")
    said = here("pull", "tax").err
    assert ours in said and "Nothing was changed" in said and (folder / ours).is_file()
    assert (git("status", "--porcelain"), git("diff"), git("rev-parse", "HEAD")) == before


def test_a_deleted_branch_whose_commits_rework_a_line_comes_home(team, local, here, git, folder):
    for old, new in (("line 10", "first"), ("first", "second")):
        local.edit("a.cfg", old, new, agent="ann"), team.commit("two")
    local.edit("a.cfg", "second", "third", agent="ann")
    with team.elsewhere("-b", "hub") as other:
        other("merge", "--squash", "two"), other.save()
    git("branch", "-D", "two"), here.ok("pull", "hub")
    assert (folder / "a.cfg").read_text() == changed(3, 5, 20).replace("line 10", "third")


def test_a_brace_that_comes_in_does_not_merge_an_open_branch(team, local, here, folder):
    team.commit(None, "bob")
    local.edit("a.cfg", "line 10\n", "line 10\nown {\n}\n", agent="ann"), team.commit("two")
    with team.elsewhere("-b", "hub") as other:
        other.save(a_cfg=changed(20) + "theirs {\n}\n")
    here.ok("pull", "hub")
    assert "own {" in (folder / "a.cfg").read_text() and team.left() == {}


def test_a_pull_takes_one_branch(team, here):
    assert "one branch" in here("pull", ".", "tax", "main").err
    assert "no upstream" in here("pull").err


@pytest.mark.parametrize("setting", ["core.autocrlf true", "filter.x.clean rev"])
def test_records_hold_no_text(team, local, git, folder, setting):
    git("config", *setting.split()), git("config", "filter.x.smudge", "rev" * ("rev" in setting))
    (folder / ".git/info/attributes").write_text("own.env filter=x\n")
    local.put("own.env", "KEY=hunter2\n", agent="ann"), team.commit("tax")
    records = b"".join(each.read_bytes() for each in (folder / ".git/casgate").iterdir())
    assert b"own.env" in records and b"hunter2" not in records and b"line" not in records
    assert team.left() == {"bob": ["a.cfg"]}


def test_work_whose_blobs_git_has_dropped_is_uncommitted_again(team, git):
    with team.elsewhere("tax") as other:
        team.review(other)
    team.change(10), team.commit("tax"), git("gc", "--prune=now")
    assert team.left() == {"ann": ["a.cfg"], "bob": ["a.cfg"]}
