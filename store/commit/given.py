"""Defines the view that planning works from, which holds only the files that it has been given.

Loading a file may take the store's lock, in order to record a change from outside. So planning
never loads one. When it finds that it needs more files, such as the place that a file has moved
to, it is stopped, the files are loaded, and it starts again.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TypeVar

from ..access import Access
from ..base.records import State
from ..view import View

T = TypeVar("T")


class _NeedsFiles(Exception):
    def __init__(self, paths: Sequence[str], lazy: Collection[str]) -> None:
        self.paths = paths
        self.lazy = lazy


class GivenFiles(View):
    def __init__(self, access: Access, loaded: Mapping[str, State] = {}) -> None:
        super().__init__(access)
        self._states |= loaded

    def give(self, paths: Sequence[str], lazy: Collection[str] = ()) -> None:
        """Load files for planning. The `lazy` ones may come without their bytes."""
        super().load(paths, lazy)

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
