"""Notes in an agent's memory what a read, a diff or a search has shown it."""

from collections import defaultdict
from contextlib import suppress

from ..base.errors import GateError
from ..read.file import Difference, Reading
from ..read.search import Found
from ..view import View
from .known_text import Lines
from .memory import Memory


def note_reading(memory: Memory, reading: Reading) -> None:
    if not reading.number or not reading.digest:
        return
    if reading.complete:
        memory.saw(reading.path, reading.number, reading.digest)
    else:
        passages = [reading.lines] if reading.lines else []
        memory.saw_part(reading.path, reading.number, reading.digest, passages)


def note_difference(memory: Memory, difference: Difference) -> None:
    if difference.complete:
        memory.saw(difference.path, difference.number, difference.digest)
    elif difference.shown:
        memory.saw_changes(difference.path, difference.number, difference.digest, difference.since)


def note_matches(view: View, memory: Memory, found: Found) -> None:
    """A match is no read, but it does show the new lines of a file that the agent has read."""
    passages: defaultdict[str, list[Lines]] = defaultdict(list)
    for match in found.matches:
        passages[match.path].append((match.line - len(match.before), match.line + len(match.after)))
    for path in filter(memory.sight, passages):
        with suppress(GateError):
            state = view.state(path, lazy=True)
            memory.saw_part(path, state.number, state.digest, passages[path])
