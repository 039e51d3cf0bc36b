"""Finds the settings that turn casgate's hooks off, or the server which answers them.

A client reads its files in a fixed order, and the last one that has a setting decides.
"""

import os
import re
import sys
from collections.abc import Callable, Iterator
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, NamedTuple, cast

from ...store.base.errors import GateError
from ..hooks.settings import RELAY_NAME, entries
from .clients import CLIENTS
from .config_file import ConfigFile


class _Switch(NamedTuple):
    keys: tuple[str, ...]
    is_off: Callable[[Any], bool]
    files: list[Path]
    adds_up: bool = False
    """Every file counts, since the client joins their lists."""


_VARIABLES = {
    "claude-code": ("CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE"),
    "opencode": ("OPENCODE_PURE",),
}


def turned_off(client: str, name: str, config: Path) -> Iterator[str]:
    """Name each setting that keeps the hooks of a server from running in the current folder."""
    for variable in _VARIABLES.get(client, ()):
        if _is_set(os.environ.get(variable)):
            yield f"${variable} turns its hooks off."
    if client not in _SWITCHES:
        return
    for switch in _SWITCHES[client](name, CLIENTS[client].locate(), config):
        values = [(file, _value(file, switch.keys)) for file in dict.fromkeys(switch.files)]
        found = [(file, value) for file, value in values if value is not None]
        for file, value in found if switch.adds_up else found[-1:]:
            if switch.is_off(value):
                yield f"{'.'.join(switch.keys)} in {file} turns its hooks off."


def _claude_code(name: str, user: Path, config: Path) -> Iterator[_Switch]:
    beside = CLIENTS["claude-code"].hooks_beside or Path
    own = [Path.cwd() / ".claude" / "settings.json", beside(Path.cwd() / ".mcp.json")]
    top = _system_folder("claude-code", "ClaudeCode", "Program Files/ClaudeCode")
    managed = [top / "managed-settings.json", *sorted(top.glob("managed-settings.d/*.json"))]
    files = [beside(user), beside(config), *own, *managed]
    yield _Switch(("disableAllHooks",), _is_set, files)
    yield from (_Switch(("env", each), _is_set, files) for each in _VARIABLES["claude-code"])
    yield _Switch(("allowManagedHooksOnly",), _is_set, managed)
    yield _Switch(("strictPluginOnlyCustomization",), _covers_hooks, managed)
    yield _Switch(("disabledMcpjsonServers",), _lists(name), files * (config != user), True)
    for folder in _project_folders():
        yield _Switch(("projects", folder.as_posix(), "disabledMcpServers"), _lists(name), [user])


def _codex(name: str, user: Path, config: Path) -> Iterator[_Switch]:
    top = _system_folder("codex", "/etc/codex", "ProgramData/OpenAI/Codex")
    own = [folder / ".codex" / "config.toml" for folder in _project_folders()]
    required = top / "requirements.toml"
    files = [top / "config.toml", user, config, *own, top / "managed_config.toml", required]
    yield from (_Switch(("features", each), _is_false, files) for each in ("hooks", "codex_hooks"))
    yield _Switch(("allow_managed_hooks_only",), _is_set, [required])
    yield _Switch(("mcp_servers", name, "enabled"), _is_false, [config, *own])
    # Its menu turns single hooks off, each under a key that says where the hook stands.
    file = config.with_name("hooks.json")
    for event, groups in entries("codex", name).items():
        label = re.sub(r"\B(?=[A-Z])", "_", event).lower()
        for index, group in enumerate(_value(file, ("hooks", event)) or ()):
            if group in groups:
                key = f"{file}:{label}:{index}:0"
                yield _Switch(("hooks", "state", key, "enabled"), _is_false, [user])


def _gemini(name: str, user: Path, config: Path) -> Iterator[_Switch]:
    usual = _system_folder("gemini-cli", "GeminiCli", "ProgramData/gemini-cli") / "settings.json"
    system = Path(os.environ.get("GEMINI_CLI_SYSTEM_SETTINGS_PATH") or usual)
    defaults = system.with_name("system-defaults.json")
    files = [defaults, user, config, Path.cwd() / ".gemini" / "settings.json", system]
    yield _Switch(("hooksConfig", "enabled"), _is_false, files)
    yield _Switch(("hooksConfig", "disabled"), _lists(RELAY_NAME), files, True)
    yield _Switch(("mcp", "excluded"), _lists(name), files, True)
    yield _Switch(("mcp", "allowed"), _lists_only_others(name), files)
    yield _Switch((name, "enabled"), _is_false, [user.with_name("mcp-server-enablement.json")])


def _opencode(name: str, user: Path, config: Path) -> Iterator[_Switch]:
    projects = _project_folders()
    folders = [user.parent, *projects, *(each / ".opencode" for each in projects)]
    files = [folder / f"opencode.{kind}" for folder in folders for kind in ("json", "jsonc")]
    yield _Switch(("mcp", name, "enabled"), _is_false, files)


def _pi(name: str, user: Path, config: Path) -> Iterator[_Switch]:
    def leaves_out(rules: Any) -> bool:
        names = ("builtin:mcp", "casgate.js", "extensions/casgate.js")
        return any(
            rule.endswith("/casgate.js") or any(fnmatch(each, rule[1:]) for each in names)
            for rule in _texts(rules)
            if rule.startswith(("-", "!"))
        )

    folders = [user.parent, Path.cwd() / ".pi"]
    files = [folder / "settings.json" for folder in folders]
    yield _Switch(("extensions",), leaves_out, files, True)
    yield _Switch(("mcpServers", name, "enabled"), _is_false, [config, folders[1] / "mcp.json"])


_SWITCHES = {
    "claude-code": _claude_code,
    "codex": _codex,
    "gemini": _gemini,
    "opencode": _opencode,
    "pi": _pi,
}


def _value(file: Path, keys: tuple[str, ...]) -> Any:
    try:
        value: Any = ConfigFile(file, "toml" if file.suffix == ".toml" else "json").table()
    except GateError:
        return None  # The client takes no setting from a file that it cannot read.
    for key in keys:
        value = cast(dict[str, Any], value).get(key) if isinstance(value, dict) else None
    return value


def _project_folders() -> list[Path]:
    """List the folders from the top of the repository down to the current one."""
    upwards = [Path.cwd(), *Path.cwd().parents]
    top = next((index for index, each in enumerate(upwards) if (each / ".git").exists()), 0)
    return upwards[top::-1]


def _system_folder(on_linux: str, on_macos: str, on_windows: str) -> Path:
    by_platform = {
        "darwin": Path("/Library/Application Support", on_macos),
        "win32": Path("C:/", on_windows),
    }
    return by_platform.get(sys.platform, Path("/etc", on_linux))


def _is_set(value: Any) -> bool:
    return str(value).lower() in ("1", "true", "yes", "on")


def _is_false(value: Any) -> bool:
    return value is False


def _lists(*names: str) -> Callable[[Any], bool]:
    return lambda value: any(each in names for each in _texts(value))


def _lists_only_others(name: str) -> Callable[[Any], bool]:
    return lambda value: bool(value) and name not in _texts(value)


def _covers_hooks(value: Any) -> bool:
    return value is True or _lists("hooks", "mcp")(value)


def _texts(value: Any) -> list[str]:
    return list(map(str, cast(list[Any], value))) if isinstance(value, list) else []
