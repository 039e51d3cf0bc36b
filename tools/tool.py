"""Defines what a tool is, what it is called with, and what it answers."""

import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from ..store.base.names import Agent
from ..store.base.requests import Committed
from ..store.workspace import Memory, Workspace
from .arguments import Arguments
from .clients import Client

if TYPE_CHECKING:
    from ..store.workspace import Job

Progress = Callable[[float, float], Awaitable[None]]
"""It takes the seconds that have passed, and the most that will."""


class Origin(NamedTuple):
    """Says what the transport knows of one request over HTTP. `Caller` explains the fields."""

    workspace: Workspace
    token: str
    arrived: float = math.inf


class Caller(NamedTuple):
    """Says who is calling, as the transport knows it."""

    workspace: Workspace
    agent: str
    """A call that gives no name has this one."""
    token: str | None = None
    """Every name that it writes under starts with this name of its access token."""
    progress: Progress | None = None
    conversation: str = ""
    """This tells apart the callers that share a server."""
    client: Client = Client()
    arrived: float = math.inf
    """The call had come in by this time on the monotonic clock, where the transport tells."""

    def coming_from(self, origin: Origin) -> "Caller":
        return self._replace(workspace=origin.workspace, token=origin.token, arrived=origin.arrived)

    def name(self, agent: str | None) -> str:
        if self.token is None:
            return agent or self.agent
        if not agent or agent == self.token:
            return self.token
        own = agent.startswith((f"{self.token}:", f"{self.token}#"))
        return agent if own else f"{self.token}:{agent}"

    def memory(self, agent: str | None = None) -> Memory:
        """Return the memory of the caller, under the `agent` that its call gives."""
        return self.workspace.memory(Agent(self.name(None), self.conversation), self.name(agent))

    def show(self, path: str) -> str:
        return self.workspace.show(path)


class Reply(NamedTuple):
    """Some clients show the model only `text` and others only `data`, so each is complete alone."""

    data: dict[str, Any]
    text: str
    is_error: bool = False
    image: tuple[str, str] | None = None
    """It holds the media type, and the bytes in base64."""


class Begun(NamedTuple):
    """Holds a change that has yet to be made."""

    job: "Job"
    reply: Callable[[Committed], Reply]


@dataclass(frozen=True, slots=True)
class Tool:
    name: str
    description: str
    arguments: type[Arguments]
    run: Callable[[Caller, Any], Reply] | Callable[[Caller, Any], Awaitable[Reply]]
    """A plain function runs on a worker thread, and a coroutine on the event loop."""
    effect: Literal["reads", "adds", "replaces"] = "reads"
    one_file: bool = False
    """Its work is bounded by the size of one file, so it may be tried on the event loop."""
    begin: Callable[[Caller, Any], Begun] | None = None
    """This is the first half of `run`, for a change that may share its syncs with others."""
