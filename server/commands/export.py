"""`casgate export`."""

import argparse
import os
from contextlib import closing

from ...store.base.errors import GateError
from . import transfers

_HOLDER = "casgate export"


def configure(parser: argparse.ArgumentParser) -> None:
    transfers.add_options(parser, "--to-store")


def run(args: argparse.Namespace) -> int:
    with closing(transfers.open_database(args, _HOLDER)) as database:
        with database.backend.tables() as sql:
            has_history = sql.rows("SELECT 1 FROM versions LIMIT 1")
        if not has_history and not database.backend.children("/"):
            raise GateError("not_found", "That workspace is empty. Check --workspace.")
        try:
            os.makedirs(os.path.expanduser(args.folder), exist_ok=True)
        except OSError as error:
            raise GateError("io_error", f"Cannot make {args.folder}: {error.strerror}.") from None
        with closing(transfers.open_folder(args, _HOLDER)) as folder:
            return transfers.copy(args, database, folder, _HOLDER, ignored=True)
