"""Lets a browser in by a one-time link, and from then on by a session that only the page holds.

The session is no cookie, since a browser sends cookies to every port of a host. It lives in the
page's own storage, which is kept apart by port, and goes in a header that other sites cannot set.
"""

import secrets
from collections.abc import Callable
from hashlib import sha256

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; "
    "img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'",
    "cache-control": "no-store",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
}


class Guard:
    def __init__(self, app: ASGIApp, port: int, announce: Callable[[str], None]) -> None:
        """`announce` is given the next link, each time that one is used up."""
        self._app = app
        self._port = port
        self._announce = announce
        ending = "" if port == 80 else f":{port}"
        self._hosts = {f"127.0.0.1{ending}", f"localhost{ending}"}
        self._token = secrets.token_urlsafe(24)
        self._sessions: set[bytes] = set()

    @property
    def link(self) -> str:
        # A fragment is sent to no server, and so gets into no log.
        return f"http://127.0.0.1:{self._port}/#token={self._token}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        await (self._answer(scope) or self._app)(scope, receive, send_with_headers)

    def _answer(self, scope: Scope) -> Response | None:
        """Return the guard's own answer, or None to let the request through."""
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        if host not in self._hosts or headers.get("origin") not in (None, f"http://{host}"):
            return _refusal(403, "This page answers only to itself, at 127.0.0.1 or localhost.")
        if not scope["path"].startswith("/api/"):
            return None
        offered = _hashed(headers.get("authorization", "").removeprefix("Bearer "))
        if (scope["method"], scope["path"]) == ("POST", "/api/session"):
            if offered != _hashed(self._token):
                return _refusal(401, "That link has been used already, or is from an earlier run.")
            session, self._token = secrets.token_urlsafe(32), secrets.token_urlsafe(24)
            self._sessions.add(_hashed(session))
            self._announce(self.link)
            return JSONResponse({"session": session})
        return None if offered in self._sessions else _refusal(401, "This browser has no session.")


def _hashed(secret: str) -> bytes:
    """Comparing hashes tells a stopwatch nothing about the secret."""
    return sha256(secret.encode()).digest()


def _refusal(status: int, message: str) -> Response:
    return JSONResponse({"error": "not_allowed", "message": message}, status)
