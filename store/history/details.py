"""Describes diffs of any size, waiting drafts, claims and undone work for a person, as JSON."""

from collections.abc import Sequence
from typing import Any

from .. import merge, receipts
from ..access import Access
from ..base.errors import GateError
from ..base.paths import is_secret, overlap, within
from ..base.records import Draft, FileChange, VersionRow
from ..base.requests import Batch, Change, Resolution
from ..db.tables import claims, history, versions
from ..text.diff import show_diff
from ..text.encoding import as_text
from ..view import View
from .drafts import fate_of, follow, outcome_of
from .log import draft_fields, version_before

_DRAFT_CONTEXT = 5


def check_known(access: Access, path: str) -> None:
    """Refuse a mistyped path, which must not pass for one where nothing has happened."""
    if access.backend.details([path])[0] is None:
        with access.backend.tables() as sql:
            if history.knows(sql, path):
                return
        name = access.show(path)
        raise GateError(
            "not_found", f"{name} does not exist, and has no history.", reason="missing"
        )


def look_for_outside_changes(view: View, places: Sequence[str]) -> None:
    """Bring the history of some files and folders up to date."""
    for place in places:
        if not view.access.allows(place) or view.state(place, lazy=True).kind != "file":
            view.access.refresh(place)


def versions_at(
    view: View, path: str, old: int | None, new: int | None
) -> tuple[VersionRow | None, VersionRow]:
    """Return two versions. `new` defaults to the newest, and `old` to the one before `new`.

    Either may be a removal, or lie under an earlier name.
    """
    state = view.state(path, lazy=True)
    if not state.head or state.kind == "folder":
        raise view.missing(state)
    after = state.head if new is None else view.version_at(state, new)
    return view.version_at(state, old) if old else version_before(view, after), after


def compare(
    view: View, old: VersionRow | None, new: VersionRow, max_chars: int, encoding: str | None = None
) -> dict[str, Any]:
    """Diff two versions. Where there can be no `diff`, `reason` says why."""
    show = view.access.show
    hidden = not view.access.allows(old.path) if old else new.number > 1
    fields: dict[str, Any] = {
        "path": show(new.path),
        "number": new.number,
        "removed": not new.digest,
        "from_path": show(old.path) if old and not hidden else None,
        "from_number": old.number if old and not hidden else None,
        "diff": None,
    }
    if hidden:
        return fields | {"reason": "The version before it is pruned, or out of reach."}
    if old and old.digest == new.digest:
        return fields | {"diff": ""}
    sides = [view.text_of(each) if each and each.digest else b"" for each in (old, new)]
    if None in sides:
        return fields | {"reason": "The text is not kept."}
    # An earlier release may have kept the text of what is now known to be a secret.
    if any(is_secret(each.path, *sides) for each in (old, new) if each):
        return fields | {"reason": "It holds secrets."}
    before, after = (as_text(data, encoding) for data in sides)
    if before is None or after is None:
        return fields | {"reason": f"It is not {encoding or 'UTF-8'} text."}
    return fields | {"diff": show_diff(before, after, max_chars, context=3).text}


def commit_diffs(
    view: View, commit: int, max_chars: int, place: str | None = None
) -> list[dict[str, Any]]:
    """Diff each file that a commit changed, up to `max_chars` in all. A move counts once."""
    with view.backend.tables() as sql:
        entries = versions.of_commit(sql, commit)
    entries = [each for each in entries if view.access.allows(each.path.rstrip("/"))]
    entries = [each for each in entries if not place or within(each.path, place)]
    if not entries:
        raise GateError("not_found", f"There is no commit {commit} here.")
    files: list[dict[str, Any]] = []
    for entry in entries:
        if entry.number and (entry.digest or not entry.other) and max_chars > 0:
            files.append(compare(view, version_before(view, entry), entry, max(max_chars, 200)))
            max_chars -= 100 + len(files[-1]["diff"] or "")
    return files


def live_claims(view: View, places: Sequence[str]) -> list[dict[str, Any]]:
    """List the claims on, below or above the places, since a claim on a folder holds all in it."""
    with view.backend.tables() as sql:
        found = claims.live(sql)
    return [
        claim.as_json(view.access.show)
        | {"granted": bool(claim.granted), "in_reach": view.access.allows(claim.path)}
        for claim in found
        if any(overlap(claim.path, each) for each in places)
    ]


def open_draft(view: View, name: str) -> tuple[Draft, Batch]:
    found = view.draft(name) if name.isprintable() else None
    if not found or not all(map(view.access.allows, found[0].paths)):
        raise GateError("not_found", f"There is no draft {name[:40]!r} here. Drafts last 30 days.")
    return found


def draft_details(view: View, name: str, max_chars: int) -> dict[str, Any]:
    """Describe a draft. Each change has a diff from its base, and one of what landing does."""
    draft, batch = open_draft(view, name)
    changes = [_change(view, each, max_chars // len(batch.changes)) for each in batch.changes]
    state, commit = fate_of(view, draft)
    fate = {"state": state, "commit": commit, "landed": commit if state == "landed" else None}
    return draft_fields(follow(view, draft), view.access.show) | fate | {"changes": changes}


def draft_changes(view: View, name: str) -> list[FileChange]:
    """Return what a draft makes of the texts that it was written from."""
    changes: dict[str, FileChange] = {}
    for change in open_draft(view, name)[1].changes:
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
