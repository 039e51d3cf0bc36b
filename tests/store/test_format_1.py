"""Stores that casgate 0.1 wrote open whole. `format_1/make.py` says what is in them."""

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

SAVED = Path(__file__).parent / "format_1"
FACTS = json.loads((SAVED / "facts.json").read_text())
CLOCKS = {"drafts": "time", "draft_paths": "time", "replays": "time", "claims": "expires"}


def stop_the_clock(database, facts):
    """Drafts, keys and claims expire, so they are made as young as they were."""
    for table, column in CLOCKS.items():
        database.execute(f"UPDATE {table} SET {column} = {column} + {time.time() - facts['made']}")


class Move:
    """Rewrites what names the saved store's folder or its inodes, and keeps every layout."""

    def __init__(self, database, facts, folder):
        self._names = {facts["root"]: folder.as_posix()}
        for name, file in facts["files"].items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_bytes(file["text"].encode())
            self._names[f", {file['inode']}, "] = f", {(folder / name).stat().st_ino}, "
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


def restore_sqlite(folder, store):
    facts = FACTS["sqlite"]
    store.parent.mkdir()
    store.write_bytes(lzma.decompress((SAVED / "versions.db.xz").read_bytes()))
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
    Path(f"{store}.lock").write_bytes(move(facts["lock"]).encode())
    return json.loads(move(json.dumps(facts)))


def restore_postgres(postgres, name):
    dump = lzma.decompress((SAVED / "postgres.sql.xz").read_bytes()).decode()
    with postgres.connect() as database:
        database.execute(dump.replace("casgate_format_1", f"casgate_{name}"))
    with postgres.connect(name) as database:
        stop_the_clock(database, FACTS["postgres"])
    return FACTS["postgres"]


@pytest.fixture(params=["sqlite", "postgres"])
def saved(request, folder, store, workspace_name):
    """The facts of a restored store, with its `store`, `folders` and command line `options`."""
    if request.param == "sqlite":
        where = {"store": str(store), "folders": [folder], "options": [], "name": None}
        return restore_sqlite(folder, store) | where
    postgres = request.getfixturevalue("postgres")
    where = {"store": postgres.url, "folders": [], "options": ["--workspace", workspace_name]}
    return restore_postgres(postgres, workspace_name) | where | {"name": workspace_name}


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
    assert [each["draft"] for each in gate.ok("list_versions")["conflicts"]] == [saved["draft"]]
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


def test_the_commit_of_a_killed_server_is_finished(folder, store, connect):
    restore_sqlite(folder, store)
    gate = connect([folder])
    names = ("a.md", "b.md", "c.md")
    assert [gate.text_of(name) for name in names] == ["new a.md\n", "new b.md\n", "old c.md\nnew\n"]
    assert [gate.versions(name)[0]["agent"] for name in names] == ["killed"] * 3
    assert not leftovers(folder)
