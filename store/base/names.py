"""Makes the names of agents that chose none, and says which names a filter covers."""

from collections.abc import Iterable
from functools import lru_cache
from hashlib import sha256
from typing import NamedTuple

from .errors import GateError
from .signing import letters

_SHARED = frozenset(
    (
        # These are the names that clients give themselves.
        *("claude-code", "claude-ai", "codex-mcp-client", "gemini-cli-mcp-client"),
        *("cursor-vscode", "visual studio code", "visual studio code - insiders"),
        *("windsurf-client", "cline", "roo code", "zed", "opencode", "goose"),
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


def is_part_of(conversation: str, name: str) -> bool:
    """Say whether a name is a conversation's or its subagent's. A chosen one may be anyone's."""
    client, _, suffix = conversation.partition("/")
    is_derived = is_shared(client) and suffix.isalnum()
    return is_derived and author(name).partition(".")[0] == conversation


def prefixes(name: str) -> tuple[str, ...]:
    """Return how the other names start that a filter on `name` covers.

    Those are its claims' holders, a token's agents, and a client's conversations.
    """
    return tuple(name + sign for sign in ("#:/" if is_shared(name) else "#:"))


def covers(wanted: str | None, name: str) -> bool:
    return not wanted or name == wanted or name.startswith(prefixes(wanted))


def check_one(wanted: str, names: Iterable[str]) -> None:
    """Refuse a client's bare name where the `names` that it covers are several conversations."""
    if not is_shared(wanted):
        return
    own = f"{wanted}/"
    agents = list(dict.fromkeys(author(n) if n.startswith(own) else wanted for n in names))
    if len(agents) > 1:
        listed, more = agents[:_MOST_LISTED], len(agents) - _MOST_LISTED
        raise GateError(
            "invalid_arguments",
            f"{wanted} stands for {len(agents)} agents here. Name one of them, or a commit: "
            f"{', '.join(listed)}{f' and {more} more' if more > 0 else ''}.",
            agents=listed,
        )


def _short(text: str, count: int) -> str:
    return letters(sha256(text.encode(errors="replace")).digest(), count)
