import json
from textwrap import indent

import pytest

from casgate.store.base.requests import Resolution
from casgate.store.merge import Clash, merge

MERGES = {
    "inserts at one place": ("a.txt", "a\n", "a\nb\n", "a\nc\n", "a\nb\nc\n"),
    "no final newline": ("a.txt", "a", "a\nb", "a\nc", "a\nb\nc"),
    "adjacent lines": ("a.txt", "a\nb\n", "A\nb\n", "a\nB\n", "A\nB\n"),
    "mixed endings": ("a.txt", "a\r\nb\nc\r", "A\r\nb\nc\r", "a\r\nb\nC\r", "A\r\nb\nC\r"),
    "converted endings": ("a.txt", "a\nb\n", "a\r\nb\r\n", "a\nB\n", "a\r\nB\r\n"),
    "first endings": ("a.txt", "", "a\r\n", "b\n", "a\r\nb\r\n"),
    "appends": ("a.json", "[0]", "[0, 1]", "[0, 2]", "[0, 1, 2]"),
    "emptied object": ("a.json", '{"a": 1, "b": 2}', '{"a": 1}', '{"b": 2}', "{}"),
    "both create": ("a.json", "", '{"a": 1e+5}', '{"b": 2}', '{"a": 1e+5, "b": 2}'),
    "reindented": (
        "a.json",
        '{"a": 1, "b": 2}',
        '{\n "a": 1,\n "b": 2\n}',
        '{"a": 1, "c": 3, "b": 2}',
        '{\n "a": 1,\n "c": 3,\n "b": 2\n}',
    ),
    "comments in YAML": (
        "a.yml",
        "# top\na: 1  # one\n",
        "# top\na: 2  # one\n",
        "# top\na: 1  # one\n# bee\nb: |\n  # text\n",
        "# top\na: 2  # one\n# bee\nb: |\n  # text\n",
    ),
    "key before table": ("a.toml", "a=1\n", "a=1\n[t]\n", "a=1\nb=2\n", "a=1\nb=2\n[t]\n"),
    "nested tables": (
        "a.toml",
        "[[t]]\nid=1\n[t.x]\na=1\n",
        "[[t]]\nid=1\nb=1\n[t.x]\na=1\n",
        "[[t]]\nid=1\n[t.x]\na=2\n",
        "[[t]]\nid=1\nb=1\n[t.x]\na=2\n",
    ),
    "tick and add": ("a.md", "- [ ] a\n", "- [x] a\n", "- [ ] a\n- [ ] b\n", "- [x] a\n- [ ] b\n"),
    "first items": ("a.md", "# L\n", "# L\n\n- a\n", "# L\n\n- b\n", "# L\n\n- a\n- b\n"),
    "ruled sections": (
        "a.md",
        "## a\n",
        "## a\n\n---\n\n## b\n",
        "## a\n\n---\n\n## c\n",
        "## a\n\n---\n\n## b\n\n---\n\n## c\n",
    ),
    "headings in code": (
        "a.md",
        "## a\n",
        "## a\n## b\n```\n## x\n```\n",
        "## a\n## c\n```\n## x\n```\n",
        "## a\n## b\n```\n## x\n```\n## c\n```\n## x\n```\n",
    ),
    "title and blank rows": (
        "a.csv",
        "Tasks;\n\nwho;id\nx;1\n;\n;\n",
        "Tasks;\n\nwho;id\ny;1\n;\n;\n",
        "Tasks;\n\nwho;id\nx;1\nx;2\n;\n;\n",
        "Tasks;\n\nwho;id\ny;1\nx;2\n;\n;\n",
    ),
    "logged at one time": (
        "a.csv",
        "at,what\n",
        "at,what\n2027-01-01,a\n",
        "at,what\n2027-01-01,b\n",
        "at,what\n2027-01-01,a\n2027-01-01,b\n",
    ),
}

CLASHES = {
    "inserts that share a line": ("a.txt", "a\n", "a\nb\nx\n", "a\nc\nx\n", "line 2"),
    "insert beside an edit": ("a.txt", "a\nb\n", "a\nB\n", "a\nb\nc\n", "line 2"),
    "record replaced": ("a.txt", "A\nx\nB\nx\n", "C\nx\nB\nx\n", "A\ny\nB\nx\n", "line 1"),
    "one new key": ("a.json", "{}", '{"a": 1}', '{"a": 2}', "a"),
    "one new id": ("a.json", "[]", '[{"id":1,"a":1}]', '[{"id":1,"b":1}]', "[id=1]"),
    "edit and delete": ("a.yaml", "a: 1\nb: 1\n", "a: 1\n", "a: 1\nb: 2\n", "b"),
    "positions": ("a.json", '{"p":[1,2,3]}', '{"p":[0,2,3]}', '{"p":[1,2,4]}', "p"),
    "one heading id": ("a.md", "## T1\n", "## T1\n## T2: a\n", "## T2: b\n## T1\n", "T2"),
    "two claims": ("a.md", "## T1\n", "## T1\n- Owner: a\n", "## T1\n- Owner: b\n", "T1 > Owner"),
    "crossing moves": ("a.md", "- a\n- b\n- c\n", "- b\n- a\n- c\n", "- a\n- c\n- b\n", "order"),
    "two claims as paragraphs": ("a.md", "x\n", "x\n\nOwner: a\n", "x\n\nOwner: b\n", "Owner"),
    "new column": ("a.csv", "id,a\n1,x\n", "id,a,b\n1,x,y\n", "id,a\n1,x\n2,x\n", "line 1"),
}


@pytest.mark.parametrize("case", MERGES)
def test_independent_changes_merge(case):
    *arguments, expected = MERGES[case]
    assert merge(*arguments).text == expected


@pytest.mark.parametrize("case", CLASHES)
def test_dependent_changes_clash(case):
    *arguments, expected = CLASHES[case]
    result = merge(*arguments)
    assert result.text is None
    assert [clash.name for clash in result.clashes] == [expected]


def test_the_same_change_on_both_sides_is_a_clash():
    result = merge("a.json", '{"count": 5}', '{"count": 6}', '{"count": 6}')
    assert result.clashes == (Clash("count", '"count": 5', '"count": 6', '"count": 6', same=True),)


@pytest.mark.parametrize("text", ['"a": 7', '  "a": 7,\n', "7"])
def test_a_json_resolution_needs_no_exact_commas(text):
    texts = (json.dumps({"a": value, "b": 0}) for value in (5, 6, 6))
    result = merge("a.json", *texts, {"a": Resolution(text=text)})
    assert result.text == '{"a": 7, "b": 0}'
    assert len(result.clashes) == 1


@pytest.mark.parametrize("ending", ["\r\n", "\r"])
def test_a_resolution_takes_the_files_line_ending(ending):
    texts = (f"{value}{ending}z{ending}" for value in "abc")
    result = merge("a.txt", *texts, {"line 1": Resolution(text="x\ny")})
    assert result.text == ending.join(["x", "y", "z", ""])
    assert result.clashes[0].yours == "c" + ending


@pytest.mark.parametrize(
    ("file", "template", "text", "cause"),
    [
        ("a.json", '{"a": %d, "b": 0}', '"a": [', "valid JSON"),
        ("a.json", '{"a": %d, "b": 0}', '"b": 1', "'b' twice"),
        ("a.yaml", "a: %d\nb: 0\n", "b: 1", "'b' twice"),
        ("a.toml", "a = %d\nb = 0\n", "b = 1", "valid TOML"),
        ("a.csv", "id,n\na,%d\n", 'a,"1', "quote"),
    ],
)
def test_a_resolution_that_breaks_the_file_is_refused(file, template, text, cause):
    texts = [template % value for value in (1, 2, 3)]
    (clash,) = merge(file, *texts).clashes
    result = merge(file, *texts, {clash.name: Resolution(text=text)})
    assert (result.text, result.problem, result.clashes) == (None, "invalid", (clash,))
    assert cause in result.detail


@pytest.mark.parametrize("title", ["# Plan", "## Plan", "Plan\n====", "# Plan\n\n## Todo"])
def test_a_new_title_merges_with_an_item_far_below(title):
    base = "".join(f"- task {number}\n" for number in range(60))
    current = f"{title}\n\n{base}"
    assert merge("a.md", base, current, base + "- late\n").text == current + "- late\n"


def test_new_heading_levels_merge_with_a_new_item():
    form = "{0} A\n\n{0}# Version 1.2\n\n- x\n{1}\n{0}# B\n\n- y\n".format
    texts = form("#", ""), form("##", ""), form("#", "- z\n")
    assert merge("a.md", *texts).text == form("##", "- z\n")


@pytest.mark.parametrize(
    ("file", "base", "item", "titles"),
    [
        ("a.py", "import os\n", "\n\ndef {}():\n    pass\n", ("b", "c")),
        ("a.md", "- a\n", "- Do {}\n", ("- Do b", "- Do c")),
        ("a.yml", "- id: a\n", "- id: {}\n", ("[id=b]", "[id=c]")),
        ("a.csv", "id,n\n", "{},1\n", ("row b", "row c")),
        ("a.log", "a\n", "{} is done\n", ("b is done", "c is done")),
        (".gitignore", "a\n", "{}/\n", ("b/", "c/")),
    ],
)
def test_two_additions_at_one_place_are_both_named(file, base, item, titles):
    current, yours = (base + item.format(name) for name in "bc")
    assert merge(file, base, current, yours).both_added == (titles,)


def test_additions_at_different_places_are_not_named():
    assert merge("a.md", "- a\n", "- b\n- a\n", "- a\n- c\n").both_added == ()


def test_an_alias_to_a_deleted_anchor_is_refused():
    base = "a: &x 1\nb: 2\n"
    assert merge("a.yaml", base, "b: 2\n", base + "c: *x\n").text is None


@pytest.mark.parametrize("file", ["a.txt", "a.csv", "a.md", "a.jsonl"])
@pytest.mark.parametrize("dropped", [None, 5])
def test_settling_a_clash_reverts_nobodys_other_rows(file, dropped):
    def rows(first, second, without=None):
        states = (first if n <= 20 and first else second if n >= 20 else "" for n in range(1, 41))
        cells = [
            f"{n},{state if n <= 30 and state else 'dirty'}\n" for n, state in enumerate(states, 1)
        ]
        return "".join(row for n, row in enumerate(cells, 1) if n != without)

    texts = rows("", ""), rows("clean", "", dropped), rows("", "tidy")
    (clash,) = merge(file, *texts).clashes
    key = "" if file == "a.csv" else "20,"
    assert (clash.current.strip(), clash.yours.strip()) == (key + "clean", key + "tidy")
    settled = merge(file, *texts, {clash.name: Resolution("yours")}).text
    assert settled == rows("clean", "tidy", dropped).replace("20,clean", "20,tidy")


def test_a_clash_keeps_its_name_when_lines_are_added_above():
    for current in ("a\nb\nX\n", "new\na\nb\nX\n"):
        assert merge("a.txt", "a\nb\nc\n", current, "a\nb\nY\n").clashes[0].name == "line 3"


@pytest.mark.parametrize(
    ("depth", "problem"), [(190, None), (201, "too_deep"), (10**5, "too_deep")]
)
def test_nesting_is_limited(depth, problem):
    leaves = '{"x":0,"y":0}', '{"x":1,"y":0}', '{"x":0,"y":1}'
    result = merge("a.json", *('{"a":' * depth + leaf + "}" * depth for leaf in leaves))
    assert result.problem == problem
    assert problem or '{"x":1,"y":1}' in result.text


def test_deep_yaml_is_refused():
    deep = "z: " + "[" * 300 + "]" * 300
    texts = (f"a: {a}\nb: {b}\n{deep}" for a, b in ("00", "10", "01"))
    assert merge("a.yaml", *texts).problem == "too_deep"


def test_a_merge_past_its_budget_says_so():
    base = "x\n" * 2_000_000
    assert merge("a.txt", base, "a\n" + base, base + "b\n").problem == "too_costly"


def test_large_minified_json_merges(plans):
    def spell(first, last):
        tasks = [first, *map(plans.task, range(1, 12_000)), last]
        return json.dumps({"n": 10**40, "plan": {"tasks": tasks}}, separators=(",", ":"))

    a, b, c, d = map(plans.task, (-1, -2, -3, -4))
    assert merge("a.json", spell(a, b), spell(c, b), spell(a, d)).text == spell(c, d)


def test_settling_half_of_a_move_loses_no_line():
    texts = "a\nb\nc\nd\ne\n", "b\nc\nd\na\ne\n", "a\nb\nc\nD\ne\n"
    names = [clash.name for clash in merge("a.txt", *texts).clashes]
    assert merge("a.txt", *texts, dict.fromkeys(names, Resolution("yours"))).text == texts[2]


def test_a_long_array_merges_by_id_after_a_move():
    records = [{"id": number, "status": "todo"} for number in range(6000)]
    done = [*records[:5500], {"id": 5500, "status": "done"}, *records[5501:]]
    texts = (records, [records[-1], *records[:-1]], done)
    assert json.loads(merge("a.json", *map(json.dumps, texts)).text) == [records[-1], *done[:-1]]


@pytest.mark.parametrize("wrapped_first", [True, False])
def test_an_edit_of_a_statement_that_went_into_a_block_clashes_where_it_is_now(wrapped_first):
    body = "    x = a + 1\n    b = a * 2\n    return x + b\n"
    base = f"def f(a):\n{body}"
    wrapped = f"def f(a):\n    with lock:\n{indent(body, '    ')}"
    texts = base, *(wrapped, base.replace("* 2", "* 3"))[:: 1 if wrapped_first else -1]
    (clash,) = merge("a.py", *texts).clashes
    for take in ("yours", "current", "both"):
        assert merge("a.py", *texts, {clash.name: Resolution(take)}).text in (wrapped, None)
    both = {clash.name: Resolution(text="        b = a * 3")}
    assert merge("a.py", *texts, both).text == wrapped.replace("* 2", "* 3")
