"""Projects share one store, and what goes wrong in one must not stop another."""

import errno
import os
import shutil
import signal
import sqlite3
import subprocess
import threading
import time
from contextlib import closing

import pytest
from changes import commit, edit, write
from commands_harness import Commands
from faults import KEY, faulty, intercepted
from harness import CASGATE, Died, leftovers

from casgate.store.db.sqlite import lock
from casgate.store.db.tables import versions
from casgate.store.working_copy import journal

pytestmark = pytest.mark.posix
CHANGES = [edit("a", "old", "new"), edit("b", "old", "new"), write("x/c", "new\n")]


@pytest.fixture
def healthy(connect, tmp_path):
    (tmp_path / "healthy").mkdir()
    return connect([tmp_path / "healthy"])


@pytest.fixture
def killed(serve, folder):
    """Leaves a commit whose server was killed after its first file."""
    server = serve(**faulty(at="exchange", count=2, signal="SIGKILL"))
    for name in ("a", "b", "bystander"):
        server.put(name, "old\n")
    with pytest.raises(Died):
        commit(server, *CHANGES, idempotency_key=KEY, agent="doomed")


def texts(folder):
    return [(folder / name).read_text() for name in ("a", "b", "x/c")]


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EACCES], ids=["full", "unreadable"])
def test_a_stuck_commit_blocks_only_its_own_paths(healthy, local, killed, folder, code):
    project = folder.stat()

    def broken(name, arguments):
        renames = name in ("exchange", "rename_no_replace") and arguments[1].name != "bystander"
        if renames and os.path.samestat(os.fstat(arguments[1].folder), project):
            raise OSError(code, os.strerror(code))

    with intercepted(broken):
        assert not healthy.write("a", "fine\n").error
        assert not local.edit("bystander", "old", "fine").error
        assert "partial" not in local.ok("list_versions")
        for refused in (local.call("read_file", path="a"), local.edit("b", "old", "other")):
            assert refused.error == "io_error" and os.strerror(code) in refused.text
            assert "unfinished commit by doomed" in refused.text
        again = commit(local, *CHANGES, idempotency_key=KEY, agent="doomed")
        assert again.error == "outcome_unknown" and "Nothing was written" not in again.text
        verified = Commands()("verify")
        assert verified.code == 1 and "doomed" in verified.out and str(folder / "b") in verified.out
        Commands().ok("prune", folder.parent, "--older-than", "0s", "--yes")
    assert commit(local, *CHANGES, idempotency_key=KEY, agent="doomed")["replayed"]
    assert texts(folder) == ["new\n"] * 3 and Commands()("verify").code == 0


@pytest.mark.linux
def test_a_project_that_cannot_be_read_after_a_kill_stops_no_other(serve, killed, folder, tmp_path):
    # The superuser reads everything, unless it gives up that right.
    ordinary = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (os.geteuid() == 0)
    if ordinary and (not shutil.which("setpriv") or subprocess.call([*ordinary, "true"])):
        pytest.skip("needs setpriv, or a user other than root")
    (tmp_path / "healthy").mkdir()
    folder.chmod(0)
    try:
        server = serve(folders=[tmp_path / "healthy", folder], command=[*ordinary, *CASGATE])
        assert not server.write("a", "fine\n").error
        verified = subprocess.run([*ordinary, *CASGATE, "verify"], capture_output=True, text=True)
        assert verified.returncode == 1 and "commit by doomed" in verified.stdout
    finally:
        folder.chmod(0o755)
    assert server.text_of(folder / "a") == "new\n" and texts(folder) == ["new\n"] * 3


def test_recovery_does_not_bring_back_a_deleted_project(healthy, killed, folder):
    shutil.rmtree(folder)
    assert not healthy.write("a", "fine\n").error
    assert Commands()("verify").code == 0
    assert not folder.exists() and not leftovers(folder.parent)


def test_recovery_finishes_in_a_renamed_project_and_leaves_a_copy_alone(killed, connect, folder):
    moved, copy = folder.with_name("moved"), folder.with_name("zcopy")
    subprocess.run(f"cp -r {folder} {copy}; mv {folder} {moved}", shell=True, check=True)
    assert connect([moved]).text_of("b") == "new\n"
    assert texts(moved) == ["new\n"] * 3 and not folder.exists()
    assert (copy / "b").read_text() == "old\n"


def test_a_commit_waits_for_a_disk_that_is_away(healthy, killed, folder, store, tmp_path):
    with closing(sqlite3.connect(store)) as database, database:
        database.execute("UPDATE intents SET body = json_set(body, '$.devices', json('[0]'))")
    folder.rename(away := tmp_path / "healthy" / "away")
    assert not healthy.write("a", "fine\n").error
    assert "is not mounted" in Commands()("verify").out
    away.rename(folder)
    assert Commands()("verify").code == 0 and texts(folder) == ["new\n"] * 3


def test_a_server_that_is_suspended_among_its_files_holds_up_no_other_folder(serve, healthy, local):
    holder = serve(**faulty(at="exchange", signal="SIGSTOP"))
    local.put("sub/a", "old\n")
    pending = holder.start("commit_changes", changes=[edit("sub/a", "old", "new")])
    os.waitpid(holder.process.pid, os.WUNTRACED)
    try:
        assert not healthy.write("a", "fine\n").error
        assert not local.write("b", "fine\n").error
        # These two must come after the commit, although they need none of its locks.
        moving = local.start("move_file", source="sub", destination="moved")
        claiming = local.start("claim_files", paths=["sub/a"], seconds=60)
        time.sleep(0.2)
        assert not moving.done() or local.finish(moving).error == "claimed"
        assert not claiming.done()
    finally:
        holder.process.send_signal(signal.SIGCONT)
    assert holder.finish(pending)["files"][0]["number"] == 2
    where = "sub/a" if local.finish(moving).error == "claimed" else "moved/a"
    assert not local.finish(claiming).error and local.text_of(where) == "new\n"


@pytest.fixture
def large(local, folder, monkeypatch):
    """A folder whose move takes several turns."""
    monkeypatch.setattr(journal, "VERSIONS_PER_TURN", 10)
    assert not commit(local, *(write(f"big/{n}", f"{n}\n") for n in range(30))).error


def test_others_write_between_the_turns_of_a_large_move(large, local, healthy, monkeypatch):
    landed = []

    def pause(_):
        other = threading.Thread(target=lambda: landed.append(healthy.put(str(len(landed)), "x")))
        other.start()
        other.join()

    monkeypatch.setattr(journal, "time", type("Time", (), {"sleep": staticmethod(pause)}))
    moved = local.ok("move_file", source="big", destination="moved")
    assert len(landed) == 6 and all(each["commit"] > moved["commit"] for each in landed)
    local.ok("revert_changes", commit=moved["commit"])
    assert local.read("big/29")["number"] == 3


def test_a_large_move_that_is_cut_short_is_recorded_once(large, local, monkeypatch):
    add, added = versions.add, []

    def fail_once(*given, **options):
        added.append(None)
        if len(added) == 25:
            raise OSError(errno.EIO, "failed")
        return add(*given, **options)

    monkeypatch.setattr(versions, "add", fail_once)
    arguments = {"source": "big", "destination": "moved", "idempotency_key": KEY}
    assert local.call("move_file", **arguments).error == "outcome_unknown"
    number = local.ok("move_file", **arguments)["commit"]
    for n in range(30):
        assert [each["commit"] for each in local.versions(f"moved/{n}")] == [number, 1]
    assert Commands()("verify").code == 0


def test_files_are_changed_without_the_stores_lock(local, store):
    local.put("a", "old\n")
    rival, free = lock.Lock(f"{store}.lock", "rival"), []

    def try_the_lock(name, _):
        if name in ("fsync", "exchange", "rename_no_replace", "mkdir", "unlink"):
            with rival.store(0):
                free.append(name)

    with closing(rival), intercepted(try_the_lock):
        assert not commit(local, edit("a", "old", "new"), write("x/b", "new\n")).error
    assert len(set(free)) == 5
