"""Gives a workspace its guard and its hooks' notices, and records when the hooks last ran."""

import math
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from ..access import Access
from ..base.errors import GateError
from ..base.git import repository_of
from ..base.names import Agent
from ..base.paths import within
from ..conversations import Recorder
from ..db.tables import meta
from ..knowledge import notices
from ..knowledge.memory import MAX_FILES_WATCHED, Memory
from ..view import look
from ..working_copy.backend import LocalBackend
from .resuming import SavedKnowledge

if TYPE_CHECKING:
    from .guard import Guard

_KEY = "hooks ran: "
_NOTE_EVERY_SECONDS = 60
_MOST_CONVERSATIONS = 500
_SEARCH_SECONDS = 2


class Hooks:
    def __init__(self, access: Access, memory_of: Callable[[Agent], Memory]) -> None:
        self._access = access
        self._memory_of = memory_of
        self._noted: dict[str, float] = {}
        self._saved: dict[str, SavedKnowledge] = {}
        self._meeting = threading.Lock()
        self.conversations = Recorder(access.backend, access.roots[0] if access.roots else "")
        self.apply = isinstance(access.backend, LocalBackend) and not access.read_only
        """A client's own tools cannot reach files in PostgreSQL, and a reader guards nothing."""

    @cached_property
    def guard(self) -> "Guard":
        from .guard import Guard  # Most servers never get a hook.

        return Guard(self._reach, self._memory_of)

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

    def meet(self, agent: Agent) -> SavedKnowledge:
        """The first time, give a conversation what it knew in its last server."""
        with self._meeting:
            if not (saved := self._saved.pop(agent.conversation, None)):
                saved = SavedKnowledge(agent.conversation)
                with suppress(GateError):
                    look(self._reach, lambda view: saved.restore(view, self._memory_of(agent)))
            self._saved[agent.conversation] = saved
            if len(self._saved) > _MOST_CONVERSATIONS:
                del self._saved[next(iter(self._saved))]
            return saved

    def notices(self, agent: Agent) -> list[str]:
        """Say what has happened to an agent's files. This comes after each of its calls."""
        memory = self._memory_of(agent)
        self.meet(agent).save(self._access.backend, memory.recent(MAX_FILES_WATCHED).items())
        self.guard.watch_git(agent)
        return look(
            self._reach, lambda v: notices.collect(v, memory, can_recover=True, asked=math.inf)
        )

    def undone_turns(self, agent: Agent) -> list[str]:
        """Say what has been undone of a conversation's turns. This comes with its next prompt."""
        from ..history.turns import undone_notices  # Most servers never get a hook.

        return look(self._reach, lambda view: undone_notices(view, agent.name))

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

    def wait_for_scans(self, folder: str) -> None:
        self._access.wait_for_scans(folder)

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
