"""Answers the questions about the past that tools, commands and the page have in common."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Concatenate, ParamSpec, TypeVar

from ..access import Access
from ..base.errors import GateError
from ..base.paths import overlap
from ..base.signing import NEW
from ..db.tables import claims, history
from ..view import View, look
from . import diffs, drafts, log
from .diffs import Json
from .log import History, Listed, Query

P = ParamSpec("P")
T = TypeVar("T")


def asking(access: Access, query: Callable[Concatenate[View, P], T]) -> Callable[P, T]:
    """Turn a question for a view into one that takes a fresh look at the files each time."""
    return lambda *args, **named: look(access, lambda view: query(view, *args, **named))


class Reports:
    """This is `Workspace.history`. A `name` is what a caller sent, and a `path` is resolved."""

    def __init__(self, access: Access) -> None:
        self._access = access
        self.check_known = partial(check_known, access)
        self.scan = asking(access, look_for_outside_changes)
        self.has_versions = asking(access, has_versions)
        self.compare = asking(access, diffs.of_numbers)
        self.change = asking(access, diffs.change_of)
        self.commit_diffs = asking(access, diffs.of_commit)
        self.patch = partial(diffs.as_patch, access)
        self.describe = partial(diffs.describe, access)

    def log(self, name: str | None, query: Query) -> History:
        path = name and self._access.resolve(name, above=True)
        return look(self._access, lambda view: log.list_history(view, path, query))

    def agents(self, place: str | None) -> list[str]:
        """Return the names that have a change or a claim at or below a place, or anywhere."""
        with self._access.backend.tables() as sql:
            return history.agents_in(sql, place)

    def past(self, path: str, number: int) -> tuple[Json, bytes]:
        """Return the fields and the bytes of one version."""
        entry, data = look(self._access, lambda v: v.past(v.state(path, lazy=True), number))
        return log.version_fields(Listed(entry), self._access.show), data

    def current_version(self, path: str) -> str:
        """Return a partial version of the file as it is, or `new` where there is none."""

        def ask(view: View) -> str:
            state = view.state(path, lazy=True)
            return view.version(state) if state.kind == "file" else NEW

        return look(self._access, ask)

    def drafts(self, paths: Sequence[str], limit: int) -> list[Json]:
        """List the drafts that still wait at or below the paths, newest first."""
        found = look(self._access, lambda view: drafts.waiting(view, paths, limit))
        return [log.draft_fields(each, self._access.show) for each in found]

    def claims(self, paths: Sequence[str]) -> list[Json]:
        """List the claims on, below or above the paths, since one on a folder holds all in it."""
        access = self._access
        with access.backend.tables() as sql:
            found = claims.live(sql)
        return [
            claim.as_json(access.show)
            | {"granted": bool(claim.granted), "in_reach": access.allows(claim.path)}
            for claim in found
            if any(overlap(claim.path, each) for each in paths)
        ]

    def overwritten(self, paths: Sequence[str], *, scan: bool = True) -> list[Json]:
        """List the saves whose overwritten work is still missing, under their files' names now."""
        self.scan(paths if scan else ())
        show = self._access.show
        return [
            log.version_fields(Listed(each.save, None, each.losses()), show)
            | {"path": show(each.head.path)}
            for each in look(self._access, lambda view: log.find_missing(view, paths))
            if each.steps
        ]


def check_known(access: Access, path: str) -> None:
    """Refuse a mistyped path, which must not pass for one where nothing has happened."""
    if access.backend.details([path])[0] is None:
        with access.backend.tables() as sql:
            if history.knows(sql, path):
                return
        name = access.show(path)
        raise GateError(
            "not_found", f"{name} does not exist, and has no history.", reason="missing"
        )


def look_for_outside_changes(view: View, places: Sequence[str]) -> None:
    """Bring the history of some files and folders up to date."""
    for place in places:
        if not view.access.allows(place) or view.state(place, lazy=True).kind != "file":
            view.access.refresh(place)


def has_versions(view: View, path: str) -> bool:
    """Say whether the path is a file with a history, even if it has been deleted."""
    state = view.state(path, lazy=True)
    return state.head is not None and state.kind != "folder"
