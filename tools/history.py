"""list_versions."""

from itertools import groupby
from typing import Any

from pydantic import Field

from ..store.history import History, Listed, Query
from ..store.records import Draft
from ..store.refusals import iso_time
from .arguments import Arguments, Count, Short
from .render import counted, one_line, present
from .tool import Caller, Reply, Tool


class ListVersions(Arguments):
    path: Short | None = Field(None, description="File or folder; default all")
    limit: Count | None = None
    before: Count | None = Field(None, description="For older ones, as the result says")
    since: Short | None = Field(None, description="An earlier `cursor`: only what changed since")
    agent: Short | None = Field(None, description="Only this agent's")
    diff: bool = False


def list_versions(caller: Caller, args: ListVersions) -> Reply:
    query = Query(args.limit, args.before, args.since, args.agent, args.diff)
    return history_reply(caller, caller.workspace.history(args.path, query))


def history_reply(caller: Caller, history: History) -> Reply:
    versions = [_version(caller, each) for each in history.versions]
    conflicts = [_conflict(caller, each) for each in history.conflicts]
    data = {"versions": versions, "conflicts": conflicts, "cursor": history.cursor}
    header = f"{counted(len(versions), 'version')}, newest first | cursor {history.cursor}"
    lines = [header + (f" | older ones: before={history.before}" if history.before else "")]
    for _, group in groupby(versions, lambda each: each["commit"]):
        lines += _commit_lines(list(group))
    if conflicts:
        lines.append("Drafts that have not landed:")
        lines += (
            f"  {each['draft']} | {one_line(each['path'])} | {each['agent']} | {each['time']} "
            f"| {each['error']}"
            for each in conflicts
        )
    return Reply(data | present(before=history.before), "\n".join(lines))


def _version(caller: Caller, listed: Listed) -> dict[str, Any]:
    entry = listed.entry
    other = entry.other and caller.show(entry.other)
    fields: dict[str, Any] = {
        "path": caller.show(entry.path),
        "version": listed.version,
        "number": entry.number or None,
        "commit": entry.commit or None,
        "time": iso_time(entry.time),
        "agent": entry.agent,
        "action": entry.action,
        "note": entry.note,
        "size": entry.size,
    }
    undid = [loss._asdict() for loss in listed.undid]
    moved = {"moved_from" if entry.digest else "moved_to": other}
    return fields | present(**moved, undid=undid or None, diff=listed.diff)


def _conflict(caller: Caller, draft: Draft) -> dict[str, Any]:
    return {
        "draft": draft.id,
        "path": caller.show(draft.paths[0]),
        "agent": draft.agent,
        "time": iso_time(draft.time),
        "error": draft.error,
        "size": draft.size,
    } | present(note=draft.note and draft.note[:200])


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
