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
from casgate.store.base import on_loop
from casgate.store.workspace import Workspace
from casgate.tools import toolbox as toolbox_module
from casgate.tools.toolbox import Toolbox

PNG = b"\x89PNG\r\n\x1a\n" + bytes(40)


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
        if self.direct and (reply := self.direct.answer(line)):
            self.answered += 1
            return json.loads(reply)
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
        toolbox = Toolbox(own_loop=True)
        shortcut = Direct(toolbox) if direct else None
        server = build_server(workspace, toolbox, "ann", direct=shortcut)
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


@pytest.fixture(autouse=True)
def steady(monkeypatch):
    monkeypatch.setattr(toolbox_module, "_SLOW_DISK_SECONDS", 1000)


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
        assert link.answered == 8


async def test_a_change_whose_notices_must_wait_lands_once(tmp_path, monkeypatch):
    def notices(*_, **__):
        on_loop.leave()
        return ["late"]

    async with served(tmp_path) as link:
        await link.call("append_file", path="a.md", content="one\n")
        monkeypatch.setattr(Workspace, "notices", notices)
        reply = await link.call("append_file", path="a.md", content="two\n")
        assert reply["result"]["structuredContent"]["notices"] == ["late"]
        assert (tmp_path / "files" / "a.md").read_text() == "one\ntwo\n"


async def test_no_call_overtakes_one_that_is_on_its_way_to_the_sdk(tmp_path):
    read = {"name": "read_file", "arguments": {"path": "a.png"}}
    async with served(tmp_path) as link:
        await link.ask("tools/call", read)
        assert link.direct.answer(link.line("tools/call", read))
        assert not link.direct.answer(link.line("tools/call", read | {"name": "commit_changes"}))
        assert not link.direct.answer(link.line("tools/call", read))
