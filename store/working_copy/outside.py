"""Turns what other programs did to the files into versions.

They stand under the agent `outside`, unless it is sure which agent's own tool was at work.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise

from ..base.digest import digest_of
from ..base.limits import MAX_FILE_BYTES
from ..base.records import (
    DISPLACED,
    FOUND,
    OUTSIDE,
    REINSTATED,
    RETURNED,
    SEEN,
    Packed,
    State,
    VersionRow,
)
from ..db.sqlite import copies, coverage, deleted_modes
from ..db.tables import audit, blobs, undone, versions
from ..db.tables.audit import Event
from ..db.tables.blobs import Blobs
from ..db.tables.sql import Sql
from . import keeping
from .authorship import Author, Authorship

_MOST_SEPARATE = 20
_VERSIONS_AWAY = 20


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
    sql: Sql,
    states: Sequence[State],
    packed: Mapping[str, Packed | None],
    authorship: Authorship,
    joining: dict[Author, int] | None = None,
) -> list[VersionRow]:
    """Make the states their paths' heads, in one commit for each author.

    First sightings belong to no commit. A few changes from outside are separate saves, so each is
    a commit that can be undone alone. Many are a checkout or a build, and share one. `joining`
    has the commits of a scan's earlier batches, which go on if nothing has happened since.
    """
    now, commits = sql.now(), {} if joining is None else joining
    new = coverage.covered(sql, [state.path for state in states if state.head is None])
    in_bulk = sum(bool(each.head or each.path in new) for each in states) > _MOST_SEPARATE
    if commits and not (in_bulk and max(commits.values()) == audit.latest(sql)):
        commits.clear()
    if joining is None:  # A scan has noted the modes itself.
        deleted_modes.note_present(sql, [state.path for state in states])
    heads: list[VersionRow] = []
    for state in states:
        head, path, text = state.head, state.path, packed.get(state.path)
        blob = text and blobs.save(sql, state.digest or b"", state.size, text)
        if head and not has_changed(state):
            versions.set_text(sql, head.id, blob)
            heads.append(head._replace(blob=blob))
            continue
        if head and head.digest and not head.blob:
            copies.give_up(sql, head, to_history=authorship.is_in_reach(path))
        author = authorship.of(path, is_new=not (head and head.digest))
        entry = next_entry(state, now, new=path in new or author.looked_first)
        if blob:
            entry = entry._replace(blob=blob)
        if entry.action == SEEN and joining is not None and (names := author.agents()):
            # The first scan has come after a command, and the file may have had other changes.
            entry, author = entry._replace(action=FOUND), Author(candidates=(*names, OUTSIDE))
        if entry.action != SEEN:
            call = Author(author.agent, author.tool, author.note, author.candidates)
            if call not in commits or (call == Author() and not in_bulk):
                commits[call] = _new_commit(sql, path, now, author.agent, author.tool)
            entry = signed(sql, entry._replace(commit=commits[call]), author)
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


def signed(sql: Sql, entry: VersionRow, author: Author) -> VersionRow:
    """Give a version its author. A text that git brings back keeps the one that it had."""
    past = versions.recent(sql, entry.path, entry.number, _VERSIONS_AWAY) if author.brings else []
    for away, earlier in pairwise(past):
        if earlier.digest == entry.digest:
            # To take a text away and to bring it back leaves nothing to undo.
            if away.candidates or "git" in (away.note or ""):
                undone.add(sql, [away], entry.commit)
            return entry._replace(agent=earlier.agent, action=RETURNED)
    action = "edit" if author.edits and entry.action == "write" else entry.action
    return entry._replace(
        agent=author.agent, action=action, note=author.note, candidates=author.candidates
    )
