"""Pages, ranges, old versions and diffs."""

import json
import random

import pytest

from casgate.store.base.digest import BLOCK
from casgate.store.base.limits import MAX_FILE_BYTES

LINES = [f"line {number} of the file, with some more words\n" for number in range(1, 2001)]
TEXT = "".join(LINES)


def pages(gate, path, **arguments):
    page = gate.read(path, **arguments)
    yield page
    while "cursor" in page:
        page = gate.read(path, cursor=page["cursor"], max_chars=arguments.get("max_chars"))
        yield page


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"offset": 10, "limit": 3}, LINES[9:12]),
        ({"offset": "1999"}, LINES[1998:]),
        ({"head": 2}, LINES[:2]),
        ({"tail": 2}, LINES[-2:]),
        ({"offset": 5000}, []),
    ],
)
def test_a_range_gives_its_lines_and_no_whole_version(gate, arguments, expected):
    gate.write("a", TEXT)
    page = gate.read("a", **arguments)
    assert (page["content"], page["complete"], page["total_lines"]) == (
        "".join(expected),
        False,
        2000,
    )
    assert gate.write("a", page["content"], page["version"]).error == "partial_read"


def test_500_of_2000_lines_cannot_be_written_back_as_the_whole_file(serve, folder):
    (folder / "a").write_text(TEXT)
    server = serve()
    page = server.read("a", limit=500)
    refused = server.write("a", page["content"], page["version"], merge=True)
    assert refused.error == "partial_read"
    assert server.call("resolve_conflict", draft=refused["draft"]).error == "conflict"
    assert (folder / "a").read_text() == TEXT


def test_head_does_not_split_a_character(gate):
    gate.write("a", "a" * 1023 + "漢\nmore\n")
    assert gate.read("a", head=1)["content"] == "a" * 1023 + "漢\n"


def test_only_the_last_of_all_pages_allows_a_whole_write(gate):
    written = gate.write("a", TEXT)
    *earlier, last = pages(gate, "a")
    assert "".join(page["content"] for page in (*earlier, last)) == TEXT
    assert last["complete"] and last["version"] == written["version"]
    assert all(gate.write("a", "x", page["version"]).error == "partial_read" for page in earlier)
    *_, skipped = pages(gate, "a", offset=2)
    assert gate.write("a", "x", skipped["version"]).error == "partial_read"


def test_pages_stay_on_one_state_while_the_file_changes(gate):
    gate.write("a", TEXT)
    reading = pages(gate, "a")
    first = next(reading)
    gate.edit("a", "line 1 of", "first of")
    gate.edit("a", "line 2000 of", "last of")
    rest = list(reading)
    assert "".join(page["content"] for page in (first, *rest)) == TEXT
    assert gate.write("a", "x", rest[-1]["version"]).error == "conflict"


@pytest.mark.parametrize(
    "text", ['"\\' * 40_000, "漢🙂" * 30_000, "\x01" * 20_000, "a\r\n" * 30_000]
)
def test_both_forms_of_a_page_stay_near_30000_characters(gate, text):
    gate.write("a", text)
    found = list(pages(gate, "a"))
    assert "".join(page["content"] for page in found) == text
    for page in found:
        assert len(page.text) < 30_500 and len(json.dumps(page, ensure_ascii=False)) < 34_000


def test_lines_are_found_across_block_edges_with_any_ending(gate):
    rng = random.Random(1)
    start = "x" * (BLOCK - 1) + "\r\n"
    lines = [
        start,
        *("é" * rng.randint(1, 90) + rng.choice(["\n", "\r\n", "\r"]) for _ in range(9000)),
    ]
    gate.write("a", "".join(lines))
    for offset in (2, 3, len(lines), *rng.sample(range(2, len(lines)), 40)):
        page = gate.read("a", offset=offset, limit=2)
        assert page["content"] == "".join(lines[offset - 1 : offset + 1])
        assert (page["lines"][0], page["total_lines"]) == (offset, len(lines))
    assert gate.read("a", tail=300, max_chars=10**6)["content"] == "".join(lines[-300:])


def test_a_cursor_works_only_on_its_file(gate):
    gate.write("a", TEXT), gate.write("b", TEXT)
    cursor = gate.read("a", offset=2)["cursor"]
    for path, forged in (("b", cursor), ("a", cursor.replace("_0_", "_1_")), ("a", "x")):
        assert gate.call("read_file", path=path, cursor=forged).error == "invalid_arguments"


def test_since_gives_the_diff_and_a_version_that_allows_no_more(gate):
    whole = gate.write("a", TEXT)["version"]
    partial = gate.read("a", head=1)["version"]
    assert not gate.read("a", since=whole)["changed"]
    gate.edit("a", "line 7 of", "seventh of", agent="other")
    assert gate.write("a", "x", gate.read("a", since=partial)["version"]).error == "partial_read"
    cut = gate.read("a", since=whole, max_chars=50)
    assert gate.write("a", "x", cut["version"]).error == "partial_read"
    seen = gate.read("a", since=whole)
    assert "+seventh of" in seen["diff"] and "content" not in seen
    assert not gate.write("a", "x", seen["version"]).error


def test_at_reads_an_old_number(gate):
    gate.put("a", "one"), gate.put("a", "two")
    old = gate.read("a", at=1)
    assert old["content"] == "one"
    assert gate.write("a", "three", old["version"]).error == "conflict"
    assert gate.call("read_file", path="a", at=9).error == "not_found"


def test_read_files_shares_its_room_and_names_each_missing_file(gate):
    gate.write("small", "tiny"), gate.write("large", TEXT), gate.write("in/a", "x")
    result = gate.ok("read_files", paths='["large", "missing", "small", "in"]')
    large, missing, small, folder = result["files"]
    assert small["complete"] and not large["complete"] and len(result.text) < 31_000
    assert (missing["error"], folder["error"]) == ("not_found", "invalid_arguments")
    assert TEXT.startswith(large["content"] + gate.read("large", cursor=large["cursor"])["content"])


def test_a_file_past_the_limit_is_read_by_pages_and_never_changed(local, folder):
    with open(folder / "huge", "wb") as file:
        file.write(b"first\nsecond\n")
        file.seek(MAX_FILE_BYTES)
        file.write(b"\nlast\n")
    page = local.read("huge", head=1)
    assert (page["content"], page["version"]) == ("first\n", None)
    assert local.read("huge", cursor=page["cursor"], limit=1)["content"] == "second\n"
    assert local.read("huge", tail=1)["content"] == "last\n"
    assert local.call("append_file", path="huge", content="x").error == "too_large"
    assert local.write("new", "x" * (MAX_FILE_BYTES + 1)).error == "too_large"
