"""Tells a waiter what has changed: in a file since a version, or in the history since a cursor."""

from concurrent.futures import Future
from typing import NamedTuple

from .access import Access
from .base.errors import GateError
from .base.signing import NEW, number_in
from .history.log import History, Query, list_history
from .read import file as reading
from .read.file import Difference
from .view import View, look


class Sighting(NamedTuple):
    """Says what has become of a path. One of `difference` and `history` is given."""

    changed: bool
    difference: Difference | None = None
    history: History | None = None
    moved_to: str | None = None


class ChangeWaiter:
    """Compares a path with how it was at `since`: a version, a cursor, `new`, or else right now."""

    def __init__(self, access: Access, name: str, since: str | None) -> None:
        self._access = access
        self._name = name
        self.path = access.resolve(name, above=True)
        self.is_folder = look(access, lambda view: _is_folder(view, self.path))
        if since is not None:
            look(access, lambda view: self._check(view, since))
        elif self.is_folder:
            since = _history(access, name, None).cursor
        else:
            since = look(access, self._version)
        self.since = since

    def look(self, scan: bool) -> Sighting:
        if number_in(self.since) is None:
            history = _history(self._access, self._name, self.since, scan)
            return Sighting(bool(history.versions), history=history)
        # A name that led nowhere may have come into being with its accents in the other form.
        self.path = self._access.resolve(self._name, above=True)
        if found := look(self._access, self._compare):
            return found
        history = _history(self._access, self._name, None)
        history.versions, history.before = [], None
        return Sighting(True, history=history)

    def start_scan(self) -> Future[bool] | None:
        """Start a scan for outside changes. A look at one file sees those, and so needs none."""
        files = self._access.backend.working_copy
        if files is None or number_in(self.since) is not None:
            return None
        return files.start_refresh(self.path, self._access.serves)

    def _compare(self, view: View) -> Sighting | None:
        """Compare the file with `since`, or return None if the path has become a folder."""
        if _is_folder(view, self.path):
            return None
        difference = reading.changes_since(view, self.path, self.since)
        gone = difference.changed and not difference.exists
        target = view.moved_to(self.path, number_in(self.since) or 0) if gone else None
        if target:
            difference.diff = ""  # Every line removed would cost tokens, and mislead.
        return Sighting(difference.changed, difference, moved_to=target)

    def _version(self, view: View) -> str:
        state = view.state(self.path, lazy=True)
        return view.version(state) if state.kind == "file" else NEW

    def _check(self, view: View, since: str) -> None:
        number = number_in(since)
        if number is None and not view.signer.open_cursor("history", since):
            why = "`since` takes a version such as v7-k3f9x2ab, a `cursor` from a listing, or new."
        elif number and self.is_folder:
            why = f"{view.access.show(self.path)} is a folder, so `since` takes a `cursor`."
        else:
            return
        raise GateError("invalid_version", f"{why} Leave it out for the next change.", draft=None)


class Tracker:
    """Tells whether a path has changed since it was last asked, and spends nothing on how."""

    def __init__(self, access: Access, name: str) -> None:
        self._access = access
        self._name = name
        self.path = access.resolve(name, above=True)
        self._digest: bytes | None = None
        self._cursor: str | None = None
        self.has_changed(True)

    def has_changed(self, scan: bool) -> bool:
        access, path = self._access, self.path
        is_folder, digest = look(
            access,
            lambda view: (
                _is_folder(view, path),
                view.state(path, lazy=True).digest if view.access.allows(path) else None,
            ),
        )
        changed = (is_folder, digest) != (self._cursor is not None, self._digest)
        # Should the store be replaced, the cursor is void, and the next look starts afresh.
        since, self._cursor, self._digest = self._cursor, None, digest
        if is_folder:
            history = _history(access, self._name, since, scan)
            self._cursor = history.cursor
            changed = changed or bool(history.versions)
        return changed


def _is_folder(view: View, path: str) -> bool:
    only_leads_in = not view.access.allows(path)
    return only_leads_in or view.state(path, lazy=True).kind == "folder"


def _history(access: Access, name: str, since: str | None, scan: bool = True) -> History:
    query = Query(None if since else 1, since=since, flags=False, scan=scan)
    path = access.resolve(name, above=True)
    history = look(access, lambda view: list_history(view, path, query))
    history.conflicts = []
    return history
