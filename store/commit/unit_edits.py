"""Checks edits that name a unit: it must have been seen, and it alone must not have changed."""

from typing import NamedTuple

from ..base.errors import GateError
from ..base.records import State
from ..base.requests import Change
from ..base.signing import Receipt, Span
from ..merge.addresses import byte_span, find_unit
from ..receipts import base_of
from ..text.encoding import as_text
from ..view import View


class UnitCheck(NamedTuple):
    unseen: str | None = None
    """The version does not show that its holder was sent this unit."""
    span: Span | None = None
    """All the units are as they were seen, and the holder knows this part of the current text."""


def check_units(view: View, state: State, change: Change) -> UnitCheck:
    receipt = view.receipt(state, change.expected_version or "")
    if not receipt or not receipt.number:
        return UnitCheck()
    base = as_text(base_of(view, state, receipt), change.encoding)
    if base is None:
        return UnitCheck()
    units = {e.unit: find_unit(state.path, base, e.unit) for e in change.edits if e.unit}
    for unit in units.values():
        if not _covers(receipt, *byte_span(base, unit.start, unit.end)):
            return UnitCheck(unseen=unit.address)
    if receipt.number == state.number:
        return UnitCheck(span=receipt.span)
    current = as_text(state.read(0, state.size), change.encoding)
    only_units = all(edit.unit for edit in change.edits)
    if not (current and only_units and view.whereabouts(state.path, receipt.number) == state.path):
        return UnitCheck()
    span = None
    for address, unit in units.items():
        try:
            now = find_unit(state.path, current, address)
        except GateError:
            return UnitCheck()
        if now.text_in(current) != unit.text_in(base):
            return UnitCheck()
        span = Span(state.number, *byte_span(current, now.start, now.end))
    return UnitCheck(span=span)


def span_after(span: Span, change: Change, old: bytes, new: bytes) -> Span | None:
    """Return the part that the writer knows of the next version, if one unit in it was replaced."""
    before, after = as_text(old, change.encoding), as_text(new, change.encoding)
    if len(change.edits) > 1 or before is None or after is None:
        return None
    end = span.end + len(after.encode()) - len(before.encode())
    return Span(span.number + 1, span.start, end) if end > span.start else None


def _covers(receipt: Receipt, start: int, end: int) -> bool:
    span = receipt.span
    return receipt.scope != "partial" or bool(span and span.start <= start and end <= span.end)
