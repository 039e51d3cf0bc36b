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
        """Answer a call of `TOOL`, with a reply that has only a text."""
        return Reply({}, self.answer(event.get("casgate"), event, meta))

    def answer(self, client: Any, event: dict[str, Any], meta: dict[str, Any]) -> str:
        """Return what the hook prints. This blocks."""
        try:
            if not self._workspace.hooks.apply:
                return ""
            adapter = self._adapter(client)
            answer = adapter.handle(event, meta)
            self._workspace.hooks.note_run(client)
            return json.dumps(adapter.output(event, answer)) if any(answer) else ""
        except Exception as error:
            # The message is left out, since it may quote a file.
            trace = "".join(format_tb(error.__traceback__))
            _log.error("A hook failed with %s:\n%s", type(error).__name__, trace)
            return ""

    def close(self) -> None:
        if self._listener:
            self._listener.close()
        if self._adapters:
            self._workspace.hooks.guard.close()

    def _relayed(self, client: str, payload: bytes) -> bytes:
        """A plugin names its client. A command hook passes on its client's input as it is."""
        with suppress(ValueError, RecursionError, AttributeError):
            event = json.loads(payload)
            return self.answer(event.get("casgate", client), event, {}).encode()
        return b""

    def _adapter(self, client: str) -> "Adapter":
        with self._mutex:
            if client not in self._adapters:
                # Most servers never get a hook.
                from .claude_code import ClaudeCode
                from .codex import Codex
                from .cursor import Cursor
                from .gemini import Gemini
                from .opencode import OpenCode
                from .pi import Pi

                kinds = {
                    "claude-code": ClaudeCode,
                    "codex": Codex,
                    "gemini": Gemini,
                    "opencode": OpenCode,
                    "pi": Pi,
                    CURSOR: Cursor,
                }
                self._adapters[client] = kinds[client](self._workspace, self.namer)
            return self._adapters[client]
