"""Decides whether a client's own tool may go ahead.

The tool's changes carry no versions. This gives each the version that its agent's memory stands
for, and the commit path then decides as it would for casgate's own tools.
"""

from base64 import b64encode
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from ..base.errors import GateError
from ..base.limits import MAX_MERGE_BYTES
from ..base.names import author
from ..base.records import OUTSIDE, SEEN, Actor, State, VersionRow
from ..base.requests import Batch, Change, Edit
from ..base.signing import NEW, PARTIAL, WHOLE, Receipt
from ..commit import refusals
from ..commit.pipeline import commit
from ..commit.refusals import Refusal
from ..commit.request import Job
from ..db.tables import claims, versions
from ..knowledge.edit_check import edits_unseen_lines
from ..knowledge.layout import reformatted
from ..knowledge.memory import Memory
from ..knowledge.own_work import take_in
from ..losses import RECENT_SECONDS, RECENT_VERSIONS
from ..merge import addresses
from ..text.edits import NoMatch
from ..text.encoding import BASE64, as_text
from ..text.endings import to_lf
from ..view import View
from . import notebook, presumed
from .calls import CellEdit
from .running import Running

_BLANK_BYTES = 16


class CallCheck:
    """Collects one call's changes, and then checks them together."""

    def __init__(
        self, view: View, memory: Memory, offers: dict[str, str | None], aliases: Collection[str]
    ) -> None:
        self._view = view
        self._memory = memory
        self._offers, self._aliases = offers, aliases
        self._changes: list[Change] = []
        self._keep_draft = True
        self._needs_reading: tuple[str, int] | None = None

    def add_call(self, running: Running) -> None:
        call = running.call
        for change in call.changes:
            if change.path in running.checked:
                self._add(change)
        for path in running.overwrites.keys() & running.checked.keys():
            self._add_overwrite(path, running.overwrites[path])
        for path in running.may_overwrite:
            if self._is_stale(self._state(path, lazy=True)):
                self._add_overwrite(path, None)
        if call.cell and call.cell.path in running.checked:
            self._add_cell(call.cell)

    def _add(self, change: Change) -> None:
        state = self._state(change.path)
        if change.action == "write":
            version = self._version_for_rewrite(state, change.content)
            self._changes.append(change._replace(expected_version=version))
        elif change.action == "edit":
            self._changes += self._edit(state, change)
        elif change.action == "delete":
            if state.kind == "file":
                version = self._version_for_discarding(state) or self._view.version(state)
                self._changes.append(change._replace(expected_version=version))
        else:
            if change.destination:
                self._add_replaced(self._state(change.destination))
            self._changes.append(change)

    def _add_overwrite(self, path: str, text: str | None) -> None:
        """Add a command's overwriting of a file, with the new text if that is known."""
        state = self._state(path, lazy=True)
        version = self._version_for_discarding(state, text)
        if text is not None:
            version = version or self._view.version(state, WHOLE)
            self._changes.append(Change("write", path, version, text))
        elif version:
            self._changes.append(Change("write", path, version))
            self._keep_draft = False

    def _add_cell(self, edit: CellEdit) -> None:
        """Add a cell's edit. If the cell has changed unseen, that is a stale write of the file."""
        state = self._state(edit.path)
        if edit.mode != "insert" and self._is_stale(state):
            known = self._memory.text(self._view, state) or b""
            was, now = (notebook.source_of(each, edit.cell) for each in (known, state.data or b""))
            if was is not None and was != now:
                version = self._version_seen(state, WHOLE)
                self._changes.append(
                    Change("write", edit.path, version, notebook.edited(known, edit))
                )

    def check(self, actor: Actor, paths: Sequence[str]) -> dict[str, bytes]:
        """Raise a `Refusal`, or return the bytes that the files are expected to get."""
        with self._view.backend.tables() as sql:
            held = [each for each in claims.live(sql) if each.granted]
        own, claim = {actor.agent, *self._aliases}, None
        for each in claims.touching(held, paths):
            if author(each.holder) in own:
                actor = replace(actor, agent=each.holder)
            else:
                claim = each
        try:
            planned = self._run(self._changes, actor)
        except Refusal:
            raise
        except GateError:
            # Bytes cannot fail to decode or to match, so this still checks the versions.
            writes = [_as_bytes(each) for each in self._changes if each.action == "write"]
            deletes = [each for each in self._changes if each.action == "delete"]
            planned = self._run([*writes, *deletes], actor)
        if claim:
            raise refusals.claimed(self._view, claim, None)
        if self._needs_reading:
            self._memory.was_refused(*self._needs_reading)
            name = self._view.access.show(self._needs_reading[0])
            raise Refusal(
                "conflict",
                f"{name} has changed since you read it, and your edit does not match exactly one "
                "place in it.",
            )
        return planned

    def _state(self, path: str, *, lazy: bool = False) -> State:
        state, sight = self._view.state(path, lazy=lazy), self._memory.sight(path)
        if sight and not sight.is_exactly(state.digest):
            take_in(self._view, self._memory, path)
        return state

    def _add_replaced(self, target: State) -> None:
        """A client's move replaces what is in its way, which takes the knowledge of a rewrite."""
        if target.kind != "file":
            return
        version = self._version_for_rewrite(target)
        # A partial version would allow a delete, but is refused in a write.
        is_partial = version == self._view.version(target, PARTIAL)
        self._changes.append(Change("write" if is_partial else "delete", target.path, version))
        self._keep_draft &= not is_partial

    def _run(self, changes: list[Change], actor: Actor) -> dict[str, bytes]:
        if not changes:
            return {}
        access, batch = self._view.access, Batch(tuple(changes))
        job = Job(access, batch, actor, self._memory, for_hook=True, may_keep=self._keep_draft)
        try:
            planned = commit(job).changes
        except Refusal as refusal:
            self._note_offers(refusal)
            raise
        return {each.path: each.new for each in planned if each.new is not None}

    def _note_offers(self, refusal: Refusal) -> None:
        for file in refusal.fields.get("files") or [refusal.fields]:
            if "current_version" in file:
                path = self._view.access.resolve(file["path"])
                offer = file["current_version"] if file["rewritable"] else None
                self._memory.once_delivered(partial(self._offers.update, {path: offer}))
                self._memory.was_refused(path, file["current_number"] or 0)

    def _edit(self, state: State, change: Change) -> Iterator[Change]:
        """Clients match loosely, so an edit that does not apply here may still land there."""
        applies = _applies(change, state.data)
        if applies and not any(each.near_line for each in change.edits):
            yield change
        elif applies and not edits_unseen_lines(self._view, self._memory, state, change):
            # Its line numbers are those of the file as it is now.
            yield change._replace(expected_version=self._view.version(state, PARTIAL))
        elif self._is_stale(state) and not self._meets_only_layout(state, change):
            self._needs_reading = state.path, state.number
            if _applies(change, self._memory.text(self._view, state)):
                yield change._replace(expected_version=self._version_seen(state, PARTIAL))

    def _meets_only_layout(self, state: State, change: Change) -> bool:
        """Say whether each passage stands in the file once, with the words that the agent knows."""
        text = as_text(state.data) if state.size <= MAX_MERGE_BYTES else None
        found = [reformatted(edit.old_text, text or "") for edit in change.edits]
        exact = change._replace(edits=tuple(Edit(each, "") for each in found if each))
        if not (all(found) and _applies(exact, state.data)):
            return False
        return not edits_unseen_lines(self._view, self._memory, state, exact, quoted=False)

    def _version_for_rewrite(self, state: State, text: str | None = None) -> str:
        view, memory = self._view, self._memory
        if state.kind == "absent":
            is_news = self._is_stale(state) and self._offers.get(state.path) != NEW
            return self._version_seen(state, WHOLE) if is_news else NEW
        if _loses_nothing(state, text):
            memory.knows(state.path, state.number, state.digest)
        knows_all = memory.knows_all(view, state)
        offer = self._offers.get(state.path) if text is not None else None
        if knows_all and memory.is_current(view, state):
            if base := self._before_presumed(state, text):
                stale = WHOLE._replace(number=base.number)
                return offer or view.signer.version(state.path, base.digest, stale)
            self._offers.pop(state.path, None)
            return view.version(state, WHOLE)
        if offer or not memory.sight(state.path):
            return offer or NEW
        return self._version_seen(state, WHOLE if knows_all else PARTIAL)

    def _before_presumed(self, state: State, text: str | None) -> VersionRow | None:
        """Return the version before an unseen change that the new text may undo.

        A text that is not known beforehand may undo any that is not surely the agent's own.
        """
        view, sight = self._view, self._memory.sight(state.path)
        if text is not None:
            return presumed.last_before_undone(view, self._memory, state, text)
        for number in sight.presumed if sight else ():
            if (entry := view.entry(state, number)) and entry.agent != self._memory.name:
                return view.entry(state, number - 1)
        return None

    def _version_for_discarding(self, state: State, text: str | None = None) -> str | None:
        """Return None where a command or a delete needs no knowledge of what it replaces."""
        if state.kind != "file":
            return None
        sight = self._memory.sight(state.path)
        doubtful = sight and (sight.has_no_text or sight.presumed)
        doubtful = doubtful or state.path in self._offers
        if not (doubtful or self._is_stale(state) or self._has_work_of_others(state)):
            return None
        version = self._version_for_rewrite(state, text)
        return None if version == self._view.version(state, WHOLE) else version

    def _version_seen(self, state: State, like: Receipt) -> str:
        sight = self._memory.sight(state.path)
        if not (sight and sight.digest):
            return NEW
        return self._view.signer.version(
            state.path, sight.digest, like._replace(number=sight.number)
        )

    def _is_stale(self, state: State) -> bool:
        seen = self._memory.sight(state.path) is not None
        return seen and not self._memory.is_current(self._view, state)

    def _has_work_of_others(self, state: State) -> bool:
        with self._view.backend.tables() as sql:
            latest = versions.recent(sql, state.path, state.number + 1, RECENT_VERSIONS)
            since = sql.now() - RECENT_SECONDS
        own = {OUTSIDE, self._memory.name, *self._aliases}
        return any(
            e.time > since and e.action != SEEN and author(e.agent) not in own for e in latest
        )


def _applies(change: Change, data: bytes | None) -> bool:
    with suppress(GateError, NoMatch):
        return data is not None and bool(addresses.edited(change, data, ""))
    return False


def _loses_nothing(state: State, text: str | None) -> bool:
    """Say whether the file has always been blank, or holds just this text."""
    if state.size <= _BLANK_BYTES and not state.read(0, state.size).strip():
        return state.number <= 1
    if text is None or state.size > 4 * len(text) + 4:
        return False
    return to_lf(as_text(state.read(0, state.size)) or "") == to_lf(text)


def _as_bytes(change: Change) -> Change:
    data = change.content.encode(errors="replace")
    return change._replace(content=b64encode(data).decode(), encoding=BASE64)
