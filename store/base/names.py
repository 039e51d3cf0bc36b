"""Makes the names of agents that chose none, and says which names a filter covers."""

from collections.abc import Iterable
from functools import lru_cache
from hashlib import sha256
from typing import Literal, NamedTuple

from .errors import GateError
from .signing import letters

_SHARED = frozenset(
    (
        # These are the names that clients give themselves.
        *("claude-code", "claude-ai", "codex-mcp-client", "gemini-cli-mcp-client"),
        *("cursor-vscode", "visual studio code", "visual studio code - insiders"),
        *("windsurf-client", "cline", "roo code", "zed", "opencode", "goose", "pi"),
        # These are the defaults of SDKs, of casgate's own client, and of a client with no name.
        *("mcp", "mcp-client", "ai-sdk-mcp-client", "rmcp", "python", "agent"),
    )
)
_MOST_LISTED = 20


class Agent(NamedTuple):
    """Identifies a caller as far as its client lets a server tell."""

    name: str
    """Its changes stand under this name, unless a call gives another."""
    conversation: str
    """This is the same for all calls from one model's context, whatever names they give."""


class Whose(NamedTuple):
    """Says whose uncommitted work is meant."""

    names: tuple[str, ...]
    unsure: Literal["include", "skip"] | None = None
    """This says what to do with the unsure changes of which one of the names is a candidate."""
    whole: tuple[str, ...] = ()
    """The files at these paths are taken as they stand, whoever else has changed them."""

    def __str__(self) -> str:
        return ", ".join(self.names)

    def covers(self, name: str) -> bool:
        return any(covers(each, name) for each in self.names)


def is_shared(name: str) -> bool:
    """Say whether a name is only that of a program, which all its conversations would share."""
    return name.lower() in _SHARED


@lru_cache(256)
def derive(client: str, session: str, subagent: str | None = None) -> Agent:
    """Name a conversation, such as `claude-code/k3f9x2`, or a subagent in it (`.a7bq` more)."""
    subagent = None if subagent == session else subagent
    suffix = _short(session, 6) + (f".{_short(subagent, 4)}" if subagent else "")
    name = f"{client}/{suffix}" if is_shared(client) else client
    return Agent(name, _short(f"{session} {subagent}", 20))


def author(name: str) -> str:
    """Return a name without the ending that a claim adds to it."""
    return name.partition("#")[0]


def conversation_of(name: str) -> str:
    """Return the name of the conversation that an agent is, or is a subagent of."""
    start = (name := author(name)).rpartition(".")[0]
    return start if _is_derived(start) else name


def is_part_of(conversation: str, name: str) -> bool:
    """Say whether a name is a conversation's or its subagent's. A chosen one may be anyone's."""
    return _is_derived(conversation) and conversation_of(name) == conversation


def prefixes(name: str) -> tuple[str, ...]:
    """Return how the other names start that a filter on `name` covers.

    Those are its claims' holders, a token's agents, a client's conversations, and a conversation's
    subagents.
    """
    more = "/" if is_shared(name) else "." if _is_derived(name) else ""
    return tuple(name + sign for sign in f"#:{more}")


def covers(wanted: str | None, name: str) -> bool:
    return not wanted or name == wanted or name.startswith(prefixes(wanted))


def check_one(wanted: str, names: Iterable[str]) -> str:
    """Return the conversation among `names` that a client's bare name stands for, or refuse it.

    Any other name stands for itself.
    """
    own = f"{wanted}/"
    covered = (name for name in names if is_shared(wanted) and covers(wanted, name))
    return the_one(wanted, (conversation_of(n) if n.startswith(own) else wanted for n in covered))


def the_one(typed: str, names: Iterable[str]) -> str:
    """Return the only name that fits what was typed, or that itself if none does."""
    agents = list(dict.fromkeys(names))
    if len(agents) > 1:
        listed, more = agents[:_MOST_LISTED], len(agents) - _MOST_LISTED
        raise GateError(
            "invalid_arguments",
            f"{typed} stands for {len(agents)} agents here. Name one of them: "
            f"{', '.join(listed)}{f' and {more} more' if more > 0 else ''}.",
            agents=listed,
        )
    return agents[0] if agents else typed


def _is_derived(name: str) -> bool:
    client, _, suffix = name.partition("/")
    return is_shared(client) and suffix.isalnum()


def _short(text: str, count: int) -> str:
    return letters(sha256(text.encode(errors="replace")).digest(), count)
