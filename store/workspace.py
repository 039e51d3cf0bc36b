"""The only entrance to the store: the folders that a caller may reach, and all it can do there.

Code outside the store imports from this module and from `base`, and from nothing else in it.
Most of a command's time is imports, so what `casgate log` does not need is imported on first use.
"""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from .access import Access
from .backend import Backend, Wake
from .base.errors import GateError
from .base.git import repository_of
from .base.lazy import on_first_use
from .base.names import Agent, author
from .base.records import Actor, VersionRow
from .base.requests import Committed, Request, Revert
from .base.results import commit_fields
from .db.tables.claims import Claim
from .history.log import History, Query
from .history.reports import Reports
from .knowledge.memory import Lessons, Memories, Memory
from .text.encoding import BASE64, as_text, decode
from .view import look
from .working_copy.backend import DEFAULT_STORE, LocalBackend

if TYPE_CHECKING:
    from .claims import MAX_CLAIM_SECONDS, Claims, Grant, Release
    from .commit.request import Job
    from .commit.validate import check_agent
    from .db.tables.tokens import Token
    from .git.work import Work
    from .history.activity import Activity
    from .history.draft_details import Drafts
    from .history.stats import PERIODS
    from .history.timeline import Timeline
    from .hooks.calls import Call, CellEdit
    from .hooks.entrance import Hooks
    from .hooks.guard import Guard
    from .knowledge.reads import note_difference
    from .read.file import Difference, Reading, Selection
    from .read.listing import Item, Listing
    from .read.search import Found, Match, SearchQuery
    from .read.units import Part
    from .read.walk import Scope
    from .tokens import ENVIRONMENT_TOKEN, Tokens, token_digest
    from .upkeep.jobs import Upkeep
    from .waiting import ChangeWaiter, Sighting, Tracker
else:
    __getattr__ = on_first_use(
        __name__,
        {
            ".claims": "MAX_CLAIM_SECONDS Grant Release",
            ".commit.validate": "check_agent",
            ".db.tables.tokens": "Token",
            ".history.stats": "PERIODS",
            ".hooks.calls": "Call CellEdit",
            ".hooks.guard": "Guard",
            ".knowledge.reads": "note_difference",
            ".read.file": "Difference Reading Selection",
            ".read.listing": "Item",
            ".read.search": "Found Match SearchQuery",
            ".read.units": "Part",
            ".read.walk": "Scope",
            ".tokens": "ENVIRONMENT_TOKEN token_digest",
            ".waiting": "ChangeWaiter Sighting Tracker",
        },
    )

__all__ = [
    "BASE64",
    "DEFAULT_STORE",
    "ENVIRONMENT_TOKEN",
    "MAX_CLAIM_SECONDS",
    "PERIODS",
    "Call",
    "CellEdit",
    "ChangeWaiter",
    "Claim",
    "Difference",
    "Found",
    "Grant",
    "Guard",
    "History",
    "Item",
    "Lessons",
    "Match",
    "Memory",
    "Part",
    "Query",
    "Reading",
    "Release",
    "Scope",
    "SearchQuery",
    "Selection",
    "Sighting",
    "Token",
    "Tracker",
    "Workspace",
    "as_text",
    "check_agent",
    "commit_fields",
    "decode",
    "is_postgres",
    "note_difference",
    "store_named",
    "token_digest",
]


class Workspace:
    """Every method blocks, is safe on any thread, and raises `GateError`.

    A `name` is a path as a caller sent it, and a `path` is what `resolve` makes of that.
    """

    def __init__(
        self,
        access: Access,
        token: Token | None = None,
        memories: Memories | None = None,
        *,
        for_person: bool = False,
    ) -> None:
        self._for_person = for_person
        self._token = token
        self._memories = memories or Memories()
        self.access = access
        self.backend = access.backend
        self.roots = access.roots
        self.read_only = access.read_only
        self.warnings = self.backend.notices
        """A user must hear each of these once, such as that a damaged store was set aside."""
        self.parallel_calls = self.backend.parallel_calls

    @classmethod
    def open(
        cls,
        folders: Sequence[str],
        store: str | None = None,
        *,
        name: str | None = None,
        read_only: bool = False,
        excludes: Sequence[str] = (),
        writable: Sequence[str] = (),
        holder: str = "casgate",
        wait_seconds: float = 0,
    ) -> Self:
        """Open for a server, which makes a store that is missing and replaces a damaged one.

        `name` picks a PostgreSQL workspace. `holder` names this process to lock waiters. A
        database that is not up yet is waited for, for `wait_seconds`.
        """
        store = store_named(store)
        if is_postgres(store) and folders:
            raise GateError(
                "invalid_arguments",
                "A PostgreSQL store holds the files too, so name no folder. `casgate import` "
                "copies one in.",
            )
        if not is_postgres(store) and not folders:
            raise GateError("invalid_arguments", "Name at least one folder to serve.")
        missing = [each for each in map(_absolute, folders) if not os.path.isdir(each)]
        if missing and len(missing) == len(folders):
            raise GateError("not_found", f"{missing[0]} is not a folder.")
        folders = [each for each in folders if _absolute(each) not in missing]
        backend, roots = _connect(
            folders, store, name, holder, create=True, repair=True, wait_seconds=wait_seconds
        )
        if missing:
            backend.notices.append(
                f"Not served, since there is no such folder: {', '.join(missing)}. Relative paths "
                f"start in {roots[0]}."
            )
        return cls(Access.of(backend, roots, read_only, excludes, writable))

    @classmethod
    def open_for_command(
        cls,
        folders: Sequence[str],
        store: str | None = None,
        *,
        name: str | None = None,
        create: bool = False,
    ) -> Self:
        """Open for a command, which leaves a damaged store as it is.

        A missing store or workspace is `not_found`, unless `create` is set. The folders need not
        exist any more, and do not count on PostgreSQL.
        """
        backend, roots = _connect(
            folders, store_named(store), name, "a casgate command", create=create, repair=False
        )
        # A person runs these, so protected files are theirs to restore or to copy.
        access = Access.of(backend, roots, False, ()).without_protection()
        repository = repository_of(roots[0]) if roots and backend.working_copy else None
        return cls(replace(access, top=repository and repository.top), for_person=True)

    def for_token(self, token: Token) -> Self:
        """Return what a token reaches. It shares this one's backend, so it is never closed."""
        # The prefixes are not resolved again: a link put in one's place must not widen the token.
        read_only = self.read_only or token.read_only
        prefixes = token.prefixes
        if prefixes and (files := self.backend.working_copy):
            prefixes = tuple(map(files.spelling, prefixes))
        access = replace(self.access, read_only=read_only, prefixes=prefixes)
        return type(self)(access, token, self._memories)

    def close(self) -> None:
        self.backend.close()

    @cached_property
    def history(self) -> Reports:
        return Reports(self.access)

    @cached_property
    def activity(self) -> Activity:
        from .history.activity import Activity

        return Activity(self.access)

    @cached_property
    def timeline(self) -> Timeline:
        from .history.timeline import Timeline

        return Timeline(self.access)

    @cached_property
    def drafts(self) -> Drafts:
        from .history.draft_details import Drafts

        return Drafts(self.access)

    @cached_property
    def claims(self) -> Claims:
        from .claims import Claims

        return Claims(self.access)

    @cached_property
    def hooks(self) -> Hooks:
        from .hooks.entrance import Hooks

        return Hooks(self.access, self.memory)

    @cached_property
    def tokens(self) -> Tokens:
        from .tokens import Tokens

        return Tokens(self.backend)

    @cached_property
    def upkeep(self) -> Upkeep:
        from .upkeep.jobs import Upkeep

        return Upkeep(self.access)

    @cached_property
    def git(self) -> Work:
        from .git.work import Work

        return Work(self.access)

    def resolve(self, name: str, *, above: bool = False) -> str:
        """Return the real path of a name. With `above`, a folder that leads into reach will do."""
        return self.access.resolve(name, above=above)

    def real_path(self, absolute: str) -> str:
        """Follow the links in an absolute path, whether or not it is served."""
        return self.backend.real_path(absolute)

    def show(self, path: str) -> str:
        return self.access.show(path)

    def reachable_roots(self) -> list[str]:
        return [root for root in self.roots if self.access.leads_in(root)]

    def memory(
        self, agent: Agent, name: str | None = None, lessons: Lessons | None = None
    ) -> Memory:
        """Return what an agent has been shown. `name` is the one that its call gives, if any."""
        # The token is part of the key, since anybody can send another's conversation id.
        key, name = (self._token, agent.conversation), name or agent.name
        unnamed = author(name) == author(agent.name)
        remote = self._token is not None
        return Memory(self._memories, key, name, lessons, unnamed=unnamed, remote=remote)

    def notices(
        self, memory: Memory, *, can_recover: bool = True, asked: float = math.inf
    ) -> list[str]:
        """Say, once, what has happened to the files that an agent has seen or written.

        Changes after `asked`, on the monotonic clock, may be left for the next call.
        """
        from .knowledge import notices

        return look(
            self.access,
            lambda view: notices.collect(view, memory, can_recover=can_recover, asked=asked),
        )

    def commit(
        self,
        request: Request,
        actor: Actor,
        *,
        preview_chars: int | None = None,
        checkpoint: Callable[[], None] = lambda: None,
        confirm: str | None = None,
    ) -> Committed:
        """Make a change. `Job` explains the options."""
        from .commit.pipeline import commit

        return commit(self.job(request, actor, None, preview_chars, checkpoint, confirm))

    def job(
        self,
        request: Request,
        actor: Actor,
        memory: Memory | None,
        preview_chars: int | None,
        checkpoint: Callable[[], None],
        confirm: str | None,
    ) -> Job:
        from .commit.request import Job

        if isinstance(request, Revert):
            for place in [self.resolve(request.path, above=True)] if request.path else self.roots:
                self.wait_for_scans(place)
        return Job(
            self.access,
            request,
            actor,
            memory,
            preview_chars,
            checkpoint,
            confirm=confirm,
            for_person=self._for_person,
        )

    def commit_all(self, jobs: Sequence[Job]) -> Iterator[tuple[int, Committed | Exception]]:
        """Run jobs from any of this backend's tokens, and yield each index with its result."""
        from .commit.pipeline import commit_all

        return commit_all(jobs)

    def assign(
        self, path: str, name: str, commit: int | None, *, dry_run: bool
    ) -> tuple[str, list[VersionRow]]:
        from .history.assign import assign

        self.wait_for_scans(path)
        self.history.scan([path])
        return assign(self.access, path, name, commit, dry_run=dry_run)

    def statistics(self, paths: Sequence[str], by: str | None = None) -> dict[str, Any]:
        from .history.stats import statistics

        return statistics(self.access, paths, by)

    def wait_for_scans(self, folder: str) -> None:
        self.access.wait_for_scans(folder)

    def read(self, name: str, selection: Selection) -> Reading:
        from .read.file import read

        return look(self.access, lambda view: read(view, self.resolve(name), selection))

    def note_reading(self, memory: Memory, shown: Reading) -> None:
        from .knowledge.branch import note_branch
        from .knowledge.reads import note_reading

        note_branch(self.backend.caches, memory, shown.path)
        note_reading(memory, shown)

    def stored_bytes(self) -> int:
        return self.backend.stored_bytes()

    def size_and_time(self, name: str) -> tuple[int, float] | None:
        return self.backend.details([self.resolve(name)])[0]

    def sizes(self, names: Sequence[str]) -> list[int]:
        """Guess each file's size without checking its name. It is 0 where there is no file."""
        paths = [self.access.guess(name) for name in names]
        return [details[0] if details else 0 for details in self.backend.details(paths)]

    def read_many(
        self, names: Sequence[str], max_chars: int | None, max_bytes: int | None = None
    ) -> list[Reading | GateError]:
        from .read.many import read_many

        return read_many(self.access, names, max_chars, max_bytes)

    def read_bytes(self, path: str, max_bytes: int) -> bytes | None:
        """Return all of a file, or None if it is larger than `max_bytes`."""
        from .read.file import read_bytes

        return look(self.access, lambda view: read_bytes(view, path, max_bytes))

    def changes_since(
        self,
        name: str,
        version: str,
        max_chars: int | None = None,
        encoding: str | None = None,
        max_bytes: int | None = None,
    ) -> Difference:
        from .read.file import changes_since

        path = self.resolve(name)
        return look(
            self.access,
            lambda view: changes_since(view, path, version, max_chars, encoding, max_bytes),
        )

    def list_files(self, scope: Scope, limit: int | None, max_bytes: int | None = None) -> Listing:
        from .read.listing import list_tree

        return list_tree(self.access, scope, limit, max_bytes)

    def look_alike(self, path: str) -> str | None:
        """Return the name of what was most likely meant by a path that does not exist."""
        from .read.look_alike import look_alike

        found = look_alike(self.access, path)
        return found and self.show(found)

    def search(self, scope: Scope, query: SearchQuery, memory: Memory) -> Found:
        from .knowledge.reads import note_matches
        from .read.search import search_tree

        found = search_tree(self.access, scope, query)
        look(self.access, lambda view: note_matches(view, memory, found))
        return found

    def watch(self, path: str | None) -> AbstractAsyncContextManager[Wake]:
        """Notice commits, claims and outside changes below `path`. This runs on the event loop."""
        return self.backend.watch(path)

    def waiter(self, name: str, since: str | None) -> ChangeWaiter:
        from .waiting import ChangeWaiter

        return ChangeWaiter(self.access, name, since)

    def tracker(self, name: str) -> Tracker:
        from .waiting import Tracker

        return Tracker(self.access, name)


def store_named(store: str | None) -> str:
    return store or os.environ.get("CASGATE_STORE") or DEFAULT_STORE


def is_postgres(store: str) -> bool:
    return store.startswith(("postgresql://", "postgres://"))


def _connect(
    folders: Sequence[str],
    store: str,
    name: str | None,
    holder: str,
    *,
    create: bool,
    repair: bool,
    wait_seconds: float = 0,
) -> tuple[Backend, list[str]]:
    """Return the backend of a store, and the real paths of the roots in it."""
    if is_postgres(store):
        from .db.postgres import open_backend  # It is an extra, and slow to load.

        return open_backend(store, name, holder, create=create, wait_seconds=wait_seconds), ["/"]
    if name is not None:
        raise GateError("invalid_arguments", "--workspace needs a PostgreSQL --store.")
    if not create:
        _check_exists(_absolute(store))
    backend = LocalBackend(store, holder, repair=repair)
    return backend, list(dict.fromkeys(backend.root_at(_absolute(each)) for each in folders))


def _check_exists(store: str) -> None:
    if not os.path.exists(store):
        raise GateError(
            "not_found", f"There is no store at {store}. A server makes one when it first starts."
        )
    # SQLite would take an empty file for a new database.
    if os.path.isfile(store) and not os.path.getsize(store):
        raise GateError("io_error", f"The store {store} is an empty file.")


def _absolute(name: str) -> str:
    return os.path.abspath(os.path.expanduser(name))
