"""Who made a change, and whether it can be undone, through real servers, shells and git."""

import json
import os
import random
import signal
import sqlite3
import subprocess
import time
from contextlib import closing
from types import SimpleNamespace

import pytest
import warm
from harness import CASGATE
from hook_clients import ClaudeCode, Codex
from polling import until

from casgate.store.base.names import Agent
from casgate.store.base.records import Actor
from casgate.store.base.requests import Batch, Change
from casgate.store.hooks import copying, folders
from casgate.store.hooks.folders import Folders
from casgate.store.workspace import Call, Workspace

pytestmark = pytest.mark.posix

OLD = "".join(f"row {n} old\n" for n in range(12))
EDGE = 1.1
GIT = "git -c user.name=Test -c user.email=test@example.invalid"


@pytest.fixture
def a(serve, folder):
    return ClaudeCode(serve("--results", "both", name=ClaudeCode.client_name), folder)


@pytest.fixture
def b(serve, folder):
    return Codex(serve("--results", "both", name=Codex.client_name), folder)


@pytest.fixture
def person(folder):
    return lambda line: subprocess.run(
        line, shell=True, cwd=folder, check=True, capture_output=True
    )


@pytest.fixture
def casgate(folder):
    def run(*words):
        done = warm.run([*CASGATE, *words, "--json"], cwd=folder)
        assert done.returncode == 0, done.stdout
        return json.loads(done.stdout)

    return run


@pytest.fixture
def repository(folder, person):
    (folder / "api").mkdir()
    for name in ("api/one", "api/two", "f", "g"):
        (folder / name).write_text(name + OLD)
    (folder / ".gitignore").write_text("ignored\n")
    person(f"git init -b main && git add -A && {GIT} commit -m start")


def who(agent, name):
    newest = agent.server.versions(name)[0]
    return [each.partition("-")[0] for each in newest.get("candidates", [newest["agent"]])]


def is_recorded(store, number, name="f"):
    with closing(sqlite3.connect(store)) as database:
        query = "SELECT 1 FROM versions WHERE path LIKE ? AND number = ?"
        return database.execute(query, [f"%/{name}", number]).fetchall()


def name_of(agent, path):
    return agent.server.versions(path)[0]["agent"]


def test_the_narrowest_command_has_its_edges_and_the_middle_is_unsure(a, b, folder, casgate):
    for name in ("saved", "replaced", "removed"):
        (folder / name).write_text(OLD + name)
    a.read("saved")
    tests = a.running("sh -c 'expr 1 > made' saved").ask()
    b.shell("grep -rl replaced . | xargs sed -i.bak s/old/new/")
    time.sleep(EDGE)
    (folder / "saved").write_text(OLD.replace("2 old", "2 saved"))
    (folder / "removed").unlink()
    b.shell("expr 1")
    time.sleep(EDGE)
    assert "saved" not in tests.finish().told

    assert who(a, "replaced") == ["codex"] and who(a, "made") == ["claude"]
    assert not a.edit("saved", "9 old", "9 new").refusal
    assert a.write("saved", OLD).refusal
    (unsure,) = (each for each in casgate("log", "removed")["versions"] if each["commit"])
    assert (unsure["agent"], unsure["candidates"]) == ("outside", [name_of(a, "made"), "outside"])

    assert len(casgate("assign", ".", "--to", "claude-code")["assigned"]) == 2
    assert who(a, "removed") == ["claude"]


def test_any_authorship_can_be_corrected(a, folder, casgate):
    a.write("f", OLD)
    agent = name_of(a, "f")
    (folder / "f").write_text(OLD + "more\n")
    casgate("assign", "f", "--to", agent, "--dry-run")
    assert who(a, "f") == ["outside"]
    assert casgate("assign", "f", "--to", agent)["assigned"][0]["was"] == ["outside"]
    casgate("assign", "f", "--to", "outside", "--commit", str(a.server.versions("f")[1]["commit"]))
    casgate("revert", "--by", agent)
    assert (folder / "f").read_text() == OLD


def test_a_moved_folder_is_the_movers_also_beside_another_command(
    repository, a, b, person, casgate
):
    b.running("expr 1").ask()
    time.sleep(0.05)
    a.shell("git mv api backend && echo more >> backend/two")
    assert who(a, "backend/one") == who(a, "api/one") == ["claude"]
    person("git config user.name Test; git config user.email test@example.invalid")
    casgate("commit", "--by", name_of(a, "api/one"), "-m", "Move")
    assert person("git status --porcelain").stdout == b""


def test_a_folder_that_a_slow_command_fills_is_its_own(a, folder):
    step = a.running("expr 1").ask()
    (folder / "made/deep").mkdir(parents=True)
    time.sleep(EDGE)
    for name in ("made/deep/f", "saved"):
        (folder / name).write_text(OLD)
    time.sleep(EDGE)
    step.finish()
    assert who(a, "made/deep/f") == ["claude"] and who(a, "saved") == ["claude", "outside"]


def test_a_change_before_the_first_scan_is_unsure_and_no_undo_deletes_its_file(
    folder, store, casgate, monkeypatch
):
    monkeypatch.setattr(Folders, "start", lambda _: None)
    monkeypatch.setattr(folders, "_WAIT_SECONDS", 0)
    (folder / "f").write_text(OLD)
    with closing(Workspace.open([str(folder)], str(store))) as workspace:
        agent, call = Agent("a", "a"), Call("1", "Bash", command="make", folder=str(folder))
        workspace.hooks.guard(agent).before(call)
        (folder / "f").write_text("new\n")
        workspace.hooks.guard(agent).after(call)
    assert casgate("log")["versions"][0]["candidates"] == ["a", "outside"]
    casgate("assign", "f", "--to", "a")
    subprocess.run([*CASGATE, "revert", "--by", "a"], cwd=folder, capture_output=True)
    assert (folder / "f").read_text() == "new\n"


def test_a_stash_gives_back_the_earlier_authors(repository, a, b, folder, casgate):
    a.write("new", OLD)
    a.edit("g", "2 old", "2 by a")
    (folder / "f").write_text("by the person\n")
    b.shell(f"echo 1 > own; {GIT} stash -u")
    b.shell("git stash pop")
    assert who(a, "new") == who(a, "g") == ["claude"] and who(a, "f") == ["outside"]

    b.shell("echo 1 > later")
    casgate("revert", "--by", name_of(b, "later"))
    assert (folder / "f").read_text() == "by the person\n" and (folder / "new").exists()
    casgate("revert", "--by", name_of(a, "new"))
    assert (folder / "g").read_text() == "g" + OLD and not (folder / "new").exists()


@pytest.mark.parametrize(
    ("command", "authors"),
    [
        ("git fetch . side; git pull . side", ["outside"]),
        ("git checkout side", ["outside"]),
        ("git merge side && expr 1", ["claude", "outside"]),
        ("git checkout side -- f", ["claude"]),
    ],
)
def test_what_git_brings_is_nobodys_work(repository, a, person, command, authors):
    person(f"git checkout -b side; echo x > f; {GIT} commit -am side; git checkout main")
    a.read("f")
    assert a.shell(command).told.count("Since you saw") == 0
    assert who(a, "f") == authors


def test_a_scan_that_is_cut_short_is_finished_by_another_process(a, folder, store, casgate):
    (folder / "job").write_text("mkdir made; cd made; seq 7000 | xargs touch\n")
    a.shell("sh job")
    a.server.process.kill()
    casgate("assign", "made", "--to", "claude-code", "--dry-run")
    with closing(sqlite3.connect(store)) as database:
        rows = database.execute(
            "SELECT COALESCE(candidates, agent) FROM versions WHERE path LIKE '%/made/%'"
        ).fetchall()
    assert len(rows) == 7000 and all(each.startswith("claude") for (each,) in rows)


@pytest.mark.parametrize("name", ["SIGHUP", "SIGKILL"])
def test_a_dead_server_has_no_running_commands(a, b, folder, name):
    (folder / "f").write_text(OLD)
    a.running("expr 1").ask()
    a.server.process.send_signal(getattr(signal, name))
    a.server.process.wait()
    (folder / "f").write_text("saved\n")
    assert who(b, "f") == ["outside"]


@pytest.mark.parametrize(
    ("in_git", "command"),
    [(True, "git clean -fdx; git reset --hard"), (True, "rm -rf *"), (False, "rm -rf $(ls)")],
)
def test_unread_work_comes_back(request, serve, folder, person, casgate, store, in_git, command):
    if in_git:
        request.getfixturevalue("repository")
        person("git config filter.x.clean 'touch ../ran'; echo 'f filter=x' > .git/info/attributes")
        os.utime(folder / "f", (1, 1))
    work = {"g": b"dirty\r\n", "photo": random.Random(0).randbytes(2_000_000), "tool": b"#!/bin/sh"}
    unkept = ("ignored", "private", "id_rsa", "node_modules/x")
    (folder / "node_modules").mkdir()
    (folder / ".gitignore").write_text("ignored\n")
    for name, data in (work | dict.fromkeys(unkept, b"hunter2")).items():
        (folder / name).write_bytes(data)
    person("chmod 755 tool; chmod 600 private")
    agent = Codex(serve("--results", "both", name=Codex.client_name), folder)
    step = agent.running(f"{command} # casgate: include others").ask()
    assert not (folder.parent / "ran").exists()
    step.finish()

    for name, data in (work | ({"api/one": f"api/one{OLD}".encode()} if in_git else {})).items():
        if "rm" in command or name in work:
            casgate("revert", "--by", name_of(agent, name), "--path", name)
        assert (folder / name).read_bytes() == data
    assert os.access(folder / "tool", os.X_OK) and not casgate("verify")["problems"]
    assert all("hunter2" not in agent.server.call("read_file", path=n, at=1).text for n in unkept)


def test_only_the_latest_copy_is_kept_until_it_is_forgotten(serve, b, folder, store, casgate):
    def stored():
        with closing(sqlite3.connect(store)) as database:
            sums = "SELECT TOTAL(length(data)) FROM copies UNION ALL SELECT TOTAL(size) FROM blobs"
            return sum(size for (size,) in database.execute(sums))

    for seed in range(4):
        (folder / "photo").write_bytes(random.Random(seed).randbytes(100_000))
        b.shell("expr 1")
        assert 100_000 < stored() < 110_000
    casgate("forget", "photo", "--yes")
    Codex(serve("--results", "both", name=Codex.client_name), folder).shell("expr 1")
    assert stored() == 0


def test_the_copy_under_a_files_earlier_name_is_forgotten_too(b, folder, store, casgate):
    (folder / "d").mkdir()
    (folder / "d/photo").write_bytes(random.Random(0).randbytes(100_000))
    b.shell("expr 1")
    b.server.ok("move_file", source="d", destination="e")
    casgate("forget", "e/photo", "--yes")
    with closing(sqlite3.connect(store)) as database:
        assert not database.execute("SELECT path FROM copies WHERE data IS NOT NULL").fetchall()


def test_outdated_copies_make_room_for_new_ones(folder, store, monkeypatch):
    monkeypatch.setattr(copying, "MAX_COPIED_BYTES", 150_000)
    with closing(Workspace.open([str(folder)], str(store))) as workspace:
        for name in ("first", "second"):
            (folder / name).write_bytes(random.Random(name).randbytes(100_000))
            agent, call = Agent("a", "a"), Call(name, "Bash", command="make", folder=str(folder))
            workspace.hooks.guard(agent).before(call)
            workspace.hooks.guard(agent).after(call)
            move = Change("move", name, destination=f"node_modules/{name}")
            with closing(sqlite3.connect(store)) as database:
                assert database.execute(
                    "SELECT 1 FROM copies WHERE path LIKE ?", [f"%/{name}"]
                ).fetchall()
            workspace.commit(Batch((move,)), Actor("a"))


@pytest.mark.parametrize(
    ("command", "is_timed"),
    [("cp g f", True), ("expr 1 > f", False), ("git reset --hard", True), ("git stash", False)],
)
def test_a_save_during_a_commands_prompt_is_kept(repository, a, folder, store, command, is_timed):
    step = a.running(command).ask()
    a.open_prompt(step)
    (folder / "f").write_text("saved\n")
    until(lambda: is_recorded(store, 2))
    time.sleep(EDGE if command == "git stash" else 0.15)
    began = time.time()
    response = step.action()
    until(lambda: is_recorded(store, 3))
    duration = int(1000 * (time.time() - began)) if is_timed else ""
    a.finish(step.fields | {"duration_ms": duration}, response)

    assert a.server.read("f", at=2)["content"] == "saved\n"
    save = a.server.versions("f")[1]
    assert who(a, "f") == ["claude"] and save["agent"] == "outside" and "candidates" not in save


@pytest.mark.parametrize(("is_timed", "start"), [(True, "sed -i s/2/two/ f;"), (False, "")])
def test_an_approved_script_may_write_a_file_twice(a, folder, store, is_timed, start):
    (folder / "f").write_text(OLD)
    a.read("f")
    step = a.running(f"{start} make").ask()
    a.open_prompt(step)
    began = time.time()
    (folder / "f").write_text(OLD.replace("2 old", "2 first"))
    until(lambda: is_recorded(store, 2))
    (folder / "f").write_text(OLD.replace("2 old", "2 first").replace("9 old", "9 second"))
    duration = int(1000 * (time.time() - began)) if is_timed else ""
    assert not any(a.finish(step.fields | {"duration_ms": duration}, {}))
    first = a.server.versions("f")[1]
    assert name_of(a, "f") in first.get("candidates", [first["agent"]])


@pytest.mark.parametrize(
    ("command", "path", "number", "author"),
    [("git stash pop", "f", 4, "codex"), ("git mv api backend", "backend/two", 1, "claude")],
)
def test_a_prompt_changes_no_authorship(repository, a, b, store, command, path, number, author):
    b.edit("f", "2 old", "2 by b")
    a.shell(f"{GIT} stash # casgate: include others")
    step = a.running(command).ask()
    a.open_prompt(step)
    began, response = time.time(), step.action()
    until(lambda: is_recorded(store, number, path))
    a.finish(step.fields | {"duration_ms": int(1000 * (time.time() - began))}, response)
    assert who(a, path) == [author]


def test_an_approved_script_that_takes_back_a_save_says_so(a, folder, store):
    (folder / "f").write_text(OLD)
    a.read("f")
    step = a.running("sh -c make").ask()
    a.open_prompt(step)
    (folder / "f").write_text(OLD.replace("2 old", "2 saved"))
    until(lambda: is_recorded(store, 2))
    time.sleep(EDGE)
    (folder / "f").write_text(OLD.replace("9 old", "9 made"))
    assert "took back" in step.finish().told


@pytest.mark.parametrize(
    ("command", "beside"),
    [
        ("sh -e /dev/null api", ["claude", "outside"]),
        ("grep -rl nothing api | xargs -r sed -i s/a/b/", ["claude", "outside"]),
        ("sh -e /dev/null api; sh -e /dev/null", ["claude"]),
    ],
)
def test_a_command_is_sure_only_within_the_folders_that_it_was_given(
    a, folder, repository, command, beside
):
    step = a.running(command).ask()
    for name in ("api/one", "f", "new"):
        (folder / name).write_text("changed\n")
    step.finish()
    assert [who(a, name) for name in ("api/one", "f", "new")] == [["claude"], beside, ["claude"]]


def test_a_quick_command_does_not_take_a_change_in_the_folder_of_another(a, b, folder, repository):
    slow = a.running("sh -e /dev/null api").ask()
    quick = b.running("sh -e /dev/null").ask()
    for name in ("api/one", "f"):
        (folder / name).write_text("changed\n")
    quick.finish()
    slow.finish()
    assert (who(a, "api/one"), who(a, "f")) == (["claude", "codex", "outside"], ["codex"])


def test_a_save_is_kept_however_long_a_scan_takes(folder, store, monkeypatch):
    (folder / "f").write_text(OLD)
    with closing(Workspace.open([str(folder)], str(store))) as workspace, closing(workspace.hooks):
        guard = workspace.hooks.guard(Agent("a", "a"))
        guard.before(Call("1", "Bash", command="make", folder=str(folder)))
        scan, clock, scans = Folders._scan, time.monotonic, []
        # By this clock, each scan takes two hours.
        slow = SimpleNamespace(monotonic=lambda: clock() + 7200 * len(scans))
        monkeypatch.setattr(folders, "time", slow)
        monkeypatch.setattr(Folders, "_scan", lambda self: (scan(self), scans.append(1))[0])
        guard.prompted()
        until(lambda: scans)
        (folder / "f").write_text("saved\n")
        until(lambda: is_recorded(store, 2))


@pytest.mark.parametrize("ending", ["Interrupt", "next call", "exit"])
def test_a_command_that_never_reports_its_end_can_be_undone(b, folder, casgate, ending):
    (folder / "unread").write_text(OLD)
    b.write("own", OLD)
    agent = name_of(b, "own")
    b.running("sh -c 'rm $(ls -r | head -1)'; make").ask().action()
    if ending == "exit":
        b.server.close()
    elif ending == "next call":
        time.sleep(2 * EDGE)
        b.shell("true")
    else:
        b.fire(ending)
    casgate("revert", "--by", agent)
    assert (folder / "unread").read_text() == OLD


@pytest.mark.parametrize("is_here", [False, True])
def test_a_long_scan_is_left_to_its_server_while_that_gets_on(
    folder, store, tmp_path, monkeypatch, is_here
):
    monkeypatch.setattr(folders, "_BACKLOG", 5)
    (place := folder if is_here else tmp_path / "other").mkdir(exist_ok=True)
    own, other = (Workspace.open([str(each)], str(store)) for each in (folder, place))
    with closing(own), closing(other), closing(Folders(own.access)) as scans:
        assert scans.scan()
        other.hooks.guard(Agent("a", "a")).before(Call("1", "Bash").running("make", str(place)))
        for number in range(9):
            (place / str(number)).write_text(OLD)
        other.hooks.close()
        other.access.refresh(str(place))
        assert scans.scan() != is_here
        assert scans.scan(patient=True)
