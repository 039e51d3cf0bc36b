"""What a commit does about the ways of macOS and Windows, with those ways simulated."""

import errno
import os
from types import SimpleNamespace

import pytest
from changes import append, commit, edit, write
from faults import intercepted
from harness import leftovers

from casgate.store.system import path_at, platform
from casgate.store.working_copy import disk

BARRIER, FULL_FLUSH = 85, 51


@pytest.mark.posix
@pytest.mark.parametrize("files", [1, 100])
def test_a_commit_flushes_a_caching_drive_once(local, monkeypatch, files):
    assert not commit(local, *(write(f"{n % 7}/{n}", "old\n") for n in range(files))).error
    events = []
    monkeypatch.setattr(platform, "DRIVES_CACHE", True)
    monkeypatch.setattr(platform, "tell_drive", lambda _, command: not events.append(command))

    def before(name, arguments):
        if name in ("fsync", "exchange") or arguments[1:] == ("COMMIT",):
            events.append(name)
        if name == "run":
            assert arguments[0].rows("PRAGMA fullfsync") == [(0,)]

    with intercepted(before):
        assert not commit(local, *(edit(f"{n % 7}/{n}", "old", "new") for n in range(files))).error
    phases = [each for index, each in enumerate(events) if events[index - 1 : index] != [each]]
    assert phases == ["fsync", "run", BARRIER, "exchange", "fsync", FULL_FLUSH, "run"]
    assert events.count(FULL_FLUSH) == 1

    events.clear()
    assert not commit(local, append("0/0", "more\n"), write("new", "new\n")).error
    assert events.count(FULL_FLUSH) == 1
    assert local.write("new", "late\n").error == "conflict" and events.count(FULL_FLUSH) == 2


def in_use(times):
    """Make that many swaps of `b` fail as they do on Windows while a program has it open."""
    left = [times]

    def before(name, arguments):
        if name == "exchange" and arguments[1].name.endswith("b") and left[0]:
            left[0] -= 1
            error = PermissionError(errno.EACCES, "Sharing violation")
            error.winerror = 32
            raise error

    return intercepted(before)


@pytest.mark.posix
def test_a_file_in_use_is_waited_for_and_then_refused_with_a_draft(local, folder, monkeypatch):
    for name in "ab":
        local.put(name, "one\n")
    with in_use(3):
        assert not commit(local, *(edit(name, "one", "two") for name in "ab")).error
    monkeypatch.setattr(path_at, "IN_USE_SECONDS", 0.05)
    with in_use(10**6):
        refused = commit(local, *(edit(name, "two", "three") for name in "ab"))
    assert refused.error == "busy" and f"draft {refused['draft']}" in refused.text
    assert "/b open" in refused.text
    assert [local.text_of(name) for name in "ab"] == ["two\n"] * 2 and not leftovers(folder.parent)
    local.ok("resolve_conflict", draft=refused["draft"])
    assert [local.text_of(name) for name in "ab"] == ["three\n"] * 2


def test_a_stamp_on_windows_does_not_depend_on_ctime(monkeypatch):
    monkeypatch.setattr(platform, "sys", SimpleNamespace(platform="win32"))
    found = [SimpleNamespace(st_ino=1, st_size=2, st_mtime_ns=3, st_ctime_ns=n) for n in (4, 5)]
    assert disk.stamp_of(found[0]) == disk.stamp_of(found[1])


@pytest.mark.posix
def test_a_store_on_another_mount_of_the_same_disk_is_worked_around(local, folder):
    version = local.put("a", "old\n")["version"]

    def before(name, arguments):
        if name == "exchange" and arguments[0].folder != arguments[1].folder:
            raise OSError(errno.EXDEV, os.strerror(errno.EXDEV))

    with intercepted(before):
        assert local.write("a", "new\n", version)["number"] == 2
    assert not leftovers(folder.parent)
