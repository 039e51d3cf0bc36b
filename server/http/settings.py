"""Holds what a worker process needs to know. It travels by pipe, never on a command line."""

from collections.abc import Callable
from dataclasses import dataclass, field

from ...store.workspace import Workspace
from ...tools.clients import Results


@dataclass(frozen=True, slots=True)
class Settings:
    open_workspace: Callable[[], Workspace] = field(repr=False)
    core: bool
    hosts: frozenset[str]
    """The server is reached under these names, beside loopback and its own address."""
    token_digest: bytes | None = field(repr=False)
    """This is the digest of $CASGATE_TOKEN."""
    results: Results | None = None
