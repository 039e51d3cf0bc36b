"""`casgate conflicts` lists waiting drafts, live claims and work that was undone."""

import argparse
import shlex
from typing import Any

from ..frame import emit
from ..terminal import local_time, paint, paint_diff, safe_line, table
from .common import DIFF_CHARS, add_common, add_path, as_operand, opened, positive
from .patches import is_piped, patch_lines


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_path(parser)
    add("--draft", metavar="ID", help="show what one draft would have changed")
    add("-n", "--limit", type=positive, default=50, metavar="N", help="drafts (default: 50)")
    add_common(
        parser,
        "conflicts",
        "conflicts --draft d-k3f9x2ab",
        more="A draft is a refused write, kept for 30 days. `casgate resolve` lands one.\n"
        "Undone work is listed while it is missing from the file, and git has no copy.",
    )


def run(args: argparse.Namespace) -> int:
    with opened(args, args.path) as (workspace, path):
        history = workspace.history
        if args.draft is not None:
            draft = workspace.drafts.details(args.draft, DIFF_CHARS)
            if is_piped() and not args.json:
                patches = patch_lines(workspace, workspace.drafts.changes(args.draft))
                return emit(args, draft, lambda: [*_draft_lines(draft, diffs=False), *patches])
            return emit(args, draft, lambda: _draft_lines(draft, diffs=True))
        history.check_known(path)
        undone = history.overwritten([path])
        drafts = history.drafts([path], args.limit + 1)
        data = {
            "conflicts": drafts[: args.limit],
            "more": len(drafts) > args.limit,
            "claims": history.claims([path]),
            "undone": undone,
        }
    return emit(args, data, lambda: _lines(data, args.path))


def _lines(data: dict[str, Any], name: str | None) -> list[str]:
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
        lines.append(paint(f"To land it: casgate resolve {drafts[0][0]}", "dim"))
    lines += ["", *_section("Live claims", "path|holder|until|note", claims)]
    if claims:
        lines.append(paint(f"To free one: casgate release {_word(claims[0][0])}", "dim"))
    lines += ["", *_section("Work that was undone", "path|work by|number|undone by|commit", undone)]
    if undone:
        place = f" {_word(name)}" if name else ""
        lines.append(paint("--commit picks one save, and --dismiss says that it was meant.", "dim"))
        lines.append(paint(f"To bring it back, and keep the rest: casgate recover{place}", "dim"))
    return lines


def _word(path: str) -> str:
    return shlex.quote(as_operand(path))


def _section(title: str, header: str, rows: list[Any]) -> list[str]:
    if not rows:
        return [f"{paint(title, 'bold')}: none"]
    return [paint(title, "bold"), table(header.split("|"), rows)]


def _draft_lines(draft: dict[str, Any], *, diffs: bool) -> list[str]:
    fate = draft["error"] if draft["state"] == "waiting" else draft["state"]
    fate += f" in commit {draft['commit']}" if draft["commit"] else ""
    about = (draft["agent"], local_time(draft["time"]), fate, draft.get("note", ""))
    lines = [f"{paint(draft['draft'], 'yellow')}  {safe_line('  '.join(about))}".rstrip()]
    for change in draft["changes"]:
        title = f"{change['action']} {change['path']}"
        title += f" to {change['destination']}" if change["destination"] else ""
        if change["base_number"]:
            title += f", from number {change['base_number']}; now at {change['current_number']}"
        title += f", moved to {change['moved_to']}" if change["moved_to"] else ""
        lines.append(paint(title, "bold"))
        lines += [paint_diff(change["diff"])] if diffs and change["diff"] else []
    return lines
