"""The folders that one caller may reach, and all that it can do there."""

import json
import os
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Self, TypeVar

from .access import Access
from .backend import Backend
from .base.errors import GateError
from .base.limits import MAX_CHANGES, PAGE_CHARS
from .base.records import Actor
from .base.requests import Committed, Request
from .base.retry import retrying
from .commit.run import Commit
from .history import log as history
from .local.backend import DEFAULT_STORE, LocalBackend
from .read import file as reading
from .read.file import Difference, Reading, Selection
from .view import View

T = TypeVar("T")
_CHARS_PER_FILE = 80


class Workspace:
    """Every method blocks, is safe on any thread, and raises `GateError`."""

    def __init__(self, access: Access) -> None:
        self.access = access
        self.backend = access.backend

    @classmethod
    def open(
        cls,
        folders: Sequence[str],
        store: str | None = None,
        *,
        name: str | None = None,
        read_only: bool = False,
        excludes: Sequence[str] = (),
        holder: str = "casgate",
        repair: bool = True,
    ) -> Self:
        """`name` picks a PostgreSQL workspace. `holder` names this process to lock waiters."""
        store = store_named(store)
        if is_postgres(store):
            if folders:
                raise GateError(
                    "invalid_arguments",
                    "A PostgreSQL store holds the files too, so name no folder. `casgate import` "
                    "copies one in.",
                )
            from .postgres import open_backend  # An extra, and slow to load.

            return cls(Access.of(open_backend(store, name, holder), ["/"], read_only, excludes))
        if name is not None:
            raise GateError("invalid_arguments", "--workspace needs a PostgreSQL --store.")
        folders = [os.path.abspath(os.path.expanduser(folder)) for folder in folders]
        if not folders:
            raise GateError("invalid_arguments", "Name at least one folder to serve.")
        for folder in folders:
            if not os.path.isdir(folder):
                raise GateError("not_found", f"{folder} is not a folder.")
        backend: Backend = LocalBackend(store, holder, repair=repair)
        roots = list(dict.fromkeys(map(backend.real_path, folders)))
        return cls(Access.of(backend, roots, read_only, excludes))

    def narrowed(self, prefixes: Sequence[str] | None, read_only: bool) -> Self:
        """The same workspace with less in reach. It shares the backend, so it is never closed."""
        return type(self)(self.access.narrowed(prefixes, read_only))

    def close(self) -> None:
        self.backend.close()

    def commit(
        self,
        request: Request,
        actor: Actor,
        *,
        preview_chars: int | None = None,
        checkpoint: Callable[[], None] = lambda: None,
    ) -> Committed:
        """Make a change. With `preview_chars` nothing is written, and diffs show what would be.

        `checkpoint` is called just before the commit point, and what it raises cancels the commit.
        """
        return Commit(self.access, request, actor, preview_chars, checkpoint).run()

    def look(self, query: Callable[[View], T]) -> T:
        """Answer a question about the files, all at one moment."""
        return retrying(lambda: query(View(self.access, reading=True)))

    def read(self, name: str, selection: Selection) -> Reading:
        return self.look(lambda view: reading.read(view, self.access.resolve(name), selection))

    def changes_since(
        self, name: str, version: str, max_chars: int | None = None, encoding: str | None = None
    ) -> Difference:
        path = self.access.resolve(name)
        return self.look(
            lambda view: reading.changes_since(view, path, version, max_chars, encoding)
        )

    def read_many(self, names: Sequence[str], max_chars: int | None) -> list[Reading | GateError]:
        """One snapshot. Small files come whole, and the larger ones share what room is left."""
        if len(names) > MAX_CHANGES:
            raise GateError("too_large", f"One call reads at most {MAX_CHANGES} files. Split it.")
        resolved = [_or_error(lambda name=name: self.access.resolve(name)) for name in names]
        repeats = Counter(path for path in resolved if isinstance(path, str))
        paths = list(repeats)

        def read_all(view: View) -> list[Reading | GateError]:
            # A pipe or an unreadable file must not fail the rest, so those are found one by one.
            faults: dict[str, Reading | GateError] = {}
            if _or_error(lambda: view.load(paths, paths)):
                tried = {
                    p: _or_error(lambda p=p: self.backend.snapshot([p], lazy=[p], reading=True))
                    for p in paths
                }
                faults = {path: each for path, each in tried.items() if isinstance(each, GateError)}
                view.load([path for path in paths if path not in faults], paths)
            sound = sorted(set(paths) - set(faults), key=lambda path: view.state(path).size)
            room = max_chars or PAGE_CHARS - sum(_CHARS_PER_FILE + len(name) for name in names)
            found, left = dict(faults), sum(repeats[path] for path in sound)
            for path in sound:
                share = max(1, room // left)
                selection = Selection(max_chars=max_chars and share, images=False, share=share)
                found[path] = each = _or_error(lambda p=path, s=selection: reading.read(view, p, s))
                text = each.content if isinstance(each, Reading) else ""
                room -= repeats[path] * len(
                    text if max_chars else json.dumps(text, ensure_ascii=False)
                )
                left -= repeats[path]
            return [found[path] if isinstance(path, str) else path for path in resolved]

        return self.look(read_all)

    def history(self, name: str | None, query: history.Query) -> history.History:
        path = name and self.access.resolve(name, above=True)
        return self.look(lambda view: history.list_history(view, path, query))


def store_named(store: str | None) -> str:
    return store or os.environ.get("CASGATE_STORE") or DEFAULT_STORE


def is_postgres(store: str) -> bool:
    return store.startswith(("postgresql://", "postgres://"))


def _or_error(job: Callable[[], T]) -> T | GateError:
    try:
        return job()
    except GateError as error:
        if error.code == "busy":
            raise
        return error
