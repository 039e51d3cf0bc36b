"""`casgate install` adds casgate's server, and its hooks, to a client's configuration."""

import argparse
import json
import os
import re
import sys
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

from ...store.base.errors import GateError
from ...store.base.launcher import launcher
from ...store.workspace import check_agent
from ..install.clients import CLIENTS, Client
from ..install.installation import Installation, absolute, command_of


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("client", choices=CLIENTS, metavar="CLIENT", help=", ".join(CLIENTS))
    add("folders", nargs="*", metavar="DIR", help="to serve; default: wherever the client starts")
    add("--config", metavar="FILE", help="the file to edit (default: the client's user-level one)")
    add("--name", default="casgate", help="the server's name in the client (default: casgate)")
    add("--no-hooks", action="store_true", help="leave the client's own tools unguarded")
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
    # The client will not inherit this shell's variables.
    store: str | None = args.store or os.environ.get("CASGATE_STORE")
    command, *arguments = words = [*launcher(), "serve", *_serve_arguments(args, store)]
    if unwritable := [word for word in words if re.search("[\ud800-\udfff]", word)]:
        raise GateError("invalid_arguments", f"{unwritable[0]!a} is not UTF-8, as clients need.")
    entry: dict[str, Any] = {"type": client.transport} if client.transport else {}
    entry |= {"command": words} if client.joins_command else {"command": command, "args": arguments}
    place = Installation(args.client, args.config, blank=args.print)
    previous = place.entry(args.name)
    entry |= {key: (previous or {}).get(key, value) for key, value in client.settings.items()}
    place.add(args.name, entry)
    # Hooks record changes to real files, which neither of these servers can do.
    useless = args.read_only or "://" in (store or "")
    hooks = place.set_hooks(args.name, wanted=not (args.no_hooks or useless))
    backups = {} if args.print else place.save()
    report = {
        "client": args.client,
        "config": str(place.config),
        "name": args.name,
        "entry": entry,
        "previous": command_of(previous)[1:] or None,
        "changed": bool(backups),
        "backup": backups.get(place.config),
        "hooks": hooks or None,
        "hooks_config": str(place.hooks_config) if hooks else None,
        "hooks_backup": backups.get(place.hooks_config) if place.hooks_config else None,
        "next_steps": [client.next_step, *filter(None, [hooks and client.hook_step])],
    }
    if args.json:
        print(json.dumps(report, indent=2))
    elif args.print:
        _print(place)
    else:
        _describe(report, client, is_new=previous is None, backups=backups)
    if any((folder / "CACHEDIR.TAG").exists() for folder in Path(sys.prefix).parents):
        print(
            "casgate: this copy runs from a cache, as with uvx, so the entry stops working when "
            "that is cleared. Install casgate for good, and run this again.",
            file=sys.stderr,
        )
    return 0


def _serve_arguments(args: argparse.Namespace, store: str | None) -> list[str]:
    """What the server would refuse is refused now, since a client may not start without it."""
    if args.agent is not None:
        check_agent(args.agent)
    if store and "://" in store:
        address = urlsplit(store)
        if address.password or "password" in parse_qs(address.query):
            raise GateError(
                "invalid_arguments",
                "The store's URL holds a password, which every user could read in the list of "
                "processes. Move it to ~/.pgpass.",
            )
        if args.folders:
            raise GateError(
                "invalid_arguments",
                "The store (--store or $CASGATE_STORE) is a database that holds the files too, "
                "so name no folder.",
            )
    elif not args.folders and not CLIENTS[args.client].starts_in_project:
        raise GateError("invalid_arguments", "Name at least one folder to serve.")
    elif store:
        store = str(absolute(store))
        if os.path.isdir(store):
            raise GateError("invalid_arguments", f"The store must be a file; {store} is a folder.")
    words = [str(absolute(folder)) for folder in args.folders]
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


def _print(place: Installation) -> None:
    """Print the server's file, so that it can be piped. A second file goes with the remarks."""
    first, *others = (file for file in place.files() if file.changed)
    print(f"For {first.path}:", file=sys.stderr)
    print(first.text, end="", flush=True)
    for file in others:
        print(f"For {file.path}:\n{file.text}", end="", file=sys.stderr)


def _describe(
    report: dict[str, Any], client: Client, *, is_new: bool, backups: dict[Path, str | None]
) -> None:
    name, config = report["name"], report["config"]
    command, *arguments = command_of(report["entry"])
    if not report["changed"]:
        print(f"{client.title} already has this entry for {name}, in {config}")
        return
    print(f"{'Added' if is_new else 'Updated'} {name} in {config}")
    print(f"  command  {command}")
    print(f"  args     {json.dumps(arguments, ensure_ascii=False)}")
    if not is_new and report["previous"] != arguments:
        print(f"  before   {json.dumps(report['previous'], default=str)}")
    if client.hooks_beside:
        print(f"  hooks    {report['hooks_config'] or 'none, so its own tools are not guarded'}")
    for backup in filter(None, backups.values()):
        print(f"  backup   {backup}")
    print(*report["next_steps"], "`casgate doctor` checks the result.", sep="\n")
