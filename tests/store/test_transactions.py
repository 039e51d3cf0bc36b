"""Several files at once, deletes and moves."""

import pytest
from changes import edit, move, write

ROWS = "".join(f"row {number}\n" for number in range(10))


def exists(gate, path):
    return gate.call("read_file", path=path).error != "not_found"


def take_all(gate, refused, take="yours"):
    resolutions = [{"clash": each["clash"], "take": take} for each in refused["clashes"]]
    return gate.call("resolve_conflict", draft=refused["draft"], resolutions=resolutions)


def test_a_refused_commit_changes_nothing_and_is_one_draft(gate):
    a, b, c = (gate.write(name, ROWS)["version"] for name in "abc")
    gate.edit("a", "row 9", "theirs"), gate.edit("c", "row 0", "theirs")
    mine = ROWS.replace("row 0", "mine")
    refused = gate.call(
        "commit_changes",
        changes=[write("a", mine, a), write("b", mine, b), write("c", mine, c), write("d", "new")],
    )
    assert refused["stale"] == ["a", "c"] and gate.text_of("b") == ROWS and not exists(gate, "d")
    assert [each["clash"][:2] for each in refused["clashes"]] == ["c:"]
    landed = take_all(gate, refused)
    assert [each["path"] for each in landed["files"]] == list("abcd")
    assert gate.text_of("a") == mine.replace("row 9", "theirs") and gate.text_of("c") == mine
    assert {each["commit"] for each in gate.versions(limit=4)} == {landed["commit"]}


def test_a_changed_dependency_is_shown_and_never_waved_through(gate):
    read = [{"path": "limits", "version": gate.write("limits", "max 5\n")["version"]}]
    gate.put("limits", "max 3\n")
    refused = gate.call("commit_changes", changes=[write("order", "take 5")], depends_on=read)
    assert refused["stale"] == ["limits"] and "+max 3" in refused.text
    assert gate.call("resolve_conflict", draft=refused["draft"]).error == "conflict"
    gate.put("limits", "max 1\n")
    again = take_all(gate, refused)
    assert "+max 1" in again.text and not exists(gate, "order")
    assert take_all(gate, again, "current").error == "invalid_arguments"
    assert not take_all(gate, again).error and exists(gate, "order")


def test_a_commit_can_depend_on_a_file_not_existing(gate):
    absent = [{"path": "lock", "version": "new"}]
    gate.ok("commit_changes", changes=[write("a", "x"), write("lock", "")], depends_on=absent)
    assert (
        gate.call("commit_changes", changes=[write("b", "x")], depends_on=absent).error
        == "conflict"
    )


def test_changes_in_one_commit_see_each_other(gate):
    gate.write("a", "A"), gate.write("b", "B")
    swap = [move("a", "spare"), move("b", "a"), move("spare", "b"), edit("b", "A", "A2")]
    gate.ok("commit_changes", changes=[*swap, {"action": "append", "path": "a", "content": "more"}])
    assert (gate.text_of("a"), gate.text_of("b"), exists(gate, "spare")) == ("B\nmore", "A2", False)


@pytest.mark.parametrize(
    ("changes", "error"),
    [
        ([], "invalid_arguments"),
        ([write("a", "x"), write("a/b", "x")], "invalid_arguments"),
        ([write("a", "x"), write("file/b", "x")], "invalid_arguments"),
        ([write("a", "x"), write("in", "x")], "invalid_arguments"),
        ([write("a", "x"), write("file", "x", None)], "invalid_arguments"),
        ([write("a", "x"), edit("file", "absent", "x")], "no_match"),
        ([write("a", "x"), move("in", "in/deeper")], "invalid_arguments"),
        ([write("a", "x"), move("missing", "b")], "not_found"),
        ([write("a", "x"), {"action": "delete", "path": "in"}], "not_allowed"),
        ([write("a", "x"), {"action": "delete", "path": "."}], "not_allowed"),
        (
            [write("a", "x"), move("file", "b"), {"action": "mkdir", "path": "file"}],
            "invalid_arguments",
        ),
        ([write("a", "x")] * 501, "too_large"),
    ],
)
def test_one_bad_change_refuses_them_all(gate, changes, error):
    gate.write("file", "x"), gate.write("in/file", "x")
    assert gate.call("commit_changes", changes=changes).error == error
    assert not exists(gate, "a")


def test_a_commit_of_500_files_in_as_many_folders_lands_and_is_undone(gate):
    landed = gate.ok("commit_changes", changes=[write(f"{n}/a", str(n)) for n in range(500)])
    assert gate.text_of("499/a") == "499"
    gate.ok("revert_changes", commit=landed["commit"])
    assert not exists(gate, "499/a")


def test_a_delete_needs_the_current_version_and_keeps_the_history(gate):
    version = gate.write("in/a", "one\n")["version"]
    gate.put("in/a", "two\n")
    assert gate.call("delete_file", path="in/a").error == "invalid_arguments"
    refused = gate.call("delete_file", path="in/a", expected_version=version)
    assert "+two" in refused["clashes"][0]["current"] and not take_all(gate, refused).error
    assert not exists(gate, "in/a") and gate.read("in/a", at=2)["content"] == "two\n"
    gate.ok("delete_file", path="in")
    assert not exists(gate, "in")


def test_the_history_follows_a_move_and_a_stale_write_is_told_the_new_path(gate):
    version = gate.write("old", ROWS)["version"]
    gate.ok("move_file", source="old", destination="between")
    gate.ok("move_file", source="between", destination="in/new")
    assert [each["path"] for each in gate.versions("in/new")] == ["in/new", "between", "old"]
    assert gate.read("in/new", at=1)["content"] == ROWS
    assert gate.call("read_file", path="old")["moved_to"] == "in/new"
    assert gate.write("in/new", "x", version).error == "invalid_version"
    refused = gate.write("old", ROWS + "mine\n", version, merge=True)
    assert refused["moved_to"] == "in/new" and "in/new" in refused.text
    assert gate.ok("resolve_conflict", draft=refused["draft"])["path"] == "in/new"
    assert gate.text_of("in/new") == ROWS + "mine\n" and not exists(gate, "old")


def test_a_restore_without_a_version_only_brings_back_a_deleted_file(gate):
    restore = {"action": "restore", "path": "a", "number": 1}
    gate.put("a", "one")
    version = gate.put("a", "two")["version"]
    assert gate.call("commit_changes", changes=[restore]).error == "conflict"
    gate.ok("delete_file", path="a", expected_version=version)
    gate.ok("commit_changes", changes=[restore])
    assert gate.text_of("a") == "one"


def test_a_move_never_overwrites(gate):
    gate.write("a", "A"), gate.write("b", "B"), gate.write("in/c", "C"), gate.write("out/d", "D")
    for source, destination in (("a", "b"), ("a", "a"), ("a", "in"), ("in", "out"), ("in", "b")):
        assert gate.call("move_file", source=source, destination=destination).error == "conflict"
    assert (gate.text_of("a"), gate.text_of("b"), gate.text_of("in/c")) == ("A", "B", "C")


@pytest.mark.parametrize("more", [[], [edit("lib/deep/b", "B", "B2")]])
def test_a_folder_moves_with_its_history_and_moves_back(gate, more):
    gate.write("src/a", "A"), gate.write("src/deep/b", "B")
    landed = gate.ok("commit_changes", changes=[move("src", "lib"), *more])
    assert gate.versions("lib/a")[-1]["path"] == "src/a" and not exists(gate, "src")
    assert gate.text_of("lib/deep/b") == ("B2" if more else "B")
    gate.ok("revert_changes", commit=landed["commit"])
    assert gate.text_of("src/deep/b") == "B" and not exists(gate, "lib")


def test_versions_are_listed_newest_first_by_pages_agents_and_cursors(gate):
    for number in range(5):
        gate.put(f"in/{number % 2}", f"{number}\n", agent=f"agent{number % 2}", note=f"n{number}")
    first = gate.ok("list_versions", path="in", limit=3)
    rest = gate.versions("in", before=first["before"])
    assert [each["note"] for each in first["versions"] + rest] == ["n4", "n3", "n2", "n1", "n0"]
    assert [each["number"] for each in gate.versions("in/0", before=3)] == [2, 1]
    assert {each["path"] for each in gate.versions(agent="agent1")} == {"in/1"}
    assert gate.versions(since=first["cursor"]) == []
    gate.put("in/1", "new\n")
    (only,) = gate.versions(since=first["cursor"], diff=True)
    assert "-3\n+new" in only["diff"]


def test_a_folder_that_is_said_to_be_deleted_is_gone(local, folder):
    (folder / "d").mkdir()
    (folder / "d" / ".casgate-0123456789abcdef.tmp").write_text("left by a power cut")
    result = local.call("delete_file", path="d")
    assert result.error or not (folder / "d").exists(), result.text
