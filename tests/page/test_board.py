import repositories

from .driving import MARKUP, PLAN, Board, refuse_a_write

git = repositories.git

# It lists the names, counts and tags that do not show whole, and what runs off the window.
CUT = """() => [...document.querySelectorAll("main :is(.agent, .fact, .tag, .ref, td)")].filter(
  (node) => node.scrollWidth > node.clientWidth + 1 ||
    node.getBoundingClientRect().right > node.closest(".card").getBoundingClientRect().right
).map((node) => node.textContent)"""


def test_the_page_follows_agents_live_and_says_when_it_cannot(local, ui, page, folder, store):
    page.goto(ui.link)
    page.get_by_text(f"casgate install claude-code {folder} --store {store}").wait_for()
    assert "token" not in page.url
    refuse_a_write(local)
    local.ok("claim_files", paths=["tasks/3"], seconds=60, agent="worker")
    (folder / "plan.md").write_text(PLAN)
    page.locator("#timeline").get_by_text("undid quick's number 2").wait_for()
    page.locator("#claims").get_by_text("tasks/3").wait_for()
    assert page.locator("#timeline .refused").count() == 1
    assert "plan.md" in page.inner_text("#hot") and page.locator("#chart .bar").count()
    page.reload()
    page.locator("#drafts a.path").click()
    row = page.locator("dialog tr", has_text="task 9: mine").first
    row.wait_for()
    assert row.locator(".code").all_inner_texts() == ["task 9: open", "task 9: mine"]
    page.keyboard.press("Escape")
    ui.close()
    page.get_by_text("The server does not answer").wait_for()


def test_what_agents_send_stays_text_and_fits_a_narrow_window(local, ui, page):
    name = MARKUP + "w" * 150
    refuse_a_write(local, name, MARKUP + "a" * 60, MARKUP + "t" * 300, MARKUP + "n" * 300)
    local.put(name, MARKUP, agent=MARKUP, note=MARKUP)
    local.ok("claim_files", paths=[name], seconds=60, agent=MARKUP, note=MARKUP)
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(ui.link)
    for opener in ("#drafts a", "#hot a", "#timeline .ref"):
        page.locator(opener).first.click()
        page.locator("dialog .code", has_text=MARKUP).first.wait_for()
        assert page.locator("main img, dialog img, i").count() == 0
        for part in ("html", "#timeline", "#sheet-body"):
            assert page.locator(part).evaluate("node => node.scrollWidth <= node.clientWidth"), part
        page.keyboard.press("Escape")


def test_a_used_link_says_what_to_do(ui, page, store):
    ui.sign_in()
    page.goto(ui.link)
    assert "newest link" in page.get_by_role("alert").inner_text()
    page.goto(ui.next_link())
    page.get_by_text("Nothing yet.").wait_for()
    assert not store.exists()


def test_a_late_diff_does_not_replace_the_text_that_was_asked_for_next(local, ui, page):
    local.put("a.txt", "one\n")
    held = []
    page.route("**/diff?*", lambda route: held.append(route))
    page.goto(ui.link)
    with page.expect_request("**/diff?*"):
        page.get_by_role("link", name="a.txt").first.click()
    page.get_by_role("button", name="Whole text").click()
    page.locator("pre.text").wait_for()
    with page.expect_response("**/diff?*") as late:
        held[0].continue_()
    late.value.finished()
    page.evaluate("() => new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
    assert page.locator("pre.text").all_text_contents() == ["one\n"]


def test_closing_a_sheet_does_not_take_the_keyboard_back_later(local, ui, page):
    commit = local.put("a.txt", "one\n")["commit"]
    page.goto(ui.link)
    page.get_by_role("link", name=f"commit {commit}").click()
    page.locator("dialog[open]").wait_for()
    focused = page.evaluate(
        """() => new Promise((done) => {
          const sheet = document.getElementById("sheet");
          sheet.addEventListener("close", () => done(document.activeElement.name));
          document.getElementById("close").click();
          document.querySelector("#find input").focus();
        })"""
    )
    assert focused == "path"


def test_long_lists_stay_live_and_in_their_place_and_work_goes_to_git(local, ui, page, git, folder):
    git.save(plan_md=PLAN)
    for n in range(12):
        local.edit("plan.md", f"task {n}: open", f"task {n}: done", agent=f"a-long-agent-name-{n}")
    for n in range(60):
        local.ok("append_file", path="log/a.txt", content=f"{n}\n", agent="ann")
    (folder / "plan.md").write_bytes(PLAN.encode() + b"more\n")
    page.set_viewport_size({"width": 1280, "height": 900})
    page.goto(ui.link)
    page.get_by_role("button", name="Show older").click()
    page.get_by_role("link", name="commit 1", exact=True).wait_for()
    # However long the older rows take, a new commit does not wait for them.
    page.route("**/api/timeline?*", lambda route: None)
    commit = local.put("new.md", "new\n", agent="ann")["commit"]
    page.get_by_role("link", name=f"commit {commit}").wait_for()
    page.locator("#timeline").get_by_text("undid 10 changes").wait_for()
    assert page.locator("#timeline li").count() == commit
    board = Board(page, local, folder)
    for address, inner in (("file=plan.md", "undid 10"), ("file=log", "log/a.txt")):
        board.open(address)
        page.locator("summary", has_text=inner).first.wait_for()
        for part in ("html", "#timeline", "#sheet-body", "summary"):
            assert page.locator(part).first.evaluate("node => node.scrollWidth <= node.clientWidth")
    page.keyboard.press("Escape")

    page.locator("#uncommitted li", has_text="ann").get_by_text("Commit…").click()
    board.press("Commit to git…")
    page.get_by_label("Commit message").fill("Keep a log")
    board.press("Make the git commit")
    board.close_after("Committed, in git commit")
    assert git("show", "--format=%s", "--name-only").split("\n\n") == [
        "Keep a log",
        "log/a.txt\nnew.md\n",
    ]


def test_names_and_counts_show_whole_at_any_width(git, desk):
    page, gate = desk.page, desk.gate
    git.save(readme_md="x")
    names = [f"gemini-cli-mcp-client/k3f9x{n}.a7bq" for n in (2, 3)]
    changes = [{"action": "append", "path": f"{n}.md", "content": "x"} for n in range(77)]
    gate.ok("commit_changes", changes=changes, agent=names[0])
    refuse_a_write(gate, agent=names[1], note="a note that is long enough to need room " * 3)
    gate.ok("claim_files", paths=["src"], seconds=60, agent=names[1], note="renaming")
    page.locator("#uncommitted").get_by_text("77 files").wait_for()
    for part in ("#agents", "#claims", "#drafts"):
        page.locator(part).get_by_text(names[1]).wait_for()
    for width in (1280, 960, 390):
        page.set_viewport_size({"width": width, "height": 900})
        assert page.evaluate(CUT) == [], width


def test_the_keyboard_reaches_a_draft_at_once_and_keeps_its_place(desk):
    page, gate = desk.page, desk.gate
    refuse_a_write(gate)
    page.locator("#drafts a.path").wait_for()
    for key in ("Tab", "Tab", "Enter", "Tab"):
        page.keyboard.press(key)
    page.locator("#drafts a.path:focus").press("Enter")
    page.get_by_role("button", name="Discard…").press("Enter")
    desk.says("Nobody can land it")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    page.locator("button:focus", has_text="Discard…").press("Enter")
    desk.press("Discard the draft")
    page.locator("#action :focus", has_text="The draft is dropped.").press("Escape")
    page.locator("#drafts:focus", has_text="No refused write").wait_for()


def test_no_row_moves_under_the_pointer(desk):
    page, gate = desk.page, desk.gate
    first = page.get_by_role("link", name=f"commit {gate.put('a.md', 'a')['commit']}")
    first.hover()
    place = first.bounding_box()
    commit = gate.put("b.md", "b")["commit"]
    page.locator(".held").wait_for()
    assert first.bounding_box() == place
    page.mouse.move(1, 1)
    page.get_by_role("link", name=f"commit {commit}").wait_for()


def test_the_agent_and_file_filters_combine(desk):
    page, gate = desk.page, desk.gate
    for agent in ("ann", "bob"):
        for name in ("notes/a.md", "b.md"):
            gate.ok("append_file", path=name, content=f"{agent}\n", agent=agent)
    page.get_by_label("Show one agent's changes").select_option("ann")
    files = page.get_by_label("Show the changes to one file or folder")
    for text, expected in (("notes", "notes/a.md"), ("B.m", "b.md")):
        files.fill(text)
        files.press("Enter")
        page.locator("#timeline li:only-child", has_text=expected).get_by_text("ann").wait_for()
    files.fill("typo")
    files.press("Enter")
    page.locator("#timeline .empty", has_text="No change matches.").wait_for()
    assert page.inner_text("#status") == "Live"


def test_a_claim_on_a_folder_above_is_listed(local, start, page, folder):
    local.put("src/a.md", "a")
    commit = local.put("src/a.md", "b")["commit"]
    local.ok("claim_files", paths=["."], seconds=60, agent="wide")
    page.goto(start(folder / "src").link)
    page.locator("#claims li", has_text="wide").get_by_text("a folder above").wait_for()
    board = Board(page, local, folder)
    board.open(f"commit={commit}")
    board.press("Undo…")
    board.says(f"{folder} is claimed by wide")


def test_restore_is_offered_only_where_the_text_is_kept(desk):
    for name in (".env", "a.md"):
        for text in ("A=1\n", "A=2\n"):
            desk.gate.put(name, text)
    for name, count in ((".env", 0), ("a.md", 2)):
        desk.open(f"file={name}")
        desk.page.locator("#sheet-title", has_text=name).wait_for()
        desk.page.locator("details").first.wait_for()
        assert desk.page.locator("button", has_text="Restore…").count() == count
