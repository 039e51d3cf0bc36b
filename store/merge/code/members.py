"""Cuts the children of a node into units, each with its decorators and comments."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from operator import attrgetter
from weakref import WeakKeyDictionary

from tree_sitter import Node

from ..outcome import Budget
from .bodies import COMMENTS, SPACE, Body, bodies, end_of
from .edits import Stretch
from .names import name_of
from .source import Source
from .table import Name, Scope

_START, _END = map(attrgetter, ("start", "end"))
_NODE_START, _NODE_END, _NODE_KIND = map(attrgetter, ("start_byte", "end_byte", "kind_id"))
_ABOUT_THE_FILE = (b"#!", b"//!", b"/*!")
_DEFINITIONS = {"function", "class", "type", "module", "impl", "test"}
_VALUES = {"variable", "field", "member", "macro"}
_NUMBER = re.compile(r"= \d\w*$")
_TRAILING = (",", ";", "heredoc_body")
_LOCAL = ("key", "statement")
_FREE = {
    Scope.DECLARATIONS: {*_DEFINITIONS, *_VALUES, "import", "export"},
    Scope.STATEMENTS: {*_DEFINITIONS, "import"},
    Scope.KEYS: {"key", "member", "function"},
    Scope.ITEMS: set[str](),
    Scope.PARAMETERS: set[str](),
}


@dataclass(slots=True)
class Member:
    """Locates one unit. Outside comma lists, it starts with its line's indentation."""

    start: int
    end: int
    nodes: list[Node]  # its code, without the comments and prefixes around it
    text: str = ""
    code_start: int = 0  # where it starts without its doc comment
    name: Name | None = None
    kind: str = ""
    defines: tuple[str, ...] = ()
    free: bool = False  # whether its place among its siblings has no meaning
    has_comma: bool = False  # whether its comma is inside it, ahead of a comment
    ends_in_comment: bool = False

    def shifted(self, shift: int, nodes: list[Node]) -> "Member":
        """Return the same unit in another version, which has it `shift` bytes further on."""
        return Member(
            self.start + shift,
            self.end + shift,
            nodes,
            self.text,
            self.code_start + shift,
            self.name,
            self.kind,
            self.defines,
            self.free,
            self.has_comma,
            self.ends_in_comment,
        )


_units_of = WeakKeyDictionary[Source, dict[tuple[str, Scope, int], tuple[Body, list[Member]]]]()
"""This keeps each source's bodies that were cut into units, by their types, scopes and starts."""


def members(source: Source, body: Body, budget: Budget) -> list[Member]:
    """Return the units of a body, in order. Statements that share a line are one unit.

    A body is cut only once, and only where it differs from the version that it was parsed like.
    """
    units = _units_of.setdefault(source, {})
    if known := units.get(key := (body.type, body.scope, body.start)):
        return known[1]
    budget.spend(8 * len(body.children))
    found: list[Member] = []
    start, done, size = body.start, 0, len(body.children)
    for first, last, copies in [*_unchanged_runs(source, body), (size, size, [])]:
        changed = body._replace(children=body.children[done:first], start=start)
        found += _cut(source, changed, budget) + copies
        start, done = found[-1].end if found else start, last
    units[key] = body, found
    return found


def texts_of_units(source: Source) -> list[str]:
    """Return the texts of the units that a source has been cut into so far."""
    return [member.text for _, units in _units_of.get(source, {}).values() for member in units]


def _unchanged_runs(source: Source, body: Body) -> Iterator[tuple[int, int, list[Member]]]:
    """Yield each range of children whose units the earlier version has, with copies of those."""
    stretches = source.unchanged(body.header, body.end)
    if not (source.like and stretches):
        return
    # A name can depend on the header, as that of an enum's member does.
    top = stretches[0]
    if body.type and not top.start <= body.header <= body.start <= top.end:
        return
    start = body.start - top.shift if body.type else 0
    if known := _units_of.get(source.like, {}).get((body.type, body.scope, start)):
        yield from filter(None, (_copy_run(source, body, *known, each) for each in stretches))


def _copy_run(
    source: Source, body: Body, old_body: Body, old: list[Member], stretch: Stretch
) -> tuple[int, int, list[Member]] | None:
    """Copy the units within a stretch, but for those at its ends, which a change may reach."""
    shift, prefixes = stretch.shift, source.language.prefixes
    top = bisect_left(old, stretch.start - shift, key=_START)
    bottom = bisect_right(old, stretch.end - shift, key=_END) - 1

    def is_code(at: int) -> bool:
        return bool(old[at].nodes) and old[at].nodes[0].type not in prefixes

    # What follows a unit of code is cut in the same way whatever stands above.
    first = next((at + 1 for at in range(top, bottom) if is_code(at)), bottom)
    last = next((at + 1 for at in reversed(range(first, bottom)) if is_code(at)), first)
    if first >= last:
        return None
    edges = old[top].start, old[first].start, old[last].start, old[bottom].end
    a, _, _, b = (bisect_left(old_body.children, at, key=_NODE_START) for at in edges)
    c, start, end, d = (bisect_left(body.children, at + shift, key=_NODE_START) for at in edges)
    # The same text can be another thing here, such as a part of a comment.
    was, now = old_body.children[a:b], body.children[c:d]
    starts = list(map(_NODE_START, was))
    if not (
        list(map(_NODE_KIND, was)) == list(map(_NODE_KIND, now))
        and starts == [node.start_byte - shift for node in now]
        and list(map(_NODE_END, was)) == [node.end_byte - shift for node in now]
    ):
        return None
    if not shift:  # The earlier version's nodes locate the same text here.
        return start, end, old[first:last]
    twins = dict(zip(starts, now, strict=True))
    return (
        start,
        end,
        [m.shifted(shift, [twins[n.start_byte] for n in m.nodes]) for m in old[first:last]],
    )


def _cut(source: Source, body: Body, budget: Budget) -> list[Member]:
    """Join each row of code with the comments and prefixes above it, and name it."""
    found: list[Member] = []
    above: list[Member] = []  # comments and prefixes, which may belong to the next code
    prefixes = source.language.prefixes
    for member in _rows(source, body):
        code = [n for n in member.nodes if n.type not in prefixes] if prefixes else member.nodes
        if code:
            member.nodes = code
            _name(source, body, member, budget)
            member.code_start = member.start
            if above:
                keep = _detached(source, above, member, at_top=not (found or body.start))
                member.code_start = next((row.start for row in above if row.nodes), member.start)
                member.start = above[keep].start if keep < len(above) else member.start
                found += _paragraphs(source, above[:keep])
                above = []
            found.append(member)
        else:
            above.append(member)
    found += _paragraphs(source, above)
    done, takes_indent = body.start, not body.scope.has_commas
    for member in found:
        if takes_indent:
            gap = source.data[done : member.start]
            # A word that the grammar hides, such as Ruby's __END__, belongs to what follows it.
            member.start = done + len(gap[: len(gap) - len(gap.lstrip())].rstrip(b" \t"))
        member.text, done = source.between(member.start, member.end), member.end
    return found


def _rows(source: Source, body: Body) -> list[Member]:
    """Return each line of children, or each item of a comma list, with all its code as `nodes`."""
    commas, data = body.scope.has_commas, source.data
    rows: list[Member] = []
    end, comma = body.start, 0  # where the last node ends, and the last comma of its row
    for node in body.children:
        kind, start, stop = node.type, node.start_byte, node.end_byte
        if start == stop or kind == "line_continuation" or kind.isspace():
            continue
        is_remark = kind.endswith(COMMENTS)
        is_code = node.is_named and not is_remark
        is_apart = (commas and comma and is_code) or data.find(b"\n", end, start) >= 0
        end = end_of(source, node) if data[stop - 1] in SPACE else stop
        if not rows or (is_apart and kind not in _TRAILING):
            rows.append(row := Member(start, end, [], has_comma=commas and kind == ","))
            row.ends_in_comment, comma = is_remark, 0
        elif commas and kind == ",":
            # The last comma of a row belongs to the gap, unless something follows it.
            if comma > (row := rows[-1]).end:
                row.end, row.has_comma, row.ends_in_comment = comma, True, False
        else:
            row = rows[-1]
            row.end, row.has_comma, row.ends_in_comment = end, bool(commas and comma), is_remark
        if kind == ",":
            comma = end
        elif is_code:
            row.nodes.append(node)
    return rows


def _name(source: Source, body: Body, member: Member, budget: Budget) -> None:
    if body.scope is Scope.ITEMS:
        return
    first, *others = member.nodes
    language = source.language
    if name := name_of(first, language, source.text):
        member.defines = name.defines
    if others:
        names = filter(None, (name_of(node, language, source.text) for node in others))
        member.defines += tuple(each for own in names for each in own.defines)
    if first.type in language.open_blocks and body.scope is Scope.DECLARATIONS:
        inside = (
            m for own in bodies(source, member.nodes, budget) for m in members(source, own, budget)
        )
        member.defines = tuple(
            {each: None for m in inside if m.kind not in _LOCAL for each in m.defines}
        )
    if name and not others:
        member.name, member.kind = name, name.kind
        member.free = member.kind in _FREE[body.scope]
        # The number of an enum's member is its id.
        if member.kind == "member" and (number := _NUMBER.search(source.text(first))):
            member.defines += (number[0],)


def _detached(source: Source, above: list[Member], member: Member, at_top: bool) -> int:
    """Count the rows above a member that do not belong to it."""
    keep = next((at for at, row in enumerate(above) if row.nodes), len(above))
    if at_top and member.kind not in _DEFINITIONS:  # A file's first comment is about the file.
        return keep
    while keep:
        row, below = above[keep - 1], above[keep] if keep < len(above) else member
        if _apart(source, row, below) or source.data.startswith(_ABOUT_THE_FILE, row.start):
            break
        keep -= 1
    return keep


def _paragraphs(source: Source, rows: list[Member]) -> list[Member]:
    """Join the comments that have no blank line between them."""
    joined: list[Member] = []
    for row in rows:
        if joined and not _apart(source, joined[-1], row):
            joined[-1].end = row.end
        else:
            joined.append(row)
    return joined


def _apart(source: Source, upper: Member, lower: Member) -> bool:
    return source.data.count(b"\n", upper.end, lower.start) > 1
