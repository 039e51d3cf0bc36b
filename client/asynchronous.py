"""Defines the client for asyncio."""

import logging
from collections.abc import AsyncGenerator, Iterable
from contextlib import asynccontextmanager
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any, Self

import anyio

from .errors import Claimed, Error, InvalidArguments
from .link import Link
from .methods import ToolMethods
from .results import File, Updated, Written
from .retry import Retry
from .types import Newline, StrPath, Transport, listed
from .update import Function, Update, Write

_log = logging.getLogger("casgate.client")


class Methods(ToolMethods):
    """Adds the methods that take turns with other writers: `claim` and `update`."""

    @asynccontextmanager
    async def claim(
        self,
        paths: StrPath | Iterable[StrPath],
        *,
        seconds: float = 60,
        wait: float = 60,
        note: str | None = None,
    ) -> AsyncGenerator["AsyncClaim"]:
        """Hold files, folders or names for the block, after queuing for up to `wait` seconds.

        Only the client that this gives writes as the holder. The one that took the claim is
        refused like anyone else, so tasks that share it do not share the claim.
        """
        if not seconds:
            raise InvalidArguments("A claim needs `seconds` above 0.")
        paths = listed(paths)
        asked = {"paths": paths, "seconds": seconds, "wait": wait, "note": note}
        grant = await self.call("claim_files", asked)
        if isinstance(self, AsyncClaim) and grant["holder"] == self.holder:
            # Releasing these now could release what the outer block counts on.
            self.paths += [path for path in grant["paths"] if path not in self.paths]
            self.expires = min(self.expires, datetime.fromisoformat(grant["expires"]))
            yield self
            return
        held = AsyncClaim(self, grant)
        try:
            yield held
        finally:
            await self._wait(self._release(held.holder, held.paths))

    async def update(
        self,
        path: StrPath,
        function: Function,
        *,
        default: str | None = None,
        encoding: str | None = None,
        newline: Newline | None = None,
        note: str | None = None,
        retry: Retry | None = None,
    ) -> Updated:
        """Replace a file's text with `function(text)`, again and again until nobody is in between.

        The function may be async, and may run several times: exactly one result lands. A missing
        file starts as `default`, if there is one. Unchanged text is not written.
        """
        retry = retry or self._retry
        if isinstance(self, AsyncClaim):
            # A second claim on a file that it holds would cut the first one short.
            retry = replace(retry, claim_after=None)
        fixed = {"path": path, "encoding": encoding, "newline": newline, "note": note}
        me = Methods(self._link, self._agent, retry, self._wait)

        async def write(writer: Methods, sent: dict[str, Any]) -> Written:
            return Written.model_validate(await writer.call("write_file_if_version", fixed | sent))

        @asynccontextmanager
        async def claim(seconds: float) -> AsyncGenerator[Write]:
            async with me.claim(path, seconds=seconds, wait=retry.claim_wait, note=note) as held:
                yield partial(write, held)

        start = None if default is None else File[str](path="", content=default, version="new")
        read = partial(me.read, path, encoding=encoding)
        update = Update(read, partial(write, me), claim, self._wait, function, start, retry)
        return await update.run()

    async def _release(self, holder: str, paths: list[str]) -> None:
        """Release a claim. A failure is only logged, since the claim ends by itself."""
        arguments = {"paths": paths, "seconds": 0, "agent": holder}
        with anyio.CancelScope(shield=True):
            try:
                await self._link.send("claim_files", arguments, self._retry)
            except (Error, RuntimeError) as error:
                _log.warning("The claim of %s was not released: %s", holder, error)


class AsyncClaim(Methods):
    """This client writes as the holder of a claim."""

    def __init__(self, client: Methods, grant: dict[str, Any]) -> None:
        super().__init__(client._link, grant["holder"], client._retry, client._wait)
        self.holder: str = grant["holder"]
        self.paths: list[str] = grant["paths"]
        self.expires = datetime.fromisoformat(grant["expires"])

    async def renew(self, seconds: float = 60) -> bool:
        """Hold on for `seconds` from now. Return False if others wait, or the claim had ended."""
        if not seconds:
            raise InvalidArguments("A claim needs `seconds` above 0.")
        try:
            grant = await self.call("claim_files", {"paths": self.paths, "seconds": seconds})
        except Claimed:
            return False
        if grant["holder"] != self.holder:
            await self._wait(self._release(grant["holder"], self.paths))
            return False
        self.expires = datetime.fromisoformat(grant["expires"])
        return bool(grant.get("renewed"))


class AsyncClient(Methods):
    """Use it with `async with`. Any number of tasks may share one."""

    def __init__(
        self, transport: Transport, *, agent: str | None = None, retry: Retry | None = None
    ) -> None:
        """`agent` is its name in the history. Over HTTP it follows the token's name."""
        super().__init__(Link(transport), agent, retry or Retry(), lambda awaitable: awaitable)

    async def __aenter__(self) -> Self:
        await self._link.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._link.close()
