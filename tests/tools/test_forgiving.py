"""What can mean only one thing is accepted, and a slip never costs the text."""

import struct
import zlib

import pytest

from casgate.tools.arguments import parse
from casgate.tools.toolbox import Toolbox
from casgate.tools.waiting import WaitForChange

LINES = "".join(f"line {n}\n" for n in range(12))
SCHEMAS = {each["name"]: each["inputSchema"] for each in Toolbox().definitions}


def filled(schema, given, empty):
    """Give every optional argument a value, as a strict mode does."""
    if schema["type"] == "array":
        return [filled(schema["items"], each, empty) for each in given]
    if schema["type"] != "object":
        return given
    blanks = {"string": "", "integer": 0, "number": 0, "boolean": False, "array": []}
    return {
        name: filled(each, given[name], empty) if name in given else empty and blanks[each["type"]]
        for name, each in schema["properties"].items()
    }


@pytest.mark.parametrize("empty", [True, None])
def test_every_tool_works_with_all_its_arguments_filled_in(local, empty):
    def call(tool, **given):
        return local.call(tool, **filled(SCHEMAS[tool], given, empty))

    def ok(tool, **given):
        return local.ok(tool, **filled(SCHEMAS[tool], given, empty))

    first = ok("write_file_if_version", path="a", content="1\n", expected_version="new")
    ok("edit_file", path="a", edits=[{"old_text": "1", "new_text": "2"}])
    refused = call(
        "write_file_if_version", path="a", content="3\n", expected_version=first["version"]
    )
    choice = {"clash": refused["clashes"][0]["clash"], "take": "yours"}
    ok("resolve_conflict", draft=refused["draft"], resolutions=[choice])
    ok("revert_changes", commit=ok("append_file", path="a", content="4\n")["commit"])
    changes = [
        {"action": "mkdir", "path": "d"},
        {"action": "move", "source": "a", "destination": "b"},
        {"action": "write", "path": "empty", "content": "", "expected_version": "new"},
    ]
    ok("commit_changes", changes=changes)
    ok("move_file", source="b", destination="c")
    assert ok("read_file", path="c")["content"] == "3\n"
    assert ok("read_files", paths=["empty"])["files"][0]["content"] == ""
    assert ok("list_files")["entries"] and ok("list_versions")["versions"]
    assert ok("search_files", pattern="3")["matches"]
    ok("delete_file", path="d")
    ok("claim_files", paths=["c"], seconds=1)
    assert not ok("wait_for_change", path="c", timeout=0)["changed"]


def test_zero_keeps_the_meaning_that_it_has(local):
    assert not local.write("a", "x", 0).error
    assert local.call("append_file", path="a", content="y", expected_version=0).error == "conflict"
    wait = parse(WaitForChange, {"path": "a", "timeout": 0, "since": 0})
    assert (wait.timeout, wait.since) == (0, "0")


@pytest.mark.parametrize(
    "arguments",
    [
        {"file_path": "a", "old_string": "one", "new_string": "two", "replace_all": False},
        {"path": "a", "edits": [{"oldText": "one", "newText": "two"}], "dryRun": False},
        {"path": "a", "edits": {"old_text": "one", "new_text": "two"}},
        {"path": "a", "edits": [], "old_text": "one", "new_text": "two"},
    ],
)
def test_the_names_that_other_tools_taught_are_accepted(local, arguments):
    local.write("a", "one")
    local.ok("edit_file", **arguments)
    assert local.ok("read_file", file_path="a")["content"] == "two"
    assert not any(name in str(SCHEMAS) for name in ("file_path", "oldText", "recomputed"))


def test_two_names_with_different_values_are_refused(local):
    assert local.call("read_file", path="a", file_path="b").error == "invalid_arguments"


@pytest.mark.parametrize("slip", ["missing", "invalid", "partial"])
def test_a_draft_without_a_good_version_lands_with_one_read_and_one_call(gate, slip):
    gate.write("a", LINES)
    version = {"missing": None, "invalid": "v1", "partial": gate.read("a", head=1)["version"]}[slip]
    mine = LINES.replace("line 1\n", "mine\n")
    refused = gate.write("a", mine, version)
    assert refused["draft"] in refused.text and "`seen`" in refused.text
    partial = gate.read("a", head=2)["version"]
    assert gate.call("resolve_conflict", draft=refused["draft"], seen=partial).error == "conflict"
    gate.ok("append_file", path="a", content="theirs\n", agent="other")
    gate.ok("resolve_conflict", draft=refused["draft"], seen=gate.read("a")["version"])
    assert gate.text_of("a") == mine + "theirs\n"


@pytest.mark.parametrize("then", ["lands", "resends"])
@pytest.mark.parametrize("slip", ["missing", "invalid", "of an edit", "of a search"])
def test_a_late_read_does_not_let_a_text_wipe_what_it_never_saw(connect, folder, slip, then):
    ann, bob = connect([folder]), connect([folder])
    ann.write("a", LINES, agent="ann")
    bob.ok("append_file", path="a", content="theirs\n", agent="bob")
    version = {"missing": None, "invalid": "v2-abcdefgh"}.get(slip)
    mine = LINES.replace("line 1\n", "mine\n")
    if slip == "of an edit":
        version = ann.edit("a", "line 5", "five", agent="ann")["version"]
        mine = mine.replace("line 5", "five")
    elif slip == "of a search":
        version = ann.ok("search_files", pattern="line 5")["matches"][0]["version"]
    refused = ann.write("a", mine, version, agent="ann")
    seen = ann.read("a")["version"]
    if then == "resends":
        refused, seen = ann.write("a", mine, seen, agent="ann"), []
        assert refused.error == "stale_content"
    result = ann.call("resolve_conflict", draft=refused["draft"], seen=seen, agent="ann")
    if slip == "of an edit":  # Its own edit is later than the base, so both sides have it.
        assert [each["same"] for each in result["clashes"]] == [True]
        ann.ok("resolve_conflict", draft=refused["draft"], seen=seen, take="yours", agent="ann")
    assert ann.text_of("a") == mine + "theirs\n"


def test_a_server_that_remembers_nothing_goes_by_the_number_in_a_wrong_version(connect, folder):
    one, other = connect([folder]), connect([folder])
    one.write("a", LINES)
    one.ok("append_file", path="a", content="theirs\n", agent="bob")
    signature = {"idempotency_key": "0123456789abcdef0123"}
    draft = other.write("a", "mine\n" + LINES, "v1", **signature)["draft"]
    other.ok("resolve_conflict", draft=draft, seen=other.read("a")["version"])
    assert other.text_of("a") == "mine\n" + LINES + "theirs\n"
    assert other.write("a", "mine\n" + LINES, "v1", **signature)["replayed"]


@pytest.mark.parametrize("tool", ["write_file_if_version", "append_file"])
@pytest.mark.parametrize("name", ["notes/", "old/", "."])
def test_a_text_sent_to_a_folder_lands_once_it_has_a_name(gate, tool, name):
    gate.write("old/a", "x")
    refused = gate.call(tool, path=name, content="text")
    draft = refused["draft"]
    assert f"draft {draft}" in refused.text and "`path`" in refused.text
    assert draft in gate.ok("list_versions").text
    assert gate.call("resolve_conflict", draft=draft)["draft"] == draft
    assert gate.call("resolve_conflict", draft=draft, path="other/").error == "invalid_arguments"
    assert gate.call("resolve_conflict", draft=draft, path="../b").error == "not_allowed"
    gate.ok("resolve_conflict", draft=draft, path="notes/b")
    assert gate.text_of("notes/b") == "text"


def test_a_draft_neither_overwrites_a_file_that_it_is_given_nor_leaves_its_own(local):
    local.write("a", "kept")
    unnamed, named = (local.write(path, "text")["draft"] for path in ("notes/", "a"))
    assert local.call("resolve_conflict", draft=unnamed, path="a").error == "conflict"
    assert local.call("resolve_conflict", draft=named, path="b").error == "invalid_arguments"
    assert local.text_of("a") == "kept"


def test_other_tools_ways_to_find_and_read_are_accepted(local):
    local.ok("commit_changes", changes=[{"action": "create", "path": "d/a.py", "content": LINES}])
    assert local.read("d/a.py", start_line=2, end_line=3)["content"] == "line 1\nline 2\n"
    assert local.ok("search_files", query="line 3", include="*.py")["matches"]
    assert len(local.ok("list_files", pattern="*.py", recursive=True)["entries"]) == 1
    assert [each["path"] for each in local.ok("list_files", recursive=False)["entries"]] == ["d"]
    assert local.ok("claim_files", path="b", seconds=1)["paths"] == ["b"]


@pytest.mark.parametrize(("take", "expected"), [("mine", "second\n"), ("theirs", "first\n")])
def test_a_file_that_exists_already_is_shown_once(local, take, expected):
    local.write("a", "first\n")
    refused = local.write("a", "second\n")
    assert refused.text.count("first") == 1
    local.ok("resolve_conflict", draft=refused["draft"], take=take)
    assert local.text_of("a") == expected


def test_slips_do_not_make_a_file_hot(gate):
    version = gate.write("a", "1")["version"]
    for _ in range(3):
        gate.write("a", "x", "made up")
    gate.edit("a", "1", "2")
    assert "Many are writing" not in gate.write("a", "3", version).text


def test_a_recovery_that_finds_nothing_says_so(local):
    local.write("a", "1")
    assert "No overwritten work" in local.ok("revert_changes", recover=True).text


def test_a_forgotten_version_creates_a_file_and_keeps_an_edit(local):
    local.ok("write_file_if_version", path="a", content="x x")
    refused = local.call("edit_file", path="a", old_text="x", new_text="y", replace_all=True)
    assert refused.error == "invalid_arguments" and "`expected_version` is missing" in refused.text
    local.ok("resolve_conflict", draft=refused["draft"], seen=local.read("a")["version"])
    assert local.text_of("a") == "y y"
    assert "expected_version" in SCHEMAS["write_file_if_version"]["required"]


def test_a_path_that_ends_in_a_slash_never_becomes_a_file(gate):
    gate.write("memo.md", "x")
    assert (
        gate.ok("move_file", source="memo.md", destination="archive/")["path"] == "archive/memo.md"
    )
    assert gate.ok("move_file", source="archive", destination="old/")["path"] == "old"
    assert gate.write("notes/", "x").error == "invalid_arguments"
    assert gate.call("append_file", path="notes/", content="x").error == "invalid_arguments"
    assert [each["path"] for each in gate.ok("list_files")["entries"]] == ["old", "old/memo.md"]


def test_a_glob_in_place_of_a_path_is_sent_to_list_files(local):
    local.write("a.py", "x")
    assert "list_files and `glob`" in local.ok("read_files", paths=["*.py"]).text
    assert "glob" not in local.ok("read_files", paths=["[id].py"]).text


def test_a_file_uri_is_its_path(local, folder):
    assert local.write((folder / "a b#1.txt").as_uri(), "x")["path"] == "a b#1.txt"
    assert local.write((folder.parent / "beyond").as_uri(), "x").error == "not_allowed"
    assert local.write("file://notes/a.txt", "x").error == "invalid_arguments"
    assert [each.name for each in folder.iterdir()] == ["a b#1.txt"]


@pytest.mark.parametrize("name", ["src/utlis.py", "scr/utils.py", "src/utils.js", "utils.py"])
def test_a_missing_path_names_its_look_alike(gate, name):
    gate.write("src/utils.py", "x")
    assert "Did you mean src/utils.py?" in gate.call("read_file", path=name).text
    assert gate.edit(name, "x", "y")["look_alike"] == "src/utils.py"
    assert "look_alike" not in gate.call("read_file", path="other.md")


def test_no_look_alike_is_out_of_reach(connect, folder):
    (folder / "hidden.txt").write_bytes(b"x")
    assert (
        "hidden"
        not in connect([folder], excludes=["hidden.*"]).call("read_file", path="hiden.txt").text
    )


def test_a_glob_that_matches_nothing_says_why(local):
    local.write("app/[lang]/page.tsx", "word")
    hint = local.ok("list_files", glob="app/[lang]/**")["hint"]
    assert hint in local.ok("search_files", pattern="word", glob="app/[lang]/**").text
    assert local.ok("search_files", pattern="word", glob=hint.split()[-1])["matches"]
    assert "hint" not in local.ok("search_files", pattern="absent", glob="app/**")


def test_one_missing_folder_among_several_is_a_notice(connect, folder):
    tools = connect([folder.parent / "gone", folder])
    assert "gone" in tools.write("a", "x")["notice"] and (folder / "a").exists()


def test_an_agent_is_told_which_holder_to_pass(gate):
    holder = gate.ok("claim_files", paths=["a"], seconds=60, agent="ann")["holder"]
    for result in (
        gate.write("a", "x", agent="ann"),
        gate.call("claim_files", paths=["a"], seconds=60, agent="ann"),
        gate.call("claim_files", paths=["a"], seconds=0, agent="ann"),
    ):
        assert f"pass {holder} as `agent`" in result.text
    assert "as `agent`" not in gate.write("a", "x", agent="bob").text


def png(width, height, rows=None):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    pixels = zlib.compress(bytes((1 + width) * (rows or height)))
    header = chunk(b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT" + pixels) + chunk(b"IEND")


def jpeg(width):
    frame = b"\xff\xc0" + struct.pack(">HBHHB3B", 11, 8, 1, width, 1, 1, 17, 0)
    return b"\xff\xd8" + frame + b"\xff\xda\0\x08\1\1\0\0\x3f\0\x7f\xff\xd9"


def gif(width):
    return b"GIF89a" + struct.pack("<HH3x", width, 1) + b",\0\0\0\0\1\0\1\0\0\2\2D\1\0;"


def webp(width):
    return b"RIFF\x12\0\0\0WEBPVP8L\5\0\0\0\x2f" + struct.pack("<I", width - 1) + b"\0"


@pytest.mark.parametrize("make", [lambda width: png(width, 2), jpeg, gif, webp])
def test_only_a_sound_picture_of_a_fit_size_is_an_image(local, folder, make):
    def read(data):
        (folder / "a").write_bytes(data)
        return local.call("read_file", path="a")

    assert read(make(8000))["mime_type"].startswith("image/")
    assert read(make(8001)).error == "too_large"
    assert "damaged" in read(make(8000)[:-2]).text
    assert "damaged" in read(png(8, 8, rows=4)).text
