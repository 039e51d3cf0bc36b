"""A write that looks like an accident is held, and one small call lands it."""

from base64 import b64encode

import pytest
from changes import commit, edit, write

CODE = "".join(f"def f{n}(x):\n    return x + {n}\n\n\n" for n in range(40))
SHORT = CODE[: CODE.index("def f14")].replace("x + 1\n", "x - 1\n") + "# ... rest unchanged ...\n"
TASKS = '{\n  "title": "a",\n  "size": 1,\n  "done": false\n}\n'


def settle(gate, refused, **how):
    resolutions = [{"clash": each["clash"]} | how for each in refused["clashes"]]
    return gate.call("resolve_conflict", draft=refused["draft"], resolutions=resolutions)


@pytest.mark.parametrize(
    ("take", "expected"), [("yours", SHORT), ("current", CODE.replace("x + 1\n", "x - 1\n"))]
)
def test_a_placeholder_lands_as_sent_or_without_its_part(gate, take, expected):
    held = gate.write("a.py", SHORT, gate.write("a.py", CODE)["version"])
    assert held.error == "suspect_write" and "Line 57" in held.text and len(held.text) < 2200
    assert gate.call("resolve_conflict", draft=held["draft"]).error == "suspect_write"
    assert gate.text_of("a.py") == CODE
    assert settle(gate, held, take=take)["partial"] and gate.text_of("a.py") == expected


def test_a_stale_write_is_held_too_and_then_merged(local):
    version = local.write("a.py", CODE)["version"]
    local.edit("a.py", "x + 30", "x * 30", agent="other")
    refused = local.write("a.py", SHORT, version, merge=True)
    assert (
        refused.error == "conflict" and "placeholder" in refused.text and "x * 30" in refused.text
    )
    assert not settle(local, refused, take="current").error
    assert local.text_of("a.py") == CODE.replace("x + 1\n", "x - 1\n").replace("+ 30", "* 30")


def test_broken_data_is_held_and_can_be_mended_in_place(local, folder):
    (folder / "t.json").write_bytes(b"\xef\xbb\xbf" + TASKS.replace("\n", "\r\n").encode())
    edits = [{"old_text": '"a"', "new_text": '"b"'}, {"old_text": "false", "new_text": "true,"}]
    held = local.call("edit_file", path="t.json", edits=edits)
    assert held.error == "suspect_write" and "valid JSON" in held.text
    assert [each["yours"] for each in held["clashes"]] == ['  "done": true,\r\n']
    assert settle(local, held, text='  "done": tru').error == "invalid_arguments"
    assert not settle(local, held, text='  "done": true').error
    mended = TASKS.replace('"a"', '"b"').replace("false", "true").replace("\n", "\r\n")
    assert (folder / "t.json").read_bytes() == b"\xef\xbb\xbf" + mended.encode()


def test_only_the_end_of_a_commit_has_to_be_valid(local):
    local.write("t.json", TASKS)
    steps = edit("t.json", "false", "true,"), edit("t.json", "true,", 'true,\n  "by": "me"')
    assert not commit(local, *steps).error
    held = commit(local, write("new", "x"), edit("t.json", '"me"', "me"))
    assert held.error == "suspect_write" and local.call("read_file", path="new").error
    local.ok("resolve_conflict", draft=held["draft"], take="current")
    assert local.text_of("new") == "x" and '"me"' in local.text_of("t.json")


def test_an_append_that_breaks_json_lines_is_held(local):
    local.ok("append_file", path="log.jsonl", content='{"a": 1}\n')
    local.ok("append_file", path="log.jsonl", content='{"a": 2}\n')
    assert local.call("append_file", path="log.jsonl", content='{"a": 3\n').error == "suspect_write"


def test_source_that_stops_parsing_lands_with_its_line(local):
    assert "syntax_error_line" not in local.write("a.py", CODE)
    result = local.edit("a.py", "x + 2\n", "x +* 2\n")
    assert result["syntax_error_line"] == 10 and "line 10" in result.text
    assert "syntax_error_line" not in local.edit("a.py", "x + 3\n", "x - 3\n")


@pytest.mark.parametrize("encoding", [None, "windows-1252"])
def test_text_over_a_document_is_held(local, folder, encoding):
    document = b"PK\x03\x04\x14\0\x08\xe9word/document.xml" * 20
    (folder / "a.docx").write_bytes(document)
    assert "1252" not in local.call("read_file", path="a.docx").text
    version = local.read("a.docx", encoding="base64")["version"]
    held = local.write("a.docx", "Dear all", version, encoding=encoding)
    assert held.error == "suspect_write" and (folder / "a.docx").read_bytes() == document
    assert not settle(local, held, take="yours").error and local.text_of("a.docx") == "Dear all"


@pytest.mark.parametrize("size", [20, 5000])
@pytest.mark.parametrize(
    ("tool", "change"),
    [("append_file", {"content": "Dear"}), ("edit_file", {"old_text": "end", "new_text": "Dear"})],
)
def test_text_inside_a_document_is_held(local, folder, tool, change, size):
    document = b"PK\x03\x04\x14\0\x08\xe9word/document.xml" * size + b" end"
    (folder / "a.docx").write_bytes(document)
    held = local.call(tool, path="a.docx", encoding="windows-1252", **change)
    assert held.error == "suspect_write" and "document.xml" not in held.text
    assert (folder / "a.docx").read_bytes() == document
    assert not settle(local, held, take="yours").error
    assert (folder / "a.docx").read_bytes().endswith(b"Dear")


def test_base64_is_never_held_and_a_secret_is_held_without_a_draft(local):
    old, new = "A=1\nB=hunter2\nC=3\n", "A=2\n# ... rest unchanged\n"
    version = local.write(".env", old)["version"]
    held = local.write(".env", new, version)
    assert held.error == "suspect_write" and not held["draft"] and "hunter2" not in str(held)
    assert "base64" in held.text
    assert not local.write(
        ".env", b64encode(new.encode()).decode(), version, encoding="base64"
    ).error
