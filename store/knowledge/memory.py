"""Remembers, in this process and within a fixed size, what each agent was shown and has written.

Reads carry no name, so they count for the whole conversation. Changes may carry one, and agents
that share a connection under different names do not know of each other's changes.

A call teaches its agent nothing unless its reply is delivered. Until then, what it notes here is
among its `Lessons`, which no other call sees.
"""

import threading
import time
from collections import OrderedDict, deque
from collections.abc import Callable, Collection, Generator, Hashable, Iterable
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from typing import NamedTuple

from ..base.errors import Shown
from ..base.names import author
from ..base.records import Plan, State
from ..base.requests import Batch
from ..view import View
from .known_text import KnownText, Lines, Update, after_change, after_page, has_seen_all, settle

MAX_BYTES = 64 * 1024 * 1024
MAX_CONVERSATIONS = 2000
MAX_FILES_WATCHED = 200

_SHARE_OF_ONE = 4
"""One conversation may take this part of the whole, so that it cannot push out all others."""
_LARGEST_TEXT = 2 * 1024 * 1024
_BYTES_PER_RECORD = 600
_BYTES_PER_PASSAGE = 150
_NAMES_PER_FILE = 32
_OWN_VERSIONS = 10
_MOST_PRESUMED = 24
_MOST_QUEUED = 10
_NO_LOOK = "", 0.0
_READER, _UNNAMED = "\0reader", "\0unnamed"
"""A name that has not written a file knows what `_READER` does. `_UNNAMED` knows of all writes."""


class Record(NamedTuple):
    """Holds all that is remembered of one file for one name."""

    sight: KnownText | None = None
    own: tuple[int, ...] = ()
    """The agent made these of the file's versions."""
    told: int = 0
    """Notices have dealt with the versions up to this one."""
    warned: bool = False
    """A notice has said that the file is not as the agent last saw it."""
    mark: tuple[int, float] | None = None
    """The file had this size and time when notices last looked."""
    written: int = 0
    """The agent made this version after notices last looked."""
    refused: int = 0
    """A refusal has named the changes up to this version."""


@dataclass(slots=True)
class _Conversation:
    files: OrderedDict[str, dict[str, Record]] = field(
        default_factory=OrderedDict[str, dict[str, Record]]
    )
    size: int = 0
    queued: deque[str] = field(default_factory=lambda: deque(maxlen=_MOST_QUEUED))
    facts: dict[str, str] = field(default_factory=dict[str, str])
    look: tuple[str, float] = _NO_LOOK
    """The last look at all its files was for this name, and began at this time."""


class Memories:
    """Holds the memories of all conversations, and forgets what was used longest ago."""

    def __init__(self) -> None:
        self._conversations: OrderedDict[Hashable, _Conversation] = OrderedDict()
        self.mutex = threading.RLock()
        self.size = 0

    def conversation(self, key: Hashable) -> _Conversation:
        with self.mutex:
            if (found := self._conversations.get(key)) is None:
                found = self._conversations[key] = _Conversation()
                self._make_room()
            self._conversations.move_to_end(key)
            return found

    def put(self, key: Hashable, path: str, records: dict[str, Record], *, used: bool) -> None:
        with self.mutex:
            own = self.conversation(key)
            before = own.size
            own.size += _size(path, records) - _size(path, own.files.get(path, {}))
            own.files[path] = records
            if used:
                own.files.move_to_end(path)
            while own.size > MAX_BYTES // _SHARE_OF_ONE:
                own.size -= _size(*own.files.popitem(last=False))
            self.size += own.size - before
            self._make_room()

    def _make_room(self) -> None:
        while self.size > MAX_BYTES or len(self._conversations) > MAX_CONVERSATIONS:
            self.size -= self._conversations.popitem(last=False)[1].size


class Lessons:
    """Holds what one call has noted, until its reply is delivered."""

    def __init__(self) -> None:
        self.files: dict[str, dict[str, Record]] = {}
        """The call itself goes by these records."""
        self.steps: list[Callable[[], None]] = []

    def learn(self) -> None:
        """Keep it all. Only a hook's lessons may wait, since they are also stored."""
        steps, self.steps, self.files = self.steps, [], {}
        for step in steps:
            step()


class Memory:
    """This is one agent's memory. Its methods are safe on any thread."""

    def __init__(
        self,
        memories: Memories,
        key: Hashable,
        name: str,
        lessons: Lessons | None,
        *,
        unnamed: bool,
        remote: bool,
    ) -> None:
        """The agent is `unnamed` if its call gave none. Without `lessons`, it learns at once."""
        self._lessons = lessons
        self._memories = memories
        self._key = key
        self._slot = _UNNAMED if unnamed else author(name)
        self.name = author(name)
        self.remote = remote
        """Its other calls may have gone to other processes, so its name marks its own changes."""

    @property
    def _own(self) -> _Conversation:
        return self._memories.conversation(self._key)

    def of_conversation(self) -> "Memory":
        """Return what all the names on this agent's connection know between them."""
        return Memory(
            self._memories, self._key, self.name, self._lessons, unnamed=True, remote=self.remote
        )

    def note_shown(self, shown: Iterable[Shown]) -> None:
        """Note what an error shows."""
        for path, number, digest, lines, since in shown:
            if lines:
                self.saw_part(path, number, digest, [lines])
            else:
                self.saw_changes(path, number, digest, since)

    def note_changes(self, plan: Plan, known: Collection[str]) -> None:
        """Note a plan that has landed. The agent knows all of the text of the `known` paths."""
        # These are looked up first, since a move's first half makes the memory forget its source.
        carried = {
            effect.before.path: sight
            for effect in plan.effects
            if effect.source
            and (sight := self.sight(effect.source.path))
            and sight.is_exactly(effect.source.digest)
        }
        for effect in plan.effects:
            path, before = effect.before.path, effect.before.digest
            if effect.carried and path not in carried and not self.sight(path):
                continue
            whole = (path in known and not plan.lands) or (path in carried and carried[path].whole)
            self.wrote(path, effect.number, effect.digest, before, whole=whole)
            in_part = effect.action in ("edit", "append") and not plan.lands
            if effect.digest and not (whole or in_part):
                self.mark_partly_read(path)

    def catch_up(self, view: View, batch: Batch) -> None:
        """Work out the texts that edits without a version are checked against, and keep them."""
        for change in batch.changes:
            if change.action == "edit" and change.expected_version is None:
                state, sight = view.state(change.path), self.sight(change.path)
                if sight and state.kind == "file" and not sight.is_exactly(state.digest):
                    self.text(view, state)

    def saw(self, path: str, number: int, digest: bytes | None, *, whole: bool = True) -> None:
        """Note that the agent knows all changes up to a version, and if `whole`, its text."""
        self._read(path, number, lambda _: KnownText(number, digest, whole))

    def knows(self, path: str, number: int, digest: bytes | None) -> None:
        """Note that the agent knows a version's text, although it was not shown it."""
        self._read(
            path, number, lambda old: KnownText(number, digest, True, bool(old and old.read))
        )

    def saw_changes(self, path: str, number: int, digest: bytes | None, since: int) -> None:
        """Note a diff between two versions, if the agent knew of all changes up to the first."""

        def see(old: KnownText | None) -> KnownText | None:
            if old and old.is_exactly(digest):
                return old._replace(number=number)
            if not old or old.number < since:
                return old
            return KnownText(number, digest, False, old.read)

        # The others on its connection were not shown it.
        self._read(path, number, see, (self._slot, _UNNAMED))

    def mark_partly_read(self, path: str) -> None:
        """Note that the agent has put text in a file that it may not have been shown."""
        self.amend(
            path, lambda r: r._replace(sight=r.sight and r.sight._replace(whole=False, pages=()))
        )

    def presume(self, path: str, number: int) -> None:
        """Note that a version which counts as the agent's own may be a person's."""

        def mark(sight: KnownText) -> KnownText:
            if len(sight.presumed) == _MOST_PRESUMED:  # None may go unguarded.
                return sight._replace(presumed=(number,), whole=False, pages=())
            return sight._replace(presumed=(*sight.presumed, number))

        self.amend(path, lambda r: r._replace(sight=r.sight and mark(r.sight)))

    def count_as_known(
        self, path: str, number: int, digest: bytes | None, before: bytes | None
    ) -> None:
        """Note a change that is in the agent's way no more, although it has not seen it."""
        step = Update(number, blind=True)
        self.amend(path, lambda r: r._replace(sight=after_change(r.sight, step, digest, before)))

    def was_refused(self, path: str, number: int) -> None:
        """Note that a refusal has named the changes up to a version, which spares a notice."""
        self.amend(path, lambda r: r._replace(refused=number))

    def saw_part(
        self, path: str, number: int, digest: bytes | None, passages: Iterable[Lines]
    ) -> None:
        page = Update(number, tuple(passages))
        self._read(path, number, lambda old: after_page(old, digest, page))

    def wrote(
        self,
        path: str,
        number: int,
        digest: bytes | None,
        before: bytes | None,
        *,
        whole: bool = False,
        blind: bool = False,
    ) -> None:
        """Note the agent's own change to bytes with the digest `before`.

        With `whole` it knows all of the result, as it does after a removal. A `blind` change,
        such as a formatter's, shows it nothing of the lines that it has touched.
        """

        def mark(slot: str, old: Record) -> Record:
            own = old.own if slot == _READER else (*old.own, number)[-_OWN_VERSIONS:]
            behind = old.told < number - 1 and bool(old.sight or old.own)
            return old._replace(own=own, told=old.told if behind else number, written=number)

        def change(_: str, old: Record) -> Record:
            if whole or not digest:
                sight = KnownText(number, digest, True, bool(old.sight and old.sight.read))
            else:
                sight = after_change(old.sight, Update(number, blind=blind), digest, before)
            warned = old.warned and not (sight and sight.is_exactly(digest))
            return Record(sight, old.own, old.told, warned, None, number)

        slots, everyone = (self._slot, _UNNAMED), self._slot == _UNNAMED
        # The version is its own even if it never hears so. No other call may report it as news.
        self._update(path, mark, slots, everyone=everyone, at_once=True)
        self._update(path, change, slots, everyone=everyone)

    def sight(self, path: str) -> KnownText | None:
        """Return what the agent knows of a file, or None if it has not seen it."""
        return self.record(path).sight

    def has_read(self, path: str) -> bool:
        """Say whether the agent was shown any of a file, and has not just written it."""
        return bool((sight := self.sight(path)) and sight.read)

    def text(self, view: View, state: State) -> bytes | None:
        """Return the bytes that the agent believes a file to have, or None if that is unknown."""
        if (sight := self._sight_of(state)) is None:
            return None
        settled, text = settle(view, state, sight)
        if settled is not sight and len(settled.text or b"") <= _LARGEST_TEXT:
            self.amend(state.path, lambda r: r._replace(sight=settled) if r.sight is sight else r)
        return text

    def is_current(self, view: View, state: State) -> bool:
        """Say whether the agent has seen the file, and knows of every change to it since."""
        if (sight := self._sight_of(state)) is None:
            return False
        if sight.text is None and not sight.steps:
            return sight.digest == state.digest
        return self.text(view, state) == state.read(0, state.size)

    def knows_all(self, view: View, state: State) -> bool:
        """Say whether the agent was shown all of the file as it then was, at once or in pages."""
        sight = self.sight(state.path)
        if sight is None or sight.whole:
            return sight is not None
        text = self.text(view, state)
        return text is not None and has_seen_all(view, state, sight, text)

    def tell(self, notice: str) -> None:
        """Queue a notice for the agent's next change."""
        with self._memories.mutex:
            if notice not in self._own.queued:
                self._own.queued.append(notice)

    def take_queued(self) -> list[str]:
        queued = self._own.queued
        taken = list(queued)

        def remove() -> None:
            with self._memories.mutex:
                for notice in set(taken).intersection(queued):
                    queued.remove(notice)

        if taken:
            self.once_delivered(remove)
        return taken

    def once_delivered(self, step: Callable[[], None]) -> None:
        if self._lessons:
            self._lessons.steps.append(step)
        else:
            step()

    @contextmanager
    def look_since(self, moment: float) -> Generator[dict[str, Record]]:
        """Give the files to look at. A look that began after `moment` leaves only this call's."""
        with self._memories.mutex:
            own = self._own
            if is_due := own.look[0] != self._slot or own.look[1] <= moment:
                own.look = self._slot, time.monotonic()
        try:
            yield self.recent(MAX_FILES_WATCHED if is_due else 0)
        except BaseException:
            own.look = _NO_LOOK
            raise

    @property
    def facts(self) -> dict[str, str]:
        """A source of notices may keep a few short values here, such as the git branch."""
        return self._own.facts

    def record(self, path: str) -> Record:
        return _of(self._records(path), self._slot)

    def recent(self, limit: int) -> dict[str, Record]:
        """Return the records of this call's files and the `limit` used last, newest first."""
        with self._memories.mutex:
            files = dict(islice(reversed(self._own.files.items()), limit))
        files |= self._lessons.files if self._lessons else {}
        return {path: _of(records, self._slot) for path, records in files.items()}

    def amend(self, path: str, change: Callable[[Record], Record]) -> None:
        """Change this agent's record, which does not count as a use of the file."""
        self._update(path, lambda _, old: change(old), (self._slot,), used=False)

    def _sight_of(self, state: State) -> KnownText | None:
        """Forget a sight from beyond the newest version, which is of a store since replaced."""
        sight = self.sight(state.path)
        if sight and state.head and sight.latest > state.number:
            self._update(state.path, lambda _slot, _old: _BLANK, (), everyone=True)
            return None
        return sight

    def _read(
        self,
        path: str,
        number: int,
        see: Callable[[KnownText | None], KnownText | None],
        slots: tuple[str, ...] = (),
    ) -> None:
        def change(_: str, old: Record) -> Record:
            if old.sight and number < old.sight.latest:
                return old
            sight = see(old.sight)
            if sight and not sight.steps and sight.text is None:
                # Reading again does not show that its own work has gone, so that is still to tell.
                told = old.told if old.own else max(old.told, number)
                return old._replace(sight=sight, told=told, warned=False, written=0)
            return old._replace(sight=sight, written=0)

        self._update(path, change, slots, everyone=not slots or self._slot == _UNNAMED)

    def _update(
        self,
        path: str,
        change: Callable[[str, Record], Record],
        slots: tuple[str, ...],
        *,
        everyone: bool = False,
        used: bool = True,
        at_once: bool = False,
    ) -> None:
        def edited(old: dict[str, Record]) -> dict[str, Record]:
            changed = dict.fromkeys((*slots, _READER, *old) if everyone else slots)
            records = old | {slot: change(slot, _of(old, slot)) for slot in changed}
            if len(records) > _NAMES_PER_FILE:
                del records[next(slot for slot in records if slot not in (_READER, _UNNAMED))]
            return records

        def keep(noted_from: object = None, noted: dict[str, Record] | None = None) -> None:
            with self._memories.mutex:
                old = self._own.files.get(path, _NO_RECORDS)
                records = noted if noted and old is noted_from else edited(old)
                self._memories.put(self._key, path, records, used=used)

        lessons = self._lessons
        if lessons and (path in lessons.files or not at_once):
            old = self._records(path)
            lessons.files[path] = edited(old)
            if not at_once:
                lessons.steps.append(partial(keep, old, lessons.files[path]))
        if at_once or not lessons:
            keep()

    def _records(self, path: str) -> dict[str, Record]:
        if self._lessons and path in self._lessons.files:
            return self._lessons.files[path]
        return self._own.files.get(path, _NO_RECORDS)


_BLANK = Record()
_NO_RECORDS: dict[str, Record] = {}


def _of(records: dict[str, Record], slot: str) -> Record:
    return records.get(slot) or records.get(_READER, _BLANK)


def _size(path: str, records: dict[str, Record]) -> int:
    size = len(records) * (_BYTES_PER_RECORD + len(path))
    for record in records.values():
        if sight := record.sight:
            size += len(sight.text or b"")
            for step in sight.steps + sight.pages:
                size += _BYTES_PER_PASSAGE * (1 + len(step.passages))
    return size
