"""Decides what an agent hears about its own call, beside losses."""

import json
from collections.abc import Sequence

from ..base.records import VersionRow
from ..knowledge.branch import branch_notices, note_own_switch
from ..knowledge.memory import Memory
from ..view import View
from .git_notices import taken_by_git
from .running import Running


def before(view: View, memory: Memory, running: Running) -> None:
    """What git has done before the agent's git command is another's, so it is still to be told."""
    if _runs_git(running):
        for notice in (*branch_notices(view, memory), *taken_by_git(view, memory)):
            memory.tell(notice)


def after(
    view: View, memory: Memory, running: Running, made: Sequence[VersionRow], doubts: dict[str, str]
) -> None:
    """Say which of the new texts look like accidents. `doubts` has the reasons, by path."""
    if _runs_git(running):
        note_own_switch(view, memory)
        list(taken_by_git(view, memory))  # The agent has done this itself.
    for entry in reversed(made):
        if (reason := doubts.pop(entry.path, "")) and entry.path in running.planned:
            name = view.access.show(entry.path)
            line = f"Your change to {name} landed, but looks like an accident. {reason}"
            if view.text_of(view.entry(view.state(entry.path), entry.number - 1)) is not None:
                call = json.dumps({"commit": entry.commit, "path": name}, ensure_ascii=False)
                line += f" To undo it, call revert_changes with {call}."
            memory.tell(line)


def _runs_git(running: Running) -> bool:
    return bool(running.folders) and not {"git", "gh"}.isdisjoint(running.programs)
