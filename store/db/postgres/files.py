"""Loads the files' current bytes: from the history, or for secrets from a table apart."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import NamedTuple

from cachetools import LRUCache
from zstandard import ZstdError

from ...base.caches import LockedCache
from ...base.chunks import chunks
from ...base.digest import BLOCK, digest_of, extend_digest
from ...base.errors import GateError, Raced
from ...base.paths import is_secret
from ...base.records import Effect, Plan, State, VersionRow
from ..tables import blobs, versions
from ..tables.blobs import Blobs
from ..tables.deltas import decompress
from ..tables.sql import Sql, marks
from .queries import array
from .tree import ROOT

_LARGE_BYTES_KEPT = 72 * 1024 * 1024
_LONGEST_TAIL = 4 * BLOCK
_FILES_PER_QUERY = 200

_JOINS = """
LEFT JOIN tree t ON t.path = p.path LEFT JOIN heads h ON h.path = p.path
LEFT JOIN versions v ON v.id = h.version"""

_APPENDED = """
WITH RECURSIVE chain AS (
    SELECT base, keep_start, data FROM blobs WHERE id = ? AND appends > 0
    UNION ALL
    SELECT b.base, b.keep_start, b.data FROM chain c JOIN blobs b ON b.id = c.base
    WHERE c.keep_start > ? AND b.appends > 0 AND b.keep_start < c.keep_start)
SELECT keep_start, data FROM chain ORDER BY keep_start"""


class _Text(NamedTuple):
    """Holds a large file in two parts, so that an append does not copy it."""

    digest: bytes
    body: bytes
    tail: bytes = b""

    @property
    def size(self) -> int:
        return len(self.body) + len(self.tail)

    def read(self, start: int, length: int) -> bytes:
        end, split = start + max(0, length), len(self.body)
        return self.body[start:end] + self.tail[max(0, start - split) : max(0, end - split)]

    def extended(self, digest: bytes, added: bytes) -> "_Text":
        tail = self.tail + added
        if len(tail) > _LONGEST_TAIL:
            return _Text(digest, self.body + tail)
        return _Text(digest, self.body, tail)


class Files:
    def __init__(self, sql: Sql, texts: Blobs) -> None:
        self._sql = sql
        self._texts = texts
        self._large = LockedCache[str, _Text](LRUCache(_LARGE_BYTES_KEPT, attrgetter("size")))

    def snapshot(self, paths: Sequence[str], lazy: Collection[str]) -> dict[str, State]:
        states = self._look(paths)
        self._fetch_small(states)
        for state in states:
            if state.kind != "file" or state.data is not None or not state.head:
                continue
            if state.size <= BLOCK:
                state.data = self._load(state.head)
            elif state.path in lazy:
                state.fetch = partial(self._read_large, state.head)
            else:
                state.data = self._large_text(state.head).read(0, state.size)
        return {state.path: state for state in states}

    def peek(self, paths: Iterable[str]) -> Iterator[tuple[str, bytes | str]]:
        for batch in chunks(paths, _FILES_PER_QUERY):
            states = self._look(batch)
            self._fetch_small(states)
            for state in states:
                yield state.path, self._bytes_or_why_not(state)

    def details(self, paths: Sequence[str]) -> list[tuple[int, float] | None]:
        found: dict[str, tuple[int, float]] = {ROOT: (0, 0.0)}
        for batch in chunks(paths, _FILES_PER_QUERY):
            query = f"SELECT t.path, t.kind, t.made, v.size, v.time FROM {_named(batch)} {_JOINS}"
            for path, kind, made, size, time in self._sql.rows(query, batch):
                found[path] = (size, time) if kind == "file" else (0, made)
        return [found.get(path) for path in paths]

    def keep_secrets(self, sql: Sql, plan: Plan) -> Plan:
        """Store the bytes that the history will not, and return the plan to record.

        A file that loses a secret's name in a folder's move gets a text in that plan.
        """
        effects: list[Effect] = []
        kept: dict[str, bytes] = {}
        for effect in plan.effects:
            path, source = effect.before.path, effect.source
            if effect.digest and effect.text is None:
                data = effect.data
                if data is None and source:
                    data = self.snapshot([source.path], ())[source.path].data
                assert data is not None
                if is_secret(path, data):
                    kept[path] = data
                else:
                    effect = replace(effect, text=blobs.pack(data))
            effects.append(effect)
        for effect in plan.effects:
            if effect.before.kind == "file" and not effect.before.blob:
                sql.run("DELETE FROM secret_files WHERE path = ?", [effect.before.path])
        for row in kept.items():
            sql.run("INSERT INTO secret_files VALUES (?,?)", row)
        return replace(plan, effects=effects)

    def remember(self, plan: Plan) -> None:
        """Keep appended and large files of a plan that has landed, for the next call."""
        for effect in plan.effects:
            path = effect.before.path
            old = self._large.get(path)
            if not (effect.digest and effect.text):
                continue
            if effect.size <= BLOCK:
                if effect.added and effect.before.data is not None:
                    self._texts.remember(effect.digest, effect.before.data + effect.added)
            elif effect.data is not None:
                self._large.put(path, _Text(effect.digest, effect.data))
            elif effect.added and old and old.digest == effect.before.digest:
                self._large.put(path, old.extended(effect.digest, effect.added))

    def _look(self, paths: Sequence[str]) -> list[State]:
        """Look at all the paths in one statement, and so at one moment."""
        if not paths:
            return []
        rows = self._sql.rows(
            f"SELECT p.path, t.kind, s.data, {versions.COLUMNS} FROM {_named(paths)} {_JOINS}"
            " LEFT JOIN secret_files s ON s.path = p.path",
            paths,
        )
        states: dict[str, State] = {}
        for row in rows:
            path, kind, secret = row[:3]
            head = versions.from_columns(row[3:]) if row[3] else None
            if head and head.digest:
                data = self._texts.recall(head.digest) if secret is None else secret
                states[path] = State(path, "file", head, head.size, head.digest, data)
            else:
                is_folder = kind == "folder" or path == ROOT
                states[path] = State(path, "folder" if is_folder else "absent", head)
        return [states[path] for path in paths]

    def _fetch_small(self, states: list[State]) -> None:
        """Most files are stored whole, and many of those can come in one round trip."""
        wanted = [
            (state, state.blob)
            for state in states
            if state.data is None and state.size <= BLOCK and state.blob
        ]
        if len(wanted) < 2:
            return
        ids = array(blob for _, blob in wanted)
        query = "SELECT id, data FROM blobs WHERE id = ANY (?) AND base IS NULL"
        packed: dict[int, bytes] = dict(self._sql.rows(query, [ids]))
        for state, blob in wanted:
            with suppress(KeyError, ZstdError):
                data = decompress(packed[blob])
                if state.digest and digest_of(data) == state.digest:
                    state.data = data
                    self._texts.remember(state.digest, data)

    def _bytes_or_why_not(self, state: State) -> bytes | str:
        if state.kind != "file" or not state.head:
            return "gone"
        if state.data is not None:
            return state.data
        text = self._texts.text_of(self._sql, state.head)
        return "damaged" if text is None else text

    def _load(self, head: VersionRow) -> bytes:
        # A second try tells damage from a chain that maintenance rewrote during the first.
        for _ in range(2):
            if (data := self._texts.text_of(self._sql, head)) is not None:
                return data
            if self._look([head.path])[0].head != head:
                raise Raced
        raise GateError(
            "io_error", f"The stored text of {head.path} is damaged. `casgate verify` says more."
        )

    def _read_large(self, head: VersionRow, start: int, length: int) -> bytes:
        return self._large_text(head).read(start, length)

    def _large_text(self, head: VersionRow) -> _Text:
        text = self._large.get(head.path)
        if text and text.digest != head.digest:
            text = self._caught_up(text, head)
        if not text:
            self._large.make_room(head.size)  # Or both would be in memory at once.
            text = _Text(head.digest or b"", self._load(head))
        self._large.put(head.path, text)
        return text

    def _caught_up(self, old: _Text, head: VersionRow) -> _Text | None:
        """Return the head's text, if other replicas have only appended since `old`."""
        links = self._sql.rows(_APPENDED, [head.blob, old.size])
        if not links or not links[0][0] <= old.size < head.size:
            return None
        try:
            added = b"".join(decompress(data) for _, data in links)[old.size - links[0][0] :]
        except ZstdError:
            return None
        last_block = old.read(old.size - old.size % BLOCK, BLOCK)
        digest = extend_digest(old.digest, last_block, added)
        return old.extended(digest, added) if digest == head.digest else None


def _named(paths: Sequence[str]) -> str:
    return f"unnest(ARRAY[{marks(paths)}]::text[]) p (path)"
