"""Counts a change that may be an agent's own work as known to it, although it has not seen it.

Such a change causes no notice, and is in the way of no edit. It stays `presumed`, so that a whole
write may not undo it unseen.
"""

from ..base.names import is_part_of
from ..base.records import VersionRow
from ..db.tables import versions
from ..view import View
from .memory import Memory

_MOST_VERSIONS = 64


def may_be_own(name: str, entry: VersionRow) -> bool:
    """Say whether a change is by one of the agent's subagents, or unsure and perhaps its own."""
    makers = entry.candidates or [entry.agent]
    return name in entry.candidates or any(
        is_part_of(name, each) for each in makers if each != name
    )


def take_in(view: View, memory: Memory, path: str, *, resumed: bool = False) -> None:
    """Go through a file's newer versions. A `resumed` agent has yet to hear of its own too."""
    if not (sight := memory.sight(path)):
        return
    with view.backend.tables() as sql:
        newer = versions.following(sql, path, max(sight.number, sight.upto), _MOST_VERSIONS)
    known = {step.number for step in sight.steps if not step.passages}
    before = None if sight.upto > sight.number else sight.digest
    for entry in newer:
        is_own = may_be_own(memory.name, entry) or (
            resumed and is_part_of(memory.name, entry.agent)
        )
        if is_own and entry.number not in known:
            memory.may_have_written(path, entry.number, entry.digest, before)
        before = entry.digest
