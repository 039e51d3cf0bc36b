"""Reads, computes and writes, until the write lands."""

import asyncio
import inspect
import logging
import time
import uuid
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, suppress
from dataclasses import dataclass, field
from typing import Any

from .errors import Claimed, Conflict, Error, InvalidArguments, NotFound, StaleContent
from .results import Attempt, File, Updated, Written
from .retry import MAX_CLAIM_SECONDS, Retry

Function = Callable[[str], str | Awaitable[str]]
Write = Callable[[dict[str, Any]], Awaitable[Written]]

_MIN_CLAIM_SECONDS = 10.0
_log = logging.getLogger("casgate.client")


@dataclass
class Update:
    """Holds the state of one call of `update`."""

    read: Callable[[], Awaitable[File[str]]]
    write: Write
    claim: Callable[[float], AbstractAsyncContextManager[Write]]
    """It holds the file for some seconds, and gives a write as its holder."""
    wait: Callable[[Awaitable[Any]], Awaitable[Any]]
    function: Function
    default: File[str] | None
    retry: Retry
    _attempts: list[Attempt] = field(default_factory=list[Attempt])
    # All its writes share one key, so the store lands one at most, even if a request that seemed
    # lost arrives after a later one.
    _key: str = field(default_factory=lambda: str(uuid.uuid4()))
    _resent: list[dict[str, Any]] = field(default_factory=list[dict[str, Any]])
    _computed: tuple[File[str], str] | None = None
    _can_claim: bool = True

    async def run(self) -> Updated:
        try:
            return await self._until_landed()
        except Error as error:
            error.attempts = self._attempts
            raise

    async def _until_landed(self) -> Updated:
        pauses = self.retry.pauses()
        while True:
            async with AsyncExitStack() as held:
                as_holder = await self._take_turn(held)
                if self._attempts and not as_holder:
                    await self.wait(asyncio.sleep(next(pauses)))
                outcome = await self._attempt(as_holder)
            if isinstance(outcome, Updated):
                return outcome
            if len(self._attempts) >= self.retry.attempts:
                outcome.add_note(f"update gave up after {len(self._attempts)} attempts.")
                raise outcome
            _log.info("Attempt %d of an update ended in %s.", len(self._attempts), outcome.code)

    async def _take_turn(self, held: AsyncExitStack) -> Write | None:
        limit = self.retry.claim_after
        behind_claim = any(each.outcome == "claimed" for each in self._attempts)
        if self._can_claim and (
            behind_claim or (limit is not None and len(self._attempts) >= limit)
        ):
            # Long enough for a slow function, and short enough that a crash holds nobody up.
            longest = max((each.seconds for each in self._attempts), default=0)
            seconds = min(max(_MIN_CLAIM_SECONDS, 4 * longest), MAX_CLAIM_SECONDS)
            try:
                return await held.enter_async_context(self.claim(seconds))
            except InvalidArguments:  # A server with only the core tools.
                self._can_claim = False
        return None

    async def _attempt(self, as_holder: Write | None) -> Updated | Conflict | Claimed:
        start = time.monotonic()

        def record(outcome: Any, lost_to: str | None = None) -> None:
            seconds, claimed = time.monotonic() - start, as_holder is not None
            self._attempts.append(
                Attempt(outcome=outcome, seconds=seconds, under_claim=claimed, lost_to=lost_to)
            )

        file = await self._current()
        # A claim can refuse a result that is still good, and the function may be costly.
        if self._computed is None or self._computed[0] != file:
            self._computed = file, await self._compute(file.content)
        content = self._computed[1]
        if content == file.content and file is not self.default:
            record("unchanged")
            return Updated(**vars(file), changed=False, attempts=self._attempts)
        sent = {"content": content, "expected_version": file.version, "idempotency_key": self._key}
        try:
            written, content = await self._write(as_holder or self.write, sent)
        except (Conflict, Claimed) as loss:
            record(loss.code, loss.changed_by if isinstance(loss, Conflict) else loss.holder)
            self._resent += [sent] * loss.resent
            return loss
        record("written")
        fields = vars(file) | vars(written) | {"content": content, "changed": True}
        return Updated.model_validate(fields | {"attempts": self._attempts})

    async def _current(self) -> File[str]:
        try:
            return await self.read()
        except NotFound:
            if self.default is None:
                raise
            return self.default

    async def _compute(self, text: str) -> str:
        result: object = self.function(text)
        if inspect.isawaitable(result):
            result = await self.wait(result)
        if not isinstance(result, str):  # pyright: ignore[reportUnnecessaryIsInstance]
            raise TypeError(
                f"The function returned {type(result).__name__}. Return the file's new text, or "
                "the text that it was given to change nothing."
            )
        return result

    async def _write(self, write: Write, sent: dict[str, Any]) -> tuple[Written, str]:
        try:
            with suppress(StaleContent):
                return await write(sent), sent["content"]
            # The function gave a refused text again, and did so from the file as it is now.
            sent["recomputed"] = True
            return await write(sent), sent["content"]
        except InvalidArguments:
            # The key may be spent, by an earlier write that arrived late. That one then replays.
            for earlier in self._resent:
                with suppress(InvalidArguments, Conflict, Claimed):
                    return await write(earlier), earlier["content"]
            raise
