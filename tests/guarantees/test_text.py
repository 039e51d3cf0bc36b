"""Promise 6: what nobody changed stays as it was."""

import base64
import codecs
import os
import unicodedata

import pytest
from harness import REPOSITORY


def rewrite(gate, name, change, **arguments):
    seen = gate.read(name, **arguments)
    result = gate.write(name, change(seen["content"]), seen["version"], **arguments)
    assert not result.error, result.text
    return result


def with_lf(text):
    return text.replace("\r\n", "\n").replace("\r", "\n")


@pytest.mark.parametrize("letter", "abcd")
@pytest.mark.parametrize("sent", [str, with_lf])
def test_changing_one_letter_keeps_every_ending(local, folder, letter, sent):
    (folder / "a").write_bytes(b"a\r\nb\nc\rd")
    rewrite(local, "a", lambda text: sent(text).replace(letter, "X"))
    assert (folder / "a").read_bytes() == b"a\r\nb\nc\rd".replace(letter.encode(), b"X")


@pytest.mark.parametrize(
    ("old", "sent", "newline", "expected"),
    [
        (b"a\r\nb\r\n", "a\nnew\nb\n", None, b"a\r\nnew\r\nb\r\n"),
        (b"a\rb\r", "a\nnew\nb\n", None, b"a\rnew\rb\r"),
        (b"a\r\nb\r\nc\nd\n", "a\n1\nb\nc\n2\nd\n", None, b"a\r\n1\r\nb\r\nc\n2\nd\n"),
        (b"a\r\nb\r\n", "a\nb\n", "lf", b"a\nb\n"),
        (b"a\nb", "a\nb", "crlf", b"a\r\nb"),
        (b"a\r\n", 'a\r\n"b\nc"\r\n', "exact", b'a\r\n"b\nc"\r\n'),
    ],
)
def test_new_lines_take_their_neighbours_ending_unless_told(
    local, folder, old, sent, newline, expected
):
    (folder / "a").write_bytes(old)
    local.put("a", sent, newline=newline)
    assert (folder / "a").read_bytes() == expected


@pytest.mark.parametrize(
    ("mark", "codec"),
    [
        (b"", "utf-8"),
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
    ],
)
def test_a_byte_order_mark_is_neither_added_nor_dropped(local, folder, mark, codec):
    (folder / "a").write_bytes(mark + "é one\r\n".encode(codec))
    assert local.text_of("a") == "é one\r\n"
    stale = rewrite(local, "a", lambda text: text + "two\n3\n4\n")["version"]
    local.edit("a", "one", "1")
    local.ok("append_file", path="a", content="5\n")
    assert local.write("a", "é one\ntwo\nthree\n4\n", stale, merge=True)["merged"]
    assert (folder / "a").read_bytes() == mark + "é 1\r\ntwo\r\nthree\r\n4\r\n5\r\n".encode(codec)
    assert local.read("a", offset=2, limit=1)["content"] == "two\r\n"


@pytest.mark.parametrize(("ending", "sent"), [("\r\n", "\n"), ("\n", "\r\n")])
def test_taking_both_of_two_new_files_keeps_the_endings_of_the_first(local, folder, ending, sent):
    (folder / "a").write_bytes(f"one{ending}".encode())
    refused, both = local.write("a", f"two{sent}"), [{"clash": "*", "take": "both"}]
    local.ok("resolve_conflict", draft=refused["draft"], resolutions=both)
    assert (folder / "a").read_bytes() == f"one{ending}two{ending}".encode()


def test_byte_0x99_never_becomes_a_replacement_character(local, folder):
    (folder / "a").write_bytes(b"brand\x99\n")
    version = local.versions("a")[0]["version"]
    for refused in (
        local.call("read_file", path="a"),
        local.edit("a", "brand", "x"),
        local.call("append_file", path="a", content="x"),
        local.write("a", "x", version),
    ):
        assert refused.error == "not_text" and "encoding" in refused["message"]
    rewrite(local, "a", lambda text: text.replace("brand™", "new™"), encoding="windows-1252")
    assert (folder / "a").read_bytes() == b"new\x99\n"
    seen = local.read("a", encoding="latin-1")
    assert local.write("a", "漢", seen["version"], encoding="cp1252").error == "not_text"


def test_an_unknown_encoding_is_named(gate):
    gate.write("a", "x")
    assert "klingon" in gate.call("read_file", path="a", encoding="klingon")["message"]


def test_any_bytes_pass_as_base64(gate):
    data = bytes(range(256)) * 200
    version = gate.write("a.bin", base64.b64encode(data).decode(), encoding="base64")["version"]
    page = gate.read("a.bin", encoding="base64")
    pieces = [page["content"]]
    while "cursor" in page:
        page = gate.read("a.bin", cursor=page["cursor"])
        pieces.append(page["content"])
    assert len(pieces) > 1 and base64.b64decode("".join(pieces)) == data
    assert page["version"] == version
    assert gate.write("b", "not base64!", encoding="base64").error == "invalid_arguments"


def test_an_image_comes_as_an_image_block(serve, folder):
    data = (REPOSITORY / "docs" / "ui.png").read_bytes()
    (folder / "a.png").write_bytes(data)
    block = serve().read("a.png").blocks[1]
    assert (block["mimeType"], base64.b64decode(block["data"])) == ("image/png", data)


@pytest.mark.linux
def test_a_script_keeps_its_mode_owner_and_attributes(local, folder):
    script = folder / "run.sh"
    script.write_text("echo 1\n")
    script.chmod(0o755)
    if os.geteuid() == 0:
        os.chown(script, 1234, 1234)
    try:
        os.setxattr(script, "user.colour", b"red")
    except (AttributeError, OSError):
        attributes = None
    else:
        attributes = os.listxattr(script)
    before = script.stat()
    rewrite(local, "run.sh", lambda _: "echo 2\n")
    edit = {"action": "edit", "path": "moved.sh", "edits": [{"old_text": "2", "new_text": "3"}]}
    local.ok(
        "commit_changes",
        changes=[{"action": "move", "source": "run.sh", "destination": "moved.sh"}, edit],
    )
    after = (folder / "moved.sh").stat()
    assert (after.st_mode, after.st_uid, after.st_gid) == (
        before.st_mode,
        before.st_uid,
        before.st_gid,
    )
    assert attributes is None or os.listxattr(folder / "moved.sh") == attributes


@pytest.mark.posix
def test_a_write_through_a_link_keeps_it_and_shares_the_version(local, folder):
    (folder / "AGENTS.md").write_text("one")
    (folder / "CLAUDE.md").symlink_to("AGENTS.md")
    version = local.read("AGENTS.md")["version"]
    assert local.read("CLAUDE.md")["version"] == version
    assert not local.write("CLAUDE.md", "two", version).error
    assert (folder / "CLAUDE.md").is_symlink() and (folder / "AGENTS.md").read_text() == "two"
    assert local.write("AGENTS.md", "three", version).error == "conflict"


@pytest.mark.parametrize("content", ["null", "[1]", '{"a":1}', "true", "5", "", "\0", " \n"])
def test_content_that_looks_like_json_is_stored_as_is(gate, content):
    gate.write("a.json", content)
    assert gate.text_of("a.json") == content


def test_content_parsed_into_an_object_goes_only_to_a_json_file(gate):
    gate.write("a.json", {"é": [1]})
    assert gate.text_of("a.json") == '{\n  "é": [\n    1\n  ]\n}\n'
    assert gate.write("a.txt", {"a": 1}).error == "invalid_arguments"


@pytest.mark.parametrize(("stored", "sent"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_composed_and_decomposed_accents_match_each_other(gate, stored, sent):
    name, other = (unicodedata.normalize(form, "café/menú") for form in (stored, sent))
    gate.write(name, name + "\n")
    assert not gate.edit(other, other, other + "!").error
    assert gate.text_of(other) == name + "!\n"
    assert gate.write(other, "again").error == "conflict"
