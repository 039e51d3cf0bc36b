"""Calls the tools directly, in the client's own process."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import anyio
from anyio import to_thread

from ..server.scheduler import Scheduler
from ..store.base.errors import GateError
from ..store.base.names import derive
from ..store.workspace import Workspace
from ..tools.tool import Caller, Reply, ToolCall
from ..tools.toolbox import Toolbox
from .errors import Unreachable
from .types import CONVERSATION, DEFAULT_AGENT, Call, Folders


@asynccontextmanager
async def connect(where: Folders) -> AsyncGenerator[Call]:
    opening = partial(
        Workspace.open,
        where.folders,
        where.store,
        name=where.workspace,
        read_only=where.read_only,
        excludes=where.exclude,
        writable=where.writable,
        holder="a casgate client",
    )
    try:
        workspace = await to_thread.run_sync(opening)
    except GateError as error:
        raise Unreachable(f"casgate did not start: {error.message}") from None
    scheduler = Scheduler(Toolbox(read_only=where.read_only), workspace.parallel_calls)
    caller = Caller(workspace, derive(DEFAULT_AGENT, CONVERSATION.get()).name)
    running: dict[asyncio.Task[Reply | None], anyio.CancelScope] = {}

    async def run(tool: str, arguments: dict[str, Any], scope: anyio.CancelScope) -> Reply | None:
        with scope:
            return await scheduler.call(ToolCall(tool, arguments, caller))

    async def call(tool: str, arguments: dict[str, Any]) -> dict[str, Any]:
        # asyncio's own cancellation would abandon the worker thread in the middle of a commit.
        # A cancel scope stops it before the commit point, or lets it finish.
        scope = anyio.CancelScope()
        task = asyncio.create_task(run(tool, arguments, scope))
        running[task] = scope
        task.add_done_callback(running.pop)
        try:
            reply = await asyncio.shield(task)
        except asyncio.CancelledError:
            scope.cancel()
            raise
        if reply is None:
            raise Unreachable("The client was closed.")
        reply.learn()
        return reply.data

    try:
        yield call
    finally:
        for scope in running.values():
            scope.cancel()
        with anyio.CancelScope(shield=True):
            await asyncio.gather(*running, return_exceptions=True)
            await to_thread.run_sync(workspace.close)
