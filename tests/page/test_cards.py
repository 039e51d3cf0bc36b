"""The page opens on a card for each conversation, with its turns."""

import sqlite3
from contextlib import closing

import pytest
import repositories
from harness import Server
from hook_clients import ClaudeCode

from .driving import MARKUP, PLAN

git = repositories.git


@pytest.fixture
def claude(git, folder, desk):
    git.save(plan_md=PLAN)
    with closing(Server(folder, name=ClaudeCode.client_name)) as server:
        agent = ClaudeCode(server, folder)
        for title, task in ((MARKUP, 1), ("Do the ninth", 9)):
            with agent.turn(title):
                agent.read("plan.md")
                agent.edit("plan.md", f"task {task}: open", f"task {task}: done")
            desk.gate.edit(
                "plan.md", f"task {task + 2}: open", f"task {task + 2}: ann", agent="ann"
            )
        yield agent


def card_of(page):
    return page.locator(".conversation", has_text="claude-code/")


def added_lines(page):
    page.locator("#sheet-content .diff").first.wait_for()
    return page.locator("#sheet-content .code.new").all_inner_texts()


def test_a_turn_has_its_diff_and_its_undo(claude, desk, page):
    turn = card_of(page).locator(".turn", has_text=MARKUP)
    turn.get_by_role("link", name=MARKUP).click()
    assert added_lines(page) == ["task 1: done"]
    desk.press("Undo…", "Undo this turn")
    desk.close_after("Undone, in")
    assert desk.held("plan.md").count("done") == 1
    assert desk.held("plan.md").count("ann") == 2
    page.mouse.move(0, 0)
    turn.get_by_role("link", name="undone").wait_for()


def test_a_card_commits_to_a_branch_and_keeps_its_diff_once_git_has_it(claude, desk, page, git):
    with closing(sqlite3.connect(desk.gate.workspace.hooks.store)) as store, store:
        (name,) = store.execute("SELECT name FROM conversations").fetchone()
        unsure = "UPDATE versions SET agent = 'outside', candidates = ? WHERE agent = 'ann'"
        store.execute(unsure, [f"{name}\noutside"])
    card_of(page).get_by_role("link", name="Commit to a branch…").click()
    desk.press("Leave those out")
    page.get_by_label("Branch").fill("tasks")
    page.get_by_label("Commit message").fill("Do two tasks")
    desk.says("The commit goes on the branch tasks.")
    desk.press("Make the git commit")
    desk.close_after("Committed, in git commit")
    assert git("show", "tasks:plan.md") == PLAN.replace(" 1: open", " 1: done").replace(
        "9: open", "9: done"
    )
    git.save()
    card_of(page).get_by_role("link", name="Whole diff").click()
    assert added_lines(page) == ["task 1: done", "task 9: done"]


def test_what_is_new_since_the_last_visit_is_marked_on_any_port(claude, desk, page, start, folder):
    card_of(page).get_by_text("Do the ninth").wait_for()
    assert not page.locator(".fresh").count()
    page.goto("about:blank")
    # Times are in whole seconds, so the turn is moved on instead of waited for.
    with claude.turn("Add notes"):
        claude.write("notes.md", "notes\n")
    with closing(sqlite3.connect(desk.gate.workspace.hooks.store)) as store, store:
        store.execute("UPDATE turns SET started = started + 2 WHERE title = 'Add notes'")
    page.goto(start(folder).link)
    page.locator(".turn.fresh", has_text="Add notes").wait_for()
    assert page.locator(".turn.fresh").count() == 1
