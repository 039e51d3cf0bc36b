"""Runs a plain `tools/call` on the thread that read it, without the SDK's dispatch, which is slow.

It goes by example: once the SDK has accepted a call, the next one with the same envelope needs no
second opinion. Everything else goes to the SDK, and so does a call that finds another under way.
"""

import threading
from collections.abc import Callable, Generator
from contextlib import contextmanager
from functools import partial
from typing import Any

from ..tools.tool import ToolCall
from .framing import Line
from .hooks.endpoint import TOOL as HOOK_TOOL
from .hooks.endpoint import Endpoint
from .plain_calls import CallerOf, Context, Example, PlainCall, envelope, parsed, plain_call
from .scheduler import Scheduler

Send = Callable[[bytes], None]


class Direct:
    def __init__(self, scheduler: Scheduler, hooks: Endpoint) -> None:
        self._scheduler, self._hooks = scheduler, hooks
        toolbox = scheduler.toolbox
        self._tools = {HOOK_TOOL, *toolbox.offered} - toolbox.waiting
        self._mutex = threading.Lock()
        self._example: Example | None = None
        self._latest: object = None
        """The id of the request that went to the SDK last."""
        self._in_sdk = 0
        """How many calls the SDK has under way, apart from those that wait."""
        self._running: tuple[int | str, ToolCall] | None = None
        self._is_closed = False

    def take(self, line: Line) -> Callable[[Send], None] | None:
        """Return the work that answers a line, or None if the SDK must be given it."""
        message = parsed(line)
        if message and "id" not in message:
            self._heed(message)
            return None
        plain = plain_call(message, self._tools)
        with self._mutex:
            example = self._example if self.is_idle() and not self._is_closed else None
            if not (plain and example and envelope(plain.meta) == example.envelope):
                # No call may overtake this one, so all go the same way until the SDK has it.
                self._example, self._latest = None, message.get("id")
                return None
            # A hook's `_meta` may be that of the call to come, whose name is only given out once.
            caller = example.caller_of({} if plain.name == HOOK_TOOL else plain.meta)
            call = ToolCall(plain.name, plain.arguments, caller)
            self._running = plain.request, call
        return partial(self._run, plain, example, call)

    @contextmanager
    def accepted(self, context: Context, caller_of: CallerOf) -> Generator[None]:
        blocks = (context.params or {}).get("name") not in self._scheduler.toolbox.waiting
        with self._mutex:
            self._in_sdk += blocks
            if context.request_id == self._latest:
                self._example = Example.of(context, caller_of)
        try:
            yield
        finally:
            self._in_sdk -= blocks

    def is_idle(self) -> bool:
        return not (self._running or self._in_sdk)

    def close(self) -> None:
        """Cancel the call that is running, and take no more."""
        with self._mutex:
            self._is_closed = True
            if running := self._running:
                running[1].cancel()

    def _run(self, plain: PlainCall, example: Example, call: ToolCall, send: Send) -> None:
        try:
            if call.name == HOOK_TOOL:
                reply, results = self._hooks.call(call.arguments, plain.meta), "text"
            else:
                reply, results = self._scheduler.call_here(call), call.caller.client.results
            if not call.is_cancelled:
                send(example.answer(plain, reply, results))
        finally:
            self._running = None

    def _heed(self, notification: dict[str, Any]) -> None:
        match notification, self._running:
            case {"method": "notifications/cancelled", "params": {"requestId": named}}, (own, call):
                if str(named) == str(own):  # To the SDK too, 7 and "7" are one request.
                    call.cancel()
            case _:
                pass
