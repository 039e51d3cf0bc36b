"""Makes the stores of one format. It must run on that format's release.

    git worktree add ../old 608a3e1 && pip install -e '../old[postgres,test]'
    PYTHONPATH=../old/tests:../old/tests/support python tests/store/formats/make.py 1

Format 2 is that of 9504293. Each store gets a history with deltas and a move, a draft, idempotency
keys, a claim and a token. The local one also gets a commit of three files whose server was killed
after the first. Format 2 adds clashes that were shown, a lease, a scanned text, and a replaced file
that another program still had open.
"""

import hashlib
import json
import lzma
import os
import shutil
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

from anyio.from_thread import start_blocking_portal
from faults import faulty
from harness import Died, InProcess, Server
from postgres import Postgres, programs

from casgate.store.workspace import Workspace

FORMAT = int(sys.argv[1])
if FORMAT == 1:
    from casgate.store import commit as fingerprints
    from casgate.store import tokens
else:
    from casgate.store.tables import codec as fingerprints
    from casgate.store.tables import leases

HERE = Path(__file__).parent / str(FORMAT)
ROOT = Path(f"/tmp/casgate-format-{FORMAT}")
PLAN = "".join(f"step {number}: to do\n" for number in range(60))
hashed = {}


class Recorded:
    """Notes the text behind each fingerprint. It names paths, so a moved store needs it."""

    def __init__(self, text):
        self.text = text

    def update(self, more):
        self.text += more

    def digest(self):
        digest = hashlib.sha256(self.text).digest()
        hashed[digest.hex()] = self.text.decode()
        return digest


def fill(gate):
    """Returns what the tests need to know."""
    calls = []

    def keyed(tool, **arguments):
        arguments["idempotency_key"] = f"format-{FORMAT}-key-number-{len(calls)}"
        result = gate.ok(tool, **arguments)
        calls.append({"tool": tool, "arguments": arguments, "commit": result["commit"]})
        return result

    texts = [PLAN.replace("to do", "done", count) for count in range(4)]
    for text in texts:
        version = gate.put("plan.md", text, agent="planner")["version"]
    moved = {"source": "plan.md", "destination": "docs/plan.md", "expected_version": version}
    gate.ok("move_file", **moved)

    base = gate.put("notes.md", "one\ntwo\nthree\nfour\nfive\n")["version"]
    gate.put("notes.md", "ONE\ntwo\nthree\nfour\nfive\n", agent="first")
    draft = gate.write("notes.md", "one\ntwo\nthree\nfour\nFIVE\n", base, agent="second")["draft"]

    keyed("append_file", path="log.md", content="café 'once'\n", note="a note")
    edits = [{"old_text": "café", "new_text": "tea"}, {"old_text": "once", "new_text": "only"}]
    read = {"path": "notes.md", "version": gate.read("notes.md")["version"]}
    changes = [{"action": "edit", "path": "log.md", "edits": edits}]
    edited = keyed("commit_changes", changes=changes, depends_on=[read])
    keyed("revert_changes", commit=edited["commit"])
    base = gate.put("title.md", "old\n")["version"]
    gate.put("title.md", "theirs\n")
    clashed = gate.write("title.md", "mine\n", base)
    taken = [{"clash": clashed["clashes"][0]["clash"], "take": "yours"}]
    keyed("resolve_conflict", draft=clashed["draft"], resolutions=taken)

    gate.put("claimed.md", "held\n")
    holder = gate.ok("claim_files", paths=["claimed.md"], seconds=3600, agent="owner")["holder"]
    facts = {"texts": texts, "draft": draft, "calls": calls, "holder": holder}
    if FORMAT == 1:
        _, facts["token"] = tokens.create(gate.workspace.backend, "reader", read_only=True)
    else:
        _, facts["token"] = gate.workspace.tokens.create("reader", read_only=True)
        base = gate.put("shown.md", "old\n")["version"]
        gate.put("shown.md", "theirs\n")
        facts["shown"] = gate.write("shown.md", "mine\n", base)["draft"]
        gate.put(".env", "KEY=secret\n")
    return facts | {"version": gate.read("docs/plan.md")["version"], "made": time.time()}


def fill_the_disk(gate, folder):
    """Returns a file that must stay open until the store has been saved."""
    (folder / "scanned.md").write_text("first\n")
    gate.ok("list_versions")
    (folder / "scanned.md").write_text("second\n")
    gate.ok("list_versions")
    gate.put("open.log", "old\n")
    writer = (folder / "open.log").open("a")
    gate.put("open.log", "new\n")
    path, now = str(folder / "leased.md"), time.time()
    with gate.workspace.backend.transaction() as sql:
        lease = leases.Lease("call", "write", path, "coder", "Write", None, now, now + 3600)
        leases.add(sql, [lease])
    return writer


def kill_in_a_commit(folder, store):
    server = Server(folder, "--store", store, **faulty(at="exchange", count=2, signal="SIGKILL"))
    edits = [{"old_text": "old", "new_text": "new"}]
    changes = [{"action": "edit", "path": path, "edits": edits} for path in ("a.md", "b.md")]
    changes.append({"action": "append", "path": "c.md", "content": "new\n"})
    try:
        server.call("commit_changes", changes=changes, agent="killed")
    except Died:
        return
    raise SystemExit("The server outlived its commit.")


def make_sqlite(portal):
    folder, store = ROOT / "work", ROOT / "store" / "versions.db"
    folder.mkdir(parents=True)
    gate = InProcess(Workspace.open([str(folder)], str(store)), portal)
    facts = fill(gate)
    for name in ("a.md", "b.md", "c.md"):
        gate.put(name, f"old {name}\n")
    writer = fill_the_disk(gate, folder) if FORMAT > 1 else None
    gate.workspace.close()
    kill_in_a_commit(folder, store)
    database = sqlite3.connect(store)
    database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    database.close()
    (HERE / "versions.db.xz").write_bytes(lzma.compress(store.read_bytes()))
    files = {
        os.path.relpath(path, folder): {"text": path.read_text(), "inode": path.stat().st_ino}
        for path in sorted([*folder.rglob("*"), *Path(f"{store}.work").glob("*")])
        if path.is_file()
    }
    lock = Path(f"{store}.lock").read_text()
    if writer:
        writer.close()
    shutil.rmtree(ROOT)
    return facts | {"root": str(folder), "files": files, "lock": lock, "hashed": dict(hashed)}


def make_postgres(portal):
    with Postgres() as server:
        gate = InProcess(Workspace.open([], server.url, name=f"format_{FORMAT}"), portal)
        facts = fill(gate)
        gate.workspace.close()
        options = [
            f"--schema=casgate_format_{FORMAT}",
            "--inserts",
            "--no-owner",
            "--no-privileges",
        ]
        dump = subprocess.check_output([programs() / "pg_dump", *options, server.url], text=True)
    # Lines that start with a backslash are for psql, and the tests restore without it.
    kept = [line for line in dump.splitlines(keepends=True) if not line.startswith("\\")]
    (HERE / "postgres.sql.xz").write_bytes(lzma.compress("".join(kept).encode()))
    return facts


if __name__ == "__main__":
    HERE.mkdir(exist_ok=True)
    fingerprints.sha256 = Recorded
    with start_blocking_portal() as running:
        made = {"sqlite": make_sqlite(running), "postgres": make_postgres(running)}
    (HERE / "facts.json").write_text(json.dumps(made, indent=1) + "\n")
