"""Answers the hooks of a stdio server's own client. Whatever goes wrong, the answer is empty."""

import json
import logging
import threading
from contextlib import suppress
from functools import partial
from traceback import format_tb
from typing import TYPE_CHECKING, Any

from ...store.workspace import Workspace
from ...tools.tool import Reply
from ..naming import Namer
from .relay import CURSOR

if TYPE_CHECKING:
    from .adapter import Adapter
    from .listener import Listener

TOOL = "hook"
"""This tool answers hooks. It is in no tool list, so it costs a model nothing."""

_RELAYED = ("gemini-cli-mcp-client", "cursor-vscode", "opencode", "pi")
_log = logging.getLogger("casgate")


class Endpoint:
    def __init__(self, workspace: Workspace, namer: Namer) -> None:
        self._workspace = workspace
        self.namer = namer
        self._adapters: dict[str, Adapter] = {}
        self._listener: Listener | None = None
        self._mutex = threading.Lock()

    def meet(self, client: str) -> None:
        """Start listening for the relay, if the client's hooks cannot call a tool."""
        if client in _RELAYED and not self._listener and self._workspace.hooks.apply:
            from .listener import Listener

            try:
                owner = CURSOR if client == "cursor-vscode" else ""
                answer = partial(self._relayed, owner or "gemini")
                self._listener = Listener(self._workspace.roots, answer, owner)
            except (OSError, RuntimeError) as error:
                _log.error("Hooks cannot reach this server: %s", error)

    def call(self, event: dict[str, Any], meta: dict[str, Any]) -> Reply:
        """Answer an event, with a reply that has only a text. This blocks."""
        try:
            if self._workspace.hooks.apply:
                reply = self._adapter(event["casgate"]).reply(event, meta)
                self._workspace.hooks.note_run(event["casgate"])
                return reply
        except Exception as error:
            # The message is left out, since it may quote a file.
            trace = "".join(format_tb(error.__traceback__))
            _log.error("A hook failed with %s:\n%s", type(error).__name__, trace)
        return Reply({}, "")

    def close(self) -> None:
        if self._listener:
            self._listener.close()
        if self._adapters:
            self._workspace.hooks.close()

    def _relayed(self, client: str, payload: bytes) -> Reply:
        """A plugin names its client. A command hook passes on its client's input as it is."""
        with suppress(ValueError, RecursionError, TypeError):
            return self.call({"casgate": client} | json.loads(payload), {})
        return Reply({}, "")

    def _adapter(self, client: str) -> "Adapter":
        with self._mutex:
            if client not in self._adapters:
                from . import claude_code, codex, cursor, gemini, opencode, pi  # Most get no hook.

                kinds = {
                    "claude-code": claude_code.ClaudeCode,
                    "codex": codex.Codex,
                    "gemini": gemini.Gemini,
                    "opencode": opencode.OpenCode,
                    "pi": pi.Pi,
                    CURSOR: cursor.Cursor,
                }
                self._adapters[client] = kinds[client](self._workspace, self.namer)
            return self._adapters[client]
