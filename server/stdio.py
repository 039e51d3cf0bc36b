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
from contextlib import suppress
from typing import Any, Self, cast

import anyio
from mcp.server import Server
from mcp.server.stdio import stdio_server
from mcp.shared.message import SessionMessage

from .tuning import tune_process

_CHUNK = 1 << 20
_UNREAD_SECONDS = 2
"""A reply waits this long to be read by a client that has hung up."""


async def serve_stdio(server: Server[Any]) -> None:
    tune_process()
    # Whatever else prints must miss the wire.
    wire = os.dup(1)
    os.dup2(2, 1)
    options = server.create_initialization_options()
    if sys.platform != "win32" and _is_pipe(0) and _is_pipe(wire):
        lines = _Lines(0)
        output = _Output(wire, lines)
        # The SDK parses the input, and answers what is malformed. Replies go straight out.
        async with (
            stdio_server(cast(Any, lines), cast(Any, output)) as (incoming, unused),
            unused,
        ):
            await server.run(incoming, output, options)
        return
    stdin = io.TextIOWrapper(sys.stdin.buffer, "utf-8", "surrogateescape")
    stdout = io.TextIOWrapper(os.fdopen(wire, "wb"), "utf-8", newline="\n")
    async with stdio_server(anyio.wrap_file(stdin), anyio.wrap_file(stdout)) as streams:
        await server.run(*streams, options)


class _Lines:
    def __init__(self, fd: int) -> None:
        self._fd = fd
        self._partial = bytearray()
        self._lines: deque[bytearray] = deque()
        self._last = bytearray()
        self.closed = False
        self._arrived = asyncio.Event()
        _widen(fd)
        os.set_blocking(fd, False)
        asyncio.get_running_loop().add_reader(fd, self._read)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytearray | str:
        self._last.clear()  # The SDK has parsed it, but would hold on to it all through the call.
        while not self._lines:
            if self.closed:
                raise StopAsyncIteration
            self._arrived.clear()
            await self._arrived.wait()
        line = self._last = self._lines.popleft()
        try:
            if not line.isascii():
                line.decode()
        except UnicodeDecodeError:
            # The SDK answers a surrogate with a parse error, under the request's own id.
            return line.decode("utf-8", "surrogateescape")
        return line

    def _read(self) -> None:
        try:
            chunk = os.read(self._fd, _CHUNK if self._partial else _CHUNK // 16)
        except BlockingIOError:
            return
        except OSError:
            chunk = b""
        if not chunk:
            asyncio.get_running_loop().remove_reader(self._fd)
            self.closed, chunk = True, b"\n"
        start = 0
        while (end := chunk.find(b"\n", start)) >= 0:
            self._partial += memoryview(chunk)[start:end]
            if self._partial:
                self._lines.append(self._partial)
                self._partial = bytearray()
            self._arrived.set()
            start = end + 1
        self._partial += memoryview(chunk)[start:]


class _Output:
    """This is a stream of messages, and the text file that the SDK writes its own errors to."""

    def __init__(self, fd: int, lines: _Lines) -> None:
        self._fd = fd
        self._lines = lines
        self._turn = asyncio.Lock()
        _widen(fd)
        os.set_blocking(fd, False)

    async def send(self, item: SessionMessage, /) -> None:
        message = item.message
        data = message.__pydantic_serializer__.to_json(message, by_alias=True, exclude_unset=True)
        await self._put(*([data + b"\n"] if len(data) < _CHUNK // 16 else [data, b"\n"]))

    async def write(self, text: str) -> None:
        await self._put(text.encode())

    async def _put(self, *pieces: bytes) -> None:
        async with self._turn:
            for left in map(memoryview, pieces):
                while left:
                    try:
                        left = left[os.write(self._fd, left) :]
                    except BlockingIOError:
                        # Half a message would spoil the next one too.
                        with anyio.move_on_after(_UNREAD_SECONDS, shield=True) as waiting:
                            await anyio.wait_writable(self._fd)
                        if waiting.cancelled_caught and self._lines.closed:
                            return
                    except (BrokenPipeError, ConnectionResetError):
                        return  # The client has gone, and its input will end too.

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


def _widen(fd: int) -> None:
    """A pipe holds 64 KB by default, which makes a large message many small turns."""
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):
            fcntl.fcntl(fd, fcntl.F_SETPIPE_SZ, _CHUNK)
