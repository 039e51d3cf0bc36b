"""What is particular to the PostgreSQL backend. The rules are tested on both backends elsewhere."""

import os
import random
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from harness import CASGATE
from polling import until
from postgres import PASSWORD, Postgres, free_port, programs

from casgate.store.base.digest import BLOCK
from casgate.store.base.errors import GateError
from casgate.store.base.records import Actor
from casgate.store.base.requests import Batch, Change, Dependency
from casgate.store.workspace import Workspace

psycopg = pytest.importorskip("psycopg")


@pytest.fixture
def admin(postgres, workspace_name):
    with postgres.connect(workspace_name) as connection:
        yield connection


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr("casgate.store.db.postgres.database.LOCK_SECONDS", 0.3)


def waiters(admin):
    return admin.execute("SELECT count(*) FROM pg_locks WHERE NOT granted").fetchone()[0]


def create(path, content="x"):
    return Change("write", path, "new", content)


def as_arguments(change):
    return {name: value for name, value in change._asdict().items() if value}


@contextmanager
def paused(gate, *changes, depends_on=(), key=None):
    """A commit that stands just before its commit point, and lands on exit."""
    reached, go = threading.Event(), threading.Event()

    def checkpoint():
        reached.set()
        assert go.wait(30)

    with ThreadPoolExecutor(1) as pool:
        request, actor = Batch(changes, depends_on), Actor("paused", key=key)
        done = pool.submit(gate.workspace.commit, request, actor, checkpoint=checkpoint)
        try:
            until(lambda: reached.is_set() or (done.done() and done.result()), 20)
            yield
        finally:
            go.set()
        done.result()


def names(gate):
    return {entry["path"].rstrip("/") for entry in gate.ok("list_files", depth=9)["entries"]}


def test_names_are_normalised_and_cannot_leave_the_root(replica):
    gate = replica()
    gate.put("/a//./b/../cafe\u0301", "x")
    assert gate.read("a/café")["path"] == "a/café"
    assert gate.write("../up", "x").error == gate.write("/a/../../up", "x").error == "not_allowed"
    assert gate.write("n" * 256, "x").error == "invalid_arguments"
    assert gate.write("folder/" * 300 + "x", "x").error == "too_large"
    deep = "/".join(random.Random(1).randbytes(95).hex() for _ in range(10))
    gate.put(f"d/{deep}", "x")
    assert gate.call("move_file", source="d", destination="e" * 200).error == "too_large"


def test_folders_behave_as_on_a_disk(gate):
    version = gate.put("a/b/file", "x")["version"]
    assert gate.write("a/b/file/inner", "x").error == "invalid_arguments"
    assert gate.write("a/b", "x").error == "invalid_arguments"
    gate.ok("delete_file", path="a/b/file", expected_version=version)
    assert names(gate) == {"a", "a/b"}
    assert gate.call("delete_file", path="a").error == "not_allowed"
    gate.ok("move_file", source="a", destination="é/moved")
    assert names(gate) == {"é", "é/moved", "é/moved/b"}
    gate.ok("delete_file", path="é/moved/b")
    gate.put("é/moved/b", "now a file")


def test_a_secret_has_its_current_bytes_and_no_history(replica, admin):
    gate = replica()
    gate.put("home/.aws/config", "first secret\n")
    gate.ok("append_file", path="home/.aws/config", content="more\n")
    gate.ok("move_file", source="home", destination="away")
    assert replica().text_of("away/.aws/config") == "first secret\nmore\n"
    assert gate.call("read_file", path="away/.aws/config", at=1).error == "not_found"
    assert admin.execute("SELECT count(*) FROM blobs").fetchone() == (0,)
    for source, destination in (("away/.aws", "plain"), ("plain", ".aws")):
        gate.ok("move_file", source=source, destination=destination)
        assert replica().text_of(f"{destination}/config") == "first secret\nmore\n"
        assert gate.workspace.backend.check() == []
    gate.ok("delete_file", path=".aws/config", expected_version=gate.read(".aws/config")["version"])
    assert admin.execute("SELECT count(*) FROM secret_files").fetchone() == (0,)


def test_a_large_file_is_fetched_once_however_replicas_append_to_it(replica, monkeypatch):
    one, other = replica(), replica()
    text = "".join(f"line {n}\n" for n in range(BLOCK // 4))
    one.put("log", text)
    other.read("log", tail=1)
    for gate in (one, other):
        monkeypatch.setattr(gate.workspace.backend.blobs, "load", None)
    for n in range(70):
        added = f"added {n} " * 2000 + "\n"
        (other if n % 7 == 0 else one).ok("append_file", path="log", content=added)
        text += added
    assert one.text_of("log") == other.text_of("log") == replica().text_of("log") == text


def test_writes_to_other_files_and_reads_pass_a_commit_under_way(replica):
    one, other = replica(), replica()
    shared = one.put("dir/shared", "x")["version"]
    one.put("dir/busy", "old\n")
    change = Change("append", "dir/busy", content="new\n")
    with paused(one, change, depends_on=(Dependency("dir/shared", shared),)):
        for name, gate in (("dir/a", one), ("dir/b", other)):
            changes, read = (
                [as_arguments(create(name))],
                [{"path": "dir/shared", "version": shared}],
            )
            gate.ok("commit_changes", changes=changes, depends_on=read)
            assert gate.text_of("dir/busy") == "old\n"
    assert other.text_of("dir/busy") == "old\nnew\n"


MOVE = Change("move", "dir", destination="moved")
RACES = {
    "two creates": (create("n"), create("n"), "conflict", {"dir", "n"}),
    "a file, then a folder": (create("n"), create("n/x"), "invalid_arguments", {"dir", "n"}),
    "a folder, then a file": (create("n/x"), create("n"), "invalid_arguments", {"dir", "n", "n/x"}),
    "two in a new folder": (create("n/x"), create("n/y"), None, {"dir", "n", "n/x", "n/y"}),
    "create, remove": (create("dir/x"), Change("delete", "dir"), "not_allowed", {"dir", "dir/x"}),
    "remove, create": (Change("delete", "dir"), create("dir/x"), None, {"dir", "dir/x"}),
    "create, move": (create("dir/x"), MOVE, None, {"moved", "moved/x"}),
    "move, create": (MOVE, create("dir/x"), None, {"moved", "dir", "dir/x"}),
    "create at a move's end": (create("moved/x"), MOVE, "conflict", {"dir", "moved", "moved/x"}),
}


@pytest.mark.parametrize("race", RACES)
def test_a_race_for_names_ends_as_if_one_had_come_first(race, replica, admin):
    first, second, error, left = RACES[race]
    one, other = replica(), replica()
    one.ok("commit_changes", changes=[{"action": "mkdir", "path": "dir"}])
    with paused(one, first):
        call = other.start("commit_changes", changes=[as_arguments(second)])
        until(lambda: waiters(admin), 20)
    assert other.finish(call).error == error
    assert names(one) == left and one.workspace.backend.check() == []


def test_files_and_folders_stay_consistent_whatever_replicas_do_to_the_same_names(replica):
    gates = [replica() for _ in range(3)]

    def work(seed):
        chance, gate = random.Random(seed), gates[seed % 3]

        def name():
            return "/".join(chance.choices(["a", "b", ".aws"], k=chance.randint(1, 3)))

        def change():
            path, action = name(), chance.choice(["append", "append", "delete", "move", "mkdir"])
            fields = {"append": {"content": "x"}, "move": {"destination": name()}}.get(action, {})
            if action == "delete" and (version := gate.call("read_file", path=path).get("version")):
                fields = {"expected_version": version}
            return {"action": action, "path": path} | fields

        batches = ([change() for _ in range(chance.choice([1, 1, 2]))] for _ in range(60))
        return [gate.call("commit_changes", changes=changes) for changes in batches]

    with ThreadPoolExecutor(6) as pool:
        results = [result for each in pool.map(work, range(6)) for result in each]
    faults = [
        each.text for each in results if each.error in ("busy", "io_error", "outcome_unknown")
    ]
    assert not faults and sum(each.error is None for each in results) > 50
    assert gates[0].workspace.backend.check() == []


@pytest.mark.parametrize("inside", ["", "/file"])
def test_two_commits_cannot_each_rely_on_what_the_other_creates(inside, replica, admin):
    one, other = replica(), replica()
    with paused(one, create("a" + inside), depends_on=(Dependency("b", "new"),)):
        changes, read = [as_arguments(create("b" + inside))], [{"path": "a", "version": "new"}]
        call = other.start("commit_changes", changes=changes, depends_on=read)
        until(lambda: waiters(admin), 20)
    assert other.finish(call).error and "b" not in names(one)


def test_one_key_is_used_once_even_for_different_files(replica, admin):
    one, other, key = replica(), replica(), "one-key-for-two-files"
    with paused(one, create("a"), key=key):
        call = other.start("append_file", path="b", content="x", idempotency_key=key)
        until(lambda: waiters(admin), 20)
    assert other.finish(call).error == "invalid_arguments" and names(one) == {"a"}


def test_a_commit_of_many_files_takes_few_locks_and_still_guards_each(replica, admin):
    one, other = replica(), replica()
    with paused(one, *(create(f"big/{n % 7}/{n}") for n in range(500))):
        assert admin.execute("SELECT count(*) FROM pg_locks").fetchone()[0] < 100
        other.put("elsewhere", "x")
        call = other.start("write_file_if_version", path="big/0/7", content="", expected_version=0)
        until(lambda: waiters(admin), 20)
    assert other.finish(call).error == "conflict"


def test_maintenance_keeps_all_commits_out_but_no_read(replica, admin):
    one, other = replica(), replica()
    other.put("old", "x")
    backend = one.workspace.backend
    with backend.exclusive(["/old"]), backend.transaction("maintenance"):
        calls = [other.start("append_file", path=f"f{n}", content="x") for n in range(15)]
        until(lambda: waiters(admin) >= 9, 20)
        assert other.text_of("old") == "x" and names(other) == {"old"}
    assert [other.finish(call).error for call in calls] == [None] * 15


def test_a_lock_that_is_not_had_names_its_holder(replica, impatient):
    one, other = replica(holder="the first replica"), replica()
    with paused(one, create("a")):
        for gate in (one, other):
            refused = gate.write("a", "x")
            assert refused.error == "busy"
            assert f"the first replica, process {os.getpid()}" in refused.text


def test_a_stalled_replica_loses_its_locks_and_its_commit(replica, monkeypatch):
    from casgate.store.db.postgres import database

    with monkeypatch.context() as patch:
        patch.setattr(database, "_SETTINGS", database._SETTINGS.replace("'15s'", "'300ms'"))
        stalled = replica()
        stalled.put("warm", "x")
        with pytest.raises(GateError) as caught, paused(stalled, create("a", "stalled")):
            assert replica().write("a", "awake").error is None
    assert caught.value.code in ("outcome_unknown", "conflict")
    assert stalled.text_of("a") == "awake"


def test_a_waiter_ends_a_stalled_holder_that_the_idle_timeout_misses(
    replica, impatient, monkeypatch
):
    from casgate.store.db.postgres import locks

    monkeypatch.setattr(locks, "_HOLDERS", locks._HOLDERS.replace("15 seconds", "0.1 seconds"))
    stalled, other = replica(), replica()
    with pytest.raises(GateError), paused(stalled, create("a", "stalled")):
        assert other.write("a", "awake").error == "busy"
        other.put("a", "awake")
    assert stalled.text_of("a") == "awake"


def test_a_cursor_never_misses_a_version_that_commits_late(replica):
    one, other = replica(), replica()
    with paused(one, create("slow")):
        other.put("quick", "x")
        first = other.ok("list_versions")
    second = other.ok("list_versions", since=first["cursor"])
    assert [[v["path"] for v in each["versions"]] for each in (first, second)] == [
        ["quick"],
        ["slow"],
    ]
    assert other.versions(since=second["cursor"]) == []


def test_waits_wake_across_replicas_and_lost_connections(replica, admin):
    one, other = replica(holder="the waiter"), replica()
    call = one.start("wait_for_change", path="news", since="new", timeout=30)
    until(lambda: one.workspace.backend._watcher._polling, 20)
    admin.execute(
        "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
        " WHERE application_name LIKE 'the waiter%'"
    )
    other.put("news", "x")
    assert one.finish(call)["changed"]


def test_claims_go_by_the_databases_clock(replica, monkeypatch):
    gate = replica()
    gate.ok("claim_files", paths=["a"], seconds=60, agent="holder")
    ahead = time.time() + 3600
    monkeypatch.setattr(time, "time", lambda: ahead)
    assert replica().write("a", "x").error == "claimed"


def test_workspaces_share_nothing(postgres, connect, workspace_name):
    one, other = (connect([], postgres.url, name=workspace_name + end) for end in (".a", ".A"))
    version = one.put("file", "x")["version"]
    with paused(one, create("same")):
        other.put("same", "y")
    other.put("file", "x")
    assert other.write("file", "y", version).error == "invalid_version"
    with pytest.raises(GateError, match="--workspace takes"):
        connect([], postgres.url, name='a"; b')


def test_replicas_that_start_together_migrate_once(replica):
    barrier = threading.Barrier(8)

    def start(_):
        barrier.wait()
        return replica().workspace.backend.secret

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(start, range(8)))) == 1


def test_a_newer_format_is_refused_untouched(replica, admin):
    replica().put("a", "x")
    admin.execute("UPDATE meta SET value = '99' WHERE key = 'format'")
    with pytest.raises(GateError, match="format 99, from a newer casgate") as caught:
        replica()
    assert PASSWORD not in caught.value.message
    assert admin.execute("SELECT value FROM meta WHERE key = 'format'").fetchone() == ("99",)


@pytest.mark.parametrize("statement", ["DELETE FROM", "TRUNCATE", "UPDATE"])
def test_the_audit_table_is_append_only(statement, replica, admin):
    replica().put("a", "x")
    with pytest.raises(psycopg.Error, match="append-only"):
        admin.execute(f"{statement} audit" + " SET agent = ''" * (statement == "UPDATE"))


def test_a_dump_restored_on_a_younger_server_shows_its_history(postgres, replica, connect, admin):
    gate = replica()
    name = admin.execute("SELECT current_schema()").fetchone()[0]
    for _ in range(100):
        admin.execute("SELECT pg_current_xact_id()")
    gate.put("a", "x")
    cursor = gate.ok("list_versions")["cursor"]
    dump = subprocess.check_output([programs() / "pg_dump", "-n", name, postgres.url])
    with Postgres() as younger:
        restore = [programs() / "psql", "-q1", "-v", "ON_ERROR_STOP=1", younger.url]
        subprocess.run(restore, input=dump, check=True, stdout=subprocess.DEVNULL)
        restored = connect([], younger.url, name=name.removeprefix("casgate_"))
        restored.put("b", "y")
        assert [v["path"] for v in restored.versions()] == ["b", "a"]
        assert "b" in [v["path"] for v in restored.versions(since=cursor)]


def test_damage_is_reported_and_never_served(replica, admin):
    gate = replica()
    gate.put("a", "the text")
    gate.put("b", "another")
    admin.execute("UPDATE blobs SET data = 'garbage' WHERE id = 1")
    admin.execute("DELETE FROM tree WHERE path = '/b'")
    assert "damaged" in replica().call("read_file", path="a").text
    assert gate.workspace.backend.check() == [
        "/b has a current version, but is not listed as a file."
    ]


def test_reclaim_leaves_no_removed_text_in_the_tables_files(postgres, replica, admin):
    gate, secret = replica(), os.urandom(16).hex()
    backend = gate.workspace.backend

    def traces():
        admin.execute("CHECKPOINT")
        # Ids only rise, so this takes in the workspace's indexes and out-of-line storage too.
        files = admin.execute(
            "SELECT pg_relation_filepath(oid) FROM pg_class"
            " WHERE relfilenode > current_schema()::regnamespace::oid"
        )
        data = postgres.folder / "data"
        return sum(secret.encode() in (data / file).read_bytes() for (file,) in files)

    gate.put(".env", secret)
    gate.put("big.key", os.urandom(200_000).hex())
    gate.put(".env", "")
    gate.put("big.key", "")
    before = backend.stored_bytes()
    assert traces()
    backend.reclaim()
    assert not traces() and backend.stored_bytes() < before - 200_000


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://casgate:hunter2@127.0.0.1:{port}/postgres",
        "postgresql://casgate:hunter2@127.0.0.1:{closed}/postgres",
        "postgresql://casgate@127.0.0.1:{port}/postgres?password=hunter2",
        "postgresql://casgate:hunter2%zz@127.0.0.1:{port}/postgres",
        "postgresql://casgate:hunter2@127.0.0.1:{port}/postgres?hunter2",
    ],
)
def test_no_error_shows_the_password(url, postgres):
    with pytest.raises(GateError) as caught:
        Workspace.open([], url.format(port=postgres.port, closed=free_port()))
    assert "hunter2" not in caught.value.message and caught.value.__cause__ is None


@pytest.mark.parametrize("password", ["pa@hunter2", "12/hunter2", "hunter2/?sslmode="])
def test_a_password_that_would_pass_for_the_host_is_refused_unread(password):
    from casgate.store.db.postgres.address import Address

    with pytest.raises(GateError, match="%40") as caught:
        Address.parse(f"postgresql://casgate:{password}@127.0.0.1/postgres", None, "test")
    assert "hunter2" not in caught.value.message


def test_without_the_extra_the_error_names_it(postgres):
    program = "import sys; sys.modules['psycopg'] = None; from casgate.server.cli import main; "
    command = [sys.executable, "-c", program + "sys.exit(main())", "serve", "--store", postgres.url]
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    assert done.returncode == 1 and "casgate[postgres]" in done.stderr
    assert "Traceback" not in done.stderr and PASSWORD not in done.stderr


def test_a_stdio_server_takes_a_url_and_no_folder(postgres, serve, folder, workspace_name):
    server = serve("--store", postgres.url, "--workspace", workspace_name, folders=())
    server.put("a", "x")
    assert server.text_of("/a") == "x" and not list(folder.iterdir())
    done = subprocess.run([*CASGATE, "serve", folder, "--store", postgres.url], capture_output=True)
    assert b"name no folder" in done.stderr
