"""Defines what the client asks of a transport."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol

DEFAULT_AGENT = "python"

Call = Callable[[str, dict[str, Any]], Awaitable[dict[str, Any]]]
"""Takes a tool's name and arguments, and gives its structured result or error."""


class Transport(Protocol):
    def connect(self) -> AbstractAsyncContextManager[Call]:
        """After a call has raised `Unreachable`, the client connects anew."""
        ...


class Folders(Protocol):
    """These are the arguments of `casgate serve`."""

    folders: list[str]
    store: str
    workspace: str | None
    read_only: bool
    exclude: list[str]
