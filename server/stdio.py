"""Serves MCP on standard input and output, in the same way on every system.

The thread that reads a plain call also runs it and writes the reply. A second thread stands by,
and takes over the reading when a call is slow. All other messages go to the SDK, on the event loop.
The SDK's own streams would hop to a thread and back for every read, write and flush, and turn
bytes that are not UTF-8 into U+FFFD.
"""

import asyncio
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any, Self, cast

import anyio
from mcp.server import Server
from mcp.server.stdio import stdio_server
from mcp.shared.message import SessionMessage

from .direct import Direct
from .framing import Line, Splitter, as_line
from .lanes import SLOW_SECONDS
from .tuning import tune_process

_CHUNK = 1 << 20
_PIECE = 1 << 18
"""A long reply is written in pieces, which show whether the client is still reading."""
_UNREAD_SECONDS = 2
"""A reply waits this long to be read by a client that has hung up."""
_LAST_CALLS_SECONDS = 1
"""When the input ends, the calls under way have this long before they are cancelled."""
_POLL_SECONDS = 0.002


async def serve_stdio(server: Server[Any], direct: Direct | None = None) -> None:
    tune_process()
    # Whatever else prints must miss the wire.
    output = _Output(os.dup(1))
    os.dup2(2, 1)
    lines = _Input(0, output, direct)
    try:
        # The SDK parses the input, and answers what is malformed. Replies go straight out.
        async with stdio_server(cast(Any, lines), cast(Any, output)) as (incoming, unused), unused:
            await server.run(incoming, output, server.create_initialization_options())
    finally:
        output.is_closing = True
        with anyio.CancelScope(shield=True):
            if direct:
                direct.close()
            while await output.drain() and direct and not direct.is_idle():
                await anyio.sleep(_POLL_SECONDS)


class _Input:
    """Gives the SDK the lines that `direct` does not take."""

    def __init__(self, fd: int, output: "_Output", direct: Direct | None) -> None:
        self._fd, self._output, self._direct = fd, output, direct
        self._loop = asyncio.get_running_loop()
        self._splitter = Splitter()
        self._unhandled: deque[Line | SessionMessage] = deque()
        self._for_sdk: asyncio.Queue[Line | SessionMessage | None] = asyncio.Queue()
        self._last: Line = b""
        self._reading = threading.Lock()
        """The reader holds this, except while it runs a call."""
        self._calls = 0
        self._called = threading.Event()
        _prepare(fd)
        self._reading.acquire()
        for is_reader in (True, False):
            _start_thread("casgate input", partial(self._take_turns, is_reader))

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Line | str:
        _discard(self._last)  # The SDK has parsed it, but would hold on to it all through the call.
        while (line := await self._for_sdk.get()) is not None:
            await self._output.drain()
            if not isinstance(line, SessionMessage):
                self._last = line
                return as_line(line)
            await self._output.send(line)
        with anyio.move_on_after(_LAST_CALLS_SECONDS):
            await anyio.sleep(_POLL_SECONDS)  # The SDK has yet to start the last call.
            while self._direct and not self._direct.is_idle():
                await anyio.sleep(_POLL_SECONDS)
        raise StopAsyncIteration

    def _take_turns(self, is_reader: bool) -> None:
        try:
            while True:
                if not is_reader:
                    self._stand_by()
                is_reader = self._handle(self._next_line())
        except EOFError:
            pass
        finally:
            self._output.is_closing = True
            self._pass_on(None)

    def _next_line(self) -> Line | SessionMessage:
        while not self._unhandled:
            chunk = b""
            with suppress(OSError):
                chunk = os.read(self._fd, _CHUNK)
            if not chunk and not self._splitter.partial:
                raise EOFError
            self._unhandled += self._splitter.feed(chunk or b"\n")
        return self._unhandled.popleft()

    def _handle(self, line: Line | SessionMessage) -> bool:
        """Return whether this thread is still the reader."""
        if not (self._direct and isinstance(line, Line) and (run := self._direct.take(line))):
            self._pass_on(line)
            return True
        _discard(line)
        self._calls += 1
        self._reading.release()
        if not self._called.is_set():
            self._called.set()
        run(self._output.write_line)
        return self._reading.acquire(blocking=False)

    def _stand_by(self) -> None:
        """Return as the reader, once a call is slow. Waking for every call would cost too much."""
        while self._called.wait():
            calls = self._calls
            time.sleep(SLOW_SECONDS)
            if self._calls == calls:
                self._called.clear()
                if self._reading.acquire(blocking=False):
                    return

    def _pass_on(self, line: Line | SessionMessage | None) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._for_sdk.put_nowait, line)


class _Output:
    """This is a stream of messages, and the text file that the SDK writes its own errors to.

    A write may block, so a thread makes those of the event loop.
    """

    def __init__(self, fd: int) -> None:
        self._fd = fd
        self._writing = threading.Lock()
        self._queue: SimpleQueue[Callable[[], object]] = SimpleQueue()
        self._queued = self._dequeued = self._bytes_written = 0
        self._is_abandoned = False
        self.is_closing = False
        _prepare(fd)
        _start_thread("casgate output", self._work)

    def write_line(self, data: bytes) -> None:
        """This blocks until the client has room for all of it."""
        rest = memoryview(data)
        # An error means that the client has gone, and its input will end too.
        with self._writing, suppress(OSError):
            while len(rest) > _PIECE:
                rest = self._write(rest)
            # With a line's end in the same call, the client wakes once and gets all of it.
            rest = memoryview(b"%b\n" % rest)
            while rest:
                rest = self._write(rest)

    async def send(self, item: SessionMessage, /) -> None:
        message = item.message
        await self._put(
            message.__pydantic_serializer__.to_json(message, by_alias=True, exclude_unset=True)
        )

    async def write(self, text: str) -> None:
        await self._put(text.removesuffix("\n").encode())

    async def drain(self) -> bool:
        """Wait until all is written. Return False if the client has hung up and reads no more."""
        if self._is_abandoned or not (self._queued > self._dequeued or self._writing.locked()):
            return not self._is_abandoned
        drained, loop = asyncio.Event(), asyncio.get_running_loop()

        def report() -> None:
            with self._writing, suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(drained.set)

        self._queue.put(report)
        while not (drained.is_set() or self._is_abandoned):
            before = self._bytes_written
            with anyio.move_on_after(_UNREAD_SECONDS, shield=True) as waiting:
                await drained.wait()
            if waiting.cancelled_caught and self.is_closing and self._bytes_written == before:
                self._is_abandoned = True
        return not self._is_abandoned

    async def _put(self, data: bytes) -> None:
        def write() -> None:
            self.write_line(data)
            self._dequeued += 1

        # Waiting for the messages before it bounds the queue, and costs the usual one nothing.
        if await self.drain():
            self._queued += 1
            self._queue.put(write)

    def _write(self, data: memoryview) -> memoryview:
        written = os.write(self._fd, data[:_PIECE])
        self._bytes_written += written
        return data[written:]

    def _work(self) -> None:
        while True:
            self._queue.get()()

    async def flush(self) -> None:
        pass

    aclose = flush

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, exc_type: object, exc_val: object, exc_tb: object) -> None:
        pass


def _start_thread(name: str, work: Callable[[], None]) -> None:
    """It may be blocked in a pipe for good, so the process does not wait for it."""
    threading.Thread(target=work, name=name, daemon=True).start()


def _discard(line: Line) -> None:
    if isinstance(line, bytearray):
        line.clear()


def _prepare(fd: int) -> None:
    """Make a pipe block, and widen it: its usual 64 KB make a large message many small turns."""
    if sys.platform != "win32":
        os.set_blocking(fd, True)
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):
            fcntl.fcntl(fd, fcntl.F_SETPIPE_SZ, _CHUNK)
