"""Defines list_files and search_files."""

import re
from collections.abc import Mapping
from itertools import groupby
from time import time as now
from typing import Annotated, Any, ClassVar

from pydantic import Field

from ..store.base.results import present
from ..store.base.times import iso_time
from ..store.workspace import Found, Item, Match, Scope, SearchQuery
from .arguments import Arguments, Count, Short
from .render import counted, one_line
from .tool import Caller, Reply, Tool

_LAST_SECOND = 253_402_300_799
"""The year 9999 ends here. A file's time can be set to anything."""
_UNITS = (("y", 365 * 86400), ("d", 86400), ("h", 3600), ("m", 60), ("s", 1))
_BRACKETS = re.compile(r"(?<!\\)\[([^\]]+)\]")

Glob = Annotated[str, Field(max_length=1000)]
Cursor = Annotated[str, Field(max_length=100_000)]


class ListFiles(Arguments):
    path: Short | None = Field(None, description="Default: all served folders")
    glob: Glob | None = Field(None, description="Such as *.py or src/**/*.{js,ts}")
    depth: Count | None = Field(None, description="1: only what is directly in it. Default: all")
    limit: Count | None = None
    cursor: Cursor | None = None
    ignored: bool = Field(False, description="Include what .gitignore hides")

    other_names: ClassVar[Mapping[str, str]] = {"pattern": "glob"}

    @classmethod
    def reshaped(cls, given: dict[str, Any]) -> dict[str, Any]:
        if isinstance(given.get("recursive"), bool) and not given.pop("recursive"):
            given.setdefault("depth", 1)
        return given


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

    other_names: ClassVar[Mapping[str, str]] = {"query": "pattern", "include": "glob"}


def list_files(caller: Caller, args: ListFiles) -> Reply:
    scope = Scope(args.path, args.glob, args.depth, args.ignored, args.cursor)
    listing = caller.workspace.list_files(scope, args.limit, caller.client.max_bytes)
    entries = [_entry(caller, item) for item in listing.items]
    claims = [present(**claim.as_json(caller.show)) for claim in listing.claims]
    unreadable = [caller.show(folder) for folder in listing.unreadable]
    hint = None if entries or listing.cursor else _why_no_match(args.glob)
    data = {"entries": entries, "folders": listing.folders, "claims": claims} | present(
        cursor=listing.cursor,
        ignored=listing.ignored or None,
        unreadable=unreadable or None,
        more_claims=listing.more_claims or None,
        hint=hint,
    )
    header = [
        f"{len(entries)} {'entry' if len(entries) == 1 else 'entries'} (path, bytes, age)",
        f"served: {', '.join(map(one_line, listing.folders))}",
        *_omissions(listing.ignored, listing.cursor, hint),
    ]
    lines = [" | ".join(header), *map(_entry_line, entries, listing.items)]
    lines += (f"Could not open {one_line(folder)}" for folder in unreadable)
    lines += map(_claim_line, claims)
    if listing.more_claims:
        lines.append(f"And {counted(listing.more_claims, 'more claim')}.")
    return Reply(data, "\n".join(lines))


def search_files(caller: Caller, args: SearchFiles) -> Reply:
    scope = Scope(args.path, args.glob, None, args.ignored, args.cursor)
    query = SearchQuery(
        args.pattern, args.context, args.limit, args.encoding, caller.client.max_bytes
    )
    found = caller.workspace.search(scope, query, caller.memory())
    hint = None if found.searched or found.reasons or found.cursor else _why_no_match(args.glob)
    data = {
        "matches": [_match(caller, each, found.versions.get(each.path)) for each in found.matches],
        "skipped": [{"path": caller.show(path), "reason": why} for path, why in found.skipped],
        "searched": found.searched,
        "truncated": found.cursor is not None,
    } | present(
        cursor=found.cursor,
        ignored=found.ignored or None,
        hint=hint,
        more_skipped=found.reasons.total() - len(found.skipped) or None,
    )
    header = [
        counted(len(found.matches), "matching line"),
        f"{counted(found.searched, 'file')} searched",
        *_omissions(found.ignored, found.cursor, hint),
    ]
    lines = [" | ".join(header)]
    for path, matches in groupby(found.matches, lambda each: each.path):
        version = f" | version {found.versions[path]}" if path in found.versions else ""
        lines.append(one_line(caller.show(path)) + version)
        for each in matches:
            shown = enumerate((*each.before, each.text, *each.after), each.line - len(each.before))
            lines += (f" {line}{':' if line == each.line else '-'}{text}" for line, text in shown)
    return Reply(data, "\n".join(lines + _skipped_lines(caller, found)))


def _omissions(ignored: int, cursor: str | None, hint: str | None) -> list[str]:
    parts = [f"{ignored} hidden by .gitignore"] if ignored else []
    parts += [hint] if hint else []
    return parts + ([f"cut; for more pass cursor {cursor}"] if cursor else [])


def _why_no_match(glob: str | None) -> str | None:
    """Explain the usual ways in which a glob means something else than its writer thinks."""
    if not glob:
        return None
    if _BRACKETS.search(glob):
        literal = _BRACKETS.sub(r"[[]\1]", glob)
        return f"In a glob, [...] is any one of those characters. Write {one_line(literal)}"
    if re.search(r"[|^$]|\.[*+]\\|\\\.", glob):
        return "A glob is no regular expression. Use *, ** and {a,b}"
    if "," in glob and "{" not in glob:
        return "For several patterns, write {a,b}"
    if "/" in glob.rstrip("/") and not glob.startswith("**/"):
        return "A glob with a / starts at `path`. For any depth, start it with **/"
    if not re.search(r"[*?]", glob):
        return "A glob matches whole names. For a part, put * around it"
    return None


def _age(time: float) -> str:
    """A time stamp would take nearly half of a listing."""
    seconds = max(0, int(now() - time))
    return next(f"{seconds // size}{unit}" for unit, size in _UNITS if seconds >= size or size == 1)


def _entry(caller: Caller, item: Item) -> dict[str, Any]:
    return {
        "path": caller.show(item.path),
        "type": item.kind,
        "size": item.size,
        "time": iso_time(min(max(item.time, 0), _LAST_SECOND)),
    } | present(target=item.target and caller.show(item.target))


def _entry_line(entry: dict[str, Any], item: Item) -> str:
    name = one_line(entry["path"] + "/" * (entry["type"] == "folder"))
    if "target" in entry:
        name += f" -> {one_line(entry['target'])}"
    if entry["type"] == "folder":
        return name
    size = "other" if entry["type"] == "other" else "-" if entry["size"] is None else entry["size"]
    return f"{name} {size} {_age(item.time)}"


def _claim_line(claim: dict[str, Any]) -> str:
    path, holder = one_line(claim["path"]), one_line(claim["holder"])
    note = f" | {one_line(claim['note'])}" if claim.get("note") else ""
    return f"Claimed: {path} by {holder} until {claim['expires']}{note}"


def _match(caller: Caller, match: Match, version: str | None) -> dict[str, Any]:
    fields = {"path": caller.show(match.path), "line": match.line, "text": match.text}
    return fields | present(version=version, before=match.before or None, after=match.after or None)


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
        "List or find files and folders, with sizes and ages. Also shows the served folders and "
        "who has claimed what.",
        ListFiles,
        list_files,
    ),
    Tool(
        "search_files",
        "Find lines in files, like grep -rn. Each file comes with a version that allows edits.",
        SearchFiles,
        search_files,
    ),
)
