"""Gives a workspace a guard for each event of its hooks, and records when the hooks last ran."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

from cachetools import LRUCache

from ..access import Access
from ..base.errors import GateError
from ..base.git import repository_of
from ..base.names import Agent
from ..base.paths import within
from ..conversations import Recorder
from ..db.tables import meta
from ..knowledge.memory import Lessons, Memory
from ..view import look
from ..working_copy.backend import LocalBackend

if TYPE_CHECKING:
    from .folders import Folders
    from .guard import AgentState, Guard

_KEY = "hooks ran: "
_NOTE_EVERY_SECONDS = 60
_MOST_AGENTS = 500
_SEARCH_SECONDS = 2


class Hooks:
    def __init__(
        self, access: Access, memory_of: Callable[[Agent, None, Lessons | None], Memory]
    ) -> None:
        self._access = access
        self._memory_of = memory_of
        self._noted: dict[str, float] = {}
        self._agents: LRUCache[str, AgentState] = LRUCache(_MOST_AGENTS)
        self._folders: Folders | None = None
        self._meeting = threading.Lock()
        self.conversations = Recorder(access.backend, access.roots[0] if access.roots else "")
        self.apply = isinstance(access.backend, LocalBackend) and not access.read_only
        """A client's own tools cannot reach files in PostgreSQL, and a reader guards nothing."""

    def guard(self, agent: Agent, *, crowd: bool = False) -> "Guard":
        """Return the guard for one event. At its first, an agent gets back what it once knew."""
        from . import folders, guard, resuming  # Most servers never get a hook.

        reach, memory_of = self._reach, partial(self._memory_of, agent, None)
        with self._meeting:
            self._folders = self._folders or folders.Folders(reach)
            if not (state := self._agents.get(agent.conversation)):
                state = self._agents[agent.conversation] = guard.AgentState({})
                with suppress(GateError):
                    state.saved = look(reach, lambda v: resuming.restore(v, agent, memory_of(None)))
        return guard.Guard(reach, self._folders, agent, state, memory_of, crowd=crowd)

    def close(self) -> None:
        if self._folders:
            from . import leasing

            with self._meeting:
                for state in self._agents.values():
                    while state.calls:
                        leasing.abandon(self._access.backend, state.calls.popitem()[1])
            self._folders.close()

    @cached_property
    def _reach(self) -> Access:
        """A client's own tools reach the whole repository, and ask before a protected file."""
        access = self._access
        home = access.backend.real_path(os.path.expanduser("~"))
        tops = [each.top for each in map(repository_of, access.roots) if each]
        # A repository of dotfiles is no project.
        more = [top for top in tops if not (access.serves(top) or within(home, top))]
        roots = tuple(dict.fromkeys((*access.roots, *more)))
        return replace(access, roots=roots).without_protection()

    def tools_reach(self, name: str) -> bool:
        """Say whether casgate's own tools reach a file, given its name in a hook's message."""
        return not os.path.isabs(name) or self._access.allows(name)

    def nearest_named(self, folder: str, ending: str) -> str | None:
        """Find the least deep file in a folder whose path ends that way, and is not ignored."""
        from ..read.walk import Scope, Walk

        with suppress(GateError):
            found = Walk(self._reach, Scope(folder), _SEARCH_SECONDS)
            name = "/" + ending.rpartition("/")[2]
            fitting = (path for path, _ in found if path.endswith(ending) and path.endswith(name))
            return min(fitting, key=lambda path: path.count("/"), default=None)
        return None

    @property
    def store(self) -> str:
        backend = self._access.backend
        return backend.database.path if isinstance(backend, LocalBackend) else ""

    def note_run(self, client: str) -> None:
        if (now := time.time()) > self._noted.get(client, 0) + _NOTE_EVERY_SECONDS:
            self._noted[client] = now
            with suppress(GateError), self._access.backend.transaction(durable=False) as sql:
                meta.put(sql, _KEY + client, str(int(now)))

    def last_ran(self) -> dict[str, float]:
        """Return when each client's hooks last ran, to within a minute."""
        with self._access.backend.tables() as sql:
            rows = meta.starting_with(sql, _KEY)
        return {key.removeprefix(_KEY): float(value) for key, value in rows}
