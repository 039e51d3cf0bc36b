"""`casgate import` copies a folder and its history into PostgreSQL."""

import argparse
import os
from contextlib import closing

from ...store.base.errors import GateError
from ...store.workspace import Workspace
from . import transfers
from .common import open_workspace


def configure(parser: argparse.ArgumentParser) -> None:
    transfers.add_options(parser, "--from-store")
    parser.add_argument("--ignored", action="store_true", help="also copy what .gitignore hides")


def run(args: argparse.Namespace) -> int:
    store = transfers.folder_store(args)
    if not os.path.isdir(os.path.expanduser(args.folder)):
        raise GateError("not_found", f"{args.folder} is not a folder.")
    # A mistyped name would make a new store, and the files would arrive without their history.
    if args.folder_store and not os.path.isfile(os.path.expanduser(store)):
        raise GateError("not_found", "--from-store names no SQLite file.")
    with (
        closing(Workspace.open_for_command([args.folder], store, create=True)) as folder,
        closing(open_workspace(args, (), create=True)) as database,
    ):
        return transfers.copy(args, folder, database, "casgate import", ignored=args.ignored)
