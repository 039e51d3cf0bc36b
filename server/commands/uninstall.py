"""`casgate uninstall` takes casgate's server and hooks out of clients' configurations."""

import argparse
from typing import Any

from ...store.base.errors import GateError
from ..frame import emit
from ..install.clients import CLIENTS
from ..install.installation import Installation
from ..terminal import safe_line
from .choosing import add_client_choice, chosen_clients, where_else
from .common import add_json_option

_NOT_THERE = "casgate is not installed there. Nothing was changed."


def configure(parser: argparse.ArgumentParser) -> None:
    add_client_choice(parser)
    parser.add_argument("--name", help="only the server with this name (default: all of casgate's)")
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    reports: list[dict[str, Any]] = []
    for client in chosen_clients(args):
        try:
            reports.append(_uninstall(client, args.config, args.name))
        except GateError as error:
            if args.client:
                raise
            # One client's broken file must not keep casgate in the others.
            reports.append({"client": client, "changed": False, "problem": error.message})
    data = {"changed": any(each["changed"] for each in reports), "clients": reports}
    emit(args, data, lambda: _lines(reports) or [_NOT_THERE, *where_else(args)])
    return int(any("problem" in each for each in reports))


def _uninstall(client: str, config: str | None, name: str | None) -> dict[str, Any]:
    place = Installation(client, config)
    removed = [each for each in place.own_entries() if name in (None, each)]
    for each in removed:
        place.remove(each)
    # The hooks go even if their server's entry was deleted by hand.
    for each in dict.fromkeys([*removed, name or "casgate"]):
        place.set_hooks(each, wanted=False)
    backups = place.save(drop_empty_hooks=True)
    return {
        "client": client,
        "removed": removed,
        "changed": bool(backups),
        "files": [{"path": str(path), "backup": backup} for path, backup in backups.items()],
    }


def _lines(reports: list[dict[str, Any]]) -> list[str]:
    lines: list[str] = []
    for report in reports:
        if "problem" in report:
            lines.append(report["problem"])
        elif report["changed"]:
            lines.append(f"Removed casgate from {CLIENTS[report['client']].title}.")
            for file in report["files"]:
                lines += (f"  changed  {file['path']}", f"  backup   {file['backup']}")
    if any(report["changed"] for report in reports):
        lines.append("Start the client again. Your files and their history stay as they are.")
    return list(map(safe_line, lines))
