"""What the page asks about a workspace, as JSON."""

from contextlib import suppress
from itertools import groupby, islice
from typing import Any

from ...store.access import Access
from ...store.base.errors import GateError
from ...store.base.paths import outermost
from ...store.base.records import Actor, Entry
from ...store.base.requests import Resolve, Revert
from ...store.base.times import iso_time
from ...store.history import details
from ...store.history.log import Query, list_history, version_before, version_fields
from ...store.history.stats import statistics
from ...store.tables import audit, versions
from ...store.tables.sql import Sql
from ...store.view import View
from ...store.workspace import Workspace

Json = dict[str, Any]

_DIFF_CHARS = 200_000
_DRAFTS = 20
_FILES_FOUND = 20
_NO_END = 1 << 62


def overview(workspace: Workspace, limit: int, by: str | None) -> Json:
    roots = workspace.access.roots

    def look(view: View) -> Json:
        waiting = details.waiting_drafts(view, roots, _DRAFTS + 1)
        return {
            "folders": roots,
            "timeline": _timeline(view, limit),
            "drafts": {"listed": waiting[:_DRAFTS], "more": len(waiting) > _DRAFTS},
            "claims": details.live_claims(view, roots),
        }

    return workspace.look(look) | {"stats": statistics(workspace.access, roots, by)}


def find_files(workspace: Workspace, text: str) -> Json:
    access = workspace.access
    with workspace.backend.tables() as sql:
        paths = [path for root in outermost(access.roots) for path in versions.heads_in(sql, root)]
    found = (p for p in paths if text.casefold() in access.show(p).casefold() and access.allows(p))
    return {"paths": [access.show(path) for path in islice(found, _FILES_FOUND)]}


def file_history(workspace: Workspace, name: str, limit: int) -> Json:
    history = workspace.history(name, Query(limit))
    listed = [version_fields(each, workspace.access.show) for each in history.versions]
    return {"versions": listed, "more": history.before is not None}


def version_diff(workspace: Workspace, name: str, number: int) -> Json:
    def look(view: View) -> Json:
        entry = details.version_at(view, workspace.access.resolve(name), number)
        return details.compare(view, version_before(view, entry), entry, _DIFF_CHARS)

    return workspace.look(look)


def commit(workspace: Workspace, number: int) -> Json:
    files = workspace.look(lambda view: details.commit_diffs(view, number, _DIFF_CHARS))
    with workspace.backend.tables() as sql:
        reached = _reached(workspace.access, sql, number)
    changed = sum(bool(each.number and (each.digest or not each.other)) for each in reached)
    if not reached:
        raise GateError("not_found", f"Commit {number} has just been pruned.")
    return {
        "agent": reached[0].agent,
        "time": iso_time(reached[0].time),
        "note": reached[0].note,
        "folders": [
            {"action": each.action, "path": workspace.access.show(each.path)}
            for each in reached
            if not each.number
        ],
        "files": files,
        "more": changed - len(files),
    }


def draft(workspace: Workspace, name: str, actor: Actor) -> Json:
    found = workspace.look(lambda view: details.draft_details(view, name, _DIFF_CHARS))
    preview: Json = {}
    with suppress(GateError):
        preview = workspace.commit(Resolve(name), actor, preview_chars=20_000).preview
    return found | {"mergeable": preview.get("mergeable"), "clashes": preview.get("clashes", [])}


def undo(workspace: Workspace, number: int, actor: Actor, *, dry_run: bool) -> Json:
    result = workspace.commit(Revert(number), actor, preview_chars=_DIFF_CHARS if dry_run else None)
    return details.commit_fields(result, workspace.access.show)


def _reached(access: Access, sql: Sql, commit: int) -> list[Entry]:
    entries = versions.select(sql, "v.commit_id = ?", [commit])
    return [each for each in entries if access.allows(each.path.rstrip("/"))]


def _timeline(view: View, limit: int) -> Json:
    """The commits of the latest versions, and the conflicts among them. They share one count."""
    access = view.access
    history = list_history(view, None, Query(limit))
    listed = sorted(history.versions, key=lambda each: -each.entry.commit)
    oldest = listed[-1].entry.commit if history.before else 0
    items: list[Json] = []
    with view.backend.tables() as sql:
        refused = {
            row: event
            for root in outermost(access.roots)
            for row, event in audit.conflicts(sql, root, oldest, _NO_END, limit).items()
        }
        events = audit.get(sql, list({each.entry.commit for each in listed}))
        landed = details.landings(sql, [each.draft for each in refused.values() if each.draft])
        # The limit may have cut the oldest commit short.
        ids = {each.entry.id for each in listed}
        cut = (
            [each for each in _reached(access, sql, oldest) if each.id not in ids] if oldest else []
        )
    unlisted = sum(bool(each.digest or not each.other or not each.number) for each in cut)
    for row, event in refused.items():
        if access.allows(event.path.rstrip("/")):
            about = {"time": iso_time(event.time), "agent": event.agent, "outcome": event.outcome}
            name = event.draft if event.draft in landed else None
            fate = {"draft": name, "landed": landed.get(name or "")}
            items.append({"id": row, "path": access.show(event.path)} | about | fate)
    for row, group in groupby(listed, lambda each: each.entry.commit):
        files = [version_fields(each, access.show) for each in group]
        about = {name: files[0][name] for name in ("time", "agent", "note")}
        outcome = events[row].outcome if row in events else audit.WRITTEN
        about["more"] = unlisted if row == oldest else 0
        items.append({"id": row, "outcome": outcome, "versions": files} | about)
    items.sort(key=lambda each: -each["id"])
    return {"items": items[:limit], "more": history.before is not None or len(items) > limit}
