"""Turns what other programs did to the files into versions.

They stand under the agent `outside`, unless a lease says which agent's own tool was at work.
"""

import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..base.digest import digest_of
from ..base.limits import MAX_FILE_BYTES
from ..base.paths import within
from ..base.records import DISPLACED, OUTSIDE, REINSTATED, SEEN, Packed, State, VersionRow
from ..db.sqlite import coverage
from ..db.tables import audit, blobs, leases, versions
from ..db.tables.audit import Event
from ..db.tables.blobs import Blobs
from ..db.tables.leases import EXCLUSIVE, Lease
from ..db.tables.sql import Sql
from . import keeping

_MOST_SEPARATE = 20
_CLOCK_SLACK_SECONDS = 0.02
"""A file's times come from a coarser clock, and so may lag behind."""


class Author(NamedTuple):
    agent: str = OUTSIDE
    tool: str = OUTSIDE
    note: str | None = None
    edits: bool = False
    """It changed a passage that it chose, and did not save a whole text."""
    looked_first: bool = False
    """The path was looked at beforehand, so a file with no history there is a new one."""
    candidates: tuple[str, ...] = ()


def has_changed(state: State) -> bool:
    head = state.head
    return state.size <= MAX_FILE_BYTES and state.digest != (head.digest if head else None)


def needs_record(state: State, lazy: bool = False) -> bool:
    """Tell whether the history lacks this state, or a text of it that is to be kept."""
    head = state.head
    return has_changed(state) or bool(head and head.blob is None and keeps_text(state, lazy))


def keeps_text(state: State, lazy: bool) -> bool:
    """Tell whether a look keeps a file's text. A lazy one may send nobody any of it."""
    if not state.digest or state.size > MAX_FILE_BYTES:
        return False
    wanted = not lazy or keeping.continues_history(state) or keeping.is_small_text(state)
    return wanted and not state.is_secret()


def pack(sql: Sql, texts: Blobs, state: State) -> Packed | None:
    if not state.digest or state.is_secret():
        return None
    base = blobs.bases(sql, [state.blob]).get(state.blob) if state.blob else None
    return blobs.pack(state.read(0, state.size), base, texts.text_of(sql, state.head))


def next_entry(state: State, now: float, commit: int = 0, *, new: bool = False) -> VersionRow:
    """Return the version that a changed state becomes. With no history it is `new`, or seen."""
    if state.head is None:
        action = "create" if new else SEEN
    else:
        action = "delete" if not state.digest else "write" if state.head.digest else "create"
    what = (None, state.size, state.digest, None, None)
    return VersionRow(0, state.path, state.number + 1, commit, now, OUTSIDE, action, *what)


def record(
    sql: Sql, states: Sequence[State], packed: Mapping[str, Packed | None], joining: int = 0
) -> list[VersionRow]:
    """Make the states their paths' heads, in one commit for each author.

    First sightings belong to no commit. A few changes from outside are separate saves, so each is
    a commit that can be undone alone. Many are a checkout or a build, and share one: the commit
    `joining`, if nothing has happened since.
    """
    now, at_work, commits = sql.now(), leases.live(sql), dict[Author, int]()
    new = coverage.covered(sql, [state.path for state in states if state.head is None])
    in_bulk = sum(bool(each.head or each.path in new) for each in states) > _MOST_SEPARATE
    if in_bulk and joining and audit.is_last_observed(sql, joining):
        commits[Author()] = joining
    heads: list[VersionRow] = []
    for state in states:
        text = packed.get(state.path)
        blob = text and blobs.save(sql, state.digest or b"", state.size, text)
        if state.head and not has_changed(state):
            versions.set_text(sql, state.head.id, blob)
            heads.append(state.head._replace(blob=blob))
            continue
        author = _author_of(state.path, at_work) if at_work else Author()
        entry = next_entry(state, now, new=state.path in new or author.looked_first)
        if blob:
            entry = entry._replace(blob=blob)
        if entry.action != SEEN:
            call = Author(author.agent, author.tool, author.note)
            if call not in commits or (author.agent == OUTSIDE and not in_bulk):
                commits[call] = _new_commit(sql, state.path, now, author.agent, author.tool)
            action = "edit" if author.edits and entry.action == "write" else entry.action
            entry = entry._replace(
                commit=commits[call], agent=author.agent, action=action, note=author.note
            )._replace(candidates=author.candidates)
        heads.append(versions.add(sql, entry, state.stamp))
    return heads


def record_displaced(sql: Sql, texts: Blobs, path: str, data: bytes, kept_in: str | None) -> None:
    """Keep bytes that were written to a file after casgate had replaced it.

    They are not in the file, so its text follows as a further version, and the last version is
    still the file.
    """
    head, stamp = versions.heads(sql, [path]).get(path, (None, None))
    now = sql.now()
    state = State(path, "file", head, len(data), digest_of(data), data)
    text = None if kept_in else pack(sql, texts, state)
    entry = next_entry(state, now, _new_commit(sql, path, now))._replace(
        action=DISPLACED,
        note="written while casgate replaced the file"
        + (f"; kept in {kept_in}" if kept_in else ""),
        blob=text and blobs.save(sql, state.digest or b"", state.size, text),
    )
    versions.add(sql, entry)
    size, digest, blob = (head.size, head.digest, head.blob) if head else (0, None, None)
    again = entry._replace(number=entry.number + 1, action=REINSTATED, note=None)
    versions.add(sql, again._replace(size=size, digest=digest, blob=blob), stamp)


def _new_commit(sql: Sql, path: str, now: float, agent: str = OUTSIDE, tool: str = OUTSIDE) -> int:
    outcome = audit.OBSERVED if agent == OUTSIDE else audit.WRITTEN
    return audit.add(sql, Event(now, agent, tool, outcome, path))


def _author_of(path: str, leases: Sequence[Lease]) -> Author:
    """Name the agent that was at work on a path. If there were several, say so and name none."""
    suspects = [each for each in leases if each.kind in EXCLUSIVE and each.path == path]
    if not suspects:
        running = [each for each in leases if each.kind == "run" and within(path, each.path)]
        changed = _changed_at(path) if running else None
        running = [each for each in running if not changed or each.started <= changed]
        naming = {each.call for each in leases if each.kind == "name" and each.path == path}
        suspects = [each for each in running if each.call in naming] or running
    agents = sorted({each.agent for each in suspects})
    if len(agents) > 1:
        return Author(candidates=(*agents, OUTSIDE))
    if not agents:
        return Author()
    lease = suspects[-1]
    return Author(lease.agent, lease.tool, lease.note, lease.kind == "edit", lease.kind != "run")


def _changed_at(path: str) -> float | None:
    try:
        found = os.lstat(path)
    except OSError:
        return None
    return max(found.st_mtime, found.st_ctime) + _CLOCK_SLACK_SECONDS
