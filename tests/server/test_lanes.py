"""The threads that tool calls run on."""

import asyncio
import threading
from functools import partial

import pytest

from casgate.server.lanes import Lane


@pytest.mark.parametrize("hold_loop", [False, True])
async def test_a_stuck_call_holds_up_no_other_in_its_lane(hold_loop):
    lane, release = Lane(1, 4, hold_loop=hold_loop), threading.Event()
    stuck = [asyncio.create_task(lane.run(partial(release.wait, 60))) for _ in range(3)]
    await asyncio.sleep(0)
    assert await asyncio.gather(*(lane.run(partial(abs, -n)) for n in range(100))) == [*range(100)]
    with pytest.raises(ZeroDivisionError):
        await lane.run(partial(divmod, 1, 0))
    release.set()
    assert all(await asyncio.gather(*stuck))


async def test_cancelling_drops_a_queued_call_and_waits_for_a_running_one():
    lane, started, release, events = Lane(1, 1), threading.Event(), threading.Event(), []

    def commit():
        started.set()
        release.wait(60)
        events.append("ended")

    calls = [
        asyncio.create_task(lane.run(commit, partial(events.append, "told"))),
        asyncio.create_task(lane.run(partial(events.append, "queued"))),
    ]
    await asyncio.to_thread(started.wait, 60)
    for call in calls:
        call.cancel()
    await asyncio.wait(calls[1:])
    assert not calls[0].done()
    release.set()
    await asyncio.wait(calls)
    assert await lane.run(events.copy) == ["told", "ended"]
