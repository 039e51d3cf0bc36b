"""Finds the version that a change should be planned from, where the one it carries is not it."""

import re
from collections.abc import Mapping

from ..base.records import State
from ..base.requests import Change, Resolution, Resolve
from ..base.signing import NEW, Receipt
from ..knowledge.known_text import Knowledge
from ..view import View
from .stale import WHOLE_FILE

_NUMBER = re.compile(r"v?([1-9][0-9]{0,14})(?:-|$)")


def signed(view: View, state: State, receipt: Receipt) -> str:
    """Return the version that says this of a file."""
    entry = view.entry(state, receipt.number) if receipt.number else None
    return view.signer.version(state.path, entry and entry.digest, receipt)


def last_seen(view: View, state: State, knowledge: Knowledge | None) -> str:
    """Return the version that a write without one most likely started from. It proves nothing."""
    sight = knowledge.sight(state.path) if knowledge else None
    return signed(view, state, Receipt(sight.number, "partial")) if sight and sight.number else ""


def likely_start(
    state: State, version: str, read: Receipt | None, knowledge: Knowledge | None
) -> int:
    """Return the number that a text was made from, when its version does not vouch for one.

    The version of an edit or a search can be newer than what its holder has seen. A start that is
    too late would drop others' changes, and one that is too early costs at most a clash.
    """
    sight = knowledge.sight(state.path) if knowledge else None
    known = [each.number for each in (read, sight) if each and each.number]
    if not known and (named := _NUMBER.match(version)):
        known = [int(named[1])]
    return min([state.number, *known])


def before_move(view: View, state: State) -> str | None:
    """Return the last version of a file that has lately been moved away from its path."""
    head = state.head
    if state.kind != "absent" or not head or not view.moved_to(state.path, head.number - 1):
        return None
    with view.backend.tables() as sql:
        lately = sql.now() - head.time < 24 * 3600
    return signed(view, state, Receipt(head.number - 1, "partial")) if lately else None


def with_seen(view: View, change: Change, landing: Resolve, started: int | None) -> Change:
    """Let a read made since stand in for a draft's missing, invalid or partial version."""
    if change.expected_version in (None, NEW) or _settles_whole_file(landing.resolutions):
        return change
    state, writes = view.state(change.path), change.action == "write"
    own = view.receipt(state, change.expected_version or "")
    has_units = any(edit.unit for edit in change.edits)
    if own and not (own.scope == "partial" and (writes or has_units)):
        return change
    for version in landing.seen:
        read = view.receipt(state, version)
        if not read or not read.number or (own and own.number > read.number):
            continue
        if read.scope == "whole":
            # The text still started from its own version, so what came later is merged in.
            start = Receipt(min(started or (own or read).number, read.number), "whole")
            return change._replace(expected_version=signed(view, state, start))
        if not writes:
            return change._replace(expected_version=version)
    return change


def _settles_whole_file(resolutions: Mapping[str, Resolution]) -> bool:
    """Such a draft is one clash until it is vouched for, and that clash may have been answered."""
    for name, resolution in resolutions.items():
        plain = name.partition("#")[0].rpartition(": ")[2]
        if plain == WHOLE_FILE or (plain == "*" and resolution.take != "yours"):
            return True
    return False
