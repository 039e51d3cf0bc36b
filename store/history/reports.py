"""Answers the questions that tools, commands and the page ask about the past."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

from ..access import Access
from ..base.paths import outermost
from ..base.records import FileChange
from ..base.signing import NEW
from ..db.tables import audit, history, versions
from ..text.encoding import form_of
from ..view import View, look
from . import details, drafts, log, patches, stats, timeline
from .log import History, Listed, Query
from .overwritten import Overwrite

Json = dict[str, Any]


class Reports:
    """This is `Workspace.history`. A `name` is what a caller sent, and a `path` is resolved."""

    def __init__(self, access: Access) -> None:
        self._access = access

    def log(self, name: str | None, query: Query, diff_chars: int | None = None) -> History:
        """List versions. With `diff_chars`, each comes with a diff of up to that length."""
        path = name and self._access.resolve(name, above=True)

        def ask(view: View) -> History:
            history = log.list_history(view, path, query)
            if diff_chars:
                for each in history.versions:
                    each.diff = log.version_diff(view, each.entry, diff_chars)
            return history

        return look(self._access, ask)

    def check_known(self, path: str) -> None:
        """Raise `not_found` for a path that neither exists nor has a history."""
        details.check_known(self._access, path)

    def agents(self, place: str | None) -> list[str]:
        """Return the names that have a change or a claim at or below a place, or anywhere."""
        with self._access.backend.tables() as sql:
            return history.agents_in(sql, place)

    def statistics(self, paths: Sequence[str], by: str | None = None) -> Json:
        return stats.statistics(self._access, paths, by)

    def past(self, path: str, number: int) -> tuple[Json, bytes]:
        """Return the fields and the bytes of one version."""
        entry, data = look(self._access, lambda v: v.past(v.state(path, lazy=True), number))
        return log.version_fields(Listed(entry, None, []), self._access.show), data

    def current_version(self, path: str) -> str:
        """Return a partial version of the file as it is, or `new` where there is none."""

        def ask(view: View) -> str:
            state = view.state(path, lazy=True)
            return view.version(state) if state.kind == "file" else NEW

        return look(self._access, ask)

    def has_versions(self, path: str) -> bool:
        """Say whether the path is a file with a history, even if it has been deleted."""
        state = look(self._access, lambda view: view.state(path, lazy=True))
        return bool(state.head) and state.kind != "folder"

    def compare(
        self,
        path: str,
        old: int | None,
        new: int | None,
        max_chars: int,
        encoding: str | None = None,
    ) -> Json:
        """Diff two numbers. `new` defaults to the newest, and `old` to the one before `new`."""
        form_of(b"", encoding)  # This refuses an unknown encoding.

        def ask(view: View) -> Json:
            before, after = details.versions_at(view, path, old, new)
            return details.compare(view, before, after, max_chars, encoding)

        return look(self._access, ask)

    def commit_diffs(self, commit: int, max_chars: int, path: str | None = None) -> list[Json]:
        return look(self._access, lambda v: details.commit_diffs(v, commit, max_chars, path))

    def commit(self, commit: int, max_chars: int) -> Json:
        """Describe a commit: who made it, when and why, and its diffs."""
        return look(self._access, lambda view: timeline.commit_details(view, commit, max_chars))

    def change(self, path: str, old: int | None, new: int) -> FileChange:
        """Return the bytes of two numbers. `old` defaults to the one before `new`."""

        def ask(view: View) -> FileChange:
            return patches.between(view, *details.versions_at(view, path, old, new))

        return look(self._access, ask)

    def patch(self, change: FileChange) -> bytes:
        return patches.as_patch(self._access, change)

    def describe(self, change: FileChange, max_chars: int, encoding: str | None = None) -> Json:
        return patches.describe(self._access, change, max_chars, encoding)

    def scan(self, paths: Sequence[str]) -> None:
        look(self._access, lambda view: details.look_for_outside_changes(view, paths))

    def pulse(self) -> int:
        """Return a number that changes with every commit and refusal in the store. It is cheap."""
        with self._access.backend.tables() as sql:
            return audit.latest(sql)

    def timeline(self, limit: int, agent: str | None = None, path: str | None = None) -> Json:
        """List the latest commits and conflicts. This does not look for changes from outside."""
        return look(self._access, lambda view: timeline.timeline(view, limit, agent, path))

    def file_versions(self, name: str, query: Query) -> Json:
        """List versions, and say of each whether its text is kept and whether it is a save."""
        history = self.log(name, query)
        listed = [
            log.version_fields(each, self._access.show)
            | {"kept": each.entry.blob is not None, "is_save": timeline.is_save(each.entry)}
            for each in history.versions
        ]
        return {"versions": listed, "more": history.before is not None}

    def last_changes(self, paths: Sequence[str]) -> dict[str, Json]:
        """Give the newest version of each path that has one, by the name that it is shown with."""
        show = self._access.show
        with self._access.backend.tables() as sql:
            heads = [head for head, _ in versions.heads(sql, paths).values()]
        return {show(each.path): log.version_fields(Listed(each, None, []), show) for each in heads}

    def drafts(self, paths: Sequence[str], limit: int) -> list[Json]:
        """List the drafts that still wait at or below the paths, newest first."""
        found = look(self._access, lambda view: drafts.waiting(view, paths, limit))
        return [log.draft_fields(each, self._access.show) for each in found]

    def draft(self, draft: str, max_chars: int) -> Json:
        return look(self._access, lambda view: details.draft_details(view, draft, max_chars))

    def draft_state(self, draft: str) -> str:
        return self.draft(draft, 0)["state"]

    def draft_changes(self, draft: str) -> list[FileChange]:
        return look(self._access, lambda view: details.draft_changes(view, draft))

    def claims(self, paths: Sequence[str]) -> list[Json]:
        return look(self._access, lambda view: details.live_claims(view, paths))

    def overwritten(self, paths: Sequence[str], *, scan: bool = True) -> list[Json]:
        """List the saves that overwrote work which is still missing, newest first."""

        def ask(view: View) -> list[Json]:
            details.look_for_outside_changes(view, paths if scan else ())
            return [self._save_fields(each) for each in log.find_missing(view, paths) if each.steps]

        return look(self._access, ask)

    def find_files(self, text: str, limit: int) -> list[str]:
        """Find the files with a history whose names contain the text, in any case."""
        access = self._access
        with access.backend.tables() as sql:
            paths = [p for root in outermost(access.roots) for p in versions.heads_in(sql, root)]
        names = (access.show(path) for path in paths if access.allows(path))
        return list(islice((name for name in names if text.casefold() in name.casefold()), limit))

    def _save_fields(self, overwrite: Overwrite) -> Json:
        """Describe the save as a version, under the name that its file has now."""
        show = self._access.show
        fields = log.version_fields(Listed(overwrite.save, None, overwrite.losses()), show)
        return fields | {"path": show(overwrite.head.path)}
