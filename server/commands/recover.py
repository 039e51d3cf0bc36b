"""`casgate recover` brings back work that a save overwrote unseen."""

import argparse

from ...store.base.requests import Revert
from .committing import add_change_options, add_clash_options, commit, resolutions_of
from .common import add_common, add_path, opened, positive


def configure(parser: argparse.ArgumentParser) -> None:
    add_path(parser)
    add = parser.add_argument
    add("--base", type=positive, metavar="NUMBER", help="the save was made from this version")
    add("--commit", type=positive, metavar="COMMIT", help="the save, from `casgate log`")
    add("--dismiss", action="store_true", help="it was meant: change no file, and stop listing it")
    add_clash_options(parser, yours="take the overwritten text", current="keep the file's text")
    add_change_options(parser)
    add_common(
        parser,
        "recover --dry-run",
        "recover plan.md",
        "recover urls.py --base 3",
        more="It merges each stale save from the version that it was really made from, so the\n"
        "new work in that save stays, and so do later edits. `casgate conflicts` lists what\n"
        "is missing. With a file's own PATH, it also brings back work that git has a copy of.\n"
        "Where it finds no loss, --base says which version the save was made from.",
    )


def run(args: argparse.Namespace) -> int:
    resolutions, name = resolutions_of(args, args.path)
    with opened(args, name) as (workspace, path):
        request = Revert(
            args.commit,
            path=path,
            resolutions=resolutions,
            recover=True,
            dismiss=args.dismiss,
            base=args.base,
        )
        note = "keep it as it is, as was meant" if args.dismiss else "bring back overwritten work"
        nothing = "Nothing to recover: no overwritten work was found here."
        if not args.base and workspace.history.has_versions(path):
            nothing += (
                " If some is missing, --base NUMBER says which version the save was made from."
            )
        return commit(args, workspace, request, ("recover", note), nothing=nothing)
