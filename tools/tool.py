"""Defines what a tool is, what it is called with, and what it answers."""

import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol, TypeVar

from ..store.base.names import Agent
from ..store.workspace import Lessons, Memory, Workspace
from .arguments import Arguments
from .clients import Client

if TYPE_CHECKING:
    from ..store.workspace import Job

T = TypeVar("T")
Progress = Callable[[float, float], Awaitable[None]]
"""It takes the seconds that have passed, and the most that will."""
Chore = Literal["claims", "starts", "files", "folders", "resources", "subscriptions"]
"""A kind of blocking step in a wait."""


class Offload(Protocol):
    async def __call__(self, chore: Chore, step: Callable[[], T], /) -> T:
        """Run a blocking step off the event loop."""
        ...


class Origin(NamedTuple):
    """Says what the transport knows of one request over HTTP. `Caller` explains most fields."""

    workspace: Workspace
    token: str
    arrived: float = math.inf
    has_hung_up: Callable[[], bool] = lambda: False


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
    lessons: Lessons | None = None
    """What the call has shown its agent. The toolbox sets this, and the next field."""
    checkpoint: Callable[[], None] = lambda: None
    """It raises if the call has been cancelled."""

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
        own = Agent(self.name(None), self.conversation)
        return self.workspace.memory(own, self.name(agent), self.lessons)

    def show(self, path: str) -> str:
        return self.workspace.show(path)


class Cancelled(Exception):
    """Stops a change before its commit point."""


@dataclass(slots=True)
class ToolCall:
    name: str
    arguments: dict[str, Any]
    caller: Caller
    is_cancelled: bool = False

    def cancel(self) -> None:
        """Nobody waits for the reply any more. A change then lands whole or not at all."""
        self.is_cancelled = True

    def checkpoint(self) -> None:
        if self.is_cancelled:
            raise Cancelled


class Reply(NamedTuple):
    """Some clients show the model only `text` and others only `data`, so each is complete alone."""

    data: dict[str, Any]
    text: str
    is_error: bool = False
    image: tuple[str, str] | None = None
    """It holds the media type, and the bytes in base64."""
    learn: Callable[[], None] = lambda: None
    """Call this just before the reply goes out. Its agent then knows what the reply shows."""


@dataclass(frozen=True, slots=True)
class Tool:
    name: str
    description: str
    arguments: type[Arguments]
    run: Callable[[Caller, Any], Reply] | Callable[[Caller, Any, Offload], Awaitable[Reply]]
    """A plain function blocks. A tool that waits for others is a coroutine."""
    effect: Literal["reads", "adds", "replaces"] = "reads"
    job: Callable[[Caller, Any], "Job"] | None = None
    """A tool that changes one file gives its job here, so that it can land in a group."""
