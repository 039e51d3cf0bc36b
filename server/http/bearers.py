"""Finds the token that a request's Authorization header names."""

import asyncio
from collections.abc import Mapping
from functools import partial
from hmac import compare_digest

from ...store.base.errors import GateError
from ...store.workspace import ENVIRONMENT_TOKEN, Token, Workspace, token_digest
from ..lanes import Lane
from .wire import Refusal


class Bearers:
    """Nothing is cached, so a revoked token fails its very next request on every replica.

    Requests that arrive during one query share the next, which keeps that cheap under load.
    """

    def __init__(self, workspace: Workspace, from_environment: bytes | None) -> None:
        self._tokens = workspace.tokens
        self._lane = Lane(1, 1, hold_loop=workspace.parallel_calls == 1)
        self._from_environment = from_environment or b""
        self._turn = asyncio.Lock()
        self._next: asyncio.Task[dict[bytes, Token]] | None = None
        """This query has not begun, so it still takes more digests."""
        self._asked = set[bytes]()

    async def admit(self, headers: Mapping[str, str]) -> tuple[Token, bytes]:
        """Return the request's token, and the digest with which to `find` it again."""
        scheme, _, secret = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            challenge = [(b"www-authenticate", b'Bearer realm="casgate"')]
            raise Refusal(401, "Send the header `Authorization: Bearer TOKEN`.", challenge)
        digest = token_digest(secret.strip().encode())
        try:
            token = await self.find(digest)
        except GateError:
            message = "Nothing was done: the store cannot be reached. Try again."
            raise Refusal(503, message, [(b"retry-after", b"1")]) from None
        if token is None:
            challenge = [(b"www-authenticate", b'Bearer realm="casgate", error="invalid_token"')]
            raise Refusal(401, "That token is wrong, or has been revoked.", challenge)
        return token, digest

    async def find(self, digest: bytes) -> Token | None:
        """Find a live token by its digest. Raise `GateError` where the store cannot say."""
        if compare_digest(digest, self._from_environment):
            return ENVIRONMENT_TOKEN
        self._asked.add(digest)
        self._next = self._next or asyncio.create_task(self._ask())
        return (await asyncio.shield(self._next)).get(digest)

    async def _ask(self) -> dict[bytes, Token]:
        async with self._turn:
            digests, self._asked, self._next = self._asked, set[bytes](), None
            return await self._lane.run(partial(self._tokens.live, digests))
