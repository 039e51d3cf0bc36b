"""Keeps a client connected, and sends each call until it is answered."""

import asyncio
import logging
import os
import uuid
from collections.abc import Iterable, Mapping
from typing import Any, cast

import anyio

from .errors import Busy, Error, InvalidArguments, OutcomeUnknown, Refused, Unreachable, error_of
from .retry import Retry
from .types import CONVERSATION, Call, Transport

NOT_OPEN = "This client is not open. Use it inside its `with` block."
CHANGING = frozenset(
    (
        "write_file_if_version",
        "edit_file",
        "append_file",
        "resolve_conflict",
        "commit_changes",
        "delete_file",
        "move_file",
        "revert_changes",
    )
)
_log = logging.getLogger("casgate.client")


class Link:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._conversation = uuid.uuid4().hex
        self._open = False
        self._current: _Connection | None = None
        self._live: set[_Connection] = set()

    async def open(self) -> None:
        if self._open:
            raise RuntimeError("This client is open already.")
        self._open = True
        try:
            await self._connection().ready()
        except BaseException:
            await self.close()
            raise

    async def close(self) -> None:
        self._open = False
        self._current = None
        for connection in self._live:
            connection.end()
        if self._live:
            with anyio.CancelScope(shield=True):
                await asyncio.wait([connection.task for connection in self._live])

    async def send(self, tool: str, arguments: dict[str, Any], retry: Retry) -> dict[str, Any]:
        """Call a tool. A change gets an idempotency key, so that resending it is safe."""
        if not self._open:
            raise RuntimeError(NOT_OPEN)
        arguments = _plain(arguments)
        changes = tool in CHANGING and not arguments.get("dry_run")
        if changes and not arguments.get("idempotency_key"):
            arguments["idempotency_key"] = str(uuid.uuid4())
        pauses, left, in_doubt = retry.pauses(), retry.sends, False
        while True:
            left -= 1
            sent = False
            try:
                connection = self._connection()
                await connection.ready()
                sent = True
                return _checked(await connection.call(tool, arguments))
            except Error as error:
                error.resent = in_doubt
                in_doubt |= changes and sent and isinstance(error, (Unreachable, OutcomeUnknown))
                passing = isinstance(error, (Busy, Unreachable, OutcomeUnknown))
                if not (passing and left and self._open):
                    # The store looks for the key before it refuses, so a refusal ends the doubt.
                    if in_doubt and not isinstance(error, Refused):
                        raise _unknown(error, arguments["idempotency_key"]) from error
                    raise
                _log.info("Sending %s again after %s.", tool, error.code)
            await asyncio.sleep(next(pauses))

    def _connection(self) -> "_Connection":
        if not self._open:
            raise Unreachable("The client was closed.")
        if self._current is None or self._current.lost:
            self._current = made = _Connection(self._transport, self._conversation)
            self._live.add(made)
            made.task.add_done_callback(lambda _: self._live.discard(made))
        return self._current


class _Connection:
    """It lives in a task of its own, which keeps the SDK's task groups from the caller's code.

    They would wrap the caller's exceptions in groups, and cancel it when the server fails.
    """

    def __init__(self, transport: Transport, conversation: str) -> None:
        self.lost = False
        self._ended = asyncio.Event()
        self._settled = asyncio.Event()
        self._call: Call | None = None
        self._fault: Exception = Unreachable("The client was closed.")
        self._in_flight = 0
        self._starting = anyio.CancelScope()
        self.task = asyncio.create_task(self._hold(transport, conversation))

    def end(self) -> None:
        self._ended.set()
        if not self._settled.is_set():
            self._starting.cancel()

    async def ready(self) -> None:
        await self._settled.wait()
        if self._call is None:
            raise self._fault

    async def call(self, tool: str, arguments: dict[str, Any]) -> dict[str, Any]:
        assert self._call
        self._in_flight += 1
        try:
            return await self._call(tool, arguments)
        except Unreachable:
            self.lost = True
            raise
        finally:
            # Over HTTP one call can be lost while the others go on.
            self._in_flight -= 1
            if self.lost and not self._in_flight:
                self._ended.set()

    async def _hold(self, transport: Transport, conversation: str) -> None:
        CONVERSATION.set(conversation)
        try:
            with self._starting:
                async with transport.connect() as self._call:
                    self._settled.set()
                    await self._ended.wait()
        except Exception as fault:
            self._fault = fault
        finally:
            self.lost, self._call = True, None
            self._settled.set()


def _checked(data: dict[str, Any]) -> dict[str, Any]:
    if "notice" in data:
        _log.warning("%s", data["notice"])
    if "error" in data:
        raise error_of(data)
    return data


def _unknown(error: Error, key: str) -> OutcomeUnknown:
    message = (
        f"The change may or may not have been written. The same call with idempotency_key={key!r} "
        f"settles it. The last try ended in {error.code}."
    )
    return OutcomeUnknown(message, idempotency_key=key)


def _plain(value: Any, name: str = "arguments") -> Any:
    """Convert to JSON values without None, so that every transport takes and refuses the same."""
    if isinstance(value, os.PathLike):
        value = os.fspath(cast(os.PathLike[str], value))
    if isinstance(value, str):
        try:
            if not value.isascii():
                value.encode()
        except UnicodeEncodeError as error:
            raise InvalidArguments(
                f"`{name}` is not Unicode: it has a lone surrogate at index {error.start}."
            ) from None
        return value
    if isinstance(value, Mapping):
        items = cast(Mapping[str, Any], value).items()
        return {key: _plain(each, key) for key, each in items if each is not None}
    if isinstance(value, (list, tuple)):
        return [_plain(each, name) for each in cast(Iterable[Any], value)]
    if isinstance(value, int) or (isinstance(value, float) and value - value == 0):
        return value
    raise InvalidArguments(f"`{name}` cannot be sent as JSON: it is {type(value).__name__}.")
