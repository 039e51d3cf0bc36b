"""Stores of each released format open whole. `formats/make.py` says what is in them."""

import json
import lzma
import re
import sqlite3
import time
from contextlib import closing
from hashlib import sha256
from pathlib import Path

import pytest
import zstandard
from commands_harness import Commands
from harness import leftovers
from http_harness import HttpServer

from casgate.store.base.signing import Signer
from casgate.store.db import migrations
from casgate.store.working_copy.journal import Journal

SAVED = Path(__file__).parent / "formats"
CLOCKS = {"drafts": "time", "draft_paths": "time", "replays": "time", "claims": "expires"}
LATER_CLOCKS = {"shown_clashes": "time", "leases": "expires"}


def facts_of(number, backend):
    facts = json.loads((SAVED / str(number) / "facts.json").read_text())
    return facts[backend] | {"format": number}


def unpacked(number, name):
    return lzma.decompress((SAVED / str(number) / f"{name}.xz").read_bytes())


def stop_the_clock(database, facts):
    """Drafts, keys and claims expire, so they are made as young as they were."""
    for table, column in (CLOCKS | LATER_CLOCKS if facts["format"] > 1 else CLOCKS).items():
        database.execute(f"UPDATE {table} SET {column} = {column} + {time.time() - facts['made']}")


class Move:
    """Rewrites what names the saved store's folder or its inodes, and keeps every layout."""

    def __init__(self, database, facts, folder):
        self._names = {facts["root"].removesuffix("/work"): folder.parent.as_posix()}
        for name, file in facts["files"].items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_bytes(file["text"].encode())
            for spelled in (", {}, ", '"inode":{},'):
                inode = (folder / name).stat().st_ino
                self._names[spelled.format(file["inode"])] = spelled.format(inode)
        signer = Signer(bytes.fromhex(database.execute("SELECT value FROM meta").fetchone()[0]))
        bodies = [zstandard.decompress(b) for (b,) in database.execute("SELECT body FROM drafts")]
        versions = set(re.findall(r"v\d+-[a-z2-7]{8}", json.dumps(facts) + str(bodies)))
        for path, digest in database.execute("SELECT path, digest FROM versions").fetchall():
            for version in versions:
                if receipt := signer.check(version, path, digest):
                    self._names[version] = signer.version(self(path), digest, receipt)
        self._hashed = facts["hashed"]

    def __call__(self, value):
        if isinstance(value, str):
            return re.sub("|".join(map(re.escape, self._names)), lambda m: self._names[m[0]], value)
        if isinstance(value, bytes) and value.hex() in self._hashed:
            return sha256(self(self._hashed[value.hex()]).encode()).digest()
        return value

    def draft(self, body):
        return zstandard.compress(self(zstandard.decompress(body).decode()).encode())


def restore_sqlite(number, folder, store):
    facts = facts_of(number, "sqlite")
    store.parent.mkdir()
    store.write_bytes(unpacked(number, "versions.db"))
    with closing(sqlite3.connect(store)) as database, database:
        move = Move(database, facts, folder)
        database.create_function("moved", 1, move)
        database.create_function("moved_draft", 1, move.draft)
        schema = database.execute("SELECT type, name, sql FROM sqlite_master").fetchall()
        database.execute("DROP TRIGGER audit_no_update")
        for table in (name for kind, name, _ in schema if kind == "table"):
            for _, column, *_ in database.execute(f"PRAGMA table_info({table})").fetchall():
                database.execute(f"UPDATE {table} SET {column} = moved({column})")
        database.execute(next(sql for _, name, sql in schema if name == "audit_no_update"))
        database.execute("UPDATE drafts SET body = moved_draft(body)")
        stop_the_clock(database, facts)
    for ticket in Path(f"{store}.work").glob("*.ticket"):
        ticket.write_text(move(ticket.read_text()))
    Path(f"{store}.lock").write_bytes(move(facts["lock"]).encode())
    return json.loads(move(json.dumps(facts)))


def restore_postgres(number, postgres, name):
    facts, dump = facts_of(number, "postgres"), unpacked(number, "postgres.sql").decode()
    with postgres.connect() as database:
        database.execute(dump.replace(f"casgate_format_{number}", f"casgate_{name}"))
    with postgres.connect(name) as database:
        stop_the_clock(database, facts)
    return facts


@pytest.fixture(params=[1, 2])
def number(request):
    return request.param


@pytest.fixture(params=["sqlite", "postgres"])
def saved(request, number, folder, store, workspace_name):
    """The facts of a restored store, with its `store`, `folders` and command line `options`."""
    if request.param == "sqlite":
        where = {"store": str(store), "folders": [folder], "options": [], "name": None}
        return restore_sqlite(number, folder, store) | where
    postgres = request.getfixturevalue("postgres")
    where = {"store": postgres.url, "folders": [], "options": ["--workspace", workspace_name]}
    return restore_postgres(number, postgres, workspace_name) | where | {"name": workspace_name}


@pytest.fixture
def gate(saved, connect):
    return connect(saved["folders"], saved["store"], name=saved["name"])


def test_the_history_is_whole_and_its_versions_still_hold(saved, gate, folder, monkeypatch):
    versions = gate.versions("docs/plan.md")
    assert versions[0]["action"] == "move" and versions[-1]["agent"] == "planner"
    texts = [gate.read("docs/plan.md", at=number)["content"] for number in (1, 2, 3, 4)]
    assert texts == saved["texts"]
    assert gate.write("docs/plan.md", texts[-1] + "more\n", saved["version"]).error is None
    monkeypatch.chdir(folder)
    assert Commands("--store", saved["store"], *saved["options"])("verify").code == 0


def test_the_draft_lands(saved, gate):
    waiting = {each["draft"] for each in gate.ok("list_versions")["conflicts"]}
    assert waiting == {saved[name] for name in ("draft", "shown") if name in saved}
    gate.ok("resolve_conflict", draft=saved["draft"])
    assert gate.text_of("notes.md") == "ONE\ntwo\nthree\nfour\nFIVE\n"


def test_each_key_replays_and_refuses_other_arguments(saved, gate):
    for call in saved["calls"]:
        again = gate.ok(call["tool"], **call["arguments"])
        assert (again["replayed"], again["commit"]) == (True, call["commit"])
        other = gate.call(call["tool"], **call["arguments"] | {"note": "another"})
        assert other.error == "invalid_arguments"
    assert (gate.text_of("log.md"), gate.text_of("title.md")) == ("café 'once'\n", "mine\n")


def test_the_claim_holds(saved, gate):
    assert gate.edit("claimed.md", "held", "taken").error == "claimed"
    assert gate.edit("claimed.md", "held", "kept", agent=saved["holder"]).error is None


def test_the_token_reads_and_may_not_write(saved):
    with HttpServer(saved["store"], *saved["folders"], *saved["options"]) as server:
        reader = server.client(saved["token"])
        assert reader.text_of("title.md") == "mine\n"
        assert reader.write("new.md", "text\n").error
        assert server.client().write("new.md", "text\n").error is None


def test_the_commit_of_a_killed_server_is_finished(number, folder, store, connect):
    restore_sqlite(number, folder, store)
    gate = connect([folder])
    names = ("a.md", "b.md", "c.md")
    assert [gate.text_of(name) for name in names] == ["new a.md\n", "new b.md\n", "old c.md\nnew\n"]
    assert [gate.versions(name)[0]["agent"] for name in names] == ["killed"] * 3
    assert not leftovers(folder)


@pytest.mark.parametrize("number", [2])
def test_a_secret_is_still_there(gate):
    assert gate.text_of(".env") == "KEY=secret\n"


def test_a_clash_that_was_shown_is_shown_once_more(postgres, replica, workspace_name):
    """A clash is signed with its path, so this needs a store whose paths have not moved."""
    draft, gate = restore_postgres(2, postgres, workspace_name)["shown"], replica()
    every = [{"clash": "*", "take": "yours"}]
    assert gate.call("resolve_conflict", draft=draft, resolutions=every)["clashes"]
    gate.ok("resolve_conflict", draft=draft, resolutions=every)
    assert gate.text_of("shown.md") == "mine\n"


def test_a_scanned_text_is_kept(folder, store, connect):
    restore_sqlite(2, folder, store)
    (folder / "scanned.md").write_text("third\n")
    assert connect([folder]).read("scanned.md", at=2)["content"] == "second\n"


def test_a_lease_names_the_author_of_a_change(folder, store, connect):
    restore_sqlite(2, folder, store)
    (folder / "leased.md").write_text("text\n")
    assert connect([folder]).versions("leased.md")[0]["agent"] == "coder"


def test_a_line_appended_to_a_replaced_file_is_carried_over(folder, store, connect):
    restore_sqlite(2, folder, store)
    (replaced,) = (f for f in Path(f"{store}.work").glob("*.tmp") if f.read_text() == "old\n")
    with replaced.open("a") as writer:
        writer.write("late\n")
    assert connect([folder]).text_of("open.log") == "new\nlate\n"
    assert not replaced.exists()


def migrate_further(open_again, monkeypatch):
    """Open the store as a later release would."""
    with monkeypatch.context() as patch:
        later = ("CREATE TABLE later (id BIGINT)",)
        patch.setattr(migrations, "MIGRATIONS", [*migrations.MIGRATIONS, later])
        open_again()


def count_rows(gate):
    with gate.workspace.backend.tables() as sql:
        tables = ("versions", "blobs", "audit", "drafts", "claims", "tokens", "meta")
        return [sql.rows(f"SELECT COUNT(*) FROM {table}") for table in tables]


def test_a_server_whose_store_was_migrated_asks_for_a_restart(join, monkeypatch):
    old = join()
    stale = old.put("a", "one\n")["version"]
    version = old.put("a", "two\n")["version"]
    migrate_further(join, monkeypatch)
    before = count_rows(old)
    replies = [
        old.write("a", "three\n", version),
        old.write("a", "three\n", stale),
        old.write("new", "text\n"),
        old.call("claim_files", paths=["a"], seconds=60),
    ]
    assert all(each.error == "io_error" and "must be restarted" in each.text for each in replies)
    assert (count_rows(old), old.text_of("a")) == (before, "two\n")


def test_a_migration_in_the_middle_of_a_commit_loses_nothing(local, connect, folder, monkeypatch):
    version, record = local.put("a", "old\n")["version"], Journal._record
    later = [*migrations.MIGRATIONS, ("CREATE TABLE later (id BIGINT)",)]
    newer = []

    def migrate_first(*arguments):
        monkeypatch.setattr(Journal, "_record", record)
        monkeypatch.setattr(migrations, "MIGRATIONS", later)
        newer.append(connect([folder]))
        return record(*arguments)

    monkeypatch.setattr(Journal, "_record", migrate_first)
    reply = local.write("a", "new\n", version, agent="writer")
    assert reply.error == "outcome_unknown" and "must be restarted" in reply.text
    assert "must be restarted" in local.write("a", "next\n", version).text
    assert (newer[0].text_of("a"), newer[0].versions("a")[0]["agent"]) == ("new\n", "writer")


def test_a_file_that_format_1_moved_beside_the_store_is_still_followed(folder, store, connect):
    restore_sqlite(1, folder, store)
    moved = Path(f"{store}.displaced") / ".casgate-0123456789abcdef.tmp"
    moved.parent.mkdir()
    moved.write_text("written late\n")
    with closing(sqlite3.connect(store)) as database, database:
        row = [(folder / moved.name).as_posix(), (folder / "title.md").as_posix(), b"other"]
        database.execute("INSERT INTO displaced VALUES (?,?,?)", row)
    gate = connect([folder])
    assert gate.versions("title.md")[1]["action"] == "displaced" and not moved.exists()
