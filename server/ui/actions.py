"""Previews what a person asks for on the page, and carries out just what was previewed.

A preview has the `files` that would change and a `token`, or else `clashes` to settle first.
"""

import threading
from collections.abc import Callable, Generator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from ...store.base.digest import digest_of
from ...store.base.errors import GateError, preview_changed
from ...store.base.names import Whose, covers
from ...store.base.records import UNDO_TOOL, Actor
from ...store.base.requests import Batch, Change, Request, Resolution, Resolve, Revert
from ...store.workspace import Workspace, commit_fields
from .answers import DIFF_CHARS, Json
from .query import Arguments

Chosen = Mapping[str, Resolution]

_UNSURE: dict[str, Literal["include", "skip"]] = {"include": "include", "skip": "skip"}


@dataclass(slots=True)
class Run:
    cancelled: threading.Event = field(default_factory=threading.Event)
    stage: str = ""

    def report(self, stage: str, done: int, total: int) -> None:
        self.stage = f"{stage} (step {done + 1} of {total})"


class Runs:
    """Knows the actions that are under way, by the name in `run`, which the page makes up."""

    def __init__(self) -> None:
        self._runs: dict[str, Run] = {}

    @contextmanager
    def started(self, given: Arguments) -> Generator[Run]:
        try:
            yield self._named(given)
        finally:
            self._runs.pop(given.text("run"), None)

    def progress(self, given: Arguments) -> Json:
        return {"stage": self._runs.get(given.text("run"), Run()).stage}

    def cancel(self, given: Arguments) -> Json:
        # It may overtake the request that it is about, which then finds it here.
        self._named(given).cancelled.set()
        return {}

    def _named(self, given: Arguments) -> Run:
        return self._runs.setdefault(given.text("run"), Run()) if "run" in given else Run()


class Action(NamedTuple):
    workspace: Workspace
    given: Arguments
    actor: Actor
    token: str | None
    """This is None for a preview."""
    run: Run

    def commit(self, request: Callable[[Chosen], Request], note: str | None) -> Json:
        workspace, actor = self.workspace, replace(self.actor, note=note)
        if self.token is None:
            return self._preview(request, actor)
        result = workspace.commit(request(self.given.resolutions()), actor, confirm=self.token)
        return commit_fields(result, workspace.show)

    def last_changes(self, names: list[str]) -> Json:
        """Say who changed the files last, so that the page can tell why a preview is another."""
        return self.workspace.timeline.last_changes(list(map(self.workspace.resolve, names)))

    def _preview(self, request: Callable[[Chosen], Request], actor: Actor) -> Json:
        """Plan with those choices whose clashes are still there. Settling one may bring up more."""
        offered = self.given.resolutions()
        clashes: dict[str, Json] = {}
        names: list[str] = []
        while True:
            try:
                plan: Json = self._plan(request({name: offered[name] for name in clashes}), actor)
            except GateError as error:
                if not clashes:
                    raise
                # The store words this for a model, in the names of a tool's arguments.
                problem = error.message.replace("resolutions", "choices")
                plan = {"problem": problem.replace("`text`", "Your text")}
            new = {c["clash"]: c for c in plan.get("clashes", ()) if c["clash"] not in clashes}
            clashes |= new
            names += plan.get("stale") or [each["path"] for each in plan.get("files", ())]
            if not new or new.keys() - offered.keys():
                return plan | {"clashes": [*clashes.values()], "last": self.last_changes(names)}

    def _plan(self, request: Request, actor: Actor) -> Json:
        try:
            result = self.workspace.commit(request, actor, preview_chars=DIFF_CHARS)
        except GateError as error:
            if not error.fields.get("clashes"):
                raise
            return _clashes(error.fields)
        if not result.preview or result.preview["mergeable"]:
            plan = commit_fields(result, self.workspace.show)
            return plan | ({"claims": self._in_full(result.claims)} if result.claims else {})
        if not result.preview.get("clashes"):
            raise GateError("conflict", "The draft no longer fits the files, and cannot land.")
        return _clashes(result.preview)

    def _in_full(self, claims: list[Json]) -> list[Json]:
        """Add whether the page can release each claim, and name those above its folders."""
        wanted = {(each["path"], each["holder"]) for each in claims}
        return [
            each
            for each in self.workspace.history.claims(self.workspace.roots)
            if each["granted"]
            and ((each["path"], each["holder"]) in wanted or not each["in_reach"])
        ]


def undo(action: Action) -> Json:
    request = _revert(action.given)
    what = f"commit {request.commit}" if request.commit else f"the changes by {request.by}"
    if turn := action.given.optional_number("turn"):
        request, what = request._replace(turn_ids=(turn,)), f"a turn of {request.by}"
        action = action._replace(actor=replace(action.actor, tool=UNDO_TOOL))
    return action.commit(lambda chosen: request._replace(resolutions=chosen), f"undo {what}")


def recover(action: Action) -> Json:
    base = action.given.optional_number("base")
    request = _revert(action.given)._replace(recover=True, base=base)
    note = "bring back overwritten work"
    return action.commit(lambda chosen: request._replace(resolutions=chosen), note)


def resolve(action: Action) -> Json:
    draft, discard = action.given.text("draft"), "discard" in action.given
    return action.commit(lambda chosen: Resolve(draft, chosen, discard=discard), None)


def restore(action: Action) -> Json:
    history, given = action.workspace.history, action.given
    path, number = action.workspace.resolve(given.text("path")), given.number("number")
    change = Change("restore", path, history.current_version(path), number=number)
    return action.commit(lambda _: Batch((change,)), f"restore number {number}")


def release(action: Action) -> Json:
    workspace, given = action.workspace, action.given
    path, holder = workspace.resolve(given.text("path")), given.name("by")
    held = workspace.claims.free(path, holder, dry_run=True)
    token = digest_of(ascii([(each.path, each.holder) for each in held]).encode()).hex()
    if action.token == token:
        held = workspace.claims.free(path, holder, dry_run=False)
    elif action.token is not None:
        raise preview_changed()
    files = [each.as_json(workspace.show) | {"action": "release"} for each in held]
    return {"files": files, "token": token}


def git_commit(action: Action) -> Json:
    workspace, given, run = action.workspace, action.given, action.run
    agent, branch = given.name("by") or "", given.text("branch") or None
    path = (
        workspace.resolve(given.text("path")) if "path" in given else _folder_of(workspace, agent)
    )
    whose = Whose((agent,), _UNSURE.get(given.text("unsure")))
    if action.token is not None:
        done, _ = workspace.git.commit(
            path,
            whose,
            given.text("message"),
            branch=branch,
            confirm=action.token,
            cancel=run.cancelled,
            progress=run.report,
        )
        return {"git_commit": done["commit"], "warnings": done["warnings"]}
    plan, changes = workspace.git.preview(path, whose, branch=branch)
    diffs = (workspace.history.describe(each, DIFF_CHARS // len(changes)) for each in changes)
    files = [file | {"diff": diff["diff"]} for file, diff in zip(plan["files"], diffs, strict=True)]
    return plan | {"files": files, "last": action.last_changes([each["path"] for each in files])}


def _folder_of(workspace: Workspace, agent: str) -> str:
    """Return the first of the page's folders in which an agent has uncommitted work."""
    git = workspace.git
    for root in filter(git.top_of, workspace.roots):
        if any(covers(agent, owner.name) for each in git.owners([root]).values() for owner in each):
            return root
    return workspace.roots[0]


def _revert(given: Arguments) -> Revert:
    path = given.text("path") or None
    return Revert(given.optional_number("commit"), given.name("by"), path=path)


def _clashes(refusal: Json) -> Json:
    """Keep a refusal's clashes and their files, and leave out what it says to a model."""
    return {"clashes": refusal["clashes"], "stale": refusal.get("stale") or [refusal["path"]]}


ACTIONS: dict[str, Callable[[Action], Json]] = {
    "undo": undo,
    "recover": recover,
    "resolve": resolve,
    "restore": restore,
    "release": release,
    "git-commit": git_commit,
}
