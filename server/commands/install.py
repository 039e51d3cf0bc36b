"""`casgate install` adds casgate to an MCP client's configuration."""

import argparse
import json
import os
import re
import shutil
import sys
import sysconfig
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

from ...store.base.errors import GateError
from ..install.clients import CLIENTS, Client
from ..install.config_file import Outcome, install, snippet


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("client", choices=CLIENTS, metavar="CLIENT", help=", ".join(CLIENTS))
    add("folders", nargs="*", metavar="DIR", help="the folders to serve")
    add("--config", metavar="FILE", help="the file to edit (default: the client's user-level one)")
    add("--name", default="casgate", help="the server's name in the client (default: casgate)")
    add("--print", action="store_true", help="print the entry, and change nothing")
    add("--json", action="store_true", help="report as JSON")
    add = parser.add_argument_group("passed on to `casgate serve`").add_argument
    add("--read-only", action="store_true", help="offer no tool that changes files")
    add("--exclude", action="append", default=[], metavar="GLOB", help="hide these; repeatable")
    add("--writable", action="append", default=[], metavar="GLOB", help="unprotect these")
    add("--tools", choices=["all", "core"], help="core is read, write and list versions")
    add("--agent", metavar="NAME", help="the name that the history shows for this client")
    add("--store", metavar="FILE|URL", help="the store (default: $CASGATE_STORE, if it is set)")


def run(args: argparse.Namespace) -> int:
    client = CLIENTS[args.client]
    # Codex refuses other names, and the other clients build tool names from this one.
    if not re.fullmatch(r"[A-Za-z0-9_-]+", args.name):
        raise GateError("invalid_arguments", "--name takes letters, digits, - and _ only.")
    command, *arguments = words = [*_launcher(), "serve", *_serve_arguments(args)]
    if unwritable := [word for word in words if re.search("[\ud800-\udfff]", word)]:
        raise GateError("invalid_arguments", f"{unwritable[0]!a} is not UTF-8, as clients need.")
    entry: dict[str, Any] = {"type": "stdio"} if client.names_transport else {}
    entry |= {"command": command, "args": arguments}
    config = _absolute(args.config or client.locate())
    outcome = Outcome(changed=False) if args.print else install(config, client, args.name, entry)
    if args.json:
        report = {
            "client": args.client,
            "config": str(config),
            "name": args.name,
            "entry": entry,
            "previous": outcome.previous and outcome.previous.get("args"),
            "changed": outcome.changed,
            "backup": outcome.backup and str(outcome.backup),
        }
        print(json.dumps(report, indent=2))
    elif args.print:
        print(f"For {config}:", file=sys.stderr)
        print(snippet(client, args.name, entry), end="")
    else:
        _describe(outcome, client, args.name, config, entry)
    if any((folder / "CACHEDIR.TAG").exists() for folder in Path(sys.prefix).parents):
        print(
            "casgate: this copy runs from a cache, as with uvx, so the entry stops working when "
            "that is cleared. Install casgate for good, and run this again.",
            file=sys.stderr,
        )
    return 0


def _launcher() -> list[str]:
    """Name this installation by absolute path, since a desktop app has no useful PATH."""
    if script := shutil.which("casgate", path=sysconfig.get_path("scripts")):
        return [os.path.abspath(script)]
    # -P keeps Python from importing files in the client's working folder, where agents write.
    return [sys.executable, "-P", "-m", "casgate.server"]


def _serve_arguments(args: argparse.Namespace) -> list[str]:
    # The client will not inherit this shell's variables.
    store: str | None = args.store or os.environ.get("CASGATE_STORE")
    if store and "://" in store:
        address = urlsplit(store)
        if address.password or "password" in parse_qs(address.query):
            raise GateError(
                "invalid_arguments",
                "The store's URL holds a password, which every user could read in the list of "
                "processes. Move it to ~/.pgpass.",
            )
    elif not args.folders:
        raise GateError("invalid_arguments", "Name at least one folder to serve.")
    elif store:
        store = str(_absolute(store))
    words = [str(_absolute(folder)) for folder in args.folders]
    for folder in words:
        if not os.path.isdir(folder):
            raise GateError("not_found", f"{folder} is not a folder. Nothing was changed.")
    if args.read_only:
        words.append("--read-only")
    options = [("--exclude", glob) for glob in args.exclude]
    options += [("--writable", glob) for glob in args.writable]
    options += [("--tools", args.tools), ("--agent", args.agent), ("--store", store)]
    for option, value in options:
        if value:
            words += [f"{option}={value}"] if value.startswith("-") else [option, value]
    return words


def _absolute(path: str | Path) -> Path:
    """Links are not resolved, so that the entry follows a link that is later pointed elsewhere."""
    return Path(os.path.abspath(os.path.expanduser(path)))


def _describe(
    outcome: Outcome, client: Client, name: str, config: Path, entry: dict[str, Any]
) -> None:
    if not outcome.changed:
        print(f"{client.title} already has this entry for {name}, in {config}")
        return
    print(f"{'Added' if outcome.previous is None else 'Updated'} {name} in {config}")
    print(f"  command  {entry['command']}")
    print(f"  args     {json.dumps(entry['args'], ensure_ascii=False)}")
    if outcome.previous and outcome.previous.get("args") != entry["args"]:
        print(f"  before   {json.dumps(outcome.previous.get('args'), default=str)}")
    if outcome.backup:
        print(f"  backup   {outcome.backup}")
    print(client.next_step)
