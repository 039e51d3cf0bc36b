"""Cases aimed at each format's rules: what must merge, and what must not."""

import json

import pytest

from casgate.store.base.requests import Resolution
from casgate.store.merge import merge

TABLE = "| id | a | b |\n|---|---|---|\n"
POD = "kind: Pod\nmetadata:\n  name: {}\nimage: {}\n"
RELEASE = "## {}\n\n- A long entry that says what was mended\n{}\n## 1.0\n\n- First\n"

MERGES = [
    # Cells
    ("a.csv", "id,a,b\n1,,\n", "id,a,b\n1,x,\n", "id,a,b\n1,,y\n", "id,a,b\n1,x,y\n"),
    ("a.csv", "id;a;b\n1;;\n", 'id;a;b\n1;"x;\nz";\n', "id;a;b\n1;;y\n", 'id;a;b\n1;"x;\nz";y\n'),
    ("a.csv", "id,a\n1,x\n", '"id","a"\n"1","x"\n', "id,a\n1,y\n", '"id","a"\n"1",y\n'),
    (
        "a.csv",
        "id\tz\n1\t0\n",
        "id\tz\ta\n1\t0\tx\n",
        "id\tb\tz\n1\ty\t0\n",
        "id\tb\tz\ta\n1\ty\t0\tx\n",
    ),
    ("a.csv", "id,a\n1,x\n", "id,a,b\n1,x,y\n", "id,a\n1,z\n", "id,a,b\n1,z,y\n"),
    ("a.csv", "id,a\n1,x\n", "id,b\n1,x\n", "id,a\n1,x\n2,y\n", "id,b\n1,x\n2,y\n"),
    ("a.csv", "1,,\n2,,\n", "1,x,\n2,x,\n", "1,,y\n2,,y\n", "1,x,y\n2,x,y\n"),
    (
        "a.csv",
        "c,y,a,b\nfr,1,,\nfr,2,,\nde,1,,\n",
        "c,y,a,b\nfr,1,x,\nfr,2,y,\nde,1,z,\n",
        "c,y,a,b\nde,1,,3\nfr,1,,1\nfr,2,,2\n",
        "c,y,a,b\nde,1,z,3\nfr,1,x,1\nfr,2,y,2\n",
    ),
    (
        "a.md",
        TABLE + "| 1 | | |\n",
        TABLE + "| 1 | x \\| z | |\n",
        TABLE + "| 1 | | y |\n",
        TABLE + "| 1 | x \\| z | y |\n",
    ),
    (
        "a.md",
        "a | b | c\n-|-|-\nk | 0 | 0",
        "a | b | c\n-|-|-\nk | 1 | 0",
        "a | b | c\n-|-|-\nk | 0 | 2",
        "a | b | c\n-|-|-\nk | 1 | 2",
    ),
    (
        "a.md",
        "## T\n|id|\n|--|\n|1|\n",
        "## T\n|id|a|\n|--|--|\n|1|x|\n",
        "## T\n|id|b|\n|---|:-:|\n|1|y|\n",
        "## T\n|id|a|b|\n|---|--|:-:|\n|1|x|y|\n",
    ),
    ("a.md", *(f"{TABLE}| 1 | {a} | {b} |  \n" for a, b in ("00", "10", "01", "11"))),
    # Collections that both sides create
    (
        "a.json",
        '{"dependencies": {}}',
        '{"dependencies": {"b": 1, "z": 1}}',
        '{"dependencies": {"c": 1, "z": 1}}',
        '{"dependencies": {"b": 1, "c": 1, "z": 1}}',
    ),
    # Comments and commas
    (
        "a.json",
        '{ // top\n  "a": 1 // one\n}\n',
        '{ // top\n  "a": 1, // one\n  /* bee */\n  "b": "//"\n}\n',
        '{ // top\n  "a": 2, // one\n  "c": 3 // sea\n  // end\n}\n',
        '{ // top\n  "a": 2, // one\n  "c": 3, // sea\n  /* bee */\n  "b": "//"\n  // end\n}\n',
    ),
    ("a.json", '{"a": 1,}', '{"a": 1, "b": 2,}', '{"c": 3,}', '{"c": 3, "b": 2,}'),
    (
        "a.toml",
        'x = [\n "a", # 1\n]\n',
        'x = [\n "a", # 1\n "b",\n]\n',
        'x = [\n "c",\n "a", # 1\n]\n',
        'x = [\n "c",\n "a", # 1\n "b",\n]\n',
    ),
    (
        "a.toml",
        "x = { a = 1, b = 1 }\n",
        "x = { a = 2, b = 1 }\n",
        "x = { a = 1, b = 2 }\n",
        "x = { a = 2, b = 2 }\n",
    ),
    ("a.toml", "deps = []\n", 'deps = ["a"]\n', 'deps = ["b"]\n', 'deps = ["a", "b"]\n'),
    ("a.yaml", "on: [a] # c\n", "on: [a, b] # c\n", "on: [a, 'c'] # c\n", "on: [a, b, 'c'] # c\n"),
    ("a.yaml", "env:\n", "env:\n- A=1\n", "env:\n- B=1\n", "env:\n- A=1\n- B=1\n"),
    ("a.yaml", "t: []\n", "t:\n- id: 1\n", "t:\n- id: 2\n", "t:\n- id: 1\n- id: 2\n"),
    # Documents and front matter
    ("a.yaml", *(f"a: {a}\nz: {z}\n---\nb: 1\n" for a, z in ("00", "10", "01", "11"))),
    (
        "a.yaml",
        "---\n" + POD.format("a", 1),
        "---\n" + POD.format("b", 1) + "---\n" + POD.format("a", 1),
        "---\n" + POD.format("a", 2) + "---\n" + POD.format("c", 1),
        "---\n" + "---\n".join(POD.format(*pod) for pod in ("b1", "a2", "c1")),
    ),
    (
        "a.md",
        "---\na: 1\n---\nText\n",
        "---\na: 1\nb: 1\n---\nText\n",
        "---\na: 2\n---\nText\n",
        "---\na: 2\nb: 1\n---\nText\n",
    ),
    (
        "a.md",
        "- T1: a\n\n## Log\n",
        "- T1: a\n\n## Log\n- T1 begun\n",
        "- T1: a\n- T2: b\n\n## Log\n",
        "- T1: a\n- T2: b\n\n## Log\n- T1 begun\n",
    ),
    (
        "a.md",
        "- a\n",
        "- a\n- Fix: the first of many faults\n",
        "- a\n- Fix: the last of many faults\n",
        "- a\n- Fix: the first of many faults\n- Fix: the last of many faults\n",
    ),
    ("a.md", "1. a\n", "1. a\n1. b\n", "1. a\n1. c\n", "1. a\n1. b\n1. c\n"),
    # Keys, packages and elements
    (
        "a.properties",
        "a=1\\\n  b=2\n",
        "a=1\\\n  b=2\nb=3\n",
        "a=1\\\n  b=2\nc 4\n",
        "a=1\\\n  b=2\nb=3\nc 4\n",
    ),
    ("requirements/dev.txt", "a==1\n", "a==1\nb>=2\n", "a==2\nc\n", "a==2\nb>=2\nc\n"),
    (
        "setup.cfg",
        "[o]\nrequires =\n  a\n",
        "[o]\nrequires =\n  a\n  b\n",
        "[o]\nrequires =\n  a\n  c\n",
        "[o]\nrequires =\n  a\n  b\n  c\n",
    ),
    ("a.xml", '<r a="1"/>', '<r a="1" b="2"/>', '<r a="3"><c/></r>', '<r a="3" b="2"><c/></r>'),
    ("a.xml", "<r/>", '<r><s id="a"/></r>', '<r><s id="b"/></r>', '<r><s id="a"/><s id="b"/></r>'),
]

CLASHES = [
    # Columns, and rows that are not what they were
    ("a.csv", "id,kg\n1,2\n", "id,g\n1,2000\n", "id,kg\n1,2\n2,3\n"),
    ("a.csv", "id,owner\n1,\n", "id,due\n1,\n", "id,owner\n1,ann\n"),
    ("a.csv", "id,a,b\n1,x,y\n", "id,a\n1,x\n", "id,a,b\n1,x,z\n"),
    ("a.csv", "id\ta\n1\t0\n", "id\ta\tb\n1\t0\tx\n", "id\ta\tb\n1\t0\ty\n"),
    ("a.csv", "id,a\n1,x\n", "id,a,b\n1,x,1\n2,y,1\n", "id,a,c\n1,x,2\n"),
    ("a.csv", "", "id,a\n1,x\n", "id,b\n2,y\n"),
    ("a.csv", "id,n\n1,5\n", "id,n\n1,6\n", "id,n\n1,6\n2,0\n"),
    ("a.csv", "t,task\nx,1.1\n", "t,task\nx,1.1\ny,1.2\n", "t,task\nx,1.1\nz,1.2\n"),
    ("a.md", TABLE + "| 1 | x | y |\n", "Gone.\n", TABLE + "| 1 | x | y |\n| 2 | x | y |\n"),
    ("a.csv", "q1,kg\nx,2\n", "q1,g\nx,2000\n", "q1,kg\nx,2\ny,3\n"),
    ("a.csv", "1,a,b\n", "1,b,a\n", "1,a,b\n2,c,d\n"),
    # One empty value, filled twice
    ("a.xml", "<r></r>", "<r><i>1</i><i>2</i></r>", "<r><i>3</i><i>4</i></r>"),
    ("a.xml", "<r></r>", "<r>a</r>", "<r>b</r>"),
    # Rival records
    ("a.json", '{"x": {"a": 0}}', *(f'{{"x": {{"a": 0}}, "docs": {{"{k}": 1}}}}' for k in "ab")),
    ("a.json", *(f'{{"requirements": {{"n": {n}}}, "z": {z}}}' for n, z in ("50", "60", "61"))),
    ("a.json", "{}", '{"T3": {"a": 1}}', '{"T3": {"b": 2}}'),
    ("a.json", '{"servers": {}}', '{"servers": {"db": {"a": 1}}}', '{"servers": {"db": {"b": 2}}}'),
    (
        "a.json",
        '{"x": {"a": 0}}',
        '{"x": {"a": 0}, "y": {"a": 1}}',
        '{"x": {"a": 0}, "y": {"b": 2}}',
    ),
    ("a.yaml", "jobs:\n", "jobs:\n  tests:\n    a: 1\n", "jobs:\n  tests:\n    b: 2\n"),
    ("a.toml", "", "[servers.db]\na = 1\n", "[servers.db]\nb = 2\n"),
    ("a.json", '{"claims": {}}', '{"claims": {"a": 1}}', '{"claims": {"a": 1, "b": 1}}'),
    # Commands, settings and pins
    ("a.json", '["x"]', '["x", "--p=1"]', '["x", "--p=2"]'),
    ("a.json", '["a"]', '["P=1", "a"]', '["a", "P=2"]'),
    ("a.yaml", "- a: 1\n", "- a: 1\n- P: 1\n", "- a: 1\n- P: 2\n"),
    (
        "a.yaml",
        "- uses: a\n",
        "- uses: a\n- name: L\n  run: x\n",
        "- uses: a\n- name: L\n  run: y\n",
    ),
    ("a.toml", 'dev = ["a"]\n', 'dev = ["a", "Py_Yaml[x]>=6"]\n', 'dev = ["py-yaml", "a"]\n'),
    ("requirements.txt", "a\nb\nc\n", "Py_Yaml>=6\na\nb\nc\n", "a\nb\nc\npy-yaml<6\n"),
    (
        "tox.ini",
        "[t]\ndeps =\n a\n b\n",
        "[t]\ndeps =\n x>1\n a\n b\n",
        "[t]\ndeps =\n a\n b\n x<1\n",
    ),
    ("a.ini", "[a]\nx=1\ny=1\n", "[a]\nT=1\nx=1\ny=1\n", "[a]\nx=1\ny=1\nt: 2\n"),
    ("a.env", "A=1\nB=1\n", "export T=1\nA=1\nB=1\n", "A=1\nB=1\nT=2\n"),
    (
        "a.json",
        '{\n"a": 1,\n"b": 1\n}//',
        '{\n"t": 1,\n"a": 1,\n"b": 1\n}//',
        '{\n"a": 1,\n"b": 1,\n"t": 2\n}//',
    ),
    ("a.xml", '<r\n a="1"\n b="1"/>', '<r t="1"\n a="1"\n b="1"/>', '<r\n a="1"\n b="1" t="2"/>'),
    ("a.xml", "<r><a/><b/></r>", '<r><a><c id="x"/></a><b/></r>', '<r><a/><b><d id="x"/></b></r>'),
    # Ids and names
    ("a.md", "1.1 a\n", "1.1 a\n1.2 b\n", "1.1 a\n1.2 c\n"),
    ("a.md", "## A\n", "## A\n## Step 2 Build\n", "## A\n## Step 2 Ship\n"),
    ("a.json", '["a"]', '["a", "Accept: x"]', '["a", "Accept: y"]'),
    (
        "a.json",
        '{"a": [], "b": []}',
        '{"a": [{"id": "T1"}], "b": []}',
        '{"a": [], "b": [{"id": "T1"}]}',
    ),
    ("a.yaml", "a:\nb:\n", "a:\n- id: 1.2\nb:\n", "a:\nb:\n- id: 1.2\n"),
    ("a.xml", '<r><t l="a"/></r>', *(f'<r><t l="a"/><t l="b">{n}</t></r>' for n in "12")),
    ("a.json", '[{"id": 1.1}]', '[{"id": 1.1}, {"id": 1.2, "a": 1}]', '[{"id": 1.1}, {"id": 1.2}]'),
    (
        "a.yaml",
        "- t: a\n  r: R-A-1\n",
        "- t: a\n  r: R-A-1\n- t: b\n  r: R-A-2\n",
        "- t: a\n  r: R-A-1\n- t: c\n  r: R-A-2\n",
    ),
    ("a.yaml", "a: &x 1\nb: 2\nc: 3\n", "a: &x 1\nb: &x 2\nc: 3\n", "a: &x 1\nb: 2\nc: *x\n"),
    (
        "a.yaml",
        POD.format("a", 1),
        *(POD.format("a", 1) + "---\n" + POD.format("b", n) for n in "12"),
    ),
    ("a.md", "1. a\n", "1. a\n2. b\n", "1. a\n2. c\n"),
    ("a.md", "## 1. a\n", "## 1. a\n## 2. b\n", "## 1. a\n## 2. c\n"),
    ("a.md", "- a (T1)\n", "- a (T1)\n- b (T2)\n", "- a (T1)\n- c (T2)\n"),
    ("a.md", "A\n\nB\n", "[x]: /a\n\nA\n\nB\n", "A\n\nB\n\n[X]: /b\n"),
    ("a.md", "## A\n\nText.\n", "## A\n\nOwner: a\n\nText.\n", "## A\n\nText.\n\nOwner: b\n"),
    ("a.md", "- a\n", "- a\n- Owner: ann since ten this morning\n", "- a\n- Owner: bob\n"),
    (
        "a.md",
        RELEASE.format("Unreleased", ""),
        RELEASE.format("1.1", ""),
        RELEASE.format("Unreleased", "- B\n"),
    ),
    (
        "a.md",
        "+++\na = 1\nb = 1\n+++\n",
        "+++\nt = 1\na = 1\nb = 1\n+++\n",
        "+++\na = 1\nb = 1\nt = 2\n+++\n",
    ),
]


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("case", MERGES, ids=lambda case: case[0])
def test_independent_changes_merge(case, ending):
    *texts, expected = (text.replace("\n", ending) for text in case[1:])
    assert merge(case[0], *texts).text == expected


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("case", CLASHES, ids=lambda case: case[0])
def test_rival_changes_do_not_merge(case, ending):
    base, current, yours = (text.replace("\n", ending) for text in case[1:])
    assert merge(case[0], base, current, yours).text is None
    assert merge(case[0], base, yours, current).text is None


@pytest.mark.parametrize(
    ("name", "head", "row"),
    [
        ("a.csv", "id,n,a,b\n", "{},item {},{},{}\n"),
        ("a.md", "|id|n|a|b|\n|-|-|-|-|\n", "|{}|item {}|{}|{}|\n"),
    ],
)
def test_two_agents_fill_different_columns_of_every_row(name, head, row):
    def table(a, b):
        return head + "".join(row.format(n, n, f"{n / 2:g}" * a, f"b{n}" * b) for n in range(200))

    assert merge(name, table(0, 0), table(1, 0), table(0, 1)).text == table(1, 1)


@pytest.mark.parametrize(
    ("resolution", "cell"),
    [
        (Resolution("yours"), "y"),
        (Resolution("both"), "x y"),
        (Resolution(text=""), ""),
        (Resolution(text='a,"b'), '"a,""b"'),
        (Resolution(text="1,z,,"), "z"),
    ],
)
def test_a_clash_in_a_row_is_one_cell(resolution, cell):
    texts = [f"id,a,b,c\n1,{row}\n" for row in (",,", "x,x,", "y,,y")]
    assert merge("a.csv", *texts, {"row 1 > a": resolution}).text == f"id,a,b,c\n1,{cell},x,y\n"


def test_a_yaml_mapping_keeps_its_indentation_beside_a_list():
    texts = "a:\n  x: 1\n", "a:\n- x\n", "a:\n  x: 2\n"
    (clash,) = merge("a.yaml", *texts).clashes
    assert merge("a.yaml", *texts, {clash.name: Resolution("yours")}).text == texts[2]


def test_a_resolution_may_keep_both_items_of_one_id():
    texts = "- T1: a\n", "- T1: a\n- T2: b\n", "- T1: a\n- T2: c\n"
    assert merge("a.md", *texts, {"T2": Resolution("both")}).text == texts[1] + "- T2: c\n"


def notebook(*cells):
    def cell(name, source, outputs=(), count=None, kind="code"):
        fields = {"cell_type": kind, "execution_count": count, "id": name, "metadata": {}}
        fields |= {"outputs": list(outputs), "source": source.splitlines(keepends=True)}
        return fields if name else {key: fields[key] for key in fields if key != "id"}

    document = {"cells": [cell(*each) for each in cells], "nbformat": 4}
    return json.dumps(document, indent=1, ensure_ascii=False) + "\n"


@pytest.mark.parametrize("name", ["a", None])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_notebook_merges_by_cell_and_by_line(name, ending):
    source = "x = {}\nprint('é, and a line that is long enough to know')\nk\ny = {}"
    other, new = (name and "b", "other"), (name and "c", "new")
    texts = [
        notebook((name, source.format(1, 1)), other),
        notebook(new, (name, source.format(2, 1), [{"text": "é"}], 1), other),
        notebook((name, source.format(1, 2), [], 7), other),
        notebook(new, (name, source.format(2, 2), [{"text": "é"}], 1), other),
    ]
    *texts, expected = (text.replace("\n", ending) for text in texts)
    assert merge("a.ipynb", *texts).text == expected


@pytest.mark.parametrize(
    ("current", "yours", "clash"),
    [
        (("a", "x\ny"), ("a", "x\nz"), "cells[id=a].source, line"),
        (("a", "x", [{"text": "1"}]), ("a", "x", [{"text": "2"}]), "cells[id=a].outputs"),
        (("a", "x", [], None, "markdown"), ("a", "y"), "cells[id=a]"),
    ],
)
def test_rival_changes_to_a_cell_clash(current, yours, clash):
    texts = notebook(("a", "x")), notebook(current), notebook(yours)
    (found,) = merge("a.ipynb", *texts).clashes
    assert found.name.startswith(clash)
    assert merge("a.ipynb", *texts, {found.name: Resolution("yours")}).text == texts[2]
