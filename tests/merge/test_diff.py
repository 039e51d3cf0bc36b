import json
import random
import re

import pytest

from casgate.store.text.diff import changed_blocks, changed_spans, show_diff, split_lines

ENDINGS = {"No": "", "LF": "\n", "CRLF": "\r\n", "CR": "\r"}


def rebuilt(old, new, blocks):
    for a, b, c, d in reversed(blocks):
        old = old[:a] + new[c:d] + old[b:]
    return old


def patched(old, diff, usual):
    """Applies hunks as a reader would, with no sight of the new text."""
    lines, result, done = split_lines(old), [], 0
    for start, count, body in re.findall(r"@@ -(\d+),(\d+) .*\n((?:[-+ \\].*\n)*)", diff):
        at = int(start) - bool(int(count))
        result += lines[done:at]
        for sign, text, note in re.findall(
            r"([-+ ])(.*)\n(?:\\ (?:Line ends with )?(\w+).*\n)?", body
        ):
            if sign != "-":
                result.append(lines[at] if sign == " " else text + ENDINGS.get(note, usual))
            at += sign != "+"
        done = at
    return "".join(result + lines[done:])


def test_only_real_line_endings_split():
    assert split_lines("a\fb\x85\u2028\r\nc\rd\ne") == ["a\fb\x85\u2028\r\n", "c\r", "d\n", "e"]


def test_a_complete_diff_rebuilds_the_new_text():
    rng = random.Random(1)
    for _ in range(3000):
        parts = rng.choices(["a", "b", "c\n", "d\n", "\n", "\r\n", "\r"], k=rng.randrange(30))
        old = "".join(parts)
        for _ in range(rng.randint(1, 3)):
            at = rng.randint(0, len(parts))
            parts[at : at + rng.randrange(3)] = rng.choices(["x", "\n", "\r"], k=rng.randrange(3))
        new = "".join(parts)
        first = re.search(r"\r\n?|\n", old) or re.search(r"\r\n?|\n|$", new)
        diff = show_diff(old, new, 10_000, context=rng.randrange(3))
        assert diff.complete
        assert patched(old, diff.text, first[0]) == new


@pytest.mark.parametrize("kinds", [2, 50, 10**9])
@pytest.mark.parametrize("size", [12, 30_000])
def test_blocks_turn_old_into_new(kinds, size):
    rng = random.Random(2)
    old = [str(rng.randrange(kinds)) for _ in range(size)]
    few = [line for line in old if rng.random() > 4 / size]
    for new in (few, rng.sample(old, size), []):
        assert rebuilt(old, new, changed_blocks(old, new)) == new
        texts = ",".join(old), ",".join(new)
        assert rebuilt(*texts, changed_spans(*texts)) == texts[1]
    assert sum(b - a for a, b, _, _ in changed_blocks(old, few)) == size - len(few)


def test_a_long_line_shows_a_window_for_each_change():
    records = [{"id": number, "state": "todo"} for number in range(20_000)]
    old = json.dumps(records)
    records[7]["state"], records[-7]["state"] = "early", "late"
    diff = show_diff(old, json.dumps(records), 600)
    assert diff.complete
    assert '"id": 7, "state": "early"' in diff.text
    assert '"id": 19993, "state": "late"' in diff.text


@pytest.mark.parametrize("new", ["x" * 500 + "y" * 5000, "line\n" * 500])
@pytest.mark.parametrize("limit", [0, 5, 300])
def test_a_cut_diff_is_not_complete(new, limit):
    diff = show_diff("x" * 500, new, limit)
    assert not diff.complete
    assert len(diff.text) <= limit


def test_windows_show_every_new_character():
    rng = random.Random(3)
    for _ in range(200):
        words = rng.choices(["one ", "two, ", "three "] * 99 + ["\n", "\r\n"], k=600)
        old, marks = "".join(words), [chr(0x4E00 + number) for number in range(6)]
        for mark in marks:
            words.insert(rng.randint(0, len(words)), mark)
        diff = show_diff(old, "".join(words), 20_000)
        assert diff.complete
        assert all(mark in diff.text for mark in marks)
