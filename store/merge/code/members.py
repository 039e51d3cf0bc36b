"""Cuts the children of a node into units, each with its decorators and comments."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from operator import attrgetter

from tree_sitter import Node

from ..outcome import Budget
from .bodies import Body, bodies, end_of, is_comment, same_line
from .edits import Stretch
from .names import name_of
from .source import Source
from .table import Name, Scope

_START, _END, _NODE_START = map(attrgetter, ("start", "end", "start_byte"))
_ABOUT_THE_FILE = (b"#!", b"//!", b"/*!")
_DEFINITIONS = {"function", "class", "type", "module", "impl", "test"}
_VALUES = {"variable", "field", "member", "macro"}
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


def members(source: Source, body: Body, budget: Budget) -> list[Member]:
    """Return the units of a body, in order. Statements that share a line are one unit.

    A body is cut only once, and only where it differs from the version that it was parsed like.
    """
    if known := source.units.get((body.type, body.start)):
        return known[1]
    budget.spend(8 * len(body.children))
    found: list[Member] = []
    start, done = body.start, 0
    for first, last, copies in _unchanged_runs(source, body):
        found += _cut(
            source, body._replace(children=body.children[done:first], start=start), budget
        )
        found += copies
        start, done = found[-1].end, last
    found += _cut(source, body._replace(children=body.children[done:], start=start), budget)
    source.units[body.type, body.start] = body, found
    return found


def _unchanged_runs(source: Source, body: Body) -> Iterator[tuple[int, int, list[Member]]]:
    """Yield each range of children whose units the earlier version has, with copies of those."""
    stretches = source.unchanged(body.header, body.end)
    if not (source.like and stretches):
        return
    # A name can depend on the header, as that of an enum's member does.
    top = stretches[0]
    if body.type and not top.start <= body.header <= body.start <= top.end:
        return
    if known := source.like.units.get((body.type, body.start - top.shift if body.type else 0)):
        runs = (_copy_run(source, body, *known, stretch) for stretch in stretches)
        yield from filter(None, runs if known[0].scope is body.scope else ())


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
    twins = {
        was.id: now
        for was, now in zip(old_body.children[a:b], body.children[c:d], strict=False)
        if was.kind_id == now.kind_id
        and was.start_byte + shift == now.start_byte
        and was.end_byte + shift == now.end_byte
    }
    if not len(twins) == b - a == d - c:
        return None
    return start, end, [m.shifted(shift, [twins[n.id] for n in m.nodes]) for m in old[first:last]]


def _cut(source: Source, body: Body, budget: Budget) -> list[Member]:
    found: list[Member] = []
    above: list[Member] = []  # comments and prefixes, which may belong to the next code
    for member, is_prefix in _rows(source, body):
        if member.nodes and not is_prefix:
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


def _rows(source: Source, body: Body) -> Iterator[tuple[Member, bool]]:
    """Yield each line of children, or each item of a comma list, and whether it is a prefix."""
    commas, prefixes = body.scope.has_commas, source.language.prefixes
    rows: list[list[Node]] = []
    end, has_item = body.start, False
    for node in body.children:
        if (
            node.type.isspace()
            or node.type == "line_continuation"
            or node.start_byte == node.end_byte
        ):
            continue
        is_code = node.is_named and not is_comment(node)
        beside = same_line(source, end, node) and not (commas and is_code and has_item)
        if not rows or not (beside or node.type in (",", ";", "heredoc_body")):
            rows.append([])
            has_item = False
        rows[-1].append(node)
        end, has_item = end_of(source, node), has_item or node.type == ","
    for row in rows:
        if commas and len(row) > 1 and row[-1].type == ",":
            row.pop()
        code = [node for node in row if node.is_named and not is_comment(node)]
        nodes = [node for node in code if node.type not in prefixes]
        member = Member(row[0].start_byte, end_of(source, row[-1]), nodes or code)
        member.has_comma = commas and any(node.type == "," for node in row)
        member.ends_in_comment = is_comment(row[-1])
        yield member, bool(code) and not nodes


def _name(source: Source, body: Body, member: Member, budget: Budget) -> None:
    if body.scope is Scope.ITEMS:
        return
    names = [name_of(node, source.language, source.text) for node in member.nodes]
    member.defines = tuple([each for name in names if name for each in name.defines])
    if body.scope is Scope.DECLARATIONS and member.nodes[0].type in source.language.open_blocks:
        inside = (
            m for own in bodies(source, member.nodes, budget) for m in members(source, own, budget)
        )
        member.defines = tuple(
            {name: None for m in inside if m.kind not in _LOCAL for name in m.defines}
        )
    if (name := names[0]) and (len(names) == 1 or name.kind == "marker"):
        member.name, member.kind = name, name.kind
        member.free = member.kind in _FREE[body.scope]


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
