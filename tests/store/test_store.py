"""The database: its format, its size, and what happens when it is lost."""

import os
import random
import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest
from harness import CASGATE

from casgate.store.base.errors import GateError
from casgate.store.db import migrations as schema
from casgate.store.db.tables import blobs
from casgate.store.db.tables.blobs import Blobs
from casgate.store.db.tables.versions import at
from casgate.store.workspace import Workspace


def query(gate, statement):
    with gate.workspace.backend.tables() as sql:
        return sql.rows(statement)


def cold_text(gate, path, number):
    with gate.workspace.backend.tables() as sql:
        return Blobs().text_of(sql, at(sql, gate.workspace.access.resolve(path), number))


def random_lines(count):
    rng = random.Random(count)
    return [f"{rng.getrandbits(128):032x}\n" for _ in range(count)]


@pytest.mark.posix
def test_the_default_store_is_private_and_in_the_home_folder(folder, tmp_path, monkeypatch):
    monkeypatch.delenv("CASGATE_STORE")
    monkeypatch.setenv("HOME", str(tmp_path))
    Workspace.open([str(folder)]).close()
    assert (tmp_path / ".casgate").stat().st_mode & 0o777 == 0o700
    assert (tmp_path / ".casgate" / "versions.db").stat().st_mode & 0o777 == 0o600
    assert not list(folder.iterdir())


@pytest.mark.parametrize(
    ("pragma", "cause"), [("user_version = 99", "newer"), ("application_id = 7", "another program")]
)
def test_a_store_that_is_not_this_releases_is_refused_untouched(folder, store, pragma, cause):
    Workspace.open([str(folder)]).close()
    with closing(sqlite3.connect(store)) as database:
        database.execute(f"PRAGMA {pragma}")
    before = store.read_bytes()
    run = subprocess.run([*CASGATE, "serve", folder], capture_output=True, text=True, input="")
    assert run.returncode and cause in run.stderr and "Traceback" not in run.stderr
    assert store.read_bytes() == before


def test_a_migration_keeps_the_history_and_yields_the_fresh_schema(
    connect, folder, tmp_path, monkeypatch
):
    version = connect([folder]).write("a", "kept")["version"]
    later = ("ALTER TABLE versions ADD COLUMN extra {bytes}",)
    monkeypatch.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, later])
    migrated, fresh = connect([folder]), connect([folder], tmp_path / "fresh.db")
    tables = "SELECT sql FROM sqlite_master ORDER BY name"
    assert query(migrated, tables) == query(fresh, tables) and "extra" in str(query(fresh, tables))
    assert migrated.write("a", "next", version)["number"] == 2


@pytest.mark.parametrize("whole", [True, False])
def test_a_damaged_store_is_set_aside_and_says_so(serve, folder, store, whole):
    first = serve()
    version = first.write("a", "kept")["version"]
    first.close()
    in_the_schema = store.read_bytes().replace(b"CREATE TABLE blobs", b"CREATE TAB\x90E blobs")
    store.write_bytes(damaged := b"damaged" * 1000 if whole else in_the_schema)
    second = serve()
    seen = second.read("a")
    assert seen["content"] == "kept" and "damaged" in seen["notice"]
    assert next(store.parent.glob("*.damaged-*")).read_bytes() == damaged
    assert second.write("a", "x", version).error == "invalid_version"


@pytest.mark.posix
def test_running_servers_share_the_store_that_replaces_a_deleted_one(serve, store):
    first, second = serve(), serve()
    version = first.write("a", "kept")["version"]
    second.read("a")
    for path in store.parent.iterdir():
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    assert second.write("a", "x", version).error == "invalid_version"
    assert second.write("a", "next", first.read("a")["version"])["number"] == 2


@pytest.mark.posix
def test_nothing_is_written_to_a_store_that_is_deleted_during_the_call(
    connect, folder, store, monkeypatch
):
    gate = connect([folder])
    version, backend = gate.write("a", "kept")["version"], gate.workspace.backend
    apply = backend.apply

    def delete_and_apply(*arguments):
        monkeypatch.setattr(backend, "apply", apply)
        store.unlink()
        return apply(*arguments)

    monkeypatch.setattr(backend, "apply", delete_and_apply)
    assert gate.write("a", "x", version).error == "invalid_version"
    assert gate.text_of("a") == "kept"


def test_the_audit_table_has_accepted_and_refused_writes_and_only_grows(gate):
    gate.write("a", "one"), gate.write("a", "two"), gate.edit("a", "absent", "x")
    assert query(gate, "SELECT outcome FROM audit ORDER BY id") == [
        ("written",),
        ("conflict",),
        ("no_match",),
    ]
    for statement in ("DELETE FROM audit", "UPDATE audit SET agent = 'x'"):
        with pytest.raises(GateError), gate.workspace.backend.transaction() as sql:
            sql.run(statement)


def test_edits_are_stored_as_deltas_in_bounded_chains(gate, monkeypatch):
    monkeypatch.setattr(blobs, "MAX_DEPTH", 20)
    lines, texts = random_lines(3000), []
    for number in range(50):
        lines[number], lines[-1 - number] = f"start {number}\n", f"end {number}\n"
        texts.append("".join(lines))
        gate.put("a", texts[-1])
    ((depth, stored),) = query(gate, "SELECT MAX(depth), SUM(LENGTH(data)) FROM blobs")
    assert depth == 20 and stored < 2 * len(texts[0])
    assert all(cold_text(gate, "a", n + 1) == text.encode() for n, text in enumerate(texts))


def test_appends_cost_what_they_add_and_keep_the_chain_short(gate, monkeypatch):
    monkeypatch.setattr(blobs, "_APPEND_FAN", 4)
    start, added = "".join(random_lines(7900)), random_lines(150)
    gate.write("log", start)
    ((before,),) = query(gate, "SELECT SUM(LENGTH(data)) FROM blobs")
    for line in added:
        gate.ok("append_file", path="log", content=line)
    ((depth, after),) = query(gate, "SELECT MAX(depth), SUM(LENGTH(data)) FROM blobs")
    assert depth <= 12 and after - before < 4 * len("".join(added))
    for count in (1, 4, 16, 17, 64, 150):
        assert cold_text(gate, "log", count + 1) == (start + "".join(added[:count])).encode()
    assert gate.read("log", max_chars=10**6)["number"] == 151


def test_damaged_history_is_never_served_as_the_text(gate):
    lines = random_lines(100)
    for text in (lines, lines[::-1], [*lines[::-1], "more\n"]):
        gate.put("a", "".join(text))
    with gate.workspace.backend.transaction() as sql:
        sql.run("UPDATE blobs SET keep_start = keep_start - 1 WHERE keep_start > 100")
    assert cold_text(gate, "a", 2) and cold_text(gate, "a", 3) is None


@pytest.mark.linux
@pytest.mark.parametrize("name", ["2024/01/17", "2024/01/a.md", "文档/计划"])
def test_a_folder_whose_names_have_no_case_is_not_listed_for_each_call(local, name, monkeypatch):
    local.put(name, "old\n")
    version, listed, scandir = local.read(name)["version"], [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda folder: listed.append(folder) or scandir(folder))
    assert not local.write(name, "new\n", version).error and listed == []
