"""edit_file and append_file."""

import pytest


@pytest.mark.parametrize(
    ("text", "old", "new", "expected"),
    [
        ("a b c", "b", r"$& \1 \g<0>", r"a $& \1 \g<0> c"),
        ("a.*b\naxb\n", "a.*b", "x", "x\naxb\n"),
        ("one\r\ntwo\r\nend\r\n", "one\ntwo", "1\n2\n3", "1\r\n2\r\n3\r\nend\r\n"),
        ("one\r\ntwo\r\n", "two", "2\n3", "one\r\n2\r\n3\r\n"),
        ("a\r\nb\nc\rd", "a\nb\nc\nd", "a\nb\nC\nd", "a\r\nb\nC\rd"),
        ("\r\n\r\n\r\nx\r\n", "x\n", "", "\r\n\r\n\r\n"),
        ("retries: 10\nretries: 1\n", "retries: 1", "retries: 2", "retries: 10\nretries: 2\n"),
        ("これは漢字です", "漢字", "仮名", "これは仮名です"),
    ],
)
def test_an_edit_is_literal_and_keeps_the_endings(gate, text, old, new, expected):
    gate.write("a", text)
    assert gate.edit("a", old, new)["replacements"] == [1]
    assert gate.text_of("a") == expected


@pytest.mark.parametrize(
    "text", ["retries: 10", "retries: 1.5", "max_retries: 1", "retries: 1\u0301"]
)
def test_without_a_version_an_edit_may_not_split_a_word_or_a_number(gate, text):
    gate.write("a", text)
    assert gate.edit("a", "retries: 1", "retries: 2").error == "no_match"


def test_several_matches_need_a_version_and_a_choice(gate):
    version = gate.write("a", "x\ny\nx\ny\ny\nx\n")["version"]
    assert gate.edit("a", "x", "z")["lines"] == [1, 3, 6]

    def edit(version, **choice):
        edits = [{"old_text": "x", "new_text": "z", **choice}]
        return gate.call("edit_file", path="a", edits=edits, expected_version=version)

    assert (
        edit(None, replace_all=True).error == edit(None, near_line=3).error == "invalid_arguments"
    )
    assert edit(version, near_line=2).error == "ambiguous_match"
    version = edit(version, near_line=4)["version"]
    assert gate.text_of("a") == "x\ny\nz\ny\ny\nx\n"
    assert edit(version, replace_all="true")["replacements"] == [2]


def test_edits_land_all_or_none_and_a_dry_run_lands_none(gate):
    gate.write("a", "one two\n")
    good, bad = ({"old_text": old, "new_text": "x"} for old in ("one", "three"))
    assert "edit 2" in gate.call("edit_file", path="a", edits=[good, bad])["message"]
    assert "+x two" in gate.ok("edit_file", path="a", edits=[good], dry_run=True)["diff"]
    assert gate.read("a")["number"] == 1


def test_no_match_says_who_changed_the_passage_or_what_is_nearest(gate):
    gate.write("a", "intro\nstatus: todo\nowner: nobody yet\n")
    gate.edit("a", "status: todo", "status: taken", agent="rival")
    gate.edit("a", "intro", "title\n\nintro")
    late = gate.edit("a", "status: todo", "status: mine")
    assert (late["changed_by"], late["current"], late["line"]) == ("rival", "status: taken\n", 4)
    assert gate.edit("a", "owner:  nobody yet", "x")["nearest"] == "owner: nobody yet\n"


def test_a_stale_edit_or_append_is_a_draft_that_lands(gate):
    version = gate.write("a", "one\n2\n3\nfour\n")["version"]
    gate.edit("a", "one", "1")
    for refused in (
        gate.edit("a", "four", "4", expected_version=version),
        gate.call("append_file", path="a", content="5", expected_version=version),
    ):
        assert refused.error == "conflict" and refused["mergeable"]
        gate.ok("resolve_conflict", draft=refused["draft"])
    assert gate.text_of("a") == "1\n2\n3\n4\n5"


@pytest.mark.parametrize(
    ("text", "inline", "expected"),
    [
        ("a", False, "a\nb\n"),
        ("a", True, "ab\n"),
        ("a\n", False, "a\nb\n"),
        ("", False, "b\n"),
        ("x\r\na", False, "x\r\na\r\nb\r\n"),
    ],
)
def test_an_append_starts_a_new_line_unless_inline(gate, text, inline, expected):
    gate.write("a", text)
    gate.ok("append_file", path="a", content="b\n", inline=inline)
    assert gate.text_of("a") == expected
