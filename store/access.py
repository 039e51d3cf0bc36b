"""Turns the names that a caller sends into real paths and back, and checks its reach."""

import os
import posixpath
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self
from unicodedata import normalize

from .backend import Backend, WorkingCopy
from .base import windows_names
from .base.errors import GateError
from .base.limits import MAX_PATH_CHARS
from .base.paths import fold, is_secret, is_temporary, join, keep_secret, overlap, parent, within
from .base.protected_files import has_protected_name
from .base.retry import retrying
from .db.tables import leases

_DRIVE = re.compile("[A-Za-z]:/")
_FILE_URI = re.compile("file:/", re.IGNORECASE)
_UNUSABLE = re.compile("[\0\ud800-\udfff]")
_MOST_STALLS = 3
_Matcher = Callable[[str, str], bool]


@dataclass(frozen=True, slots=True)
class Access:
    backend: Backend
    roots: tuple[str, ...]
    read_only: bool = False
    excluded: _Matcher | None = None
    """This says whether `--exclude` hides a path, given the root and the name from there."""
    prefixes: tuple[str, ...] | None = None
    """Where given, only these files and folders are in reach."""
    unprotected: _Matcher | None = None
    """This says in the same way whether `--writable` allows changing a protected file."""
    private: tuple[str, ...] = ()
    """The store's own paths start with one of these, once they are folded."""
    top: str | None = None
    """Paths in this folder, above the first root, are shown from that root too, with `..`."""

    @classmethod
    def of(
        cls,
        backend: Backend,
        roots: Sequence[str],
        read_only: bool,
        excludes: Sequence[str],
        writable: Sequence[str] = (),
    ) -> Self:
        files = backend.working_copy
        excluded = _matcher(files, excludes, "--exclude") if excludes else None
        unprotected = _matcher(files, writable, "--writable") if writable else None
        private = tuple(map(fold, files.private)) if files else ()
        return cls(backend, tuple(roots), read_only, excluded, None, unprotected, private)

    def without_protection(self) -> Self:
        """Return the same reach, in which protected files may be changed too."""
        return replace(self, unprotected=_anything)

    def resolve(self, name: str, *, write: bool = False, above: bool = False) -> str:
        """Return a name's real path. With `above`, a folder on the way to a prefix will do."""
        named = self._absolute(name)
        path = self.backend.real_path(named)
        if not (self.leads_in(path) if above else self.allows(path)) or (
            self.excluded
            and named != path
            and self._matches(self.excluded, posixpath.normpath(named))
        ):
            raise self._out_of_reach(name, path)
        if named != path and is_secret(named) and self.is_link(named):
            keep_secret(path)
        if write:
            self.check_writable(path)
            for each in filter(has_protected_name, (path, posixpath.normpath(named))):
                self._refuse_protected(path, each)
        return path

    def guess(self, name: str) -> str:
        """Return the path that a name most likely has, or the first root if that is not served."""
        with suppress(GateError):
            path = posixpath.normpath(self._absolute(name))
            if any(within(path, root) for root in self.roots):
                return path
        return self.roots[0]

    def resolve_itself(self, name: str) -> str:
        """Resolve a name for a move or a delete, and refuse a link instead of following it."""
        path = self.resolve(name, write=True)
        if self.is_link(self._absolute(name).rstrip("/")):
            raise GateError(
                "not_allowed",
                f"{name} is a symbolic link to {self.show(path)}. casgate does not move, replace "
                "or delete links; name the file itself.",
            )
        return path

    def check_writable(self, path: str) -> None:
        if not self.allows(path):
            raise GateError("not_allowed", "That would change a path that is out of your reach.")
        if self.read_only:
            raise GateError("not_allowed", "Your access is read-only.")
        if "/.git/" in fold(path) + "/":
            raise GateError("not_allowed", f"{self.show(path)} is git's own, and is not writable.")

    def protected_names(self, paths: Sequence[str]) -> dict[str, list[str]]:
        """Give each path the protected names that it has, or that links and git use it under."""
        names = {path: [path] if has_protected_name(path) else [] for path in paths}
        if paths and (files := self.backend.working_copy):
            for path, name in files.protected_uses(paths, self.roots):
                names[path].append(name)
        return names

    def check_unprotected(self, names: Mapping[str, list[str]]) -> None:
        """Refuse the protected ones among `protected_names`."""
        for path, own in names.items():
            for name in own:
                self._refuse_protected(path, name)

    def is_link(self, path: str) -> bool:
        files = self.backend.working_copy
        return files is not None and files.is_link(path)

    def ignores_case(self, folder: str) -> bool:
        files = self.backend.working_copy
        return files is not None and files.ignores_case(folder)

    def refresh(self, folder: str) -> bool:
        """Record the changes from outside in a folder, and say whether it has seen them all."""
        files = self.backend.working_copy
        return files is None or files.refresh(folder, self.serves)

    def refresh_fully(self, folder: str, stop: Callable[[], bool] = lambda: False) -> bool:
        """Refresh until all is seen, or until several rounds have recorded nothing."""
        if not (files := self.backend.working_copy):
            return True
        with self.backend.tables() as sql:
            ended = [each for each in leases.ended_in(sql, folder) if within(each.path, folder)]
        reached, stalls = None, 0
        while not retrying(lambda: self.refresh(folder)):
            with self.backend.tables() as sql:
                stalls += reached == (reached := sql.position())
            if stalls == _MOST_STALLS or stop():
                return False
        # A server that is alive removes its own.
        if left := [each for each in ended if not files.is_alive(each.server or "")]:
            with self.backend.transaction(durable=False) as sql:
                leases.settle(sql, left)
        return True

    def wait_for_scans(self, folder: str) -> None:
        """Finish the scans that any process has yet to do after a command in a folder."""
        with self.backend.tables() as sql:
            ended = [] if self.read_only else leases.ended_in(sql, folder)
        for place in {max(each.path, folder, key=len) for each in ended}:
            self.refresh_fully(place)

    def allows(self, path: str) -> bool:
        return self.serves(path) and (
            self.prefixes is None or any(within(path, prefix) for prefix in self.prefixes)
        )

    def leads_in(self, folder: str) -> bool:
        """Say whether a folder is in reach, or has something in reach below it."""
        return self.serves(folder) and (
            self.prefixes is None or any(overlap(folder, prefix) for prefix in self.prefixes)
        )

    def serves(self, path: str) -> bool:
        """Say whether the server offers a path at all, whoever asks."""
        return (
            any(within(path, root) for root in self.roots)
            and not fold(path + "/").startswith(self.private)
            and not is_temporary(path)
            and not (self.excluded and self._matches(self.excluded, path))
            and (path.isascii() or not _UNUSABLE.search(path))
        )

    def show(self, path: str) -> str:
        """Return the shortest name that leads back to a path."""
        root = self.roots[0]
        if not within(path, root):
            return posixpath.relpath(path, root) if self.top and within(path, self.top) else path
        name = path[len(root) :].lstrip("/") or "."
        return "./" + name if name.startswith("~") else name

    def _absolute(self, name: str) -> str:
        if len(name) > MAX_PATH_CHARS:
            raise GateError("too_large", f"A path has at most {MAX_PATH_CHARS} characters.")
        if not name or _UNUSABLE.search(name):
            raise GateError("invalid_arguments", f"{name!r} is not a path.")
        if _FILE_URI.match(name):
            name = _path_in(name)
        if name.startswith(("~/", "~\\")) or name == "~":
            name = os.path.expanduser(name)
        if sys.platform == "win32":
            name = name.replace("\\", "/")
            self._check_for_windows(name)
            if os.path.splitdrive(name)[0]:
                return name
        elif "\\" in name or _DRIVE.match(name):
            raise GateError(
                "not_allowed",
                f"{name} is a Windows path, and this server is not on Windows. Use a path with / "
                f"under {self.roots[0]}.",
            )
        return name if name.startswith("/") else join(self.roots[0], name)

    def _check_for_windows(self, name: str) -> None:
        """Refuse by the name alone, since merely looking at a network path logs in to its host."""
        if name.startswith("//") and not any(within(fold(name), fold(r)) for r in self.roots):
            raise GateError(
                "not_allowed", f"{name} is a network or device path. Name one in {self.roots[0]}."
            )
        if fault := windows_names.fault_in(name):
            raise GateError("invalid_arguments", f"{name} is no file's name on Windows: {fault}.")

    def _matches(self, globs: _Matcher | None, path: str) -> bool:
        names = {root: path[len(root) :].strip("/") for root in self.roots if within(path, root)}
        return any(name and globs and globs(root, name) for root, name in names.items())

    def _refuse_protected(self, path: str, name: str) -> None:
        """Refuse a path that is used under a protected name, unless `--writable` has either."""
        if self._matches(self.unprotected, path) or self._matches(self.unprotected, name):
            return
        use = "" if name == path else f" (as {self.show(name)})"
        raise GateError(
            "not_allowed",
            f"{self.show(path)} is protected{use}: settings and start-up files can run commands. "
            "Ask the user to change it, or to allow that with `casgate serve --writable GLOB`.",
        )

    def _out_of_reach(self, name: str, path: str) -> GateError:
        if not any(within(path, root) for root in self.roots):
            why = f"is outside the served folders: {', '.join(self.roots)}"
        elif self.prefixes and self.serves(path) and not self.allows(path):
            why = f"is outside your token's paths: {', '.join(map(self.show, self.prefixes))}"
        else:
            why = "is excluded from this server"
        return GateError("not_allowed", f"{name} {why}.")


def _anything(_root: str, _name: str) -> bool:
    return True


def _matcher(files: WorkingCopy | None, patterns: Sequence[str], option: str) -> _Matcher:
    from pathspec import GitIgnoreSpec

    try:
        exact = GitIgnoreSpec.from_lines(normalize("NFC", each) for each in patterns)
        folded = GitIgnoreSpec.from_lines(map(fold, patterns))
    except ValueError as error:
        raise GateError("invalid_arguments", f"{option}: {error}") from error

    def matches(spec: GitIgnoreSpec, name: str) -> bool:
        # The second form lets `build/` hide the folder itself, and not only what is in it.
        return spec.match_file(name) or spec.match_file(name + "/")

    def selects(root: str, name: str) -> bool:
        if files and (files.ignores_case(root) or files.ignores_case(parent(join(root, name)))):
            return matches(folded, fold(name))
        return matches(exact, normalize("NFC", name))

    return selects


def _path_in(uri: str) -> str:
    from urllib.parse import unquote

    host, path = "", uri[len("file:") :]
    if path.startswith("//"):
        host, slash, rest = path[2:].partition("/")
        path = slash + rest
    path = unquote(path, errors="surrogateescape")
    if host.lower() not in ("", "localhost") or not path or _UNUSABLE.search(path):
        raise GateError(
            "invalid_arguments", f"{uri} names no local file. Give a path, or file:/// and a path."
        )
    return path[1:] if _DRIVE.match(path, 1) else path
