"""Seeded random tables and damaged files. CASGATE_FUZZ multiplies the number of trials."""

# ruff: noqa: E501

import csv
import io
import os
import random
import re

import pytest

from casgate.store.base.requests import Resolution
from casgate.store.merge import merge, undone
from casgate.store.merge.addresses import units_of
from casgate.store.merge.undo import undo

SCALE = int(os.environ.get("CASGATE_FUZZ", "1"))
SAMPLES = {
    "a.jsonc": '// a\n{ /* b */\n  "a": [1, 2], // c\n  "deps": {\n    "x": "//",\n  },\n  "t": [{"id": 1}]\n}\n',
    "a.toml": 'a = ["x", # c\n "y"]\nb = { c = 1 }\n[t]\nd = """\ne\n"""\n[[u]]\nid = 1\n',
    "a.yaml": "---\nkind: A\nb: [x, 'y']\nc: &d\n  - A=1\n  - e: {f: 1}\n---\nkind: B\ng: |\n  h\n",
    "a.md": "---\na: 1\n---\n# T\n\n1. a\n2. b\n\n## T1\n\nOwner: x\n\n| a | b |\n|---|---|\n| 1 | 2 |\n\n[^1]: c\n",
    "a.csv": 'Title,,\nid,a,b\n1,"x\ny",\n2,,"z"""\n3,a,b\n',
    "a.ini": "; c\n[a]\nx = 1\ndeps =\n  p>1\n  q\n\n[b]\n# d\ny: 2\n",
    "a.properties": "# c\na=1\\\n  2\nb 3\nc:4\n",
    "requirements.txt": "-r x\na==1 \\\n  --hash=1\n    # via b\nc>=2\n",
    "a.xml": '<?xml version="1.0"?>\n<r a="1">\n  <!-- c -->\n  <s id="x"/>\n  <t>a<b/></t>\n  <u>\n    <id>1</id>\n  </u>\n</r>\n',
    "a.ipynb": '{"cells": [\n{"cell_type": "code",\n"source": [\n"a\\n",\n"b"\n],\n"outputs": []},\n{"source": "c"}\n]}\n',
}
SCRAPS = [
    *"\n\n,;\"'[]{}:=#|-<>\\& ",
    "\r\n",
    "  ",
    "- ",
    "//",
    "/*",
    "*/",
    "\n---\n",
    "```",
    "<i/>",
]


def damaged(text, rng, marks):
    lines = text.splitlines(keepends=True)
    for _ in range(rng.randint(1, 2)):
        at = rng.randrange(len(lines))
        line, cut = lines[at], rng.randrange(len(lines[at]) + 1)
        marks.append(f"w{rng.randrange(10**9)}w")
        renamed = line[:cut] + re.sub(r"\w", marks[-1], line[cut:], count=1)
        lines[at] = rng.choice(
            ["", renamed, renamed, line + renamed, line[:cut] + rng.choice(SCRAPS) + line[cut:]]
        )
    return "".join(lines)


@pytest.mark.parametrize("name", SAMPLES)
def test_a_damaged_file_breaks_nothing_and_loses_no_word(name):
    rng = random.Random(1)
    for _ in range(100 * SCALE):
        base, marks = SAMPLES[name], []
        base = damaged(base, rng, []) if rng.random() < 0.3 else base
        current, yours = (damaged(base, rng, marks) for _ in range(2))
        result = merge(name, base, current, yours)
        clashes = [clash.name for clash in result.clashes]
        for take, kept in (("yours", yours), ("both", current + yours)):
            text = merge(name, base, current, yours, dict.fromkeys(clashes, Resolution(take))).text
            kept = kept if clashes else current + yours
            assert text is None or all(mark in text for mark in marks if mark in kept), (
                base,
                current,
                yours,
            )
        undone(name, base, current, yours)
        undo(name, base, current, result.text or yours)
        units_of(name, current)


def as_csv(rows):
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
    return text.getvalue()


def as_markdown(rows):
    rows = [rows[0], ["---"] * len(rows[0]), *rows[1:]]
    return "# T\n\n" + "".join(f"| {' | '.join(row)} |\n" for row in rows)


def changed(table, rng, side):
    """A table is its columns' names and its rows' cells, each under an identity of its own."""
    names, rows = dict(table[0]), {row: dict(cells) for row, cells in table[1].items()}
    for step in range(rng.randint(1, 2)):
        row, column, new = rng.choice(list(rows)), rng.choice(list(names)[2:]), f"{side}{step}"
        match rng.randrange(9):
            case 0:
                rows[new] = dict.fromkeys(names, "") | {"k": str(rng.randint(20, 99)), "n": new * 3}
            case 1:
                del rows[row]
            case 2:
                rows = dict(rng.sample(list(rows.items()), len(rows)))
            case 4:
                names[new] = new
                rows = {each: cells | {new: f"{new},{each}"} for each, cells in rows.items()}
            case 5 if len(names) > 3:
                del names[column]
            case 6:
                rows = {each: cells | {column: f"{new} {each}"} for each, cells in rows.items()}
            case _:
                rows[row][column] = new
    return names, rows


def cells_of(table):
    names, rows = table
    return {(row, column): rows[row][column] for row in rows for column in names}


@pytest.mark.parametrize(("name", "spell"), [("a.csv", as_csv), ("a.md", as_markdown)])
def test_each_cell_of_a_merged_table_is_in_its_own_row_and_column(name, spell):
    rng, merged, trials = random.Random(2), 0, 300 * SCALE
    for _ in range(trials):
        names = {"k": rng.choice(["id", "place"]), "n": "who", "a": "a", "b": "b"}
        people = rng.sample(["ann", "bob", "cyd", "dee", "eve"], rng.randint(3, 5))
        rows = {
            who: {"k": str(n), "n": who, "a": rng.choice(["", "x"]), "b": ""}
            for n, who in enumerate(people, 1)
        }
        tables = [(names, rows), *(changed((names, rows), rng, side) for side in "cy")]
        # To a merge, a new row under a deleted row's id is an edit of that row.
        ids = {cells["k"]: who for who, cells in rows.items()}
        if any(
            who not in rows and ids.get(cells["k"], who) not in data
            for _, data in tables
            for who, cells in data.items()
        ):
            continue
        texts = [
            spell([list(own.values()), *([cells[c] for c in own] for cells in data.values())])
            for own, data in tables
        ]
        if (text := merge(name, *texts).text) is None:
            continue
        merged += 1
        base, current, yours = map(cells_of, tables)
        sides = {at: (current.get(at), yours.get(at)) for at in {*current, *yours}}
        assert all(base.get(at) in pair for at, pair in sides.items()), texts
        right = {at: y if c == base.get(at) else c for at, (c, y) in sides.items()}
        lines = text.replace(" | ", "\t").replace("| ", "").replace(" |", "").splitlines()
        header, *found = (
            csv.reader(lines)
            if name == "a.csv"
            else (x.split("\t") for x in lines[2:3] + lines[4:])
        )
        column = {title: own for table in tables for own, title in table[0].items()}
        row = {value: own for (own, at), value in right.items() if at == "n"}
        assert {
            (row[cells[1]], column[title]): cell
            for cells in found
            for title, cell in zip(header, cells, strict=True)
        } == {at: value for at, value in right.items() if value is not None}, texts
    assert merged > trials / 4
