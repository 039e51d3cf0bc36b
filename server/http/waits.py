"""Cuts idle requests short when their token is revoked or the server shuts down."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

import anyio
from starlette.types import Message, Send

from ...store.base.errors import GateError
from .bearers import Bearers
from .wire import respond

_CHECK_SECONDS = 0.5
_REVOKED = GateError("not_allowed", "Your token has been revoked.")
_STOPPING = GateError("busy", "The server is shutting down. Call again.")
_UNSURE = GateError("io_error", "The store cannot be reached to check your token. Call again.")


class Waits:
    def __init__(self, bearers: Bearers) -> None:
        self._bearers = bearers
        self._stopping = asyncio.Event()

    def stop(self) -> None:
        self._stopping.set()

    async def serve(
        self,
        digest: bytes,
        handle: Callable[[Send], Awaitable[None]],
        last_word: Callable[[GateError], bytes],
        send: Send,
    ) -> None:
        """Run `handle`. The token is checked before all that it sends, and while it is idle."""
        head: Message | None = None
        started = finished = False
        ending: GateError | None = None

        async def end(reason: GateError) -> None:
            nonlocal ending
            ending = ending or reason
            group.cancel_scope.cancel()
            await anyio.sleep_forever()

        async def checked_send(message: Message) -> None:
            nonlocal head, started, finished
            if message["type"] == "http.response.start":
                head = message  # Held back, so that a refusal can still take its place.
                return
            try:
                if not await self._bearers.find(digest):
                    await end(_REVOKED)
            except GateError:
                await end(_UNSURE)
            if head and not started:
                started = True
                await send(head)
            await send(message)
            finished = not message.get("more_body")

        async def watch() -> None:
            while not self._stopping.is_set():
                # All waits check on the same beat, and so share one query.
                with anyio.move_on_after(_CHECK_SECONDS - anyio.current_time() % _CHECK_SECONDS):
                    await self._stopping.wait()
                # A wait outlives a restart of the database, since it sends nothing meanwhile.
                with suppress(GateError):
                    if not self._stopping.is_set() and not await self._bearers.find(digest):
                        await end(_REVOKED)
            await end(_STOPPING)

        async with anyio.create_task_group() as group:
            group.start_soon(watch)
            await handle(checked_send)
            group.cancel_scope.cancel()
        if finished:
            return
        answer = last_word(ending or _STOPPING)
        if started:
            event = b"event: message\r\ndata: %b\r\n\r\n" % answer
            await send({"type": "http.response.body", "body": event})
        else:
            await respond(send, 200, answer)
