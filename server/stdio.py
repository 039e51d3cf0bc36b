"""Serves MCP on standard input and output.

The SDK's own streams hop to a thread for every read, write and flush, and turn bytes that are not
UTF-8 into U+FFFD. These keep its handling of messages, and do neither.
"""

import asyncio
import io
import os
import stat
import sys
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from itertools import islice
from typing import Any, Self, cast

import anyio
import anyio.to_thread
from mcp.server import Server
from mcp.server.stdio import stdio_server
from mcp.shared.message import SessionMessage

from .direct import Direct
from .framing import Line, Splitter, as_line
from .tuning import tune_process

_CHUNK = 1 << 20
_UNREAD_SECONDS = 2
"""A reply waits this long to be read by a client that has hung up."""


async def serve_stdio(server: Server[Any], direct: Direct | None = None) -> None:
    tune_process()
    # Whatever else prints must miss the wire.
    wire = os.dup(1)
    os.dup2(2, 1)
    options = server.create_initialization_options()
    if sys.platform != "win32" and _is_pipe(0) and _is_pipe(wire):
        lines = _Lines(0)
        lines.output = output = _Output(wire, lines)
        # The SDK parses the input, and answers what is malformed. Replies go straight out.
        async with (
            stdio_server(cast(Any, lines), cast(Any, output)) as (incoming, unused),
            unused,
        ):
            lines.reply, lines.direct = output.send, direct
            await server.run(incoming, output, options)
        return
    lines = _Lines(0, on_thread=True)
    stdout = io.TextIOWrapper(os.fdopen(wire, "wb"), "utf-8", newline="\n")
    async with stdio_server(cast(Any, lines), anyio.wrap_file(stdout)) as (incoming, outgoing):
        lines.reply = outgoing.send
        await server.run(incoming, outgoing, options)


class _Lines:
    reply: Callable[[SessionMessage], Awaitable[None]]
    direct: Direct | None = None
    output: "_Output | None" = None
    """With both of these, the SDK never sees a line that `direct` has answered."""

    def __init__(self, fd: int, *, on_thread: bool = False) -> None:
        """Only a pipe can be read on the event loop, and not on Windows."""
        self._fd = fd
        self._on_thread = on_thread
        self._splitter = Splitter()
        self._lines: deque[Line | SessionMessage] = deque()
        self._last: Line = b""
        self._idle = False
        """The SDK has dealt with all earlier lines, and waits for the next."""
        self._declined: Line | None = None
        self.closed = False
        self._arrived = asyncio.Event()
        if not on_thread:
            _prepare(fd)
            asyncio.get_running_loop().add_reader(fd, self._read)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Line | str:
        if isinstance(self._last, bytearray):
            # The SDK has parsed it, but would hold on to it all through the call.
            self._last.clear()
        while True:
            if self.output:
                await self.output.drain()
            if self._lines:
                if isinstance(line := self._lines.popleft(), SessionMessage):
                    await self.reply(line)
                elif line is self._declined or not self._answer(line):
                    self._last = line
                    return as_line(line)
                elif self._lines:
                    await asyncio.sleep(0)  # A long run of calls must not starve the waits.
            elif self.closed:
                break
            elif self._on_thread:
                stdin = cast(io.BufferedReader, sys.stdin.buffer)
                self._take(await anyio.to_thread.run_sync(stdin.read1, _CHUNK))
            else:
                self._arrived.clear()
                self._idle = True
                try:
                    await self._arrived.wait()
                finally:
                    self._idle = False
        raise StopAsyncIteration

    def _read(self) -> None:
        try:
            chunk = os.read(self._fd, _CHUNK)
        except BlockingIOError:
            return
        except OSError:
            chunk = b""
        if not chunk:
            asyncio.get_running_loop().remove_reader(self._fd)
        self._take(chunk)

    def _take(self, chunk: bytes) -> None:
        self.closed = not chunk
        self._lines += self._splitter.feed(chunk or b"\n")
        # The usual call is answered right here, which spares a turn of the event loop.
        is_next = self._idle and len(self._lines) == 1 and self.output and self.output.is_drained()
        if is_next and isinstance(line := self._lines[0], Line) and self._answer(line):
            self._lines.clear()
        if self._lines or self.closed:
            self._idle = False
            self._arrived.set()

    def _answer(self, line: Line) -> bool:
        if self.direct and self.output and (data := self.direct.answer(line)):
            self.output.put_line(data)
            return True
        self._declined = line
        return False


class _Output:
    """This is a stream of messages, and the text file that the SDK writes its own errors to."""

    def __init__(self, fd: int, lines: _Lines) -> None:
        self._fd = fd
        self._lines = lines
        self._unsent: deque[memoryview] = deque()
        self._moved = asyncio.Event()
        _prepare(fd)

    async def send(self, item: SessionMessage, /) -> None:
        message = item.message
        self.put_line(
            message.__pydantic_serializer__.to_json(message, by_alias=True, exclude_unset=True)
        )
        await self.drain()

    async def write(self, text: str) -> None:
        self._put(text.encode())
        await self.drain()

    def put_line(self, data: bytes) -> None:
        """Send what the pipe takes now, and the rest as soon as it has room."""
        self._put(data, b"\n")

    def is_drained(self) -> bool:
        return not self._unsent

    async def drain(self) -> None:
        while self._unsent:
            self._moved.clear()
            with anyio.move_on_after(_UNREAD_SECONDS, shield=True) as waiting:
                await self._moved.wait()
            if waiting.cancelled_caught and self._lines.closed:
                self._unsent.clear()

    def _put(self, *pieces: bytes) -> None:
        is_next = not self._unsent
        self._unsent += map(memoryview, pieces)
        if is_next and not self._write():
            asyncio.get_running_loop().add_writer(self._fd, self._go_on)

    def _go_on(self) -> None:
        if self._write():
            asyncio.get_running_loop().remove_writer(self._fd)
        self._moved.set()

    def _write(self) -> bool:
        """Return whether all is out."""
        assert sys.platform != "win32"
        try:
            while self._unsent:
                # With a line's end in the same call, the client wakes once and gets all of it.
                written = os.writev(self._fd, list(islice(self._unsent, 2)))
                while self._unsent and written >= len(self._unsent[0]):
                    written -= len(self._unsent.popleft())
                if written:
                    self._unsent[0] = self._unsent[0][written:]
        except BlockingIOError:
            return False
        except OSError:
            self._unsent.clear()  # The client has gone, and its input will end too.
        return True

    async def flush(self) -> None:
        pass

    aclose = flush

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, exc_type: object, exc_val: object, exc_tb: object) -> None:
        pass


def _is_pipe(fd: int) -> bool:
    mode = os.fstat(fd).st_mode
    return stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)


def _prepare(fd: int) -> None:
    """Unblock a pipe, and widen it: its usual 64 KB make a large message many small turns."""
    if sys.platform != "win32":
        os.set_blocking(fd, False)
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):
            fcntl.fcntl(fd, fcntl.F_SETPIPE_SZ, _CHUNK)
