"""The plain dictionaries that `edit`, `commit` and `resolve` take, typed."""

from collections.abc import Sequence
from typing import Literal, Required, TypedDict

from .transports import StrPath

Newline = Literal["lf", "crlf", "exact"]


class Edit(TypedDict, total=False):
    old_text: Required[str]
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
    take: Literal["yours", "current"]
    text: str


class Signature(TypedDict, total=False):
    """The keywords that every method that changes files takes."""

    note: str | None
    idempotency_key: str | None
    """By default each call has its own. Pass one to land a change once across runs of a program."""
