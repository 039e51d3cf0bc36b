import asyncio
import base64
import os

import mcp_types as types
import pytest
from confined import confined
from harness import CASGATE
from mcp import Client, StdioServerParameters
from mcp.shared.exceptions import MCPError

from casgate.server.app import build_server
from casgate.server.resources import MAX_RESOURCE_BYTES, uri_of
from casgate.server.scheduler import Scheduler
from casgate.server.subscriptions import MAX_SUBSCRIPTIONS
from casgate.tools.tool import Origin
from casgate.tools.toolbox import Toolbox

pytestmark = pytest.mark.filterwarnings("ignore::mcp.shared.exceptions.MCPDeprecationWarning")
ERAS = ["legacy", "2026-07-28"]


def client_of(tools, prefixes=None, **options):
    narrow = confined(tools.workspace, prefixes, False)
    server = build_server(
        tools.workspace, Scheduler(Toolbox(), 1), identify=lambda _: Origin(narrow, "token")
    )
    return Client(server, **options)


def over_stdio(folder, **options):
    command = StdioServerParameters(
        command=CASGATE[0], args=[*CASGATE[1:], "serve", str(folder)], env=dict(os.environ)
    )
    return Client(command, **options)


def uri(tools, name):
    return uri_of(tools.workspace.access.resolve(name))


def collecting(heard):
    async def handle(message):
        if isinstance(message, types.ResourceUpdatedNotification):
            heard.put_nowait(message.params.uri)

    return handle


async def soon(awaitable):
    return await asyncio.wait_for(awaitable, 30)


async def refusal(awaitable):
    with pytest.raises(MCPError) as caught:
        await awaitable
    return caught.value


@pytest.mark.parametrize("mode", ERAS)
async def test_the_list_comes_in_pages_and_each_file_can_be_read(gate, mode):
    names = [f"d{n % 3}/{n}.txt" for n in range(230)] + ["odd #1?%20 é.md"]
    changes = [{"action": "append", "path": name, "content": name} for name in names]
    gate.ok("commit_changes", changes=changes)
    async with client_of(gate, mode=mode) as client:
        pages = [await client.list_resources()]
        while pages[-1].next_cursor:
            pages.append(await client.list_resources(cursor=pages[-1].next_cursor))
        listed = [each for page in pages for each in page.resources]
        assert len(pages) > 1 and sorted(each.name for each in listed) == sorted(names)
        assert (await client.read_resource(listed[-1].uri)).contents[0].text == names[-1]
        (template,) = (await client.list_resource_templates()).resource_templates
        found = await client.read_resource(template.uri_template.replace("{+path}", names[0]))
        assert (found.contents[0].text, found.contents[0].mime_type) == (names[0], "text/plain")


async def test_what_is_not_text_comes_as_a_blob(gate):
    blob = base64.b64encode(b"\x89PNG\r\n\x1a\n\xff\0").decode()
    gate.write("a.png", blob, encoding="base64")
    async with client_of(gate) as client:
        (found,) = (await client.read_resource(uri(gate, "a.png"))).contents
    assert (found.blob, found.mime_type) == (blob, "image/png")


@pytest.mark.posix
@pytest.mark.parametrize(("mode", "not_found"), [(ERAS[0], -32002), (ERAS[1], -32602)])
async def test_a_refused_read_names_its_cause(local, folder, store, mode, not_found):
    (folder / "large").write_bytes(b"x" * (MAX_RESOURCE_BYTES + 1))
    (folder / "link").symlink_to(store)
    base = folder.as_uri()
    causes = {
        f"{base}/large": "too_large",
        f"{base}/link": "not_allowed",
        f"{base}/%2e%2e/store/versions.db": "not_allowed",
        f"{base}/%ff": "invalid_arguments",
        base: "invalid_arguments",
        "other:thing": "invalid_arguments",
    }
    async with client_of(local, mode=mode) as client:
        for address, cause in causes.items():
            assert (await refusal(client.read_resource(address))).message.startswith(cause)
        assert (await refusal(client.read_resource(f"{base}/missing"))).code == not_found
        assert (await refusal(client.list_resources(cursor="junk"))).code == types.INVALID_PARAMS


async def test_a_token_lists_reads_and_hears_only_what_it_may_reach(gate):
    gate.put("mine/a", "x")
    gate.put("theirs/b", "x")
    top, mine, theirs = (uri(gate, name) for name in (".", "mine/a", "theirs/b"))
    async with client_of(gate, ["mine"], mode="legacy") as client:
        assert [each.uri for each in (await client.list_resources()).resources] == [mine]
        assert "not_allowed" in (await refusal(client.read_resource(theirs))).message
        assert "not_allowed" in (await refusal(client.subscribe_resource(theirs))).message
    async with (
        client_of(gate, ["mine"]) as client,
        client.listen(resource_subscriptions=[top, mine, theirs]) as stream,
    ):
        assert stream.honored.resource_subscriptions == [top, mine]
        gate.put("theirs/b", "y")
        gate.put("mine/a", "y")
        assert {(await soon(anext(stream))).uri for _ in range(2)} == {top, mine}


async def test_subscribe_tells_of_writes_and_outside_edits_until_unsubscribed(local, folder):
    heard = asyncio.Queue()
    a, b = uri(local, "a"), uri(local, "b")
    async with over_stdio(folder, mode="legacy", message_handler=collecting(heard)) as client:
        assert client.server_capabilities.resources.subscribe
        await client.subscribe_resource(a)
        await client.subscribe_resource(b)
        local.put("a", "one")
        assert await soon(heard.get()) == a
        (folder / "a").unlink()
        assert await soon(heard.get()) == a
        await client.unsubscribe_resource(a)
        for text in ("two", "three"):
            local.put("a", text)
            local.put("b", text)
            assert await soon(heard.get()) == b


async def test_listen_tells_of_writes_and_outside_edits(local, folder):
    local.put("d/x", "one")
    a, d = uri(local, "a"), uri(local, "d")
    async with over_stdio(folder) as client:
        resources = client.server_capabilities.resources
        assert resources.subscribe and not resources.list_changed
        async with client.listen(resource_subscriptions=[a, d]) as stream:
            local.put("a", "one")
            assert (await soon(anext(stream))).uri == a
            (folder / "d/x").unlink()
            assert (await soon(anext(stream))).uri == d


async def test_too_many_subscriptions_are_refused(local):
    uris = [uri(local, str(n)) for n in range(MAX_SUBSCRIPTIONS + 1)]
    async with client_of(local) as client:
        error = await refusal(client.listen(resource_subscriptions=uris).__aenter__())
    assert "Subscribe to their folder" in error.message


def test_a_server_exits_with_a_subscription_under_way(serve, folder):
    server = serve()
    assert "result" in server.reply(server.request("resources/subscribe", {"uri": folder.as_uri()}))
    server.process.stdin.close()
    assert server.process.wait(5) == 0
