"""Defines what the rules need of a backend, which is where files and their history live.

A backend never sees version strings, encodings or merges. The package `db` holds the SQL for
every backend. Paths are absolute, with `/` between their parts. All methods block, may be called
from several threads at once, and report faults as `GateError`.
"""

from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from typing import TYPE_CHECKING, Protocol

from .base.caches import Caches
from .base.records import Child, Outcome, Plan, State
from .db.tables.blobs import Blobs
from .db.tables.sql import Sql

if TYPE_CHECKING:
    from concurrent.futures import Future

Wake = Callable[[], Awaitable[bool | None]]
"""It returns once something may have changed since it last returned, which may be a false alarm.

It returns True where the change may be from outside.
"""


class Backend(Protocol):
    blobs: Blobs
    caches: Caches
    parallel_calls: int
    """This many short calls are worth running at once: one, unless they wait for a network."""
    notices: list[str]
    """A user must hear each of these once, such as that a damaged store was set aside."""

    @property
    def working_copy(self) -> "WorkingCopy | None":
        """Without one the tables hold the files too, so that a head's text is the only copy."""
        ...

    @property
    def secret(self) -> bytes: ...

    def real_path(self, path: str) -> str:
        """Return the one name of what `path` leads to, whether or not that exists."""
        ...

    def children(self, folder: str) -> list[Child]:
        """List what is directly in a folder, by name. The caller must not change the list."""
        ...

    def details(self, paths: Sequence[str]) -> list[tuple[int, float] | None]:
        """Return each path's size and time of last change, or None where it has gone."""
        ...

    def peek(self, paths: Iterable[str]) -> Iterator[tuple[str, bytes | str]]:
        """Yield each file's bytes, or why it was skipped, in order. This stores nothing."""
        ...

    def watch(self, path: str | None) -> AbstractAsyncContextManager[Wake]:
        """From entry on, notice commits and changes of claims by any process, and changes from
        outside at or below `path`. It runs on the event loop."""
        ...

    def tables(self) -> AbstractContextManager[Sql]:
        """Open the tables for queries, without waiting for any writer."""
        ...

    def transaction(self, *keys: str, durable: bool = True) -> AbstractContextManager[Sql]:
        """Change the tables alone, one at a time for each key.

        A power cut may lose a transaction that is not `durable`.
        """
        ...

    def snapshot(
        self, paths: Sequence[str], *, lazy: Collection[str] = (), reading: bool = False
    ) -> dict[str, State]:
        """Look at the paths at one moment, and first make a version of any change from outside.

        The `lazy` ones may come without `data`, and the history may have only their hash.
        When only `reading`, a version that cannot be recorded now is given anyway, with id 0.
        """
        ...

    def exclusive(self, paths: Sequence[str]) -> AbstractContextManager[None]:
        """Keep other writers off the paths, so that this thread's next plan is not raced."""
        ...

    def apply(self, plans: Sequence[Plan], checkpoint: Callable[[], None]) -> list[Outcome]:
        """Apply plans that have no path or key in common, and let them share their syncs.

        Each lands durably and whole, or not at all. Its outcome is its commit, `Raced` if it has
        to be planned again, or an error. Plans whose locks are not free now are `Raced`; only if
        that is all of them does this wait. `checkpoint` is called just before the commit point,
        and what it raises cancels them all.
        """
        ...

    def check(self) -> list[str]:
        """Say what is wrong with the database itself, and which commits are stuck."""
        ...

    def stored_bytes(self) -> int: ...

    def reclaim(self, *, erase: bool = False) -> None:
        """Give freed space back. With `erase`, leave no trace of removed text, however slowly."""
        ...

    def close(self) -> None: ...


class WorkingCopy(Protocol):
    """Real files, which other programs change too, and whose history the store only follows."""

    private: tuple[str, ...]
    """Paths that start with one of these are the store's own, and nobody may reach them."""

    def server_name(self) -> str:
        """Return the name under which this process counts as alive, until it closes the store."""
        ...

    def is_alive(self, server: str) -> bool: ...

    def spelling(self, path: str) -> str:
        """Spell the parts of a path that exist as their folders list them, and follow no link."""
        ...

    def ignores_case(self, folder: str) -> bool:
        """Say whether a folder, once it exists, takes `A` and `a` for one name."""
        ...

    def join_spellings(self, paths: Sequence[str]) -> bool:
        """Move here what history the paths have under other spellings, and say if there was any."""
        ...

    def is_link(self, path: str) -> bool: ...

    def protected_uses(
        self, paths: Sequence[str], roots: Sequence[str]
    ) -> Iterable[tuple[str, str]]:
        """Yield each path that a link or git uses as a protected file, with that file's name."""
        ...

    def private_among(self, paths: Iterable[str], served: Callable[[str], bool]) -> set[str]:
        """Return the files whose text must not be stored unless somebody names them."""
        ...

    def keep_text(self, state: State) -> None:
        """Give the history the text of a lazy state's version, unless it is a secret."""
        ...

    def refresh(self, folder: str, wanted: Callable[[str], bool]) -> bool:
        """Make versions of the changes from outside to the `wanted` paths in a folder.

        Return False if it could not look at them all this time.
        """
        ...

    def start_refresh(self, folder: str, wanted: Callable[[str], bool]) -> "Future[bool]":
        """Start a `refresh` on another thread."""
        ...

    def on_save(
        self, paths: Sequence[str], saved: Callable[[str], object], is_open: Callable[[], bool]
    ) -> None:
        """While `is_open`, call `saved` on another thread for each file or folder that changes.

        All count as changed at first. A call that raises `GateError` is made again.
        """
        ...

    def is_changing(self, sql: Sql, paths: Sequence[str]) -> bool:
        """Tell whether a commit that the tables do not show yet is under way on the paths.

        `exclusive` does not rule that out, since a folder further up can still be moved.
        """
        ...

    def pending_texts(self, sql: Sql) -> set[int]:
        """Return the blobs of the commits that have not been recorded yet."""
        ...

    def is_nearly_full(self) -> bool:
        """Tell whether the store's disk has room only for small transactions."""
        ...

    def drop_displaced(self, paths: Collection[str]) -> None:
        """Remove the replaced copies of these files that were kept for a slow outside writer."""
        ...

    def damaged_stores(self) -> list[str]:
        """Return the files of earlier stores that were found damaged and set aside."""
        ...
