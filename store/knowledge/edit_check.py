"""Finds out whether an edit without a version would land on lines that its sender has not seen.

The matched lines are followed back through the versions to the text that the agent knows. They
are unseen if someone else changed or added them on the way.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator
from functools import cache, partial
from itertools import islice

from ..base.errors import GateError
from ..base.names import author
from ..base.records import State
from ..base.requests import Change
from ..db.tables import versions
from ..merge.addresses import edited as with_edits
from ..text.diff import Block, changed_blocks
from ..text.edits import NoMatch, find
from ..text.encoding import as_text
from ..text.endings import to_lf
from ..view import View
from .known_text import Knowledge, settle
from .layout import same_words

_VERSIONS_BACK = 16
_BYTES_BACK = 8 * 1024 * 1024
_CONTEXT_LINES = 30
_LINES_UP = 200
_FIELD = re.compile(r"""[\s*"'-]*+\w[\w *"'-]*+:[ *]+\S""")
_NUMBER = re.compile(r"\d+")
_OPENING = re.compile(r"""\s*["']?(?:[^\W\d]+|\d|[^\w\s]+)?""")


def edits_unseen_lines(
    view: View, knowledge: Knowledge, state: State, change: Change, *, quoted: bool = True
) -> bool:
    """Say whether the edit applies, but to lines that are not as the agent last saw them.

    Its old texts are `quoted` if the agent has sent them as they are.
    """
    sight = knowledge.sight(state.path)
    if sight is None or state.kind != "file" or sight.is_exactly(state.digest):
        return False
    data = state.read(0, state.size)
    believed, current = (_flat(each, change) for each in (settle(view, state, sight)[1], data))
    if believed is None or current is None or believed == current:
        return False
    try:
        edited = _flat(with_edits(change, data, "")[0], change) or ""
    except (GateError, NoMatch):
        return False
    lines = current.split("\n")
    places = _matched(current, lines, edited, change)
    if all(_surroundings(lines, place) in f"\n{believed}\n" for place in places):
        return False
    steps = _steps_back(view, knowledge, state, change, believed, sight.latest)
    if _were_there(lines, [at for place in places for at in place], steps):
        return False
    if not quoted or all(next(find(believed, edit.old_text), None) for edit in change.edits):
        return True
    # It quotes text that it was not shown. If that came over its own connection, or if it has only
    # ever written the file, it evidently knows more than this memory does.
    shared = knowledge.of_conversation()
    if shared.sight(state.path) == knowledge.sight(state.path):
        return sight.read
    return edits_unseen_lines(view, shared, state, change)


def _flat(data: bytes | None, change: Change) -> str | None:
    text = as_text(data, change.encoding)
    return text and to_lf(text)


def _matched(current: str, lines: list[str], edited: str, change: Change) -> list[range]:
    """Return the lines that each edit matches."""
    places: list[range] = []
    for edit in change.edits:
        if len(found := list(islice(find(current, edit.old_text), 2))) == 1:
            start, end = found[0]
            start += current[start] == "\n"
            first = current.count("\n", 0, start)
            places.append(range(first, first + current.count("\n", start, end - 1) + 1))
    if len(places) < len(change.edits):
        # An edit depends on the ones before it, so only their effect tells where it applies.
        places += (range(a, b) for a, b, _, _ in changed_blocks(lines, edited.split("\n")))
    return places


def _surroundings(lines: list[str], place: range) -> str:
    around = lines[max(0, place.start - _CONTEXT_LINES) : place.stop + _CONTEXT_LINES]
    return "\n".join(("", *around, ""))


def _steps_back(
    view: View, knowledge: Knowledge, state: State, change: Change, believed: str, known: int
) -> Iterator[tuple[str, bool]]:
    """Yield earlier texts, newest first, each with whether the agent itself changed it next."""
    most = min(state.number - known, _VERSIONS_BACK, _BYTES_BACK // (state.size + 1))
    with view.backend.tables() as sql:
        earlier = versions.recent(sql, state.path, state.number, most) if most > 0 else []
    later = state.head
    for entry in earlier:
        if (text := _flat(view.text_of(entry) if entry.digest else b"", change)) is not None:
            yield text, bool(knowledge.remote and later and author(later.agent) == knowledge.name)
        later = entry
    yield believed, False


def _were_there(new: list[str], wanted: list[int], steps: Iterator[tuple[str, bool]]) -> bool:
    """Say whether the `wanted` lines came through all steps that others made, with their words."""
    # Blank lines are all alike, so a diff cannot say which of them is new.
    wanted = sorted({at for at in wanted if new[at].strip()})
    for text, own in steps:
        old = text.split("\n")
        blocks = list(_with_additions_lowest(old, new))
        starts = [block.new_start for block in blocks]
        earlier: list[int] = []
        formatted = cache(partial(_is_only_formatted, old, new))
        for index, at in enumerate(wanted):
            block = blocks[count - 1] if (count := bisect_right(starts, at)) else None
            was = at + block.old_end - block.new_end if block else at
            leads = not index or wanted[index - 1] < at - 1
            if block and at < block.new_end:
                origin = (
                    range(*block[:2]) if formatted(block) else _unformatted(old, block, new[at])
                )
            else:
                origin = [] if leads and _is_a_twin(old, was, new, at) else [was]
            if not (origin or own):
                return False
            earlier += origin
        new, wanted = old, sorted({was for was in earlier if old[was].strip()})
    return True


def _with_additions_lowest(old: list[str], new: list[str]) -> Iterator[Block]:
    """Yield the changes so that a record keeps its lines, if one added below ends as it does."""
    blocks = changed_blocks(old, new)
    stops = [*(block.old_start for block in blocks[1:]), len(old)]
    for (a, b, c, d), stop in zip(blocks, stops, strict=False):
        while a == b < stop and new[c] == new[d]:
            a, b, c, d = a + 1, b + 1, c + 1, d + 1
        yield Block(a, b, c, d)


def _is_only_formatted(old: list[str], new: list[str], block: Block) -> bool:
    a, b, c, d = block
    return b - a <= _LINES_UP and same_words("\n".join(old[a:b]), "\n".join(new[c:d]))


def _unformatted(old: list[str], block: Block, line: str) -> list[int]:
    """Find a line as it was before formatting, since a save may also have changed the next."""
    alike = [was for was in range(*block[:2])[:_LINES_UP] if same_words(old[was], line)]
    return alike if len(alike) == 1 and old[alike[0]] != line else []


def _is_a_twin(old: list[str], was: int, new: list[str], at: int) -> bool:
    """Say whether `new[at]` only looks like `old[was]`, which has been changed or removed.

    If one task's `status: todo` becomes `status: done` while another task is added with
    `status: todo`, a diff pairs the two equal lines. What they stand under tells them apart.
    """
    line = old[was]
    for before, after in (_owners(old, was, new, at), _siblings(old, was, new, at)):
        if before is None or after is None or old[before] == new[after]:
            continue
        if _FIELD.match(line) and _has_another_id(old, old[before], new[after]):
            return True
        reach = was - before + 3
        known = set(old[before : before + reach])
        for start in (index for index, each in enumerate(new) if each == old[before]):
            if any(_alike(each, line) and each not in known for each in new[start : start + reach]):
                return True
    return False


def _has_another_id(old: list[str], before: str, after: str) -> bool:
    """Say whether two lines differ in a number that tells the records of a file apart."""

    def number(line: str) -> str | None:
        return found[0] if (found := _NUMBER.search(line)) else None

    ids = [found for each in old if _alike(each, before) and (found := number(each))]
    differs = None not in (number(before), number(after)) and number(before) != number(after)
    return differs and len(set(ids)) == len(ids) > 1


def _owners(old: list[str], was: int, new: list[str], at: int) -> tuple[int | None, int | None]:
    """Find on each side the nearest heading, or line with less indentation, above the line."""

    def owner(lines: list[str], start: int) -> int | None:
        above = range(start - 1, max(-1, start - _LINES_UP), -1)
        rank = _rank(lines[start])
        return next((i for i in above if _has_words(lines[i]) and _rank(lines[i]) < rank), None)

    return owner(old, was), owner(new, at)


def _siblings(old: list[str], was: int, new: list[str], at: int) -> tuple[int | None, int | None]:
    """Find a field above the line that identifies its record, and differs between the sides."""
    for up in range(1, min(was, at, _LINES_UP) + 1):
        before, after = old[was - up], new[at - up]
        if not _has_words(before) or _rank(before) != _rank(old[was]) or _alike(before, old[was]):
            break
        if not _alike(before, after):
            break
        # A value that several records share, such as an owner, identifies none of them.
        if before != after and old.count(before) == 1:
            return was - up, at - up
    return None, None


def _rank(line: str) -> tuple[int, bool]:
    text = line.lstrip()
    return len(line) - len(text), not text.startswith(("#", "["))


def _has_words(line: str) -> bool:
    return any(map(str.isalnum, line))


def _alike(one: str, other: str) -> bool:
    """Say whether two lines open with the same indentation and the same word or sign."""
    first, second = (found and found[0] for found in map(_OPENING.match, (one, other)))
    return first == second
