import http.client
import json
import shutil
import subprocess
from urllib.parse import urlsplit

import pytest
import repositories
import warm
from harness import CASGATE

from casgate.server.ui.actions import ACTIONS
from casgate.store.db.tables import audit

git = repositories.git

PLAN = "".join(f"task {n}: open\n" for n in range(12))
MARKUP = "<img src=x onerror=alert(1)><i>x"


class Ui:
    def __init__(self, *arguments):
        command = [*CASGATE, "ui", *map(str, arguments), "--agent", "owner"]
        self.process = warm.popen(command, stdout=subprocess.PIPE, text=True)
        self.link = self.next_link()
        self.port = urlsplit(self.link).port
        self.session = None

    def next_link(self):
        return next(line.split()[-1] for line in self.process.stdout if "#token=" in line)

    def ask(self, path, method="GET", secret=None, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)
        headers["Authorization"] = f"Bearer {secret or self.session}"
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        body = response.read()
        connection.close()
        is_json = response.getheader("content-type") == "application/json"
        response.data = json.loads(body) if is_json else body
        return response

    def sign_in(self):
        response = self.ask("/api/session", "POST", self.link.partition("=")[2])
        self.session = response.data.get("session", self.session)
        return response

    def close(self):
        self.process.terminate()
        self.process.wait()
        self.process.stdout.close()


@pytest.fixture
def start():
    started = []
    yield lambda *arguments: started.append(Ui(*arguments)) or started[-1]
    for each in started:
        each.close()


@pytest.fixture
def ui(start, folder):
    return start(folder)


@pytest.fixture(scope="module")
def window():
    """Stays open with a blank tab, as a new window costs Chromium far more than a new tab."""
    playwright = pytest.importorskip("playwright.sync_api", reason="needs the `browser` extra")
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "chrome"))), None)
    if not path:
        pytest.skip("needs Chromium on the PATH")
    with playwright.sync_playwright() as driver:
        context = driver.chromium.launch(executable_path=path).new_context()
        context.new_page()
        yield context


@pytest.fixture
def page(window):
    """Fails the test on a script error, an alert or a breach of the content security policy."""
    faults = []
    with window.new_page() as page:
        page.set_default_timeout(15_000)
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
        yield page
        # A later test's server may get the same port, and must not meet this one's session.
        if page.url.startswith("http"):
            page.evaluate("localStorage.clear()")
    assert not faults


def refuse_a_write(gate, path="plan.md", agent="slow", text="mine", note=None):
    version = gate.put(path, PLAN, agent="planner")["version"]
    gate.edit(path, "task 1: open", "task 1: done", agent="quick")
    return gate.write(path, PLAN.replace("9: open", f"9: {text}"), version, agent=agent, note=note)


def test_only_the_page_itself_gets_in_and_only_once_a_link(local, ui, folder):
    commit = local.put("a.txt", "private\n")["commit"]
    token, undo = ui.link.partition("=")[2], f"/api/undo?commit={commit}"
    assert ui.link.startswith("http://127.0.0.1:")
    for secret in ("wrong", token):
        assert ui.ask("/api/overview", secret=secret).status == 401
        assert ui.ask(undo, "POST", secret).status == 401
    assert ui.ask("/api/session", "POST", token, Origin="https://site.example").status == 403
    first = ui.sign_in()
    assert (first.status, first.getheader("set-cookie"), ui.sign_in().status) == (200, None, 401)
    assert ui.ask("/api/overview").status == 200
    for foreign in (
        {"Host": f"site.example:{ui.port}"},
        {"Origin": f"http://127.0.0.1:{ui.port + 1}"},
        {"Origin": "null"},
    ):
        assert {ui.ask(undo, "POST", **foreign).status, ui.ask("/", **foreign).status} == {403}
    for action in ACTIONS:
        assert ui.ask(f"/api/{action}?commit={commit}").status == 405
        assert ui.ask(f"/api/{action}", "POST", "wrong").status == 401
        assert ui.ask(f"/api/{action}", "POST", Origin="https://site.example").status == 403
    assert (folder / "a.txt").exists()
    assert "default-src 'none'" in ui.ask("/").getheader("content-security-policy")
    ui.link = ui.next_link()
    assert ui.sign_in().status == 200


def test_the_page_reaches_only_its_folders(connect, tmp_path, ui):
    (other := tmp_path / "other").mkdir()
    draft = refuse_a_write(connect([other]))["draft"]
    ui.sign_in()
    seen = ui.ask("/api/overview").data
    assert (seen["timeline"]["items"], seen["drafts"]["listed"]) == ([], [])
    assert (seen["stats"]["writes"], ui.ask("/api/files?text=plan").data["listed"]) == (0, [])
    for path, status in {
        "history?path=../other/plan.md": 403,
        "diff?path=../other/plan.md&number=1": 403,
        "text?path=../other/plan.md&number=1": 403,
        "recover-preview?path=../other": 403,
        "restore-preview?path=../other/plan.md&number=1": 403,
        "release-preview?path=../other": 403,
        "git-commit-preview?path=../other&by=quick": 403,
        f"resolve-preview?draft={draft}&discard=yes": 404,
        "undo-preview?by=quick": 404,
        "undo-preview?commit=1&take=[1]": 400,
        "commit?commit=1": 404,
        "undo-preview?commit=1": 404,
        f"draft?draft={draft}": 404,
        "commit?commit=" + "9" * 30: 400,
        "history?path=%00": 400,
    }.items():
        assert ui.ask(f"/api/{path}").status == status, path


def test_the_timeline_joins_commits_and_conflicts_on_either_backend(gate, monkeypatch):

    landed, waiting = (refuse_a_write(gate, name)["draft"] for name in ("a.md", "b.md"))
    commit = gate.ok("resolve_conflict", draft=landed)["commit"]
    for stretch in (2000, 3):
        monkeypatch.setattr(audit, "_STRETCH", stretch)
        items = gate.workspace.history.timeline(50)["items"]
        outcomes = ["resolved", *["conflict", "written", "written"] * 2]
        assert [each["outcome"] for each in items] == outcomes
        fates = [(each["draft"], each["landed"]) for each in items if "draft" in each]
        assert fates == [(waiting, None), (landed, commit)]


def test_the_page_follows_agents_live_and_says_when_it_cannot(local, ui, page, folder):
    page.goto(ui.link)
    page.get_by_text(f"casgate install claude-code {folder}").wait_for()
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
    assert row.locator(".code").all_inner_texts() == ["task 9: open", "task 9: mine"]
    page.keyboard.press("Escape")
    ui.close()
    page.get_by_text("The server does not answer").wait_for()


def test_undo_is_previewed_and_then_confirmed_by_keyboard(local, ui, page):
    local.put("plan.md", PLAN)
    commit = local.edit("plan.md", "task 1: open", "task 1: wrong")["commit"]
    local.edit("plan.md", "task 9: open", "task 9: done")
    page.goto(ui.link)
    page.get_by_role("link", name=f"commit {commit}").press("Enter")
    page.get_by_role("button", name="Undo…").press("Enter")
    page.locator(".preview .new", has_text="task 1: open").wait_for()
    assert "wrong" in local.text_of("plan.md")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    page.get_by_text("Undone, in").wait_for()
    assert local.text_of("plan.md") == PLAN.replace("9: open", "9: done")
    assert local.versions("plan.md")[0]["agent"] == "owner"
    page.locator("#timeline").get_by_text("owner").wait_for()
    page.keyboard.press("Escape")
    page.locator("a:focus", has_text=f"commit {commit}").wait_for()

    page.keyboard.press("/")
    page.keyboard.type("plan.md\n")
    page.locator("details[open] .old", has_text="task 1: wrong").wait_for()
    page.locator("dialog").get_by_role("link", name="commit 1").press("Enter")
    page.get_by_role("button", name="Undo…").press("Enter")
    page.get_by_text("are in the way of the undo").wait_for()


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


def test_the_timeline_counts_all_files_of_a_commit_that_its_limit_cuts(gate):
    changes = [{"action": "append", "path": f"{n}.md", "content": "x"} for n in range(12)]
    gate.ok("commit_changes", changes=changes)
    gate.put("last.md", "x")
    items = gate.workspace.history.timeline(5)["items"]
    assert [len(each["versions"]) + each["more"] for each in items] == [1, 12]


@pytest.fixture
def board(join, start, page, folder, request, workspace_name):
    """The page and the tools on one workspace, on each backend in turn."""
    gate, where = join(), [folder]
    if gate.workspace.roots == ("/",):
        where = ["--store", request.getfixturevalue("postgres").url, "--workspace", workspace_name]
    page.set_viewport_size({"width": 1280, "height": 900})
    page.goto(start(*where).link)
    page.get_by_text("Nothing yet.").wait_for()
    return Board(page, gate, None if where[1:] else folder)


class Board:
    def __init__(self, page, gate, folder):
        self.page, self.gate, self._folder = page, gate, folder

    def open(self, address):
        self.page.evaluate("address => location.hash = address", address)

    def press(self, *names):
        for name in names:
            self.page.locator("dialog").get_by_role("button", name=name, exact=True).first.click()

    def close_after(self, text):
        self.page.locator("#action").get_by_text(text).wait_for()
        self.page.keyboard.press("Escape")

    def held(self, name):
        """Return a file's text, from the disk where there is one."""
        if not self._folder:
            return self.gate.call("read_file", path=name).get("content")
        file = self._folder / name
        return file.read_bytes().decode() if file.exists() else None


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
    page.locator("details .number", has_text="5").wait_for()
    board.press("Restore number 3")
    page.get_by_text("has changed since the preview").wait_for()
    third.get_by_role("button", name="Restore…").click()
    board.press("Restore number 3")
    board.close_after("Restored, in")
    assert board.held("b.md") == PLAN.replace("task 1: open", "task 1: built on")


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
