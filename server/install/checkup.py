"""Checks one installed entry: whether its server starts, and when its hooks last ran."""

import argparse
import os
import tempfile
import threading
from contextlib import closing
from typing import Any

from ...store.base.errors import GateError
from ...store.base.times import iso_time
from ...store.workspace import DEFAULT_STORE, Workspace, is_postgres
from ..demo.wire import Wire
from .installation import Installation, command_of
from .switches import turned_off

_START_SECONDS = 30


def check(client: str, place: Installation, name: str, entry: dict[str, Any]) -> dict[str, Any]:
    words = command_of(entry)
    given: Any = entry.get("env") or entry.get("environment")
    added = {str(k): str(v) for k, v in given.items()} if hasattr(given, "items") else {}
    options = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    options.add_argument("--store", nargs="?", default=added.get("CASGATE_STORE", DEFAULT_STORE))
    options.add_argument("--workspace", nargs="?")
    where = options.parse_known_args(words[1:])[0]
    problems: list[str] = []
    last_ran, tools = None, None
    try:
        last_ran = _last_ran(where.store, where.workspace).get(client)
        tools = _start(words, dict(os.environ) | added, where.store)
    except GateError as error:
        problems.append(error.message)
    hooks = place.hooks_state(name) if place.hooks_config else None
    if hooks == "outdated":
        problems.append(f"Its hooks are not this installation's. Run `casgate install {client}`.")
    if entry.get("enabled") is False or entry.get("disabled") is True:
        problems.append("Its entry is turned off.")
    elif hooks != "none":
        problems += turned_off(client, name, place.config)
    return {
        "name": name,
        "starts": tools is not None,
        "tools": tools,
        "hooks": hooks,
        "hooks_last_ran": last_ran and iso_time(last_ran),
        "problems": problems,
    }


def _last_ran(store: str, name: str | None) -> dict[str, float]:
    try:
        with closing(Workspace.open_for_command([], store, name=name)) as workspace:
            return workspace.hooks.last_ran()
    except GateError as error:
        if error.code == "not_found" and not is_postgres(store):
            return {}
        raise


def _start(words: list[str], environment: dict[str, str], store: str) -> int:
    """Start the server as its client would, and count its tools."""
    with tempfile.TemporaryDirectory() as scratch:
        # A server makes or replaces its store, which a check must not do to the real one.
        spare = [] if is_postgres(store) else ["--store", os.path.join(scratch, "versions.db")]
        try:
            server = Wire([*words, *spare], environment)
        except OSError as error:
            cause = f"{words[0]} cannot be run: {error.strerror}. Run `casgate install` again."
            raise GateError("io_error", cause) from None
        watchdog = threading.Timer(_START_SECONDS, server.process.kill)
        watchdog.start()
        try:
            with server:
                return len(server.greet().tool_names())
        except ValueError:
            raise GateError("io_error", f"{words[0]} does not answer in MCP.") from None
        finally:
            watchdog.cancel()
