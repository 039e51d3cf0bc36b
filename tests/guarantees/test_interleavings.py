"""A commit holds the store's lock only for moments, so others may come between its steps."""

import os
import sqlite3
import struct
import threading
from contextlib import closing, suppress
from types import SimpleNamespace

import pytest
from changes import commit, edit, move

from casgate.store.base.errors import Raced
from casgate.store.commit.staging import Staging
from casgate.store.db.sqlite import scrub, upkeep
from casgate.store.hooks import leasing
from casgate.store.system import platform
from casgate.store.upkeep import prune
from casgate.store.view import View
from casgate.store.working_copy import journal
from casgate.store.working_copy.scratch import Scratch

pytestmark = pytest.mark.posix


def once_before(monkeypatch, owner, name, action):
    """Run an action ahead of the next call of a function."""
    original = getattr(owner, name)

    def call(*arguments, **options):
        monkeypatch.setattr(owner, name, original)
        action()
        return original(*arguments, **options)

    monkeypatch.setattr(owner, name, call)


def test_a_new_file_does_not_follow_a_folder_that_casgate_has_moved(connect, folder, monkeypatch):
    writer, mover = connect([folder]), connect([folder])
    (folder / "tools/hooks").mkdir(parents=True)

    def move_it():
        mover.ok("move_file", source="tools", destination="other")

    once_before(monkeypatch, journal.Journal, "_save", move_it)
    assert not writer.write("tools/hooks/start", "text\n").error
    assert (folder / "tools/hooks/start").exists() and not os.listdir(folder / "other/hooks")


@pytest.mark.linux
def test_a_replaced_file_gains_no_rights_from_where_it_was_staged(local, folder, monkeypatch):
    version = local.put("a", "old\n")["version"]
    (folder / "a").chmod(0o640)
    another_user_reads = [(1, 6, -1), (2, 4, 4321), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *e) for e in another_user_reads)
    os.setxattr(folder, "system.posix_acl_default", acl)
    monkeypatch.setattr(Scratch, "_suits", lambda *_: False)
    assert not local.write("a", "new\n", version).error
    assert "system.posix_acl_access" not in os.listxattr(folder / "a")
    assert (folder / "a").stat().st_mode & 0o777 == 0o640


def test_no_other_program_can_write_the_store_while_it_is_scrubbed(local, store, monkeypatch):
    local.put("a", "text\n")
    monkeypatch.setattr(upkeep, "_vacuum", lambda *_: False)
    written = []

    def write_without_the_lock():
        with closing(sqlite3.connect(store, timeout=0)) as other:
            with suppress(sqlite3.OperationalError), other:
                written.append(other.execute("INSERT INTO meta VALUES ('k', 'v')").rowcount)
            other.execute("PRAGMA wal_checkpoint")
        written.append("tried")

    once_before(monkeypatch, scrub._Pages, "scrub_node", write_without_the_lock)
    local.workspace.backend.reclaim(erase=True)
    assert written == ["tried"] and local.workspace.backend.check() == []


def test_a_large_move_keeps_its_texts_through_a_prune(connect, folder, monkeypatch):
    mover, pruner = connect([folder]), connect([folder]).workspace
    monkeypatch.setattr(journal, "VERSIONS_PER_TURN", 1)
    mover.put("from/log", "one\n")
    mover.put("from/log", "two\n")
    mover.ok("append_file", path="from/log", content="three\n")
    mover.ok("append_file", path="from/log", content="four\n")

    def prune_all():
        prune.apply(pruner.backend, prune.plan(pruner.backend, prune.PruneRules(None, 0)))

    once_before(monkeypatch, journal.Journal, "_record", prune_all)
    mover.ok("move_file", source="from", destination="to")
    assert pruner.upkeep.verify(lambda *_: None).problems == []


def test_a_hook_gets_no_lease_in_a_folder_that_is_being_moved(connect, folder, monkeypatch):
    mover, hooked = connect([folder]), connect([folder]).workspace
    mover.put("from/inner/a", "text\n")
    path, view, moving = str(folder / "from/inner/a"), View(hooked.access), []
    running = SimpleNamespace(checked={path: view.state(path).number}, files={path: "write"})
    renamed, go_on = threading.Event(), threading.Event()

    def start_moving():
        moving.append(mover.start("move_file", source="from", destination="to"))
        assert renamed.wait(60)

    once_before(monkeypatch, journal.Journal, "_record", lambda: (renamed.set(), go_on.wait(60)))
    once_before(monkeypatch, hooked.backend, "transaction", start_moving)
    monkeypatch.setattr(leasing, "_rows", lambda *_: [])
    try:
        with pytest.raises(Raced):
            leasing.take(view, running)
    finally:
        go_on.set()
        assert not mover.finish(moving[0]).error


def test_a_file_that_comes_during_a_move_cannot_become_protected(connect, folder, monkeypatch):
    writer, mover = connect([folder]), connect([folder])
    (folder / "plain").mkdir()
    once_before(monkeypatch, Staging, "_carry", lambda: writer.put("plain/settings.json", "{}"))
    assert mover.call("move_file", source="plain", destination=".claude").error == "not_allowed"
    assert not (folder / ".claude").exists()


def test_a_folder_that_moves_file_by_file_keeps_its_mode(local, folder):
    local.put("own/a", "old\n")
    (folder / "own/empty").mkdir()
    (folder / "own").chmod(0o700), (folder / "own/empty").chmod(0o777)
    assert not commit(local, edit("own/a", "old", "new"), move("own", "moved")).error
    modes = [(folder / each).stat().st_mode & 0o777 for each in ("moved", "moved/empty")]
    assert modes == [0o700, 0o777]


def test_a_chmod_during_a_commit_is_kept(local, folder, monkeypatch):
    version = local.put("a", "old\n")["version"]
    once_before(monkeypatch, platform, "exchange", lambda: (folder / "a").chmod(0o700))
    assert not local.write("a", "new\n", version).error
    assert (folder / "a").stat().st_mode & 0o777 == 0o700


def test_a_name_does_not_follow_a_file_that_is_being_replaced(local, folder, store, monkeypatch):
    local.put("a", "text\n")
    realpath, spares = os.path.realpath, [f"{store}.work/.casgate-{n:016x}.tmp" for n in range(2)]

    def as_on_windows(path):
        return spares.pop() if spares and path == str(folder / "a") else realpath(path)

    monkeypatch.setattr(platform, "existing_real_path", lambda _: None)
    monkeypatch.setattr(os.path, "realpath", as_on_windows)
    assert local.text_of("a") == "text\n" and not spares
