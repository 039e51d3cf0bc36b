"""What MCP clients see."""

import json
import os
import re
import subprocess
import sys

import pytest
from harness import CASGATE
from mcp import Client, StdioServerParameters

CORE = ["read_file", "write_file_if_version", "list_versions"]


def size(tools):
    fields = ("name", "description", "inputSchema")
    return len(json.dumps([{k: tool[k] for k in fields} for tool in tools], separators=(",", ":")))


@pytest.mark.parametrize(("mode", "revision"), [("legacy", "2025-11-25"), ("auto", "2026-07-28")])
async def test_the_official_client_works_in_both_eras(folder, mode, revision):
    arguments = [*CASGATE[1:], "serve", str(folder)]
    parameters = StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ))
    async with Client(parameters, mode=mode) as client:
        assert client.protocol_version == revision
        assert [tool.name for tool in (await client.list_tools()).tools][:3] == CORE
        arguments = {"path": "a", "content": "one", "expected_version": "new"}
        first, second = [await client.call_tool("write_file_if_version", arguments) for _ in "12"]
        assert first.structured_content["number"] == 1 and second.is_error
        seen = await client.call_tool("read_file", {"path": "a"})
        assert seen.content[0].text.split("\n", 1)[1] == "one"


def test_the_tool_list_is_small_flat_and_truly_annotated(serve):
    full, core = serve(), serve("--tools", "core")
    tools = full.tools()
    assert len(tools) == 15 and size(tools) <= 12_000
    assert [tool["name"] for tool in core.tools()] == CORE and size(core.tools()) <= 3000
    assert not re.search(r'"(\$ref|anyOf|allOf|\$defs)"', json.dumps(tools))
    readers = {tool["name"] for tool in tools if tool["annotations"]["readOnlyHint"]}
    assert readers == {
        "read_file",
        "read_files",
        "list_versions",
        "list_files",
        "search_files",
        "wait_for_change",
    }
    assert "expected_version" in full.hello["instructions"]


def test_a_core_server_names_only_core_tools(serve):
    full, core = serve(), serve("--tools", "core")
    others = "|".join(tool["name"] for tool in full.tools()[3:])
    version = core.write("a", "1\n2\n3\n4\n")["version"]
    core.write("a", "one\n2\n3\n4\n", version)
    core.write("b", "x")
    full.ok("claim_files", paths=["b"], seconds=60)
    errors = [core.write("a", text, version) for text in ("1\n2\n3\nfour\n", "uno\n2\n3\n4\n") * 3]
    errors += [core.write("a", "x", v) for v in (7, core.read("a", head=1)["version"])]
    errors += [core.write("b", "y"), core.call("read_file", path="missing")]
    assert all(each.error for each in errors) and "merge=true" in errors[0].text
    assert not re.search(others, json.dumps([errors, core.tools(), core.hello["instructions"]]))


def test_a_read_only_server_offers_and_does_no_writing(serve, folder):
    server = serve("--read-only")
    assert all(tool["annotations"]["readOnlyHint"] for tool in server.tools())
    assert server.write("a", "x").error == "not_allowed" and not list(folder.iterdir())


def test_the_agent_is_the_argument_else_the_option_else_the_client(serve):
    plain, named = serve(name="some-client"), serve("--agent", "optioned")
    plain.write("a", "x"), named.write("b", "x"), named.write("c", "x", agent="argued")
    assert [each["agent"] for each in plain.versions()] == ["argued", "optioned", "some-client"]
    assert plain.write("d", "x", agent="outside").error == "invalid_arguments"


@pytest.mark.parametrize(
    ("tool", "arguments", "named"),
    [
        ("read_file", {"path": "a", "lines": 5}, "`lines`"),
        ("read_file", {}, "`path`"),
        ("read_file", {"path": "a", "limit": -1}, "`limit`"),
        ("read_file", {"path": "a", "head": 1, "tail": 1}, "`tail`"),
        ("write_file_if_version", {"path": "a", "expected_version": "new"}, "`content`"),
        (
            "write_file_if_version",
            {"path": "a", "content": None, "expected_version": 0},
            "`content`",
        ),
        ("edit_file", {"path": "a", "edits": [{"older": "a", "new_text": "b"}]}, "older"),
        ("write_file", {}, "write_file_if_version"),
    ],
)
def test_bad_arguments_are_named(local, tool, arguments, named):
    refused = local.call(tool, **arguments)
    assert refused.error == "invalid_arguments" and named in refused["message"]


def test_bytes_that_are_not_utf8_are_refused_and_never_stored(serve, folder):
    server = serve()
    assert server.hello
    arguments = {"path": "a", "content": "MARK", "expected_version": "new"}
    params = {"name": "write_file_if_version", "arguments": arguments}
    for number, bad in ((101, b"\x99"), (102, b"\\ud800")):
        message = json.dumps(
            {"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": params}
        )
        server.send_line(message.encode().replace(b"MARK", bad))
        assert "error" in server.reply(number)
    assert not list(folder.iterdir()) and not server.write("a", "fine").error


@pytest.mark.linux
def test_a_file_name_that_is_not_utf8_does_not_kill_the_server(serve, folder):
    odd = os.fsdecode(b"caf\xe9")
    (folder / odd).write_text("x")
    (folder / "link").symlink_to(odd)
    server = serve()
    assert server.call("read_file", path="link").error == "not_allowed"
    assert server.versions() == []


def test_input_and_output_may_be_plain_files(folder, tmp_path):
    (tmp_path / "in").write_text(
        json.dumps(
            {
                "jsonrpc": "2.0",
                "id": 1,
                "method": "initialize",
                "params": {
                    "protocolVersion": "2025-06-18",
                    "capabilities": {},
                    "clientInfo": {"name": "x", "version": "1"},
                },
            }
        )
        + "\n"
    )
    with open(tmp_path / "in") as given, open(tmp_path / "out", "w") as taken:
        subprocess.run([*CASGATE, "serve", folder], stdin=given, stdout=taken, check=True)
    assert json.loads((tmp_path / "out").read_text())["result"]["serverInfo"]["name"] == "casgate"


def test_the_server_ends_with_its_input_though_a_reply_is_unread(serve, folder):
    (folder / "huge").write_text("line of text\n" * 400_000)
    server = serve()
    server.start("read_file", path="huge", max_chars=10**7)
    server.process.stdout.read(1)
    server.process.stdin.close()
    try:
        server.process.wait(60)
    except subprocess.TimeoutExpired:
        server.process.kill()
        pytest.fail("It is still running.")
