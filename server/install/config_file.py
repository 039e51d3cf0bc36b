"""Edits one of a client's files: checked, backed up, and replaced in one step."""

import contextlib
import itertools
import os
import shutil
import stat
import sys
import tempfile
from collections.abc import Generator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, cast

from ...store.base.errors import GateError
from . import json_config, toml_config
from .json_config import Key

Syntax = Literal["json", "toml"]

_EDITORS = {"json": json_config, "toml": toml_config}
_MARK = "\ufeff"


class ConfigFile:
    """Each edit is made to the text and to the parsed settings, and the two have to agree."""

    def __init__(self, path: Path, syntax: Syntax, *, blank: bool = False) -> None:
        """With `blank` it starts from an empty text instead of the file, to show an example."""
        self.path = path
        self._editor = _EDITORS[syntax]
        with self._explained():
            self._before = None if blank else _read(path)
            text = (self._before or b"").decode()
            self._mark = _MARK * text.startswith(_MARK)
            self.text = self._original = text.removeprefix(_MARK)
            try:
                self._settings = self._editor.load(self.text)
            except ValueError as error:
                raise ValueError(f"it is not valid {syntax.upper()}: {error}") from error
        self._newline = "\r\n" if text.partition("\n")[0].endswith("\r") else "\n"

    @property
    def changed(self) -> bool:
        return self.text != self._original

    def table(self, *path: str) -> dict[str, Any]:
        """Return the keys and values at a path, or none where it is missing."""
        found = self._settings
        for depth in range(len(path) + 1):
            if not isinstance(found, dict):
                where = ".".join(path[:depth]) or "its top level"
                raise self.fault(f"{where} must hold keys and values")
            found = cast(dict[str, Any], found)
            if depth < len(path):
                found = found.get(path[depth], {})
        return found

    def put(self, path: Sequence[str], fields: Mapping[str, Any]) -> None:
        """Set fields in the table at a path. Its other fields stay."""
        self._made(path).update(fields)
        with self._explained():
            self._take(self._editor.put(self.text, path, fields, self._newline))

    def append(self, path: Sequence[str], item: Any) -> None:
        """Add an item to the list at a path, in a JSON file."""
        items = self._made(path[:-1]).setdefault(path[-1], [])
        if not isinstance(items, list):
            raise self.fault(f"{'.'.join(path)} must be a list")
        cast(list[Any], items).append(item)
        with self._explained():
            self._take(json_config.append(self.text, path, item, self._newline))

    def remove(self, path: Sequence[Key]) -> None:
        """Take out what is at a path, and then the tables and lists that this leaves empty."""
        holders = [self._settings]
        for key in path[:-1]:
            holders.append(holders[-1][key])
        depth = len(path)
        with self._explained():
            text = self._editor.remove(self.text, path)
            del holders[-1][path[-1]]
            while (depth := depth - 1) and not holders[depth]:
                del holders[depth - 1][path[depth - 1]]
                # A TOML table that has no header of its own has gone with its last member.
                if self._editor.load(text) != self._settings:
                    text = self._editor.remove(text, path[:depth])
            self._take(text)

    def check_writable(self) -> None:
        if self.changed and self._before and not self.path.stat().st_mode & stat.S_IWUSR:
            raise self.fault("it is read-only")

    def save(self, *, drop_empty: bool = False) -> Path | None:
        """Write the file if it has changed, and return the backup of what it held.

        With `drop_empty`, a file in which nothing is left is removed, unless it is a link.
        """
        if not self.changed:
            return None
        self.check_writable()
        with self._explained():
            backup = _replace(self.path, self._before, (self._mark + self.text).encode())
            if drop_empty and self.text.strip() == "{}" and not self.path.is_symlink():
                self.path.unlink()
            return backup

    def fault(self, cause: str) -> GateError:
        advice = "`casgate install --print` shows the entry, to add by hand."
        return GateError("io_error", f"{self.path} was left as it is: {cause}. {advice}")

    def _made(self, path: Sequence[str]) -> dict[str, Any]:
        self.table(*path)
        found = self._settings
        for key in path:
            found = found.setdefault(key, {})
        return found

    def _take(self, text: str) -> None:
        if self._editor.load(text) != self._settings:
            raise ValueError("the edit would have changed other settings")
        self.text = text

    @contextlib.contextmanager
    def _explained(self) -> Generator[None]:
        try:
            yield
        except UnicodeDecodeError as error:
            raise self.fault(f"it is not UTF-8 (byte {error.start}). Save it as UTF-8") from None
        except RecursionError:
            raise self.fault("it is nested too deeply") from None
        except ValueError as error:
            raise self.fault(str(error)) from None
        except OSError as error:
            raise self.fault(error.strerror or str(error)) from None


class PluginFile(ConfigFile):
    """Holds a plugin, which is all casgate's own. An empty text stands for no file."""

    def __init__(self, path: Path, *, blank: bool = False) -> None:
        self.path, self._mark = path, ""
        with self._explained():
            self._before = None if blank else _read(path)
        self.text = self._original = (self._before or b"").decode("utf-8-sig", "replace")

    def save(self, *, drop_empty: bool = False) -> Path | None:
        backup = super().save()
        if self.changed and not self.text:
            with self._explained():
                self.path.unlink()
        return backup


def _read(path: Path) -> bytes | None:
    if not path.exists():
        return None
    if not path.is_file():
        raise ValueError("it is not a regular file")
    return path.read_bytes()


def _replace(config: Path, before: bytes | None, after: bytes) -> Path | None:
    """Replace the file, or the one that a link points to, and return its backup."""
    target = Path(os.path.realpath(config))
    target.parent.mkdir(parents=True, exist_ok=True)
    backup = None
    if before is not None:
        names = (Path(f"{config}.casgate-{number}.bak") for number in itertools.count(1))
        backup = next(name for name in names if not os.path.lexists(name))
        _write(backup, before, like=target, expected=None)
    _write(target, after, like=target, expected=before)
    return backup


def _write(path: Path, data: bytes, like: Path, expected: bytes | None) -> None:
    # These files hold other servers' keys, so a copy is never more readable than the original.
    descriptor, staged = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with open(descriptor, "wb") as file:
            if like.exists():
                if sys.platform != "win32":
                    with contextlib.suppress(PermissionError):
                        os.chown(staged, like.stat().st_uid, like.stat().st_gid)
                shutil.copystat(like, staged)
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        # A running client saves its own state to the same file.
        if _read(path) != expected:
            raise ValueError("another program wrote to it meanwhile. Run this again")
        os.replace(staged, path)
    finally:
        Path(staged).unlink(missing_ok=True)
