"""Says which drafts still wait, under their files' present names, and what became of the rest."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Literal, NamedTuple

from .. import merge
from ..base.errors import GateError
from ..base.names import author, covers
from ..base.paths import within
from ..base.records import Draft, VersionRow
from ..base.requests import Change
from ..base.signing import number_in
from ..db.tables import audit, drafts, history, versions
from ..db.tables.sql import Sql
from ..text import content
from ..text.edits import NoMatch
from ..view import View
from .in_git import holds

_SEARCHED = 200
_LATER_WRITES = 2


class Fate(NamedTuple):
    state: Literal["waiting", "landed", "settled", "replaced", "dropped"]
    """A draft is `settled` if its changes reached the file in another way."""
    commit: int | None = None


def waiting(
    view: View, places: Sequence[str], limit: int, agent: str | None = None, after: float = 0
) -> list[Draft]:
    """List the waiting drafts at or below the places that are newer than `after`, newest first."""
    with view.backend.tables() as sql:
        found = {d.id: d for place in places for d in drafts.waiting(sql, place, limit + _SEARCHED)}
        moved = drafts.waiting_on_moved_files(sql, limit + _SEARCHED)
    for draft in moved:
        followed = follow(view, draft)
        if draft.id in found or any(within(p, place) for p in followed.paths for place in places):
            found[draft.id] = followed
    wanted = (
        draft
        for draft in sorted(found.values(), key=lambda each: -each.time)
        if draft.time > after and covers(agent, draft.agent)
        if all(map(view.access.allows, draft.paths))
    )
    settled: dict[str, int] = {}

    def waits(draft: Draft) -> bool:
        if (commit := _settled_by(view, draft)) is not None:
            settled[draft.id] = commit
        return commit is None

    listed = list(islice(filter(waits, wanted), limit))
    if settled:
        # This is recorded so that a later edit of the same lines does not bring the draft back.
        with suppress(GateError), view.backend.transaction() as sql:
            for name, commit in settled.items():
                drafts.supersede(sql, [name], commit)
    return listed


def follow(view: View, draft: Draft) -> Draft:
    """Return the draft with the paths that its files have now."""
    found = view.draft(draft.id)
    targets: dict[str, str | None] = {}
    for change in found[1].changes if found else ():
        with view.backend.tables() as sql:
            base = _base(sql, change, draft)
        targets[change.path] = (
            view.moved_to(base.path, base.number) if base and base.digest else None
        )
    return replace(draft, paths=[targets.get(path) or path for path in draft.paths])


def fates(view: View, names: Sequence[str]) -> dict[str, Fate]:
    """Say what is recorded of each draft that is still kept."""
    with view.backend.tables() as sql:
        rows = drafts.endings(sql, names)
        commits = [each for row in rows for each in row[1:] if each]
        events = audit.get(sql, commits)
        known = history.commits_with_versions(sql, commits)

    def fate(landed: int | None, superseded: int | None) -> Fate:
        if landed in events and events[landed].outcome == audit.DROPPED:
            return Fate("dropped")
        if landed is not None:
            return Fate("landed", landed if landed in known else None)
        if superseded:
            return Fate("settled", superseded if superseded in known else None)
        return Fate("waiting" if superseded is None else "replaced")

    return {name: fate(landed, superseded) for name, landed, superseded in rows}


def fate_of(view: View, draft: Draft) -> Fate:
    """Say what became of a draft, having looked whether its changes are in the files by now."""
    fate = fates(view, [draft.id]).get(draft.id, Fate("dropped"))
    if fate.state == "waiting" and (commit := _settled_by(view, follow(view, draft))) is not None:
        return Fate("settled", commit or None)
    return fate


def outcome_of(view: View, change: Change, base: bytes | None) -> bytes | None:
    """Return the bytes that a change makes of its base, or None if that cannot be told."""
    try:
        if change.action == "write":
            return content.written(change, base or b"", "")
        if change.action == "restore":
            return view.past(view.state(change.path), change.number or 0)[1]
        if base is not None and change.action == "edit":
            return merge.edited(change, base, "")[0]
        if base is not None and change.action == "append":
            return base + content.appended(change, base[:3], base[-content.APPEND_CONTEXT :], "")
    except (GateError, NoMatch):
        return None
    return b"" if change.action == "delete" else None


def _settled_by(view: View, draft: Draft) -> int | None:
    """Return the commit after which the files had all of a draft's changes, if there is one."""
    with view.backend.tables() as sql:
        heads = tuple(head for head, _ in versions.heads(sql, draft.paths).values())
    unsettled = view.backend.caches.unsettled
    if unsettled.get((draft.id, heads)) or not (found := view.draft(draft.id)):
        return None
    commits: list[int] = []
    for change in found[1].changes:
        if change.action == "mkdir":
            continue
        if not (version := _version_with(view, change, draft)):
            unsettled.put((draft.id, heads), True)
            return None
        commits.append(version.commit)
    return max(commits, default=None)


def _version_with(view: View, change: Change, draft: Draft) -> VersionRow | None:
    """Find a change in its writer's next versions of the file, or in the file as it is."""
    with view.backend.tables() as sql:
        base = _base(sql, change, draft)
        path, removal = change.path, None
        if base and base.digest:
            path, removal = versions.follow(sql, base.path, base.number)
        head = versions.heads(sql, [path]).get(path, (None,))[0]
        later = versions.following(sql, path, base.number if base else 0, 50)
    if change.action == "delete":
        return removal
    if change.action == "move":
        return head if path == change.destination and not removal else None
    before = view.text_of(base) if base and base.digest else b""
    after = outcome_of(view, change, before)
    if before is None or after is None or not head or not view.access.allows(path):
        return None
    own = [e for e in later if e.time > draft.time and author(e.agent) == author(draft.agent)]
    for each in dict.fromkeys([*own[:_LATER_WRITES], head]):
        if each != base and holds(path, before, after, view.text_of(each), change.encoding):
            return each
    return None


def _base(sql: Sql, change: Change, draft: Draft) -> VersionRow | None:
    """Return the version that a change names, or else the one that it met."""
    number = number_in(change.expected_version or "")
    if number == 0:
        return None
    named = versions.at(sql, change.path, number) if number else None
    return named or versions.at_time(sql, change.path, draft.time)
