"""Merges that would be clean, and put a change in the wrong place."""

import pytest

from casgate.store.merge import merge


def merged(name, base, current, yours):
    return merge(name, base, current, yours).text


@pytest.mark.parametrize(
    ("name", "base", "current", "yours"),
    [
        ("a.py", "def a():\n    x = 1\n", "\n\ndef c():\n    return 1\n", "    return x\n"),
        ("a.py", "def a(xs):\n    for x in xs:\n        f(x)\n", "    done()\n", "        g(x)\n"),
        ("a.ini", "[a]\nx=1\n", "[b]\ny=2\n", "z=3\n"),
        ("Makefile", "build:\n\tcc a\n", "\nclean:\n\trm a\n", "\tstrip a\n"),
        ("c.yml", "---\nkind: A\nx: 1\n", "---\nkind: B\n", "y: 2\n"),
        ("a.js", "switch (k) {\ncase 1:\n  a();\n", "case 2:\n  b();\n", "  c();\n"),
    ],
)
def test_lines_that_continue_a_block_stay_in_it(name, base, current, yours):
    assert merged(name, base, base + current, base + yours) in (None, base + yours + current)


def test_a_decorator_stays_on_its_function():
    base = "import os\n\ndef a():\n    pass\n"
    sides = (base.replace("def a", new + "def a") for new in ("@admin\n", "def z():\n    f()\n\n"))
    assert "@admin\ndef a" in (merged("a.py", base, *sides) or "@admin\ndef a")


def test_two_new_functions_of_one_name_clash():
    base = "def a():\n    pass\n"
    sides = base + "\ndef c():\n    return 1\n", base + "\ndef c(n):\n    return 2\n"
    assert merged("a.py", base, *sides) is None


def test_json_with_comments_gains_no_duplicate_key():
    base = '{\n // c\n "a": 1,\n "z": 2\n}\n'
    sides = (base.replace("1,\n", f'1,\n "k": {n},\n') for n in (1, 2))
    assert merged("tsconfig.json", base, *sides) is None


def test_a_markdown_row_is_not_added_under_reordered_columns():
    base = "| id | owner |\n|---|---|\n| 1 | a |\n| 2 | b |\n"
    swapped = "| owner | id |\n|---|---|\n| a | 1 |\n| b | 2 |\n"
    assert merged("p.md", base, swapped, base + "| 3 | d |\n") is None
