"""Remembers, in this process and within a fixed size, what each agent was shown and has written.

Reads carry no name, so they count for the whole conversation. Changes may carry one, and agents
that share a connection under different names do not know of each other's changes.
"""

import threading
import time
from collections import OrderedDict, deque
from collections.abc import Callable, Generator, Hashable, Iterable
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from typing import Literal, NamedTuple

from ..base.names import author
from ..base.records import State
from ..view import View
from .sight import Lines, Sight, Step, after_change, after_page, has_seen_all, settle

MAX_BYTES = 64 * 1024 * 1024
MAX_CONVERSATIONS = 2000

_SHARE_OF_ONE = 4
"""One conversation may take this part of the whole, so that it cannot push out all others."""
_LARGEST_TEXT = 2 * 1024 * 1024
_BYTES_PER_RECORD = 600
_BYTES_PER_PASSAGE = 150
_NAMES_PER_FILE = 32
_OWN_VERSIONS = 10
_MOST_QUEUED = 10
_NO_LOOK = "", 0.0
_READER, _UNNAMED = "\0reader", "\0unnamed"
"""A name that has not written a file knows what `_READER` does. `_UNNAMED` knows of all writes."""

Look = Literal["all", "written", "nothing"]


class Record(NamedTuple):
    """Holds all that is remembered of one file for one name."""

    sight: Sight | None = None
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
    wrote: bool = False
    """It has written a file since that name's notices were last collected."""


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


class Memory:
    """This is one agent's memory. Its methods are safe on any thread."""

    def __init__(
        self, memories: Memories, key: Hashable, name: str, *, unnamed: bool, remote: bool
    ) -> None:
        """The agent is `unnamed` if its call gave no name of its own."""
        self._memories = memories
        self._key = key
        self._slot = _UNNAMED if unnamed else author(name)
        self.name = author(name)
        self.remote = remote
        """Its other calls may have gone to other processes, so its name marks its own changes."""

    def of_conversation(self) -> "Memory":
        """Return what all the names on this agent's connection know between them."""
        return Memory(self._memories, self._key, self.name, unnamed=True, remote=self.remote)

    def saw(self, path: str, number: int, digest: bytes | None, *, whole: bool = True) -> None:
        """Note that the agent knows all changes up to a version, and if `whole`, its text."""
        self._read(path, number, lambda _: Sight(number, digest, whole))

    def knows(self, path: str, number: int, digest: bytes | None) -> None:
        """Note that the agent knows a version's text, although it was not shown it."""
        self._read(path, number, lambda old: Sight(number, digest, True, bool(old and old.read)))

    def saw_changes(self, path: str, number: int, digest: bytes | None) -> None:
        """Note that the agent was shown a diff up to a version, if it had seen the file at all."""

        def see(old: Sight | None) -> Sight | None:
            if old and old.is_exactly(digest):
                return old._replace(number=number)
            return old and Sight(number, digest, False, old.read)

        # The others on its connection were not shown it.
        self._read(path, number, see, (self._slot, _UNNAMED))

    def saw_less(self, path: str) -> None:
        """Note that the agent has put text in a file that it may not have been shown."""
        self.amend(
            path, lambda r: r._replace(sight=r.sight and r.sight._replace(whole=False, pages=()))
        )

    def presume(self, path: str, number: int) -> None:
        """Note that a version which counts as the agent's own may be a person's."""

        def mark(sight: Sight) -> Sight:
            return sight._replace(presumed=(*sight.presumed, number)[-_OWN_VERSIONS:])

        self.amend(path, lambda r: r._replace(sight=r.sight and mark(r.sight)))

    def saw_part(
        self, path: str, number: int, digest: bytes | None, passages: Iterable[Lines]
    ) -> None:
        page = Step(number, tuple(passages))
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

        def change(slot: str, old: Record) -> Record:
            if whole or not digest:
                sight = Sight(number, digest, True, bool(old.sight and old.sight.read))
            else:
                sight = after_change(old.sight, Step(number, blind=blind), digest, before)
            own = (*old.own, number)[-_OWN_VERSIONS:] if slot != _READER else ()
            behind = old.told < number - 1 and bool(old.own or old.sight)
            warned = old.warned and not (sight and sight.is_exactly(digest))
            return Record(sight, own, old.told if behind else number, warned, None, number)

        with self._memories.mutex:
            self._update(path, change, (self._slot, _UNNAMED), everyone=self._slot == _UNNAMED)
            self._memories.conversation(self._key).wrote = True

    def sight(self, path: str) -> Sight | None:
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
        queued = self._memories.conversation(self._key).queued
        with self._memories.mutex:
            if notice not in queued:
                queued.append(notice)

    def take_queued(self) -> list[str]:
        with self._memories.mutex:
            queued = self._memories.conversation(self._key).queued
            return [queued.popleft() for _ in range(len(queued))]

    @contextmanager
    def look_since(self, moment: float) -> Generator[Look]:
        """Give what to look at. A look that began after `moment` has seen to the other files."""
        with self._memories.mutex:
            own = self._memories.conversation(self._key)
            look: Look = "written" if own.wrote else "nothing"
            if own.look[0] != self._slot or own.look[1] <= moment:
                look, own.look = "all", (self._slot, time.monotonic())
            own.wrote = False
        try:
            yield look
        except BaseException:
            own.look = _NO_LOOK
            raise

    @property
    def facts(self) -> dict[str, str]:
        """A source of notices may keep a few short values here, such as the git branch."""
        return self._memories.conversation(self._key).facts

    def record(self, path: str) -> Record:
        return _of(self._memories.conversation(self._key).files.get(path, {}), self._slot)

    def recent(self, limit: int) -> dict[str, Record]:
        """Return the records of the files that were used last, newest first."""
        with self._memories.mutex:
            files = reversed(self._memories.conversation(self._key).files.items())
            return {path: _of(records, self._slot) for path, records in islice(files, limit)}

    def amend(self, path: str, change: Callable[[Record], Record]) -> None:
        """Change this agent's record, which does not count as a use of the file."""
        self._update(path, lambda _, old: change(old), (self._slot,), used=False)

    def _sight_of(self, state: State) -> Sight | None:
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
        see: Callable[[Sight | None], Sight | None],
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
    ) -> None:
        with self._memories.mutex:
            old = self._memories.conversation(self._key).files.get(path, {})
            changed = dict.fromkeys((*slots, _READER, *old) if everyone else slots)
            records = old | {slot: change(slot, _of(old, slot)) for slot in changed}
            if len(records) > _NAMES_PER_FILE:
                del records[next(slot for slot in records if slot not in (_READER, _UNNAMED))]
            self._memories.put(self._key, path, records, used=used)


_BLANK = Record()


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
