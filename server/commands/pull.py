"""`casgate pull` merges a branch into the current one, around the folder's uncommitted work."""

import argparse
from typing import Any

from ..frame import emit
from ..terminal import paint, safe_line, warn
from .agents import advising
from .common import add_common, opened


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", nargs="*", metavar="[REMOTE] BRANCH", help="default: the upstream, fetched anew")
    add("--yours", action="store_true", help="where uncommitted lines clash, keep those")
    add_common(
        parser,
        "pull                 # in place of git pull",
        "pull fix-rounding    # in place of git merge fix-rounding",
        more="Uncommitted changes stay in the folder, and keep their authors.",
    )


def run(args: argparse.Namespace) -> int:
    with opened(args, None) as (workspace, path), advising(args):
        data = workspace.git.pull(path, args.source, yours=args.yours)
    for warning in () if args.json else data["warnings"]:
        warn(warning)
    return emit(args, data, lambda: _lines(data))


def _lines(data: dict[str, Any]) -> list[str]:
    if data["commit"] == data["from"]:
        return ["Already up to date."]
    title = f"{data['branch'] or 'HEAD'} went from {data['from'][:10]} to {data['commit'][:10]}"
    return [
        paint(safe_line(title), "yellow"),
        *(safe_line(f"  merge  {p}") for p in data["merged"]),
    ]
