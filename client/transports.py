"""Describes the three ways to reach casgate. A client makes the connection."""

import os
from contextlib import AbstractAsyncContextManager

from .errors import Unreachable
from .types import Call, Folders


class InProcess(Folders):
    """Runs the tools in this process, without MCP. It is as safe beside others as a server."""

    def connect(self) -> AbstractAsyncContextManager[Call]:
        from .in_process import connect

        return connect(self)


class Stdio(Folders):
    """Starts a `casgate serve` process for this client, and starts it again if it dies."""

    def connect(self) -> AbstractAsyncContextManager[Call]:
        from .over_mcp import connect_stdio  # The SDK takes most of a second to import.

        return connect_stdio(self.arguments(), self.store)

    def arguments(self) -> list[str]:
        """Return the words that follow `casgate serve`, apart from the store."""
        # A server would take the current folder, which an empty list seldom means in a program.
        if not self.folders and "://" not in self.store:
            raise Unreachable("casgate did not start: Name at least one folder to serve.")
        options = [f"--exclude={glob}" for glob in self.exclude]
        options += [f"--writable={glob}" for glob in self.writable]
        options += ["--read-only"] * self.read_only
        options += [f"--workspace={self.workspace}"] * (self.workspace is not None)
        return [*options, *self.folders]


class Http:
    """Reaches a running `casgate serve --http`. The token defaults to `$CASGATE_TOKEN`."""

    def __init__(self, url: str, token: str | None = None) -> None:
        self.url = url
        self._token = token

    def connect(self) -> AbstractAsyncContextManager[Call]:
        from .over_mcp import connect_http

        return connect_http(self.url, self._token or os.environ.get("CASGATE_TOKEN", ""))
