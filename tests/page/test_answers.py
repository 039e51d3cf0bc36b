from casgate.server.ui.actions import ACTIONS
from casgate.store.db.tables import audit

from .driving import refuse_a_write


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
        items = gate.workspace.timeline.latest(50)["items"]
        outcomes = ["resolved", *["conflict", "written", "written"] * 2]
        assert [each["outcome"] for each in items] == outcomes
        fates = [(each["draft"], each["landed"]) for each in items if "draft" in each]
        assert fates == [(waiting, None), (landed, commit)]


def test_the_timeline_counts_all_files_of_a_commit_that_its_limit_cuts(gate):
    changes = [{"action": "append", "path": f"{n}.md", "content": "x"} for n in range(12)]
    gate.ok("commit_changes", changes=changes)
    gate.put("last.md", "x")
    items = gate.workspace.timeline.latest(5)["items"]
    assert [len(each["versions"]) + each["more"] for each in items] == [1, 12]


def test_the_timeline_filters_before_its_limit(gate, monkeypatch):
    refuse_a_write(gate, "a.md", agent="rare")
    for n in range(4):
        refuse_a_write(gate, f"notes/{n}.md", agent="often")
    timeline, resolve = gate.workspace.timeline, gate.workspace.resolve
    for stretch in (2000, 3):
        monkeypatch.setattr(audit, "_STRETCH", stretch)
        assert [each["path"] for each in timeline.latest(2, "rare")["items"]] == ["a.md"]
        assert timeline.latest(2, "rare", resolve("notes"))["items"] == []
        found = timeline.latest(3, "often", resolve("notes"))
        assert (len(found["items"]), found["more"]) == (3, True)


def test_nothing_is_changed_without_the_token_of_its_preview(local, ui, folder):
    local.put("a.txt", "one\n")
    commit = local.put("a.txt", "two\n")["commit"]
    draft = refuse_a_write(local)["draft"]
    local.ok("claim_files", paths=["b.txt"], seconds=60)
    ui.sign_in()
    for action in (
        f"undo?commit={commit}",
        "restore?path=a.txt&number=1",
        f"resolve?draft={draft}",
        f"resolve?draft={draft}&discard=yes",
        "release?path=b.txt",
    ):
        for token in ("", "&token=wrong"):
            assert ui.ask(f"/api/{action}{token}", "POST").status == 409, action
    assert (folder / "a.txt").read_text() == "two\n"
