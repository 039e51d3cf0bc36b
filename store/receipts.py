"""Refuses a rewrite that drops changes which its sender was shown.

The holder of a version from a conflict or a merge has one text, and was shown a diff from it. A
whole write with such a version lands only if it has taken that diff in.
"""

from typing import NamedTuple

from . import merge
from .base.errors import GateError
from .base.records import State
from .base.requests import Change
from .base.signing import Receipt
from .db.tables import versions
from .losses import was_lost
from .text import content
from .text.edits import NoMatch
from .text.encoding import as_text
from .text.endings import to_lf
from .view import View

REFUSED_TEXT = "it is the refused text again"


class Verdict(NamedTuple):
    receipt: Receipt
    """The new text really started from this."""
    problem: str = ""


def base_of(view: View, state: State, receipt: Receipt) -> bytes | None:
    """Return the bytes that the holder of a receipt started from, where they are kept."""
    data = view.bytes_at(state, receipt.number)
    if receipt.scope != "own" or data is None:
        return data
    change = _anchored(view, state.path, receipt)
    return change and _made_by(change, data)


def judge(view: View, state: State, receipt: Receipt, new: bytes, encoding: str | None) -> Verdict:
    partial = Verdict(Receipt(receipt.number, "partial"))
    if not (change := _anchored(view, state.path, receipt)):
        return partial
    if receipt.scope == "merged":
        start = receipt._replace(scope="own")
    elif not (start := view.receipt(state, change.expected_version or "")):
        return partial
    base = base_of(view, state, start)
    before, later = as_text(base, change.encoding), as_text(new, encoding)
    shown = as_text(view.bytes_at(state, receipt.number), change.encoding)
    if base is None or before is None or shown is None or later is None:
        return partial
    if receipt.scope == "conflict":
        refused = as_text(_made_by(change, base), change.encoding)
        if refused is not None and is_same_text(refused, later):
            return Verdict(start, REFUSED_TEXT)
        lost = was_lost(state.path, before, shown, later, refused).parts
    else:
        # A write that succeeded gives its sender no reason to look at the diff. But its edits
        # since have quoted what they replaced.
        data = view.bytes_at(state, _merged_number(view, state.path, receipt))
        merged = as_text(data, change.encoding) or shown
        edited, lacking = (
            was_lost(state.path, before, merged, text, unseen=True).parts for text in (shown, later)
        )
        lost = [part for part in lacking if part not in edited]
    if lost:
        return Verdict(start, "it undoes changes by others: " + "; ".join(lost[:3])[:600])
    return Verdict(Receipt(receipt.number, "whole"))


def is_same_text(one: str, other: str) -> bool:
    return to_lf(one).rstrip() == to_lf(other).rstrip()


def _merged_number(view: View, path: str, receipt: Receipt) -> int:
    """Return the number that a merge made. Only its writer's own edits have followed it."""
    found = view.draft(receipt.anchor)
    with view.backend.tables() as sql:
        made = versions.of_commit(sql, found[0].landed or 0) if found else []
    return next((entry.number for entry in made if entry.path == path), receipt.number)


def _anchored(view: View, path: str, receipt: Receipt) -> Change | None:
    """Return what the receipt's draft did to a path. A dependency counts as an empty change."""
    if not (found := view.draft(receipt.anchor)):
        return None
    batch = found[1]
    read = (Change("move", each.path, each.version) for each in batch.depends_on)
    return next((change for change in (*batch.changes, *read) if change.path == path), None)


def _made_by(change: Change, old: bytes) -> bytes | None:
    try:
        if change.action == "write":
            return content.written(change, old, "")
        return merge.edited(change, old, "")[0] if change.action == "edit" else None
    except (GateError, NoMatch):
        return None
