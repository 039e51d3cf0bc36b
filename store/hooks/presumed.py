"""Decides how far an agent knows the changes that were made while its script ran.

Nothing tells a script's change from a person's save at the same time. So such a change is presumed
to be the script's, and is in nobody's way, except that a whole write may not undo it unseen.
"""

import re
import time
from collections import Counter
from typing import Literal

from ..base.limits import MAX_MERGE_BYTES
from ..base.records import State, VersionRow
from ..db.tables import versions
from ..knowledge.memory import Memory
from ..losses import RECENT_VERSIONS, was_lost
from ..view import View
from .running import Running

_QUICK_SECONDS = 2
"""A person may well save a file while a script runs for longer than this."""
_WORD = re.compile(rb"""\w+|[^\s"',;()\\]""")


def judge(
    view: View, memory: Memory, running: Running, entry: VersionRow
) -> Literal["known", "presumed", "unseen"]:
    if not (running.runs_scripts and memory.sight(entry.path)) or entry.path in running.files:
        return "known"
    quick, named = time.time() < running.started + _QUICK_SECONDS, _is_named(running, entry.path)
    if quick and named:
        return "known"
    with view.backend.tables() as sql:
        past = versions.recent(sql, entry.path, entry.number, RECENT_VERSIONS)
    restored = "git" in running.programs and any(each.digest == entry.digest for each in past)
    if restored or (past and _has_same_words(view, past[0], entry)):
        return "known"
    return "presumed" if quick or named else "unseen"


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
    return path in running.names or quoted is not None


def _has_same_words(view: View, before: VersionRow, after: VersionRow) -> bool:
    """Say whether only the layout has changed, as after a formatter."""
    old, new = view.text_of(before), view.text_of(after)
    if old is None or new is None:
        return False
    return Counter(_WORD.findall(old)) == Counter(_WORD.findall(new))
