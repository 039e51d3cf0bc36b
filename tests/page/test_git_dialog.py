import pytest
import repositories

from .driving import PLAN

git = repositories.git


@pytest.fixture
def work(git, desk):
    """Opens the sheet of an agent that has one change for git."""
    git.save(plan_md=PLAN)
    desk.gate.edit("plan.md", "task 1: open", "task 1: done", agent="ann")
    desk.open("agent=ann")
    return desk


def set_hook(folder, script):
    hook = folder / ".git" / "hooks" / "pre-commit"
    hook.parent.mkdir(exist_ok=True)
    hook.write_text(f"#!/bin/sh\n{script}\n")
    hook.chmod(0o755)


def commit(board, message):
    board.press("Commit to git…")
    board.page.get_by_label("Commit message").fill(message)
    board.press("Make the git commit")


def test_the_preview_names_the_branch_and_git_gets_just_what_it_showed(work, git):
    work.press("Commit to git…")
    work.says("The commit goes on the branch main.")
    work.page.get_by_label("Commit message").fill("Finish a task")
    work.gate.put(".env", "KEY=1\n", agent="ann")
    git("checkout", "-q", "--detach")
    work.press("Make the git commit")
    for text in (".env is now part of it.", "looks like a secret", "HEAD is detached"):
        work.says(text)
    assert git("log", "--format=%s") == "save\n"
    work.press("Make the git commit")
    work.says("Committed, in git commit")
    assert git("show", "--format=%s", "--name-only") == "Finish a task\n\n.env\nplan.md\n"


@pytest.mark.posix
def test_a_failed_commit_keeps_the_message_and_shows_the_hooks_lines(work, git, folder):
    set_hook(folder, "echo '<b>first</b>'; echo '  second'; exit 1")
    commit(work, "Finish a task\n\nIt took long.")
    work.says("nothing was committed")
    assert work.page.inner_text("#action .notice pre") == "<b>first</b>\n  second"
    set_hook(folder, "true")
    work.press("Make the git commit")
    work.says("Committed, in git commit")
    assert git("log", "-1", "--format=%B").startswith("Finish a task\n\nIt took long.\n")


@pytest.mark.posix
def test_a_slow_commit_shows_its_stage_and_can_be_stopped(work, git, folder):
    set_hook(folder, "sleep 60")
    commit(work, "Finish a task")
    work.says("Running git commit and its hooks")
    work.press("Cancel")
    work.says("Stopped. Nothing was committed.")
    work.press("Make the git commit")
    work.says("Running git commit and its hooks")
    with work.page.expect_response("**/api/git-commit") as answer:
        work.page.keyboard.press("Escape")
    assert answer.value.json()["reason"] == "cancelled"
    assert git("log", "--format=%s") == "save\n"
