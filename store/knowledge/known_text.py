"""Works out the text that an agent believes a file to have.

That is the version that it read, plus its own changes since and the passages that it has seen
again. Recording those costs nothing: they are numbers, and the texts come from the history only
when somebody asks.
"""

from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple, Protocol

from ..base.limits import MAX_MERGE_BYTES
from ..base.records import State
from ..text.diff import changed_blocks
from ..view import View

Lines = tuple[int, int]
"""These are the first and the last line of a passage, counted from 1."""

_MOST_STEPS = 64
_MOST_PAGES = 256


class Update(NamedTuple):
    """Names passages that the agent saw in a version. With none, it made that version itself."""

    number: int
    passages: tuple[Lines, ...] = ()
    blind: bool = False
    """A command made the version, so the agent need not have seen the lines that it changed."""


class KnownText(NamedTuple):
    """Says what an agent knows of one file."""

    number: int
    """The agent knows of every change up to this version."""
    digest: bytes | None
    """This is that version's digest, or None if the file was gone."""
    whole: bool
    """The agent was shown all of the text at once, or wrote it."""
    read: bool = True
    """This is False if the agent has only written the file."""
    text: bytes | None = None
    """Where given, the agent believes in this text instead of that version's."""
    upto: int = 0
    """`text` takes account of the steps up to this version."""
    steps: tuple[Update, ...] = ()
    """These came later, and have yet to be applied."""
    pages: tuple[Update, ...] = ()
    """These are the passages that the agent was shown, apart from those of a text it knew."""
    presumed: tuple[int, ...] = ()
    """These versions count as its own, but it has not seen them, and they may be another's."""

    def is_exactly(self, digest: bytes | None) -> bool:
        return self.text is None and not self.steps and self.digest == digest

    @property
    def has_no_text(self) -> bool:
        """Say whether the agent knows of the file, but none of its text counts as read."""
        return not (self.whole or self.pages)

    @property
    def latest(self) -> int:
        return self.steps[-1].number if self.steps else max(self.number, self.upto)

    def then(self, step: Update) -> "KnownText | None":
        """Add a step. An agent that is too far behind counts as not having read the file."""
        steps = sorted((*self.steps, step), key=lambda each: each.number)
        return self._replace(steps=tuple(steps)) if len(steps) <= _MOST_STEPS else None


class Knowledge(Protocol):
    """Gives planning what an agent knows, and no way to change that."""

    @property
    def name(self) -> str: ...

    @property
    def remote(self) -> bool: ...

    def sight(self, path: str) -> KnownText | None: ...

    def has_read(self, path: str) -> bool: ...

    def of_conversation(self) -> "Knowledge": ...


def after_page(sight: KnownText | None, digest: bytes | None, page: Update) -> KnownText | None:
    if sight is None:
        return KnownText(page.number, digest, False, pages=(page,))
    is_known = sight.whole and sight.is_exactly(digest)
    sight = sight._replace(read=True, pages=() if is_known else (*sight.pages, page)[-_MOST_PAGES:])
    if sight.is_exactly(digest):
        return sight._replace(number=max(sight.number, page.number))
    return sight.then(page) if page.passages and page.number >= sight.latest else sight


def after_change(
    sight: KnownText | None, step: Update, digest: bytes | None, before: bytes | None
) -> KnownText | None:
    if sight and sight.is_exactly(before):
        return sight._replace(number=step.number, digest=digest)
    return sight and sight.then(step)


def settle(view: View, state: State, sight: KnownText) -> tuple[KnownText, bytes | None]:
    """Apply the steps, and return the sight with its text. That is None where it is not kept."""
    text = sight.text
    if state.size > MAX_MERGE_BYTES:
        return sight, None
    if text is None:
        entry = view.entry(state, sight.number) if sight.number else None
        # The numbers start again if the store is replaced.
        same = (entry and entry.digest) == sight.digest
        text = view.bytes_at(state, sight.number) if same else None
    for number, passages, blind in sight.steps:
        later = view.bytes_at(state, number)
        earlier = b"" if passages else view.bytes_at(state, number - 1)
        if text is None or later is None or earlier is None:
            return sight, None
        if passages:
            # A change may lie across the border between two pages.
            others = [each for page in sight.pages if page.number == number for each in page[1]]
            text = _with_passages(text, later, [*passages, *others])
        else:
            text = _with(text, earlier, later, blind)
        sight = sight._replace(text=text, upto=number, steps=())
        if text == later and (entry := view.entry(state, number)):
            sight = sight._replace(number=number, digest=entry.digest, text=None)
    return sight, text


def has_seen_all(view: View, state: State, sight: KnownText, text: bytes) -> bool:
    """Say whether the pages add up to all of `text`, apart from what the agent has added."""
    unseen = set(text.splitlines())
    lines: list[bytes] = []
    for index, (number, passages, _) in enumerate(sight.pages):
        if not index or number != sight.pages[index - 1].number:
            if (data := view.bytes_at(state, number)) is None:
                return False
            lines = data.splitlines()
        if not index:
            unseen &= set(lines)
        for first, last in passages:
            unseen.difference_update(lines[first - 1 : last])
    return bool(sight.pages) and not any(line.strip() for line in unseen)


def _with(believed: bytes, before: bytes, after: bytes, blind: bool) -> bytes:
    """Carry the change from `before` to `after` over to `believed`.

    Where it meets lines that the agent has not seen, it wins, unless it was made `blind`.
    """
    if believed == before:
        return after
    old, own, known = map(_lines, (before, after, believed))
    made = [(a, b, own[c:d]) for a, b, c, d in changed_blocks(old, own)]
    unseen = [(a, b, known[c:d]) for a, b, c, d in changed_blocks(old, known)]
    winners, others = (unseen, made) if blind else (made, unseen)
    replaced = {at for a, b, _ in winners for at in range(a, b)}
    # An insertion replaces nothing, so it says nothing of the lines around it.
    edits = winners + [each for each in others if replaced.isdisjoint(range(*each[:2]))]
    result: list[str] = []
    done = 0
    for start, end, lines in sorted(edits, key=lambda edit: edit[:2]):
        result += old[done:start] + lines
        done = max(done, end)
    return _joined(result + old[done:])


def _with_passages(believed: bytes, actual: bytes, passages: Sequence[Lines]) -> bytes:
    """Take those of the differences from `actual` that lie in the passages."""
    old, new = _lines(believed), _lines(actual)
    shown = {at for first, last in passages for at in range(first - 1, min(last, len(new)))}
    result: list[str] = []
    done = 0
    for a, b, c, d in changed_blocks(old, new):
        seen = [new[at] for at in range(c, d) if at in shown]
        needed = _around(new, c, d) if b - a > d - c else range(c, d)
        # Nobody can tell whether blank lines at the edge of a page were shown.
        needed = [at for at in needed if new[at].strip()] or _around(new, c, d)
        if all(at in shown or not new[at].strip() for at in needed):
            result += old[done:a] + new[c:d]
        else:
            result += old[done:a] + seen + old[a:b]
        done = b
    return _joined(result + old[done:])


def _around(lines: list[str], start: int, end: int) -> Sequence[int]:
    """Add the nearest line with text on each side, since only the two together show a removal.

    At either end of the file it takes two on the one side, which a search's match does not give.
    """
    above = list(islice((at for at in range(start - 1, -1, -1) if lines[at].strip()), 2))
    below = list(islice((at for at in range(end, len(lines)) if lines[at].strip()), 2))
    return [*above[: 1 if below else 2], *range(start, end), *below[: 1 if above else 2]]


def _lines(data: bytes) -> list[str]:
    """Split any bytes into lines. Latin-1 gives them back unchanged, whatever their encoding."""
    return [line.decode("latin-1") for line in data.splitlines(keepends=True)]


def _joined(lines: list[str]) -> bytes:
    ended = (line if line.endswith(("\n", "\r")) else line + "\n" for line in lines[:-1])
    return "".join((*ended, *lines[-1:])).encode("latin-1")
