"""`casgate release` frees claims, whoever holds them."""

import argparse

from ..frame import emit
from ..terminal import safe_line
from .agents import named
from .common import add_common, agent_name, opened


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("path", metavar="PATH", help="a claimed path, or a folder with claims in it")
    add("--by", type=agent_name, metavar="AGENT", help="only the claims that this agent holds")
    add("--dry-run", action="store_true", help="say which claims would end, and end none")
    add_common(
        parser,
        "release plan.md",
        "release . --by worker --dry-run",
        more="The next agent in the queue gets its turn. The holder is not stopped, but its\n"
        "writes are checked against their versions as anybody's are.",
    )


def run(args: argparse.Namespace) -> int:
    with opened(args, args.path) as (workspace, path):
        holder = args.by and named(workspace, args.by, path)
        ended = workspace.claims.free(path, holder, dry_run=args.dry_run)
        claims = [each.as_json(workspace.show) for each in ended]
    verb = "Would release" if args.dry_run else "Released"
    return emit(
        args,
        {"released": [each["path"] for each in claims], "claims": claims, "dry_run": args.dry_run},
        lambda: [safe_line(f"{verb} {each['path']}, held by {each['holder']}.") for each in claims],
    )
