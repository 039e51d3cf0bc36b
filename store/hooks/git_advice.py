"""Words what a refused git command would have done, and the command for the agent's own work."""

import json
import os
import shlex
from collections.abc import Collection, Mapping, Sequence

from ..access import Access
from ..base.launcher import launcher
from ..base.paths import parent, upwards, within
from ..git.selection import listed
from ..git.work import Work
from ..working_copy.backend import DEFAULT_STORE, LocalBackend
from .git_actions import UNSTAGED, UNTRACKED, Action
from .git_forecast import Forecast, Reached

_MOST_NAMED = 50
"""A command that would have to name more files than this is not offered."""


def casgate(access: Access, verb: str, *words: str) -> str:
    """Return a command that works in an agent's shell, which has neither casgate nor its store."""
    store = access.backend.database.path if isinstance(access.backend, LocalBackend) else ""
    is_default = os.path.realpath(store) == os.path.realpath(os.path.expanduser(DEFAULT_STORE))
    return shlex.join([*launcher(), verb, *([] if is_default else ["--store", store]), *words])


def files_in(access: Access, paths: Sequence[str]) -> str:
    return listed([n if n.isprintable() else json.dumps(n) for n in map(access.show, paths)])


def names_in(access: Access, owners: Mapping[str, Collection[str]]) -> str:
    """Turn the owners of files into `a (x.py, y.py) and b (z.py)`."""
    files: dict[str, list[str]] = {}
    for path, names in owners.items():
        for name in sorted(names):
            files.setdefault(name, []).append(path)
    return " and ".join(f"{name} ({files_in(access, paths)})" for name, paths in files.items())


def sparing(forecast: Forecast, action: Action, lost: Sequence[str]) -> str:
    """Return the way on for a sweep that would take files which have no copy."""
    if action.effect == "stash":
        return "Use -u in place of --all, which leaves ignored files alone."
    ignored = forecast.ignored
    spared = sorted(set(map(ignored.outermost, lost)))
    if not action.clean or len(spared) > _MOST_NAMED:
        return "Leave them out."
    patterns = list(map(ignored.pattern_for, spared))
    if "-X" in action.clean:
        # This takes what is ignored, and a file is for as long as any folder above it is.
        top = action.repository.top
        ways = {each for path in spared for each in upwards(path) if within(parent(each), top)}
        inside = (f"{ignored.pattern_for(each)}/**" for each in spared if os.path.isdir(each))
        patterns = [f"!{each}" for each in (*map(ignored.pattern_for, sorted(ways)), *inside)]
    end = action.clean.index("--")
    words = [*action.clean[:end], *(f"--exclude={each}" for each in patterns), *action.clean[end:]]
    return f"To leave them out:\n  {shlex.join(['git', '-C', action.folder, 'clean', *words])}"


def _branch_of(switch: Action) -> str | None:
    """Return the target if that is a branch or a new name, and not some other commit's."""
    name, commit_at = switch.revision or "", switch.repository.commit_at
    is_name = name.isprintable() and name[:1].isalnum()
    return name if is_name and (commit_at(f"refs/heads/{name}") or not commit_at(name)) else None


class Advice:
    def __init__(
        self,
        access: Access,
        forecast: Forecast,
        name: str,
        own: set[str],
        owners: dict[str, set[str]],
    ) -> None:
        self._access, self._states, self._name = access, forecast.states, name
        self._is_committed = lambda: Work(access).is_on_branches(forecast.repository.top, own)
        self._own = {path for path, names in owners.items() if names & own}
        self._shared = {path for path in self._own if owners[path] - own}

    def instead(self, reached: Sequence[Reached], index: int) -> str:
        """Return the way on, after a refusal of the action at `index`."""
        if reached[index].action.effect == "move":
            return "Leave the move until that work is committed, or ask the user."
        aim, command = self._for_own(reached, index)
        if not command:
            aim = "run something without their changes"
            command = self._casgate("run", "--", "COMMAND")
        return f"To {aim}:\n  {command}"

    def _for_own(self, reached: Sequence[Reached], index: int) -> tuple[str, str | None]:
        action, paths = reached[index]
        own = sorted(paths & self._own)
        commit = next((each for each in reached if each.action.effect == "commit"), None)
        pulls = [each.pulls for each, _ in reached[index:] if each.pulls is not None]
        if pulls and action.effect == "stash":
            command = casgate(self._access, "pull", *pulls[0])
            return "merge instead, which leaves that in place", command
        if action.effect == "switch":
            branch = _branch_of(action) if own else None
            aim = "commit yours to that branch without switching"
            return aim, self._commit(commit, "--branch", branch) if branch else None
        if commit and action.effect in ("stage", "commit"):
            own = sorted(commit.paths & self._own)
            is_part = own and self._own.difference(own)
            place = [os.path.commonpath(own)] if is_part else []
            return "commit only yours", self._commit(commit, *place) if self._own else None
        if not own:
            return "", None
        if action.effect in ("wipe", "remove"):
            return "wipe only yours", self._wipe(action, own)
        if self._shared.intersection(own) or len(own) > _MOST_NAMED:
            if action.effect == "stash":
                return "keep yours on a branch", self._commit(None, "--branch", self._name)
            return "commit only yours", self._commit(None)
        verb = ["add"] if action.effect == "stage" else ["stash", "push", "-u"]
        return f"{action.effect} only yours", self._git(action, *verb, paths=own)

    def _commit(self, commit: Reached | None, *words: str) -> str | None:
        if self._is_committed():
            return None
        message = commit and commit.action.message
        return self._casgate("commit", *words, f"--message={message or 'MESSAGE'}")

    def _wipe(self, action: Action, paths: list[str]) -> str | None:
        if len(paths) > _MOST_NAMED:
            return self._casgate("revert", "--uncommitted") if {*paths} == self._own else None
        whole = [each for each in paths if each not in self._shared]
        gone = [p for p in whole if action.effect == "remove" or self._states[p] == UNTRACKED]
        commands = [shlex.join(["rm", "--", *gone])] if gone else []
        if rest := [each for each in whole if each not in gone]:
            source = [] if action.states == UNSTAGED else ["--staged", "--worktree"]
            if action.pathspecs and action.revision and action.revision.isprintable():
                source.append(f"--source={action.revision}")
            commands.append(self._git(action, "restore", *source, paths=rest))
        commands += (
            self._casgate("revert", "--uncommitted", "--path", each)
            for each in sorted(self._shared.intersection(paths))
        )
        return " && ".join(commands)

    def _git(self, action: Action, *words: str, paths: Sequence[str] = ()) -> str:
        """The command holds in any folder, since the agent's shell may have moved on."""
        names = [action.repository.name_of(each) for each in paths]
        names = [n if set(n).isdisjoint(":*?[\\") else f":(literal){n}" for n in names]
        return shlex.join(
            ["git", "-C", action.repository.top, *words, *["--"] * bool(names), *names]
        )

    def _casgate(self, verb: str, *words: str) -> str:
        return casgate(self._access, verb, "--by", self._name, *words)
