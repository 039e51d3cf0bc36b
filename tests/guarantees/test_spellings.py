"""A file has one identity where the disk ignores case and the form of accents."""

import os
import sys
from unicodedata import normalize

import apfs
import pytest
from harness import InProcess

from casgate.store.base import windows_names
from casgate.store.base.progress import silent

COMPOSED = "caf\u00e9.md"
DECOMPOSED = normalize("NFD", COMPOSED)


@pytest.fixture
def mac(folder, monkeypatch):
    """The folder on a disk that ignores case: the real one, or else a layer over Linux's."""
    if sys.platform == "linux":
        apfs.apply_to(folder, monkeypatch)
    (folder / "README").write_bytes(b"")
    if not (folder / "readme").exists():
        pytest.skip("this disk tells case apart")
    return folder


def test_gitignore_ignores_case_where_the_disk_does(mac, connect):
    (mac / ".gitignore").write_text("private/\n")
    (mac / "Private").mkdir()
    (mac / "Private/a").write_text("hunter2\n")
    gate = connect([mac])
    assert gate.ok("search_files", pattern="hunter2")["matches"] == []
    (match,) = gate.ok("search_files", pattern="hunter2", ignored=True)["matches"]
    assert "version" not in match  # A version would store its text.


def edit(path, old, new):
    return {"action": "edit", "path": path, "edits": [{"old_text": old, "new_text": new}]}


@pytest.mark.parametrize(
    ("one", "other"), [("Docs/Plan.md", "docs/PLAN.md"), (DECOMPOSED, COMPOSED)]
)
def test_a_commit_that_edits_two_spellings_keeps_both_edits(mac, serve, one, other):
    server = serve()
    first = server.put(one, "a\nb\n")
    server.ok("commit_changes", changes=[edit(one, "a", "A"), edit(other, "b", "B")])
    assert (mac / one).read_bytes() == b"A\nB\n"
    assert server.write(other, "stale\n", first["version"]).error == "conflict"
    assert [each["number"] for each in server.versions(other)] == [2, 1]
    assert server.read(other)["path"] == one


def test_a_commit_that_makes_two_spellings_makes_one_file(mac, local):
    changes = [
        {"action": "append", "path": path, "content": text}
        for path, text in [("New/Log.md", "a\n"), ("new/log.md", "b\n"), ("NEW/c", "c\n")]
    ]
    local.ok("commit_changes", changes=changes)
    assert sorted(os.listdir(mac / "New")) == ["Log.md", "c"]
    assert local.text_of("new/LOG.md") == "a\nb\n"


@pytest.mark.parametrize("exists", [True, False])
def test_a_claim_covers_every_spelling(mac, local, exists):
    if exists:
        local.put("Docs/Plan.md", "a\n")
    holder = local.ok("claim_files", paths=["Docs/Plan.md"], agent="ann", seconds=60)["holder"]
    assert local.call("append_file", path="docs/plan.md", content="b\n").error == "claimed"
    assert local.call("claim_files", paths=["DOCS"], agent="bob", seconds=60).error == "claimed"
    local.ok("claim_files", paths=["docs/plan.md"], agent=holder, seconds=0)
    local.ok("append_file", path="docs/plan.md", content="b\n")


def test_no_spelling_gets_past_a_guard(mac, connect):
    (mac / "Private").mkdir()
    (mac / "Private/k.txt").write_bytes(b"k" * 9)
    gate = connect([mac], mac / "store.db", excludes=["private/", "later/"])
    for path in ("PRIVATE/k.txt", "Private/k.txt", "LATER/new", "STORE.DB", "Store.db-WAL"):
        assert gate.call("read_file", path=path).error == "not_allowed", path
    assert gate.ok("search_files", pattern="k{9}")["matches"] == []
    assert gate.write(".GIT/config", "x").error == "not_allowed"


def test_a_tokens_prefix_covers_the_folder_however_it_is_spelled(mac, local, portal):
    local.put("Docs/a", "a")
    local.put("other/b", "b")
    token, _ = local.workspace.tokens.create("t", prefixes=[local.workspace.roots[0] + "/docs"])
    narrow = InProcess(local.workspace.for_token(token), portal)
    assert narrow.text_of("DOCS/a") == "a"
    assert narrow.call("read_file", path="OTHER/b").error == "not_allowed"


@pytest.mark.parametrize("path", ["plan.md", "docs"])
def test_a_rename_can_change_only_the_case(mac, local, path):
    file = "docs/a" if path == "docs" else path
    local.put(file, "a\n")
    moved = local.ok("move_file", source=path, destination=path.upper())
    assert sorted(os.listdir(mac)) == sorted(["README", path.upper()])
    assert local.text_of(file) == "a\n" and len(local.versions(file)) == 2
    local.ok("revert_changes", commit=moved["commit"])
    assert sorted(os.listdir(mac)) == sorted(["README", path])


def test_a_history_follows_a_file_that_is_renamed_outside_or_made_again(mac, local):
    local.put("plan.md", "one\n")
    os.rename(mac / "plan.md", mac / "away")
    os.rename(mac / "away", mac / "Plan.md")
    seen = local.read("plan.md")
    assert (seen["path"], seen["number"]) == ("Plan.md", 1)
    local.ok("delete_file", path="plan.md", expected_version=seen["version"])
    assert local.put("PLAN.md", "two\n")["number"] == 3
    assert local.read("plan.md", at=1)["content"] == "one\n"


@pytest.mark.linux
def test_histories_under_two_spellings_are_joined_and_forgotten_together(
    tmp_path, connect, monkeypatch
):
    top = tmp_path.resolve() / "disk"
    (top / "proj").mkdir(parents=True)
    (top / "Proj").mkdir()
    lower, upper = connect([top / "proj"]), connect([top / "Proj"])
    # Where case is told apart, these make the rows that 0.1 made for one file on a Mac.
    for gate, path, text in [(lower, "plan.md", "1"), (upper, "Plan.md", "2")] * 2:
        gate.put(path, gate.call("read_file", path=path).get("content", "") + text)
    (top / "proj/plan.md").unlink()
    (top / "proj").rmdir()
    apfs.apply_to(top, monkeypatch)

    gate = connect([top / "PROJ"])
    numbers = [each["number"] for each in gate.versions("plan.md")]
    assert [gate.read("plan.md", at=n)["content"] for n in numbers] == ["22", "11", "2", "1"]
    assert gate.workspace.upkeep.verify(silent).problems == []
    gate.workspace.upkeep.forget(gate.workspace.resolve("PLAN.MD"), silent)
    assert gate.call("read_file", path="plan.md", at=1).error == "not_found"


def test_a_disk_that_tells_case_apart_keeps_two_files(tmp_path, connect):
    (top := tmp_path / "exact").mkdir()
    (top / "plan.md").write_bytes(b"a")
    if (top / "PLAN.md").exists():
        pytest.skip("this disk ignores case")
    gate = connect([top], excludes=["private/"])
    gate.ok("claim_files", paths=["plan.md"], agent="ann", seconds=60)
    assert gate.write("Plan.md", "b")["number"] == gate.write("PRIVATE/k", "c")["number"] == 1
    assert (gate.text_of("plan.md"), gate.text_of("Plan.md")) == ("a", "b")


def test_a_very_deep_path_is_an_ordinary_error(mac, local):
    error = local.call("read_file", path="\u00e9/" * 1200 + "a").error
    assert error in ("not_found", "invalid_arguments")


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        (".env::$DATA", "stream"),
        ("C:plan.md", "stream"),
        ("what?.md", "cannot hold"),
        ("/??/UNC/host/share", "cannot hold"),
        (".env.", "cannot end"),
        ("docs /a", "cannot end"),
        ("docs/NUL.txt", "devices"),
        ("com1", "devices"),
        ("C:/a/../b/./.gitignore", None),
        ("../..", None),
        ("console/auxiliary.md", None),
    ],
)
def test_names_that_windows_takes_for_something_else_are_known(name, fault):
    found = windows_names.fault_in(name)
    assert fault in found if fault else found is None
