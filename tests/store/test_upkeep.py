import base64
import os
import random
import shutil
import sqlite3
import subprocess
import sys
import threading
import time
import uuid
from contextlib import closing, contextmanager

import commands_harness
import pytest
import repositories
from commands_harness import Commands

from casgate.store.base.errors import GateError
from casgate.store.base.progress import silent
from casgate.store.base.records import Actor
from casgate.store.base.requests import Batch, Change
from casgate.store.commit.staging import Staging
from casgate.store.db.sqlite import upkeep
from casgate.store.db.tables import blobs, conversations
from casgate.store.upkeep import prune, sweep, verify
from casgate.store.upkeep.batches import Turns
from casgate.store.working_copy.journal import Journal
from casgate.store.workspace import Workspace

EVERYTHING = ("prune", "--older-than", "0s", "--yes")

cli, here, git = commands_harness.cli, commands_harness.here, repositories.git


def noise(seed, size=3000):
    """Bytes that zstd must store as they are, so that a search of the store would find them."""
    return random.Random(seed).randbytes(size)


def encoded(data):
    return base64.b64encode(data).decode()


def put_bytes(gate, path, data):
    found = gate.call("read_file", path=path, encoding="base64", max_chars=10**8)
    result = gate.write(path, encoded(data), found.get("version", "new"), encoding="base64")
    assert result.error is None, result.text
    return result


def append(workspace, path, text):
    workspace.commit(Batch((Change("append", path, content=text),)), Actor("writer"))


def numbers(cli, path):
    return [each["number"] for each in cli.ok("log", path, "-n", 1000)["versions"]]


def raw_bytes(store):
    """By another process: closing the database's file in this one would drop SQLite's locks."""
    code = (
        "import pathlib, sys\n"
        "for file in pathlib.Path(sys.argv[1]).rglob('*'):\n"
        "    sys.stdout.buffer.write(file.read_bytes() if file.is_file() else b'')"
    )
    return subprocess.run([sys.executable, "-c", code, store.parent], capture_output=True).stdout


def holds(raw, data):
    return any(data[at : at + 16] in raw for at in range(0, len(data) - 16, 16))


def test_prune_keeps_the_head_and_never_reuses_a_number(gate, cli):
    text = "".join(f"line {n}\n" for n in range(200))
    old = [gate.put("a.txt", f"{text}{n}\n")["version"] for n in range(4)]
    gate.put("b.txt", "short life\n")
    gate.ok("delete_file", path="b.txt", expected_version=gate.read("b.txt")["version"])
    assert cli.ok("prune", "--yes")["versions"] == 0
    assert cli.ok(*EVERYTHING)["versions"] == 4
    assert numbers(cli, "a.txt") == [4] and cli("show", "a.txt", 4).out == f"{text}3\n"
    assert gate.write("a.txt", "stale\n", old[0]).error == "conflict"
    assert gate.write("a.txt", "next\n", old[-1])["number"] == 5
    assert gate.write("b.txt", "short life\n")["number"] == 3
    assert cli.ok("verify")["ok"]


def test_prune_keeps_an_old_text_that_was_replaced_only_lately(gate, cli):
    for n in range(3):
        gate.put("a.txt", f"{n}\n")
    with gate.workspace.backend.transaction() as sql:
        sql.run("UPDATE versions SET time = ? WHERE number < 3", [time.time() - 100 * 86400])
    assert cli.ok("prune", "--yes")["versions"] == 1
    assert cli("show", "a.txt", 2).out == "1\n"


def test_prune_and_forget_refuse_without_yes_and_dry_runs_change_nothing(gate, cli):
    gate.put("a.txt", "one\n")
    gate.put("a.txt", "two\n")
    for words in (["prune", "--older-than", "0s"], ["forget", "a.txt"]):
        refused = cli(*words)
        assert refused.code == 2 and "--yes" in refused.err
        assert cli.ok(*words, "--dry-run")["versions"]
    assert cli("show", "a.txt", 1).out == "one\n"


def test_a_draft_still_merges_after_a_prune_and_a_move(gate, cli):
    text = "".join(f"task {n}: open\n" for n in range(12))
    gate.put("plan.md", "first\n")
    base = gate.put("plan.md", text)["version"]
    gate.edit("plan.md", "task 1: open", "task 1: done")
    draft = gate.write("plan.md", text.replace("9: open", "9: mine"), base)["draft"]
    gate.ok("move_file", source="plan.md", destination="moved.md")
    gate.edit("moved.md", "task 5: open", "task 5: done")
    assert cli.ok(*EVERYTHING)["versions"] == 1
    gate.ok("resolve_conflict", draft=draft)
    assert [gate.text_of("moved.md").count(word) for word in ("done", "mine")] == [2, 1]


@pytest.mark.parametrize(
    ("rule", "meanwhile"),
    [("--older-than=0s", "nothing"), ("--max-size=0", "a stash"), ("--max-size=0", "no index")],
)
def test_prune_leaves_everybody_their_uncommitted_work(local, here, git, folder, rule, meanwhile):
    text = "".join(f"line {n}\n" for n in range(12))
    git.save(a_txt=text, done_txt=text)
    local.edit("done.txt", "line 1\n", "ann\n", agent="ann")
    git.save()
    for agent, line in (("ann", 1), ("bob", 5), ("ann", 9)):
        local.edit("a.txt", f"line {line}\n", f"{agent} {line}\n", agent=agent)
    local.put("new.txt", text, agent="ann")
    local.edit("new.txt", "line 3\n", "bob\n", agent="bob")
    local.put("first.txt", text, agent="ann")
    local.ok("move_file", source="first.txt", destination="in/last.txt", agent="bob")

    def work():
        return here.ok("commit"), [here("diff", "--by", name).out for name in ("ann", "bob")]

    @contextmanager
    def interlude():
        index = (folder / ".git/index").read_bytes()
        if meanwhile == "a stash":
            git("stash", "-u")
            here.ok("log")
        elif meanwhile == "no index":
            (folder / ".git/index").write_bytes(b"broken")
        yield
        (folder / ".git/index").write_bytes(index)
        git("stash", "pop", check=meanwhile == "a stash")

    with interlude():
        pass
    before = work()
    with interlude():
        kept = set(map(os.path.basename, here.ok("prune", rule, "--yes")["uncommitted"]))
    assert kept >= {"a.txt", "new.txt"}
    assert numbers(here, "done.txt") == ([2, 1] if meanwhile == "no index" else [2])
    assert work() == before and "+ann 1" in before[1][0]
    git.save()
    assert here.ok("prune", rule, "--yes")["uncommitted"] == []
    assert len(numbers(here, "a.txt")) == 1


def test_prune_keeps_a_closed_conversation_until_its_work_is_committed(local, here, git, folder):
    local.put("a.txt", "text\n", agent="ann")
    row = conversations.Conversation("one", "ann", "pi", folder.as_posix(), None, 1, 1, None)
    with local.workspace.backend.transaction() as sql:
        conversations.note(sql, row)
    for left in ([row], []):
        here.ok(*EVERYTHING)
        with local.workspace.backend.tables() as sql:
            assert conversations.named(sql, "ann") == left
        git("add", "-A")
        git("commit", "--allow-empty", "-qm", "save")


@pytest.mark.parametrize("rewritten_at_most", [0, 10**9])
def test_prune_by_size_drops_the_oldest_and_gives_the_space_back(
    local, here, monkeypatch, rewritten_at_most
):
    monkeypatch.setattr(upkeep, "_REWRITTEN_AT_MOST", rewritten_at_most)
    for n in range(20):
        put_bytes(local, "a.bin", noise(n, 100_000))
    result = here.ok("prune", "--max-size", "550kB", "--yes")
    assert numbers(here, "a.bin") == [20, 19, 18, 17, 16]
    assert result["bytes_after"] < 750_000 < 2_000_000 < result["bytes_before"]
    assert here("show", "a.bin", 16).raw == noise(15, 100_000)


def test_prune_drops_folders_that_are_gone_but_not_files_that_moved_out(local, here, folder, store):
    put_bytes(local, "old/a.bin", noise(1))
    local.put("before/b.txt", "one\n")
    local.put("before/b.txt", "two\n")
    local.ok("move_file", source="before", destination="after")
    shutil.rmtree(folder / "old")
    result = here.ok("prune", "--all", "--gone", "--yes")
    assert result["gone_folders"] == [(folder / "old").as_posix()]
    assert not holds(raw_bytes(store), noise(1))
    assert here("show", "after/b.txt", 1).out == "one\n"
    assert local.write("old/a.bin", "again")["number"] == 3


@pytest.mark.parametrize("seed", [0])
def test_every_version_that_prune_and_forget_leave_is_intact(gate, cli, monkeypatch, rng):
    monkeypatch.setattr(blobs, "_APPEND_FAN", 3)
    texts = {}
    files = {name: "".join(f"{name} {n}\n" for n in range(300)) for name in ("a", "b", "c")}
    for name, text in files.items():
        gate.put(name, text)
    for step in range(1, 91):
        name, roll = rng.choice(sorted(files)), rng.random()
        if roll < 0.75:
            files[name] += f"more {step}\n"
            done = gate.ok("append_file", path=name, content=f"more {step}\n")
        elif roll < 0.9:
            files[name] = rng.choice(["", f"top {step}\n"]) + files[name]
            done = gate.put(name, files[name])
        else:
            done = gate.ok("move_file", source=name, destination=f"n{step}")
            files[name := f"n{step}"] = files.pop(done["moved_from"])
        texts[name, done["number"]] = files[name]
        if step == 50:
            cli.ok("forget", name, "--yes")
        elif step % 20 == 0:
            size = 16 * (150 + 2 * len(gate.workspace.access.roots[0])) + 2000
            assert cli.ok("prune", "--max-size", size, "--yes")["versions"]
    assert cli.ok("verify")["ok"]
    with gate.workspace.backend.tables() as sql:
        rows = sql.rows("SELECT path, number, blob, digest FROM versions WHERE blob > 0")
        kept = {(os.path.basename(p), n): blobs.Blobs().load(sql, b, d) for p, n, b, d in rows}
    assert 10 < len(kept) < 70
    assert kept == {key: texts[key].encode() for key in kept}
    assert {name: gate.text_of(name) for name in files} == files


def test_an_append_that_was_planned_before_a_prune_does_not_build_on_dropped_text(
    gate, cli, monkeypatch
):
    gate.put("log.txt", "start\n")
    for n in range(31):
        append(gate.workspace, "log.txt", f"{n}\n")
    pack, pruned = Staging.pack, []

    def pack_then_prune(working):
        pack(working)
        if not pruned:
            pruned.append(cli.ok(*EVERYTHING))

    monkeypatch.setattr(Staging, "pack", pack_then_prune)
    append(gate.workspace, "log.txt", "31\n")
    assert pruned[0]["versions"] == 31 and cli.ok("verify")["ok"]
    assert cli("show", "log.txt", 33).out == "start\n" + "".join(f"{n}\n" for n in range(32))


def test_prune_keeps_the_text_of_a_commit_that_was_cut_short(local, connect, folder, monkeypatch):
    backend = connect([folder]).workspace.backend
    put_bytes(local, "a.bin", noise(1))
    version = put_bytes(local, "a.bin", noise(2))["version"]
    pruning = prune.plan(backend, prune.PruneRules(None, seconds=0))
    with monkeypatch.context() as patched:
        patched.setattr(Journal, "_record", lambda *_: os.close(-1))
        cut = local.write("a.bin", encoded(noise(2) + b"!"), version, encoding="base64")
    assert cut.error == "outcome_unknown" and prune.apply(backend, pruning) == 1
    assert Commands()("show", folder / "a.bin", 3).raw == noise(2) + b"!"
    assert not verify.verify(backend).problems


def test_upkeep_is_safe_beside_a_busy_writer(gate, join, cli):
    workspace, stop, written = join().workspace, threading.Event(), []

    def write():
        while not stop.is_set():
            append(workspace, "log.txt", line := f"{len(written)}\n")
            written.append(line)

    gate.put("log.txt", "")
    (writer := threading.Thread(target=write)).start()
    try:
        for words in (EVERYTHING, ("forget", "log.txt", "--yes"), ("verify",)) * 3:
            cli.ok(*words)
        assert writer.is_alive()
    finally:
        stop.set()
        writer.join()
    assert written and gate.text_of("log.txt") == "".join(written) and cli.ok("verify")["ok"]


def test_a_later_run_stops_an_earlier_one_and_clears_what_it_left(gate, cli, monkeypatch):
    with pytest.raises(GateError, match="Another prune"), Turns(gate.workspace.backend, silent):
        cli.ok("prune", "--yes")
    for n in range(3):
        put_bytes(gate, "a.bin", noise(n))

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patched:
        patched.setattr(sweep, "_delete", interrupt)
        assert cli(*EVERYTHING).code == 130
    assert cli.ok("verify")["texts"] == 3
    cli.ok(*EVERYTHING)
    assert cli.ok("verify")["texts"] == 1


def test_forget_leaves_no_trace_in_the_stores_bytes_while_a_server_runs(serve, here, folder, store):
    server, secrets = serve(), [noise(n) for n in range(5)]
    put_bytes(server, "bystander.bin", noise(9))
    put_bytes(server, "first.bin", secrets[0])
    server.ok("move_file", source="first.bin", destination="leak.bin")
    stale = put_bytes(server, "leak.bin", secrets[0] + secrets[1])["version"]
    with (folder / "leak.bin").open("ab") as editor:
        put_bytes(server, "leak.bin", secrets[2])
        editor.write(secrets[3])
        editor.flush()
        lines = "".join(f"line {n}\n" for n in range(9))
        base = put_bytes(server, "leak.bin", lines.encode())["version"]
        server.edit("leak.bin", "line 1", "hunter2-in-a-replay", note="hunter2-in-a-note")
        retry = {"merge": True, "idempotency_key": uuid.uuid4().hex}
        merged = server.write("leak.bin", lines + "end\n", base, **retry)
        assert "hunter2" in merged["diff"]
        draft = server.write("leak.bin", encoded(secrets[4]), stale, encoding="base64")["draft"]
        server.ok("move_file", source="leak.bin", destination="last.bin")
        server.ok(
            "delete_file", path="last.bin", expected_version=server.read("last.bin")["version"]
        )
        with closing(sqlite3.connect(store)) as database:
            bodies = [body for (body,) in database.execute("SELECT body FROM drafts")]
        traces = [*secrets[:4], max(bodies, key=len), b"hunter2-in-a-replay", b"hunter2-in-a-note"]
        before = raw_bytes(store)
        assert all(holds(before, each) for each in traces)

        result = here.ok("forget", "leak.bin", "--yes")
        after = raw_bytes(store)
    assert result["paths"] == ["first.bin", "last.bin", "leak.bin"]
    assert not any(holds(after, each) for each in traces) and holds(after, noise(9))
    assert server.call("read_file", path="leak.bin", at=3).error == "not_found"
    assert server.call("resolve_conflict", draft=draft).error == "not_found"
    replayed = server.write("leak.bin", lines + "end\n", base, **retry)
    assert replayed["replayed"] and "hunter2" not in replayed.text
    assert here.ok("verify")["ok"] and not any(holds(raw_bytes(store), each) for each in traces)


def test_looking_at_a_folder_does_not_bring_a_forgotten_text_back(local, here, store):
    put_bytes(local, "a.bin", noise(1))
    here.ok("forget", "a.bin", "--yes")
    for command in ("log", "stats", "conflicts", "verify"):
        here.ok(command)
    assert not holds(raw_bytes(store), noise(1))


def test_forget_spares_another_file_that_had_the_same_name(gate, cli):
    for text, name in (("one\n", "a.md"), ("secret\n", "b.md"), ("three\n", "c.md")):
        gate.put("draft.md", text)
        gate.ok("move_file", source="draft.md", destination=name)
    gate.put("copy.md", "secret\n")
    held = gate.put("b.md", "clean\n")["version"]
    result = cli.ok("forget", "b.md", "--yes")
    assert (result["same_bytes"], result["still_exist"]) == (["copy.md"], ["b.md"])
    assert [cli("show", "draft.md", n).out for n in (1, 3, 5)] == ["one\n", "", "three\n"]
    assert gate.text_of("b.md") == "clean\n"
    assert gate.write("b.md", "goes on\n", held).error is None and cli.ok("verify")["ok"]


def rotate(gate, refill):
    gate.put("log.md", "secret\n")
    move = {"action": "move", "source": "log.md", "destination": "old.md"}
    write = {"action": "write", "path": "log.md", "content": refill, "expected_version": "new"}
    gate.ok("commit_changes", changes=[move, write])


@pytest.mark.parametrize(("refill", "same"), [("fresh\n", []), ("secret\n", ["log.md"])])
def test_forget_tells_a_file_from_the_one_that_took_its_path(gate, cli, refill, same):
    rotate(gate, refill)
    result = cli.ok("forget", "old.md", "--yes")
    assert (result["still_exist"], result["same_bytes"]) == (["old.md"], same)
    assert [cli("show", "log.md", n).out for n in (1, 3)] == ["", refill]
    assert cli.ok("verify")["ok"]


@pytest.mark.parametrize(("source", "destination"), [("in/a.md", "b.md"), ("in", "out")])
def test_forget_clears_a_moves_note_under_both_names(gate, cli, source, destination):
    gate.put("in/a.md", "secret\n")
    gate.ok("move_file", source=source, destination=destination, note="hunter2")
    gate.put("in/a.md", "another file\n", note="stays")
    cli.ok("forget", destination, "--yes")
    assert {each["note"] for each in cli.ok("log")["versions"]} == {None, "stays"}


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        ("UPDATE blobs SET keep_start = keep_start - 1 WHERE id = 2", "Number 3 of"),
        ("UPDATE blobs SET data = substr(data, 1, 12) WHERE id = 1", "Number 1 of"),
        ("UPDATE blobs SET base = 3 WHERE id = 2", "Number 2 of"),
        ("DELETE FROM blobs WHERE id = 2", "has lost its text"),
        ("UPDATE versions SET size = 1 WHERE number = 2", "hash or size"),
        ("UPDATE heads SET version = 1", "not the head"),
        ("UPDATE drafts SET body = substr(body, 1, 12)", "Draft d-"),
    ],
)
def test_verify_names_what_is_damaged(gate, cli, damage, complaint):
    text = "".join(f"line {n}\n" for n in range(500))
    versions = [gate.put("a.txt", f"{text}{n}\n")["version"] for n in range(3)]
    gate.write("a.txt", "late\n", versions[0])
    assert cli.ok("verify") == {"ok": True, "versions": 3, "texts": 3, "drafts": 1, "problems": []}
    with gate.workspace.backend.transaction() as sql:
        sql.run(damage)
    assert complaint in " ".join(verify.verify(gate.workspace.backend).problems)
    assert cli("verify").code == 1


def test_verify_unpacks_each_text_once(gate, monkeypatch):
    monkeypatch.setattr(blobs, "_APPEND_FAN", 3)
    gate.put("log.txt", "start\n" * 100)
    for n in range(40):
        append(gate.workspace, "log.txt", f"{n}\n")
    calls, decompress = [], verify.decompress
    for module in (verify, blobs):
        monkeypatch.setattr(module, "decompress", lambda *a: calls.append(a) or decompress(*a))
    assert not verify.verify(gate.workspace.backend).problems and len(calls) == 41


@pytest.mark.parametrize(
    "damage",
    [
        lambda raw: noise(1) + raw[3000:],
        lambda raw: raw[:8192] + noise(1, 30_000) + raw[38_192:],
        lambda raw: raw.replace(b"CREATE TABLE blobs", b"CREATE TAB\x90E blobs"),
        lambda raw: b"",
    ],
    ids=["header", "pages", "schema", "emptied"],
)
def test_verify_leaves_a_damaged_database_where_it_is(folder, here, store, damage):
    with closing(Workspace.open([str(folder)])) as workspace:
        append(workspace, "a.txt", "one\n")
    store.write_bytes(damaged := damage(store.read_bytes()))
    ran = here("verify", "--json")
    assert ran.code == 1 and ran.json["problems"]
    assert store.read_bytes() == damaged and not list(store.parent.glob("*.damaged*"))


def test_verify_makes_no_store(here, store):
    assert here("verify").code == 4 and not store.exists()
