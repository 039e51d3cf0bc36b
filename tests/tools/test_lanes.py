"""The threads that tool calls run on."""

import asyncio
import threading
from functools import partial

import pytest
from faults import intercepted

from casgate.store.base import on_loop
from casgate.store.base.records import Actor
from casgate.store.base.requests import Batch, Change, Edit
from casgate.tools.lanes import Lane, checkpoint
from casgate.tools.tool import Caller
from casgate.tools.toolbox import Toolbox


async def test_a_stuck_call_holds_up_no_other_in_its_lane():
    lane, release = Lane(4), threading.Event()
    stuck = [asyncio.create_task(lane.run(partial(release.wait, 60), 1)) for _ in range(3)]
    await asyncio.sleep(0)
    assert await asyncio.gather(*(lane.run(partial(abs, -n), 1) for n in range(100))) == [
        *range(100)
    ]
    with pytest.raises(ZeroDivisionError):
        await lane.run(partial(divmod, 1, 0), 1)
    release.set()
    assert all(await asyncio.gather(*stuck))


async def test_cancelling_drops_a_queued_call_and_waits_for_a_running_one():
    lane, started, release, ran = Lane(1), threading.Event(), threading.Event(), []

    def commit():
        started.set()
        release.wait(60)
        ran.append("up to the checkpoint")
        checkpoint()
        ran.append("past it")

    calls = [
        asyncio.create_task(lane.run(job, 1)) for job in (commit, partial(ran.append, "queued"))
    ]
    await asyncio.to_thread(started.wait, 60)
    for call in calls:
        call.cancel()
    await asyncio.wait(calls[1:])
    assert not calls[0].done()
    release.set()
    await asyncio.wait(calls)
    assert await lane.run(ran.copy, 1) == ["up to the checkpoint"]


async def test_only_small_calls_that_need_not_wait_run_on_the_event_loop(connect, folder):
    rival, threads = connect([folder]).workspace, set()
    toolbox, caller = Toolbox(own_loop=True), Caller(connect([folder]).workspace, "tester")

    async def ran_on_the_loop(content):
        threads.clear()
        with intercepted(lambda name, _: name == "insert" and threads.add(threading.get_ident())):
            reply = await toolbox.call("append_file", {"path": "a", "content": content}, caller)
        assert not reply.is_error
        return threading.get_ident() in threads

    with rival.backend.locked():
        blocked = asyncio.create_task(ran_on_the_loop("waited\n"))
        await asyncio.sleep(0)
        assert not blocked.done()
    assert not await blocked
    assert await ran_on_the_loop("small\n")
    assert not await ran_on_the_loop("large\n" * 400_000)
    assert (folder / "a").read_text() == "waited\nsmall\n" + "large\n" * 400_000


@pytest.mark.parametrize(
    "edits",
    [
        [Edit("a", "bc\n" * 100, True, None)],
        [Edit("ac"[n % 2] + "\n", "ca"[n % 2] + "\n", True, None) for n in range(20)],
    ],
)
def test_a_costly_edit_of_a_small_file_is_not_quick(local, edits):
    version = local.put("f", "a\r\nb\n" * 12000)["version"]
    batch = Batch((Change("edit", "f", version, edits=tuple(edits)),))
    with pytest.raises(on_loop.WouldBlock):
        on_loop.run(lambda: local.workspace.commit(batch, Actor("a")), on_loop=True)
