"""The Python client: one suite for the three transports."""

import asyncio
import inspect
import os
import pickle
import re
import signal
import socket
import subprocess
import sys
import threading
import typing
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit
from uuid import uuid4

import pytest
import pytest_asyncio
import warm
from harness import CASGATE, REPOSITORY

from casgate.client import (
    AsyncClient,
    Claimed,
    Client,
    Conflict,
    Http,
    InProcess,
    Retry,
    Stdio,
    errors,
    methods,
)
from casgate.client.link import CHANGING
from casgate.store.base.errors import Code
from casgate.tools.toolbox import ALL

on_one_loop = pytest.mark.asyncio(loop_scope="module")
TOKEN = "a-token-for-these-tests"
MANUAL = (REPOSITORY / "docs" / "python.md").read_text()
QUICK = Retry(wait_initial=0.001, wait_max=0.01)


def increment(text):
    return str(int(text) + 1)


@contextmanager
def http_server(folder, store, *options, port=0):
    command = [*CASGATE, "serve", folder, "--store", store, "--http", str(port), *options]
    env = os.environ | {"CASGATE_TOKEN": TOKEN}
    with warm.popen(command, env=env, stderr=subprocess.PIPE, text=True) as process:
        drain = threading.Thread(target=process.stderr.read)
        try:
            first = process.stderr.readline()
            drain.start()
            yield re.search(r"http://\S+", first)[0]
        finally:
            process.kill()
            drain.join()


class Shared:
    """A real connection that outlives its clients. A test's `hook` stands before each call."""

    def __init__(self, call):
        self.call, self.hook = call, None

    @asynccontextmanager
    async def connect(self):
        async def call(tool, arguments):
            if self.hook:
                return await self.hook(tool, arguments, lambda: self.call(tool, arguments))
            return await self.call(tool, arguments)

        yield call


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("served").resolve()


@pytest.fixture(scope="module")
def root_store(tmp_path_factory):
    return tmp_path_factory.mktemp("store") / "versions.db"


@pytest.fixture(scope="module")
def url(root, root_store):
    with http_server(root, root_store) as address:
        yield address


@pytest.fixture(scope="module", params=["in process", "stdio", "http"])
def transport(request, root, root_store):
    if request.param == "http":
        return Http(request.getfixturevalue("url"), TOKEN)
    return (Stdio if request.param == "stdio" else InProcess)(root, store=root_store)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def call(transport):
    """Held by one task, as the SDK needs."""
    opened, done = asyncio.Future(), asyncio.Event()

    async def hold():
        async with transport.connect() as connected:
            opened.set_result(connected)
            await done.wait()

    task = asyncio.create_task(hold())
    await asyncio.wait([opened, task], return_when=asyncio.FIRST_COMPLETED)
    yield task.result() if task.done() else opened.result()
    done.set()
    await task


@pytest.fixture
def wire(call):
    return Shared(call)


@pytest_asyncio.fixture(loop_scope="module")
async def client(wire):
    async with AsyncClient(wire, agent="me", retry=QUICK) as opened:
        yield opened


@pytest_asyncio.fixture(loop_scope="module")
async def other(call):
    async with AsyncClient(Shared(call), agent="other", retry=QUICK) as opened:
        yield opened


@pytest.fixture
def here(root):
    path = root / uuid4().hex
    path.mkdir()
    return path


@pytest.fixture
def counter(here):
    path = here / "counter.txt"
    path.write_text("0")
    return path


def outcomes(result):
    return [attempt.outcome for attempt in result.attempts]


@on_one_loop
class TestMethods:
    async def test_a_file_is_written_edited_moved_and_deleted(self, client, here):
        first = await client.write(here / "a.txt", "one\n", "new", note="start")
        file = await client.read(here / "a.txt")
        assert (file.content, file.version, file.number) == ("one\n", first.version, 1)
        preview = await client.edit(file.path, {"one": "two"}, dry_run=True)
        assert "+two" in preview.diff and not preview.version
        assert (await client.edit(file.path, {"one": "two"})).replacements == (1,)
        await client.append(file.path, "three\n")
        assert "+three" in (await client.diff(file.path, file.version)).diff
        assert (await client.read(file.path, at=1)).content == "one\n"
        page = await client.read_page(file.path, tail=1)
        assert (page.content, page.complete, page.lines) == ("three\n", False, (2, 2))
        moved = await client.move(file.path, here / "b.txt")
        assert moved.moved_from == file.path
        await client.delete(moved.path, moved.version)
        oldest = (await client.history(here)).versions[-1]
        assert oldest.agent.endswith("me") and oldest.note == "start" and oldest.time.tzinfo
        assert list(here.iterdir()) == []

    async def test_folders_are_made_moved_and_deleted(self, client, here):
        await client.commit([{"action": "mkdir", "path": here / "a"}])
        assert (await client.move(here / "a", here / "b")).path.endswith("/b")
        await client.delete(here / "b")
        assert list(here.iterdir()) == []

    async def test_a_read_follows_cursors_and_earns_a_whole_write(self, client, here, monkeypatch):
        monkeypatch.setattr(methods, "_PAGE_CHARS", 1000)
        text, data = "żółć 🙂\r\n" * 500, bytes(range(256)) * 20
        (here / "text").write_bytes(text.encode())
        (here / "data").write_bytes(data)
        file, blob = await client.read(here / "text"), await client.read_bytes(here / "data")
        assert (file.content, blob.content) == (text, data)
        assert await client.read_many([here / "text", here / "none"], missing_ok=True) == [file]
        await client.write(file.path, "short", file.version)
        await client.write(blob.path, b"\xff\0", blob.version)
        await client.append(blob.path, b"\1")
        assert (here / "data").read_bytes() == b"\xff\0\1"

    async def test_a_file_of_megabytes_goes_both_ways(self, client, here):
        text = "a line of text\n" * 400_000
        await client.write(here / "big", text, "new")
        assert (await client.read(here / "big")).content == text

    async def test_an_image_is_bytes_and_no_text(self, client, here):
        image = b"\x89PNG\r\n\x1a\n\0\0"
        await client.write(here / "a.png", image, "new")
        assert (await client.read_bytes(here / "a.png")).content == image
        with pytest.raises(errors.NotText):
            await client.read(here / "a.png")

    async def test_a_conflict_carries_its_fields_and_resolves(self, client, other, counter):
        seen = await client.read(counter)
        await other.write(counter, "theirs", seen.version)
        with pytest.raises(Conflict) as caught:
            await client.write(counter, "mine", seen.version)
        conflict = pickle.loads(pickle.dumps(caught.value))
        assert conflict.changed_by.endswith("other") and "+theirs" in conflict.diff
        assert (conflict.current_number, conflict.mergeable) == (2, False)
        assert [each.draft for each in (await client.history(counter)).conflicts] == [
            conflict.draft
        ]
        with pytest.raises(errors.StaleContent):
            await client.write(counter, "mine", conflict.current_version)
        preview = await client.resolve(conflict.draft, dry_run=True)
        assert preview.changes[0].content == "mine" and preview.clashes == conflict.clashes
        await client.resolve(conflict.draft, [{"clash": conflict.clashes[0].clash, "text": "both"}])
        assert counter.read_text() == "both"

    async def test_a_commit_depends_on_what_was_read_and_reverts(self, client, other, counter):
        made = counter.with_name("made")
        changes = [{"action": "write", "path": made, "content": b"1", "expected_version": "new"}]
        stale = await client.read_many([counter])
        await other.update(counter, increment)
        with pytest.raises(Conflict) as caught:
            await client.commit(changes, depends_on=stale)
        assert caught.value.stale == [stale[0].path]
        done = await client.commit(changes, depends_on=await client.read_many([counter]))
        assert made.read_text() == "1" and done.files[0].commit == done.commit
        assert (await client.revert(done.commit, dry_run=True)).files and made.exists()
        await client.revert(done.commit)
        assert not made.exists()

    async def test_a_reverts_clash_is_settled_with_resolutions(self, client, here):
        path = here / "motto.txt"
        start = await client.write(path, "one\n", "new")
        second = await client.write(path, "two\n", start.version)
        assert not second.partial and (await client.edit(path, {"two": "three"})).partial
        with pytest.raises(Conflict) as caught:
            await client.revert(second.commit)
        (clash,) = caught.value.clashes
        await client.revert(second.commit, resolutions=[{"clash": clash.clash, "take": "yours"}])
        assert path.read_text() == "one\n"

    async def test_a_commit_says_how_many_files_its_result_leaves_out(self, client, here):
        paths = [here / f"{n:0240}" for n in range(130)]
        done = await client.commit({"action": "append", "path": p, "content": "x"} for p in paths)
        assert done.more_files and len(done.files) + done.more_files == len(paths)

    async def test_each_refusal_is_its_own_exception(self, client, here):
        path = here / "a.txt"
        path.write_text("same\nsame\n")
        partial = (await client.read_page(path, limit=1)).version
        for kind, attempt in (
            (errors.NotFound, client.read(here / "none")),
            (errors.NotFound, client.read_many([path, here / "none"])),
            (errors.NotAllowed, client.read(here.parent.parent / "outside")),
            (errors.PartialRead, client.write(path, "x", partial)),
            (errors.InvalidVersion, client.write(path, "x", "v1-aaaaaaaa")),
            (errors.NoMatch, client.edit(path, {"absent": "x"})),
            (errors.TooLarge, client.read_many([path] * 501)),
            (errors.InvalidArguments, client.write(path, "x", None)),
            (errors.InvalidArguments, client.write(path, "\ud800", partial)),
            (errors.InvalidArguments, client.write(path, object(), partial)),
            (errors.InvalidArguments, client.append(path, "x", nte="misspelt")),
            (errors.InvalidArguments, client.call("no_such_tool", {})),
        ):
            with pytest.raises(kind):
                await attempt
        with pytest.raises(errors.AmbiguousMatch) as caught:
            await client.edit(path, {"same": "x"})
        assert caught.value.lines == [1, 2] and path.read_text() == "same\nsame\n"
        with pytest.raises(errors.NotFound) as missing:
            await client.read(here / "a.text")
        assert missing.value.look_alike.endswith("a.txt")

    async def test_a_history_says_that_more_drafts_wait(self, client, here):
        await client.write(here / "a.txt", "first", "new")
        for agent in ("ann", "bob"):
            write = {"path": here / "a.txt", "content": agent, "expected_version": "new"}
            with pytest.raises(Conflict):
                await client.call("write_file_if_version", write | {"agent": agent})
        assert (await client.history(here, limit=1)).more_conflicts
        assert not (await client.history(here)).more_conflicts

    async def test_listing_and_search_follow_their_cursors(self, client, here):
        names = [f"{number:03}.txt" for number in range(400)]
        for name in names:
            (here / name).write_text("before\nneedle\n")
        (here / "000.bin").write_bytes(b"needle\0\xff")
        async with client.claim(here / "task") as held:
            listing = await client.list_files(here, glob="*.txt")
        assert [Path(entry.path).name for entry in listing.entries] == names
        assert held.holder in [claim.holder for claim in listing.claims] and not listing.cursor
        found = await client.search("needle", here, context=1)
        assert [Path(match.path).name for match in found.matches] == names
        assert found.matches[0].before == ("before",) and len(found.skipped) == 1
        most = await client.search("needle", here, context=1, limit=399)
        rest = await client.search("needle", here, context=1, cursor=most.cursor)
        assert most.matches + rest.matches == found.matches and len(rest.matches) == 1

    async def test_a_wait_misses_no_change(self, client, other, here, counter):
        quiet = await client.wait_for_change(counter, timeout=0)
        folder = await client.wait_for_change(here, timeout=0)
        assert not quiet.changed and not folder.changed
        waiting = asyncio.create_task(client.wait_for_change(counter, quiet.since))
        await other.update(counter, increment)
        assert "+1" in (await waiting).diff
        assert (await client.wait_for_change(here, folder.since)).paths == [quiet.path]


@on_one_loop
class TestClaims:
    async def test_only_the_holder_writes_until_the_block_ends(self, client, counter):
        with pytest.raises(KeyError):
            async with client.claim(counter) as held:
                await held.update(counter, increment)
                with pytest.raises(Claimed) as caught:
                    await client.append(counter, "by a task that shares the client")
                assert caught.value.holder == held.holder
                with pytest.raises(Claimed):
                    async with client.claim(counter, wait=0):
                        pass
                raise KeyError
        await client.append(counter, "free")
        assert counter.read_text() == "1\nfree"

    async def test_tasks_on_one_client_take_turns(self, client, counter):
        async def unguarded():
            async with client.claim(counter) as held:
                file = await held.read(counter)
                await held.write(counter, increment(file.content), file.version)

        await asyncio.gather(*(unguarded() for _ in range(5)))
        assert counter.read_text() == "5"

    async def test_a_cancelled_holder_releases(self, client, counter):
        inside = asyncio.Event()

        async def hold():
            async with client.claim(counter):
                inside.set()
                await asyncio.Future()

        task = asyncio.create_task(hold())
        await inside.wait()
        task.cancel()
        await asyncio.wait([task])
        assert (await client.append(counter, "free")).number == 2

    async def test_an_inner_claim_lasts_as_long_as_the_outer(self, client, here, counter):
        async with client.claim(counter) as held:
            async with held.claim([counter, here / "more"]):
                pass
            with pytest.raises(Claimed):
                await client.append(counter, "x")
        await client.append(here / "more", "x")

    async def test_renewal_tells_whether_the_claim_held(self, client, counter):
        async with client.claim(counter, seconds=60) as held:
            before = held.expires
            assert await held.renew(600) and held.expires > before
            await held.call("claim_files", {"paths": [counter], "seconds": 0})
            assert not await held.renew()
            await client.append(counter, "free")


@on_one_loop
class TestUpdate:
    async def test_sixteen_updaters_of_one_counter_all_land(self, client, counter):
        all_have_read, waited = asyncio.Barrier(16), set()

        async def contested(text):
            if asyncio.current_task() not in waited:
                waited.add(asyncio.current_task())
                await all_have_read.wait()
            return increment(text)

        results = await asyncio.gather(*(client.update(counter, contested) for _ in range(16)))
        assert sorted(int(result.content) for result in results) == list(range(1, 17))
        assert counter.read_text() == "16"
        assert sum(len(result.attempts) > 1 for result in results) == 15

    async def test_a_missing_file_needs_a_default(self, client, other, here):
        path = here / "new.txt"
        with pytest.raises(errors.NotFound):
            await client.update(path, increment)

        async def raced(text):
            if not path.exists():
                await other.update(path, increment, default="10")
            return increment(text)

        result = await client.update(path, raced, default="0")
        assert (result.content, outcomes(result)) == ("12", ["conflict", "written"])
        assert (await client.update(here / "empty", str, default="")).changed

    async def test_unchanged_text_is_not_written(self, client, counter):
        result = await client.update(counter, str)
        assert (result.changed, result.number, outcomes(result)) == (False, 1, ["unchanged"])

    async def test_a_function_that_fails_or_returns_nothing_writes_nothing(self, client, counter):
        with pytest.raises(ZeroDivisionError):
            await client.update(counter, lambda _: 1 / 0, retry=Retry(claim_after=0))
        with pytest.raises(TypeError, match="NoneType"):
            await client.update(counter, lambda _: None)
        assert (await client.append(counter, "free")).number == 2

    async def test_the_form_of_the_file_stays(self, client, here):
        (here / "a.csv").write_bytes(b"\xef\xbb\xbfa;b\r\n")
        await client.update(here / "a.csv", lambda text: text + "1;2\n")
        assert (here / "a.csv").read_bytes() == b"\xef\xbb\xbfa;b\r\n1;2\r\n"

    async def test_repeated_losses_lead_to_a_claim(self, client, other, counter):
        async def always_overtaken(text):
            with suppress(Claimed):
                await other.write(counter, increment(text), (await other.read(counter)).version)
            return str(int(text) + 100)

        result = await client.update(counter, always_overtaken)
        assert outcomes(result) == ["conflict", "conflict", "written"]
        assert [attempt.under_claim for attempt in result.attempts] == [False, False, True]
        assert result.attempts[0].lost_to.endswith("other") and result.content == "102"
        await other.append(counter, "free")

    async def test_it_gives_up_at_the_limit(self, client, counter):
        def overtaken_from_outside(text):
            counter.write_text(increment(text))
            return "mine"

        with pytest.raises(Conflict) as caught:
            await client.update(counter, overtaken_from_outside, retry=replace(QUICK, attempts=4))
        assert outcomes(caught.value) == ["conflict"] * 4 and counter.read_text() == "4"

    async def test_it_queues_behind_anothers_claim(self, client, wire, other, counter):
        queuing = asyncio.Event()

        async def watch(tool, _, send):
            if tool == "claim_files":
                queuing.set()
            return await send()

        async with other.claim(counter) as held:
            with pytest.raises(Claimed) as caught:
                await client.update(counter, increment, retry=Retry(claim_wait=0))
            assert caught.value.holder == held.holder
            wire.hook = watch
            update = asyncio.create_task(client.update(counter, increment))
            await queuing.wait()
            await held.update(counter, increment)
        assert outcomes(await update) == ["claimed", "written"] and counter.read_text() == "2"

    async def test_a_result_that_only_a_claim_held_up_is_kept(self, client, wire, other, counter):
        texts = []

        async def release_when_asked(tool, _, send):
            if tool == "claim_files":
                await claims.aclose()
            return await send()

        async with AsyncExitStack() as claims:
            await claims.enter_async_context(other.claim(counter))
            wire.hook = release_when_asked
            result = await client.update(counter, lambda text: texts.append(text) or "costly")
        assert (outcomes(result), texts) == (["claimed", "written"], ["0"])

    @pytest.mark.parametrize("fault", ["busy", "dropped before", "dropped after", "unknown after"])
    async def test_a_lost_answer_never_applies_it_twice(self, client, wire, other, counter, fault):
        keys = []

        async def fail_once(tool, arguments, send):
            if tool in CHANGING:
                keys.append(arguments["idempotency_key"])
            if tool not in CHANGING or len(keys) > 1:
                return await send()
            if fault.endswith("after"):
                await send()
                await other.update(counter, increment)
            if fault.startswith("dropped"):
                raise errors.Unreachable("Dropped.")
            return {"error": "busy" if fault == "busy" else "outcome_unknown", "message": "Fault."}

        wire.hook = fail_once
        result = await client.update(counter, increment)
        assert (result.content, outcomes(result), len(set(keys))) == ("1", ["written"], 1)
        assert counter.read_text() == ("2" if fault.endswith("after") else "1")

    async def test_a_request_that_arrives_very_late_counts_once(self, client, wire, other, counter):
        delayed, claims = [], AsyncExitStack()

        async def delay(tool, arguments, send):
            if tool in CHANGING and not delayed:
                delayed.append(send)
                await claims.enter_async_context(other.claim(counter))
                raise errors.Unreachable("Dropped.")
            if tool == "claim_files" and arguments["seconds"]:
                await claims.aclose()
                assert "error" not in await delayed[0]()
            return await send()

        wire.hook = delay
        assert (await client.update(counter, increment)).content == counter.read_text() == "1"

    async def test_an_outcome_that_stays_unknown_gives_its_key(self, client, wire, counter):
        landed = []

        async def lose_then_busy(tool, arguments, send):
            if not landed:
                landed.append(await send())
                raise errors.Unreachable("Dropped.")
            return {"error": "busy", "message": "Busy."}

        wire.hook = lose_then_busy
        with pytest.raises(errors.OutcomeUnknown) as caught:
            await client.append(counter, "once")
        with pytest.raises(errors.Busy):
            await client.append(counter, "never")
        wire.hook = None
        again = await client.append(counter, "once", idempotency_key=caught.value.idempotency_key)
        assert again.replayed and counter.read_text() == "0\nonce"


class TestConnection:
    async def test_exceptions_leave_the_block_as_themselves(self, transport, here):
        client = AsyncClient(transport)
        with pytest.raises(errors.NotFound):
            async with client:
                await client.read(here / "none")
        with pytest.raises(RuntimeError, match="not open"):
            await client.read(here / "none")

    async def test_a_call_that_times_out_leaves_the_client_working(self, transport, counter):
        async with AsyncClient(transport) as client:
            with pytest.raises(TimeoutError):
                async with asyncio.timeout(0.05):
                    await client.wait_for_change(counter, timeout=600)
            left_waiting = asyncio.create_task(client.wait_for_change(counter, timeout=600))
            assert (await client.read(counter)).content == "0"
        with pytest.raises(errors.Unreachable):
            await left_waiting

    @pytest.mark.parametrize("kind", [InProcess, Stdio])
    def test_a_server_that_does_not_start_gives_its_reason(self, kind, tmp_path):
        reason = "did not start: .*none is not a folder"
        with pytest.raises(errors.Unreachable, match=reason), Client(kind(tmp_path / "none")):
            pass

    @pytest.mark.parametrize("kind", [InProcess, Stdio])
    def test_the_servers_options_and_the_stores_variable_hold(self, kind, folder, store):
        (folder / "a.log").write_text("hidden")
        with Client(kind(folder, read_only=True, exclude="*.log")) as client:
            for attempt in (lambda: client.append("a", "x"), lambda: client.read("a.log")):
                with pytest.raises(errors.NotAllowed):
                    attempt()
        assert store.exists()

    async def test_a_server_that_never_answers_can_be_given_up_on(self):
        with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(TimeoutError):
            transport = Http(f"http://127.0.0.1:{silent.getsockname()[1]}/mcp", TOKEN)
            async with asyncio.timeout(0.3), AsyncClient(transport):
                pass

    def test_a_wrong_token_or_url_is_named(self, url, monkeypatch):
        monkeypatch.delenv("CASGATE_TOKEN", raising=False)
        for kind, reason, transport in (
            (errors.NotAllowed, "401", Http(url, "another-token")),
            (errors.NotAllowed, "CASGATE_TOKEN", Http(url)),
            (errors.Unreachable, "/mcp", Http(url.removesuffix("/mcp"), TOKEN)),
            (errors.Unreachable, "http://", Http(url.removeprefix("http://"), TOKEN)),
        ):
            with pytest.raises(kind, match=reason), Client(transport):
                pass

    @pytest.mark.linux
    @pytest.mark.skipif(sys.platform != "linux", reason="finds the server through /proc")
    def test_a_stdio_server_that_dies_is_started_again(self, folder):
        def kill_the_server(text):
            for listing in Path("/proc/self/task").glob("*/children"):
                for child in listing.read_text().split():
                    if str(folder) in Path("/proc", child, "cmdline").read_text():
                        os.kill(int(child), signal.SIGKILL)
                        killed.append(child)
            return increment(text)

        killed = []
        with Client(Stdio(folder)) as client:
            result = client.update("n", kill_the_server, default="0")
        assert (len(killed), outcomes(result), (folder / "n").read_text()) == (1, ["written"], "1")

    def test_an_update_outlasts_a_restart_of_a_server_with_no_claims(self, folder, store):
        def restart(text):
            if text == "0":
                servers.close()
                with pytest.raises(errors.Unreachable):
                    impatient.read("n")
                (folder / "n").write_text("10")
                servers.enter_context(http_server(folder, store, "--tools=core", port=port))
            return increment(text)

        with ExitStack() as servers:
            url = servers.enter_context(http_server(folder, store, "--tools=core"))
            port = urlsplit(url).port
            with (
                Client(Http(url, TOKEN), retry=Retry(claim_after=1)) as client,
                Client(Http(url, TOKEN), retry=Retry(sends=1)) as impatient,
            ):
                assert client.update("n", restart, default="0").content == "11"

    def test_in_process_needs_no_sdk(self, folder):
        script = (
            "import sys; from casgate.client import *\n"
            "with Client(InProcess(sys.argv[1])) as client: client.append('a', 'text')\n"
            "sys.exit(any(name in sys.modules for name in ('mcp', 'mcp_types', 'httpx2')))"
        )
        assert subprocess.run([sys.executable, "-c", script, folder]).returncode == 0
        assert (folder / "a").exists()


class TestBlocking:
    def test_threads_share_a_client_and_their_functions_may_use_it(self, transport, counter):
        def work(_):
            def function(text):
                assert threading.current_thread() is mine and client.read(counter).content
                return increment(text)

            mine = threading.current_thread()
            return client.update(counter, function).content

        async def later(text):
            await asyncio.sleep(0)
            return increment(text)

        with Client(transport, retry=QUICK) as client, ThreadPoolExecutor(16) as pool:
            assert sorted(map(int, pool.map(work, range(16)))) == list(range(1, 17))
            with pytest.raises(Claimed), client.claim(counter) as held:
                assert held.renew() and held.update(counter, later).content == "17"
                client.append(counter, "refused")
            client.append(counter, "free")
        with pytest.raises(RuntimeError, match="not open"):
            client.read(counter)

    @pytest.mark.skipif(sys.platform == "win32", reason="sends a signal")
    def test_ctrl_c_ends_a_wait_and_releases_the_claim(self, folder):
        def interrupt(*_):
            raise KeyboardInterrupt

        main = threading.get_ident()
        before = signal.signal(signal.SIGUSR1, interrupt)
        try:
            with Client(InProcess(folder)) as client:
                with pytest.raises(KeyboardInterrupt), client.claim("a") as held:
                    threading.Timer(0.1, signal.pthread_kill, (main, signal.SIGUSR1)).start()
                    held.wait_for_change("a", "new", timeout=600)
                assert client.append("a", "free").number == 1
        finally:
            signal.signal(signal.SIGUSR1, before)

    def test_it_has_the_methods_of_the_async_client(self):
        def methods(kind):
            public = inspect.getmembers(kind, inspect.isfunction)
            return {
                name: list(inspect.signature(method).parameters.values())
                for name, method in public
                if not name.startswith("_")
            }

        assert methods(Client) == methods(AsyncClient)


def test_every_error_code_has_its_exception():
    for code in typing.get_args(Code):
        kind = type(errors.error_of({"error": code, "message": "Why."}))
        assert kind.__name__ == code.title().replace("_", "")


def test_every_tool_that_takes_a_key_is_sent_one():
    assert {t.name for t in ALL if "idempotency_key" in t.arguments.model_fields} == CHANGING


def test_pauses_double_up_to_a_limit_with_jitter():
    pauses = Retry(wait_initial=1, wait_max=4).pauses()
    taken = [next(pauses) for _ in range(5)]
    assert all(most / 2 <= p <= most for p, most in zip(taken, (1, 2, 4, 4, 4), strict=True))
    assert len(set(taken)) == 5


@pytest.mark.parametrize(
    "code", re.findall(r"```python\n(.*?)```", MANUAL, re.DOTALL), ids=lambda _: "block"
)
def test_the_manuals_code_runs(code, folder, monkeypatch):
    monkeypatch.chdir(folder)
    exec(code, {})
    assert list(folder.iterdir())


def test_the_manual_names_every_method_and_tool():
    methods = [name for name in dir(AsyncClient) if not name.startswith("_")]
    assert [name for name in methods if f"`{name}(" not in MANUAL] == []
    assert [tool.name for tool in ALL if f"| `{tool.name}` |" not in MANUAL] == []


def test_the_short_example_conflicts_and_recovers():
    script = REPOSITORY / "examples" / "read_conflict_retry.py"
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert done.stdout == "Refused: tester wrote first.\n- plan\n- test\n- ship\n"


def test_units_holds_and_a_recomputed_text(folder):
    with Client(InProcess(folder)) as files, Client(InProcess(folder), agent="other") as other:
        start = files.write("a.json", '{"a": 1, "b": 2}', "new")
        with pytest.raises(errors.SuspectWrite) as held:
            files.write("a.json", '{"a": 1,', start.version)
        assert held.value.draft and held.value.clashes
        assert [each.unit for each in files.outline("a.json").outline] == ["a", "b"]
        files.edit(
            "a.json", [{"unit": "b", "new_text": "3"}], files.read_unit("a.json", "b").version
        )

        def reset(text):
            if "4" not in text:
                other.edit("a.json", {"3": "4"})
            return "{}"

        assert len(files.update("a.json", reset).attempts) == 2
        assert files.read("a.json").content == "{}"
