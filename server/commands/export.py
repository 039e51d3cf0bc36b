"""`casgate export` copies a PostgreSQL workspace and its history to a folder."""

import argparse
import os
from contextlib import closing

from ...store.base.errors import GateError
from ...store.workspace import Workspace
from . import transfers
from .common import open_workspace


def configure(parser: argparse.ArgumentParser) -> None:
    transfers.add_options(parser, "--to-store")


def run(args: argparse.Namespace) -> int:
    store = transfers.folder_store(args)
    with closing(open_workspace(args, ())) as database:
        if database.upkeep.is_empty():
            raise GateError("not_found", "That workspace is empty. Check --workspace.")
        try:
            os.makedirs(os.path.expanduser(args.folder), exist_ok=True)
        except OSError as error:
            raise GateError("io_error", f"Cannot make {args.folder}: {error.strerror}.") from None
        with closing(Workspace.open_for_command([args.folder], store, create=True)) as folder:
            return transfers.copy(args, database, folder, "casgate export", ignored=True)
