"""Commits that meet a kill, an open file or a damaged store, on Windows."""

import os
import sys

import pytest
from changes import append, commit, edit
from harness import Died, Server, leftovers

DIES_AT_THE_SECOND_SWAP = """
import os, sys
from casgate.server.cli import main
from casgate.store.system import platform
swaps = iter([platform.exchange, lambda *_: os._exit(9)])
platform.exchange = lambda *files: next(swaps)(*files)
sys.exit(main())
"""


def test_a_commit_is_finished_after_its_server_is_killed(server, top, place):
    a, b, log = paths = [place / name for name in ("a", "b", "log")]
    for path in paths:
        path.write_bytes(b"old\n")
    (top / "doomed.py").write_text(DIES_AT_THE_SECOND_SWAP)
    command = [sys.executable, str(top / "doomed.py")]
    doomed = Server(top / "work", "--store", top / "store.db", command=command)
    changes = edit(str(a), "old", "new"), edit(str(b), "old", "new"), append(str(log), "new\n")
    with pytest.raises(Died):
        commit(doomed, *changes, idempotency_key="k" * 16)
    doomed.close()
    assert (a.read_bytes(), b.read_bytes()) == (b"new\n", b"old\n")
    assert commit(server, *changes, idempotency_key="k" * 16)["replayed"]
    assert [path.read_bytes() for path in paths] == [b"new\n", b"new\n", b"old\nnew\n"]
    assert not leftovers(top)


def test_our_own_reader_holds_no_write_up(server, place):
    from casgate.store.system.path_at import PathAt

    (place / "a").write_bytes(b"old\n")
    with PathAt(str(place / "a")).opened() as reader:
        assert not server.edit(place / "a", "old", "new").error
        assert os.read(reader, 9) == b"old\n"


def test_a_damaged_store_is_set_aside_although_it_was_open(connect, folder, store):
    gate = connect([folder])
    gate.put("a", "kept\n")
    with gate.workspace.backend.tables() as sql:
        sql.rows("PRAGMA wal_checkpoint(TRUNCATE)")
        sql.rows("PRAGMA shrink_memory")
    with open(store, "r+b") as file:
        file.seek(4096)
        file.write(b"\xff" * (store.stat().st_size - 4096))
    assert gate.text_of("a") == "kept\n"
    assert list(store.parent.glob("*.damaged-*"))
