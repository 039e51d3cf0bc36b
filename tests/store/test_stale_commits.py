"""Stale changes among others, drafts in others' hands, and paths that change their file."""

import uuid

import pytest
from changes import append, commit, delete, edit, held, move, write

LINES = "".join(f"line {n}\n" for n in range(1, 21))


def test_a_stale_write_with_no_base_is_not_made_harmless_by_an_append(gate):
    old = gate.put(".env", "A=1\n")["version"]
    gate.put(".env", "A=1\nTHEIRS=2\n", agent="other")
    result = commit(gate, write(".env", "A=9\n", old, merge=True), append(".env", "B=1\n"))
    assert "THEIRS" in held(gate, ".env"), result.text


def test_a_stale_write_with_no_base_is_not_made_harmless_by_a_move(gate):
    old = gate.put(".env", "A=1\n")["version"]
    gate.put(".env", "A=1\nTHEIRS=2\n", agent="other")
    result = commit(gate, write(".env", "A=9\n", old, merge=True), move(".env", ".env.old"))
    assert "THEIRS" in (held(gate, ".env") or held(gate, ".env.old")), result.text


@pytest.mark.parametrize("first", [move("one", "x"), move("one/f", "x/f"), write("x/f", "ONE\n")])
def test_a_folder_move_never_overwrites_what_its_commit_put_there(gate, first):
    gate.put("one/f", "ONE\n")
    gate.put("two/f", "TWO\n")
    result = commit(gate, first, move("two", "x"))
    assert result.error or held(gate, "x/f") == "ONE\n", result.text


def test_keeping_a_file_against_a_stale_delete_keeps_it(gate):
    old = gate.put("a", "old\n")["version"]
    gate.put("b", "replacement\n")
    gate.put("a", "old\nTHEIRS\n", agent="other")
    refused = commit(gate, delete("a", old), move("b", "a"))
    keep = [{"clash": refused["clashes"][0]["clash"], "take": "current"}]
    result = gate.call("resolve_conflict", draft=refused["draft"], resolutions=keep)
    assert "THEIRS" in held(gate, "a"), result.text


@pytest.mark.parametrize("first", ["append", "edit"])
def test_a_stale_edit_keeps_the_changes_before_it_in_its_commit(gate, first):
    old = gate.put("a", LINES)["version"]
    gate.edit("a", "line 10\n", "line ten\n", agent="other")
    one = append("a", "MINE\n", old) if first == "append" else edit("a", "line ten", "MINE", old)
    refused = commit(gate, one, edit("a", "line 2\n", "line two\n", old))
    result = gate.call("resolve_conflict", draft=refused["draft"])
    assert result.error or "MINE" in held(gate, "a"), result.text


def test_landing_anothers_draft_gives_no_whole_version(gate):
    old = gate.put("a", LINES)["version"]
    gate.put("a", LINES, agent="other")
    gate.write("a", LINES + "WRITER'S\n", old, agent="writer")
    draft = gate.ok("list_versions", path="a")["conflicts"][0]["draft"]
    landed = gate.ok("resolve_conflict", draft=draft, agent="janitor")
    assert "line 1" not in landed.text
    assert gate.write("a", "gone\n", landed["version"], agent="janitor").error


def test_looking_at_anothers_draft_gives_no_version_for_a_whole_write(gate):
    old = gate.put("a", LINES)["version"]
    gate.edit("a", "line 20\n", "theirs\n", agent="other")
    gate.write("a", LINES.replace("line 20", "mine"), old, agent="writer")
    gate.put("b", "x\n")
    draft = gate.ok("list_versions", path="a")["conflicts"][0]["draft"]
    shown = gate.call("resolve_conflict", draft=draft, agent="janitor")
    assert "line 3\n" not in shown.text
    result = gate.write(
        "a", "line 18\nline 19\ntheirs\n", shown["current_version"], agent="janitor"
    )
    assert result.error, held(gate, "a")


def test_a_resolutions_text_takes_the_files_endings(gate):
    gate.put("a", "one\r\ntwo\r\n")
    draft = gate.write("a", "one\nmine\n", gate.read("a", head=1)["version"])["draft"]
    name = gate.call("resolve_conflict", draft=draft)["clashes"][0]["clash"]
    gate.ok("resolve_conflict", draft=draft, resolutions=[{"clash": name, "text": "one\nboth\n"}])
    assert held(gate, "a") == "one\r\nboth\r\n"


def test_a_stale_write_follows_a_file_whose_path_was_filled_in_the_same_commit(gate):
    task = "# Task\nowner: none\n\nnotes\n\nstatus: todo\n"
    old = gate.put("current.md", task.replace("notes", "first task"))["version"]
    commit(
        gate,
        move("current.md", "done/1.md"),
        write("current.md", task.replace("notes", "second task")),
    )
    mine = task.replace("notes", "first task").replace("todo", "done")
    result = gate.write("current.md", mine, old, merge=True)
    assert "status: todo" in held(gate, "current.md"), result.text


def test_a_stale_write_never_merges_into_a_recreated_file(gate):
    task = "# Task\nowner: none\n\nnotes\n\nstatus: todo\n"
    old = gate.put("current.md", task.replace("notes", "first task"))["version"]
    gate.ok("delete_file", path="current.md", expected_version=old)
    gate.put("current.md", task.replace("notes", "second task"))
    mine = task.replace("notes", "first task").replace("todo", "done")
    result = gate.write("current.md", mine, old, merge=True)
    assert "status: todo" in held(gate, "current.md"), result.text


def test_a_stale_move_never_takes_a_different_file(gate):
    old = gate.put("queue/next", "first task\n")["version"]
    gate.ok("move_file", source="queue/next", destination="bob/task", agent="bob")
    gate.put("queue/next", "second task\n")
    refused = gate.call(
        "move_file", source="queue/next", destination="ann/task", expected_version=old
    )
    assert not refused["mergeable"], refused.text


def test_an_error_is_never_cut_through_a_clash_that_counts_as_shown(gate):
    paths = ["/".join(["a-rather-long-folder-name"] * 12) + f"/{n}.txt" for n in range(8)]
    changes = []
    for path in paths:
        old = gate.put(path, "base\n")["version"]
        gate.put(path, "theirs " * 40 + "END\n", agent="other")
        changes.append(write(path, "mine\n", old))
    result = commit(gate, *changes)
    assert not result.text.endswith("[cut]")


def test_work_that_landed_under_its_key_leaves_no_draft_waiting(gate):
    key, version = "a key of enough length", gate.write("a", "1")["version"]
    gate.write("a", "2", version)
    assert gate.write("a", "2", version, idempotency_key=key)["draft"]
    gate.put("a", "3", idempotency_key=key)
    assert gate.ok("list_versions")["conflicts"] == []


@pytest.mark.parametrize("steps", ["first retry", "retry first", "first second"])
def test_a_request_with_a_key_lands_once_also_through_its_drafts(gate, steps):
    gate.put("log", "start\n")
    holder = gate.ok("claim_files", paths=["log"], seconds=30)["holder"]
    call = {"path": "log", "content": "x\n", "idempotency_key": str(uuid.uuid4())}
    drafts = {name: gate.call("append_file", **call)["draft"] for name in ("first", "second")}
    gate.ok("claim_files", paths=["log"], seconds=0, agent=holder)
    for step in steps.split():
        if step == "retry":
            gate.call("append_file", **call)
        else:
            gate.call("resolve_conflict", draft=drafts[step])
    assert held(gate, "log") == "start\nx\n"


def test_a_move_with_a_guessed_version_never_lands(gate):
    gate.put("m", "x")
    draft = gate.call("move_file", source="m", destination="n", expected_version="v1-aaaaaaaa")
    assert gate.call("resolve_conflict", draft=draft["draft"]).error == "conflict"
    assert held(gate, "m") == "x"
