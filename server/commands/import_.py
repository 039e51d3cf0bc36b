"""`casgate import`."""

import argparse
import os
from contextlib import closing

from ...store.base.errors import GateError
from . import transfers

_HOLDER = "casgate import"


def configure(parser: argparse.ArgumentParser) -> None:
    transfers.add_options(parser, "--from-store")
    parser.add_argument("--ignored", action="store_true", help="also copy what .gitignore hides")


def run(args: argparse.Namespace) -> int:
    # A mistyped name would make a new store, and the files would arrive without their history.
    if args.folder_store and not os.path.isfile(os.path.expanduser(args.folder_store)):
        raise GateError("not_found", "--from-store names no SQLite file.")
    with (
        closing(transfers.open_database(args, _HOLDER)) as database,
        closing(transfers.open_folder(args, _HOLDER)) as folder,
    ):
        return transfers.copy(args, folder, database, _HOLDER, ignored=args.ignored)
