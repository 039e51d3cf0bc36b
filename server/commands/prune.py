"""`casgate prune` drops old history."""

import argparse
import re
from collections.abc import Mapping
from typing import Any

from ...store.base.errors import GateError
from ..frame import emit
from ..terminal import byte_size, confirm, counted, progress_bars, safe_line
from .common import add_common, add_path, opened

_DEFAULT_DAYS = 90
_FOLDERS_NAMED = 10
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "": 86400, "w": 7 * 86400, "y": 365 * 86400}
_BYTES = {
    unit + ending: 1000**power
    for power, unit in enumerate(("", "k", "m", "g"))
    for ending in ("", "b")
}


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_path(parser)
    add("--all", action="store_true", help="the whole store, in place of one folder")
    add(
        "--older-than",
        type=lambda word: _amount(word, _SECONDS, "an age such as 12h, 30d or 1y"),
        metavar="AGE",
        help="versions replaced longer ago than this, such as 12h or 30d",
    )
    add(
        "--max-size",
        type=lambda word: int(_amount(word, _BYTES, "a size such as 500MB")),
        metavar="SIZE",
        help="the oldest versions, until about this much history is left, such as 500MB",
    )
    add("--gone", action="store_true", help="all history of folders that no longer exist")
    add("--dry-run", action="store_true", help="say what would go, and drop nothing")
    add("-y", "--yes", action="store_true", help="do not ask first")
    add_common(
        parser,
        "prune --older-than 30d",
        "prune --all --gone --max-size 500MB --yes",
        more=f"With no rule it takes --older-than {_DEFAULT_DAYS}d. Each file's current version "
        "stays, and\nso does what a waiting draft or uncommitted work needs. Idle private\n"
        "copies, which `run` and `commit` make, go too. It is safe while servers run.",
    )


def run(args: argparse.Namespace) -> int:
    if args.all and args.path is not None:
        raise GateError("invalid_arguments", "Give a PATH or --all, not both.")
    seconds = args.older_than
    if seconds is None and args.max_size is None and not args.gone:
        seconds = _DEFAULT_DAYS * _SECONDS["d"]
    with opened(args, args.path) as (workspace, path):
        workspace.history.check_known(path)
        upkeep, scope = workspace.upkeep, None if args.all else path
        places = None if args.all else [path]
        pruning = upkeep.plan_prune(scope, seconds, args.max_size, gone=args.gone)
        data: dict[str, Any] = {
            "dry_run": args.dry_run,
            "versions": len(pruning.versions) + len(pruning.unrecorded),
            "gone_folders": pruning.gone_folders,
            "uncommitted": pruning.uncommitted,
            "copies": workspace.git.remove_copies(places, dry_run=True).removed,
            "bytes_before": upkeep.stored_bytes(),
        }
        what = _describe(data["versions"], scope, pruning.gone_folders)
        copies = f"{data['copies']} private {'copy' if data['copies'] == 1 else 'copies'}"
        also = f", and {copies}" if data["copies"] else ""
        what += also
        kept = counted(len(pruning.uncommitted), "file")
        notes = [f"The history of {kept} stays, for work that git has not committed."]
        notes = notes if pruning.uncommitted else []
        if args.dry_run:
            return emit(args, data, lambda: [safe_line(f"This would drop {what}."), *notes])
        confirm(f"This drops {what}, for good.", yes=args.yes, **data)
        with progress_bars() as progress:
            data["versions"] = upkeep.prune(pruning, progress)
        workspace.git.remove_copies(places, dry_run=False)
        data["bytes_after"] = upkeep.stored_bytes()
    sizes = f"{byte_size(data['bytes_before'])} to {byte_size(data['bytes_after'])}"
    done = f"Dropped {counted(data['versions'], 'version')}{also}. The store went from {sizes}."
    return emit(args, data, lambda: [done, *notes])


def _describe(count: int, path: str | None, gone: list[str]) -> str:
    what = f"{counted(count, 'old version')} in {path or 'the whole store'}"
    if gone:
        names = ", ".join(gone[:_FOLDERS_NAMED]) + (", ..." if gone[_FOLDERS_NAMED:] else "")
        what += f", with the last texts of {counted(len(gone), 'missing folder')} ({names})"
    return what


def _amount(word: str, units: Mapping[str, int], example: str) -> float:
    found = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?) ?([a-z]*)", word.lower())
    if not found or found[2] not in units:
        raise argparse.ArgumentTypeError(f"{word[:40]!r} is not {example}")
    return float(found[1]) * units[found[2]]
