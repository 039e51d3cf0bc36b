"""Which texts look like an accident, and which part of them is in doubt."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from casgate.store.commit import placeholders
from casgate.store.commit.suspect import doubts, replaced


def functions(numbers):
    return "".join(f"def f{n}(x):\n    return x + {n}\n\n\n" for n in numbers)


def found(name, old, new):
    return doubts(f"/work/{name}", old.encode(), new.encode())


def repaired(name, old, new):
    return replaced(new, [(each, each.current) for each in found(name, old, new)])


PLACEHOLDERS = """\
# ... rest of the code unchanged ...
# ... existing code ...
// ... (remaining methods stay the same)
/* rest of file */
/* ... */
// ...
# …
{/* other components here */}
<!-- remaining sections omitted -->
[Rest of the document remains unchanged]
*(Sections 3-7 unchanged)*
The rest of the file remains the same.
(previous content)
# Functions f14 through f39 remain unchanged
# (functions 14-39 same as before)
# [keep existing functions]
# rest of the functions go here
# The remaining functions are unchanged from the original
// Other methods omitted for brevity
-- unchanged
; no changes below this line
# snip
# <snip>
... (26 more functions)
...rest unchanged...
# ... and so on
# etc.
# everything else stays as is
# Rest of the implementation...
// [existing code continues]
# TODO: rest of the code
# existing code
pass  # implementation unchanged
...  # same as before
\"\"\"... rest of the module unchanged ...\"\"\"
# ... 其余代码保持不变 ...
// остальной код без изменений
""".splitlines()


@pytest.mark.parametrize("line", PLACEHOLDERS)
def test_a_placeholder_is_doubted_only_where_text_is_dropped(line):
    old, start = functions(range(40)), functions(range(14))
    assert repaired("a.py", old, f"{start}{line}\n") == old
    assert not found("a.py", old, f"{old}{line}\n")
    assert not found("a.py", "", f"{start}{line}\n")


@pytest.mark.parametrize(
    "ending",
    [
        "",
        "def later(x):\n    ...\n",
        "def later(x): ...\n",
        "# The other functions have moved to util.py.\n",
        "# Return the rest of the line, without its ending.\n",
        "# Keep the existing order, since callers rely on it.\n",
        'print("Loading the remaining files...")\n',
        "options = [\n    ...rest,\n]\n",
        "unchanged = same(rest)\n",
        "limit = 3  # the other option\n",
    ],
)
def test_a_plain_deletion_is_not_doubted(ending):
    assert not found("a.py", functions(range(40)), functions(range(14)) + ending)


def test_the_real_changes_beside_a_placeholder_are_not_in_doubt():
    old, added = functions(range(40)), "def f41(x):\n    return x + 41\n\n\n"
    start = functions(range(14)).replace("x + 13", "x * 13") + added
    kept = repaired("a.py", old, start + "# ... rest unchanged\n")
    assert kept == start + functions(range(14, 40))

    changed = "def f20(x, y):\n    return x + y\n\n\n"
    new = f"# ... existing code ...\n\n\n{changed}# ... existing code ...\n"
    assert len(found("a.py", old, new)) == 2
    assert repaired("a.py", old, new) == old.replace(functions([20]), changed)


TASKS = json.dumps([{"id": n, "done": False} for n in range(9)], indent=2) + "\n"
NOTEBOOK = '{\n "cells": [\n  {"cell_type": "code", "source": ["a = 1"]}\n ]\n}\n'


@pytest.mark.parametrize(
    ("name", "old", "good", "bad"),
    [
        (
            "t.json",
            TASKS,
            ('"id": 1,', '"id": 100,'),
            ('5,\n    "done": false', '5,\n    "done": true,'),
        ),
        ("t.json", TASKS, ('"id": 8,', '"id": 80,'), ('"id": 2,', '"id": [2,')),
        ("t.jsonc", '{\n // a\n "a": 1,\n\n "b": 2,\n}', ("1", "3"), ("2,", '"2,')),
        ("t.jsonl", '{"a": 1}\n{"b": 2}\n{"c": 3}\n', ("1", "4"), ("3}", "3")),
        ("t.yaml", "a: 1\nb: 2\nc: 3\n", ("1", "4"), ("c: 3", "c: x: y")),
        ("t.toml", "a = 1\nb = 2\nc = 3\n", ("1", "4"), ("3", "three")),
        ("t.ipynb", NOTEBOOK, ("", ""), ('"cells"', '"sells"')),
    ],
)
def test_only_the_change_that_breaks_data_is_in_doubt(name, old, good, bad):
    sound = old.replace(*good)
    assert not found(name, old, sound)
    assert repaired(name, old, sound.replace(*bad)) == sound
    assert not found(name, old.replace(*bad), sound.replace(*bad)), "It was broken before."


def test_comments_and_templates_are_valid_where_their_tools_take_them():
    assert not found("tsconfig.json", '{"a": 1}', '{"a": 1, // why\n}')
    assert found("package.json", '{"a": 1}', '{"a": 1, // why\n}')
    assert not found("chart.yaml", "a: 1\n", "{{- if .Values.a }}\na: 1\n{{- end }}\n")


@pytest.mark.parametrize("encoding", [None, "windows-1252"])
@pytest.mark.parametrize("old", [b"PK\x03\x04\x14\0word/", b"%PDF-1.4\n", b"\x7fELF\0\xff" * 9])
def test_text_over_a_binary_file_is_doubted(old, encoding):
    assert [each.kind for each in doubts("/a", old, b"Dear all", encoding)] == ["binary"]
    assert not doubts("/a", old, b"Dear all", "base64")
    assert not doubts("/a", "Grüße".encode("cp1252"), b"Dear all", encoding)


@pytest.mark.parametrize("name", ["_STATEMENT", "_REMARK", "_OTHER_LANGUAGES"])
@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(st.data())
def test_every_phrase_of_a_placeholder_has_a_clue(name, data):
    pattern = getattr(placeholders, name).pattern.replace(r"\w", "x").replace(r"\d", "7")
    phrase = data.draw(st.from_regex(re.sub(r"\\b|\.\*|\.\{0,12\}", "", pattern), fullmatch=True))
    assert placeholders.has_clue(phrase.replace(" ", data.draw(st.sampled_from([" ", ", ", "_"]))))
