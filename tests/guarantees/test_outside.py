"""Promise 3: edits from outside count, and none of their bytes are lost."""

import os
import subprocess
import sys
import time

import pytest
from faults import intercepted
from harness import leftovers

from casgate.store.base.digest import BLOCK
from casgate.store.system import platform
from casgate.store.working_copy import displaced

OUTSIDER = """
import os, sys
path, way = sys.argv[1:]
for index, _ in enumerate(sys.stdin):
    target = path + ".saving" if way == "by rename" else path
    with open(target, "a" if way == "appending" else "w") as file:
        file.write(f"outside {index}\\n")
    if way == "by rename":
        os.replace(target, path)
    print(flush=True)
"""


def every_text(gate, path):
    versions = gate.versions(path, limit=100_000)
    return [gate.read(path, at=each["number"], max_chars=10**7)["content"] for each in versions]


def clear_up(local, folder):
    """A call leaves a displaced file alone while the watching thread is busy with it."""
    deadline = time.monotonic() + 30
    while leftovers(folder.parent) and time.monotonic() < deadline:
        local.text_of("log")


def test_an_outside_edit_is_a_version_that_makes_older_ones_stale(local, folder):
    version = local.write("a", "one\n")["version"]
    (folder / "a").write_text("two\n")
    refused = local.write("a", "three\n", version)
    assert (refused.error, refused["changed_by"]) == ("conflict", "outside")
    assert "+two" in refused["diff"] and (folder / "a").read_text() == "two\n"
    assert [each["agent"] for each in local.versions("a")] == ["outside", "tester"]


def test_touch_is_no_change(local, folder):
    version = local.write("a", "one")["version"]
    os.utime(folder / "a", (1, 1))
    assert local.write("a", "two", version)["number"] == 2


@pytest.mark.parametrize("size", [10, 3 * BLOCK])
def test_a_same_size_edit_with_its_old_time_is_a_change(local, folder, size):
    local.write("a", "a\n" * size)
    version = local.ok("append_file", path="a", content="end\n")["version"]
    before = (folder / "a").stat()
    with open(folder / "a", "r+") as file:
        file.write("b")
    os.utime(folder / "a", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (
        local.call("append_file", path="a", content="x", expected_version=version).error
        == "conflict"
    )
    assert local.read("a", head=1)["content"] == "b\n"


def test_a_file_deleted_and_made_again_outside_keeps_counting(local, folder):
    version = local.write("a", "one")["version"]
    (folder / "a").unlink()
    gone = local.write("a", "two", version)
    assert (gone.error, gone["current_version"]) == ("conflict", "new")
    (folder / "a").write_text("one")
    assert local.read("a")["number"] == 3
    assert local.write("a", "two", version).error == "conflict"


@pytest.mark.parametrize("way", ["in place", "by rename", "appending"])
def test_a_racing_outside_writer_loses_no_bytes(serve, folder, way):
    server, saves = serve(), 120
    version = server.write("a", "start\n")["version"]
    command = [sys.executable, "-c", OUTSIDER, str(folder / "a"), way]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    ) as outsider:
        for index in range(saves):
            request = server.start(
                "write_file_if_version",
                path="a",
                content=f"agent {index}\n",
                expected_version=version,
            )
            sum(range(index * 600))  # Each save meets the write at another point.
            outsider.stdin.write(b"\n")
            outsider.stdout.readline()
            assert server.finish(request).error in (None, "conflict")
            version = server.read("a")["version"]
        outsider.stdin.close()
    kept = set("".join(every_text(server, "a")).splitlines())
    assert {f"outside {index}" for index in range(saves)} <= kept
    assert not leftovers(folder)


@pytest.mark.posix
@pytest.mark.parametrize(("way", "native"), [("w", True), ("rename", True), ("w", False)])
def test_a_save_between_the_check_and_the_swap_stays_in_the_file(
    local, folder, monkeypatch, way, native
):
    monkeypatch.setattr(platform, "NATIVE", native)
    version, saved = local.write("a", "start\n")["version"], []

    def before(name, _):
        if name == "exchange" and not saved:
            saved.append(True)
            (folder / ("b" if way == "rename" else "a")).write_bytes(b"outside\n")
            if way == "rename":
                os.replace(folder / "b", folder / "a")

    with intercepted(before):
        refused = local.write("a", "agent\n", version)
    assert refused.error == "conflict" and refused["draft"]
    assert (folder / "a").read_text().endswith("outside\n") and not leftovers(folder)


@pytest.mark.parametrize("native", [True, False])
def test_a_save_through_an_open_descriptor_reaches_the_history(local, folder, monkeypatch, native):
    monkeypatch.setattr(platform, "NATIVE", native)
    version = local.write("log", "start\n")["version"]
    with open(folder / "log", "r+") as editor:
        local.write("log", "agent\n", version)
        editor.write("saved late\n")
    clear_up(local, folder)
    texts = every_text(local, "log")
    assert texts[:2] == ["agent\n", "saved late\n"]
    assert local.versions("log")[0]["undid"][0]["agent"] == "outside"
    assert not leftovers(folder.parent)


@pytest.mark.posix
@pytest.mark.parametrize("native", [True, False])
def test_lines_appended_through_an_open_descriptor_reach_the_file(
    local, folder, monkeypatch, native
):
    monkeypatch.setattr(platform, "NATIVE", native)
    version = local.write("log", "start\n")["version"]
    with open(folder / "log", "ab", buffering=0) as logger:
        local.write("log", "agent\n", version)
        for line in (b"late\n", b"later\n"):
            logger.write(line)
            while not (folder / "log").read_bytes().endswith(line):  # No call is needed.
                time.sleep(0.01)
    clear_up(local, folder)
    assert local.text_of("log") == "agent\nlate\nlater\n"
    assert not leftovers(folder.parent)


@pytest.mark.linux
def test_a_save_over_a_line_that_was_carried_over_is_kept(local, folder):
    version = local.write("a", "old\n")["version"]
    with open(folder / "a", "r+", buffering=1) as editor:
        saves = {"exchange": "old\nfirst\n", "COMMIT": "old\nlater\n"}

        def before(name, arguments):
            event = arguments[1] if name == "run" and "exchange" not in saves else name
            if text := saves.pop(event, None):
                editor.seek(0)
                editor.write(text)

        with intercepted(before):
            assert not local.write("a", "new\n", version).error
    assert "old\nlater\n" in every_text(local, "a")


@pytest.mark.linux
def test_a_line_that_is_carried_into_a_file_as_it_is_replaced_is_kept(local, folder, monkeypatch):
    def save_first(fd, data):
        if data == b"late\n":
            (folder / "saving").write_text("saved\n")
            (folder / "saving").replace(folder / "log")
        write_all(fd, data)

    version, write_all = local.write("log", "start\n")["version"], platform.write_all
    with open(folder / "log", "a") as logger:
        local.write("log", "agent\n", version)
        monkeypatch.setattr(platform, "write_all", save_first)
        logger.write("late\n")
    clear_up(local, folder)
    assert "start\nlate\n" in every_text(local, "log")


@pytest.mark.linux
def test_a_save_while_a_displaced_file_is_looked_at_is_kept(local, folder, monkeypatch):
    version = local.write("log", "old\n")["version"]
    added_since = displaced.added_since

    def look_and_then_save(fd, known):
        added = added_since(fd, known)
        if added == b"one\n":
            os.pwrite(writer.fileno(), b"two\n", 4)
        return added

    monkeypatch.setattr(displaced, "added_since", look_and_then_save)
    with open(folder / "log", "r+b", buffering=0) as writer:
        local.write("log", "new\n", version)
        os.pwrite(writer.fileno(), b"one\n", 4)
        while os.pread(writer.fileno(), 4, 4) == b"one\n":
            local.text_of("log")  # The watching thread may be the one that looks.
    clear_up(local, folder)
    assert "old\ntwo\n" in every_text(local, "log")


def test_an_outside_change_never_has_an_append_cut_back(local, folder):
    for name in "ab":
        local.write(name, "old\n")
    calls = []

    def before(name, arguments):
        calls.append(name)
        if name == "write" and bytes(arguments[1]) == b"to a\n":
            (folder / "b").write_text("saved\n")

    with intercepted(before):
        changes = [{"action": "append", "path": name, "content": f"to {name}\n"} for name in "ab"]
        local.ok("commit_changes", changes=changes)
    assert "ftruncate" not in calls and local.text_of("a") == "old\nto a\n"
    assert every_text(local, "b") == ["saved\n", "old\nto b\n", "old\n"]


def test_displaced_bytes_outlive_the_server(serve, folder):
    first = serve()
    version = first.write("log", "start\n")["version"]
    with open(folder / "log", "a") as logger:
        first.write("log", "agent\n", version)
        first.process.kill()
        first.process.wait()
        logger.write("late\n")
    assert serve().text_of("log") == "agent\nlate\n"


def test_an_append_keeps_the_file_that_others_have_open(local, folder):
    local.write("log", "one\n")
    with open(folder / "log", "a") as logger:
        local.ok("append_file", path="log", content="two\n")
        logger.write("three\n")
    assert local.text_of("log") == "one\ntwo\nthree\n"


@pytest.mark.posix
def test_an_append_lands_although_something_outside_never_stops_appending(local, folder):
    local.write("log", "start\n")

    def before(name, arguments):
        if name == "open" and arguments[0] == str(folder):
            with open(folder / "log", "a") as logger:
                logger.write("noise\n")

    with intercepted(before):
        local.ok("append_file", path="log", content="agent\n")
    assert local.text_of("log").count("agent\n") == 1


def test_a_stale_editors_save_is_flagged_as_undoing(local, folder):
    local.write("plan.md", "a\nb\nc\nd\ne\n", agent="planner")
    local.edit("plan.md", "b", "B", agent="coder")
    local.edit("plan.md", "d", "D", agent="reviewer")
    (folder / "plan.md").write_text("a\nb\nc\nD\ne\nmore\n")
    newest, *older = local.versions()
    assert [each["agent"] for each in newest["undid"]] == ["coder"]
    assert not any("undid" in each for each in older)


@pytest.mark.posix
def test_an_outside_edit_that_races_an_append_is_seen(local, folder):
    (folder / "log").write_text("a line of the log\n" * 100_000)
    version = local.read("log", head=1)["version"]
    fired = []

    def before(name, arguments):
        if name == "open" and arguments[1] & os.O_APPEND and not fired:
            fired.append(1)
            with open(folder / "log", "r+") as log:
                log.write("OUTSIDE")

    with intercepted(before):
        done = local.ok("append_file", path="log", content="mine\n", expected_version=version)
    assert fired and local.read("log", since=done["version"])["changed"]


def test_a_cursor_from_one_file_cannot_vouch_for_its_folder(local, folder):
    local.put("a", "a")
    listing = local.ok("list_versions", since=local.ok("list_versions", path="a")["cursor"])
    assert listing["partial"] and "partial" not in local.ok(
        "list_versions", since=listing["cursor"]
    )
