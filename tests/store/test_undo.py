"""revert_changes."""

import random
import tomllib

import pytest
from changes import append, commit, delete, edit, held, move, write

ROWS = "".join(f"row {number}\n" for number in range(10))


def test_undoing_an_agent_keeps_everyones_later_edits(gate):
    for name in ("edited", "deleted", "moved"):
        gate.write(name, ROWS)
    gate.edit("edited", "row 1", "bad 1", agent="rogue")
    gate.edit("edited", "row 4", "good 4")
    gate.edit("edited", "row 7", "bad 7", agent="rogue")
    gate.ok(
        "delete_file",
        path="deleted",
        expected_version=gate.read("deleted")["version"],
        agent="rogue",
    )
    gate.edit("moved", "row 1", "bad 1", agent="rogue")
    gate.ok("move_file", source="moved", destination="elsewhere", agent="rogue")
    gate.edit("elsewhere", "row 8", "good 8")
    gate.write("created", "junk", agent="rogue")
    for agent in ("tester", "rogue", "tester", "rogue", "tester"):
        gate.ok("append_file", path="log", content=agent, agent=agent)

    assert gate.ok("revert_changes", by="rogue", dry_run=True)["commit"] is None
    assert held(gate, "created")
    gate.ok("revert_changes", by="rogue")
    assert gate.text_of("edited") == ROWS.replace("row 4", "good 4")
    assert gate.text_of("moved") == ROWS.replace("row 8", "good 8")
    assert (gate.text_of("deleted"), gate.text_of("log")) == (ROWS, "tester\ntester\ntester")
    assert held(gate, "created") is None and held(gate, "elsewhere") is None


def test_an_undo_that_clashes_changes_nothing(gate):
    gate.write("a", ROWS), gate.write("b", ROWS)
    bad = gate.ok("commit_changes", changes=[edit(name, "row 1", "bad") for name in "ab"])
    gate.edit("b", "bad", "built on")
    refused = gate.call("revert_changes", commit=bad["commit"])
    assert refused["clashes"][0]["current"] == "built on\n" and "bad" in gate.text_of("a")
    gate.ok("revert_changes", commit=bad["commit"], path="a")
    assert gate.text_of("a") == ROWS
    assert gate.ok("revert_changes", commit=bad["commit"], path="a")["nothing_landed"]


def test_an_undo_can_start_at_a_cursor(gate):
    gate.write("a", ROWS, agent="writer")
    cursor = gate.ok("list_versions")["cursor"]
    gate.edit("a", "row 1", "bad", agent="writer")
    gate.ok("revert_changes", by="writer", since=cursor)
    assert gate.text_of("a") == ROWS


def test_undoing_a_replace_by_move_brings_the_replaced_file_back(gate):
    old = gate.put("a", "OLD A\n")["version"]
    gate.put("b", "B\n")
    done = commit(gate, delete("a", old), move("b", "a"))
    result = gate.call("revert_changes", commit=done["commit"])
    assert (held(gate, "a"), held(gate, "b")) == ("OLD A\n", "B\n"), result.text


@pytest.mark.parametrize(
    "changes",
    [
        [move("a", "a.1"), write("a", "fresh\n")],
        [move("a", "t"), move("b", "a"), move("t", "b")],
    ],
    ids=["rotate", "swap"],
)
def test_the_newest_commit_can_always_be_undone(gate, changes):
    gate.put("a", "A\n")
    gate.put("b", "B\n")
    done = commit(gate, *changes)
    result = gate.call("revert_changes", commit=done["commit"])
    assert (held(gate, "a"), held(gate, "b")) == ("A\n", "B\n"), result.text


@pytest.mark.posix
@pytest.mark.parametrize("mode", [0o755, 0o600])
def test_undoing_a_delete_brings_the_mode_back(local, folder, mode):
    (folder / "run.sh").write_text("echo\n")
    (folder / "run.sh").chmod(mode)
    done = local.ok("delete_file", path="run.sh", expected_version=local.read("run.sh")["version"])
    local.ok("revert_changes", commit=done["commit"])
    assert oct((folder / "run.sh").stat().st_mode & 0o777) == oct(mode)


@pytest.mark.parametrize("then", [move("f/b", "e/b"), move("f", "d")], ids=["out", "back"])
def test_an_agent_that_moved_a_folder_can_be_undone(gate, then):
    gate.put("d/b", "B\n")
    commit(gate, move("d", "f"), agent="mover")
    commit(gate, then, agent="mover")
    result = gate.call("revert_changes", by="mover")
    assert not result.error and held(gate, "d/b") == "B\n", result.text


def test_an_undos_clash_is_settled_by_calling_it_again(gate):
    gate.write("a", ROWS)
    bad = commit(gate, edit("a", "row 1", "bad"), edit("a", "row 8", "worse"))["commit"]
    gate.edit("a", "bad", "built on")
    (clash,) = gate.call("revert_changes", commit=bad)["clashes"]
    gate.ok(
        "revert_changes", commit=bad, resolutions=[{"clash": clash["clash"], "take": "current"}]
    )
    assert held(gate, "a") == ROWS.replace("row 1", "built on")


@pytest.mark.parametrize("seed", range(5))
def test_undoing_the_only_agent_gives_back_the_tree(gate, rng):
    names = ["a", "b", "d/a", "d/b", "e/a", "e/b", "f/a", "f/b"]
    for name in ("a", "d/a", "d/b"):
        gate.write(name, f"{name}\n")
    start = {name: held(gate, name) for name in names}
    commit(gate, append("a", "first\n"), agent="rogue")
    for turn in range(25):
        changes = []
        for _ in range(rng.choice([1, 1, 3])):
            one, other = rng.sample(names, 2)
            version = gate.call("read_file", path=one).get("version", "new")
            options = [
                write(one, f"{turn}\n", version),
                append(one, f"{turn}\n"),
                delete(one, version),
            ]
            changes.append(rng.choice([*options, move(one, other), move(*rng.sample("def", 2))]))
        assert commit(gate, *changes, agent="rogue").error != "outcome_unknown"
    gate.ok("revert_changes", by="rogue")
    assert {name: held(gate, name) for name in names} == start


def test_a_second_undo_of_an_agent_keeps_a_later_edit_by_another(gate):
    gate.put("t.md", "T1: todo\n")
    gate.edit("t.md", "todo", "done", agent="A")
    gate.ok("revert_changes", by="A")
    gate.edit("t.md", "todo", "done", agent="B")
    gate.ok("append_file", path="other", content="x", agent="A")
    gate.call("revert_changes", by="A")
    assert held(gate, "t.md") == "T1: done\n"


def test_undoing_a_commit_twice_leaves_the_line_of_another(gate):
    gate.put("log", "start\n")
    commit = gate.ok("append_file", path="log", content="ok\n", agent="A")["commit"]
    gate.ok("append_file", path="log", content="ok\n", agent="B")
    gate.ok("revert_changes", commit=commit)
    gate.call("revert_changes", commit=commit)
    assert held(gate, "log") == "start\nok\n"


@pytest.mark.parametrize(
    ("name", "base", "undone", "later"),
    [
        ("c.toml", "[dev]\nport = 1\n", '[prod]\nhost = "p"\n', "port = 443\n"),
        ("c.yml", "dev:\n  x: 1\n", "prod:\n  x: 2\n", "  wipe: false\n"),
        ("p.md", "## Ann\n- a\n", "## Bob\n- b\n", "- c\n"),
        ("a.py", "def a():\n    x()\n", "def b():\n    y()\n", "    z()\n"),
    ],
)
def test_an_undo_moves_no_later_line_into_another_block(gate, name, base, undone, later):
    gate.put(name, base)
    commit = gate.put(name, base + undone, agent="A")["commit"]
    gate.put(name, base + undone + later, agent="B")
    gate.call("revert_changes", commit=commit)
    if name.endswith(".toml"):
        tomllib.loads(held(gate, name))
    assert held(gate, name) != base + later


def test_a_change_whose_undo_was_undone_can_be_undone_again(gate):
    gate.put("a", "one\n")
    change = gate.put("a", "two\n")["commit"]
    gate.ok("revert_changes", commit=gate.ok("revert_changes", commit=change)["commit"])
    gate.ok("revert_changes", commit=change)
    assert held(gate, "a") == "one\n"


@pytest.mark.parametrize("moved", [False, True])
@pytest.mark.parametrize("before", [ROWS, None])
def test_a_change_that_a_restore_brought_back_can_be_undone_again(gate, before, moved):
    if before:
        gate.put("a", before)
    number = gate.put("a", ROWS + "more\n", agent="A")["number"]
    gate.ok("revert_changes", by="A")
    restore = {"action": "restore", "path": "a", "number": number}
    commit(gate, restore | {"expected_version": gate.call("read_file", path="a").get("version")})
    if moved:
        commit(gate, move("a", "b"))
    gate.ok("revert_changes", by="A")
    assert held(gate, "b" if moved else "a") == before


def test_a_change_that_another_has_made_anew_is_named(gate):
    gate.put("a", "todo\n")
    gate.edit("a", "todo", "done", agent="A")
    gate.ok("revert_changes", by="A")
    gate.edit("a", "todo", "done", agent="B")
    assert "B made it anew" in gate.ok("revert_changes", by="A").text


KEY = "-----BEGIN PRIVATE KEY-----\n" + "A" * 64 + "\n"


def test_an_undo_leaves_what_it_cannot_undo_and_does_the_rest(gate):
    for name in ("edited", "gone", "moved"):
        gate.put(name, ROWS)
        gate.edit(name, "row 1", "bad", agent="A")
    gate.put(".env", "A=1\n", agent="A"), gate.put("notes", KEY, agent="A")
    commit(gate, move("moved", "there"), agent="A")
    commit(gate, delete("gone", gate.read("gone")["version"]), write("moved", "new\n"))
    result = gate.ok("revert_changes", by="A")
    assert [each["path"] for each in result["left"]] == [".env", "gone", "notes", "there"]
    assert "Left alone: .env: it holds a secret" in result.text
    texts = [held(gate, name) for name in ("edited", ".env", "notes", "there")]
    assert texts == [ROWS, "A=1\n", KEY, ROWS.replace("row 1", "bad")]
    commit(gate, move("moved", "away"))
    gate.ok("revert_changes", by="A")
    assert held(gate, "moved") == ROWS


def test_no_repair_replaces_or_shows_a_key(gate):
    gate.put("a", "one\n")
    change = gate.put("a", "two\n")["commit"]
    version = gate.put("a", KEY)["version"]
    restore = {"action": "restore", "path": "a", "number": 1, "expected_version": version}
    for refused in (gate.call("revert_changes", commit=change), commit(gate, restore)):
        assert refused.error and "only copy" in refused.text and "AAAA" not in refused.text
    assert held(gate, "a") == KEY


def test_a_protected_or_read_only_file_does_not_stop_an_undo(local, connect, folder):
    trusted = connect([folder], writable=[".mcp.json"])
    for name in (".mcp.json", "locked", "plain"):
        trusted.put(name, "{}\n", agent="A")
    (folder / "locked").chmod(0o444)
    result = local.ok("revert_changes", by="A")
    assert [each["path"] for each in result["left"]] == [".mcp.json", "locked"]
    assert held(local, "plain") is None


def test_an_unsure_change_is_left_unless_its_commit_is_named(local, folder):
    local.put("sure", "x\n", agent="A"), local.put("unsure", "one\n"), local.versions()
    (folder / "unsure").write_text("two\n")
    change = local.versions("unsure")[0]["commit"]
    with local.workspace.backend.transaction() as sql:
        sql.run("UPDATE versions SET candidates = ? WHERE commit_id = ?", ["A\nB", change])
    result = local.ok("revert_changes", by="A")
    assert "unsure: by A or B" in result.text and held(local, "sure") is None
    assert local.ok("revert_changes", by="outside")["nothing_landed"]
    local.ok("revert_changes", commit=change)
    assert held(local, "unsure") == "one\n"


@pytest.mark.parametrize("displaced", [False, True])
def test_an_undo_keeps_a_text_that_only_the_file_had(local, folder, displaced):
    data = random.Random(1).randbytes(2_000_000)
    local.put("big", "old\n"), commit(local, move("big", "away"))
    local.versions()
    (folder / "big").write_bytes(data)
    made = local.versions(".")[0]["commit"]
    with local.workspace.backend.transaction() as sql:
        moved = made - displaced
        sql.run("UPDATE versions SET agent = 'A' WHERE commit_id IN (?, ?)", [made, moved])
    undo = local.ok("revert_changes", by="A")["commit"]
    assert held(local, "big") == ("old\n" if displaced else None)
    local.ok("revert_changes", commit=undo)
    assert (folder / "big").read_bytes() == data


def test_a_moved_and_deleted_file_comes_back_again_after_that_was_undone(gate):
    gate.put("a", ROWS)
    commit(gate, move("a", "b"), agent="A")
    commit(gate, delete("b", gate.read("b")["version"]), agent="A")
    gate.ok("revert_changes", commit=gate.ok("revert_changes", by="A")["commit"])
    gate.ok("revert_changes", by="A")
    assert (held(gate, "a"), held(gate, "b")) == (ROWS, None)
