"""Finds what has changed in the served folders, around a command that could write anywhere."""

import threading
from contextlib import suppress

from ..access import Access
from ..base.errors import GateError
from ..base.retry import retrying
from ..knowledge.memory import MAX_FILES_WATCHED, Memory
from ..view import look

_FIRST_SCAN_ROUNDS = 40
_FIRST_SCAN_WAIT_SECONDS = 3


class Folders:
    """Runs the first scan in the background, since it hashes every file. Later ones are quick."""

    def __init__(self, access: Access) -> None:
        self._access = access
        self._known = threading.Event()
        self._wait_seconds = _FIRST_SCAN_WAIT_SECONDS
        self._closed = False
        self._thread = threading.Thread(target=self._first_scan, name="casgate scan", daemon=True)
        self._starting = threading.Lock()

    def start(self) -> None:
        """Start the first scan, unless that has been done.

        This is for hooks that come before a change. After one that has no lease yet, the scan
        would record it as from outside.
        """
        with self._starting:
            if self._thread.ident is None:
                self._thread.start()

    def record_changes(self, memory: Memory) -> None:
        """Make versions of all changes, or of those to the agent's files until the scan is done."""
        if not (self.are_known() and self._scan()):
            for path in memory.recent(MAX_FILES_WATCHED):
                with suppress(GateError):
                    look(self._access, lambda view, path=path: view.state(path, lazy=True))

    def are_known(self) -> bool:
        """Say whether the first scan is done. The first caller waits a little for it."""
        self.start()
        known = self._known.wait(self._wait_seconds)
        self._wait_seconds = 0
        return known

    def close(self) -> None:
        self._closed = True
        if self._thread.is_alive():
            self._thread.join()

    def _first_scan(self) -> None:
        for _ in range(_FIRST_SCAN_ROUNDS):
            if self._closed:
                return
            if self._scan():
                self._known.set()
                return

    def _scan(self) -> bool:
        with suppress(GateError):
            return all(
                retrying(lambda root=root: self._access.refresh(root))
                for root in self._access.roots
            )
        return False
