"""Tells an agent, once, what has happened to the files that it has seen or written."""

import json
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress

from ..base.errors import GateError
from ..base.names import author
from ..base.records import DISPLACED, SEEN, VersionRow
from ..db.tables import versions
from ..history.origin import BLIND
from ..history.overwritten import LossFinder, steps_in
from ..text.encoding import as_text
from ..view import View
from .branch import branch_notices
from .layout import same_words
from .memory import Memory, Record
from .own_work import may_be_own, take_in

SOURCES: list[Callable[[View, Memory], Iterable[str]]] = [branch_notices]
"""Each of these may add notices of its own. It runs after every change, so it has to be quick."""

_VERSIONS_WATCHED = 24
_COMPARED_BYTES = 4 * 1024 * 1024
_SETTLED_SECONDS = 0.05
"""A file's time says nothing until the clock has moved on from it."""
_NOTE_CHARS = 120
_LINE_CHARS = 600
_AUTHORS_NAMED = 3


def collect(view: View, memory: Memory, *, can_recover: bool, asked: float) -> list[str]:
    """Return the notices that were due at the time `asked`, and mark them as given."""
    # Many clients may share one memory. A look at its files serves all that were waiting for it.
    with memory.look_since(asked) as records:
        return _collect(view, memory, can_recover, records)


def _collect(
    view: View, memory: Memory, can_recover: bool, records: dict[str, Record]
) -> list[str]:
    changed: defaultdict[str, list[str]] = defaultdict(list)
    lost: defaultdict[str, list[str]] = defaultdict(list)
    losers = set[str]()
    updates: list[tuple[str, Record, Record]] = []
    suspects = _suspects(view, records)
    if len(unsure := [path for path, record, _ in suspects if not record.written]) > 1:
        with suppress(GateError):
            view.load(unsure, unsure)  # One look at all is quicker, if none of them fails.
    for path, record, mark in suspects:
        # A file that has become unreadable must not cost the notices about the others.
        with suppress(GateError):
            newest = record.written or view.state(path, lazy=True).number
            update = record._replace(told=max(newest, record.told), mark=mark, written=0)
            if newest > record.told:
                with view.backend.tables() as sql:
                    past = versions.recent(sql, path, newest + 1, _VERSIONS_WATCHED)
                if any(
                    each.number > record.told and may_be_own(memory.name, each) for each in past
                ):
                    take_in(view, memory, path)
                news = [each for each in past if _is_news(each, record, memory)]
                if found := _overwriter(view, record.own, past, news):
                    culprit, loser = found
                    losers.add(author(loser))
                    lost[_signed([culprit])].append(path)
                    update = update._replace(warned=True)
                elif unseen := _unseen(view, memory, record, past[:1], news):
                    changed[_what_happened(view, unseen)].append(path)
                    update = update._replace(warned=True)
            updates.append((path, record, update))
    notices = [notice for source in SOURCES for notice in source(view, memory)]
    for path, record, update in updates:
        memory.amend(path, lambda now, r=record, u=update: _merged(now, r, u))
    if lost:
        call = _recovery(view, [path for paths in lost.values() for path in paths], losers)
        advice = f"To bring it back and keep the rest, call revert_changes with {call}."
        notices.append(
            f"Your work was overwritten in {_listed(view, lost)}. "
            + (advice if can_recover else "Read the file again, and redo your change.")
        )
    if changed:
        notices.append(f"Since you saw it: {_listed(view, changed)}.")
    return memory.take_queued() + notices


def _recovery(view: View, paths: list[str], agents: set[str]) -> str:
    """Return the arguments that recover all of these files, and as few others as can be."""
    picks = {"by": next(iter(agents))} if len(agents) == 1 else {}
    picks = {"path": view.access.show(paths[0])} if len(paths) == 1 else picks
    return json.dumps({"recover": True} | picks, ensure_ascii=False)


def _suspects(
    view: View, records: dict[str, Record]
) -> list[tuple[str, Record, tuple[int, float] | None]]:
    """List the files that may have changed, with their marks. A look costs a `stat` for each."""
    found: list[tuple[str, Record, tuple[int, float] | None]] = []
    others: list[str] = []
    for path, record in records.items():
        if record.written:
            found.append((path, record, None))
        elif record.sight or record.own:
            others.append(path)
    settled = time.time() - _SETTLED_SECONDS
    for path, details in zip(others, view.backend.details(others) if others else (), strict=True):
        mark = details or (-1, 0.0)
        if mark != records[path].mark and view.access.allows(path):
            found.append((path, records[path], mark if mark[1] < settled else None))
    return found


def _is_news(entry: VersionRow, record: Record, memory: Memory) -> bool:
    own = entry.number in record.own or (memory.remote and author(entry.agent) == memory.name)
    own = own or may_be_own(memory.name, entry)
    return entry.number > record.told and entry.action not in (SEEN, DISPLACED) and not own


def _unseen(
    view: View, memory: Memory, record: Record, newest: list[VersionRow], news: list[VersionRow]
) -> list[VersionRow]:
    """Return the versions that the agent should hear of, newest first."""
    sight = record.sight
    # An agent that keeps changing a busy file would otherwise be told so with every change.
    if not (news and sight) or (record.warned and record.written):
        return []
    if sight.is_exactly(newest[0].digest):
        return []
    unseen = [each for each in news if each.number > max(sight.number, record.refused)]
    if unseen and _knows_its_words(view, memory, newest[0]):
        take_in(view, memory, newest[0].path)
        return []
    return unseen


def _knows_its_words(view: View, memory: Memory, newest: VersionRow) -> bool:
    """Pages may have shown the changes, and a formatter's are no news."""
    if not newest.digest or newest.size > _COMPARED_BYTES:
        return False
    state = view.state(newest.path, lazy=True)
    believed, current = as_text(memory.text(view, state)), as_text(state.read(0, state.size))
    return believed is not None and current is not None and same_words(believed, current)


def _overwriter(
    view: View, own: tuple[int, ...], past: list[VersionRow], news: list[VersionRow]
) -> tuple[VersionRow, str] | None:
    """Find the version that undid an own change which is still missing, and that change's agent."""
    suspects = [each for each in news if each.action in BLIND and each.size < _COMPARED_BYTES]
    if not (own and suspects) or past[0].other:
        return None
    finder = LossFinder(view)
    # Busy files ask often, and one comparison with the newest version mostly settles it.
    missing = {
        step.after.number
        for step in steps_in(past)
        if step.after.number in own and finder.parts_lost(step, past[0])
    }
    finder = LossFinder(view)  # This one has a budget of its own.
    for entry in suspects if missing else ():
        for loss in finder.undone_by(entry):
            if loss.number in missing:
                return entry, loss.agent
    return None


def _merged(now: Record, was: Record, update: Record) -> Record:
    """Keep what another call has recorded meanwhile."""
    told = max(now.told, update.told)
    if now.written != was.written:
        return now._replace(told=told)
    return now._replace(told=told, warned=update.warned, mark=update.mark, written=0)


def _what_happened(view: View, news: list[VersionRow]) -> str:
    last, verb = news[0], "changed"
    if not last.digest:
        moved = last.other and view.access.allows(last.other)
        verb = f"moved to {_plain(view.access.show(last.other or ''))}" if moved else "deleted"
    return f"{verb} {_signed(news if last.digest else [last])}"


def _signed(entries: list[VersionRow]) -> str:
    """Say who made some versions, each with the latest note that it gave."""
    notes: dict[str, str | None] = {}
    for entry in entries:
        notes[entry.agent] = notes.get(entry.agent) or entry.note
    named = [
        f"{agent} ({_quoted(note)})" if note else agent
        for agent, note in list(notes.items())[:_AUTHORS_NAMED]
    ]
    return f"by {', '.join(named)}{' and others' * (len(notes) > _AUTHORS_NAMED)}"


def _listed(view: View, groups: dict[str, list[str]]) -> str:
    """Put each group's files before its text, for as long as that makes one short line."""
    parts: list[str] = []
    chars, left_out = 0, 0
    for text, paths in groups.items():
        names: list[str] = []
        for path in paths:
            if chars < _LINE_CHARS:
                names.append(_plain(view.access.show(path)[-_LINE_CHARS // 2 :]))
                chars += len(names[-1]) + 2
        left_out += len(paths) - len(names)
        if names:
            parts.append(f"{', '.join(names)} {text}")
            chars += len(text)
    return "; ".join(parts + [f"and {left_out} more"] * bool(left_out))


def _quoted(note: str) -> str:
    """Quote a note, which another agent wrote and which must not pass for casgate's own words."""
    cut = note[:_NOTE_CHARS] + "…" * (len(note) > _NOTE_CHARS)
    return _plain(json.dumps(cut, ensure_ascii=False))


def _plain(text: str) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
