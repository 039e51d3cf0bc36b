"""The one `call` that every method is written over."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from .link import CHANGING, Link
from .retry import Retry

Wait = Callable[[Awaitable[Any]], Awaitable[Any]]


class Base:
    def __init__(self, link: Link, agent: str | None, retry: Retry, wait: Wait) -> None:
        self._link = link
        self._agent = agent
        self._retry = retry
        # Whatever may suspend goes through this, so that the blocking client can block instead.
        self._wait = wait

    async def call(self, tool: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Call any tool by its name, and get its structured result."""
        signed = {"agent": self._agent} if tool in CHANGING or tool == "claim_files" else {}
        return await self._wait(self._link.send(tool, {**signed, **arguments}, self._retry))
