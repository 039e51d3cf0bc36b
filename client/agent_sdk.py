"""Puts the agents of the Claude Agent SDK behind the gate."""

import json
from typing import Any

from ..store.base.launcher import launcher
from .transports import Stdio


def claude_agent_options(server: Stdio) -> dict[str, Any]:
    """Return the arguments of `ClaudeAgentOptions` that add casgate's server and its hooks."""
    from ..server.hooks.settings import entries  # This loads the whole store.

    if "://" in server.store or server.read_only:
        raise ValueError("Hooks need a server that may write, and whose store is a file.")
    command, *words = [*launcher(), "serve", *server.arguments()]
    words += [f"--store={server.store}"] * bool(server.store)
    return {
        "mcp_servers": {"casgate": {"type": "stdio", "command": command, "args": words}},
        "settings": json.dumps({"hooks": entries("claude-code")}),
    }
