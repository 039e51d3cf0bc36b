"""Defines the types that the client's modules share, and the dictionaries that its methods take."""

import os
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from contextvars import ContextVar
from typing import Any, Literal, Protocol, Required, TypedDict

DEFAULT_AGENT = "python"
CONVERSATION: ContextVar[str] = ContextVar("casgate's conversation", default="")
"""This identifies the client that is connecting, so that it keeps its name when it reconnects."""

StrPath = str | os.PathLike[str]
Newline = Literal["lf", "crlf", "exact"]
Call = Callable[[str, dict[str, Any]], Awaitable[dict[str, Any]]]
"""It takes a tool's name and arguments, and gives its structured result or error."""


class Transport(Protocol):
    def connect(self) -> AbstractAsyncContextManager[Call]:
        """Open a connection. After a call has raised `Unreachable`, the client connects anew."""
        ...


class Folders:
    def __init__(
        self,
        *folders: StrPath,
        store: StrPath | None = None,
        workspace: str | None = None,
        read_only: bool = False,
        exclude: str | Sequence[str] = (),
        writable: str | Sequence[str] = (),
    ) -> None:
        """The arguments are those of `casgate serve`."""
        # A restarted server must serve the same folders, wherever the program has moved since.
        self.folders = [_absolute(folder) for folder in folders]
        store = os.fspath(store or os.environ.get("CASGATE_STORE", ""))
        self.store = store and (store if "://" in store else _absolute(store))
        self.workspace = workspace
        self.read_only = read_only
        self.exclude = [exclude] if isinstance(exclude, str) else list(exclude)
        self.writable = [writable] if isinstance(writable, str) else list(writable)


class Edit(TypedDict, total=False):
    old_text: str
    unit: str
    """An address from `outline` takes the place of `old_text`."""
    new_text: Required[str]
    replace_all: bool
    near_line: int


class Change(TypedDict, total=False):
    action: Required[Literal["write", "edit", "append", "delete", "move", "restore", "mkdir"]]
    path: StrPath
    content: str | bytes
    expected_version: str
    edits: Sequence[Edit]
    source: StrPath
    destination: StrPath
    number: int
    merge: bool
    inline: bool
    encoding: str
    newline: Newline


class Resolution(TypedDict, total=False):
    clash: Required[str]
    take: Literal["yours", "current", "both"]
    text: str


class Signature(TypedDict, total=False):
    """Every method that changes files takes these keywords."""

    note: str | None
    idempotency_key: str | None
    """By default each call has its own. Pass one to land a change once across runs of a program."""


def listed(paths: StrPath | Iterable[StrPath]) -> list[StrPath]:
    """Make a list of paths. A string is one path, and not its letters."""
    return [paths] if isinstance(paths, (str, os.PathLike)) else list(paths)


def _absolute(path: StrPath) -> str:
    return os.path.abspath(os.path.expanduser(path))
