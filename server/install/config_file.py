"""Puts a server's entry in a client's file: checked, backed up, and replaced in one step."""

import contextlib
import itertools
import os
import shutil
import stat
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from ...store.base.errors import GateError
from . import json_config, toml_config
from .clients import Client

_EDITORS = {"json": json_config, "toml": toml_config}
_MARK = "\ufeff"


@dataclass(frozen=True)
class Outcome:
    changed: bool
    previous: Mapping[str, Any] | None = None
    backup: Path | None = None


def snippet(client: Client, name: str, entry: Mapping[str, Any]) -> str:
    """Return a whole configuration that holds only this entry."""
    return _EDITORS[client.syntax].put("", (client.section, name), entry, "\n")


def install(config: Path, client: Client, name: str, entry: Mapping[str, Any]) -> Outcome:
    """Add or update the entry. Fields that the user added to it, such as `env`, stay."""
    try:
        before = _read(config)
        text = (before or b"").decode()
        edited, previous = _edit(text.removeprefix(_MARK), client, name, entry)
        if text.startswith(_MARK):
            edited = _MARK + edited
        if edited == text:
            return Outcome(changed=False, previous=previous)
        return Outcome(True, previous, _replace(config, before, edited.encode()))
    except UnicodeDecodeError as error:
        cause = f"it is not UTF-8 (byte {error.start}). Save it as UTF-8"
    except RecursionError:
        cause = "it is nested too deeply"
    except ValueError as error:
        cause = str(error)
    except OSError as error:
        cause = error.strerror or str(error)
    raise GateError(
        "io_error", f"{config} was not changed: {cause}. --print shows the entry, to add by hand."
    )


def _read(path: Path) -> bytes | None:
    if not path.exists():
        return None
    if not path.is_file():
        raise ValueError("it is not a regular file")
    return path.read_bytes()


def _edit(
    text: str, client: Client, name: str, entry: Mapping[str, Any]
) -> tuple[str, dict[str, Any] | None]:
    """Return the new text, and the entry that was there before."""
    editor = _EDITORS[client.syntax]
    try:
        loaded = editor.load(text)
    except ValueError as error:
        raise ValueError(f"it is not valid {client.syntax.upper()}: {error}") from error
    settings = _table(loaded, "its top level")
    servers = _table(settings.setdefault(client.section, {}), client.section)
    previous = _table(servers[name], f"{client.section}.{name}") if name in servers else None
    if previous and "url" in previous:
        raise ValueError(f"{name} already names a remote server. Choose another with --name")
    servers[name] = {**(previous or {}), **entry}
    newline = "\r\n" if text.partition("\n")[0].endswith("\r") else "\n"
    edited = editor.put(text, (client.section, name), entry, newline)
    if editor.load(edited) != settings:
        raise ValueError("the edit would have changed other settings")
    return edited, previous


def _table(value: Any, where: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError(f"{where} must hold keys and values")
    return cast(dict[str, Any], value)


def _replace(config: Path, before: bytes | None, after: bytes) -> Path | None:
    """Replace the file, or the one that a link points to, and return its backup."""
    target = Path(os.path.realpath(config))
    if before is not None and not target.stat().st_mode & stat.S_IWUSR:
        raise ValueError("it is read-only")
    target.parent.mkdir(parents=True, exist_ok=True)
    backup = None if before is None else _free_backup_name(config)
    if backup and before is not None:
        _write(backup, before, like=target, expected=None)
    _write(target, after, like=target, expected=before)
    return backup


def _free_backup_name(config: Path) -> Path:
    names = (Path(f"{config}.casgate-{number}.bak") for number in itertools.count(1))
    return next(name for name in names if not os.path.lexists(name))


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
