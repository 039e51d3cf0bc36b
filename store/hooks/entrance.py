"""Gives a workspace its guard, and records when each client's hooks last ran."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from ..access import Access
from ..base.errors import GateError
from ..base.names import Agent
from ..base.retry import retrying
from ..db.tables import leases, meta
from ..knowledge.memory import Memory
from ..working_copy.backend import LocalBackend

if TYPE_CHECKING:
    from .guard import Guard

_KEY = "hooks ran: "
_NOTE_EVERY_SECONDS = 60


class Hooks:
    def __init__(self, access: Access, memory_of: Callable[[Agent], Memory]) -> None:
        self._access = access
        self._memory_of = memory_of
        self._noted: dict[str, float] = {}
        self.apply = isinstance(access.backend, LocalBackend) and not access.read_only
        """A client's own tools cannot reach files in PostgreSQL, and a reader guards nothing."""

    @cached_property
    def guard(self) -> "Guard":
        from .guard import Guard  # Most servers never get a hook.

        # A client asks its user before its own tools touch a protected file.
        return Guard(self._access.without_protection(), self._memory_of)

    def wait_for_scans(self, folder: str) -> None:
        """Record all that has changed in a folder, each change under its author.

        This finishes a scan that was cut short, also in another process.
        """
        with self._access.backend.tables() as sql:
            is_behind = self.apply and leases.ended_in(sql, folder)
        if is_behind:
            self._access.refresh_fully(folder)
        else:
            retrying(lambda: self._access.refresh(folder))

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
