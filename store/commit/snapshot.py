"""Loads all that planning works from, and defines its view of that.

Loading a file may take a lock, in order to record a change from outside. So planning never loads
one. When it needs more, such as the place that a file has moved to, it is stopped, the files are
loaded, and it starts again. Older versions never change, so it may look those up.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple, TypeVar

from ..access import Access
from ..backend import Backend
from ..base.records import State
from ..db.tables import blobs, claims, commits
from ..db.tables.claims import Claim
from ..view import View
from .request import Order

T = TypeVar("T")


class Loaded(NamedTuple):
    """Holds the files of a group of requests, and what planning will ask about them."""

    states: Mapping[str, State] = {}
    claims: Sequence[Claim] = ()
    with_drafts: Collection[str] = ()
    bases: Mapping[int, blobs.Base] = {}
    protected_names: Mapping[str, list[str]] = {}


def load(backend: Backend, orders: Collection[Order]) -> Loaded:
    if not orders:
        return Loaded()
    paths = list(dict.fromkeys(path for order in orders for path in order.files()))
    needs_bytes = {path for order in orders for path in order.files_to_read()}
    states = backend.snapshot(paths, lazy=set(paths) - needs_bytes) if paths else {}
    protected = next(iter(orders)).job.access.protected_names(paths)
    with backend.tables() as sql:
        return Loaded(states, claims.live(sql), *commits.drafted_and_bases(sql, paths), protected)


class _NeedsFiles(Exception):
    def __init__(self, paths: Sequence[str], lazy: Collection[str]) -> None:
        self.paths = paths
        self.lazy = lazy


class Snapshot(View):
    def __init__(self, access: Access, loaded: Loaded, *, locked: bool) -> None:
        super().__init__(access)
        self._loaded = loaded
        self._states |= loaded.states
        self._protected_names |= loaded.protected_names
        self.claims = loaded.claims
        self.locked = locked
        """No other casgate writer can change its files until the plan is applied."""

    def load(self, paths: Sequence[str], lazy: Collection[str] = ()) -> None:
        """Ask for files. Each new request restarts the planning, so ask for many at once."""
        if any(path not in self._states for path in paths):
            raise _NeedsFiles(paths, lazy)

    def complete_for(self, planning: Callable[[], T]) -> T:
        """Run `planning` until it has had all the files that it needs."""
        while True:
            try:
                return planning()
            except _NeedsFiles as needed:
                super().load(needed.paths, needed.lazy)

    def may_have_drafts(self, path: str) -> bool:
        return path in self._loaded.with_drafts or path not in self._loaded.states

    def bases(self, ids: Sequence[int]) -> Mapping[int, blobs.Base]:
        known = self._loaded.bases
        return known if all(each in known for each in ids) else super().bases(ids)
