"""`casgate conflicts` lists waiting drafts, live claims and work that was undone."""

import argparse
from typing import Any

from ..frame import emit
from ..terminal import local_time, paint, paint_diff, safe_line, table
from .common import DIFF_CHARS, add_common, add_path, opened, positive


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_path(parser)
    add("--draft", metavar="ID", help="show what one draft would have changed")
    add("-n", "--limit", type=positive, default=50, metavar="N", help="drafts (default: 50)")
    add_common(
        parser,
        "conflicts",
        "conflicts --draft d-k3f9x2ab",
        more="A draft is a refused write, kept for 30 days. An agent lands one with\n"
        "resolve_conflict. Undone work is looked for in the latest 200 versions.",
    )


def run(args: argparse.Namespace) -> int:
    with opened(args, args.path) as (workspace, path):
        history = workspace.history
        if args.draft is not None:
            draft = history.draft(args.draft, DIFF_CHARS)
            return emit(args, draft, lambda: _draft_lines(draft))
        history.check_known(path)
        drafts = history.drafts([path], args.limit + 1)
        data = {
            "conflicts": drafts[: args.limit],
            "more": len(drafts) > args.limit,
            "claims": history.claims([path]),
            "undone": history.overwritten([path]),
        }
    return emit(args, data, lambda: _lines(data))


def _lines(data: dict[str, Any]) -> list[str]:
    drafts = [
        (each["draft"], local_time(each["time"]), each["agent"], each["error"], each["path"])
        for each in data["conflicts"]
    ]
    claims = [
        (
            each["path"],
            each["holder"],
            local_time(each["expires"]) if each["granted"] else "(waits its turn)",
            each["note"] or "",
        )
        for each in data["claims"]
    ]
    undone = [
        (each["path"], loss["agent"], loss["number"], each["agent"], each["commit"])
        for each in data["undone"]
        for loss in each["undid"]
    ]
    lines = _section("Drafts that have not landed", "draft|time|agent|refused as|path", drafts)
    if drafts:
        more = "There are more: raise -n. " if data["more"] else ""
        lines.append(paint(f"{more}To see one: casgate conflicts --draft {drafts[0][0]}", "dim"))
    lines += ["", *_section("Live claims", "path|holder|until|note", claims), ""]
    lines += _section("Work that was undone", "path|work by|number|undone by|commit", undone)
    if undone:
        lines.append(paint(f"To bring it back: casgate revert {undone[0][-1]} --dry-run", "dim"))
    return lines


def _section(title: str, header: str, rows: list[Any]) -> list[str]:
    if not rows:
        return [f"{paint(title, 'bold')}: none"]
    return [paint(title, "bold"), table(header.split("|"), rows)]


def _draft_lines(draft: dict[str, Any]) -> list[str]:
    fate = f"landed in commit {draft['landed']}" if draft["landed"] else draft["error"]
    about = (draft["agent"], local_time(draft["time"]), fate, draft.get("note", ""))
    lines = [f"{paint(draft['draft'], 'yellow')}  {safe_line('  '.join(about))}".rstrip()]
    for change in draft["changes"]:
        title = f"{change['action']} {change['path']}"
        title += f" to {change['destination']}" if change["destination"] else ""
        if change["base_number"]:
            title += f", from number {change['base_number']}; now at {change['current_number']}"
        title += f", moved to {change['moved_to']}" if change["moved_to"] else ""
        lines += [paint(title, "bold"), *([paint_diff(change["diff"])] if change["diff"] else [])]
    return lines
