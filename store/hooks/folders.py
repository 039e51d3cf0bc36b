"""Finds what has changed in the served folders, around a command that could write anywhere.

One thread does the scans, and each goes on until it is done. A hook need not wait for a long one,
since a change gets the same author whenever it is found.
"""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

from ..access import Access
from ..base.errors import GateError
from ..base.paths import within
from ..db.sqlite import copies, scanning
from ..db.tables import leases
from . import copying

_WAIT_SECONDS = 12
"""A client gives up on a hook some seconds after this."""
_BACKLOG = 5000
"""A scan is a long one if the folders have gained this many versions since the last."""
_CHECK_SECONDS = 0.05
_BATCH_SECONDS = 1
"""A scan that is under way records a batch at least this often."""


class Folders:
    def __init__(self, access: Access) -> None:
        self._access = access
        self._thread = threading.Thread(target=self._work, name="casgate scan", daemon=True)
        self._state = threading.Condition()
        self._asked, self._done, self._given_up = 0, 0, 0
        """The scans are numbered. These are the last that was asked for, done, and waited out."""
        self._is_complete = False
        self._position: int | None = None
        """The history had reached this at the last complete scan."""
        self._then: list[Callable[[], object]] = []
        self._closed = False

    def start(self) -> None:
        """Start the first scan, unless that has been done.

        This is for hooks that come before a change. After one that has no lease yet, the scan
        would record it as from outside.
        """
        with self._state:
            if self._thread.ident is None:
                self._asked += 1
                self._thread.start()

    def scan(self, *, patient: bool = False) -> bool:
        """Say whether all changes are versions now. Only a `patient` caller waits for many."""
        return self._wait(self._ask(), patient)

    def once_scanned(self, step: Callable[[], object]) -> None:
        """Take a step on the scanning thread, once a scan that starts from now on is complete."""
        with self._state:
            self._then.append(step)
            self._ask()

    def copy(self, paths: list[str]) -> None:
        """Copy files that a command names, of which the history has only the hash."""
        with suppress(GateError):
            with self._access.backend.tables() as sql:
                heads = copies.lacking(sql, paths)
            for root in self._access.roots:
                if inside := [each for each in heads if within(each.path, root)]:
                    copying.copy(self._access, root, inside)

    def are_known(self) -> bool:
        """Say whether the first scan is done. The first caller waits for it."""
        self.start()
        return self._position is not None or self._wait(1, True)

    def close(self) -> None:
        with self._state:
            self._closed = True
            self._state.notify_all()
        if self._thread.is_alive():
            self._thread.join()

    def _ask(self) -> int:
        with self._state:
            self.start()
            self._asked += 1
            self._state.notify_all()
            return self._asked

    def _wait(self, number: int, patient: bool) -> bool:
        deadline = time.monotonic() + _WAIT_SECONDS
        with self._state:
            while self._done < number:
                if time.monotonic() > deadline:
                    self._given_up = number
                if self._closed or self._given_up > self._done or (not patient and self._is_long()):
                    return False
                self._state.wait(_CHECK_SECONDS)
            return self._is_complete

    def _is_long(self) -> bool:
        """The first scan is always waited for, since a file that it misses has no earlier text."""
        if (last := self._position) is None or self._now() - last <= _BACKLOG:
            return False
        with self._access.backend.tables() as sql:  # Other projects share the store.
            new = (scanning.paths_changed_after(sql, r, last, _BACKLOG) for r in self._access.roots)
            return sum(map(len, new)) >= _BACKLOG

    def _is_left_to_another(self) -> bool:
        """Of the servers whose commands wait for a long scan, the first one does it for all."""
        with self._access.backend.tables() as sql:
            ended = [each for root in self._access.roots for each in leases.ended_in(sql, root)]
        first = min(ended, key=lambda each: each.ended or 0, default=None)
        files = self._access.backend.working_copy
        return bool(first and files and first.server != files.server_name() and self._is_long())

    def _now(self) -> int:
        with self._access.backend.tables() as sql:
            return int(sql.position())

    def _work(self) -> None:
        try:
            while turn := self._next_turn():
                (number, steps), is_complete = turn, False
                with suppress(GateError):
                    is_complete = self._scan()
                with self._state:
                    self._done, self._is_complete = number, is_complete
                    self._then += () if is_complete else steps
                    self._state.notify_all()
                for step in steps if is_complete else ():
                    with suppress(GateError):
                        step()
        finally:
            self._closed = True

    def _next_turn(self) -> tuple[int, list[Callable[[], object]]] | None:
        with self._state:
            self._state.wait_for(lambda: self._closed or self._asked > self._done)
            steps, self._then = self._then, []
            return None if self._closed else (self._asked, steps)

    def _scan(self) -> bool:
        access, reached = self._access, 0
        # A server that has stopped makes no progress.
        while self._is_left_to_another() and reached < (reached := self._now()):
            with self._state:
                self._state.wait_for(lambda: self._closed, _BATCH_SECONDS)
        if not all(access.refresh_fully(root, lambda: self._closed) for root in access.roots):
            return False
        position = self._now()
        for root in access.roots if position != self._position else ():
            with access.backend.tables() as sql:
                heads = copies.lacking_in(sql, root, self._position or 0)
            copying.copy(access, root, heads)
        self._position = position
        return True
