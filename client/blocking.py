"""Defines the client for plain scripts, which runs the same methods in the caller's thread.

Only what they wait for goes to an event loop, on a thread of its own. So the function that `update`
takes runs where it was written, and may use the client.
"""

from collections.abc import Awaitable, Callable, Coroutine, Generator, Iterable
from contextlib import ExitStack, contextmanager
from datetime import datetime
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from anyio.from_thread import BlockingPortal, start_blocking_portal

from .asynchronous import AsyncClaim, Methods
from .link import NOT_OPEN, Link
from .retry import Retry
from .types import StrPath, Transport

P = ParamSpec("P")
T = TypeVar("T")


def _finish(coroutine: Coroutine[Any, Any, T]) -> T:
    try:
        coroutine.send(None)
    except StopIteration as done:
        return done.value
    raise AssertionError("A method awaited something without its `wait`.")


def _blocking(
    method: Callable[Concatenate[Any, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[Any, P], T]:
    @wraps(method)
    def run(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return _finish(method(self._methods, *args, **kwargs))

    return run


class _Blocking:
    _methods: Methods

    call = _blocking(Methods.call)
    read = _blocking(Methods.read)
    read_bytes = _blocking(Methods.read_bytes)
    read_page = _blocking(Methods.read_page)
    read_unit = _blocking(Methods.read_unit)
    outline = _blocking(Methods.outline)
    read_many = _blocking(Methods.read_many)
    diff = _blocking(Methods.diff)
    history = _blocking(Methods.history)
    write = _blocking(Methods.write)
    edit = _blocking(Methods.edit)
    append = _blocking(Methods.append)
    delete = _blocking(Methods.delete)
    move = _blocking(Methods.move)
    commit = _blocking(Methods.commit)
    resolve = _blocking(Methods.resolve)
    revert = _blocking(Methods.revert)
    update = _blocking(Methods.update)
    list_files = _blocking(Methods.list_files)
    search = _blocking(Methods.search)
    wait_for_change = _blocking(Methods.wait_for_change)

    @contextmanager
    @wraps(Methods.claim, assigned=("__doc__",))
    def claim(
        self,
        paths: StrPath | Iterable[StrPath],
        *,
        seconds: float = 60,
        wait: float = 60,
        note: str | None = None,
    ) -> Generator["Claim"]:
        claiming = self._methods.claim(paths, seconds=seconds, wait=wait, note=note)
        held = _finish(claiming.__aenter__())
        try:
            yield Claim(held)
        finally:
            _finish(claiming.__aexit__(None, None, None))


class Claim(_Blocking):
    """This client writes as the holder of a claim."""

    def __init__(self, held: AsyncClaim) -> None:
        self._methods = self._held = held
        self.holder = held.holder
        self.paths = held.paths

    @property
    def expires(self) -> datetime:
        return self._held.expires

    renew = _blocking(AsyncClaim.renew)


class Client(_Blocking):
    """Use it with `with`. Any number of threads may share one."""

    def __init__(
        self, transport: Transport, *, agent: str | None = None, retry: Retry | None = None
    ) -> None:
        """`agent` is its name in the history. Over HTTP it follows the token's name."""
        self._link = Link(transport)
        self._methods = Methods(self._link, agent, retry or Retry(), self._wait)
        self._portal: BlockingPortal | None = None
        self._exits = ExitStack()

    def __enter__(self) -> Self:
        if self._portal:
            raise RuntimeError("This client is open already.")
        with ExitStack() as exits:
            self._portal = exits.enter_context(start_blocking_portal())
            exits.callback(setattr, self, "_portal", None)
            exits.callback(self._portal.call, self._link.close)
            _finish(self._wait(self._link.open()))
            self._exits = exits.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._exits.close()

    async def _wait(self, awaitable: Awaitable[T]) -> T:
        try:
            if self._portal is None:
                raise RuntimeError(NOT_OPEN)
            future = self._portal.start_task_soon(lambda: awaitable)
        except RuntimeError:
            if isinstance(awaitable, Coroutine):
                awaitable.close()
            raise
        try:
            return future.result()
        finally:
            future.cancel()  # After Ctrl-C, the call must not go on.
