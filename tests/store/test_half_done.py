"""What a race leaves half done is finished, and nothing is said twice."""

from pathlib import Path

import pytest

from casgate.store.base.paths import temporary_in
from casgate.store.working_copy import displaced

LINES = "".join(f"line {n}\n" for n in range(12))


def lose_a_race(gate):
    version = gate.write("a.md", LINES)["version"]
    gate.ok("append_file", path="a.md", content="theirs\n", agent="other")
    mine = LINES.replace("line 1\n", "mine\n")
    return mine, gate.write("a.md", mine, version)


@pytest.mark.parametrize("source", ["read", "history"])
def test_a_refused_text_stays_stale_whichever_version_it_carries(gate, source):
    mine, _ = lose_a_race(gate)
    fresh = gate.read("a.md") if source == "read" else gate.versions("a.md")[0]
    again = gate.write("a.md", mine, fresh["version"])
    assert again.error == "stale_content" and "theirs" in gate.text_of("a.md")
    gate.ok("resolve_conflict", draft=again["draft"])
    assert gate.text_of("a.md") == mine + "theirs\n"
    gate.put("a.md", mine)  # With the draft landed, this is a deliberate change.


def test_a_text_that_only_happens_to_be_a_refused_one_lands(local):
    version = local.write("count", "5")["version"]
    local.put("count", "6", agent="other")
    assert local.write("count", "6", version).error == "conflict"
    for value in "765":
        local.put("count", value)


def test_a_file_that_was_there_all_along_may_be_replaced_after_a_read(local, folder):
    (folder / "a").write_bytes(b"old\n")
    assert local.write("a", "new\n").error == "conflict"
    local.put("a", "new\n")


@pytest.mark.parametrize(
    ("theirs", "more_edits"),
    [
        ("calc(2)\n", []),
        ("calc(2)\ncalc_all(3)\n", []),
        ("calc(2)\n", [{"old_text": "line 2\n", "new_text": "line 2\n"}]),
    ],
)
def test_a_stale_replace_all_covers_the_matches_that_others_added(gate, theirs, more_edits):
    version = gate.write("a", "calc(1)\n" + LINES)["version"]
    gate.ok("append_file", path="a", content=theirs, agent="other")
    edits = [{"old_text": "calc", "new_text": "calc_all", "replace_all": True}, *more_edits]
    refused = gate.call("edit_file", path="a", edits=edits, expected_version=version)
    assert "replace_all will cover" in refused.text
    landed = gate.ok("resolve_conflict", draft=refused["draft"])
    assert landed["new_matches"] == 1 and "others had added" in landed.text
    assert gate.text_of("a") == "calc_all(1)\n" + LINES + theirs.replace("calc(", "calc_all(")


def test_a_stale_rename_with_another_edit_covers_a_new_call(local):
    old = "def calc():\n    return 1\n\n\ndef first():\n    return calc()\n"
    version, added = local.write("a.py", old)["version"], "\n\ndef second():\n    return calc()\n"
    local.ok("append_file", path="a.py", content=added, agent="other")
    rename = {"old_text": "calc", "new_text": "total", "replace_all": True}
    edits = [rename, {"old_text": "return 1", "new_text": "return 2"}]
    refused = local.call("edit_file", path="a.py", edits=edits, expected_version=version)
    landed = local.ok("resolve_conflict", draft=refused["draft"])
    assert local.text_of("a.py") == (old + added).replace("calc", "total").replace("1", "2")
    assert landed["new_matches"] == 1


def test_a_stale_swap_is_applied_once_to_the_lines_that_others_added(local):
    version = local.write("a", "left\nright\n" + LINES)["version"]
    local.ok("append_file", path="a", content="go left\n", agent="other")
    pairs = [("left", "TEMP"), ("right", "left"), ("TEMP", "right")]
    edits = [{"old_text": old, "new_text": new, "replace_all": True} for old, new in pairs]
    edits.append({"old_text": "line 5", "new_text": "five"})
    refused = local.call("edit_file", path="a", edits=edits, expected_version=version)
    local.ok("resolve_conflict", draft=refused["draft"])
    assert local.text_of("a") == "right\nleft\n" + LINES.replace("line 5", "five") + "go right\n"


def test_a_stale_replace_all_needs_no_merge_of_a_line_that_both_changed(local):
    version = local.write("a", "calc(1)\n")["version"]
    local.put("a", "calc(1) + calc(2)\n", agent="other")
    edits = [{"old_text": "calc", "new_text": "sum", "replace_all": True}]
    refused = local.call("edit_file", path="a", edits=edits, expected_version=version)
    local.ok("resolve_conflict", draft=refused["draft"])
    assert local.text_of("a") == "sum(1) + sum(2)\n"


def test_an_append_is_told_where_its_file_went(gate):
    gate.write("log", "one\n")
    gate.ok("move_file", source="log", destination="old/log", agent="other")
    told = gate.call("append_file", path="log", content="two\n")
    assert (told.error, told["moved_to"]) == ("not_found", "old/log")
    gate.ok("resolve_conflict", draft=told["draft"])
    assert gate.text_of("old/log") == "one\ntwo\n" and gate.call("read_file", path="log").error
    gate.ok("append_file", path="log", content="anew\n", expected_version="new")


def test_a_write_without_a_version_does_not_make_a_moved_file_again(local):
    local.write("a", "one\n")
    local.ok("move_file", source="a", destination="b", agent="other")
    told = local.write("a", "two\n", None)
    assert told.error == "invalid_arguments" and "a was moved there" in told.text
    local.ok("resolve_conflict", draft=told["draft"], seen=local.read("b")["version"])
    assert local.text_of("b") == "two\n" and local.call("read_file", path="a").error


def test_a_diff_that_was_just_shown_is_not_repeated(local):
    mine, refused = lose_a_race(local)
    assert "+theirs" in refused.text
    again = local.write("a.md", mine, refused["current_version"])
    assert again.error == "stale_content" and "+theirs" not in again.text
    assert "theirs" not in str(local.ok("resolve_conflict", draft=again["draft"]))


@pytest.mark.parametrize("news", [True, False])
def test_a_diff_is_shown_where_it_is_news_to_the_lander(local, news):
    _, refused = lose_a_race(local)
    if news:
        local.ok("append_file", path="a.md", content="more\n", agent="other")
    agent = "tester" if news else "third"
    assert "+theirs" in local.ok("resolve_conflict", draft=refused["draft"], agent=agent).text


def test_many_clashes_of_one_kind_come_as_a_sample_and_are_settled_at_once(local):
    def table(value):
        return "id,value\n" + "".join(f"T{n},{value}\n" for n in range(200))

    version = local.write("t.csv", table("old"))["version"]
    local.put("t.csv", table("theirs"), agent="other")
    refused = local.write("t.csv", table("mine"), version)
    assert len(refused["clashes"]) == 5 and refused["more_clashes"] == 195
    seen = local.read("t.csv")["version"]
    local.ok("resolve_conflict", draft=refused["draft"], take="yours", seen=seen)
    assert local.text_of("t.csv") == table("mine")


def test_a_spare_file_from_a_power_cut_is_kept_if_no_version_has_its_text(
    local, connect, folder, store, monkeypatch
):
    local.put("a", "known\n")
    local.put("a", "later\n")
    work = store.with_name("versions.db.work")
    for text in ("known\n", "saved just then\n"):
        Path(temporary_in(work.as_posix())).write_text(text)
    monkeypatch.setattr(displaced, "_ORPHAN_SECONDS", -10)
    notice = connect([folder]).read("a")["notice"]
    (kept,) = work.glob("kept-*")
    assert kept.read_text() == "saved just then\n" and kept.name in notice
    assert not list(work.glob(".casgate-*"))


def test_a_stale_replace_all_of_several_lines_covers_new_matches_with_crlf(local):
    old, added = ("a\nb\n" + LINES).replace("\n", "\r\n"), "a\r\nb\r\n"
    version = local.write("a", old)["version"]
    local.ok("append_file", path="a", content=added, agent="other")
    edits = [{"old_text": "a\nb", "new_text": "c", "replace_all": True}]
    edits.append({"old_text": "line 2\n", "new_text": "line 2\n"})
    refused = local.call("edit_file", path="a", edits=edits, expected_version=version)
    assert local.ok("resolve_conflict", draft=refused["draft"])["new_matches"] == 1
    assert local.text_of("a") == (old + added).replace("a\r\nb", "c")
