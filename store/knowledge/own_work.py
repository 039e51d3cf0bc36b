"""Counts a change that may be an agent's own work as known to it, although it has not seen it.

Such a change causes no notice, and is in the way of no edit. It stays `presumed`, so that a whole
write may not undo it unseen. A formatter's change to source code is nobody's work, and is known
outright.
"""

from .. import merge
from ..base.names import is_part_of
from ..base.records import VersionRow
from ..db.tables import versions
from ..text.encoding import as_text
from ..view import View
from .layout import is_formatted
from .memory import Memory

_MOST_VERSIONS = 64
_MOST_FORMATTED_BYTES = 256 * 1024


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
        if entry.number not in known:
            is_own = resumed and is_part_of(memory.name, entry.agent)
            if _is_formatting(view, entry):
                memory.count_as_known(path, entry.number, entry.digest, before)
            elif is_own or may_be_own(memory.name, entry):
                memory.count_as_known(path, entry.number, entry.digest, before)
                memory.presume(path, entry.number)
        before = entry.digest


def _is_formatting(view: View, entry: VersionRow) -> bool:
    if entry.size > _MOST_FORMATTED_BYTES or not merge.language_of(entry.path):
        return False
    old, new = texts_around(view, entry)
    return bool(old and new and is_formatted(entry.path, old, new))


def version_before(view: View, entry: VersionRow) -> VersionRow | None:
    with view.backend.tables() as sql:
        return versions.at(sql, entry.path, entry.number - 1)


def texts_around(view: View, entry: VersionRow) -> tuple[str | None, str | None]:
    return as_text(view.text_of(version_before(view, entry))), as_text(view.text_of(entry))
