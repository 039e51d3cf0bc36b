"""Takes note of what a client's own tool has done, and says if that took back unseen work."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from ..access import Access
from ..base.errors import GateError
from ..base.names import author
from ..base.records import RETURNED, VersionRow
from ..commit.suspect import doubts
from ..db.tables import history
from ..db.tables.history import Period
from ..history.overwritten import LossFinder
from ..knowledge.memory import Memory
from ..knowledge.own_work import version_before
from ..text.encoding import as_text
from ..view import View, look
from . import copying, git_notices, presumed
from .running import Running

_MOST_NEW_FILES = 100
"""Of the files that an agent had not seen, it remembers this many from one call."""
_MOST_COMPARED = 100
_MOST_NAMED = 5


def conclude(access: Access, memory: Memory, running: Running, *, crowd: bool) -> list[VersionRow]:
    """Take note of the call's versions since the last time, and return them."""
    with access.backend.tables() as sql:
        period = Period(running.position, sql.position())
        found = history.changes_by(sql, running.agent, period)
    running.position = period.end
    if made := [each for each in found if _may_be_from(each, running, memory)]:
        copying.fill_in_from_git(access.backend, made)
        look(access, lambda view: _take_note(view, memory, running, made, crowd))
    return made


def _may_be_from(entry: VersionRow, running: Running, memory: Memory) -> bool:
    if entry.path in running.logs or not (running.folders or entry.path in running.files):
        return False
    if entry.action == RETURNED:
        return running.kind != "run"
    if entry.candidates:
        return running.agent in entry.candidates
    if entry.agent == running.agent and "casgate" in (running.call.command or ""):
        # Its commands, such as `undo`, sign with the agent's name and a note of their own.
        return entry.number not in memory.record(entry.path).own
    return entry.note == running.note


def _take_note(
    view: View, memory: Memory, running: Running, made: list[VersionRow], crowd: bool
) -> None:
    whole = running.whole_texts()
    checked = {path: number for path, number in running.checked.items() if path in whole}
    removed = _removed_unseen(view, memory, made)
    moved = {path: gone for gone in removed for path in _new_names(gone, running, made)}
    if notice := (
        git_notices.of_wipe(view.access, running, made)
        or _taken_back(view, memory, made)
        or _replaced_late(view, made, checked)
        or _undid_presumed(view, memory, running)
        or _lost_with_file(view, memory, [each for each in removed if each not in moved.values()])
    ):
        memory.tell(notice)
    for notice in _accidents(view, running, made):
        memory.tell(notice)
    own = [entry for entry in made if not crowd and _is_own(entry, running, memory)]
    # A person may have saved a file meanwhile, and the agent has not seen that.
    if not running.on_time:
        own = [each for each in own if each.path in whole or _as_planned(view, running, each)]
    doubtful = {each for each in own if presumed.is_doubtful(view, memory, running, each)}
    _remember(view, memory, own, whole, blind=running.call.command is not None)
    for entry in own:
        if entry.path in moved:
            # A move shows nothing of what the agent has missed.
            memory.mark_partly_read(entry.path)
        elif entry in doubtful:
            memory.presume(entry.path, entry.number)


def _is_own(entry: VersionRow, running: Running, memory: Memory) -> bool:
    """What git has brought is the agent's own doing, but makes no file known that it never saw."""
    is_brought = entry.agent != running.agent or entry.action == RETURNED
    return not entry.candidates and (not is_brought or memory.sight(entry.path) is not None)


class _Removal(NamedTuple):
    entry: VersionRow
    before: VersionRow


def _removed_unseen(view: View, memory: Memory, made: Sequence[VersionRow]) -> list[_Removal]:
    """List the removals of files that were no longer as the agent had seen them."""
    found: list[_Removal] = []
    for entry in made:
        sight = None if entry.digest else memory.sight(entry.path)
        if sight and (before := version_before(view, entry)):
            current = sight.is_exactly(before.digest)
            with suppress(GateError):  # A link may have taken the file's place.
                believed = None if current else memory.text(view, view.state(entry.path))
                current |= believed is not None and believed == view.text_of(before)
            if sight.has_no_text or not current:
                found.append(_Removal(entry, before))
    return found


def _new_names(gone: _Removal, running: Running, made: Sequence[VersionRow]) -> list[str]:
    moves = [each.destination for each in running.call.changes if each.path == gone.entry.path]
    return [each.path for each in made if each.digest == gone.before.digest or each.path in moves]


def _lost_with_file(view: View, memory: Memory, removed: Sequence[_Removal]) -> str | None:
    for entry, before in removed:
        if (sight := memory.sight(entry.path)) and not sight.is_exactly(before.digest):
            name = _quoted(view.access.show(entry.path))
            return (
                f"That removed {name}, with changes that you had not seen. To bring it back, call "
                f'revert_changes with {{"commit": {entry.commit}, "path": {name}}}.'
            )
    return None


def _remember(
    view: View, memory: Memory, made: Sequence[VersionRow], whole: Collection[str], *, blind: bool
) -> None:
    """Note the agent's own changes. It knows all of the `whole` files, and of those it created."""
    new_files = 0
    for entry in made:
        new_files += memory.sight(entry.path) is None
        if new_files <= _MOST_NEW_FILES or memory.sight(entry.path):
            before = version_before(view, entry)
            digest = before and before.digest
            known = entry.path in whole or not digest
            memory.wrote(entry.path, entry.number, entry.digest, digest, whole=known, blind=blind)


def _taken_back(view: View, memory: Memory, made: Sequence[VersionRow]) -> str | None:
    """Say which changes that the agent had not seen are gone."""
    finder, lost, shared = LossFinder(view), dict[str, list[str]](), False
    for entry in [each for each in made if each.number > 2][:_MOST_COMPARED]:
        sight = memory.sight(entry.path)
        if sight and sight.number >= entry.number - 1:
            continue
        losses = finder.undone_by(entry)
        agents = [loss.agent for loss in losses if not sight or loss.number > sight.number]
        if agents := [each for each in agents if author(each) != memory.name]:
            lost[view.access.show(entry.path)] = agents
            shared |= len(entry.candidates) > 2
    if not lost:
        return None
    names = list(lost)
    files = ", ".join(map(_quoted, names[:_MOST_NAMED])) + " and more" * (len(names) > _MOST_NAMED)
    who = ", ".join(list(dict.fromkeys(a for each in lost.values() for a in each))[:_MOST_NAMED])
    culprit = "Your command, or another agent's that ran with it," if shared else "That"
    place = _quoted(names[0] if len(names) == 1 else ".")
    return (
        f"{culprit} took back changes by {who} that you had not seen, in {files}. To bring them "
        f'back and keep the rest, call revert_changes with {{"recover": true, "path": {place}}}.'
    )


def _replaced_late(
    view: View, made: Sequence[VersionRow], checked: Mapping[str, int]
) -> str | None:
    """Say if a whole write replaced a version that came after its check, as during a prompt."""
    for entry in made:
        before = version_before(view, entry) if entry.path in checked else None
        if before and before.digest and before.number > checked[entry.path]:
            if before.agent == entry.agent:
                continue
            name = _quoted(view.access.show(entry.path))
            return (
                f"{before.agent} wrote {name} while your write was waiting, and yours has replaced "
                f'that text. Call read_file with {{"path": {name}, "at": {before.number}}}, and '
                "put back what is missing."
            )
    return None


def _undid_presumed(view: View, memory: Memory, running: Running) -> str | None:
    """Say if a command whose text was not known beforehand undid what may be a person's save."""
    for path, text in running.overwrites.items():
        sight = memory.sight(path)
        if text is None and path in running.checked and sight and sight.presumed:
            state = view.state(path)
            if base := presumed.last_before_undone(view, memory, state, as_text(state.data) or ""):
                name = _quoted(view.access.show(path))
                return (
                    f"That undid a change to {name} which was made while your script ran, perhaps "
                    f'by a person. To see it, call read_file with {{"path": {name}, "at": '
                    f"{base.number + 1}}}."
                )
    return None


def _accidents(view: View, running: Running, made: Sequence[VersionRow]) -> Iterator[str]:
    """Say which of the new texts look like accidents."""
    for path, entry in {each.path: each for each in made if each.path in running.planned}.items():
        if found := doubts(path, running.replaced[path] or b"", running.planned[path]):
            name = view.access.show(path)
            line = f"Your change to {name} landed, but looks like an accident. {found[0].reason}"
            if view.text_of(version_before(view, entry)) is not None:
                call = f'{{"commit": {entry.commit}, "path": {_quoted(name)}}}'
                line += f" To undo it, call revert_changes with {call}."
            yield line


def _as_planned(view: View, running: Running, entry: VersionRow) -> bool:
    if (planned := running.planned.get(entry.path)) is None:
        return True
    before = running.checked.get(entry.path, 0) < entry.number - 1  # That change is on record.
    return before or planned.split() == (view.text_of(entry) or b"").split()


def _quoted(name: str) -> str:
    return json.dumps(name, ensure_ascii=False)
