"""Finds, adds and removes casgate's entry and its hooks in one client's files."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, cast

from ..hooks import settings
from .clients import CLIENTS
from .config_file import ConfigFile, PluginFile
from .json_config import Key


def absolute(path: str | Path) -> Path:
    """Links are not resolved, so that an entry follows a link that is later pointed elsewhere."""
    return Path(os.path.abspath(os.path.expanduser(path)))


class Installation:
    """Nothing is written before `save`, so a file that cannot be edited stops the other's edit."""

    def __init__(self, client: str, config: str | None = None, *, blank: bool = False) -> None:
        self._name = client
        self._client = CLIENTS[client]
        self._blank = blank
        self.config = absolute(config or self._client.locate())
        beside = self._client.hooks_beside
        self.hooks_config = beside and absolute(beside(self.config))
        self._servers = ConfigFile(self.config, self._client.syntax, blank=blank)
        self._files = {self.config: self._servers}
        self._plugin = None
        if self.hooks_config and self.hooks_config.suffix == ".js":
            self._plugin = PluginFile(self.hooks_config, blank=blank)
            self._files[self.hooks_config] = self._plugin

    def files(self) -> list[ConfigFile]:
        return list(self._files.values())

    def entry(self, name: str) -> dict[str, Any] | None:
        if name not in self._servers.table(self._client.section):
            return None
        return dict(self._servers.table(self._client.section, name))

    def own_entries(self) -> dict[str, dict[str, Any]]:
        """Return the entries that start `casgate serve`, under whatever names."""
        entries = self._servers.table(self._client.section).items()
        return {name: dict(entry) for name, entry in entries if _starts_casgate(entry)}

    def add(self, name: str, entry: Mapping[str, Any]) -> None:
        """Add or update the entry. Fields that the user added to it, such as `env`, stay."""
        if {"url", "httpUrl"} & set(self.entry(name) or ()):
            cause = f"{name} already names a remote server. Choose another with --name"
            raise self._servers.fault(cause)
        self._servers.put((self._client.section, name), entry)

    def remove(self, name: str) -> None:
        self._servers.remove((self._client.section, name))

    def hooks_state(self, name: str) -> Literal["installed", "outdated", "none"]:
        """Say whether the hooks are those that this release would write."""
        if self._plugin:
            if not _is_own_plugin(self._plugin.text):
                return "none"
            is_new = self._plugin.text.splitlines() == settings.plugin(self._name).splitlines()
            return "installed" if is_new else "outdated"
        found = self._own_groups(name)
        if not found:
            return "none"
        return "installed" if found == settings.entries(self._name, name) else "outdated"

    def set_hooks(self, name: str, *, wanted: bool) -> Mapping[str, Any]:
        """Put a server's hooks after the user's own, or take them out. Return the new ones."""
        # Plugins and command hooks name no server, so they stay while another entry may need them.
        shared = not wanted and bool(self.own_entries().keys() - {name})
        if self._plugin:
            return {} if shared else self._set_plugin(self._plugin, wanted=wanted)
        if (file := self._hooks_file()) is None:
            return {}
        new = settings.entries(self._name, name) if wanted else {}
        old = self._own_groups(name)
        for path, hook in reversed(list(self._own_hooks(name))):
            if old[path[1]] != new.get(str(path[1])) and not (shared and "server" not in hook):
                group = file.table("hooks")[str(path[1])][path[2]]
                file.remove(path if len(group.get("hooks", ())) > 1 else path[:3])
        if new:
            needed = self._client.hook_settings.items()
            file.put((), {key: value for key, value in needed if key not in file.table()})
        for event, groups in new.items():
            for group in groups if old.get(event) != groups else ():
                file.append(("hooks", event), group)
        return new

    def save(self, *, drop_empty_hooks: bool = False) -> dict[Path, str | None]:
        """Write the files that have changed, and return each with its backup."""
        changed = [file for file in self.files() if file.changed]
        for file in changed:
            file.check_writable()
        backups = {
            file.path: file.save(drop_empty=drop_empty_hooks and file is not self._servers)
            for file in changed
        }
        return {path: backup and str(backup) for path, backup in backups.items()}

    def _set_plugin(self, file: PluginFile, *, wanted: bool) -> Mapping[str, Any]:
        if not file.text or _is_own_plugin(file.text):
            file.text = settings.plugin(self._name) if wanted else ""
        elif wanted:
            raise file.fault("it is not casgate's plugin. Give it another name")
        return {"plugin": str(file.path)} if wanted else {}

    def _hooks_file(self) -> ConfigFile | None:
        if (path := self.hooks_config) and path not in self._files:
            self._files[path] = ConfigFile(path, "json", blank=self._blank)
        return self._files[path] if path else None

    def _own_hooks(self, name: str) -> Iterator[tuple[tuple[Key, ...], dict[str, Any]]]:
        file = self._hooks_file()
        for event, groups in file.table("hooks").items() if file else ():
            for index, group in _tables_in(groups):
                # Cursor lists its hooks without groups.
                for place, hook in _tables_in(group.get("hooks", [group])):
                    if settings.is_ours(hook) and hook.get("server", name) == name:
                        yield ("hooks", event, index, "hooks", place), hook

    def _own_groups(self, name: str) -> dict[Key, list[dict[str, Any]]]:
        """Return the server's hooks by event, each in its group but without that one's others."""
        found: dict[Key, list[dict[str, Any]]] = {}
        if file := self._hooks_file():
            for (_, event, index, *_), hook in self._own_hooks(name):
                group = file.table("hooks")[str(event)][index]
                found.setdefault(event, []).append(
                    group if group is hook else group | {"hooks": [hook]}
                )
        return found


def _tables_in(items: Any) -> list[tuple[int, dict[str, Any]]]:
    listed = cast(list[Any], items) if isinstance(items, list) else []
    return [(index, item) for index, item in enumerate(listed) if isinstance(item, dict)]


def _is_own_plugin(text: str) -> bool:
    return "`casgate install`" in text.partition("\n")[0]


def command_of(entry: Any) -> list[str]:
    """Return an entry's program and its arguments, in whichever form the client has them."""
    match entry:
        case {"command": [*words]}:
            return list(map(str, words))
        case {"command": program, "args": [*words]}:
            return list(map(str, [program, *words]))
        case _:
            return []


def _starts_casgate(entry: Any) -> bool:
    if "serve" not in (words := command_of(entry)):
        return False
    names = (word.replace("\\", "/").rpartition("/")[2] for word in words)
    return any(name.lower().startswith("casgate") for name in list(names)[: words.index("serve")])
