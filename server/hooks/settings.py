"""Builds the entries that put casgate's hooks in each client's settings."""

import re
import shlex
import sys
from pathlib import Path
from typing import Any

from .endpoint import TOOL
from .relay import CURSOR

CLIENTS = ("claude-code", "codex", "gemini")
RELAY_NAME = "casgate-relay"
_CURSORS_RELAY = re.compile(r"server[/\\]hooks[/\\]relay\.py'? '?cursor\b")
"""Cursor's entries have no field for a name."""
_TIMEOUT_SECONDS = 20

Entries = dict[str, list[dict[str, Any]]]


def entries(client: str, server_name: str = "casgate", python: str = sys.executable) -> Entries:
    """Return the value of `hooks` in a client's settings."""
    if relayed := {"gemini": _gemini, CURSOR: _cursor}.get(client):
        return relayed(python)
    return {"claude-code": _claude_code, "codex": _codex}[client](server_name)


def plugin(client: str) -> str:
    """Return the text of a client's plugin, which is whole in itself."""
    parts = (Path(__file__).with_name(name) for name in ("relay.js", f"{client}.js"))
    return "\n".join(part.read_text(encoding="utf-8") for part in parts)


def is_ours(hook: dict[str, Any]) -> bool:
    """Say whether one handler in a client's settings was made by `entries`."""
    sent: Any = hook.get("input")
    calls_tool = hook.get("tool") == TOOL and isinstance(sent, dict) and "casgate" in sent
    relays = _CURSORS_RELAY.search(str(hook.get("command"))) is not None
    return calls_tool or relays or hook.get("name") == RELAY_NAME


def _claude_code(server: str) -> Entries:
    def group(matcher: str | None, *fields: str) -> list[dict[str, Any]]:
        return _tool_hook("claude-code", server, matcher, ("agent_id", *fields))

    writers = "Write|Edit|MultiEdit|NotebookEdit|Bash|PowerShell|Monitor"
    call = ("tool_name", "tool_input", "tool_use_id")
    return {
        "PreToolUse": group(f"^({writers}|mcp__{re.escape(server)}__.*)$", *call),
        "PermissionRequest": group(f"^({writers})$", "tool_name", "tool_input"),
        "PostToolUse": group(f"^(Read|{writers})$", *call, "tool_response", "duration_ms"),
        "PostToolUseFailure": group(f"^({writers})$", *call, "error", "duration_ms"),
        "PostToolBatch": group(None, "tool_calls"),
        "UserPromptSubmit": group(None, "prompt"),
        "Stop": group(None),
    }


def _codex(server: str) -> Entries:
    # A field that an event lacks would fail the hook, so each event names only its own.
    def group(matcher: str | None, *fields: str) -> list[dict[str, Any]]:
        return _tool_hook("codex", server, matcher, fields)

    call = ("tool_name", "tool_input", "tool_use_id")
    return {
        "PreToolUse": group(f"^(apply_patch|Bash|mcp__{re.escape(server)}__.*)$", *call),
        "PermissionRequest": group("^(apply_patch|Bash)$", "tool_name", "tool_input"),
        "PostToolUse": group(None, *call, "tool_response"),
        "UserPromptSubmit": group(None, "prompt"),
        "Stop": group(None),
        "Interrupt": group(None),
    }


def _tool_hook(
    client: str, server: str, matcher: str | None, fields: tuple[str, ...]
) -> list[dict[str, Any]]:
    names = ("hook_event_name", "session_id", "cwd", *fields)
    sent = {"casgate": client} | {name: "${" + name + "}" for name in names}
    hook = {"type": "mcp_tool", "server": server, "tool": TOOL, "input": sent}
    return [_group(matcher, hook | {"timeout": _TIMEOUT_SECONDS})]


def _relay(python: str, owner: str | None = None) -> str:
    """Return the relay's command line. By default it looks for its own parent's server."""
    words = [python, "-I", "-S", str(Path(__file__).with_name("relay.py")), *filter(None, [owner])]
    # Clients refuse the tool when a hook exits with 2, as it would once casgate is removed.
    if sys.platform == "win32":
        quoted = " ".join("'" + word.replace("'", "''") + "'" for word in words)
        return f"try {{ & {quoted} 2>$null }} catch {{}}; exit 0"
    return f"{shlex.join(words)}{'' if owner else ' $PPID'} 2>/dev/null || true"


def _cursor(python: str) -> Entries:
    hook = {"command": _relay(python, CURSOR), "timeout": _TIMEOUT_SECONDS}
    return {"afterFileEdit": [hook], "postToolUse": [hook]}


def _gemini(python: str) -> Entries:
    hook = {"type": "command", "name": RELAY_NAME, "command": _relay(python)}
    hook |= {"timeout": _TIMEOUT_SECONDS * 1000}
    return {
        "BeforeTool": [
            _group("^(write_file|replace|run_shell_command|invoke_agent|mcp_.*)$", hook)
        ],
        "AfterTool": [_group(None, hook)],
        "BeforeAgent": [_group(None, hook)],
        "AfterAgent": [_group(None, hook)],
        "Notification": [_group(None, hook)],
    }


def _group(matcher: str | None, hook: dict[str, Any]) -> dict[str, Any]:
    return ({"matcher": matcher} if matcher else {}) | {"hooks": [hook]}
