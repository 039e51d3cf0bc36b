"""Defines list_files and search_files."""

from itertools import groupby
from typing import Annotated, Any

from pydantic import Field

from ..store.base.results import present
from ..store.base.times import iso_time
from ..store.workspace import Found, Item, Match, Scope, SearchQuery
from .arguments import Arguments, Count, Short
from .render import counted, one_line
from .tool import Caller, Reply, Tool

_LAST_SECOND = 253_402_300_799
"""The year 9999 ends here. A file's time can be set to anything."""

Glob = Annotated[str, Field(max_length=1000)]
Cursor = Annotated[str, Field(max_length=100_000)]


class ListFiles(Arguments):
    path: Short | None = Field(None, description="Default: all served folders")
    glob: Glob | None = Field(None, description="Such as *.py or src/**/*.{js,ts}")
    depth: Count | None = Field(None, description="1: only what is directly in it. Default: all")
    limit: Count | None = None
    cursor: Cursor | None = None
    ignored: bool = Field(False, description="Include what .gitignore hides")


class SearchFiles(Arguments):
    pattern: Short = Field(
        min_length=1, description="RE2 regular expression, within a line. (?i) ignores case"
    )
    path: Short | None = Field(None, description="File or folder; default all")
    glob: Glob | None = Field(None, description="Such as *.py")
    context: int = Field(0, ge=0, le=1000, description="Lines around each match")
    limit: Count | None = None
    cursor: Cursor | None = None
    ignored: bool = Field(False, description="Include what .gitignore hides")
    encoding: Short | None = None


def list_files(caller: Caller, args: ListFiles) -> Reply:
    scope = Scope(args.path, args.glob, args.depth, args.ignored, args.cursor)
    listing = caller.workspace.list_files(scope, args.limit)
    entries = [_entry(caller, item) for item in listing.items]
    claims = [present(**claim.as_json(caller.show)) for claim in listing.claims]
    unreadable = [caller.show(folder) for folder in listing.unreadable]
    data = {"entries": entries, "folders": listing.folders, "claims": claims} | present(
        cursor=listing.cursor,
        ignored=listing.ignored or None,
        unreadable=unreadable or None,
        more_claims=listing.more_claims or None,
    )
    header = [
        f"{len(entries)} {'entry' if len(entries) == 1 else 'entries'} (path, bytes, time)",
        f"served: {', '.join(map(one_line, listing.folders))}",
        *_omissions(listing.ignored, listing.cursor),
    ]
    lines = [" | ".join(header), *map(_entry_line, entries)]
    lines += (f"Could not open {one_line(folder)}" for folder in unreadable)
    lines += map(_claim_line, claims)
    if listing.more_claims:
        lines.append(f"And {counted(listing.more_claims, 'more claim')}.")
    return Reply(data, "\n".join(lines))


def search_files(caller: Caller, args: SearchFiles) -> Reply:
    scope = Scope(args.path, args.glob, None, args.ignored, args.cursor)
    query = SearchQuery(args.pattern, args.context, args.limit, args.encoding)
    found = caller.workspace.search(scope, query, caller.memory())
    data = {
        "matches": [_match(caller, each) for each in found.matches],
        "skipped": [{"path": caller.show(path), "reason": why} for path, why in found.skipped],
        "searched": found.searched,
        "truncated": found.cursor is not None,
    } | present(
        cursor=found.cursor,
        ignored=found.ignored or None,
        more_skipped=found.reasons.total() - len(found.skipped) or None,
    )
    header = [
        counted(len(found.matches), "matching line"),
        f"{counted(found.searched, 'file')} searched",
        *_omissions(found.ignored, found.cursor),
    ]
    lines = [" | ".join(header)]
    for path, matches in groupby(found.matches, lambda each: each.path):
        lines.append(one_line(caller.show(path)))
        for each in matches:
            shown = enumerate((*each.before, each.text, *each.after), each.line - len(each.before))
            lines += (f" {line}{':' if line == each.line else '-'}{text}" for line, text in shown)
    return Reply(data, "\n".join(lines + _skipped_lines(caller, found)))


def _omissions(ignored: int, cursor: str | None) -> list[str]:
    parts = [f"{ignored} hidden by .gitignore"] if ignored else []
    return parts + ([f"cut; for more pass cursor {cursor}"] if cursor else [])


def _entry(caller: Caller, item: Item) -> dict[str, Any]:
    return {
        "path": caller.show(item.path),
        "type": item.kind,
        "size": item.size,
        "time": iso_time(min(max(item.time, 0), _LAST_SECOND)),
    } | present(target=item.target and caller.show(item.target))


def _entry_line(entry: dict[str, Any]) -> str:
    name = one_line(entry["path"] + "/" * (entry["type"] == "folder"))
    if "target" in entry:
        name += f" -> {one_line(entry['target'])}"
    size = "other" if entry["type"] == "other" else "-" if entry["size"] is None else entry["size"]
    return f"{name} {size} {entry['time']}"


def _claim_line(claim: dict[str, Any]) -> str:
    path, holder = one_line(claim["path"]), one_line(claim["holder"])
    note = f" | {one_line(claim['note'])}" if claim.get("note") else ""
    return f"Claimed: {path} by {holder} until {claim['expires']}{note}"


def _match(caller: Caller, match: Match) -> dict[str, Any]:
    fields = {"path": caller.show(match.path), "line": match.line, "text": match.text}
    return fields | present(before=match.before or None, after=match.after or None)


def _skipped_lines(caller: Caller, found: Found) -> list[str]:
    lines: list[str] = []
    for reason, count in found.reasons.items():
        names = [one_line(caller.show(path)) for path, why in found.skipped if why == reason]
        names += [f"{count - len(names)} more"] if count > len(names) else []
        advice = " (pass `encoding`)" if reason == "not utf-8" else ""
        lines.append(f"Skipped, {reason}{advice}: {', '.join(names)}")
    return lines


TOOLS = (
    Tool(
        "list_files",
        "List or find files and folders, with sizes and times. Also shows the served folders and "
        "who has claimed what.",
        ListFiles,
        list_files,
    ),
    Tool(
        "search_files",
        "Find lines in files, like grep -rn. To find files by name, use list_files.",
        SearchFiles,
        search_files,
    ),
)
