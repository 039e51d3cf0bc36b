"""Recognises a refused text that comes again with a newer version."""

from itertools import islice

from ..base.names import author
from ..base.records import OUTSIDE, State
from ..base.requests import Change
from ..base.signing import Receipt
from ..db.tables import drafts, versions
from ..losses import was_lost
from ..receipts import base_of, is_same_text
from ..text.encoding import BASE64, as_text
from ..view import View

_SECONDS = 24 * 3600
_DRAFTS_LISTED = 64
_DRAFTS_OPENED = 2


def refused_before(
    view: View, state: State, change: Change, receipt: Receipt, agent: str
) -> tuple[str, Receipt] | None:
    """Return the writer's draft with this text, and the receipt that the text started from.

    Reading a file again does not make an old text new: it would still wipe what came in between.
    """
    if change.encoding == BASE64 or change.recomputed or state.kind != "file":
        return None
    if not view.may_have_drafts(state.path):
        return None
    text = change.content
    least = len(text) - (text.count("\r") if "\r" in text else 0)
    with view.backend.tables() as sql:
        waiting = drafts.latest(sql, state.path, _SECONDS, _DRAFTS_LISTED, least)
    own = (draft for draft, writer in waiting if author(writer) == author(agent))
    for draft in islice(own, _DRAFTS_OPENED):
        if start := _start_of(view, state, change, receipt, draft):
            return (draft, start) if _wipes(view, state, change, start, agent) else None
    return None


def _start_of(view: View, state: State, change: Change, now: Receipt, draft: str) -> Receipt | None:
    if not (found := view.draft(draft)):
        return None
    for earlier in found[1].changes:
        same_place = earlier.action == "write" and earlier.path == state.path
        if same_place and is_same_text(earlier.content, change.content):
            if number := found[1].started.get(state.path):
                # That text had no good version, and only a whole read makes up for that.
                return Receipt(number, "whole") if now.scope == "whole" else None
            start = view.receipt(state, earlier.expected_version or "")
            return start if start and start.scope in ("whole", "own") else None
    return None


def _wipes(view: View, state: State, change: Change, start: Receipt, agent: str) -> bool:
    base = as_text(base_of(view, state, start), change.encoding)
    current = as_text(state.read(0, state.size), change.encoding)
    if base is None or current is None or base == current or is_same_text(current, change.content):
        return False
    with view.backend.tables() as sql:
        authors = set(map(author, versions.authors(sql, state.path, start.number)))
    if not start.number and authors <= {OUTSIDE}:
        return False  # The writer did not know that the file was there. It has lost no race.
    # One that has written since may well come to the same text again, as a counter does.
    if author(agent) in authors:
        return was_lost(state.path, base, current, change.content).lost == "yes"
    return True
