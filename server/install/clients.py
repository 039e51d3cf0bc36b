"""Says where each client keeps its servers, and in what form.

The files are the user-level ones: an entry holds this machine's absolute paths, and a project's
file is meant to be committed.
"""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ...store.base.errors import GateError


@dataclass(frozen=True)
class Client:
    title: str
    locate: Callable[[], Path]
    next_step: str
    section: str = "mcpServers"
    syntax: Literal["json", "toml"] = "json"
    names_transport: bool = True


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


CLIENTS = {
    "claude-desktop": Client(
        "Claude Desktop",
        _claude_desktop,
        "Quit Claude Desktop and open it again.",
        names_transport=False,
    ),
    "claude-code": Client(
        "Claude Code",
        lambda: _folder_from("CLAUDE_CONFIG_DIR", Path.home()) / ".claude.json",
        "Start Claude Code again; /mcp lists its servers.",
    ),
    "cursor": Client(
        "Cursor",
        lambda: Path.home() / ".cursor" / "mcp.json",
        "Start Cursor again; its settings list the MCP servers.",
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
        "Start Codex again; /mcp lists its servers.",
        section="mcp_servers",
        syntax="toml",
        names_transport=False,
    ),
}
