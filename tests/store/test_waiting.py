import json
import os
import shutil
import sqlite3
import threading

import pytest
import watchfiles
from confined import confined
from harness import InProcess
from polling import until

from casgate.store.base.errors import GateError
from casgate.store.history.log import list_history
from casgate.store.working_copy import disk_events
from casgate.store.workspace import Workspace
from casgate.tools import claims, waiting, waits
from casgate.tools.tool import Caller
from casgate.tools.toolbox import Toolbox


def watching():
    names = ("casgate store poller", "casgate disk watch")
    return [thread for thread in threading.enumerate() if thread.name in names]


@pytest.fixture
def begin(portal):
    """Starts a wait, and returns once it has looked and found nothing.

    It is longer than the harness's patience, so only being woken can end it in time.
    """

    def start(tools, path, **arguments):
        asleep = threading.Event()

        async def progress(*_):
            asleep.set()

        waiter = InProcess(tools.workspace, portal)
        waiter._caller = Caller(tools.workspace, "waiter", progress=progress)
        call = waiter.start("wait_for_change", path=path, timeout=600, **arguments)
        started.append(call)
        until(lambda: asleep.is_set() or call.done())
        assert not call.done(), waiter.finish(call).text
        return lambda: waiter.finish(call)

    started = []
    yield start
    for call in started:
        call.cancel()
    until(lambda: not watching())


@pytest.fixture
def settled(begin, monkeypatch):
    """The same, but returns once the disk is watched, so that only an event can wake the waiter."""
    ticks, watch = threading.Semaphore(0), watchfiles.watch

    def counted(*folders, **options):
        for batch in watch(*folders, **options):
            yield batch
            ticks.release()

    monkeypatch.setattr(watchfiles, "watch", counted)

    def settle():
        while ticks.acquire(blocking=False):
            pass
        assert all(ticks.acquire(timeout=30) for _ in range(3))

    def start(tools, path, **arguments):
        result = begin(tools, path, **arguments)
        settle()
        return result

    start.settle = settle
    return start


def look(tools, path, **arguments):
    return tools.ok("wait_for_change", path=path, timeout=0, **arguments)


def test_a_write_elsewhere_gives_the_diff_and_a_version_that_allows_as_much(join, begin):
    gate, other = join(), join(agent="other")
    result = begin(gate, "a.txt", since=gate.put("a.txt", "one\n")["version"])
    other.put("elsewhere.txt", "x")
    other.put("a.txt", "one\ntwo\n")
    found = result()
    assert found["changed"] and "+two" in found["diff"] and found["changed_by"] == "other"
    assert found["version"] in found.text and "+two" in found.text
    assert gate.write("a.txt", "three\n", found["version"]).error is None


def test_without_since_it_waits_for_the_next_change_and_earns_no_whole_write(gate, begin):
    gate.put("a.txt", "unseen\n" * 50)
    result = begin(gate, "a.txt")
    gate.ok("append_file", path="a.txt", content="more\n")
    found = result()
    assert "+more" in found["diff"]
    assert gate.write("a.txt", "x", found["version"]).error == "partial_read"
    assert gate.write("a.txt", "x", look(gate, "a.txt")["version"]).error == "partial_read"


def test_a_timeout_says_where_to_wait_from_so_that_nothing_is_missed(gate):
    gate.put("d/a.txt", "one\n")
    file, folder = gate.ok("wait_for_change", path="d/a.txt", timeout=0.05), look(gate, "d")
    assert (file["changed"], folder["changed"]) == (False, False)
    assert folder["cursor"] in folder.text
    gate.put("d/a.txt", "two\n")
    assert look(gate, "d/a.txt", since=file["version"])["changed"]
    assert look(gate, "d/a.txt", since=folder["cursor"])["paths"] == ["d/a.txt"]
    changed = look(gate, "d", since=folder["cursor"])
    assert changed["paths"] == ["d/a.txt"]
    assert not look(gate, "d", since=changed["cursor"])["changed"]


def test_new_waits_until_the_path_exists(gate, begin):
    assert look(gate, "d/done", since="new")["exists"] is False
    file, folder = begin(gate, "d/done", since="new"), begin(gate, "d", since="new")
    gate.put("d/done", "")
    assert file()["changed"] and folder()["changed"] and folder()["cursor"]
    gate.ok("delete_file", path="d/done", expected_version=file()["version"])
    assert not look(gate, "d/done", since="new")["changed"]


def test_deletion_and_moves_are_changes(gate, begin):
    version = gate.put("d/a", "text\n")["version"]
    file, folder = begin(gate, "d/a", since=version), begin(gate, "d")
    gate.ok("move_file", source="d/a", destination="b")
    assert file()["moved_to"] == "b" and folder()["versions"][0]["moved_to"] == "b"
    result = begin(gate, "b")
    gate.ok("delete_file", path="b", expected_version=gate.read("b")["version"])
    assert result()["deleted"]
    again = begin(gate, "b", since=result()["version"])
    gate.put("b", "back\n")
    assert "+back" in again()["diff"]


def test_a_long_list_of_changes_says_how_to_get_the_rest(gate):
    gate.put("d/first", "")
    cursor = look(gate, "d")["cursor"]
    changes = [{"action": "append", "path": f"d/{n}", "content": "x"} for n in range(130)]
    gate.ok("commit_changes", changes=changes)
    found = look(gate, "d", since=cursor)
    assert len(json.dumps(found)) < 30_000
    rest = gate.versions("d", since=cursor, before=found["more"].rstrip(".").split()[-1])
    assert len(found["paths"]) + len(rest) == 130


def test_a_token_hears_of_nothing_beyond_its_reach(gate, begin, portal):
    gate.put("mine/a", "")
    narrow = InProcess(confined(gate.workspace, ["mine"], True), portal)
    assert narrow.call("wait_for_change", path="theirs").error == "not_allowed"
    folder, file = begin(narrow, "."), begin(narrow, "mine/a")
    gate.put("theirs/b", "x")
    gate.ok("move_file", source="mine/a", destination="theirs/a")
    assert folder()["paths"] == ["mine/a"] and file()["deleted"]
    assert not any("theirs" in each.text + json.dumps(each) for each in (folder(), file()))


def test_a_bad_since_is_refused_at_once(gate):
    version = gate.put("d/a", "x")["version"]
    gate.put("b", "x")
    for path, since in [("d", version), ("b", version), ("b", "7"), ("d", "1_forged")]:
        assert gate.call("wait_for_change", path=path, since=since).error == "invalid_version"
    assert gate.call("wait_for_change", path="b", timeout=1e9).error == "invalid_arguments"


def save(path, text):
    path.with_name("saving").write_text(text)
    os.replace(path.with_name("saving"), path)


@pytest.mark.parametrize("name", ["a.txt", "node_modules/a.pyc", ".idea/a~", ".git/HEAD"])
def test_outside_edits_wake_whatever_the_name(local, folder, settled, name):
    (folder / name).parent.mkdir(exist_ok=True)
    save(folder / name, "one\n")
    result = settled(local, name)
    save(folder / name, "one\n")
    settled.settle()
    with open(folder / name, "r+") as file:
        file.write("two\n")
    assert "+two" in result()["diff"] and result()["changed_by"] == "outside"


def test_a_file_is_noticed_in_folders_that_come_later(local, folder, settled):
    result = settled(local, "x/y/done")
    (folder / "x/y").mkdir(parents=True)
    settled.settle()
    shutil.rmtree(folder / "x")
    (folder / "x/y").mkdir(parents=True)
    settled.settle()
    save(folder / "x/y/done", "yes\n")
    assert "+yes" in result()["diff"]


def test_renaming_a_folder_far_above_a_file_is_noticed(local, folder, settled):
    local.put("x/y/z/a", "text\n")
    result = settled(local, "x/y/z/a")
    (folder / "x").rename(folder / "gone")
    assert result()["deleted"]


def test_a_folder_wait_sees_an_outside_edit_deep_down(local, folder, settled):
    local.put("x/y/a", "one\n")
    result = settled(local, ".")
    save(folder / "x/y/a", "two\n")
    assert result()["paths"] == ["x/y/a"]


def test_a_folder_wait_sees_a_new_file_in_a_new_folder(local, folder, settled):
    result = settled(local, ".")
    (folder / "x/y").mkdir(parents=True)
    settled.settle()
    save(folder / "x/y/a", "two\n")
    assert result()["paths"] == ["x/y/a"]


def test_a_commit_is_looked_for_without_scanning_the_folder(local, settled, monkeypatch):
    local.put("d/a", "one\n")
    result, looks = settled(local, "d"), []
    monkeypatch.setattr(
        "casgate.store.waiting.list_history",
        lambda view, path, query: looks.append(query) or list_history(view, path, query),
    )
    local.put("d/a", "two\n")
    assert result()["paths"] == ["d/a"]
    assert looks and not any(query.scan for query in looks)


@pytest.mark.parametrize("quick_scans", [0, 1], ids=["the first scan", "a later scan"])
def test_a_write_is_reported_during_a_scan_and_what_that_finds_comes_next(
    local, folder, begin, monkeypatch, quick_scans
):
    local.put("d/a", "one\n")
    cursor, backend = look(local, "d")["cursor"], local.workspace.backend
    refresh, scans, go_on = backend.refresh, [], threading.Event()

    def slow(*where):
        scans.append(where)
        assert len(scans) <= quick_scans or go_on.wait(30)
        return refresh(*where)

    monkeypatch.setattr(backend, "refresh", slow)
    result = begin(local, "d", since=cursor)
    until(lambda: len(scans) > quick_scans)
    save(folder / "d/outside", "x")
    local.put("d/a", "two\n")
    found = result()
    assert found["paths"] == ["d/a"]
    go_on.set()
    assert local.ok("wait_for_change", path="d", since=found["cursor"])["paths"] == ["d/outside"]


def test_a_scan_that_fails_is_made_again_with_no_further_event(local, folder, begin, monkeypatch):
    local.put("d/a", "one\n")
    cursor, backend = look(local, "d")["cursor"], local.workspace.backend
    save(folder / "d/a", "two\n")
    refresh, watch, asleep = backend.refresh, backend.watch, threading.Event()

    def busy_at_first(*where):
        if not asleep.is_set():
            raise GateError("busy", "Try again.")
        return refresh(*where)

    monkeypatch.setattr(backend, "refresh", busy_at_first)
    monkeypatch.setattr(backend, "watch", lambda path: watch(None))  # Commits alone.
    result = begin(local, "d", since=cursor)
    asleep.set()
    assert result()["paths"] == ["d/a"]


def test_the_first_answer_waits_for_a_quick_scan(local, folder, monkeypatch):
    local.put("d/a", "one\n")
    cursor, backend = look(local, "d")["cursor"], local.workspace.backend
    save(folder / "d/outside", "x")
    local.put("d/a", "two\n")
    refresh, answered = backend.refresh, threading.Event()
    # The scan gives way to an answer that does not wait for it.
    monkeypatch.setattr(backend, "refresh", lambda *where: answered.wait(0.2) or refresh(*where))
    monkeypatch.setattr(waits, "_FIRST_SCAN_SECONDS", 30)
    found = local.ok("wait_for_change", path="d", since=cursor)
    answered.set()
    assert sorted(found["paths"]) == ["d/a", "d/outside"]


def test_closing_lets_a_scan_under_way_finish(folder, store, monkeypatch):
    backend = Workspace.open([str(folder)], str(store)).backend
    began, closed = threading.Event(), threading.Event()
    # The scan gives way to a close that does not wait for it.
    monkeypatch.setattr(backend, "refresh", lambda *_: began.set() or not closed.wait(0.5))
    scan = backend.start_refresh(str(folder), lambda _: True)
    assert began.wait(30)
    backend.close()
    closed.set()
    assert scan.done() and scan.result()


@pytest.mark.posix
def test_links_are_not_followed_out_of_a_watched_folder(folder, tmp_path):
    (tmp_path / "beyond/deep").mkdir(parents=True)
    (folder / "link").symlink_to(tmp_path / "beyond")
    assert disk_events._folders({disk_events._anchor(str(folder))}, ()) == {str(folder)}


def test_a_name_that_is_not_utf8_stops_no_wait(local, folder, settled):
    local.put("a", "one\n")
    result = settled(local, "a")
    with open(os.fsencode(folder) + b"/\xff", "w"):
        save(folder / "a", "two\n")
    assert result()["changed"]


def test_it_polls_when_the_system_has_no_watches_left(local, folder, begin, monkeypatch):
    def exhausted(*_, **__):
        raise OSError("OS file watch limit reached")

    monkeypatch.setattr(watchfiles, "watch", exhausted)
    for text in ("one\n", "two\n"):
        result = begin(local, "a")
        save(folder / "a", text)
        assert text in result()["diff"]


def test_many_waiters_share_one_poller_and_one_watch_and_hold_up_nobody(local, begin):
    results = [begin(local, f"d{n}/a") for n in range(100)]
    assert len(watching()) == 2
    changes = [{"action": "append", "path": f"d{n}/a", "content": "x"} for n in range(100)]
    local.ok("commit_changes", changes=changes)
    assert all(result()["changed"] for result in results)


def test_the_poller_cannot_write_and_follows_a_replaced_store(
    connect, folder, store, portal, monkeypatch
):
    opened, real = [], sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda to, **k: opened.append(to) or real(to, **k))
    first = connect([folder])

    def pollers():
        return [each for each in opened if each.endswith("?mode=ro")]

    with portal.wrap_async_context_manager(first.workspace.backend.watch(None)) as wake:
        portal.start_task_soon(wake).result(30)
        store.unlink()
        second = connect([folder])
        until(lambda: len(pollers()) == 2)
        for n in range(5):
            woken = portal.start_task_soon(wake)
            second.put(f"a{n}", "x")
            woken.result(30)
    until(lambda: not watching())


def test_a_server_reports_progress_wakes_cancels_and_exits_with_a_wait_under_way(serve, local):
    server = serve()

    def wait(path):
        arguments = {"path": path, "timeout": 600}
        call = {"name": "wait_for_change", "arguments": arguments, "_meta": {"progressToken": path}}
        request = server.request("tools/call", call)
        while not any(each["params"]["progressToken"] == path for each in server.notifications):
            server.receive()
        return request

    request, cancelled = wait("a"), wait("b")
    assert server.notifications[0]["params"]["total"] == 600
    server.notify("notifications/cancelled", {"requestId": cancelled})
    local.put("a", "x")
    assert server.finish(request)["changed"]
    wait(".")
    server.process.stdin.close()
    assert server.process.wait(5) == 0


def test_both_tools_are_small_and_only_waiting_is_read_only():
    names = [tool.name for tool in (waiting.WAIT_FOR_CHANGE, claims.CLAIM_FILES)]
    listed = [
        {key: each[key] for key in ("name", "description", "inputSchema")}
        for each in Toolbox().definitions
        if each["name"] in names
    ]
    assert len(json.dumps(listed, separators=(",", ":"))) <= 1700
    assert set(names) & set(Toolbox(read_only=True).offered) == {"wait_for_change"}
