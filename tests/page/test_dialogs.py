import repositories

from .driving import PLAN, refuse_a_write

git = repositories.git


def clash(desk, name="plan.md", old=PLAN, theirs=None, mine=None):
    """Open a draft that clashes with alice's change."""
    version = desk.gate.put(name, old)["version"]
    desk.gate.put(name, theirs or old.replace("task 1: open", "task 1: alice"), agent="alice")
    mine = mine or old.replace("task 1: open", "task 1: slow")
    desk.open(f"draft={desk.gate.write(name, mine, version, agent='slow')['draft']}")


def test_undo_is_previewed_and_then_confirmed_by_keyboard(local, ui, page):
    local.put("plan.md", PLAN)
    commit = local.edit("plan.md", "task 1: open", "task 1: wrong")["commit"]
    local.edit("plan.md", "task 9: open", "task 9: done")
    page.goto(ui.link)
    page.get_by_role("link", name=f"commit {commit}").press("Enter")
    page.get_by_role("button", name="Undo…").press("Enter")
    page.locator(".preview .new", has_text="task 1: open").wait_for()
    assert "wrong" in local.text_of("plan.md")
    page.locator(".foot .primary:enabled").wait_for()
    for key in ("Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    page.get_by_text("Undone, in").wait_for()
    assert local.text_of("plan.md") == PLAN.replace("9: open", "9: done")
    assert local.versions("plan.md")[0]["agent"] == "owner"
    page.locator("#timeline").get_by_text("owner").wait_for()
    assert page.locator("#timeline li:has(.undone) .ref").all_inner_texts() == [f"commit {commit}"]
    # A person's undo is no agent's write.
    assert "owner" not in page.inner_text("#agents")
    assert page.locator(".figure .value").first.inner_text() == "3"
    page.keyboard.press("Escape")
    page.locator("a:focus", has_text=f"commit {commit}").wait_for()

    page.keyboard.press("/")
    page.keyboard.type("plan.md\n")
    page.locator("details[open] .old", has_text="task 1: wrong").wait_for()
    page.locator("dialog").get_by_role("link", name="commit 1").press("Enter")
    page.get_by_role("button", name="Undo…").press("Enter")
    page.get_by_text("Both sides changed the same place").wait_for()


def test_a_person_recovers_lands_discards_and_releases(board):
    page, gate = board.page, board.gate
    gate.put("lost.md", PLAN)
    gate.edit("lost.md", "1: open", "1: done", agent="ann")
    gate.put("lost.md", PLAN.replace("9: open", "9: mine"), agent="careless")
    page.locator("#undone").get_by_text("Recover…").click()
    board.press("Bring it back")
    board.close_after("Recovered, in")
    assert board.held("lost.md") == PLAN.replace("9: open", "9: mine").replace(
        " 1: open", " 1: done"
    )
    page.get_by_text("No work is missing.").wait_for()

    version = gate.put("plan.md", PLAN)["version"]
    gate.edit("plan.md", "task 1: open", "task 1: done", agent="quick")
    for text in ("first", "second"):
        gate.write("plan.md", PLAN.replace("task 1: open", f"task 1: {text}"), version, note=text)
    page.locator("#drafts li", has_text="first").locator("a.path").click()
    board.press("Land…")
    page.get_by_label("Keep both").check()
    board.press("Preview", "Land the draft")
    page.locator("#sheet-content .tag", has_text="landed").wait_for()
    board.close_after("Landed, in")
    both = PLAN.replace("task 1: open", "task 1: done\ntask 1: first")
    page.locator("#drafts li", has_text="second").locator("a.path").click()
    board.press("Discard…", "Discard the draft")
    page.get_by_text("dropped: nothing of it landed").wait_for()
    board.close_after("The draft is dropped.")
    assert board.held("plan.md") == both

    gate.ok("claim_files", paths=["plan.md"], seconds=600, agent="stuck")
    page.locator("#claims").get_by_text("Release…").click()
    board.press("Release the claim")
    board.close_after("Released.")
    gate.ok("append_file", path="plan.md", content="free")


def test_a_person_undoes_a_part_or_an_agent_and_restores(board):
    page, gate = board.page, board.gate
    for name in ("a.md", "b.md", "limits.txt"):
        gate.put(name, PLAN)
    edits = [{"old_text": "task 1: open", "new_text": "task 1: wrong"}]
    changes = [{"action": "edit", "path": name, "edits": edits} for name in ("a.md", "b.md")]
    commit = gate.ok("commit_changes", changes=changes, agent="rogue")["commit"]
    gate.ok("move_file", source="limits.txt", destination="conf/limits.txt", agent="rogue")
    gate.put("junk.md", "junk\n", agent="rogue")
    gate.edit("b.md", "wrong", "built on")
    page.get_by_label("Show one agent's changes").select_option("rogue")
    page.locator("#timeline a.agent", has_text="tester").first.wait_for(state="detached")
    page.get_by_role("link", name=f"commit {commit}").click()
    board.press("Undo this file…", "Undo it in this file")
    board.close_after("Undone, in")
    assert (board.held("a.md"), "built on" in board.held("b.md")) == (PLAN, True)

    page.locator("#agents").get_by_text("rogue").click()
    board.press("Undo all its work…")
    page.get_by_label("Take the earlier text").check()
    board.press("Preview")
    page.locator("#action h3", has_text="delete junk.md").wait_for()
    page.locator("#action h3", has_text="move from conf/limits.txt to limits.txt").wait_for()
    board.press("Undo all by rogue")
    board.close_after("Undone, in")
    assert [board.held(each) for each in ("b.md", "limits.txt", "junk.md")] == [PLAN, PLAN, None]

    page.keyboard.press("/")
    page.keyboard.type("B.m\n")
    third = page.locator("details", has=page.locator(".number", has_text="3"))
    third.locator(".number").click()
    third.get_by_role("button", name="Whole text").click()
    assert third.locator("pre").text_content() == PLAN.replace("task 1: open", "task 1: built on")
    third.get_by_role("button", name="Restore…").click()
    page.get_by_role("button", name="Restore number 3").wait_for()
    gate.put("b.md", "changed meanwhile\n")
    board.press("Restore number 3")
    board.says("tester has changed b.md.")
    assert board.held("b.md") == "changed meanwhile\n"
    board.press("Restore number 3")
    board.close_after("Restored, in")
    assert board.held("b.md") == PLAN.replace("task 1: open", "task 1: built on")


def test_a_clash_takes_ones_own_text_and_can_be_chosen_anew(desk):
    page, crlf = desk.page, PLAN.replace("\n", "\r\n")
    clash(desk, old=crlf)
    desk.press("Land…")
    page.get_by_label("Take the draft's text").check()
    desk.press("Preview", "Back to the choices")
    assert page.get_by_label("Take the draft's text").is_checked()
    page.get_by_label("Write my own text").check()
    # It is longer than an address may be, and lacks its last line break.
    own = "task 1: ours\n" + "&é" * 20_000
    page.get_by_label("Your text for").fill(own)
    desk.press("Preview", "Land the draft")
    desk.says("Landed, in")
    assert desk.held("plan.md") == crlf.replace("task 1: open", own.replace("\n", "\r\n"))


def test_only_choices_that_can_work_are_offered(desk):
    page = desk.page
    clash(desk, "a.json", '{"a": 1}\n', '{"a": 2}\n', '{"a": 3}\n')
    desk.press("Land…")
    assert desk.choices() == [
        "Keep what is there now",
        "Take the draft's text",
        "Write my own text",
    ]
    page.get_by_label("Write my own text").check()
    page.get_by_label("Your text for").fill("{oops")
    desk.press("Preview")
    desk.says("Those choices do not work")
    assert page.get_by_label("Your text for").input_value() == "{oops"


def test_a_clash_that_changes_under_the_dialog_is_asked_again(desk):
    page, gate = desk.page, desk.gate
    clash(desk)
    desk.press("Land…")
    page.get_by_label("Take the draft's text").check()
    gate.edit("plan.md", "alice", "bob", agent="bob")
    desk.press("Preview")
    desk.says("bob has changed plan.md.")
    page.locator(".pair", has_text="task 1: bob").wait_for()
    page.get_by_label("Keep both").check()
    desk.press("Preview")
    page.get_by_role("button", name="Land the draft").wait_for()
    gate.edit("plan.md", "bob", "carol", agent="carol")
    desk.press("Land the draft")
    desk.says("carol has changed plan.md.")
    page.get_by_label("Keep both").check()
    desk.press("Preview", "Land the draft")
    desk.says("Landed, in")
    assert desk.held("plan.md") == PLAN.replace("task 1: open", "task 1: carol\ntask 1: slow")


def test_a_draft_shows_what_landing_does_and_lands_only_that(desk):
    page, gate = desk.page, desk.gate
    desk.open(f"draft={refuse_a_write(gate)['draft']}")
    page.get_by_text("Once the draft has landed").wait_for()
    assert set(page.locator("dialog .code.old").all_inner_texts()) == {"task 9: open"}
    desk.press("Land…")
    page.get_by_role("button", name="Land the draft").wait_for()
    gate.edit("plan.md", "task 5: open", "task 5: done", agent="bob")
    desk.press("Land the draft")
    desk.says("bob has changed plan.md.")
    assert "mine" not in desk.held("plan.md")
    desk.press("Land the draft")
    desk.says("Landed, in")
    assert all(each in desk.held("plan.md") for each in ("1: done", "5: done", "9: mine"))


def test_a_deletion_is_not_put_down_to_whoever_edited_before(desk):
    gate = desk.gate
    version = gate.put("plan.md", PLAN)["version"]
    edited = gate.edit("plan.md", "task 1: open", "task 1: done", agent="alice")["version"]
    gate.ok("delete_file", path="plan.md", expected_version=edited, agent="carol")
    refused = gate.write("plan.md", PLAN + "more\n", version, agent="slow")
    assert "was deleted by carol." in refused.text
    desk.open(f"draft={refused['draft']}")
    desk.press("Land…")
    desk.says("carol has deleted plan.md.")
    assert "alice" not in desk.page.inner_text("#action")


def test_a_double_click_confirms_nothing(desk):
    page = desk.page
    draft = refuse_a_write(desk.gate)["draft"]
    desk.open(f"draft={draft}")
    for opener in ("Discard…", "Land…"):
        desk.press(opener)
        # A second click does nothing, wherever it falls and however late it comes.
        page.locator(".foot .primary:enabled").hover()
        page.mouse.down(click_count=2)
        page.mouse.up(click_count=2)
        desk.press("Cancel")
    # Nor does a tap that comes just as the button does.
    page.evaluate(
        """() => new MutationObserver(() => document.querySelector(".foot .primary")?.click())
          .observe(document.getElementById("action"), { childList: true })"""
    )
    page.get_by_role("button", name="Land…").dblclick()
    page.locator(".foot .primary:enabled").wait_for()
    assert desk.gate.workspace.drafts.details(draft, 0)["state"] == "waiting"


def test_a_claim_shows_in_the_preview_and_can_be_released_from_there(desk):
    page, gate = desk.page, desk.gate
    gate.put("src/a.md", "old\n")
    desk.open(f"commit={gate.put('src/a.md', 'new')['commit']}")
    gate.ok("claim_files", paths=["src"], seconds=600, agent="stuck")
    desk.press("Undo…")
    desk.says("src is claimed by stuck")
    page.locator("#action").get_by_role("link", name="Release…").click()
    desk.press("Release the claim", "Undo commit 2")
    desk.says("Undone, in")
    assert desk.held("src/a.md") == "old\n"


def test_an_answer_appears_on_the_screen_however_far_down_it_was_asked(desk):
    page, gate = desk.page, desk.gate
    for n in range(30):
        gate.put("a.md", f"{n}\n" * 60)
    desk.open("file=a.md")
    oldest = page.locator("details").last
    oldest.locator(".number").click()
    oldest.get_by_role("button", name="Restore…").click()
    desk.says("The file would change like this")
    desk.says("Restore number 1")
    desk.press("Restore number 1")
    desk.says("Restored, in")


def test_a_save_is_merged_from_the_version_that_a_person_names(desk, folder):
    page, gate = desk.page, desk.gate
    gate.put("plan.md", PLAN)
    for n in (1, 5):
        gate.edit("plan.md", f"task {n}: open", f"task {n}: done", agent="ann")
    (folder / "plan.md").write_text(PLAN.replace("9: open", "9: mine"))
    page.get_by_role("link", name="commit 4").click()
    desk.press("Made from an older version…")
    desk.says("task 5: done")
    page.get_by_label("Number 4 was made from").select_option("1")
    desk.says("task 1: done")
    desk.press("Keep both")
    desk.says("Recovered, in")
    assert all(each in desk.held("plan.md") for each in ("1: done", "5: done", "9: mine"))


def test_undoing_an_agent_names_what_it_leaves_and_takes_no_file_unseen(desk):
    gate = desk.gate
    for name in ("junk.md", ".env"):
        gate.put(name, "A=1\n", agent="rogue")
    desk.open("agent=rogue")
    desk.press("Undo all its work…")
    desk.says(".env is left as it is")
    gate.put("late.md", "late\n", agent="rogue")
    desk.press("Undo all by rogue")
    desk.says("late.md is now part of it.")
    assert desk.held("junk.md") and desk.held("late.md")
    desk.press("Undo all by rogue")
    desk.says("Undone, in")
    assert [desk.held(each) for each in ("junk.md", "late.md", ".env")] == [None, None, "A=1\n"]


def test_a_stale_save_over_committed_work_can_be_recovered(git, desk, folder):
    git.save(plan_md=PLAN)
    desk.gate.edit("plan.md", "task 1: open", "task 1: done", agent="ann")
    git.save()
    (folder / "plan.md").write_text(PLAN.replace("9: open", "9: mine"))
    desk.page.locator("#undone").get_by_text("Recover…").click()
    desk.press("Bring it back")
    desk.says("Recovered, in")
    assert all(each in desk.held("plan.md") for each in ("1: done", "9: mine"))


def test_a_confirmation_whose_answer_is_lost_is_not_done_twice(desk):
    def lose(route):
        route.fetch()
        route.abort()

    desk.gate.put("a.md", "old\n")
    desk.open(f"commit={desk.gate.put('a.md', 'new')['commit']}")
    desk.page.route("**/api/undo", lose, times=1)
    desk.press("Undo…", "Undo commit 2")
    desk.says("The server does not answer")
    desk.press("Undo commit 2")
    desk.says("There is nothing to undo")
    assert len(desk.gate.versions("a.md")) == 3
