"""Splits standard input into messages, and refuses one as soon as it passes the size limit."""

import json
import re

from mcp import types
from mcp.shared.message import SessionMessage

from ..store.base.limits import MAX_FILE_BYTES

MAX_MESSAGE_BYTES = 3 * MAX_FILE_BYTES + 8 * 1024 * 1024
"""JSON that escapes all but ASCII, as Python's does, makes text up to three times its size."""
_KEPT_BYTES = 1024
_ID = rb'\s*"id"\s*:\s*(-?(?:0|[1-9]\d{0,18})|"[ !#-\[\]-~]*")\s*'
_OTHER = rb'\s*"(?:jsonrpc|method)"\s*:\s*"[^"]*"\s*'
# Some clients put the id before the parameters, and some after them.
_ID_FIRST = re.compile(rb"\s*\{(?:%s,)*%s," % (_OTHER, _ID))
_ID_LAST = re.compile(rb",%s(?:,%s)*\}\s*\Z" % (_ID, _OTHER))


Line = bytes | bytearray


class Splitter:
    def __init__(self) -> None:
        self.partial = bytearray()
        """This is the start of the next message, or the latest part of one that is too large."""
        self._too_large = False
        self._refused = False

    def feed(self, chunk: bytes) -> list[Line | SessionMessage]:
        """Return the lines that a chunk completes, and the replies to those that are too large."""
        if not self.partial and 0 < chunk.find(b"\n") == len(chunk) - 1 <= MAX_MESSAGE_BYTES:
            return [chunk]  # Most messages come whole and alone, and need no copy.
        found: list[Line | SessionMessage] = []
        start = 0
        while (end := chunk.find(b"\n", start)) >= 0:
            found += self._add(memoryview(chunk)[start:end])
            if self._too_large and not self._refused:
                found.append(_refusal(_ID_LAST.search(self.partial)))
            elif self.partial and not self._too_large:
                found.append(self.partial)
            self.partial, self._too_large, self._refused = bytearray(), False, False
            start = end + 1
        return found + self._add(memoryview(chunk)[start:])

    def _add(self, piece: memoryview) -> list[SessionMessage]:
        self.partial += piece
        named = None
        if len(self.partial) > MAX_MESSAGE_BYTES and not self._too_large:
            named = _ID_FIRST.match(self.partial[:_KEPT_BYTES])
            self._too_large, self._refused = True, named is not None
        if self._too_large:
            self.partial = self.partial[-_KEPT_BYTES:]
        return [_refusal(named)] if named else []


def as_line(message: Line) -> Line | str:
    """Return what the SDK is to parse. It answers a surrogate under the request's own id."""
    try:
        if not message.isascii():
            message.decode()
    except UnicodeDecodeError:
        return message.decode("utf-8", "surrogateescape")
    return message


def _refusal(named: re.Match[bytes] | None) -> SessionMessage:
    error = types.ErrorData(
        code=types.INVALID_REQUEST,
        message=f"too_large: Nothing was done. A message has at most {MAX_MESSAGE_BYTES >> 20} MB, "
        "and a file 64 MB. Send less at a time.",
    )
    request = json.loads(named[1]) if named else None
    return SessionMessage(types.JSONRPCError(jsonrpc="2.0", id=request, error=error))
