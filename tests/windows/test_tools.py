"""Each tool, through a server on Windows' pipes, names and locks."""

import os
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest


def test_a_conflict_is_kept_as_a_draft_and_merged(servers, place):
    ann, bob = servers
    path = place / "Plan.md"
    path.write_bytes(b"\xef\xbb\xbf# A\r\n\r\none\r\n\r\n# B\r\n\r\ntwo\r\n")
    seen = bob.read(path)
    assert ann.edit(path, "one", "\u00e9in").error is None
    refused = bob.write(path, seen["content"].replace("two", "zwei"), seen["version"])
    assert refused.error == "conflict"
    bob.ok("resolve_conflict", draft=refused["draft"])
    assert path.read_bytes().decode() == "\ufeff# A\r\n\r\n\u00e9in\r\n\r\n# B\r\n\r\nzwei\r\n"
    assert [each["agent"] for each in ann.versions(path)] == ["bob", "ann", "outside"]


def test_files_are_committed_moved_deleted_and_brought_back(server, place):
    a, b = str(place / "deep" / "a.py"), str(place / "b.txt")
    changes = [{"action": "write", "path": path, "content": "x = 1\n"} for path in (a, b)]
    server.ok("commit_changes", changes=changes)
    server.ok("append_file", path=b, content="more\n")
    server.ok("move_file", source=str(place / "deep"), destination=str(place / "moved"))
    files = server.ok("read_files", paths=[str(place / "moved/a.py"), b])["files"]
    assert [each["content"] for each in files] == ["x = 1\n", "x = 1\nmore\n"]
    deleted = server.ok("delete_file", path=b, expected_version=files[1]["version"])
    assert os.listdir(place) == ["moved"]
    server.ok("revert_changes", commit=deleted["commit"])
    assert len(server.ok("search_files", pattern=r"x = \d", path=str(place))["matches"]) == 2
    assert len(server.ok("list_files", path=str(place))["entries"]) >= 2
    assert len(server.ok("list_files", path=b)["entries"]) == 1


def test_a_claim_stops_another_server_and_a_wait_hears_of_a_write(servers, place):
    ann, bob = servers
    path = str(place / "Queue.md")
    holder = ann.ok("claim_files", paths=[path], seconds=600)["holder"]
    assert bob.write(path.lower(), "mine\n").error == "claimed"
    first = ann.put(path, "one\n", agent=holder)
    wait = bob.start("wait_for_change", path=path, since=first["version"], timeout=50)
    ann.ok("append_file", path=path, content="two\n", agent=holder)
    assert bob.finish(wait)["changed"]


def test_two_racing_servers_lose_nothing(servers, place):
    path = place / "count.txt"
    path.write_bytes(b"")

    def work(server):
        for index in range(10):
            while True:
                seen = server.read(path)
                line = f"{server.process.pid} {index}\n"
                result = server.write(path, seen["content"] + line, seen["version"])
                if not result.error:
                    break
                assert result.error in ("conflict", "busy"), result.text

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(work, servers))
    lines = path.read_bytes().splitlines()
    assert len(lines) == len(set(lines)) == 20


def test_a_large_file_is_paged_and_appended_to(server, place):
    path = place / "large.log"
    path.write_bytes(b"a line of the log\n" * 30_000)
    page = server.read(path)
    server.ok("append_file", path=str(path), content="end\n", expected_version=page["version"])
    assert server.read(path, tail=1)["content"] == "end\n"


def test_a_file_that_is_held_open_is_busy_and_its_draft_lands_later(server, place):
    path = place / "held.md"
    version = server.put(path, "old\n")["version"]
    with open(path, "rb"):
        refused = server.write(path, "new\n", version)
    assert refused.error == "busy" and path.read_bytes() == b"old\n"
    server.ok("resolve_conflict", draft=refused["draft"])
    assert path.read_bytes() == b"new\n" and os.listdir(place) == ["held.md"]


def test_a_rename_can_change_only_the_case(server, place):
    server.put(place / "plan.md", "a\n")
    server.ok("move_file", source=str(place / "plan.md"), destination=str(place / "Plan.md"))
    assert os.listdir(place) == ["Plan.md"]
    assert len(server.versions(place / "PLAN.MD")) == 2


@pytest.mark.parametrize(
    ("name", "error", "cause"),
    [
        ("what?.md", "invalid_arguments", "cannot hold"),
        (".env::$DATA", "invalid_arguments", "stream"),
        (".env.", "invalid_arguments", "cannot end"),
        ("nul.txt", "invalid_arguments", "devices"),
        ("file/below", "invalid_arguments", "is a file"),
        ("PRIVATE/k.txt", "not_allowed", "excluded"),
    ],
)
def test_a_name_that_cannot_be_written_says_why(server, place, name, error, cause):
    (place / "file").write_bytes(b"")
    result = server.write(f"{place}\\{name}", "x")
    assert result.error == error and cause in result.text, result.text
    assert os.listdir(place) == ["file"]


def test_a_network_path_is_refused_before_it_is_looked_at(local, monkeypatch):
    monkeypatch.setattr(local.workspace.backend, "real_path", pytest.fail)
    for path in (r"\\localhost\share\a", "//localhost/share/a", r"\\?\C:\a", r"\\.\pipe\a"):
        assert local.call("read_file", path=path).error == "not_allowed"


def test_a_damaged_store_is_set_aside(connect, folder, store):
    store.parent.mkdir()
    with closing(sqlite3.connect(store)) as database:
        database.execute("CREATE TABLE t (a)")
    store.write_bytes(b"damaged" * 1000)
    assert connect([folder]).put("a", "a")["number"] == 1
    assert list(store.parent.glob("*.damaged-*"))
