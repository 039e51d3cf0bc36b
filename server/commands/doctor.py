"""`casgate doctor` says for each client whether its server starts and when its hooks last ran."""

import argparse
from typing import Any

from ...store.base.errors import GateError
from ..frame import emit
from ..install.checkup import check
from ..install.clients import CLIENTS
from ..install.installation import Installation
from ..terminal import local_time, paint, safe_line
from .choosing import add_client_choice, chosen_clients, where_else
from .common import add_json_option


def configure(parser: argparse.ArgumentParser) -> None:
    add_client_choice(parser)
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    reports = [each for client in chosen_clients(args) for each in _examine(client, args.config)]
    healthy = not any(each["problems"] for each in reports)
    data = {"ok": healthy, "clients": reports}
    hint = [] if any(each["installed"] for each in reports) else where_else(args)
    emit(args, data, lambda: [line for each in reports for line in _lines(each)] + hint)
    return int(not healthy)


def _examine(client: str, config: str | None) -> list[dict[str, Any]]:
    """Return a report for each of casgate's entries in a client, or one that says there is none."""
    absent: dict[str, Any] = {"client": client, "installed": False, "problems": []}
    try:
        place = Installation(client, config)
        found = {"client": client, "installed": True, "config": str(place.config)}
        entries = place.own_entries().items()
        if not entries and place.hooks_state("casgate") != "none":
            absent["problems"] = [f"Its hooks have no server. Run `casgate install {client}`."]
        return [found | check(client, place, *each) for each in entries] or [absent]
    except GateError as error:
        return [absent | {"problems": [error.message]}]


def _lines(report: dict[str, Any]) -> list[str]:
    client = CLIENTS[report["client"]]
    problems = [paint(f"  problem  {each}", "red") for each in report["problems"]]
    if not report["installed"]:
        return [f"{client.title}:{'' if problems else ' not installed'}", *problems]
    server = f"starts, with {report['tools']} tools" if report["starts"] else "does not start"
    if report["tools"] == 0:
        server = "starts, but serves nothing here, since this folder is no project"
    lines = [f"{client.title}: {report['name']} in {report['config']}", f"  server   {server}"]
    if report["hooks"] == "none":
        lines.append("  hooks    not installed")
    elif report["hooks_last_ran"]:
        lines.append(f"  hooks    last ran {local_time(report['hooks_last_ran'])}")
    elif report["hooks"]:
        lines.append(f"  hooks    have never run. {client.hook_step}".rstrip())
    return [*map(safe_line, lines), *problems]
