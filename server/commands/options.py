"""The options that name a store, which most commands share."""

import argparse
from collections.abc import Sequence

from ...store.workspace import Workspace, is_postgres, store_named


def add_store_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--store",
        help="an SQLite file or a postgresql:// URL; default: $CASGATE_STORE, else "
        "~/.casgate/versions.db",
    )
    parser.add_argument(
        "--workspace", metavar="NAME", help="one of a PostgreSQL store's workspaces"
    )


def open_workspace(args: argparse.Namespace, folders: Sequence[str] = (".",)) -> Workspace:
    """For the commands for people. A PostgreSQL workspace has no folders on this machine."""
    local = () if is_postgres(store_named(args.store)) else folders
    return Workspace.open(local, args.store, name=args.workspace, holder="a casgate command")
