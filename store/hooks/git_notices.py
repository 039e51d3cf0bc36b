"""Tells an agent what git has done with uncommitted work, and when others' may be in its way."""

import json
import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

from .. import conversations
from ..access import Access
from ..base.errors import GateError
from ..base.git import Repository, repository_of
from ..base.names import conversation_of
from ..base.paths import join, within
from ..base.records import OUTSIDE, VersionRow
from ..db.tables import history, versions
from ..git.work import Work
from ..history.in_git import holds
from ..knowledge.branch import watched_repositories
from ..knowledge.memory import MAX_FILES_WATCHED, Memory
from ..view import View
from .git_actions import actions_in
from .git_advice import casgate, files_in, names_in
from .running import Running

_TOLD_OF_RUN = "told of run"
_LOG_TAIL_BYTES = 4096
_MOST_CALLS = 3
_MOST_COMPARED = 50


def of_wipe(access: Access, running: Running, made: Sequence[VersionRow]) -> str | None:
    """Say how to bring back the work of others that a command was allowed to wipe."""
    commits: dict[int, list[str]] = {}
    owners: dict[str, list[str]] = {}
    for entry in made:
        if names := running.wiped.pop(entry.path, None):
            commits.setdefault(entry.commit, []).append(entry.path)
            owners[entry.path] = ["the user" if each == OUTSIDE else each for each in names]
    calls = [
        json.dumps({"commit": commit, "path": access.show(os.path.commonpath(paths))})
        for commit, paths in commits.items()
    ]
    if not calls:
        return None
    more = ", and so on for later commits" * (len(calls) > _MOST_CALLS)
    return (
        f"That wiped uncommitted work by {names_in(access, owners)}. To bring it back, call "
        f"revert_changes with {' and with '.join(calls[:_MOST_CALLS])}{more}."
    )


def taken_by_git(view: View, memory: Memory) -> Iterator[str]:
    """Say which of an agent's changes have gone into a stash or a commit since the last look."""
    for repository in watched_repositories(view, memory):
        logs = {"commit": join(repository.git_dir, "logs/HEAD")}
        logs["stash"] = join(repository.common_dir, "logs/refs/stash")
        for kind, log in logs.items():
            new = _latest_in(log)
            old, memory.facts[log] = memory.facts.get(log, new), new
            if new and new != old:
                with suppress(GateError):
                    yield from _taken(view, memory, repository, kind, old, new)


def _latest_in(log: str) -> str:
    """Read a reference's commit from its log, which is far quicker than to start git."""
    with suppress(OSError, IndexError), open(log, "rb") as opened:
        opened.seek(max(0, os.fstat(opened.fileno()).st_size - _LOG_TAIL_BYTES))
        commit = opened.read().splitlines()[-1].split()[1].decode(errors="replace")
        return commit if commit.isalnum() else ""
    return ""


def _taken(
    view: View, memory: Memory, repository: Repository, kind: str, old: str, new: str
) -> Iterator[str]:
    records = memory.recent(MAX_FILES_WATCHED).items()
    own = [(p, max(r.own)) for p, r in records if r.own and within(p, repository.top)]
    own = own[:_MOST_COMPARED]
    # A stash keeps its untracked files in its third parent.
    places = (f"{new}^", new, f"{new}^3") if kind == "stash" else (old or f"{new}^", new)
    blobs = repository.objects([f"{c}:{repository.name_of(p)}" for p, _ in own for c in places])
    taken: list[str] = []
    for path, number in own:
        found = (blobs.get(f"{each}:{repository.name_of(path)}") for each in places)
        base, *later = (each and each.data for each in found)
        text = next((each for each in later if each is not None), None)
        if text != base:
            with view.backend.tables() as sql:
                step = [versions.at(sql, path, each) for each in (number - 1, number)]
            before, after = map(view.text_of, step)
            # A stash that has left the change in the folder has taken nothing away.
            lacking = [base, view.state(path).data] if kind == "stash" else [base]
            if holds(path, before, after, text):
                taken += [] if any(holds(path, before, after, t) for t in lacking) else [path]
    if taken and kind == "stash":
        yield (
            f"Somebody else has stashed your changes to {files_in(view.access, taken)}. Do not "
            f"redo them: `git stash apply {new[:10]}` brings back all that is in that stash."
        )
    elif taken:
        # Somebody else's later commit to a file takes nothing from the agent's own.
        words = ("log", "-z", "--format=", "--name-only", "--no-renames", "--ignore-missing", "-F")
        author = f"--author={conversation_of(memory.name)} <"
        own_names = set(repository.names(*words, author, new, f"^{places[0]}", "--"))
        if taken := [each for each in taken if repository.name_of(each) not in own_names]:
            pathspecs = (f":(literal){repository.name_of(each)}" for each in taken)
            commit = repository.run("rev-list", "-1", new, "--", *pathspecs).decode()[:10]
            names = files_in(view.access, taken)
            yield f"Your changes to {names} have gone into somebody else's commit, {commit}."


def after_command(access: Access, memory: Memory, running: Running, *, failed: bool) -> None:
    """A search that finds nothing fails too, but only a script's failure can be another's doing."""
    programs = set(running.programs)
    if failed and running.runs_scripts and programs.isdisjoint({"git", "casgate"}):
        of_run(access, memory, None)
    elif "git" not in programs:
        of_run(access, memory, [path for path in running.names if memory.has_read(path)])
    elif failed:
        for action in actions_in(running.steps, running.call.folder):
            if action.pulls is not None and _is_only_changed(action.repository):
                command = casgate(access, "pull", *action.pulls)
                memory.tell(
                    f"If local changes are in git's way, this merges around them: {command}"
                )


def _is_only_changed(repository: Repository) -> bool:
    """Tell whether there are uncommitted changes, and no conflicts."""
    with suppress(GateError):
        letters = "".join(repository.unfiltered().status().values())
        return bool(letters) and "U" not in letters
    return False


def of_run(access: Access, memory: Memory, read: Collection[str] | None) -> None:
    """Tell an agent once of running conversations' changes: in files that it has read, or any."""
    if _TOLD_OF_RUN in memory.facts or (read is not None and not read):
        return
    own = conversation_of(memory.name)
    others = {c.name for c in conversations.overlapping(access.backend, own) if c.is_open} - {own}
    places = [root for root in access.roots if others and repository_of(root)]
    if others and read is not None:
        with access.backend.tables() as sql:
            agents = {path: history.agents_in(sql, path) for path in read}
        places = [p for p in read if not others.isdisjoint(map(conversation_of, agents[p]))]
    found: dict[str, set[str]] = {}
    for place in places:
        with suppress(GateError):
            for path, owners in Work(access).owners([place]).items():
                found[path] = others.intersection(conversation_of(each.name) for each in owners)
    if names := names_in(access, found):
        memory.facts[_TOLD_OF_RUN] = ""
        command = casgate(access, "run", "--by", own, "--", "COMMAND")
        memory.tell(
            f"Work by {names} is under way and may be half done, so do not undo it. To run tests "
            f"on HEAD and your changes alone: {command}"
        )
