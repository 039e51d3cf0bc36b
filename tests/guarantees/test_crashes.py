"""Promise 4: after a kill or an I/O error at any step, all is old or all is new."""

import multiprocessing
import os
import shutil
import signal
import sqlite3
import subprocess
from contextlib import closing
from itertools import count

import pytest
import repositories
from changes import held
from faults import KEY, commit_with_fault, fail, faulty, intercepted, key_of
from harness import Died, leftovers

from casgate.store.base.errors import GateError
from casgate.store.base.records import Actor
from casgate.store.base.requests import Batch, Change
from casgate.store.read.file import Selection
from casgate.store.system import platform
from casgate.store.workspace import Workspace

if os.name != "posix":
    pytest.skip("it needs fork and signals", allow_module_level=True)

git = repositories.git
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(
    ["pytest", "pydantic_core", "casgate.store.workspace", "casgate.store.commit.pipeline"]
)

OLD = {"a": "old a\n", "b": "old b\n", "c": "old c\n", "log": "one\n", "in/d": "old d\n"}
SCENARIOS = {
    "replace": (lambda v: [Change("write", "a", v["a"], "new a\n")], {"a": "new a\n"}),
    "folders": (
        lambda v: [
            Change("delete", "in/d", v["in/d"]),
            Change("delete", "in"),
            Change("mkdir", "empty"),
            Change("write", "x/y/n", "new", "n\n"),
        ],
        {"in/d": None, "x/y/n": "n\n"},
    ),
    "several": (
        lambda v: [
            Change("write", "a", v["a"], "new a\n"),
            Change("append", "log", content="two\n"),
            Change("delete", "b", v["b"]),
            Change("move", "c", destination="x/c"),
            Change("write", "n", "new", "n\n"),
            Change("move", "in", destination="out"),
        ],
        {"a": "new a\n", "log": "one\ntwo\n", "b": None, "c": None, "x/c": "old c\n", "n": "n\n"}
        | {"in/d": None, "out/d": "old d\n"},
    ),
}


def place_of(folder, step):
    # Where no name has a letter, casgate must list the whole folder to learn how it treats case.
    return folder / f"step{step}"


def prepare(gate, place, scenario):
    """A fresh copy of the old files in `place`, the request, and the files that it should leave."""
    versions = {}
    changes = [
        {"action": "write", "path": str(place / name), "content": text, "expected_version": "new"}
        for name, text in OLD.items()
    ]
    for name, written in zip(OLD, gate.ok("commit_changes", changes=changes)["files"], strict=True):
        versions[name] = written["version"]
    make, changed = SCENARIOS[scenario]
    return Batch(tuple(make(versions))), {k: v for k, v in (OLD | changed).items() if v}


def run(place, store, request, fault, step, native=True):
    receiver, sender = PROCESSES.Pipe(duplex=False)
    arguments = (str(place), str(store), request, fault, step, native, sender)
    process = PROCESSES.Process(target=commit_with_fault, args=arguments)
    process.start()
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL)
    return receiver.recv() if process.exitcode == 0 else "killed"


def send_again(place, request, key):
    """Commit as a client does after a restart of its server."""
    with closing(Workspace.open([str(place)])) as workspace:
        return workspace.commit(request, Actor("writer", key=key))


def on_disk(place):
    return {str(p.relative_to(place)): p.read_text() for p in place.rglob("*") if p.is_file()}


def forget_key(store):
    with closing(sqlite3.connect(store)) as database, database:
        database.execute("DELETE FROM replays")


@pytest.mark.parametrize(
    ("scenario", "fault", "native"),
    [
        *((each, fault, True) for each in ("folders", "several") for fault in ("kill", "error")),
        ("several", "kill", False),
        ("replace", "error", False),
        ("several", "failing disk", True),
    ],
)
def test_a_fault_at_any_step_leaves_all_or_nothing(connect, folder, store, scenario, fault, native):
    gate, outcomes = connect([folder]), set()
    for step in count(1):
        place = place_of(folder, step)
        request, new = prepare(gate, place, scenario)
        outcome = run(place, store, request, fault, step, native)
        if outcome is None:
            break
        names = sorted({*OLD, *new})
        files = gate.ok("read_files", paths=[str(place / name) for name in names])["files"]
        seen = {name: f["content"] for name, f in zip(names, files, strict=True) if "content" in f}
        where = f"step {step}, {outcome}"
        assert seen in (OLD, new), where
        assert on_disk(place) == seen and not leftovers(place), where
        assert (place / "x").exists() == any(name.startswith("x/") for name in seen), where
        if outcome not in ("killed", "outcome_unknown"):
            assert (seen == new) == (outcome == "ok"), where
        agents = {version["agent"] for version in gate.versions(place)}
        assert agents == ({"tester", "writer"} if seen == new else {"tester"}), where

        again = send_again(place, request, KEY)
        assert again.replayed == (seen == new) and on_disk(place) == new, where
        outcomes.add(seen == new)
        forget_key(store)
    assert outcomes == {False, True}


def test_an_error_at_any_step_of_a_group_lands_each_commit_once(connect, folder, store):
    gate, counts = connect([folder]), set()
    new = {"a": "new a\n", "log": "one\ntwo\n"}
    append = Batch((Change("append", "log", content="two\n"),))
    for step in count(1):
        place = place_of(folder, step)
        requests = [prepare(gate, place, "replace")[0], append]
        if (outcomes := run(place, store, requests, "error", step)) is None:
            break
        landed = [gate.text_of(place / name) == text for name, text in new.items()]
        where = f"step {step}, {outcomes}"
        assert sum(v["agent"] == "writer" for v in gate.versions(place)) == sum(landed), where
        for index, request in enumerate(requests):
            if outcomes[index] != "outcome_unknown":
                assert landed[index] == (outcomes[index] == "ok"), where
            again = send_again(place, request, key_of(index))
            assert again.replayed == landed[index], where
        assert on_disk(place) == OLD | new and not leftovers(place), where
        counts.add(sum(landed))
        forget_key(store)
    assert counts >= {1, 2}


@pytest.mark.parametrize("edited", [("a", "b"), ("n", "log")], ids=" and ".join)
def test_recovery_never_overwrites_a_later_outside_edit(connect, folder, store, edited):
    gate = connect([folder])
    for step in count(1):
        place = place_of(folder, step)
        request, _ = prepare(gate, place, "several")
        if run(place, store, request, "kill", step) is None:
            break
        files = [place / name for name in edited]
        for file in files:
            file.write_text("from outside\n")
        gate.versions(place)
        assert all(gate.text_of(file) == "from outside\n" == file.read_text() for file in files)
        assert not leftovers(place), step
        forget_key(store)


def append_lines(place, git):
    subprocess.run("echo shell >> a; echo shell >> log", shell=True, cwd=place, check=True)
    return place


def rename_the_folder(place, git):
    subprocess.run(["mv", place, f"{place}-moved"], check=True)
    return place.with_name(place.name + "-moved")


def add_and_clean(place, git):
    git("add", "-A")
    assert ".casgate" not in git("ls-files")
    git("clean", "-fdxq")
    return place


@pytest.mark.parametrize("meddle", [append_lines, rename_the_folder, add_and_clean])
def test_a_shell_between_a_kill_and_recovery_leaves_all_or_nothing(
    connect, folder, store, git, meddle
):
    gate, outcomes = connect([folder]), set()
    for step in count(1, 3):
        place = place_of(folder, step)
        request, new = prepare(gate, place, "several")
        if run(place, store, request, "kill", step) is None:
            break
        now = meddle(place, git)
        gate.versions()
        found = on_disk(now)
        if meddle is append_lines:
            assert [found[name].count("shell\n") for name in ("a", "log")] == [1, 1], step
            found = {name: text.replace("shell\n", "") for name, text in found.items()}
            # The kill may have cut the append in two, and the shell's line then parts it.
            if found["log"] == "one\ntwtwo\n":
                found["log"] = new["log"]
        assert found in (OLD, new) and place.exists() == (now == place), step
        assert not leftovers(folder.parent), step
        outcomes.add(found == new)
        forget_key(store)
        shutil.rmtree(now)
    assert outcomes == {False, True}


def test_a_server_killed_between_two_renames_is_recovered_by_the_next(serve, folder):
    doomed = serve(**faulty(at="exchange", count=2, signal="SIGKILL"))
    versions = {name: doomed.write(name, "old")["version"] for name in "ab"}
    changes = [
        {"action": "write", "path": n, "content": "new", "expected_version": v}
        for n, v in versions.items()
    ]
    with pytest.raises(Died):
        doomed.call("commit_changes", changes=changes, idempotency_key=KEY)
    assert (folder / "a").read_text() != (folder / "b").read_text()
    heir = serve()
    assert heir.ok("commit_changes", changes=changes, idempotency_key=KEY)["replayed"]
    assert on_disk(folder) == {"a": "new", "b": "new"}


@pytest.mark.posix
def test_a_line_for_a_file_that_a_killed_server_had_replaced_is_carried_over(serve, folder, store):
    (folder / "log").write_text("one\n")
    doomed = serve(**faulty(at="unlink", ending=".tmp", signal="SIGKILL"))
    with pytest.raises(Died):
        doomed.write("log", "ONE\n", doomed.read("log")["version"])
    # A writer that was half way through opening the old file would reach this one.
    (replaced,) = store.parent.glob("*.work/.casgate-*.tmp")
    with replaced.open("a") as late:
        late.write("two\n")
    assert serve().text_of("log") == "ONE\ntwo\n" and not replaced.exists()


def test_the_text_is_synced_then_the_intent_then_the_name_then_the_version(local, folder):
    version, events = local.write("a", "old")["version"], []

    def before(name, arguments):
        if name == "fsync":
            is_folder = os.path.samestat(os.fstat(arguments[0]), folder.stat())
            events.append("sync folder" if is_folder else "sync file")
        elif name in ("exchange", "unlink"):
            events.append(name)
        elif name in ("run", "insert"):
            query = arguments[1]
            if query == "COMMIT":
                synced = arguments[0].rows("PRAGMA synchronous") == [(2,)]
                events.append("COMMIT" if synced else "COMMIT without a sync")
            known = ("INSERT INTO intents", "INSERT INTO versions")
            events.extend(each for each in known if query.startswith(each))

    with intercepted(before):
        assert not local.write("a", "new", version).error
    assert events == [
        *("sync file", "INSERT INTO intents", "COMMIT"),
        *("exchange", "sync folder", "INSERT INTO versions", "COMMIT without a sync", "unlink"),
    ]
    events.clear()
    with intercepted(before):
        assert not local.write("b", "new").error
    assert events.count("COMMIT") == 2


@pytest.mark.posix
def test_a_portable_move_syncs_the_new_name_before_the_old_one_goes(local, monkeypatch):
    local.write("a", "text\n")
    monkeypatch.setattr(platform, "NATIVE", False)
    calls = []
    with intercepted(lambda name, _: calls.append(name)):
        local.ok("move_file", source="a", destination="b")
    after_link = calls[calls.index("link") :]
    assert after_link.index("fsync") < after_link.index("unlink")


def save_by_rename(file):
    file.with_name("saved").write_text("old\n")
    file.with_name("saved").replace(file)


@pytest.mark.parametrize(
    "afterwards",
    [os.stat, os.unlink, save_by_rename, lambda file: file.write_text("old\n")],
    ids=["nothing", "deleted", "saved by rename", "saved in place"],
)
def test_a_power_cut_after_the_answer_loses_no_version(connect, folder, store, afterwards):
    gate, synced = connect([folder]), sqlite3.connect(":memory:")
    version = gate.write("a", "old\n")["version"]

    def before(name, _):
        if name == "exchange":  # The intent's is the store's last sync.
            with closing(sqlite3.connect(store)) as database:
                database.backup(synced)

    with intercepted(before):
        written = gate.write("a", "new\n", version)
    gate.workspace.backend._tickets.close()
    with closing(synced), closing(sqlite3.connect(store)) as database:
        synced.backup(database)
    afterwards(folder / "a")
    left = on_disk(folder)
    (kept,) = (each for each in gate.versions("a") if each["number"] == 2)
    assert (kept["agent"], kept["commit"]) == ("tester", written["commit"])
    assert gate.ok("read_file", path="a", at=2)["content"] == "new\n"
    assert on_disk(folder) == left


@pytest.mark.linux
def test_a_power_cut_that_halves_a_tickets_notes_loses_no_outside_line(connect, folder, store):
    gate = connect([folder])
    version = gate.write("a", "old\n")["version"]
    with open(folder / "a", "a") as writer:
        gate.write("a", "new\n", version)
        (ticket,) = store.with_name("versions.db.work").glob("*.ticket")
        first_note = ticket.read_text().partition("\n")[0]
        ticket.with_name("dead.ticket").write_text(first_note)
        gate.workspace.backend._displaced.unlinked.close()
        writer.write("outside\n")
    connect([folder])
    assert (folder / "a").read_text() == "new\noutside\n"


def test_each_append_of_a_commit_is_synced_before_the_next(local):
    """Otherwise a power cut could keep only the later one, which recovery would not look for."""
    for name in "ab":
        local.write(name, "old\n")
    calls = []
    with intercepted(lambda name, _: calls.append(name)):
        changes = [{"action": "append", "path": name, "content": "more\n"} for name in "ab"]
        local.ok("commit_changes", changes=changes)
    assert [name for name in calls if name in ("write", "fsync")][:3] == ["write", "fsync", "write"]


def test_a_suspended_lock_holder_gives_others_busy_and_stops_no_reader(serve, tmp_path):
    holder = serve("--agent", "sleeper", **faulty(at="exchange", signal="SIGSTOP"))
    other, stranger = serve(), serve("--store", tmp_path / "other.db")
    version, calm = holder.write("a", "old")["version"], other.write("b", "calm")["version"]
    strangers = stranger.read("b")["version"]
    pending = holder.start(
        "write_file_if_version", path="a", content="new", expected_version=version
    )
    os.waitpid(holder.process.pid, os.WUNTRACED)
    try:
        writes = [
            (
                server,
                server.start("write_file_if_version", path="b", content="x", expected_version=v),
            )
            for server, v in ((other, calm), (stranger, strangers))
        ]
        assert other.text_of("b") == serve().text_of("b") == "calm"
        for server, request in writes:
            refused = server.finish(request)
            assert refused.error == "busy" and str(holder.process.pid) in refused["message"]
    finally:
        holder.process.send_signal(signal.SIGCONT)
    assert holder.finish(pending)["number"] == 2
    assert other.write("b", "x", calm)["number"] == 2


def test_a_call_cancelled_before_the_commit_point_never_lands(serve, folder):
    holder, waiter = serve(**faulty(at="exchange", signal="SIGSTOP")), serve()
    version = holder.write("a", "old")["version"]
    pending = holder.start(
        "write_file_if_version", path="a", content="new", expected_version=version
    )
    os.waitpid(holder.process.pid, os.WUNTRACED)
    cancelled = waiter.start("append_file", path="deep/b", content="late")
    waiter.read("a")
    waiter.notify("notifications/cancelled", {"requestId": cancelled})
    waiter.read("a")
    holder.process.send_signal(signal.SIGCONT)
    holder.finish(pending)
    waiter.close()
    assert [path.name for path in folder.iterdir()] == ["a"]


def test_reads_go_on_when_the_disk_is_full(local, folder):
    version = local.write("a", "kept")["version"]
    (folder / "b").write_text("unseen")

    def full(name, arguments):
        if name in ("insert", "mkdir") or (name == "open" and arguments[1] & os.O_CREAT):
            fail(name, full=True)

    with intercepted(full):
        unseen = local.read("b")
        refused = local.write("a", "more", version)
    assert unseen["content"] == "unseen"
    assert refused.error == "io_error" and "space" in refused["message"]
    assert on_disk(folder) == {"a": "kept", "b": "unseen"}
    assert local.write("b", "later", unseen["version"])["number"] == 2


def test_a_fault_after_the_commit_point_says_how_to_find_out(local, folder):
    version = local.write("a", "old")["version"]

    def before(name, arguments):
        if name == "insert" and "INTO versions" in arguments[1]:
            fail(name)

    with intercepted(before):
        unsure = local.write("a", "new", version, idempotency_key=KEY)
    assert unsure.error == "outcome_unknown" and "idempotency_key" in unsure["message"]
    assert "Nothing was written" not in unsure.text
    assert local.write("a", "new", version, idempotency_key=KEY)["replayed"]


@pytest.mark.parametrize("native", [True, False])
def test_a_create_never_replaces_a_file_that_appears_at_the_last_moment(
    local, folder, monkeypatch, native
):
    monkeypatch.setattr(platform, "NATIVE", native)
    local.write("source", "mine")

    def before(name, arguments):
        if name == "rename_no_replace" and not (folder / arguments[1].name).exists():
            (folder / arguments[1].name).write_text("theirs")

    with intercepted(before):
        assert local.write("a", "mine").error == "conflict"
        with pytest.raises(GateError, match="never overwrites"):
            local.workspace.commit(Batch((Change("move", "source", destination="b"),)), Actor("m"))
    assert on_disk(folder) == {"a": "theirs", "b": "theirs", "source": "mine"}
    assert local.workspace.read("source", Selection()).number == 1


class Crash(BaseException):
    pass


def crash_at(local, name, count, *changes):
    """Leaves the disk and the intent as a kill before that call would."""
    left = [count]

    def before(called, _):
        left[0] -= called == name
        if not left[0]:
            raise Crash

    with pytest.raises(Crash), intercepted(before):
        local.workspace.commit(Batch(changes), Actor("writer"))


def test_recovery_needs_no_temporary_file_to_survive(local, folder):
    a, b = (local.put(name, "old\n")["version"] for name in "ab")
    crash_at(
        local, "exchange", 2, Change("write", "a", a, "new\n"), Change("write", "b", b, "new\n")
    )
    for file in folder.glob(".casgate-*"):  # git clean
        file.unlink()
    assert held(local, "a") == held(local, "b")


def test_recovery_never_cuts_an_outside_append(local, folder):
    a = local.put("a", "old\n")["version"]
    local.put("log", "start\n")
    crash_at(
        local,
        "exchange",
        1,
        Change("write", "a", a, "new\n"),
        Change("append", "log", None, "---\nmine\n"),
    )
    with open(folder / "log", "a") as log:
        log.write("---\n")
    assert held(local, "log").startswith("start\n---\n")


def test_a_step_that_recovery_cannot_do_does_not_block_the_store(local, folder):
    local.put("a", "A\n")
    local.put("b", "B\n")
    moves = Change("move", "a", destination="a2"), Change("move", "b", destination="new/b")
    crash_at(local, "rename_no_replace", 2, *moves)
    (folder / "new").rmdir()  # git clean -d, or a person who finds an empty folder
    results = [local.write("unrelated", "x\n") for _ in range(2)]
    assert not results[0].error, results[1].text


def test_a_commit_with_a_delete_recovers_whole_after_git_clean(local, folder):
    a, b, c = (local.put(name, "old\n")["version"] for name in "abc")
    changes = Change("write", "b", b, "new\n"), Change("write", "c", c, "new\n")
    crash_at(local, "exchange", 2, Change("delete", "a", a), *changes)
    for file in leftovers(folder):
        file.unlink()
    assert [held(local, name) for name in "abc"] in (["old\n"] * 3, [None, "new\n", "new\n"])


def test_recovery_after_git_clean_drops_no_moved_file(local, folder):
    for name in ("a", "b", "log"):
        local.put(name, name + "\n")
    moves = Change("move", "a", destination="x"), Change("move", "b", destination="a")
    crash_at(local, "rename", 2, *moves, Change("delete", "log", local.read("log")["version"]))
    for file in leftovers(folder):
        file.unlink()
    assert {"a\n", "b\n"} <= {held(local, name) for name in "abx"}
