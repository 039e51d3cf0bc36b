"""Says where each client keeps its servers, and in what form.

The files are the user-level ones: an entry holds this machine's absolute paths, and a project's
file is meant to be committed.
"""

import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...store.base.errors import GateError
from .config_file import Syntax


@dataclass(frozen=True)
class Client:
    title: str
    locate: Callable[[], Path]
    next_step: str
    section: str = "mcpServers"
    syntax: Syntax = "json"
    transport: str | None = "stdio"
    """An entry has this as its `type`."""
    joins_command: bool = False
    """An entry's `command` is a list that holds the arguments too."""
    hooks_beside: Callable[[Path], Path] | None = None
    """This finds the file for the hooks from the file for the servers. A `.js` is a plugin."""
    starts_in_project: bool = False
    """The client starts its servers in the folder that it was started in."""
    settings: Mapping[str, Any] = field(default_factory=dict[str, Any])
    """An entry gets each of these fields, unless the user has set it."""
    hook_settings: Mapping[str, Any] = field(default_factory=dict[str, Any])
    """The file for the hooks needs these fields too."""
    hook_step: str = ""
    """The user must still do or know this about the hooks."""


def _folder_from(variable: str, default: Path) -> Path:
    return Path(os.environ.get(variable) or default)


def _application_data() -> Path:
    home = Path.home()
    by_platform = {
        "darwin": home / "Library" / "Application Support",
        "win32": _folder_from("APPDATA", home / "AppData" / "Roaming"),
    }
    return by_platform.get(sys.platform, _folder_from("XDG_CONFIG_HOME", home / ".config"))


def _claude_desktop() -> Path:
    name = Path("Claude", "claude_desktop_config.json")
    usual = _application_data() / name
    if sys.platform != "win32":
        return usual
    # Windows gives an MSIX app a private copy of %APPDATA%. A file there hides the usual one.
    packages = _folder_from("LOCALAPPDATA", Path.home() / "AppData" / "Local") / "Packages"
    private = sorted(folder / name for folder in packages.glob("Claude_*/LocalCache/Roaming"))
    candidates = [path for path in [*private, usual] if path.exists()] or private or [usual]
    if len([path for path in candidates if path != usual]) > 1:
        raise GateError(
            "invalid_arguments",
            "Claude Desktop is installed more than once. Pass --config with one of: "
            + ", ".join(map(str, candidates)),
        )
    return candidates[0]


def _claude_code() -> Path:
    return _folder_from("CLAUDE_CONFIG_DIR", Path.home()) / ".claude.json"


def _claude_code_hooks(config: Path) -> Path:
    if config == _claude_code():
        return _folder_from("CLAUDE_CONFIG_DIR", Path.home() / ".claude") / "settings.json"
    # A project's settings.json is meant to be committed, and not everyone there has the server.
    return config.parent / ".claude" / "settings.local.json"


def _opencode() -> Path:
    folder = _folder_from("XDG_CONFIG_HOME", Path.home() / ".config") / "opencode"
    files = [folder / "opencode.json", folder / "opencode.jsonc"]
    return next(filter(Path.exists, files), files[0])


def _opencode_plugin(config: Path) -> Path:
    is_own = config.parent == _opencode().parent or config.parent.name == ".opencode"
    return (config.parent if is_own else config.parent / ".opencode") / "plugins" / "casgate.js"


CLIENTS = {
    "claude-desktop": Client(
        "Claude Desktop",
        _claude_desktop,
        "Quit Claude Desktop and open it again.",
        transport=None,
    ),
    "claude-code": Client(
        "Claude Code",
        _claude_code,
        "Start Claude Code again; /mcp lists its servers.",
        hooks_beside=_claude_code_hooks,
        starts_in_project=True,
    ),
    "cursor": Client(
        "Cursor",
        lambda: Path.home() / ".cursor" / "mcp.json",
        "Start Cursor again; its settings list the MCP servers.",
        hooks_beside=lambda config: config.with_name("hooks.json"),
        hook_settings={"version": 1},
        hook_step="Cursor's hooks are untried. They record its edits and pass on notices, but "
        "refuse nothing. --no-hooks leaves them out.",
    ),
    "vscode": Client(
        "VS Code",
        lambda: _application_data() / "Code" / "User" / "mcp.json",
        'In VS Code, run "MCP: List Servers" and start it.',
        section="servers",
    ),
    "codex": Client(
        "Codex",
        lambda: _folder_from("CODEX_HOME", Path.home() / ".codex") / "config.toml",
        "Start Codex again; /mcp lists its servers. It now waits for casgate as it starts, so run "
        "`casgate uninstall codex` before you remove casgate. It asks before each change by "
        "casgate's own tools, and `codex exec` cancels those unless you approve them in its "
        "settings.",
        section="mcp_servers",
        syntax="toml",
        transport=None,
        hooks_beside=lambda config: config.with_name("hooks.json"),
        starts_in_project=True,
        # Codex takes its first step without a server that is optional and needs over a second.
        settings={"required": True, "startup_timeout_sec": 30},
        hook_step="In Codex, open /hooks, then review and trust casgate's. Until then it skips "
        "them, and `codex exec` does so without a word.",
    ),
    "gemini": Client(
        "Gemini CLI",
        lambda: _folder_from("GEMINI_CLI_HOME", Path.home()) / ".gemini" / "settings.json",
        "Start Gemini CLI again; /mcp lists its servers. It starts them only in trusted folders.",
        transport=None,
        hooks_beside=lambda config: config,
        starts_in_project=True,
    ),
    "opencode": Client(
        "OpenCode",
        _opencode,
        "Start OpenCode again; `opencode mcp list` lists its servers.",
        section="mcp",
        transport="local",
        joins_command=True,
        hooks_beside=_opencode_plugin,
        starts_in_project=True,
    ),
    "pi": Client(
        "pi",
        lambda: _folder_from("PI_CODING_AGENT_DIR", Path.home() / ".pi" / "agent") / "mcp.json",
        "Start pi again; /mcp lists its servers.",
        transport=None,
        hooks_beside=lambda config: config.parent / "extensions" / "casgate.js",
        starts_in_project=True,
        # With any other exposure, pi takes its first steps before the server has started.
        settings={"exposure": "direct"},
    ),
}
