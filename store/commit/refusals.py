"""Turns the files that were in a request's way into an error that lets its sender go on."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from ..base.errors import Code, GateError, Shown
from ..base.limits import CLASH_CHARS, DIFF_CHARS, MESSAGE_CHARS
from ..base.paths import is_secret
from ..base.records import Draft
from ..base.signing import NEW, Receipt
from ..base.times import iso_time
from ..db.tables import drafts, versions
from ..db.tables.claims import Claim
from ..text.diff import show_diff
from ..text.encoding import as_text
from ..view import View
from . import clashes
from .diff_start import Reader, diff_start
from .stale import Obstacle, Stale

_FILES_DETAILED = 8
_CHARS_PER_FILE = 300
_CLASHES_PER_KIND = 5
_PARTICULARS = re.compile(r"\[[^\]]*\]|\d+|#\w+$|(?<= > )[^>]*$")
_HOT_SECONDS = 60
_HOT_CONFLICTS = 3
_GRAVEST_FIRST: tuple[Code, ...] = (
    "invalid_arguments",
    "invalid_version",
    "partial_read",
    "not_found",
    "too_large",
    "stale_content",
    "conflict",
    "suspect_write",
)
_HELD_CHARS = 1500


class Refusal(GateError):
    """Refuses a request because of concurrency. Its draft has yet to be stored."""

    draft: Draft | None = None
    supersedes: Sequence[str] = ()
    """These are earlier drafts of the same work."""
    path = ""


def claimed(view: View, claim: Claim, draft: str | None, writer: str = "") -> Refusal:
    what = view.access.show(claim.path) if view.access.allows(claim.path) else "A folder above it"
    note = f" ({claim.note[:200]})" if claim.note and view.access.allows(claim.path) else ""
    expires = iso_time(claim.expires)
    message = f"{what} is claimed by {claim.holder}{note} until {expires}."
    own = "#" not in writer and claim.holder.startswith(writer + "#")
    if "#" in writer:
        message += " Your own claim has ended, or does not cover it."
    elif own:
        message += f" If that is your claim, pass {claim.holder} as `agent`."
    refusal = Refusal("claimed", message, holder=claim.holder, expires=expires, draft=draft)
    refusal.reason = "own_claim" if own else None
    refusal.path = claim.path
    return refusal


def stale_files(
    view: View,
    obstacles: Sequence[Obstacle],
    draft: str | None,
    reader: Reader,
    *,
    several: bool,
    landing: bool,
    max_chars: int | None,
) -> Refusal:
    """Build the refusal. `several` says that the request named more than one path."""
    obstacles = sorted(obstacles, key=lambda each: _GRAVEST_FIRST.index(each.stale.code))
    refused, diffs = [each.stale for each in obstacles], list[Shown]()
    max_chars = max_chars or DIFF_CHARS + CLASH_CHARS
    first, show = refused[0], view.access.show
    code = (
        "conflict" if landing and first.code not in ("too_large", "suspect_write") else first.code
    )
    fields: dict[str, Any] = {"path": show(first.state.path), "draft": draft}
    detailed = refused[:_FILES_DETAILED]
    if code in ("invalid_arguments", "invalid_version", "partial_read"):
        message = " ".join(_cause(view, stale, []) for stale in detailed if stale.code == code)
    else:
        # The tools cut an error at 9,000 characters, and nothing that counts as shown may be cut.
        max_chars -= _CHARS_PER_FILE * (len(detailed) - 1)
        diff_chars = min(max_chars * DIFF_CHARS // (DIFF_CHARS + CLASH_CHARS), DIFF_CHARS)
        # Whoever lands a draft has seen the diff, or need not be its writer.
        diff_chars //= len(detailed) * (
            4 if landing and any(each.disputes for each in obstacles) else 1
        )
        files = [
            _file(view, each, draft, reader, diff_chars, landing)
            for each in obstacles[: len(detailed)]
        ]
        diffs = [shown for each in files if (shown := each.pop("shown", None))]
        message = " ".join(each.pop("cause") for each in files)
        max_chars -= max(0, min(len(message), MESSAGE_CHARS) - _CHARS_PER_FILE)
        disputes = [
            (f"{show(dispute.path)}: " if several else "", dispute)
            for each in obstacles
            for dispute in each.disputes
        ]
        max_chars -= sum(len(each["diff"] or "") for each in files)
        if code == "suspect_write":
            max_chars = min(max_chars, _HELD_CHARS * len(disputes))
        shown = clashes.show_all(view.signer, disputes, max_chars)
        if len(disputes) > len(shown) and not landing:
            shown = _few_of_each_kind(shown)
        verdicts = {each.mergeable for each in obstacles}
        mergeable = False if False in verdicts else None if None in verdicts else True
        fields |= files[0] | {"mergeable": mergeable, "clashes": shown}
        if len(disputes) > len(shown):
            fields["more_clashes"] = len(disputes) - len(shown)
        if several:
            fields["files"] = files
        if code == "conflict" and not landing and _is_hot(view, first.state.path):
            fields["hot"] = True
    if several:
        fields["stale"] = [show(stale.state.path) for stale in refused]
    if rest := refused[_FILES_DETAILED:]:
        names = ", ".join(show(stale.state.path) for stale in rest)
        message += f" {len(rest)} more are stale: {names[:500]}{'…' if len(names) > 500 else '.'}"
    reason = "no_version" if code == "invalid_arguments" else None
    refusal = Refusal(code, message, reason=reason, **fields)
    refusal.path, refusal.shown = first.state.path, diffs
    return refusal


def _few_of_each_kind(shown: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Clashes that do not all fit are best settled together, and for that a sample will do."""
    counts = Counter[str]()
    sample: list[dict[str, Any]] = []
    for each in shown:
        kind = _PARTICULARS.sub("", each["clash"]) + str(sorted(each))
        counts[kind] += 1
        sample += [each] if counts[kind] <= _CLASHES_PER_KIND else []
    return sample


def _file(
    view: View, obstacle: Obstacle, draft: str | None, reader: Reader, max_chars: int, landing: bool
) -> dict[str, Any]:
    stale = obstacle.stale
    state, receipt = stale.state, stale.receipt
    if stale.code == "suspect_write":
        name = view.access.show(state.path)
        return {
            "path": name,
            "diff": None,
            "cause": f"This looks like an accident in {name}. {stale.reason}",
        }
    with view.backend.tables() as sql:
        agents = versions.authors(sql, state.path, receipt.number if receipt else state.number - 1)
    diff = None
    if stale.current is not None and not is_secret(state.path, stale.base, stale.current):
        start = diff_start(view, stale, reader)
        old, new = (as_text(data, stale.encoding) for data in (start, stale.current))
        diff = None if old is None or new is None else show_diff(old, new, max_chars)
    known, shown = None, diff and diff.complete and not landing
    if diff and shown and obstacle.single and receipt and receipt.scope in ("whole", "own"):
        if not diff.text and stale.base == stale.current and receipt.scope == "whole":
            known = receipt
        elif draft:
            known = Receipt(0, "conflict", draft)
    version = view.version(state, known) if state.kind == "file" and state.head else None
    details: dict[str, Any] = {
        "path": view.access.show(state.path),
        "current_version": NEW if state.kind == "absent" else version,
        "current_number": state.number or None,
        "changed_by": agents[0] if agents else state.head and state.head.agent,
        "diff": diff and diff.text,
        "rewritable": known is not None or state.kind == "absent",
        "cause": _cause(view, stale, agents),
    }
    if shown and not stale.moved_to:
        since = receipt.number if receipt and receipt.scope == "partial" else 0
        details["shown"] = Shown(state.path, state.number, state.digest, since=since)
    if stale.repeated and details["diff"]:
        details["diff_shown"] = True
    target = stale.moved_to or (
        receipt and view.moved_to(state.path, receipt.number or state.number)
    )
    if target:
        details["moved_to"] = view.access.show(target)
        details["cause"] = f"{details['path']} was moved to {details['moved_to']}."
    return details


def _cause(view: View, stale: Stale, agents: list[str]) -> str:
    name, receipt = view.access.show(stale.state.path), stale.receipt
    who = ", ".join(agents[:3]) + (" and others" if len(agents) > 3 else "") or "another writer"
    if stale.code == "invalid_arguments":
        cause = f"`expected_version` is missing, and this change to {name} needs it."
        return f"{cause} {stale.reason}".rstrip()
    if stale.code == "invalid_version":
        return (
            f"That is not a version of {name}. A version looks like v7-k3f9x2ab and comes from "
            'reading this file; "new" creates one.'
        )
    if stale.code == "partial_read":
        return f"This could drop text of {name} that you have not seen. {stale.reason}"
    if stale.code == "stale_content":
        return f"Your text for {name} is out of date: {stale.reason}."
    if stale.state.kind == "absent" and receipt:
        cause = f"{name} was deleted by {agents[0] if agents else who}."
    elif not receipt or not receipt.number:
        cause = f"{name} exists already" + (f", last written by {agents[0]}." if agents else ".")
    else:
        cause = f"{name} was changed by {who} after v{receipt.number}."
    return f"{cause} {stale.reason}".rstrip()


def _is_hot(view: View, path: str) -> bool:
    with view.backend.tables() as sql:
        since = sql.now() - _HOT_SECONDS
        return drafts.conflicts_since(sql, path, since, _HOT_CONFLICTS) >= _HOT_CONFLICTS
