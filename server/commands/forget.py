"""`casgate forget` removes a path's text from everywhere in the store."""

import argparse
from typing import Any

from ..frame import emit
from ..terminal import confirm, counted, paint, progress_bars, safe_line
from .common import add_common, opened

_NAMED = 10


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("path", metavar="PATH", help="a file or a folder, which may have been deleted")
    add("--dry-run", action="store_true", help="say what would go, and remove nothing")
    add("-y", "--yes", action="store_true", help="do not ask first")
    add_common(
        parser,
        "forget notes/passwords.txt",
        more="It covers every version, under earlier and later names too, and drafts, replays,\n"
        "free pages and the write-ahead log. Who changed the file and when stays.\n"
        "The file itself is not touched, and its text is stored again when it is next\n"
        "read: clean or delete it first. It is safe while servers run.",
    )


def run(args: argparse.Namespace) -> int:
    with opened(args, args.path) as (workspace, path):
        workspace.history.check_known(path)
        data = {"dry_run": args.dry_run} | workspace.upkeep.plan_forget(path)
        if args.dry_run:
            return emit(args, data, lambda: _lines("This would remove", data))
        confirm(f"This removes {_describe(data)}, for good.", yes=args.yes, **data)
        with progress_bars() as progress:
            data |= workspace.upkeep.forget(path, progress)
    return emit(args, data, lambda: _lines("Removed", data))


def _describe(data: dict[str, Any]) -> str:
    counts = f"{counted(data['versions'], 'version')} and {counted(data['drafts'], 'draft')}"
    return f"the text of {counts} of {_names(data['paths'] or [data['path']])}"


def _lines(verb: str, data: dict[str, Any]) -> list[str]:
    cautions = {
        "still_exist": "These still exist, and what they hold now is stored as they are used",
        "same_bytes": "The history of these holds one of the same texts, and keeps it",
        "set_aside": "These damaged stores may hold the text; delete them by hand",
    }
    return [safe_line(f"{verb} {_describe(data)}.")] + [
        paint(f"{caution}: {_names(data[field])}", "yellow")
        for field, caution in cautions.items()
        if data[field]
    ]


def _names(paths: list[str]) -> str:
    more = f" and {len(paths) - _NAMED:,} more" if paths[_NAMED:] else ""
    return ", ".join(paths[:_NAMED]) + more
