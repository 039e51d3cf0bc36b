"""Lets `uninstall` and `doctor` take one client, or else all of them."""

import argparse

from ...store.base.errors import GateError
from ..install.clients import CLIENTS


def add_client_choice(parser: argparse.ArgumentParser) -> None:
    add, names = parser.add_argument, ", ".join(CLIENTS)
    add("client", nargs="?", choices=CLIENTS, metavar="CLIENT", help=f"{names}; default: all")
    add("--config", metavar="FILE", help="as for install (default: the client's user-level file)")


def chosen_clients(args: argparse.Namespace) -> list[str]:
    if args.config and not args.client:
        raise GateError("invalid_arguments", "With --config, name the client whose file it is.")
    return [args.client] if args.client else list(CLIENTS)


def where_else(args: argparse.Namespace) -> list[str]:
    """Return the line that follows "not installed", if only the usual files were looked at."""
    hint = "If you installed it with --config, name the client and give that option here too."
    return [] if args.config else [hint]
