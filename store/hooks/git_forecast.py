"""Works out which uncommitted files a command's actions would reach, by asking git what they match.

A model's words reach git only as pathspecs, patterns of names, and revisions.
"""

import ast
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from ..base.errors import GateError
from ..base.git import Repository
from ..base.limits import MAX_COPY_BYTES
from ..base.paths import is_secret, join, upwards
from .git_actions import NONE, STAGED, TRACKED, UNSTAGED, UNTRACKED, Action, States
from .git_ignored import IgnoredFiles

_MOST_QUESTIONS = 20
"""After this many, an action counts as concerning the whole working tree."""


class Reached(NamedTuple):
    action: Action
    paths: set[str]


class Forecast:
    """Follows one repository's files through the actions, so that a later one can undo another."""

    def __init__(self, repository: Repository, actions: Sequence[Action]) -> None:
        self.repository, self._actions = repository.unfiltered(), actions
        self.ignored = IgnoredFiles(self.repository)
        self._answers: dict[tuple[str, ...], dict[str, str]] = {}
        self._status: dict[str, str] = {}
        for action in actions:
            self._status |= self._whole() if action.with_index else self._matches(action)
        self.states = {path: _states(letters) for path, letters in self._status.items()}
        """Each uncommitted file in reach has these kinds of change before the command."""
        self.has_conflicts = any("U" in each for each in self._status.values())

    def follow(self) -> list[Reached]:
        now, found = dict(self.states), list[Reached]()
        for action in self._actions:
            paths = {path for path in self._matches(action) if now.get(path, NONE) & action.states}
            if action.effect == "switch" and self._is_refused(action, now):
                paths.clear()
            if action.with_index:
                staged = {path for path in now if now[path] & STAGED} - paths
                now |= {path: now[path] - STAGED for path in staged}
                found.append(Reached(action, paths | staged))
            else:
                found.append(Reached(action, paths))
            for path in paths:
                now[path] = self._after(action, path, now[path])
        staged = {path for path in now if now[path] & STAGED and self.states[path] != now[path]}
        return [Reached(a, paths & staged if a.effect == "stage" else paths) for a, paths in found]

    def ignored_in(self, action: Action) -> set[str]:
        """Return the ignored files that an action would take, apart from tools' output."""
        with suppress(GateError):  # The command itself will fail on such a pathspec.
            pathspecs = () if action.clean else action.pathspecs
            paths = self.ignored.matching(action.folder, pathspecs or [":/"])
            if not (paths and action.clean):
                return {path for path in paths if not path.endswith("/")}
            cleaned = self._cleaned(action)
            return {path for path in paths if not cleaned.isdisjoint(upwards(path))}
        return set()

    def secrets_in(self, stash: str | None) -> list[str]:
        """Return the secrets that one stash has, or any, and the folder has not."""
        repository, found = self.repository, set[str]()
        for each in [stash] if stash else repository.earlier("refs/stash")[:_MOST_QUESTIONS]:
            # A stash keeps its untracked files in its third parent.
            for trees in (["--root", f"{each}^3"], [f"{each}^", each]):
                with suppress(GateError):
                    words = ("diff-tree", "-r", "-z", "--name-only", "--no-commit-id", *trees, "--")
                    paths = [join(repository.top, name) for name in repository.names(*words)]
                    texts = repository.texts_at(trees[1], paths).items()
                    found |= {p for p, text in texts if is_secret(p, text) and not _has(p, text)}
        return sorted(found)

    def rewritten(self, action: Action) -> set[str]:
        """Return the committed files that an action would change or remove."""
        repository = self.repository._replace(top=action.folder)
        if action.effect in ("remove", "move"):
            target = repository.or_empty(None)
        elif action.revision and action.revision.isprintable() and action.revision[0] != "-":
            target = repository.commit_at(action.revision)
        else:
            return set()
        with suppress(GateError):
            words = ("diff-tree", "-r", "-z", "--name-only", "HEAD", target or "HEAD", "--")
            names = repository.names(*words, *(action.pathspecs or [":/"]))
            return {join(self.repository.top, name) for name in names}
        return set()

    def _cleaned(self, action: Action) -> set[str]:
        """Only a dry run tells, since git takes some folders whole in spite of an exclusion."""
        words = ("-c", "core.quotePath=true", "clean", "--dry-run", *action.clean)
        said = self.repository._replace(top=action.folder).run(*words).decode(errors="replace")
        names = re.findall(r"^Would remove (.*)$", said, re.MULTILINE)
        names = (os.fsdecode(ast.literal_eval(f"b{n}")) if n[0] == '"' else n for n in names)
        return {os.path.normpath(join(action.folder, n)).replace(os.sep, "/") for n in names}

    def _after(self, action: Action, path: str, states: States) -> States:
        if action.effect == "stage":
            return STAGED
        if action.effect == "unstage":
            return UNTRACKED if self._status[path][0] in "?A" else UNSTAGED
        return states if action.effect == "switch" else states - action.states

    def _is_refused(self, switch: Action, states: dict[str, States]) -> bool:
        """Git itself refuses to take a changed file to a branch on which it differs."""
        return any(states.get(path, NONE) & TRACKED for path in self.rewritten(switch))

    def _matches(self, action: Action) -> dict[str, str]:
        found: dict[str, str] = {}
        if action.pathspecs and action in self._actions[:_MOST_QUESTIONS]:
            untracked = "-unormal" if action.reach == "files" else "-uall"
            with suppress(GateError):  # The command itself will fail on such a pathspec.
                found = self._ask(action.folder, untracked, *action.pathspecs)
        else:
            found = self._whole()
        # Git lists a repository inside this one as a folder.
        return {p: found[p] for p in found if action.reach == "repositories" or p[-1] != "/"}

    def _whole(self) -> dict[str, str]:
        return self._ask(self.repository.top, "-uall")

    def _ask(self, folder: str, untracked: str, *pathspecs: str) -> dict[str, str]:
        if (key := (folder, untracked, *pathspecs)) not in self._answers:
            status = self.repository._replace(top=folder).status(untracked, "--", *pathspecs)
            self._answers[key] = {join(self.repository.top, name): status[name] for name in status}
        return self._answers[key]


def _has(path: str, text: bytes) -> bool:
    with suppress(OSError), open(path, "rb") as file:
        return set(file.read(MAX_COPY_BYTES).splitlines()).issuperset(text.splitlines())
    return False


def _states(letters: str) -> States:
    if letters == "??":
        return UNTRACKED
    kinds = zip(letters, (STAGED, UNSTAGED), strict=True)
    return frozenset(state for letter, kind in kinds if letter != " " for state in kind)
