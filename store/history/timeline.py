"""Answers what only the page asks: the order of commits and conflicts, turns, and their diffs."""

from collections.abc import Sequence
from itertools import groupby, islice

from ..access import Access
from ..base.errors import GateError
from ..base.paths import outermost, within
from ..base.records import VersionRow
from ..base.times import iso_time
from ..db.tables import audit, undone, versions
from ..db.tables.sql import Sql
from ..view import View, look
from . import diffs, drafts, turns
from .diffs import Json, changes_a_file, in_commit
from .log import Listed, Query, list_history, version_fields
from .net_changes import net_diffs
from .origin import BLIND
from .overwritten import LossFinder
from .reports import asking, has_versions
from .turns import TurnWork

_FILES_CHECKED = 50


class Timeline:
    """This is `Workspace.timeline`. None of it looks for changes from outside."""

    def __init__(self, access: Access) -> None:
        self._access = access
        self.latest = asking(access, _latest)
        self.commit = asking(access, _commit)
        self.versions = asking(access, _versions)

    def pulse(self) -> int:
        """Return a number that changes with every commit and refusal in the store. It is cheap."""
        with self._access.backend.tables() as sql:
            return audit.latest(sql)

    def last_changes(self, paths: Sequence[str]) -> dict[str, Json]:
        """Give the newest version of each path that has one, by the name that it is shown with."""
        show = self._access.show
        with self._access.backend.tables() as sql:
            heads = [head for head, _ in versions.heads(sql, paths).values()]
        return {show(each.path): version_fields(Listed(each), show) for each in heads}

    def find_files(self, text: str, limit: int) -> list[str]:
        """Find the files with a history whose names contain the text, in any case."""
        access = self._access
        with access.backend.tables() as sql:
            paths = [p for root in outermost(access.roots) for p in versions.heads_in(sql, root)]
        names = (access.show(path) for path in paths if access.allows(path))
        return list(islice((name for name in names if text.casefold() in name.casefold()), limit))

    def turns(self, name: str, limit: int) -> list[Json]:
        """List a conversation's latest turns, newest first."""
        with self._access.backend.tables() as sql:
            latest = islice(turns.newest_first(sql, name, self._access.roots), limit)
            return [self._turn_fields(sql, work) for work in latest]

    def diffs(self, name: str, turn: int | None, max_chars: int) -> Json:
        """Describe what one turn did, or else all of an agent's work that has not been undone."""
        access, about = self._access, Json()
        with access.backend.tables() as sql:
            if turn is None:
                entries = undone.pending(sql, turns.changes_by(sql, name, access.roots))
            else:
                every = turns.newest_first(sql, name, access.roots)
                if not (work := next((each for each in every if each.turn.id == turn), None)):
                    raise GateError("not_found", f"{name} has no such turn.")
                entries, about = work.changes, {"turn": self._turn_fields(sql, work)}
        return about | look(access, lambda view: net_diffs(view, self._reached(entries), max_chars))

    def _turn_fields(self, sql: Sql, work: TurnWork) -> Json:
        changes = self._reached(work.changes)
        own = {each.commit for each in changes}
        undos = [commit for commit in undone.commits(sql, changes).values() if commit not in own]
        return {
            "turn": work.turn.id,
            "title": work.turn.title,
            "started": iso_time(work.turn.started),
            "changed": iso_time(max([work.turn.started, *(each.time for each in changes)])),
            "files": len({each.path for each in changes if changes_a_file(each)}),
            "unsure": len({each.path for each in self._reached(work.unsure)}),
            "undone_in": max(undos, default=None),
            "all_undone": bool(undos) and not undone.pending(sql, changes),
        }

    def _reached(self, entries: Sequence[VersionRow]) -> list[VersionRow]:
        return [each for each in entries if self._access.allows(each.path.rstrip("/"))]


def _latest(view: View, limit: int, agent: str | None = None, path: str | None = None) -> Json:
    """List the latest commits and the conflicts between them, `limit` in all."""
    access = view.access
    history = list_history(view, path, Query(limit, agent=agent, scan=False))
    changes = (each for each in history.versions if each.entry.commit)
    listed = sorted(changes, key=lambda each: -each.entry.commit)
    oldest = listed[-1].entry.commit if history.before and listed else 0
    items: list[Json] = []
    with view.backend.tables() as sql:
        refused = {
            row: event
            for place in ([path] if path else outermost(access.roots))
            for row, event in audit.conflicts(sql, place, agent, oldest, limit + 1).items()
        }
        events = audit.get(sql, list({each.entry.commit for each in listed}))
        undone_in = undone.commits(sql, [each.entry for each in listed])
    fates = drafts.fates(view, list({each.draft for each in refused.values() if each.draft}))
    # The limit may have cut the oldest commit short.
    ids = {each.entry.id for each in listed}
    whole = in_commit(view, oldest) if oldest else []
    cut = (each for each in whole if each.id not in ids and (not path or within(each.path, path)))
    unlisted = sum(changes_a_file(each) or not each.number for each in cut)
    for row, event in refused.items():
        if access.allows(event.path.rstrip("/")):
            about = {"time": iso_time(event.time), "agent": event.agent, "outcome": event.outcome}
            state, commit = fates.get(event.draft or "", (None, None))
            fate = {"draft": state and event.draft, "state": state, "landed": commit}
            items.append({"id": row, "path": access.show(event.path)} | about | fate)
    for row, group in groupby(listed, lambda each: each.entry.commit):
        files = [
            version_fields(each, access.show) | {"undone_in": undone_in.get(each.entry.id)}
            for each in group
        ]
        about = {name: files[0][name] for name in ("time", "agent", "note")}
        outcome = events[row].outcome if row in events else audit.WRITTEN
        about["more"] = unlisted if row == oldest else 0
        items.append({"id": row, "outcome": outcome, "versions": files} | about)
    items.sort(key=lambda each: -each["id"])
    return {"items": items[:limit], "more": history.before is not None or len(items) > limit}


def _commit(view: View, number: int, max_chars: int) -> Json:
    """Describe a commit: who made it, when and why, and its diffs."""
    # The rows come first, so that there are some even if a prune is under way.
    reached, files = in_commit(view, number), diffs.of_commit(view, number, max_chars)
    with view.backend.tables() as sql:
        undone_in = undone.commits(sql, reached)
    finder = LossFinder(view)
    about = {
        view.access.show(each.path): {
            "undone_in": undone_in.get(each.id),
            "is_save": _is_save(each),
        }
        for each in reached
    }
    return {
        "agent": reached[0].agent,
        "time": iso_time(reached[0].time),
        "note": reached[0].note,
        "folders": [
            {"action": each.action, "path": view.access.show(each.path)}
            | {"moved_to": each.other and view.access.show(each.other)}
            for each in reached
            if not each.number
        ],
        "files": [each | about[each["path"]] for each in files],
        "undid": [
            loss._asdict() for each in reached[:_FILES_CHECKED] for loss in finder.undone_by(each)
        ],
        "more": sum(map(changes_a_file, reached)) - len(files),
    }


def _versions(view: View, path: str, query: Query) -> Json:
    """List versions, and say of each whether its text is kept and whether it is a save."""
    history = list_history(view, path, query._replace(scan=False))
    listed = [
        version_fields(each, view.access.show)
        | {"kept": each.entry.blob is not None, "is_save": _is_save(each.entry)}
        for each in history.versions
    ]
    more = history.before is not None
    return {"versions": listed, "more": more, "is_folder": not has_versions(view, path)}


def _is_save(entry: VersionRow) -> bool:
    """Tell whether a version is a whole text that may have been made from an older one."""
    return entry.action in BLIND and entry.digest is not None and entry.number > 2
