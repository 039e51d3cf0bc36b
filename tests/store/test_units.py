"""Units are listed, read and replaced by their addresses."""

import json

import pytest

CART = """\
import math


class Cart:
    @property
    def total(self):
        return sum(self.prices)

    def size(self):
        return len(self.prices)


def size():
    return 0
"""
TOTAL = "    @property\n    def total(self):\n        return sum(self.prices)"
NEW_TOTAL = "    def total(self):\n        return 42"


def replace(gate, path, unit, text, version):
    edits = [{"unit": unit, "new_text": text}]
    return gate.call("edit_file", path=path, edits=edits, expected_version=version)


def test_a_unit_is_listed_read_and_replaced(gate):
    gate.write("a.py", CART)
    outline = gate.read("a.py", outline=True)
    assert outline.text.splitlines()[1:] == [
        "4-10 Cart",
        "5-7 Cart.total",
        "9-10 Cart.size",
        "13-14 size",
    ]
    read = gate.read("a.py", unit="total")
    assert (read["content"], read["unit"], read["lines"]) == (TOTAL, "Cart.total", [5, 7])
    result = replace(gate, "a.py", "Cart.total", "    def total(self): ...\n", read["version"])
    assert not replace(gate, "a.py", "Cart.total", NEW_TOTAL, result["version"]).error
    assert gate.text_of("a.py") == CART.replace(TOTAL, NEW_TOTAL)


def test_the_version_must_come_from_seeing_the_unit(local):
    local.write("a.py", CART)
    unseen = [
        local.read("a.py", outline=True),
        local.read("a.py", unit="Cart.size"),
        local.read("a.py", offset=5, limit=2),
        local.read("a.py", unit="Cart.total", max_chars=20),
        local.ok("search_files", pattern="total")["matches"][0],
    ]
    for each in unseen:
        refused = replace(local, "a.py", "Cart.total", NEW_TOTAL, each["version"])
        assert refused.error == "partial_read"
    assert local.call("resolve_conflict", draft=refused["draft"]).error == "conflict"
    assert replace(local, "a.py", "Cart.total", NEW_TOTAL, None).error == "invalid_arguments"
    for seen in ({}, {"unit": "Cart"}, {"offset": 5, "limit": 3}):
        version = local.read("a.py", **seen)["version"]
        assert not replace(local, "a.py", "Cart.total", TOTAL, version).error
    assert (
        local.write("a.py", "", local.read("a.py", unit="Cart")["version"]).error == "partial_read"
    )
    local.ok(
        "resolve_conflict", draft=refused["draft"], seen=local.read("a.py", unit="total")["version"]
    )
    assert NEW_TOTAL in local.text_of("a.py")


def test_only_a_change_to_the_unit_itself_is_a_conflict(gate):
    gate.write("a.py", CART)
    version = gate.read("a.py", unit="Cart.total")["version"]
    gate.edit("a.py", "import math", "import math\nimport os", agent="other")
    assert not replace(gate, "a.py", "Cart.total", NEW_TOTAL, version).error
    refused = replace(gate, "a.py", "Cart.total", NEW_TOTAL + "0", version)
    assert refused.error == "conflict" and refused["clashes"]
    assert gate.text_of("a.py") == CART.replace(TOTAL, NEW_TOTAL).replace("math", "math\nimport os")


@pytest.mark.parametrize(
    "sent", [NEW_TOTAL, NEW_TOTAL.lstrip(), "def total(self):\n    return 42\n"]
)
def test_a_unit_keeps_its_indentation_and_the_file_its_form(local, folder, sent):
    def saved(text):
        return ("\ufeff# é\n" + text).replace("\n", "\r\n").encode()

    (folder / "a.py").write_bytes(saved(CART))
    version = local.read("a.py", offset=6, limit=3)["version"]
    assert not replace(local, "a.py", "Cart.total", sent, version).error
    assert (folder / "a.py").read_bytes() == saved(CART.replace(TOTAL, NEW_TOTAL))


def test_a_wrong_address_leads_to_the_right_one(local):
    local.write("a.py", CART + "\n\ndef size():\n    return 1\n")
    assert "size#1, size#2" in local.call("read_file", path="a.py", unit="size").text
    assert local.read("a.py", unit="size#2")["content"].endswith("1")
    assert "nearest: Cart.total" in local.call("read_file", path="a.py", unit="Cart.totl").text
    local.write("a.txt", "plain\n")
    assert "no units" in local.call("read_file", path="a.txt", outline=True).text


@pytest.mark.parametrize(
    ("name", "text", "unit", "old", "new"),
    [
        (
            "p.md",
            "# P\n\n## Now\n\n- [ ] T1: a\n- [ ] T2: b\n\n## Later\n\nx\n",
            "T2",
            "- [ ] T2: b",
            "- [x] T2: b",
        ),
        (
            "p.md",
            "# P\n\n## Now\n\na\n\n## Later\n\nx\n",
            "Later",
            "## Later\n\nx",
            "## Later\n\ny",
        ),
        ("p.json", '{"a": {"b": 1, "c": 2}}', "a.b", '"b": 1', '"b": [3]'),
        ("p.json", '[{"id": "T1", "n": 1}, {"id": "T2", "n": 2}]', "[id=T2].n", '"n": 2', '"n": 5'),
        ("p.yaml", "a:\n  b: 1\n  c: 2\n", "a.c", "  c: 2", "  c: 3"),
        ("p.toml", "[a]\nb = 1\n\n[c]\nd = 2\n", "c.d", "d = 2", "d = 3"),
        ("p.csv", "id,n\nT1,1\nT2,2\n", "T2", "T2,2", "T2,3"),
    ],
)
def test_data_and_documents_have_addresses_too(local, name, text, unit, old, new):
    local.write(name, text)
    read = local.read(name, unit=unit)
    assert read["content"] == old
    assert read["unit"] in [each["unit"] for each in local.read(name, outline=True)["outline"]]
    assert not replace(local, name, unit, new, read["version"]).error
    assert local.text_of(name) == text.replace(old, new)


def test_an_empty_text_removes_a_unit(local):
    version = local.write("p.json", '{"a": 1, "b": 2}')["version"]
    assert not replace(local, "p.json", "b", "", version).error
    assert local.text_of("p.json") == '{"a": 1}'


def test_a_notebook_shows_its_source_and_only_names_its_outputs(local):
    def notebook(source):
        plot = {"output_type": "display_data", "data": {"image/png": "iVBOR" * 9000}}
        cells = [
            {"cell_type": "markdown", "id": "intro", "source": ["# Title"]},
            {"cell_type": "code", "id": "plot", "outputs": [plot], "source": source},
        ]
        return json.dumps({"cells": cells, "nbformat": 4}, indent=1, ensure_ascii=False) + "\n"

    local.write("n.ipynb", notebook(["a = 1\n", "plot(a)"]))
    outline = local.read("n.ipynb", outline=True)
    assert "a = 1\nplot(a)" in outline.text and "image/png" in outline.text
    assert len(outline.text + json.dumps(outline)) < 800
    assert local.read("n.ipynb", unit="cells[1]")["content"] == "a = 1\nplot(a)"
    assert not replace(local, "n.ipynb", "plot", 'b = "é"\n\nplot(b)', outline["version"]).error
    assert local.text_of("n.ipynb") == notebook(['b = "é"\n', "\n", "plot(b)"])


def test_a_long_outline_comes_in_pages(local):
    local.write("a.py", "".join(f"def f{n}():\n    pass\n" for n in range(100)))
    names, offset = [], None
    while offset != 0:
        page = local.read("a.py", outline=True, max_chars=1000, offset=offset)
        names += [each["unit"] for each in page["outline"]]
        offset = int(page.get("more", "0").split()[-1])
    assert names == [f"f{n}" for n in range(100)]


def test_a_rename_is_a_search_and_a_commit(gate):
    for name in "ab":
        gate.write(name, "old(old())\n")
    edits = [{"old_text": "old", "new_text": "new", "replace_all": True}]
    matches = gate.ok("search_files", pattern="old")["matches"]
    assert gate.write("a", "", matches[0]["version"]).error == "partial_read"
    changes = [
        {
            "action": "edit",
            "path": each["path"],
            "edits": edits,
            "expected_version": each["version"],
        }
        for each in matches
    ]
    gate.ok("commit_changes", changes=changes)
    assert gate.text_of("a") == gate.text_of("b") == "new(new())\n"


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("path", "text", "unit", "new", "expected"),
    [
        ("a.ts", "enum Hue { Red, Green }\n", "Red", "", "enum Hue { Green }\n"),
        ("a.ts", "enum Hue { Red, Green }\n", "Green", "Blue", "enum Hue { Red, Blue }\n"),
        ("a.py", 'A = {"é": 1, "b": 2}\n', "A.b", '"b": 5', 'A = {"é": 1, "b": 5}\n'),
        ("a.py", 'A = {\n  "a": 1,\n  "b": 2}\n', "A.b", "", 'A = {\n  "a": 1,\n  }\n'),
    ],
)
def test_code_that_shares_a_units_line_stays(local, path, text, unit, new, expected, ending):
    version = local.write(path, text.replace("\n", ending))["version"]
    assert replace(local, path, unit, new, version).error is None
    assert local.text_of(path) == expected.replace("\n", ending)
