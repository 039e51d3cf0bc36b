"""Defines list_versions."""

from itertools import groupby
from operator import itemgetter
from typing import Any

from pydantic import Field

from ..store.workspace import History, Query
from .arguments import Arguments, Count, Short
from .render import counted, one_line
from .tool import Caller, Reply, Tool

_PARTIAL = (
    "Not every file was checked for outside edits. Call again with this cursor, or name a smaller "
    "folder."
)


class ListVersions(Arguments):
    path: Short | None = Field(None, description="File or folder; default all")
    limit: Count | None = None
    before: Count | None = Field(None, description="For older ones, as the result says")
    since: Short | None = Field(None, description="An earlier `cursor`: only what changed since")
    agent: Short | None = Field(None, description="Only this agent's")
    diff: bool = False


def list_versions(caller: Caller, args: ListVersions) -> Reply:
    query = Query(args.limit, args.before, args.since, args.agent, args.diff)
    return history_reply(caller, caller.workspace.history.log(args.path, query))


def history_reply(caller: Caller, history: History) -> Reply:
    data = history.as_json(caller.show)
    versions, conflicts = data["versions"], data["conflicts"]
    header = f"{counted(len(versions), 'version')}, newest first | cursor {history.cursor}"
    lines = [header + (f" | older ones: before={history.before}" if history.before else "")]
    if history.partial:
        data["partial"] = _PARTIAL
        lines.append(_PARTIAL)
    for _, group in groupby(versions, itemgetter("commit", "agent")):
        lines += _commit_lines(list(group))
    if conflicts:
        lines.append("Drafts that have not landed:")
        lines += (
            f"  {each['draft']} | {one_line(each['path'])} | {each['agent']} | {each['time']} "
            f"| {each['error']}"
            for each in conflicts
        )
    lines += ["  There are more: raise `limit`."] if history.more_conflicts else []
    return Reply(data, "\n".join(lines))


def _commit_lines(versions: list[dict[str, Any]]) -> list[str]:
    first = versions[0]
    title = f"commit {first['commit']} by {first['agent']}" if first["commit"] else "first seen"
    lines = [
        " | ".join((title, first["time"], *([one_line(first["note"])] if first["note"] else [])))
    ]
    for each in versions:
        parts = [f"  {each['action']} {one_line(each['path'])}"]
        for direction in ("from", "to"):
            if other := each.get(f"moved_{direction}"):
                parts[0] += f" {direction} {one_line(other)}"
        if each["version"]:
            parts += (each["version"], counted(each["size"], "byte"))
        if candidates := each.get("candidates"):
            parts.append(f"unsure: by {' or '.join(candidates)}")
        parts += (
            f"UNDID {loss['agent']}'s change in number {loss['number']}"
            for loss in each.get("undid", ())
        )
        lines.append(" | ".join(parts))
        lines += [each["diff"].rstrip("\n")] if each.get("diff") else []
    return lines


LIST_VERSIONS = Tool(
    "list_versions",
    "Who changed what, newest first, outside edits included, and the refused writes (drafts) that "
    "have not landed.",
    ListVersions,
    list_versions,
)
