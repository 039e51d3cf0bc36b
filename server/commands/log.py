"""`casgate log` lists who changed what."""

import argparse
from collections.abc import Callable
from itertools import groupby
from operator import itemgetter
from typing import Any

from ...store.workspace import Query
from ..frame import Line, emit
from ..terminal import byte_size, local_time, paint, paint_diff, safe_line
from .agents import named
from .common import DIFF_CHARS, add_common, add_path, agent_name, opened, positive
from .patches import is_piped, version_patch


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_path(parser)
    add("-n", "--limit", type=positive, default=20, metavar="N", help="versions (default: 20)")
    add("--before", type=positive, metavar="N", help="older ones, as the last line says")
    add("--since", metavar="CURSOR", help="only what changed after an earlier --json's `cursor`")
    add("--agent", type=agent_name, metavar="NAME", help="only this agent's, or `outside`'s")
    add("-p", "--diff", action="store_true", help="show what each version changed")
    add_common(parser, "log", "log plan.md --diff", "log ~/old-project --agent reviewer -n 100")


def run(args: argparse.Namespace) -> int:
    with opened(args, args.path) as (workspace, path):
        agent = args.agent and named(workspace, args.agent, path)
        diff_chars = DIFF_CHARS if args.diff else 0
        query = Query(args.limit, args.before, args.since, agent, diff_chars=diff_chars)
        workspace.wait_for_scans(path)
        data = workspace.history.log(path, query).as_json(workspace.show)

        def diff_of(version: dict[str, Any]) -> list[Line]:
            is_change = version["commit"] and version["number"] and "moved_to" not in version
            if args.diff and is_change and is_piped():
                return version_patch(workspace, version["path"], None, version["number"])
            return [paint_diff(version["diff"])] if version.get("diff") else []

        return emit(args, data, lambda: _lines(data, diff_of))


def _lines(data: dict[str, Any], diff_of: Callable[[dict[str, Any]], list[Line]]) -> list[Line]:
    lines: list[Line] = []
    for (commit, _), group in groupby(data["versions"], itemgetter("commit", "agent")):
        first, *_ = versions = list(group)
        title = paint(f"commit {commit}" if commit else "first seen", "yellow")
        agent, time = paint(first["agent"], "bold"), paint(local_time(first["time"]), "dim")
        lines.append(f"{title}  {agent}  {time}  {safe_line(first['note'] or '')}".rstrip())
        for version in versions:
            lines += [*_version_lines(version), *diff_of(version)]
    if not lines:
        lines.append("No changes are recorded here.")
    if any("undid" in each for each in data["versions"]):
        lines.append(paint("To bring back what was undone: casgate recover --dry-run", "dim"))
    if any("candidates" in each for each in data["versions"]):
        lines.append(paint("To say who made a change: casgate assign PATH --to NAME", "dim"))
    if data["conflicts"]:
        lines.append(paint("Drafts are waiting here: see `casgate conflicts`.", "dim"))
    if "partial" in data:
        lines.append(paint("Not every file was checked for edits from outside. Run again.", "dim"))
    if "before" in data:
        lines.append(paint(f"For older ones, add --before {data['before']}", "dim"))
    return lines


def _version_lines(version: dict[str, Any]) -> list[str]:
    what = f"  {version['action']:<7} {version['path']}"
    for direction in ("from", "to"):
        if other := version.get(f"moved_{direction}"):
            what += f" {direction} {other}"
    size = f", {byte_size(version['size'])}" if version["size"] else ""
    number = "  " + paint(f"number {version['number']}{size}", "dim") if version["number"] else ""
    lines = [safe_line(what) + number]
    if candidates := version.get("candidates"):
        lines.append(paint(f"          unsure: by {' or '.join(candidates)}", "yellow"))
    lines += (
        paint(f"          undid {loss['agent']}'s change in number {loss['number']}", "red")
        for loss in version.get("undid", ())
    )
    return lines
