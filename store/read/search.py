"""Finds one page of the lines in a tree that match a pattern."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from ..access import Access
from ..base.chunks import chunks
from ..base.digest import digest_of
from ..base.errors import GateError
from ..base.limits import page_bytes
from ..base.paths import printable
from ..text.encoding import BASE64, form_of
from ..view import View, look
from .listing import chars_in
from .matching import Hit, Lines, Pattern, as_utf8
from .walk import MISNAMED, Scope, Walk

_DEFAULT_LIMIT = 100
_SECONDS = 20.0
_FILES_PER_BATCH = 256
_CHARS_PER_MATCH = 70
_VERSIONS_PER_BATCH = 32
_CHARS_PER_LINE = 12
_NAMED_PER_REASON = 10
_UNSEARCHABLE = {MISNAMED: "name not utf-8", "other": "not a regular file"}


class SearchQuery(NamedTuple):
    pattern: str
    context: int = 0
    limit: int | None = None
    encoding: str | None = None
    max_bytes: int | None = None


@dataclass(slots=True)
class Match:
    """The lines around it never repeat what another match on the page shows."""

    path: str
    line: int
    text: str
    before: list[str]
    after: list[str]


@dataclass(slots=True)
class Found:
    matches: list[Match] = field(default_factory=list[Match])
    cursor: str | None = None
    """This marks where the page was cut."""
    searched: int = 0
    ignored: int = 0
    skipped: list[tuple[str, str]] = field(default_factory=list[tuple[str, str]])
    """This holds the first few paths for each reason."""
    versions: dict[str, str] = field(default_factory=dict[str, str])
    """A file has none if it has changed since it was searched, or is too large to guard."""
    reasons: Counter[str] = field(default_factory=Counter[str])


def search_tree(access: Access, scope: Scope, query: SearchQuery) -> Found:
    if query.encoding == BASE64:
        raise GateError("invalid_arguments", "A search works on text, not on base64.")
    form_of(b"", query.encoding)  # Refuses an unknown one.
    return _Search(access, scope, query).run()


class _Search:
    def __init__(self, access: Access, scope: Scope, query: SearchQuery) -> None:
        self._access, self._query = access, query
        self._pattern = Pattern(query.pattern)
        self._walk = Walk(access, scope, _SECONDS)
        self._found = Found()
        self._skipped_room = page_bytes(query.max_bytes) // 12
        self._room = page_bytes(query.max_bytes) - self._skipped_room
        self._digests: dict[str, bytes] = {}

    def run(self) -> Found:
        found, walk, may_match = self._found, self._walk, self._pattern.may_match
        for count, (path, data) in enumerate(self._files()):
            if count and walk.is_late():
                found.cursor = walk.cursor(path)
                break
            text = data if isinstance(data, str) else as_utf8(data, self._query.encoding)
            if isinstance(text, str):
                self._skip(path, text)
                continue
            found.searched += 1
            if may_match(text):
                self._collect(path, Lines(text, self._pattern))
                if found.matches and found.matches[-1].path == path and isinstance(data, bytes):
                    self._digests[path] = digest_of(data)
                if found.cursor:
                    break
        else:
            found.cursor = walk.stopped_at and walk.cursor(walk.stopped_at)
        for folder in walk.unreadable:
            self._skip(folder, "unreadable")
        found.ignored = walk.ignored
        # Giving a file a version stores its text, and a search names no file.
        files = self._access.backend.working_copy
        private = files.private_among(self._digests, self._access.serves) if files else ()
        ordinary = [path for path in self._digests if path not in private]
        for batch in chunks(ordinary, _VERSIONS_PER_BATCH):
            # The matches are worth having even if the store is busy, or a file cannot be opened.
            with suppress(GateError):
                found.versions |= look(self._access, partial(self._versions, batch))
        return found

    def _versions(self, paths: list[str], view: View) -> dict[str, str]:
        view.load(paths, paths)
        return {
            state.path: view.version(state)
            for state in map(view.state, paths)
            if state.head and state.digest == self._digests[state.path]
        }

    def _files(self) -> Iterator[tuple[str, bytes | str]]:
        for batch in chunks(self._walk, _FILES_PER_BATCH):
            files = self._access.backend.peek([path for path, kind in batch if kind == "file"])
            for path, kind in batch:
                if kind == "file":
                    yield next(files)
                elif kind in _UNSEARCHABLE:
                    yield path, _UNSEARCHABLE[kind]

    def _collect(self, path: str, lines: Lines) -> None:
        walk, matches = self._walk, self._found.matches
        first_line = walk.start_line if path == walk.start else 1
        for count, hit in enumerate(lines.hits(first_line, walk.is_late)):
            # A folder on the way may have been swapped for a link since it was found.
            if not count and self._access.backend.real_path(path) != path:
                return
            if isinstance(hit, int):
                self._found.cursor = walk.cursor(path, hit)
                return
            full = len(matches) == (self._query.limit or _DEFAULT_LIMIT)
            if full or not self._add(path, lines, hit):
                self._found.cursor = walk.cursor(path, hit.line)
                return

    def _add(self, path: str, lines: Lines, hit: Hit) -> bool:
        """Add a match if it fits. The first always does, with less context if need be."""
        matches, context = self._found.matches, self._query.context
        last = matches[-1] if matches and matches[-1].path == path else None
        unshown = hit.line - (last.line + len(last.after) if last else 0) - 1
        # The lines from this one on pass from the last match to this one.
        handed_on = last.after[unshown:] if last and unshown < 0 else []
        fixed = _CHARS_PER_MATCH + chars_in(self._access.show(path)) - _chars_in_lines(handed_on)
        room = self._room - len(self._walk.cursor(path, hit.line))
        while True:
            before, after = lines.before(hit, min(context, unshown)), lines.after(hit, context)
            match = Match(path, hit.line, lines.text(hit), before, after)
            cost = fixed + _chars_in_lines([*before, match.text, *after])
            if cost <= room or not (matches or context):
                break
            if matches:
                return False
            context //= 2
        if last and handed_on:
            del last.after[unshown:]
        self._room -= cost
        matches.append(match)
        return True

    def _skip(self, path: str, reason: str) -> None:
        if reason == "gone":
            return
        found = self._found
        found.reasons[reason] += 1
        if found.reasons[reason] <= _NAMED_PER_REASON:
            cost = _CHARS_PER_MATCH + chars_in(self._access.show(path))
            if cost <= self._skipped_room:
                self._skipped_room -= cost
                found.skipped.append((printable(path), reason))


def _chars_in_lines(lines: list[str]) -> int:
    return sum(_CHARS_PER_LINE + chars_in(line) for line in lines)
