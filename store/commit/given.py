"""Defines the view that planning works from, which holds only the files that it has been given.

Loading a file may take the store's lock, in order to record a change from outside. So planning
never loads one. When it finds that it needs more files, such as the place that a file has moved
to, it is stopped, the files are loaded, and it starts again.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple, TypeVar

from ..access import Access
from ..backend import Backend
from ..base.records import State
from ..db.tables import blobs, drafts
from ..view import View

T = TypeVar("T")


class _NeedsFiles(Exception):
    def __init__(self, paths: Sequence[str], lazy: Collection[str]) -> None:
        self.paths = paths
        self.lazy = lazy


class Loaded(NamedTuple):
    """Holds the files of several requests, and what planning will ask about them."""

    states: Mapping[str, State] = {}
    with_drafts: Collection[str] = ()
    bases: Mapping[int, blobs.Base] = {}

    @classmethod
    def of(cls, backend: Backend, paths: Sequence[str], lazy: Collection[str]) -> "Loaded":
        states = backend.snapshot(paths, lazy=lazy)
        with backend.tables() as sql:
            ids = [state.blob for state in states.values() if state.blob]
            return cls(states, drafts.named_in(sql, paths), blobs.bases(sql, ids))


NOTHING_LOADED = Loaded()


class GivenFiles(View):
    def __init__(self, access: Access, loaded: Loaded = NOTHING_LOADED) -> None:
        super().__init__(access)
        self._loaded = loaded

    def give(self, paths: Sequence[str], lazy: Collection[str] = ()) -> None:
        """Load files for planning. The `lazy` ones may come without their bytes."""
        loaded = self._loaded.states
        self._states |= {path: loaded[path] for path in paths if path in loaded}
        super().load(paths, lazy)

    def may_have_drafts(self, path: str) -> bool:
        return path in self._loaded.with_drafts or path not in self._loaded.states

    def bases(self, ids: Sequence[int]) -> Mapping[int, blobs.Base]:
        known = self._loaded.bases
        return known if all(each in known for each in ids) else super().bases(ids)

    def load(self, paths: Sequence[str], lazy: Collection[str] = ()) -> None:
        """Ask for files. Each new request restarts the planning, so ask for many at once."""
        if any(path not in self._states for path in paths):
            raise _NeedsFiles(paths, lazy)

    def plan(self, planning: Callable[[], T]) -> T:
        """Run `planning` until it has had all the files that it needs."""
        while True:
            try:
                return planning()
            except _NeedsFiles as needed:
                self.give(needed.paths, needed.lazy)
