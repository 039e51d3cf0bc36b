"""`casgate forget`."""

import argparse
from typing import Any

from ...store.history.details import check_known
from ...store.upkeep import forget
from ...store.workspace import Workspace
from ..terminal import confirm, counted, paint, progress_bars, safe_line
from .people import add_common, command, emit, opened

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


@command
def run(args: argparse.Namespace) -> int:
    with opened(args, args.path) as (workspace, path):
        check_known(workspace.access, path)
        data = _fields(workspace, forget.plan(workspace.backend, path), args.dry_run)
        if args.dry_run:
            return emit(args, data, lambda: _lines("This would remove", data))
        confirm(f"This removes {_describe(data)}, for good.", yes=args.yes, **data)
        with progress_bars() as progress:
            data = _fields(workspace, forget.apply(workspace.backend, path, progress), False)
    return emit(args, data, lambda: _lines("Removed", data))


def _fields(workspace: Workspace, found: forget.Forgetting, dry_run: bool) -> dict[str, Any]:
    backend, show = workspace.backend, workspace.access.show
    last_names = [stay.path for stay in found.stays if stay.lasts]
    present = zip(last_names, backend.details(last_names), strict=True)
    return {
        "dry_run": dry_run,
        "path": show(found.place),
        "paths": [show(path) for path in found.paths],
        "versions": len(found.versions),
        "drafts": len(found.drafts),
        "still_exist": [show(path) for path, details in present if details],
        "same_bytes": [show(path) for path in found.same_bytes],
        "set_aside": backend.damaged_stores(),
    }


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
