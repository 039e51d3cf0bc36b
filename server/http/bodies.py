"""Takes in a request's body, with bounded memory."""

import asyncio
from collections.abc import AsyncGenerator, Mapping
from contextlib import asynccontextmanager
from tempfile import SpooledTemporaryFile

from starlette.types import Receive

from ..framing import MAX_MESSAGE_BYTES
from .wire import Refusal

_MB = 1024 * 1024
MAX_BODY_BYTES = MAX_MESSAGE_BYTES
SMALL_BODY_BYTES = 4 * _MB
"""This is enough for any call that carries no file."""
_LARGE_AT_ONCE = 2


class Bodies:
    """A large body waits on disk until all of it is known to fit, and until it has its turn."""

    def __init__(self) -> None:
        self._turns = asyncio.Semaphore(_LARGE_AT_ONCE)

    @asynccontextmanager
    async def take(
        self, headers: Mapping[str, str], receive: Receive, *, read_only: bool
    ) -> AsyncGenerator[bytes]:
        limit = SMALL_BODY_BYTES if read_only else MAX_BODY_BYTES
        _check_size(int(headers.get("content-length", 0)), limit)
        chunk, more = await _next_chunk(receive)
        if not more and len(chunk) <= SMALL_BODY_BYTES:
            yield chunk
            return
        with SpooledTemporaryFile(SMALL_BODY_BYTES) as spool:
            try:
                size = spool.write(chunk)
                while more:
                    chunk, more = await _next_chunk(receive)
                    _check_size(size + len(chunk), limit)
                    size += spool.write(chunk)
                spool.seek(0)
            except OSError as error:
                message = (
                    f"Nothing was done: the server's temporary folder failed ({error.strerror})."
                )
                raise Refusal(507, message) from None
            if size <= SMALL_BODY_BYTES:
                yield spool.read()
                return
            async with self._turns:
                yield await asyncio.to_thread(spool.read)


async def _next_chunk(receive: Receive) -> tuple[bytes, bool]:
    message = await receive()
    if message["type"] != "http.request":
        raise Refusal(400, "The request ended before its body did.")
    return message.get("body", b""), message.get("more_body", False)


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        advice = (
            'A file has at most 64 MB; send binary content with encoding "base64".'
            if limit == MAX_BODY_BYTES
            else "Your access is read-only."
        )
        message = f"too_large: Nothing was written. A request has at most {limit // _MB} MB."
        raise Refusal(413, f"{message} {advice}")
