"""Tells an agent when the git branch has changed under it."""

import json
from collections.abc import Iterator
from functools import partial

from ..base.caches import Caches
from ..base.git import Repository, repository_of
from ..base.paths import parent
from ..view import View
from .memory import Memory

_FACT = "branch in "
_CHOSEN = "chosen branch in "
_MOST_WATCHED = 8


def note_branch(caches: Caches, memory: Memory, path: str) -> None:
    """Remember the branch on which an agent has first met a file's repository."""
    if repository := _repository(caches, parent(path)):
        facts, key = memory.facts, _FACT + repository.top
        if key not in facts and len(_watched(facts)) < _MOST_WATCHED:
            facts[key] = facts[_CHOSEN + repository.top] = repository.branch() or ""


def watched_repositories(view: View, memory: Memory) -> list[Repository]:
    if not view.backend.working_copy:
        return []
    caches = view.backend.caches
    for path in memory.recent(1):
        note_branch(caches, memory, path)
    return [*filter(None, (_repository(caches, top) for top in _watched(memory.facts)))]


def branch_notices(view: View, memory: Memory) -> Iterator[str]:
    facts = memory.facts
    for top, now in [(e.top, e.branch() or "") for e in watched_repositories(view, memory)]:
        if (was := facts.get(_FACT + top, now)) != now:
            memory.once_delivered(partial(facts.update, {_FACT + top: now}))
            yield (
                f"The git branch has changed from {_named(was)} to {_named(now)}, so files that "
                "you read before may differ."
            )


def note_own_switch(view: View, memory: Memory) -> None:
    """Take a change of branch since the last notices for the agent's own choice."""
    for each in watched_repositories(view, memory):
        if memory.facts.get(_FACT + each.top) != (now := each.branch() or ""):
            memory.facts[_FACT + each.top] = memory.facts[_CHOSEN + each.top] = now


def switched_by_others(memory: Memory, repository: Repository) -> str | None:
    """Say once that the branch is not the one that the agent has met or chosen."""
    facts, top = memory.facts, repository.top
    if _CHOSEN + top not in facts:
        return None
    was, now = facts[_CHOSEN + top], repository.branch() or ""
    memory.once_delivered(partial(facts.update, {_FACT + top: now, _CHOSEN + top: now}))
    return f"from {_named(was)} to {_named(now)}" if was != now else None


def _watched(facts: dict[str, str]) -> list[str]:
    return [key.removeprefix(_FACT) for key in list(facts) if key.startswith(_FACT)]


def _named(branch: str) -> str:
    return json.dumps(branch[:100]) if branch else "a detached HEAD"


def _repository(caches: Caches, folder: str) -> Repository | None:
    """Every read and change asks, so the answer is kept for a few seconds."""
    return caches.repositories.get_or_make(folder, lambda: repository_of(folder))
