"""`casgate token` creates, lists and revokes access tokens for HTTP."""

import argparse
import os
import sys
from contextlib import closing
from typing import Any

from ...store.base.errors import GateError
from ...store.base.times import iso_time
from ...store.workspace import Token, Workspace, is_postgres, store_named
from ..frame import emit
from .common import add_json_option, add_store_options, open_workspace


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)
    create = actions.add_parser("create", help="make a token, and print it this once")
    create.add_argument("name", help="stands in the history for all that the token writes")
    access = create.add_mutually_exclusive_group()
    access.add_argument("--access", choices=("read", "write"), help="default: write")
    access.add_argument(
        "--read-only", dest="access", action="store_const", const="read", help="--access read"
    )
    create.add_argument(
        "--prefix",
        action="append",
        default=[],
        metavar="PATH",
        help="reach only this file or folder; may be repeated. A relative one starts in the "
        "current folder, or at the root of a PostgreSQL workspace",
    )
    listing = actions.add_parser("list", help="list the tokens, without their secrets")
    revoke = actions.add_parser("revoke", help="end a token at once, in running servers too")
    revoke.add_argument("name")
    for each, action in ((create, _create), (listing, _list), (revoke, _revoke)):
        add_json_option(each)
        add_store_options(each)
        each.set_defaults(action=action)


def run(args: argparse.Namespace) -> int:
    with closing(open_workspace(args, ["."], create=args.action is _create)) as workspace:
        data, text = args.action(workspace, args)
    return emit(args, data, lambda: [text])


def _create(workspace: Workspace, args: argparse.Namespace) -> tuple[dict[str, Any], str]:
    local = not is_postgres(store_named(args.store))
    prefixes = [_real_prefix(workspace, prefix, local) for prefix in args.prefix]
    token, secret = workspace.tokens.create(
        args.name, read_only=args.access == "read", prefixes=prefixes
    )
    if not args.json:
        print(f"{_line(token)}\nThe token is shown only this once:", file=sys.stderr)
    return _fields(token) | {"token": secret}, secret


def _list(workspace: Workspace, _: argparse.Namespace) -> tuple[dict[str, Any], str]:
    found = workspace.tokens.every()
    text = "\n".join(map(_line, found)) or "No tokens. `casgate token create NAME` makes one."
    return {"tokens": [_fields(token) for token in found]}, text


def _revoke(workspace: Workspace, args: argparse.Namespace) -> tuple[dict[str, Any], str]:
    token = workspace.tokens.revoke(args.name)
    return _fields(token), _line(token)


def _real_prefix(workspace: Workspace, prefix: str, local: bool) -> str:
    """Resolve a prefix now, so that it means the same to every server on the store."""
    if not prefix or not prefix.isprintable():
        raise GateError("invalid_arguments", f"--prefix {prefix!r} is not a path.")
    if "*" in prefix:
        raise GateError("invalid_arguments", f"--prefix {prefix}: name a folder, not a pattern.")
    if not local:
        return workspace.resolve(prefix)
    named = os.path.expanduser(prefix)
    if not os.path.isabs(named) and not os.path.exists(named):
        raise GateError(
            "not_found",
            f"--prefix {prefix} is not in the current folder, {os.getcwd()}. Give the absolute "
            "path of a file or folder, which need not exist yet.",
        )
    return workspace.real_path(os.path.join(os.getcwd(), named))


def _fields(token: Token) -> dict[str, Any]:
    return {
        "name": token.name,
        "access": "read" if token.read_only else "write",
        "prefixes": token.prefixes,
        "created": iso_time(token.created),
        "revoked": token.revoked and iso_time(token.revoked),
    }


def _line(token: Token) -> str:
    fields = _fields(token)
    paths = (each if each.isprintable() else ascii(each) for each in token.prefixes or ())
    state = "revoked" if token.revoked else "created"
    reach = ", ".join(paths) or "all served paths"
    return f"{token.name} | {fields['access']} | {reach} | {state} {fields[state]}"
