"""Answers the page's questions about a workspace, as JSON."""

from collections.abc import Callable
from typing import Any

from ...store.base.errors import GateError
from ...store.base.names import conversation_of
from ...store.base.paths import outermost
from ...store.base.records import OUTSIDE
from ...store.workspace import PERIODS, Query, Workspace, as_text
from .query import MOST_LISTED, Arguments

Json = dict[str, Any]

DIFF_CHARS = 200_000
_ROWS = 50
_DRAFTS = 20
_FILES = 50
_CARDS = 6
_TURNS_ON_A_CARD = 3
_TURNS = 200


def pulse(workspace: Workspace, _: Arguments) -> Json:
    """Say cheaply whether anything has changed, since the page asks all the time."""
    claims = workspace.history.claims(workspace.roots)
    return {"folders": workspace.roots, "pulse": workspace.timeline.pulse(), "claims": claims}


def scan(workspace: Workspace, _: Arguments) -> Json:
    """Look for changes from outside. No other answer does, so a large folder delays none."""
    workspace.history.scan(workspace.roots)
    return {}


def overview(workspace: Workspace, given: Arguments) -> Json:
    roots, history, by = workspace.roots, workspace.history, given.text("by")
    return {
        "timeline": timeline(workspace, given),
        "drafts": _cut(history.drafts(roots, (most := given.limit("drafts", _DRAFTS)) + 1), most),
        "stats": workspace.statistics(roots, by if by in PERIODS else None),
    }


def timeline(workspace: Workspace, given: Arguments) -> Json:
    limit = given.limit("limit", _ROWS)
    try:
        path = workspace.resolve(given.text("path")) if "path" in given else None
        found = workspace.timeline.latest(limit, given.name("agent"), path)
    except GateError as error:
        if "path" not in given:
            raise
        # A mistyped filter must not take the rest of the overview with it.
        return {"items": [], "more": False, "why": error.message}
    return found | {"at_most": limit == MOST_LISTED}


def undone(workspace: Workspace, _: Arguments) -> Json:
    return _cut(workspace.history.overwritten(workspace.roots, scan=False), _FILES)


def uncommitted(workspace: Workspace, _: Arguments) -> Json:
    """List each agent's uncommitted files, in each folder that is in a git repository."""
    folders = [each for each in outermost(workspace.roots) if workspace.git.top_of(each)]
    rows = [
        {"folder": workspace.show(folder), "agent": each["agent"], "count": len(each["files"])}
        | _cut(each["files"], _FILES)
        for folder in folders
        for each in workspace.git.by_agent(folder)
    ]
    return {"in_git": bool(folders), "agents": rows}


def agent(workspace: Workspace, given: Arguments) -> Json:
    name = given.name("name") or OUTSIDE
    figures = workspace.statistics(workspace.roots)["agents"]
    return {
        "figures": next((each for each in figures if each["agent"] == name), None),
        "uncommitted": [e for e in uncommitted(workspace, given)["agents"] if e["agent"] == name],
        "timeline": workspace.timeline.latest(_ROWS, name),
    }


def conversations(workspace: Workspace, given: Arguments) -> Json:
    every, turns = workspace.activity.conversations(workspace.roots), workspace.timeline.turns
    most = given.limit("limit", _CARDS)
    listed = [each | {"latest": turns(each["name"], _TURNS_ON_A_CARD)} for each in every[:most]]
    return {"listed": listed, "more": len(every) - len(listed)}


def conversation(workspace: Workspace, given: Arguments) -> Json:
    name = _own_conversation(workspace, given)
    return workspace.timeline.diffs(name, None, DIFF_CHARS) | {
        "about": workspace.activity.about(name),
        "latest": workspace.timeline.turns(name, _TURNS),
        "in_git": any(map(workspace.git.top_of, workspace.roots)),
    }


def turn(workspace: Workspace, given: Arguments) -> Json:
    name = _own_conversation(workspace, given)
    return workspace.timeline.diffs(name, given.number("turn"), DIFF_CHARS)


def find_files(workspace: Workspace, given: Arguments) -> Json:
    return _cut(workspace.timeline.find_files(given.text("text"), _FILES + 1), _FILES)


def file_history(workspace: Workspace, given: Arguments) -> Json:
    query = Query(given.limit("limit", _ROWS), given.optional_number("before"))
    return workspace.timeline.versions(workspace.resolve(given.text("path"), above=True), query)


def version_diff(workspace: Workspace, given: Arguments) -> Json:
    path = workspace.resolve(given.text("path"))
    return workspace.history.compare(path, None, given.number("number"), DIFF_CHARS)


def version_text(workspace: Workspace, given: Arguments) -> Json:
    path = workspace.resolve(given.text("path"))
    fields, data = workspace.history.past(path, given.number("number"))
    if (text := as_text(data)) is None:
        raise GateError("not_text", "It is not UTF-8 text. `casgate show` gives its bytes.")
    return {"path": fields["path"], "text": text[:DIFF_CHARS], "cut": len(text) > DIFF_CHARS}


def commit(workspace: Workspace, given: Arguments) -> Json:
    return workspace.timeline.commit(given.number("commit"), DIFF_CHARS)


def draft(workspace: Workspace, given: Arguments) -> Json:
    return workspace.drafts.details(given.text("draft"), DIFF_CHARS)


def _own_conversation(workspace: Workspace, given: Arguments) -> str:
    """The page reaches only its folders, and so must not show another project's titles."""
    name = given.name("name")
    for root in workspace.roots:
        authors = map(conversation_of, workspace.history.agents(root))
        if name and (name in workspace.activity.names(root) or name in authors):
            return name
    raise GateError("not_found", "No such conversation has been at work here.")


def _cut(items: list[Any], most: int) -> Json:
    return {"listed": items[:most], "more": len(items) > most}


QUESTIONS: dict[str, Callable[[Workspace, Arguments], Json]] = {
    "pulse": pulse,
    "scan": scan,
    "overview": overview,
    "timeline": timeline,
    "undone": undone,
    "uncommitted": uncommitted,
    "agent": agent,
    "conversations": conversations,
    "conversation": conversation,
    "turn": turn,
    "files": find_files,
    "history": file_history,
    "diff": version_diff,
    "text": version_text,
    "commit": commit,
    "draft": draft,
}
