"""What `casgate import` and `casgate export` share."""

import argparse
import json
from collections import defaultdict
from typing import Any

from ...store.base.errors import GateError
from ...store.upkeep.transfer import transfer
from ...store.upkeep.transfer.report import Report
from ...store.workspace import DEFAULT_STORE, Workspace, is_postgres, store_named
from ..terminal import counted, paint, progress_bars, safe_line
from .options import add_store_options

_PATHS_A_REASON = 10


def add_options(parser: argparse.ArgumentParser, folder_store: str) -> None:
    parser.add_argument("folder", metavar="DIR")
    add_store_options(parser)
    parser.add_argument(
        folder_store,
        dest="folder_store",
        metavar="FILE",
        help=f"the folder's SQLite store; default: $CASGATE_STORE if a file, else {DEFAULT_STORE}",
    )
    parser.add_argument("--json", action="store_true", help="print JSON")


def open_database(args: argparse.Namespace, holder: str) -> Workspace:
    if not is_postgres(store_named(args.store)):
        raise GateError("invalid_arguments", f"`{holder}` needs --store postgresql://...")
    return Workspace.open((), args.store, name=args.workspace, holder=holder)


def open_folder(args: argparse.Namespace, holder: str) -> Workspace:
    store = args.folder_store or store_named(None)
    if is_postgres(store):
        if args.folder_store:
            raise GateError("invalid_arguments", "The folder's store is an SQLite file, not a URL.")
        store = DEFAULT_STORE
    return Workspace.open([args.folder], store, holder=holder)


def copy(
    args: argparse.Namespace, source: Workspace, target: Workspace, holder: str, *, ignored: bool
) -> int:
    """The exit status is 1 if something that should have been copied was not."""
    with progress_bars() as progress:
        report = transfer(source.access, target.access, holder, ignored=ignored, progress=progress)
    print(json.dumps(_fields(report)) if args.json else _text(report))
    return int(any(each.blocked for each in report.skipped))


def _fields(report: Report) -> dict[str, Any]:
    counts = ("copied", "removed", "unchanged", "versions")
    skipped = [each._asdict() for each in sorted(report.skipped)]
    return {name: getattr(report, name) for name in counts} | {"skipped": skipped}


def _text(report: Report) -> str:
    summary = f"Copied {counted(report.copied, 'file')} and {counted(report.versions, 'version')}."
    if report.removed:
        summary += f" Removed {counted(report.removed, 'file')}, as the history says."
    if report.unchanged:
        summary += f" Already there: {counted(report.unchanged, 'file')}."
    lines = [summary]
    by_reason: defaultdict[tuple[bool, str], list[str]] = defaultdict(list)
    for path, reason, blocked in sorted(report.skipped):
        by_reason[blocked, reason].append(path)
    for (blocked, reason), paths in sorted(by_reason.items()):
        heading = f"{'Not copied' if blocked else 'Skipped'} ({reason}):"
        lines.append(paint(heading, "red" if blocked else "yellow"))
        lines += (f"  {safe_line(path)}" for path in paths[:_PATHS_A_REASON])
        if len(paths) > _PATHS_A_REASON:
            lines.append(f"  and {len(paths) - _PATHS_A_REASON:,} more; --json lists them all")
    return "\n".join(lines)
