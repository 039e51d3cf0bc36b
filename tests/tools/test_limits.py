"""Odd input gets a clear answer, and results fit what clients show."""

import json

from changes import commit, write


def size(result):
    return max(len(result.text), len(json.dumps(result, ensure_ascii=False, separators=(",", ":"))))


def test_a_version_with_a_foreign_digit_is_invalid(gate):
    for n in range(10):
        gate.put("a", f"{n}\n")
    assert gate.write("a", "x", "v1\u0660-aaaaaaaa").error == "invalid_version"


def test_a_deep_accented_path_is_no_fault(local):
    assert local.call("read_file", path="é/" * 1100 + "f").error == "not_found"


def test_a_lone_surrogate_in_a_claimed_write_is_no_fault(gate):
    gate.ok("claim_files", paths=["a"], seconds=60, agent="other")
    assert gate.write("a", "x\ud800").error == "not_text"


def test_text_that_starts_like_a_gif_is_text(gate):
    gate.put("notes.md", "GIF89a is the header of an animated GIF.\n")
    assert "content" in gate.read("notes.md")


def test_read_files_stays_in_its_limit_with_a_repeated_path(gate):
    gate.put("a", "some text\n" * 2900)
    assert size(gate.ok("read_files", paths=["a", "./a", "a"])) < 36_000


def test_read_files_stays_in_its_limit_with_escapes(gate):
    gate.put("a.json", '["a","b"],\n' * 2700)
    assert size(gate.ok("read_files", paths=["a.json"])) < 36_000


def test_a_large_commits_result_stays_in_its_limit(gate):
    paths = [f"src/components/widgets/widget_{n}.tsx" for n in range(500)]
    assert size(commit(gate, *(write(path, "x\n") for path in paths))) < 36_000


def test_a_revert_of_many_files_stays_in_its_limit(gate):
    paths = [f"src/components/widgets/widget_{n}.tsx" for n in range(400)]
    done = commit(gate, *(write(path, "x\n") for path in paths))
    assert size(gate.ok("revert_changes", commit=done["commit"])) < 36_000


def test_the_search_for_an_old_text_in_repetitive_text_is_bounded(gate):
    gate.write("a", "0" * 300_000)
    assert gate.edit("a", "0" * 2000, "x").error == "ambiguous_match"


def test_a_write_that_leaves_little_of_a_file_says_so(gate):
    gate.write("a", "a line\n" * 1000)
    assert gate.put("a", "a line\n")["shrank_from_bytes"] == 7000
