"""Answers the page's questions about a workspace, as JSON."""

from contextlib import suppress
from typing import Any

from ...store.base.errors import GateError
from ...store.base.records import Actor
from ...store.base.requests import Resolve, Revert
from ...store.workspace import Query, Workspace, commit_fields, version_fields

Json = dict[str, Any]

_DIFF_CHARS = 200_000
_DRAFTS = 20
_FILES_FOUND = 20


def overview(workspace: Workspace, limit: int, by: str | None) -> Json:
    roots, history = workspace.roots, workspace.history
    waiting = history.drafts(roots, _DRAFTS + 1)
    return {
        "folders": roots,
        "timeline": history.timeline(limit),
        "drafts": {"listed": waiting[:_DRAFTS], "more": len(waiting) > _DRAFTS},
        "claims": history.claims(roots),
        "stats": history.statistics(roots, by),
    }


def find_files(workspace: Workspace, text: str) -> Json:
    return {"paths": workspace.history.find_files(text, _FILES_FOUND)}


def file_history(workspace: Workspace, name: str, limit: int) -> Json:
    history = workspace.history.log(name, Query(limit))
    listed = [version_fields(each, workspace.show) for each in history.versions]
    return {"versions": listed, "more": history.before is not None}


def version_diff(workspace: Workspace, name: str, number: int) -> Json:
    return workspace.history.compare(workspace.resolve(name), None, number, _DIFF_CHARS)


def commit(workspace: Workspace, number: int) -> Json:
    return workspace.history.commit(number, _DIFF_CHARS)


def draft(workspace: Workspace, name: str, actor: Actor) -> Json:
    found = workspace.history.draft(name, _DIFF_CHARS)
    preview: Json = {}
    with suppress(GateError):
        preview = workspace.commit(Resolve(name), actor, preview_chars=20_000).preview
    return found | {"mergeable": preview.get("mergeable"), "clashes": preview.get("clashes", [])}


def undo(workspace: Workspace, number: int, actor: Actor, *, dry_run: bool) -> Json:
    result = workspace.commit(Revert(number), actor, preview_chars=_DIFF_CHARS if dry_run else None)
    return commit_fields(result, workspace.show)
