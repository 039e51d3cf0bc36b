"""Lists commits and conflicts in the order in which they happened, as the page shows them."""

from itertools import groupby
from typing import Any

from ..access import Access
from ..base.errors import GateError
from ..base.paths import outermost, within
from ..base.records import VersionRow
from ..base.times import iso_time
from ..db.tables import audit, undone, versions
from ..db.tables.sql import Sql
from ..view import View
from . import details, drafts
from .log import Query, list_history, version_fields
from .origin import BLIND
from .overwritten import LossFinder

Json = dict[str, Any]

_FILES_CHECKED = 50


def timeline(view: View, limit: int, agent: str | None, path: str | None) -> Json:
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
        # The limit may have cut the oldest commit short.
        ids = {each.entry.id for each in listed}
        whole = _reached(access, sql, oldest) if oldest else []
        cut = [
            each for each in whole if each.id not in ids and (not path or within(each.path, path))
        ]
    fates = drafts.fates(view, list({each.draft for each in refused.values() if each.draft}))
    unlisted = sum(bool(each.digest or not each.other or not each.number) for each in cut)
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


def commit_details(view: View, number: int, max_chars: int) -> Json:
    files = details.commit_diffs(view, number, max_chars)
    with view.backend.tables() as sql:
        reached = _reached(view.access, sql, number)
        undone_in = undone.commits(sql, reached)
    changed = sum(bool(each.number and (each.digest or not each.other)) for each in reached)
    finder = LossFinder(view)
    if not reached:
        raise GateError("not_found", f"Commit {number} has just been pruned.")
    about = {
        view.access.show(each.path): {"undone_in": undone_in.get(each.id), "is_save": is_save(each)}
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
        "more": changed - len(files),
    }


def is_save(entry: VersionRow) -> bool:
    """Tell whether a version is a whole text that may have been made from an older one."""
    return entry.action in BLIND and entry.digest is not None and entry.number > 2


def _reached(access: Access, sql: Sql, commit: int) -> list[VersionRow]:
    entries = versions.of_commit(sql, commit)
    return [each for each in entries if access.allows(each.path.rstrip("/"))]
