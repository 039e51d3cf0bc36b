"""Bounds the headers in uvicorn's fast HTTP parser, and adds to what a request's scope tells."""

import time
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from .wire import ARRIVED, HAS_HUNG_UP

_MAX_HEAD_BYTES = 64 * 1024


class BoundedProtocol(HttpToolsProtocol):
    _pending = 0
    """This many bytes have come since the parser last handed anything on."""

    def data_received(self, data: bytes) -> None:
        self._pending += len(data)
        super().data_received(data)
        if self._pending > _MAX_HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response("The request's headers are too large.")

    def on_headers_complete(self) -> None:
        self._pending = 0
        scope = cast(dict[str, Any], self.scope)
        scope[ARRIVED], scope[HAS_HUNG_UP] = time.monotonic(), self.transport.is_closing
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._pending = 0
        super().on_body(body)
