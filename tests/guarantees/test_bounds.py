"""Memory follows one file, and a store can be cut down even when its disk is full."""

import json
import os
import random
import sqlite3
import subprocess
import sys
import tracemalloc
from contextlib import closing

import pytest
from harness import REPOSITORY

from casgate.store.base import large_store
from casgate.store.db.sqlite.scrub import scrub
from casgate.store.read import many

FILES, SIZE = 10, 9 << 20


def peak_of(job):
    tracemalloc.start()
    try:
        return job(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_many_large_files_are_read_moved_and_deleted_in_the_memory_of_a_few(local, folder):
    def commit(*changes):
        return peak_of(lambda: local.ok("commit_changes", changes=list(changes)))

    names = [f"{n}.log" for n in range(FILES)]
    for name in names:
        (folder / name).write_bytes(f"{name} {'x' * 57}\n".encode() * (SIZE // 64))
        os.utime(folder / name, (1, 1))
    moved, moving = commit(*({"action": "move", "path": n, "destination": f"a/{n}"} for n in names))
    with local.workspace.backend.tables() as sql:
        assert sql.rows("SELECT COUNT(*) FROM blobs") == [(0,)]
    _, undoing = peak_of(lambda: local.ok("revert_changes", commit=moved["commit"]))
    read, reading = peak_of(lambda: local.ok("read_files", paths=names))
    deletes = [
        {"action": "delete", "path": each["path"], "expected_version": each["version"]}
        for each in read["files"]
    ]
    _, deleting = commit(*deletes)
    peaks = {"move": moving, "undo": undoing, "read": reading, "delete": deleting}
    assert {job: peak // SIZE for job, peak in peaks.items() if peak > 5 * SIZE} == {}


@pytest.mark.parametrize("action", ["move", "delete"])
def test_many_large_files_are_found_stale_in_the_memory_of_a_few(local, folder, action):
    changes = []
    for n in range(FILES):
        version = local.put(name := f"{n}.bin", "old\n")["version"]
        (folder / name).write_bytes(bytes([n, 0]) * (SIZE // 2))
        os.utime(folder / name, (1, 1))
        where = {"destination": f"a/{name}"} if action == "move" else {}
        changes.append({"action": action, "path": name, "expected_version": version} | where)
    refused, peak = peak_of(lambda: local.call("commit_changes", changes=changes))
    assert refused.error == "conflict" and len(refused["stale"]) == FILES
    assert peak < 5 * SIZE


def test_a_large_log_that_keeps_growing_is_read_beside_other_files(local, folder, monkeypatch):
    (folder / "log").write_bytes(b"a line\n" * 300_000)
    (folder / "other").write_bytes(b"text")
    read = many.read

    def append_and_read(*arguments):
        with open(folder / "log", "ab") as log:
            log.write(b"more\n")
        return read(*arguments)

    monkeypatch.setattr(many, "read", append_and_read)
    monkeypatch.setattr("casgate.store.working_copy.snapshots._BUSY_SECONDS", 3600)
    monkeypatch.setattr("casgate.store.working_copy.disk.Disk._is_past", lambda *_: True)
    assert all(
        "content" in each for each in local.ok("read_files", paths=["log", "other"])["files"]
    )


def test_a_large_store_is_reported_once_and_nothing_is_dropped(join, monkeypatch):
    first = join()
    first.put("a", "text")
    assert "prune" not in first.read("a").text
    monkeypatch.setattr(large_store, "LARGE_BYTES", 1000)
    gate = join()
    assert ["casgate prune" in gate.read("a").text for _ in range(2)] == [True, False]


def test_a_store_that_grows_large_under_a_server_is_reported(local, monkeypatch):
    monkeypatch.setattr(large_store, "LARGE_BYTES", 1 << 20)
    told = [local.put(str(n), os.urandom(1 << 20).hex()).text for n in range(3)]
    assert sum("casgate prune" in each for each in told) == 1


@pytest.mark.linux
@pytest.mark.parametrize("filler", ["another file", "the store"])
def test_prune_and_forget_work_on_a_full_disk(tmp_path, filler):
    private = ["unshare", "--user", "--map-root-user", "--mount"]
    if subprocess.run([*private, "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace, to make a small disk")
    script = REPOSITORY / "tests/support/full_disk.py"
    done = subprocess.run([*private, sys.executable, script, tmp_path, filler], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    assert json.loads(done.stdout) == {"traces": 0, "problems": []}


def test_scrubbing_leaves_no_trace_of_deleted_rows_and_harms_no_other(tmp_path):
    path, chance = tmp_path / "any.db", random.Random(1)
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.executescript(
            """PRAGMA auto_vacuum = INCREMENTAL; PRAGMA secure_delete = OFF;
            PRAGMA synchronous = OFF; CREATE TABLE rows (id INTEGER PRIMARY KEY, text);
            CREATE INDEX by_text ON rows (text)"""
        )
        for _ in range(3):
            for _ in range(400):
                text = chance.choice(["gone", "kept"]) * chance.choice([1, 30, 260, 1020, 3000])
                database.execute("INSERT INTO rows VALUES (?,?)", [chance.getrandbits(63), text])
            database.execute("DELETE FROM rows WHERE text LIKE 'gone%'")
        database.executescript("PRAGMA incremental_vacuum")
        before = database.execute("SELECT * FROM rows").fetchall()
        roots = [root for (root,) in database.execute("SELECT rootpage FROM sqlite_master")]
    assert b"gone" in path.read_bytes()
    scrub(str(path), [1, *roots], 4096)
    assert b"gone" not in path.read_bytes()
    with closing(sqlite3.connect(path)) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert database.execute("SELECT * FROM rows").fetchall() == before
