"""Sends plain HTTP answers and refusals."""

import json
from collections.abc import Sequence

from starlette.types import Send

Headers = Sequence[tuple[bytes, bytes]]
JSON = b"application/json"
ARRIVED = "casgate.arrived"
"""Under this key, a request's scope has the time at which its headers were in."""
HAS_HUNG_UP = "casgate.has_hung_up"
"""Under this key it has a function, which says whether the connection has ended."""
_INVALID_REQUEST = -32600


class Refusal(Exception):
    """Ends a request that has had no answer yet."""

    def __init__(self, status: int, message: str, headers: Headers = ()) -> None:
        super().__init__(message)
        self.status = status
        self.headers = headers

    async def send(self, send: Send) -> None:
        """Send it as a JSON-RPC error, whose message MCP clients pass on."""
        error = {"code": _INVALID_REQUEST, "message": str(self)}
        body = json.dumps({"jsonrpc": "2.0", "id": None, "error": error}).encode()
        await respond(send, self.status, body, JSON, self.headers)


async def respond(
    send: Send, status: int, body: bytes, media_type: bytes = JSON, headers: Headers = ()
) -> None:
    headers = [(b"content-type", media_type), (b"content-length", b"%d" % len(body)), *headers]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": body})
