"""Two agents create one file, or one unit, and the later takes both."""

import pytest

from casgate.store.base.requests import Resolution
from casgate.store.merge import merge, take_both

TESTS = '"""Tests."""\nimport pytest\nfrom slug import slugify, {}\n\n\n{}\n\nmain()\n'
SUITE = "import {{ {} }} from './m';\n\ndescribe('m', () => {{\n{}}});\n"
TABLE = "# Results\n\n| task | ok |\n|---|---|\n{}"


def python(*names):
    return TESTS.format(
        ", ".join(names), "\n\n".join(f"def test_{n}():\n    {n}()\n" for n in names)
    )


def script(*names):
    tests = (f"  it('{name}', () => {{\n    {name}();\n  }});\n" for name in names)
    return SUITE.format(", ".join(names), "\n".join(tests))


def each(head, item, tail="", between=""):
    return lambda *names: head + between.join(map(item.format, names)) + tail


FILES = {
    "test_a.py": python,
    "a.test.js": script,
    "a_test.go": each('package a\n\nimport "testing"\n', "\nfunc Test{}() {{}}\n"),
    "table.md": each(TABLE.format(""), "| {} | yes |\n"),
    "list.md": each("# Notes\n\n## Todo\n\n", "- {}\n"),
    "a.csv": each("id,n\n", "{},1\n"),
    "a.json": each('{"tasks": [', '{{"id": "{}"}}', "]}", ", "),
    "a.yaml": each("tasks:\n", "  - id: {}\n"),
    "a.toml": each("[a]\n", "{} = 1\n"),
    "a.xml": each("<a>\n", '  <b id="{}"/>\n', "</a>\n"),
    "a.txt": each("Notes\n", "{}", between="\n"),
    "a.sh": each("#!/bin/sh\n", "{}\n"),
}


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("file", FILES)
def test_what_both_have_stands_once_and_then_each_sides_own(file, ending):
    current, yours, both = (FILES[file](*own).replace("\n", ending) for own in ("a", "b", "ab"))
    assert take_both(file, current, yours).text == both


@pytest.mark.parametrize(
    ("file", "form"), [("a.py", "def f():\n    g(%d)\n"), ("a.json", '{"f": %d}')]
)
def test_two_units_of_one_name_cannot_both_be_taken(file, form):
    result = take_both(file, form % 1, form % 2)
    assert (result.text, result.problem) == (None, "invalid")
    assert "'f' twice" in result.detail


def test_taking_both_of_a_key_that_both_added_joins_their_contents():
    texts = "a: 1\n", "a: 1\nenv:\n  X: 1\n", "a: 1\nenv:\n  Y: 1\n"
    assert merge("a.yml", *texts).text is None
    assert merge("a.yml", *texts, {"env": Resolution("both")}).text == texts[1] + "  Y: 1\n"
