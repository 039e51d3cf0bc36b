"""Holds what `casgate import` and `casgate export` share."""

import argparse
from collections import defaultdict
from typing import Any

from ...store.base.errors import GateError
from ...store.workspace import DEFAULT_STORE, Workspace, is_postgres, store_named
from ..frame import emit
from ..terminal import counted, paint, progress_bars, safe_line
from .common import add_json_option, add_store_options

_PATHS_PER_REASON = 10


def add_options(parser: argparse.ArgumentParser, folder_store: str) -> None:
    parser.add_argument("folder", metavar="DIR")
    add_store_options(parser)
    parser.add_argument(
        folder_store,
        dest="folder_store",
        metavar="FILE",
        help=f"the folder's SQLite store; default: $CASGATE_STORE if a file, else {DEFAULT_STORE}",
    )
    add_json_option(parser)


def folder_store(args: argparse.Namespace) -> str:
    """Return the folder's SQLite store, having checked that `--store` names PostgreSQL."""
    if not is_postgres(store_named(args.store)):
        raise GateError("invalid_arguments", "This command needs --store postgresql://...")
    if args.folder_store and is_postgres(args.folder_store):
        raise GateError("invalid_arguments", "The folder's store is an SQLite file, not a URL.")
    store = store_named(args.folder_store)
    return DEFAULT_STORE if is_postgres(store) else store


def copy(
    args: argparse.Namespace, source: Workspace, target: Workspace, agent: str, *, ignored: bool
) -> int:
    """Copy and report. The exit code is 1 if something that should have been copied was not."""
    with progress_bars() as progress:
        report = source.upkeep.copy_to(target.upkeep, agent, progress, ignored=ignored)
    emit(args, report, lambda: _lines(report))
    return int(any(each["blocked"] for each in report["skipped"]))


def _lines(report: dict[str, Any]) -> list[str]:
    files, versions = counted(report["copied"], "file"), counted(report["versions"], "version")
    summary = f"Copied {files} and {versions}."
    if report["removed"]:
        summary += f" Removed {counted(report['removed'], 'file')}, as the history says."
    if report["unchanged"]:
        summary += f" Already there: {counted(report['unchanged'], 'file')}."
    lines = [summary]
    by_reason: defaultdict[tuple[bool, str], list[str]] = defaultdict(list)
    for each in report["skipped"]:
        by_reason[each["blocked"], each["reason"]].append(each["path"])
    for (blocked, reason), paths in sorted(by_reason.items()):
        heading = f"{'Not copied' if blocked else 'Skipped'} ({reason}):"
        lines.append(paint(heading, "red" if blocked else "yellow"))
        lines += (f"  {safe_line(path)}" for path in paths[:_PATHS_PER_REASON])
        if len(paths) > _PATHS_PER_REASON:
            lines.append(f"  and {len(paths) - _PATHS_PER_REASON:,} more; --json lists them all")
    return lines
