"""Records the conversations that hooks tell of, with their turns, and says which are open."""

import math
import re
import time
from contextlib import suppress
from dataclasses import dataclass

from cachetools import LRUCache

from .backend import Backend
from .base.caches import LockedCache
from .base.errors import GateError
from .base.names import Agent, conversation_of
from .db.tables import conversations
from .db.tables.conversations import Conversation
from .db.tables.sql import Sql

_TITLE_CHARS = 80
_NOTE_EVERY_SECONDS = 10
_MOST_REMEMBERED = 500
_KEY_LIKE = re.compile(
    r"""(?P<label>(?:password|passwd|secret|token|key)\w{0,20}["']?\ ?[=:]\ ?
            | (?:password|passphrase)\ is\  | bearer\  | ://[^\s/:@]{0,80}:(?=\S*@))[^\s@]+
      | (?<![\w+=-])(?=[\w+=-]*\d)(?=[\w+=-]*[^\W_]{12})[\w+=-]{16,}
      | (?<![\w+/=-])(?=[\w+/=-]*\d)(?=[\w+/=-]*(?-i:[A-Z]))[\w+/=-]{32,}
      | \b(?:sk|pk|rk|gh[opsu]|glpat|xox[a-z]|hf|npm|pypi)[-_][\w-]{12,}
      | [^\W_]{28,} | \bAKIA\w{16}""",
    re.IGNORECASE | re.VERBOSE | re.ASCII,
)


@dataclass(slots=True)
class _Met:
    client: str
    session: str
    is_subagent: bool
    noted: float = -math.inf


class Recorder:
    """Writes what one server's hooks tell. Nothing is synced, since a lost row loses no text."""

    def __init__(self, backend: Backend, folder: str) -> None:
        self._backend = backend
        self._folder = folder
        self._met = LockedCache[Agent, _Met](LRUCache(_MOST_REMEMBERED))
        self._prompted: _Met | None = None

    def acts(self, agent: Agent, client: str, session: str, subagent: str | None) -> None:
        """Note an event. The other methods take only agents that have been through this one."""
        is_subagent = subagent not in (None, session)
        met = self._met.get_or_make(agent, lambda: _Met(client, session, is_subagent))
        if time.monotonic() > met.noted + _NOTE_EVERY_SECONDS:
            # A full store must not keep the event's call from being checked.
            with suppress(GateError), self._backend.transaction(durable=False) as sql:
                self._note(sql, agent, met)

    def starts_turn(self, agent: Agent, prompt: str, folder: str, *, alone: bool) -> None:
        """With `alone`, the server has one conversation at a time, so its earlier one is over."""
        if not (met := self._met.get(agent)) or met.is_subagent:
            return
        with self._backend.transaction(durable=False) as sql:
            earlier, self._prompted = self._prompted, met
            if alone and earlier and earlier is not met:
                conversations.close(sql, earlier.session)
                earlier.noted = -math.inf
            for server in conversations.servers(sql):
                if not _is_alive(self._backend, server):
                    conversations.forget_server(sql, server)
            self._note(sql, agent, met)
            conversations.start_turn(sql, met.session, folder or self._folder, title_of(prompt))

    def ends_turn(self, agent: Agent) -> None:
        if (met := self._met.get(agent)) and not met.is_subagent:
            with self._backend.transaction(durable=False) as sql:
                self._note(sql, agent, met)
                conversations.end_turn(sql, met.session)

    def _note(self, sql: Sql, agent: Agent, met: _Met) -> None:
        met.noted, now = time.monotonic(), sql.now()
        # A subagent may have a server of its own, which ends before the conversation does.
        files = None if met.is_subagent else self._backend.working_copy
        name, server = conversation_of(agent.name), files.server_name() if files else None
        row = Conversation(met.session, name, met.client, self._folder, None, now, now, server)
        conversations.note(sql, row)


def recent(backend: Backend, since: float) -> list[Conversation]:
    """Return the conversations that are open or have acted since a time, the latest first."""
    with backend.tables() as sql:
        rows = conversations.acted_since(sql, since)
    return [each for each in _judged(backend, rows) if each.is_open or each.acted >= since]


def named(backend: Backend, name: str) -> list[Conversation]:
    """Return the conversations of an agent, the latest first. Only a chosen name has several."""
    with backend.tables() as sql:
        rows = conversations.named(sql, conversation_of(name))
    return _judged(backend, rows)


def overlapping(backend: Backend, name: str) -> list[Conversation]:
    """Return the other conversations whose life overlaps that of an agent's latest one."""
    return [
        other
        for own in named(backend, name)[:1]
        for other in recent(backend, own.started)
        if other.session != own.session and own.overlaps(other)
    ]


def title_of(prompt: str) -> str | None:
    """Words are masked before the cut, which could leave a key too short to be recognised."""
    lines = prompt.lstrip()[: 10 * _TITLE_CHARS].splitlines()
    line = " ".join(lines[0].split()) if lines else ""
    masked = _KEY_LIKE.sub(lambda found: f"{found['label'] or ''}***", line)
    return "".join(filter(str.isprintable, masked))[:_TITLE_CHARS].rstrip() or None


def _judged(backend: Backend, rows: list[Conversation]) -> list[Conversation]:
    alive = {each for each in {row.server for row in rows} if _is_alive(backend, each)}
    return [row if row.server in alive else row._replace(server=None) for row in rows]


def _is_alive(backend: Backend, server: str | None) -> bool:
    files = backend.working_copy
    return bool(server and files and files.is_alive(server))
