"""Tells clients of changes to resources, in both eras of the protocol.

A folder's URI stands for everything below it. Nothing is watched until somebody subscribes.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

import anyio
import mcp_types as types
from mcp.server.connection import Connection
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ResourceUpdated
from mcp.shared.exceptions import MCPError

from ..store.base.errors import GateError
from ..store.workspace import Tracker, Workspace
from .lanes import in_thread
from .plain_calls import Context
from .resources import Reach, answer, path_of

MAX_SUBSCRIPTIONS = 200

_PAUSE_SECONDS = 0.1
_REST_PER_LOOK = 9
_LONGEST_REST_SECONDS = 1.0
_STATE = "casgate.subscriptions"


class Subscriptions:
    def __init__(self, reach: Reach) -> None:
        self._reach = reach
        self._turn = anyio.Lock()
        self._rested = 0.0

    async def listen(
        self, context: Context, params: types.SubscriptionsListenRequestParams
    ) -> types.SubscriptionsListenResult:
        """Subscribe as from protocol 2026-07-28. The answer leaves out the URIs out of reach."""
        workspace = self._reach(context)
        uris = list(dict.fromkeys(params.notifications.resource_subscriptions or ()))
        _check_count(len(uris))
        trackers = await answer(context, partial(_trackers, workspace, uris))
        honoured = types.SubscriptionFilter(resource_subscriptions=list(trackers))
        # A bus of its own, so that no stream hears what only another token may reach.
        bus, result = InMemorySubscriptionBus(), types.SubscriptionsListenResult()
        async with anyio.create_task_group() as tasks:
            for uri, tracker in trackers.items():
                tell = partial(bus.publish, ResourceUpdated(uri))
                tasks.start_soon(self._follow, workspace, tracker, tell)
            params = params.model_copy(update={"notifications": honoured})
            result = await ListenHandler(bus)(context, params)
            tasks.cancel_scope.cancel()
        return result

    async def subscribe(
        self, context: Context, params: types.SubscribeRequestParams
    ) -> types.EmptyResult:
        """Subscribe as before protocol 2026-07-28, for as long as the connection lasts."""
        workspace, uri = self._reach(context), params.uri
        tracker = await answer(context, lambda: workspace.tracker(path_of(uri)))
        followers = _followers(context)
        if uri not in followers:
            _check_count(len(followers) + 1)
            tell = partial(context.session.send_resource_updated, uri)
            followers[uri] = asyncio.create_task(self._follow(workspace, tracker, tell))
        return types.EmptyResult()

    async def unsubscribe(
        self, context: Context, params: types.UnsubscribeRequestParams
    ) -> types.EmptyResult:
        if follower := _followers(context).pop(params.uri, None):
            follower.cancel()
        return types.EmptyResult()

    async def _follow(
        self, workspace: Workspace, tracker: Tracker, tell: Callable[[], Awaitable[None]]
    ) -> None:
        async with workspace.watch(tracker.path) as wake:
            scan = True
            while True:
                try:
                    if await self._look(tracker, scan):
                        await tell()
                except GateError:
                    await anyio.sleep(1)  # A busy or failing store may recover, and rings no bell.
                    continue
                await anyio.sleep(_PAUSE_SECONDS)
                scan = bool(await wake())

    async def _look(self, tracker: Tracker, scan: bool) -> bool:
        """Every commit wakes every subscription, so they take turns, and leave the tools room."""
        async with self._turn:
            await anyio.sleep_until(self._rested)
            start = anyio.current_time()
            changed = await in_thread("subscriptions", partial(tracker.has_changed, scan))
            end = anyio.current_time()
            self._rested = end + min(_REST_PER_LOOK * (end - start), _LONGEST_REST_SECONDS)
            return changed


def _trackers(workspace: Workspace, uris: list[str]) -> dict[str, Tracker]:
    found: dict[str, Tracker] = {}
    for uri in uris:
        with suppress(GateError):
            found[uri] = workspace.tracker(path_of(uri))
    return found


def _followers(context: Context) -> dict[str, asyncio.Task[None]]:
    """Return the connection's tasks, by URI. They end with it."""
    # The SDK offers `state` and `exit_stack` to handlers, but gives them no public way there.
    connection: Connection = context.session._connection  # pyright: ignore[reportPrivateUsage]
    if context.request is not None and connection.session_id is None:
        raise MCPError(
            types.INVALID_REQUEST,
            "This HTTP server keeps no sessions to notify. Call wait_for_change, or use "
            "subscriptions/listen from protocol 2026-07-28.",
        )
    if _STATE not in connection.state:
        followers: dict[str, asyncio.Task[None]] = {}

        async def end() -> None:
            for follower in followers.values():
                follower.cancel()
            await asyncio.gather(*followers.values(), return_exceptions=True)

        connection.state[_STATE] = followers
        connection.exit_stack.push_async_callback(end)
    return connection.state[_STATE]


def _check_count(count: int) -> None:
    if count > MAX_SUBSCRIPTIONS:
        raise MCPError(
            types.INVALID_PARAMS,
            f"too_large: At most {MAX_SUBSCRIPTIONS} subscriptions. Subscribe to their folder.",
        )
