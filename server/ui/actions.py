"""Carries out what a person asks for on the page, or previews it."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from ...store.base.errors import GateError
from ...store.base.records import Actor
from ...store.base.requests import Batch, Change, Request, Resolve, Revert
from ...store.workspace import Workspace, commit_fields
from .answers import DIFF_CHARS, Json
from .query import Arguments


class Action(NamedTuple):
    workspace: Workspace
    given: Arguments
    actor: Actor
    dry_run: bool

    def commit(self, request: Request, note: str | None) -> Json:
        preview = DIFF_CHARS if self.dry_run else None
        actor = replace(self.actor, note=note)
        result = self.workspace.commit(request, actor, preview_chars=preview)
        if result.preview and not result.preview["mergeable"]:
            raise GateError("conflict", "The draft cannot land as it is.", **result.preview)
        return commit_fields(result, self.workspace.show)


def undo(action: Action) -> Json:
    request = _revert(action.given, recover=False)
    what = f"commit {request.commit}" if request.commit else f"the changes by {request.by}"
    return action.commit(request, f"undo {what}")


def recover(action: Action) -> Json:
    return action.commit(_revert(action.given, recover=True), "bring back overwritten work")


def resolve(action: Action) -> Json:
    given = action.given
    request = Resolve(given.text("draft"), given.resolutions(), discard="discard" in given)
    return action.commit(request, None)


def restore(action: Action) -> Json:
    """Restore a version, but only over the text that the preview was made from."""
    history, given = action.workspace.history, action.given
    path, number = action.workspace.resolve(given.text("path")), given.number("number")
    history.past(path, number)
    version = history.current_version(path)
    if not action.dry_run and given.text("shown") != version:
        raise GateError("conflict", "The file has changed since the preview. Try again.")
    request = Batch((Change("restore", path, version, number=number),))
    return action.commit(request, f"restore number {number}") | {"shown": version}


def release(action: Action) -> Json:
    workspace, given = action.workspace, action.given
    path = workspace.resolve(given.text("path"))
    ended = workspace.claims.free(path, given.name("by"), dry_run=action.dry_run)
    return {"files": [each.as_json(workspace.show) | {"action": "release"} for each in ended]}


def git_commit(action: Action) -> Json:
    workspace, given = action.workspace, action.given
    path, agent = workspace.resolve(given.text("path")), given.name("by") or ""
    done, changes = workspace.git.commit(path, agent, given.text("message"), dry_run=action.dry_run)
    diffs = (workspace.history.describe(each, DIFF_CHARS // len(changes)) for each in changes)
    files = [file | {"diff": diff["diff"]} for file, diff in zip(done["files"], diffs, strict=True)]
    return {"git_commit": done["commit"], "files": files, "warnings": done["warnings"]}


def _revert(given: Arguments, *, recover: bool) -> Revert:
    number = given.number("commit") if "commit" in given else None
    path = given.text("path") or None
    return Revert(number, given.name("by"), None, path, given.resolutions(), recover)


ACTIONS: dict[str, Callable[[Action], Json]] = {
    "undo": undo,
    "recover": recover,
    "resolve": resolve,
    "restore": restore,
    "release": release,
    "git-commit": git_commit,
}
