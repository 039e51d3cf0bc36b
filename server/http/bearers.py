"""Finds the token that a request's Authorization header names."""

import asyncio
from collections.abc import Mapping
from functools import partial
from hmac import compare_digest
from itertools import islice

from ...store.base.errors import GateError
from ...store.workspace import ENVIRONMENT_TOKEN, Token, Workspace, token_digest
from ..lanes import Lane
from .wire import Refusal

_DIGESTS_PER_QUERY = 500


class Bearers:
    """Nothing is cached, so a revoked token fails its very next request on every replica.

    Requests that arrive during one query share the next, which keeps that cheap under load.
    """

    def __init__(self, workspace: Workspace, from_environment: bytes | None) -> None:
        self._tokens = workspace.tokens
        self._lane = Lane(1, 1, hold_loop=workspace.parallel_calls == 1)
        self._from_environment = from_environment or b""
        self._asked: dict[bytes, list[asyncio.Future[Token | None]]] = {}
        self._asking: asyncio.Task[None] | None = None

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
        answer: asyncio.Future[Token | None] = asyncio.get_running_loop().create_future()
        self._asked.setdefault(digest, []).append(answer)
        if self._asking is None or self._asking.done():
            self._asking = asyncio.create_task(self._ask())
        return await answer

    async def store_answers(self) -> bool:
        try:
            await self.find(token_digest(b""))
        except GateError:
            return False
        return True

    async def _ask(self) -> None:
        while self._asked:
            digests = list(islice(self._asked, _DIGESTS_PER_QUERY))
            waiting = [(each, answer) for each in digests for answer in self._asked.pop(each)]
            try:
                found = await self._lane.run(partial(self._tokens.live, digests))
            except Exception as fault:
                found = fault
            for digest, answer in waiting:
                if answer.cancelled():
                    continue
                if isinstance(found, Exception):
                    answer.set_exception(found)
                else:
                    answer.set_result(found.get(digest))
