"""Taking a change out again, and telling a reconciled text from one that lost a change."""

import json
import random
import textwrap

import pytest

from casgate.store.merge import merge, undone
from casgate.store.merge.undo import undo

PROSE = "The gate refuses a write whose version is {} and keeps it as a draft, so that it can land."


def wrapped(word, width):
    return f"Title\n\n{textwrap.fill(PROSE.format(word), width)}\n\nEnd\n"


@pytest.mark.parametrize(
    ("name", "base", "first", "second"),
    [
        ("a.txt", "a\n", "a\nb 1\n", "a\nb 2\n"),
        ("a.txt", "a\nz", "a\nb\nc\nz", "a\nd\nz"),
        ("a.md", "# A\n\nText\n", "# A\n\nText\none\n", "# A\n\nText\ntwo\n"),
        ("a.md", "One.\n", "One.\n\nTwo.\n", "One.\n\nThree.\n"),
        ("a.yaml", "a: 1\n", "a: 1\n\n# New\nb: 1\n", "a: 1\nc: 1\n"),
        ("a.json", "[1, 2]", "[1, 2, 3]", "[1, 2, 33]"),
        ("a.json", "[\n 1\n]", "[\n 1,\n 2\n]", "[\n 1,\n 3\n]"),
        ("a.json", '["x"]', '["x", "-p", "1"]', '["x", "-q"]'),
        ("a.json", '{"a": 1}', '{"a": 1, "deps": {"x": 1}}', '{"a": 1, "deps": {"y": 1}}'),
        ("a.yaml", "a: 1\n", "a: 1\ndeps:\n  X: 1\n", "a: 1\ndeps:\n  Y: 1\n"),
        ("a.toml", "a = 1\n", "a = 1\n\n[deps]\nx = 1\n", "a = 1\n\n[deps]\ny = 1\n"),
        ("a.csv", "id,a,b\n1,,\n", "id,a,b\n1,x,\n", "id,a,b\n1,,y\n"),
        ("a.csv", "id,z\n1,0\n", "id,z,a\n1,0,x\n", "id,z,b\n1,0,y\n"),
        ("a.py", "import a\n", "import a\nimport b\n", "import a\nimport c\n"),
        (
            "a.js",
            "function a() {}\n",
            *(f"function a() {{}}\n\nfunction {n}() {{\n  x();\n}}\n" for n in "bc"),
        ),
    ],
)
def test_either_of_two_merged_changes_can_be_undone(name, base, first, second):
    for now in (merge(name, base, first, second).text, merge(name, base, second, first).text):
        assert undo(name, base, first, now).text == second


def test_merged_plans_can_be_undone(name, spell, plans):
    rng = random.Random(5)
    for _ in range(30):
        base, first, second, now = map(spell, plans.trial(rng))
        assert undo(name, base, first, now).text in (
            [second, None] if name == "plan.txt" else [second]
        )


@pytest.mark.parametrize(
    ("name", "before", "after", "now"),
    [
        ("a.txt", "a\n", "a\nb\n", "a\nb\n  more on b\n"),
        ("a.sh", "a\n", "a\ncd b\n", "a\ncd b\nrm c\n"),
        ("a.json", "{}", '{"T1": {"a": 1}}', '{"T1": {"a": 1, "b": 2}}'),
        (
            "a.py",
            "if a:\n    b()\n    c(1)\n",
            "if a:\n    b()\n    c(2)\n",
            "if a:\n    b()\nc(2)\n",
        ),
    ],
)
def test_an_undo_clashes_with_a_change_that_builds_on_it(name, before, after, now):
    assert undo(name, before, after, now).text is None


@pytest.mark.parametrize("name", ["a.md", "a.txt"])
@pytest.mark.parametrize("old", ["old", "very much older"])
def test_an_undo_keeps_a_later_wrapping(name, old):
    now = wrapped("stale", 30) + "More\n"
    text = undo(name, wrapped(old, 70), wrapped("stale", 70), now).text
    assert text == now.replace("stale", old)


def test_an_undo_sees_through_a_formatter_in_a_function_that_changed_again():
    def source(call, last):
        return f"def f():\n    {call}\n    middle()\n    return {last}\n"

    now = source('g(\n        "new",\n        2,\n    )', 2)
    text = undo("a.py", source("g('old', 2)", 1), source("g('new', 2)", 1), now).text
    assert "old" in text and "new" not in text and text.endswith("return 2\n")


BOARD = "## Todo\n\n- [ ] Old job\n{}\n## Done\n\n- [x] First job\n{}"
CALL = "def f():\n    a()\n{}    z()\n"
LISTS = {"todo": [{"id": "T1", "title": "Old"}], "done": []}
TASK = {"id": "T2", "title": "Write the docs", "status": "todo"}


@pytest.mark.parametrize(
    ("name", "before", "after", "later"),
    [
        (
            "a.md",
            BOARD.format("", ""),
            BOARD.format("- [ ] Ship\n", ""),
            BOARD.format("", "- [x] Ship\n"),
        ),
        (
            "a.txt",
            BOARD.format("", ""),
            BOARD.format("- [ ] T2: a\n", ""),
            BOARD.format("", "- [x] T2: a\n"),
        ),
        ("a.md", "Title\n\nEnd\n", wrapped("new", 200), wrapped("new", 20)),
        ("a.txt", "Title\n\nEnd\n", wrapped("new", 20), wrapped("new", 200)),
        ("a.txt", wrapped("old", 40), wrapped("new", 40), wrapped("new", 25)),
        (
            "a.py",
            CALL.format(""),
            CALL.format("    g('x', 'y')\n"),
            CALL.format('    g(\n        "x",\n        "y",\n    )\n'),
        ),
        ("a.sh", "a\nz\n", "a\n# one two three four\nz\n", "a\n# one two\n# three four\nz\n"),
        ("a.yaml", "x:\n- a\n", "x:\n- a\n- 'b'\n", 'x: ["a", "b"]\n'),
        (
            "a.json",
            json.dumps(LISTS, indent=1),
            json.dumps(LISTS | {"todo": [*LISTS["todo"], TASK]}, indent=1),
            json.dumps(LISTS | {"done": [TASK | {"status": "done"}]}, indent=1),
        ),
    ],
)
def test_a_change_that_was_rewrapped_or_moved_on_is_not_lost(name, before, after, later):
    assert undone(name, before, after, later) == []
    assert undone(name, before, after, before + "\n")


def test_a_field_is_lost_although_another_record_gains_it():
    plan = "## T1\n\nStatus: todo\n{}\n## T2\n\nStatus: todo\n{}"
    owner = "Owner: ann\n"
    assert undone("a.md", plan.format("", ""), plan.format(owner, ""), plan.format("", owner))
