"""Works out the text from which a refused agent needs to see the changes to a file."""

from itertools import islice
from typing import NamedTuple

from ..base.limits import MAX_MERGE_BYTES
from ..base.names import author
from ..base.requests import Batch
from ..db.tables import drafts, versions
from ..knowledge.known_text import Knowledge, KnownText, Update, settle
from ..merge.presence import has_change
from ..text.encoding import as_text
from ..view import View
from .stale import Stale

_SECONDS = 3600
_DRAFTS_LISTED = 64
_VERSIONS_BACK = 16


class Reader(NamedTuple):
    """Describes whoever will read a refusal."""

    agent: str
    knowledge: Knowledge | None
    batch: Batch


def diff_start(view: View, stale: Stale, reader: Reader) -> bytes | None:
    """Return the last state of the file that the agent was shown, with its own changes since."""
    state, receipt, base = stale.state, stale.receipt, stale.base
    if base is None or not receipt or not receipt.number or stale.replaced or stale.moved_to:
        return base
    known = reader.knowledge.sight(state.path) if reader.knowledge and stale.from_memory else None
    if not known:
        shown = _last_shown(view, stale, reader)
        start = view.bytes_at(state, shown) if shown > receipt.number else None
        number, start = (receipt.number, base) if start is None else (shown, start)
        known = KnownText(
            number, None, False, text=start, steps=_own_steps(view, stale, reader, number)
        )
    return settle(view, state, known)[1] or base


def _last_shown(view: View, stale: Stale, reader: Reader) -> int:
    """Return the earlier version up to which the agent's last refusal showed it the changes."""
    state = stale.state
    # Opening a very large draft would take more memory than a shorter diff is worth.
    if state.size > MAX_MERGE_BYTES or not view.may_have_drafts(state.path):
        return 0
    with view.backend.tables() as sql:
        waiting = drafts.latest(sql, state.path, _SECONDS, _DRAFTS_LISTED, 0)
    own = (name for name, writer in waiting if author(writer) == author(reader.agent))
    found = filter(None, map(view.draft, islice(own, 1)))
    numbers = (batch.shown.get(state.path, 0) for _, batch in found)
    return next((number for number in numbers if number < state.number), 0)


def _own_steps(view: View, stale: Stale, reader: Reader, since: int) -> tuple[Update, ...]:
    """List the agent's own versions. One that its whole text lacks is worth showing it."""
    state = stale.state
    with view.backend.tables() as sql:
        rows = versions.recent(
            sql, state.path, state.number + 1, min(state.number - since, _VERSIONS_BACK)
        )
    own = [row.number for row in rows[::-1] if author(row.agent) == author(reader.agent)]
    writes = (c for c in reader.batch.changes if c.path == state.path and c.action == "write")
    if not (write := next(writes, None)):
        return tuple(map(Update, own))

    def is_in_text(number: int) -> bool:
        before, after = (
            as_text(view.bytes_at(state, n), stale.encoding) for n in (number - 1, number)
        )
        return bool(before and after) and has_change(
            state.path, before or "", after or "", write.content
        )

    return tuple(map(Update, filter(is_in_text, own)))
