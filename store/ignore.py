"""Tells what `.gitignore` files hide, for a walk that goes down from folder to folder."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple, Protocol

from .base.caches import Caches
from .base.chunks import chunks
from .base.errors import GateError
from .base.globs import Patterns
from .base.paths import join, upwards
from .text.encoding import form_of

GIT = ".git"
GITIGNORE = ".gitignore"
_MOST_BYTES = 1024 * 1024
_PATTERNS_PER_SET = 1000
# Coding agents keep their transcripts, logins and caches in these folders of a home.
_CLIENTS_OWN = (
    *("/.claude/", "/.codex/", "/.gemini/", "/.cursor/", "/.copilot/", "/.pi/"),
    *("/.local/share/opencode/", "/.cache/claude-cli-nodejs/"),
)


class Files(Protocol):
    """The part of a backend through which ignore files are read."""

    def details(self, paths: Sequence[str]) -> list[tuple[int, float] | None]: ...

    def peek(self, paths: Iterable[str]) -> Iterator[tuple[str, bytes | str]]: ...


class IgnoreRules(NamedTuple):
    """Holds the patterns that are in force in one folder."""

    caches: Caches
    layers: tuple[tuple[int, Patterns], ...] = ()
    """Each set of patterns matches a path from its offset on. The strongest comes first."""

    def hide(self, path: str) -> bool:
        """A folder's path ends in `/`. The clients' own folders count as ignored everywhere."""
        if path.endswith(_CLIENTS_OWN):
            home = os.path.realpath(os.path.expanduser("~")).replace(os.sep, "/")
            if path.removeprefix(home.rstrip("/")) in _CLIENTS_OWN:
                return True
        for start, patterns in self.layers:
            if (verdict := patterns.verdict(path[start:])) is not None:
                return verdict
        return False

    def inside(self, files: Files, folder: str, has: Callable[[str], bool]) -> "IgnoreRules":
        """Return the rules one level down. `has` tells whether that folder holds a name."""
        # Another repository starts afresh.
        rules = IgnoreRules(self.caches) if has(GIT) and _is_repository(files, folder) else self
        for _, data in files.peek([join(folder, GITIGNORE)]) if has(GITIGNORE) else ():
            if isinstance(data, bytes):
                any_case = files.details([join(folder, GITIGNORE.upper())]) != [None]
                rules = rules.adding(folder, data, any_case)
        return rules

    def adding(self, folder: str, data: bytes, any_case: bool) -> "IgnoreRules":
        """Put the patterns of an ignore file, which are relative to a folder, over these.

        Where a disk ignores case, git sets itself up to match `any_case` too.
        """
        if len(data) > _MOST_BYTES:
            return self
        start = len(join(folder, ""))
        added = self.caches.ignore_files.get_or_make(
            (data, any_case), lambda: _parse(data, any_case)
        )
        return self._replace(layers=(*((start, each) for each in added), *self.layers))

    def above(self, files: Files, folder: str, served: Callable[[str], bool]) -> "IgnoreRules":
        """Add the rules of the folders above: its repository's, or else those that are served.

        A folder that they hide was asked for by name, so they have no say in it.
        """
        way = upwards(folder)[::-1]
        marks = [join(each, name) for each in way[:-1] for name in (GIT, GITIGNORE)]
        there = {path for path, found in zip(marks, files.details(marks), strict=True) if found}
        rules, counts = self, False
        for above, below in pairwise(way):
            is_top = join(above, GIT) in there and _is_repository(files, above)
            if counts := counts or is_top or served(above):
                rules = rules.inside(files, above, lambda name, at=above: join(at, name) in there)
                if rules.hide(below + "/"):
                    rules = self
        return rules


def _is_repository(files: Files, folder: str) -> bool:
    """Some sandboxes leave an empty `.git` folder behind, which git does not count either."""
    marks = join(folder, GIT), join(folder, f"{GIT}/HEAD")
    return any(isinstance(data, bytes) for _, data in files.peek(marks))


def _parse(data: bytes, any_case: bool) -> tuple[Patterns, ...]:
    form = form_of(data[:3], None)
    lines = re.split("\r?\n", data[len(form.mark) :].decode(form.codec, "replace"))
    sets: list[Patterns] = []
    for chunk in chunks(lines, _PATTERNS_PER_SET):
        with suppress(GateError):
            sets.insert(0, Patterns(chunk, any_case=any_case))
    return tuple(filter(None, sets))
