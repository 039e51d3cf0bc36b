"""Decides whether the history gets the text of a change from outside, or only its hash.

A text is always kept, unless it is a secret, once an agent has been sent it or is about to replace
it. The rules here are for the times before that: a scan, a wait, or a read that may yet be refused.
"""

import os
from collections.abc import Callable

from ..base.caches import Caches
from ..base.errors import GateError
from ..base.git import Repository, repository_of
from ..base.limits import MAX_UNREAD_BYTES
from ..base.paths import join, parent, upwards
from ..base.records import State
from ..ignore import GIT, GITIGNORE, IgnoreRules
from ..text.encoding import decode
from . import browse, names
from .git_settings import settings_of

_SNIFFED_BYTES = 8000
"""git takes a file for binary if it has a NUL this near its start."""


def is_small_text(state: State) -> bool:
    if state.data is None or state.size > MAX_UNREAD_BYTES:
        return False
    try:
        return "\0" not in decode(state.data, None, "")[0]
    except GateError:
        return False


def continues_history(state: State) -> bool:
    """Tell whether a file whose last text was kept is still worth keeping.

    A large one is if it is text, and was large when an agent last asked for it.
    """
    head = state.head
    if not (head and head.blob and state.digest):
        return False
    return state.size <= MAX_UNREAD_BYTES or (
        head.size > MAX_UNREAD_BYTES and b"\0" not in state.read(0, _SNIFFED_BYTES)
    )


def is_private(path: str) -> bool:
    """Tell whether only a file's owner may read it."""
    try:
        return not os.lstat(path).st_mode & 0o044
    except OSError:
        return True


class GitIgnores:
    """Tells what any of git's ignore sources hides. It reads each once, so it serves one scan."""

    def __init__(self, served: Callable[[str], bool], caches: Caches) -> None:
        self._served, self._caches = served, caches
        self._rules: dict[str, IgnoreRules | None] = {}
        """A folder that is hidden as a whole has None."""

    def hide(self, path: str) -> bool:
        rules = self._rules_in(parent(path))
        return rules is None or rules.hide(path)

    def _rules_in(self, folder: str) -> IgnoreRules | None:
        if folder not in self._rules:
            way = upwards(folder)
            repository = repository_of(folder)
            top = repository.top if repository else min(filter(self._served, way), default=folder)
            if top not in self._rules:
                own = settings_of(repository or Repository(top, join(top, GIT), join(top, GIT)))
                self._rules[top] = self._enter(top, IgnoreRules(self._caches), own.ignore_files)
            for inner in reversed(way[: way.index(top)]):
                if inner not in self._rules:
                    self._rules[inner] = self._enter(inner, self._rules[parent(inner)], [])
        return self._rules[folder]

    @staticmethod
    def _enter(folder: str, rules: IgnoreRules | None, more: list[str]) -> IgnoreRules | None:
        if rules is None or rules.hide(folder + "/"):
            return None
        for file in reversed([join(folder, GITIGNORE), *more]):
            data = browse.contents(names.real_path(file))
            if isinstance(data, bytes):
                rules = rules.adding(folder, data, names.Names().ignores_case(folder))
            elif data == browse.IN_THE_CLOUD:
                return None  # It may hide anything.
        return rules
