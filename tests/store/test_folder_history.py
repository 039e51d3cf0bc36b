import os
import shutil
import sqlite3
import threading
from contextlib import closing, contextmanager

import pytest
from trees import plant_text

from casgate.store.base.errors import GateError
from casgate.store.base.limits import MAX_FILE_BYTES
from casgate.store.db.sqlite.database import DiskFault
from casgate.store.working_copy import disk, scan, scan_batch
from casgate.store.working_copy.disk import Disk


class Looker:
    """Asks what has changed since it last looked."""

    def __init__(self, gate, path=None):
        self._gate, self._path, self._cursor = gate, path, None
        self.first = self.changes()

    def versions(self, **arguments):
        result = self._gate.ok("list_versions", path=self._path, since=self._cursor, **arguments)
        self._cursor, self.partial = result["cursor"], "partial" in result
        return result["versions"]

    def changes(self):
        return sorted((each["action"], each["path"]) for each in self.versions(limit=1000))


def count(store, rows):
    with closing(sqlite3.connect(store)) as database:
        return database.execute(f"SELECT COUNT(*) FROM {rows}").fetchone()[0]


@pytest.fixture
def settled(monkeypatch):
    """Stamps count at once, as they do for files that are a few seconds old."""
    monkeypatch.setattr(Disk, "_is_past", lambda self, found: True)


def test_one_call_tells_what_changed_in_files_that_nobody_read(serve, folder):
    plant_text(folder, "changed", "gone", "touched", "sub/same-size")
    looker = Looker(serve())
    assert looker.first == []
    plant_text(folder, "changed", "new", "fresh/deep/new", text="other text\n")
    before = (folder / "sub/same-size").stat()
    plant_text(folder, "sub/same-size", text="TEXT\n")
    os.utime(folder / "sub/same-size", ns=(before.st_atime_ns, before.st_mtime_ns))
    (folder / "gone").unlink()
    (folder / "touched").touch()
    versions = looker.versions()
    assert sorted((each["action"], each["path"]) for each in versions) == [
        ("create", "fresh/deep/new"),
        ("create", "new"),
        ("delete", "gone"),
        ("write", "changed"),
        ("write", "sub/same-size"),
    ]
    assert {(each["agent"], each["commit"]) for each in versions} == {
        ("outside", commit) for commit in range(1, 6)
    }
    assert looker.changes() == []


def test_a_first_scan_keeps_no_text_and_a_read_fills_it_in(local, folder, store):
    plant_text(folder, "a", "b")
    looker = Looker(local)
    assert (count(store, "versions"), count(store, "blobs")) == (2, 0)
    read = local.read("a")
    assert read["number"] == 1
    assert local.write("a", "new\n", read["version"]).error is None
    (change,) = looker.versions(diff=True)
    assert "-text" in change["diff"] and "+new" in change["diff"]


def test_a_new_file_has_a_diff_unless_it_is_secret(local, folder, store):
    looker = Looker(local)
    plant_text(folder, "new", ".env")
    diffs = {each["path"]: each.get("diff") for each in looker.versions(diff=True)}
    assert "+text" in diffs["new"] and diffs[".env"] is None
    assert count(store, "blobs") == 1


def test_a_new_file_is_a_create_although_a_read_gets_to_it_first(local, folder):
    plant_text(folder, "old", "build/old", "old.log")
    plant_text(folder, ".gitignore", text="build/\n*.log\n")
    looker = Looker(local)
    plant_text(folder, "sub/new")
    for name in ("old", "sub/new", "build/old", "old.log"):
        local.read(name)
    assert looker.changes() == [("create", "sub/new")]


def test_ignored_files_count_only_once_they_have_a_history(local, folder):
    plant_text(folder, ".gitignore", text="build/\n")
    plant_text(folder, "build/read", "build/unread", ".git/HEAD")
    looker = Looker(local)
    local.read("build/read")
    plant_text(folder, "build/read", "build/unread", "build/new", ".git/HEAD", text="changed\n")
    assert looker.changes() == [("write", "build/read")]


def test_a_file_that_comes_into_view_is_not_new(connect, folder):
    plant_text(folder, "build/a", "a.log", "private/a", "sub/a.key")
    plant_text(folder, ".gitignore", text="build/\n*.log\n")
    Looker(connect([folder], excludes=["private/", "*.key"]))
    (folder / ".gitignore").unlink()
    looker = Looker(connect([folder]))
    assert looker.first == [("delete", ".gitignore")]
    plant_text(folder, "build/b", "private/b")
    assert looker.changes() == [("create", "build/b"), ("create", "private/b")]


def test_a_scan_covers_its_own_folder_and_those_below(local, folder):
    plant_text(folder, "one/deep/a", "two/a")
    Looker(local, "one")
    plant_text(folder, "one/deep/b", "two/b")
    assert Looker(local, "one/deep").first == [("create", "one/deep/b")]
    plant_text(folder, "one/c")
    assert Looker(local).first == [("create", "one/c"), ("create", "one/deep/b")]


def test_folders_that_move_go_and_come_back_are_followed(local, folder):
    plant_text(folder, "old/a", "file")
    looker = Looker(local)
    (folder / "old").rename(folder / "new")
    (folder / "file").unlink()
    plant_text(folder, "file/inside")
    assert looker.changes() == [
        ("create", "file/inside"),
        ("create", "new/a"),
        ("delete", "file"),
        ("delete", "old/a"),
    ]
    shutil.copytree(folder / "new", folder / "old")
    assert looker.changes() == [("create", "old/a")]


@pytest.mark.linux
def test_what_cannot_be_guarded_fails_nothing(local, folder, monkeypatch):
    plant_text(folder, "becomes-pipe", "grows", "locked", os.fsdecode(b"caf\xe9"))
    os.mkfifo(folder / "pipe")
    (folder / "loop").symlink_to("loop")
    with open(folder / "huge", "wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    read = disk.Disk.read

    def refusing(self, state, *more, **options):
        if state.path.endswith("/locked"):
            raise PermissionError(13, "Permission denied")
        read(self, state, *more, **options)

    with monkeypatch.context() as patch:
        patch.setattr(disk.Disk, "read", refusing)
        looker = Looker(local)
    (folder / "becomes-pipe").unlink()
    os.mkfifo(folder / "becomes-pipe")
    os.truncate(folder / "grows", MAX_FILE_BYTES + 1)
    os.truncate(folder / "huge", 1)
    assert looker.changes() == [("delete", "becomes-pipe")]
    assert looker.changes() == []


@pytest.mark.posix
def test_a_link_in_a_folders_place_brings_no_text_in(local, folder, tmp_path, store):
    plant_text(folder, "sub/a")
    plant_text(tmp_path, "beyond/a", "beyond/b", text="secret\n")
    looker = Looker(local)
    shutil.rmtree(folder / "sub")
    (folder / "sub").symlink_to(tmp_path / "beyond")
    assert looker.changes() == [("delete", "sub/a")]
    assert looker.changes() == [] and count(store, "blobs") == 0


def test_a_store_in_the_folder_is_left_out(connect, folder):
    gate = connect([folder], folder / "store.db")
    looker = Looker(gate)
    gate.put("a", "text")
    assert [path for _, path in looker.changes()] == ["a"]
    assert count(folder / "store.db", "versions") == 1


def test_a_scan_of_unchanged_files_reads_none_and_takes_no_lock(
    local, folder, settled, monkeypatch
):
    plant_text(folder, "a", "touched", "gone", "sub/b", "a.log")
    plant_text(folder, ".gitignore", text="*.log")
    local.put("written", "text")
    looker = Looker(local)
    (folder / "gone").unlink()
    os.utime(folder / "touched", (1, 1))
    assert looker.changes() == [("delete", "gone")]
    costs = []
    monkeypatch.setattr(local.workspace.backend.database, "locked", lambda *_: costs.append("lock"))
    monkeypatch.setattr(disk, "digest_of", lambda _: costs.append("hash"))
    assert looker.changes() == [] and costs == []


def test_a_young_files_stamp_is_not_trusted(local, folder, store, monkeypatch):
    monkeypatch.setattr("casgate.store.working_copy.disk.time.time_ns", lambda: 0)
    plant_text(folder, "a")
    Looker(local)
    assert count(store, "heads WHERE stamp IS NULL") == 1


@pytest.mark.parametrize("fault", [GateError("busy", "Busy."), DiskFault("io_error", "Full.")])
def test_changes_that_cannot_be_recorded_now_come_next_time(local, folder, fault, monkeypatch):
    plant_text(folder, "a")
    looker = Looker(local)
    plant_text(folder, "a", "b", text="changed\n")
    transaction = local.workspace.backend.database.writing

    @contextmanager
    def failing():
        with transaction() as sql:
            yield sql
            raise fault

    with monkeypatch.context() as patch:
        patch.setattr(local.workspace.backend.database, "writing", failing)
        assert looker.changes() == [] and looker.partial
    assert looker.changes() == [("create", "b"), ("write", "a")] and not looker.partial


def test_a_write_during_a_scan_is_not_taken_for_an_outside_one(connect, folder, monkeypatch):
    gate, other = connect([folder]), connect([folder], agent="other")
    plant_text(folder, "a")
    looker = Looker(gate)
    plant_text(folder, "a", "b", text="outside\n")
    record = scan_batch.ScanBatch.record

    def write_then_record(self):
        other.put("a", "inside\n")
        (folder / "b").unlink()
        record(self)

    with monkeypatch.context() as patch:
        patch.setattr(scan_batch.ScanBatch, "record", write_then_record)
        versions = looker.versions()
    assert [(v["path"], v["number"], v["agent"]) for v in versions] == [
        ("a", 3, "other"),
        ("a", 2, "outside"),
    ]
    assert looker.changes() == []


def test_scans_that_race_record_each_change_once(connect, folder, monkeypatch):
    gates = [connect([folder]) for _ in range(3)]
    plant_text(folder, "old")
    barrier, record = threading.Barrier(len(gates), timeout=30), scan_batch.ScanBatch.record
    monkeypatch.setattr(scan_batch.ScanBatch, "record", lambda self: (barrier.wait(), record(self)))
    for expected in ([], ["new"]):
        calls = [gate.start("list_versions") for gate in gates]
        for gate, call in zip(gates, calls, strict=True):
            assert [each["path"] for each in gate.finish(call)["versions"]] == expected
        plant_text(folder, "new")


def test_many_changes_are_one_commit(local, folder, monkeypatch):
    monkeypatch.setattr(scan_batch, "_FILES_PER_BATCH", 30)
    Looker(local)
    plant_text(folder, *(f"many/{number}" for number in range(90)))
    assert [each["commit"] for each in local.versions(limit=100)] == [1] * 90
    assert "Pass `path`" in local.call("revert_changes", commit=1).text
    local.ok("revert_changes", commit=1, path="many/7")
    assert len(list((folder / "many").iterdir())) == 89


@pytest.mark.parametrize("steps", [2, 3, 7])
def test_a_first_scan_that_runs_out_of_time_goes_on(
    local, folder, store, settled, monkeypatch, steps
):
    names = [f"{a}{b}{c}" for a in ("", "a/", "b/") for b in ("", "c/") for c in "123"]
    plant_text(folder, *names)

    def check_time(self):
        self.steps = getattr(self, "steps", 0) + 1
        if self.steps > steps:
            raise scan.OutOfTime

    with monkeypatch.context() as patch:
        patch.setattr(scan.Scan, "_check_time", check_time)
        looker = Looker(local)
        assert count(store, "heads") < len(names) and looker.partial
        local.read("b/c/3")
        assert looker.first == [] and not any(looker.changes() for _ in names)
    assert count(store, "heads") == len(names) and not looker.partial
    plant_text(folder, "b/c/4")
    assert looker.changes() == [("create", "b/c/4")]


def test_a_huge_tree_is_taken_on_up_to_a_limit_and_the_rest_by_name(
    local, folder, store, monkeypatch
):
    monkeypatch.setattr(scan, "MOST_FILES", 4)
    plant_text(folder, "a", "b", "deep/c", "deep/d", "deep/er/e", "deep/er/f")
    assert Looker(local).changes() == [] and count(store, "heads") == 4
    looker = Looker(local, "deep/er")
    plant_text(folder, "deep/er/g")
    assert looker.first == [] and looker.changes() == [("create", "deep/er/g")]
