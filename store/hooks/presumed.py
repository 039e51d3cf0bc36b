"""Decides how far an agent knows the changes that were made while its script ran.

Nothing tells a script's change from a person's save at the same time. So such a change is presumed
to be the script's, and is in nobody's way, except that a whole write may not undo it unseen.
"""

import re
import time

from ..base.limits import MAX_MERGE_BYTES
from ..base.records import RETURNED, State, VersionRow
from ..knowledge.layout import same_words
from ..knowledge.memory import Memory
from ..knowledge.own_work import texts_around
from ..losses import was_lost
from ..view import View
from .running import Running

_QUICK_SECONDS = 2
"""A person may well save a file that a longer command names, such as a test."""


def is_doubtful(view: View, memory: Memory, running: Running, entry: VersionRow) -> bool:
    """Say whether a change may hold text that the agent has neither seen nor asked for."""
    asked_for = not running.runs_scripts or _is_named(running, entry.path)
    if not memory.sight(entry.path) or (entry.agent == running.agent and asked_for):
        return False
    old, new = texts_around(view, entry)
    return entry.action != RETURNED and (old is None or new is None or not same_words(old, new))


def last_before_undone(view: View, memory: Memory, state: State, text: str) -> VersionRow | None:
    """If `text` undoes a presumed change, return the version before that change."""
    sight = memory.sight(state.path)
    for number in sight.presumed if sight and state.size <= MAX_MERGE_BYTES else ():
        old, new = (view.bytes_at(state, each) for each in (number - 1, number))
        if was_lost(state.path, old, new, text).lost == "yes":
            return view.entry(state, number - 1)
    return None


def _is_named(running: Running, path: str) -> bool:
    """A script that the command spells out may name the file too."""
    name = re.escape(path.rpartition("/")[2])
    quoted = re.search(rf"""["'/]{name}["']""", running.call.command or "")
    is_quick = time.time() < running.started + _QUICK_SECONDS
    return path in running.files or (is_quick and (path in running.names or quoted is not None))
