"""Describes a draft to a person: its fate, what it changes, and what landing it would do."""

from typing import Any

from .. import merge, receipts
from ..access import Access
from ..base.errors import GateError
from ..base.paths import is_secret
from ..base.records import Draft, FileChange
from ..base.requests import Batch, Change, Resolution
from ..text.diff import show_diff
from ..text.encoding import as_text
from ..view import View
from .drafts import fate_of, follow, outcome_of
from .log import draft_fields
from .reports import asking

_DRAFT_CONTEXT = 5


class Drafts:
    """This is `Workspace.drafts`."""

    def __init__(self, access: Access) -> None:
        self.details = asking(access, _details)
        self.changes = asking(access, _changes)


def _open(view: View, name: str) -> tuple[Draft, Batch]:
    found = view.draft(name) if name.isprintable() else None
    if not found or not all(map(view.access.allows, found[0].paths)):
        raise GateError("not_found", f"There is no draft {name[:40]!r} here. Drafts last 30 days.")
    return found


def _details(view: View, name: str, max_chars: int) -> dict[str, Any]:
    """Describe a draft. Each change has a diff from its base, and one of what landing does."""
    draft, batch = _open(view, name)
    changes = [_change(view, each, max_chars // len(batch.changes)) for each in batch.changes]
    state, commit = fate_of(view, draft)
    fate = {"state": state, "commit": commit, "landed": commit if state == "landed" else None}
    return draft_fields(follow(view, draft), view.access.show) | fate | {"changes": changes}


def _changes(view: View, name: str) -> list[FileChange]:
    """Return what a draft makes of the texts that it was written from."""
    changes: dict[str, FileChange] = {}
    for change in _open(view, name)[1].changes:
        path, state = change.path, view.state(change.path)
        if path not in changes:
            receipt = view.receipt(state, change.expected_version or "")
            base = receipts.base_of(view, state, receipt) if receipt else state.data
            base = base if (receipt.number if receipt else state.kind == "file") else None
            changes[path] = FileChange(path, path, base, base)
        so_far = changes[path]
        if change.action == "move":
            changes[path] = so_far._replace(path=change.destination or path)
        elif (new := outcome_of(view, change, so_far.new or b"")) is not None:
            changes[path] = so_far._replace(new=None if change.action == "delete" else new)
    return list(changes.values())


def _change(view: View, change: Change, max_chars: int) -> dict[str, Any]:
    state = view.state(change.path)
    receipt = view.receipt(state, change.expected_version or "")
    # It would land in the file that it was written for, and not in one that has taken its path.
    moved_to = view.moved_to(change.path, receipt.number) if receipt and receipt.number else None
    target = view.state(moved_to) if moved_to else state
    now = (target.data if target.kind == "file" else b"") if target.kind != "folder" else None
    base = receipts.base_of(view, state, receipt) if receipt else now
    old, current, yours = (
        None
        if is_secret(change.path, now, base) or is_secret(target.path)
        else as_text(data, change.encoding)
        for data in (base, now, outcome_of(view, change, base))
    )
    beside = None
    if current is not None and yours is not None:
        if change.action == "append":
            landed = as_text(outcome_of(view, change, now), change.encoding) or yours
        else:
            landed = _merged(target.path, old, current, yours) if change.action != "delete" else ""
        beside = show_diff(current, landed, max_chars, context=_DRAFT_CONTEXT).text
    if yours is None and change.edits and not is_secret(change.path):
        # Its edits do not apply to any text at hand, so they are shown by themselves.
        old = "\n…\n".join(edit.old_text for edit in change.edits)
        yours = "\n…\n".join(edit.new_text for edit in change.edits)
    show = view.access.show
    return {
        "action": change.action,
        "path": show(change.path),
        "destination": change.destination and show(change.destination),
        "base_number": receipt.number if receipt else None,
        "moved_to": moved_to and show(moved_to),
        "current_number": target.number or None,
        "diff": None if yours is None else show_diff(old or "", yours, max_chars, context=3).text,
        "diff_from_current": beside,
    }


def _merged(path: str, base: str | None, current: str, yours: str) -> str:
    """Return the text that landing a draft leaves, if each clash goes to the draft."""
    if not (base and current):
        return yours
    chosen: dict[str, Resolution] = {}
    while (result := merge.merge(path, base, current, yours, chosen)).text is None:
        if not (unsettled := [each.name for each in result.clashes if each.name not in chosen]):
            return yours
        chosen |= dict.fromkeys(unsettled, Resolution("yours"))
    return result.text
