"""Calls that stdio answers without the SDK get the very replies that the SDK would give."""

import asyncio
import json
import shutil
import sqlite3
from contextlib import asynccontextmanager, closing

import anyio
import pytest
from mcp import types
from mcp.shared.message import SessionMessage
from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS, LATEST_MODERN_VERSION

from casgate.server.app import build_server
from casgate.server.direct import Direct
from casgate.server.hooks.endpoint import Endpoint
from casgate.server.naming import Namer
from casgate.server.scheduler import Scheduler
from casgate.store.workspace import Workspace
from casgate.tools import writing
from casgate.tools.toolbox import Toolbox

PNG = b"\x89PNG\r\n\x1a\n" + bytes(40)
NEWS = "Since you saw it: seen changed by outside."


class Link:
    """Passes lines as stdio does, and counts those that the SDK never saw."""

    def __init__(self, direct, to_sdk, from_sdk):
        self.direct, self.to_sdk, self.from_sdk = direct, to_sdk, from_sdk
        self.meta, self.sent, self.answered = {}, 0, 0

    def line(self, method, params):
        self.sent += 1
        if self.meta:
            params = params | {"_meta": self.meta | params.get("_meta", {})}
        message = {"jsonrpc": "2.0", "id": self.sent, "method": method, "params": params}
        return bytearray(json.dumps(message).encode())

    async def ask(self, method, params):
        line = self.line(method, params)
        if self.direct and (run := self.direct.take(line)):
            self.answered += 1
            replies = []
            await asyncio.to_thread(run, replies.append)
            return json.loads(*replies)
        await self.to_sdk.send(SessionMessage(types.jsonrpc_message_adapter.validate_json(line)))
        message = (await self.from_sdk.receive()).message
        return json.loads(message.model_dump_json(by_alias=True, exclude_unset=True))

    async def call(self, name, **arguments):
        return await self.ask("tools/call", {"name": name, "arguments": arguments})


@asynccontextmanager
async def served(tmp_path, version=HANDSHAKE_PROTOCOL_VERSIONS[-1], client="test", direct=True):
    folder, store = tmp_path / "files", tmp_path / "store" / "v.db"
    for each in (folder, store.parent):
        shutil.rmtree(each, ignore_errors=True)
    folder.mkdir()
    (folder / "a.png").write_bytes(PNG)
    Workspace.open([str(folder)], str(store)).close()
    with closing(sqlite3.connect(store)) as database, database:
        database.execute("UPDATE meta SET value = ? WHERE key = 'secret'", ["00" * 32])
    with closing(Workspace.open([str(folder)], str(store))) as workspace:
        scheduler, hooks = Scheduler(Toolbox(), 1), Endpoint(workspace, Namer("ann"))
        shortcut = Direct(scheduler, hooks) if direct else None
        server = build_server(workspace, scheduler, hooks, direct=shortcut)
        to_sdk, incoming = anyio.create_memory_object_stream(9)
        outgoing, from_sdk = anyio.create_memory_object_stream(9)
        options = server.create_initialization_options()
        running = asyncio.create_task(server.run(incoming, outgoing, options))
        link, info = Link(shortcut, to_sdk, from_sdk), {"name": client, "version": "1"}
        if version == LATEST_MODERN_VERSION:
            link.meta = {
                types.PROTOCOL_VERSION_META_KEY: version,
                types.CLIENT_INFO_META_KEY: info,
                types.CLIENT_CAPABILITIES_META_KEY: {},
            }
        else:
            hello = {"protocolVersion": version, "capabilities": {}, "clientInfo": info}
            await link.ask("initialize", hello)
        with from_sdk:
            with to_sdk:
                yield link
            await running


async def conversation(link):
    read = {"name": "read_file", "arguments": {"path": "a.md"}}
    return [
        await link.call("read_file", path="a.md"),
        await link.call("write_file_if_version", path="a.md", content="é 計\r\n", version="new"),
        await link.call("read_file", path="a.md"),
        await link.call("append_file", path="a.md", content="two\n"),
        await link.call("edit_file", path="a.md", edits=[{"old_text": "two", "new_text": "2"}]),
        await link.call("read_file", path="a.png"),
        await link.call("read_file", path="missing.md"),
        await link.call("read_file", colour="red"),
        await link.call("read_files", paths=["a.md"]),
        await link.call("hook", casgate="claude-code"),
        await link.ask("tools/call", read | {"_meta": {"progressToken": 7, "threadId": "t"}}),
        await link.ask("tools/call", read | {"_meta": {"progressToken": [7]}}),
        await link.ask("tools/call", read),
        await link.ask("tools/call", read | {"_meta": {types.PROTOCOL_VERSION_META_KEY: "1999"}}),
        await link.ask("tools/call", read),
        await link.ask("tools/call", read | {"arguments": ["a.md"]}),
        await link.ask("tools/call", read),
        await link.ask("tools/call", read | {"name": ["read_file"]}),
        await link.call("no_such_tool"),
    ]


@pytest.mark.parametrize("client", ["test", "claude-code"])
@pytest.mark.parametrize("version", [*HANDSHAKE_PROTOCOL_VERSIONS, LATEST_MODERN_VERSION])
async def test_replies_equal_the_sdks(tmp_path, version, client):
    async with served(tmp_path, version, client, direct=False) as link:
        expected = await conversation(link)
    async with served(tmp_path, version, client) as link:
        assert await conversation(link) == expected
        assert link.answered == 10


async def test_no_call_overtakes_one_that_is_on_its_way_to_the_sdk(tmp_path):
    read = {"name": "read_file", "arguments": {"path": "a.png"}}
    async with served(tmp_path) as link:
        await link.ask("tools/call", read)
        await link.ask("tools/call", read)
        assert link.answered == 1
        assert not link.direct.take(link.line("tools/call", read | {"name": "claim_files"}))
        assert not link.direct.take(link.line("tools/call", read))


async def news_for(link, tmp_path):
    """Make a notice due, and return the arguments of a call that would get it."""
    await link.call("append_file", path="seen", content="one\n")
    await link.call("read_file", path="seen")
    (tmp_path / "files" / "seen").write_text("one\ntwo\n")
    return {"path": "own", "content": "x\n"}


@pytest.mark.parametrize("direct", [False, True])
async def test_a_reply_that_cannot_be_encoded_teaches_nothing(tmp_path, monkeypatch, direct):
    async with served(tmp_path, direct=direct) as link:
        arguments = await news_for(link, tmp_path)
        with monkeypatch.context() as patch:
            patch.setattr(writing, "_text", lambda *_: "\ud800")
            failed = await link.call("append_file", **arguments)
        assert failed["error"] == {"code": types.INTERNAL_ERROR, "message": "Internal server error"}
        told, again = [await link.call("append_file", **arguments) for _ in "12"]
        assert told["result"]["structuredContent"]["notices"] == [NEWS]
        assert "notices" not in again["result"]["structuredContent"]


async def test_a_cancelled_read_is_not_answered_and_teaches_nothing(tmp_path):
    async with served(tmp_path) as link:
        arguments, replies = await news_for(link, tmp_path), []
        read = {"name": "read_file", "arguments": {"path": "seen"}}
        run = link.direct.take(link.line("tools/call", read))
        cancel = {"method": "notifications/cancelled", "params": {"requestId": str(link.sent)}}
        link.direct.take(json.dumps(cancel).encode())
        run(replies.append)
        told = await link.call("append_file", **arguments)
        assert told["result"]["structuredContent"]["notices"] == [NEWS] and not replies


async def test_a_cancelled_hook_teaches_nothing(tmp_path):
    file, replies = tmp_path / "files" / "seen", []
    event = {"casgate": "claude-code", "session_id": "s", "cwd": str(file.parent)}
    read = event | {"hook_event_name": "PostToolUse", "tool_name": "Read"}
    read["tool_response"] = {"file": {"filePath": str(file), "content": "one", "startLine": 1}}
    batch = event | {"hook_event_name": "PostToolBatch"}
    async with served(tmp_path) as link:
        file.write_text("one\n")
        await link.ask("tools/call", {"name": "hook", "arguments": read})
        file.write_text("one\ntwo\n")
        run = link.direct.take(link.line("tools/call", {"name": "hook", "arguments": batch}))
        cancel = {"method": "notifications/cancelled", "params": {"requestId": link.sent}}
        link.direct.take(json.dumps(cancel).encode())
        run(replies.append)
        told, again = [str(await link.call("hook", **batch)) for _ in "12"]
        assert NEWS in told and NEWS not in again and not replies


def test_a_slow_call_holds_up_nothing_and_can_be_cancelled(serve, local, folder):
    server = serve()
    for name in ("in/a", "b"):
        server.put(name, "old\n")
    with local.workspace.backend.exclusive([local.workspace.resolve("in/a")]):
        slow = server.start("append_file", path="in/a", content="cancelled\n")
        assert server.text_of("b") == "old\n"
        server.notify("notifications/cancelled", {"requestId": slow})
        assert server.reply(server.request("ping"))["result"] == {}
    server.ok("append_file", path="in/a", content="later\n")
    server.process.stdin.close()
    assert server.process.stdout.read() == b"" and slow not in server._replies
    assert (folder / "in/a").read_text() == "old\nlater\n"


def test_a_client_may_send_much_before_it_reads(serve, folder):
    text = "line of text\n" * 200_000
    (folder / "large").write_text(text)
    server = serve()
    server.read("large")
    calls = [server.start("read_file", path="large", max_chars=10**7) for _ in "12"]
    calls += [server.start("append_file", path=name, content=text) for name in "ab"]
    assert not any(server.finish(call).error for call in calls)


def test_the_calls_before_the_end_of_the_input_are_answered(serve, folder):
    server = serve()
    server.put("a", "")
    calls = [server.start("append_file", path="a", content=f"{number}\n") for number in range(5)]
    server.process.stdin.close()
    assert not any(server.finish(call).error for call in calls)
    assert sorted((folder / "a").read_text().split()) == list("01234")
