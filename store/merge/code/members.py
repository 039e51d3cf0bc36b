"""Cuts the children of a node into units, each with its decorators and comments."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tree_sitter import Node

from ..outcome import Budget
from .source import Source
from .table import Name, Scope

_OPENERS = ("{", "(", "[")
_SPACE = b" \t\r\n\f\v"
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


class Body(NamedTuple):
    """Locates the part of a node that holds units, such as what is between a class's braces."""

    type: str
    scope: Scope
    children: list[Node]
    start: int
    end: int


@dataclass(slots=True)
class Member:
    """Locates one unit. Outside comma lists, it starts with its line's indentation."""

    start: int
    end: int
    nodes: list[Node]  # its code, without the comments and prefixes around it
    code_start: int = 0  # where it starts without its doc comment
    name: Name | None = None
    defines: tuple[str, ...] = ()
    free: bool = False  # whether its place among its siblings has no meaning
    has_comma: bool = False  # whether its comma is inside it, ahead of a comment
    ends_in_comment: bool = False

    @property
    def kind(self) -> str:
        return self.name.kind if self.name else ""


def is_comment(node: Node) -> bool:
    """Ruby's here-documents count, since they too trail the line that they belong to."""
    return node.type.endswith(("comment", "heredoc_body"))


def file_body(source: Source) -> Body:
    return Body("", Scope.DECLARATIONS, source.root.children, 0, len(source.data))


def bodies(source: Source, nodes: Sequence[Node], budget: Budget) -> Iterator[Body]:
    """Yield the outermost bodies in `nodes`, in order."""
    pending: list[tuple[Node, Node | None]] = [(node, None) for node in reversed(nodes)]
    while pending:
        node, parent = pending.pop()
        budget.spend(2)
        children = node.children
        if body := _body(source, node, parent):
            # What stands before the body, such as a switch's subject, is not searched.
            children = [child for child in children if child.start_byte >= body.end]
            yield body
        pending += ((child, node) for child in reversed(children) if child.child_count)


def _body(source: Source, node: Node, parent: Node | None) -> Body | None:
    language = source.language
    scope = language.scopes.get(node.type)
    if parent:
        owner = parent.type
        if owner == "assignment" and source.data.startswith(b"__all__", parent.start_byte):
            owner = "__all__"
        scope = language.scopes.get(f"{owner} > {node.type}", scope)
    if scope is None:
        return None
    children = [
        each
        for child in node.children
        for each in (child.children if child.type in language.flattened else [child])
    ]
    types = [child.type for child in children]
    opener = next((at for at, kind in enumerate(types) if kind in _OPENERS), None)
    after = language.unbracketed.get(node.type)
    if opener is not None:
        start, end = children[opener].end_byte, children[-1].start_byte
        children = children[opener + 1 : -1]
    elif after and after in types:
        start, end = _end(source, children[types.index(after)]), None
        children = children[types.index(after) + 1 :]
    elif after == "" and parent:
        (start, children), end = _with_comments_beside(node, parent, children), None
    else:
        return None
    stop = next((at for at, child in enumerate(children) if child.type in language.ends), None)
    if stop is not None:
        children, end = children[:stop], None
    # A comment on the opening line is about that line.
    while children and is_comment(children[0]) and _same_line(source, start, children[0]):
        start, children = _end(source, children[0]), children[1:]
    if end is None:
        end = _end(source, children[-1]) if children else start
    return Body(node.type, scope, children, start, max(start, end))


def _with_comments_beside(node: Node, parent: Node, children: list[Node]) -> tuple[int, list[Node]]:
    """Return a bare block's start and children. The grammars put its outer comments beside it."""
    siblings = parent.children
    first = at = siblings.index(node)
    while first and is_comment(siblings[first - 1]):
        first -= 1
    later = [each for each in siblings[at + 1 :] if each.type != "end"]
    start = siblings[first - 1].end_byte if first else parent.start_byte
    return start, siblings[first:at] + children + (later if all(map(is_comment, later)) else [])


def _end(source: Source, node: Node) -> int:
    """Return where a node ends, without the line ending that some include."""
    end = node.end_byte
    while end and source.data[end - 1] in _SPACE:
        end -= 1
    return end


def _same_line(source: Source, offset: int, node: Node) -> bool:
    return source.data.find(b"\n", offset, node.start_byte) < 0


def members(source: Source, body: Body, budget: Budget) -> list[Member]:
    """Return the units of a body, in order. Statements that share a line are one unit."""
    budget.spend(8 * len(body.children))
    found: list[Member] = []
    above: list[Member] = []  # comments and prefixes, which may belong to the next code
    for member, is_prefix in _rows(source, body):
        if member.nodes and not is_prefix:
            _name(source, body, member, budget)
            keep = _detached(source, above, member, at_top=not (found or body.type))
            member.code_start = next((row.start for row in above if row.nodes), member.start)
            member.start = above[keep].start if keep < len(above) else member.start
            found += [*_paragraphs(source, above[:keep]), member]
            above = []
        else:
            above.append(member)
    found += _paragraphs(source, above)
    if not body.scope.has_commas:
        for done, member in zip([body.start, *(each.end for each in found)], found, strict=False):
            # A word that the grammar hides, such as Ruby's __END__, belongs to what follows it.
            member.start -= len(source.data[done : member.start].lstrip())
            while member.start > done and source.data[member.start - 1] in b" \t":
                member.start -= 1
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
        beside = _same_line(source, end, node) and not (commas and is_code and has_item)
        if not rows or not (beside or node.type in (",", ";", "heredoc_body")):
            rows.append([])
            has_item = False
        rows[-1].append(node)
        end, has_item = _end(source, node), has_item or node.type == ","
    for row in rows:
        if commas and len(row) > 1 and row[-1].type == ",":
            row.pop()
        code = [node for node in row if node.is_named and not is_comment(node)]
        nodes = [node for node in code if node.type not in prefixes]
        member = Member(row[0].start_byte, _end(source, row[-1]), nodes or code)
        member.has_comma = commas and any(node.type == "," for node in row)
        member.ends_in_comment = is_comment(row[-1])
        yield member, bool(code) and not nodes


def _name(source: Source, body: Body, member: Member, budget: Budget) -> None:
    if body.scope is Scope.ITEMS:
        return
    names = list(map(source.name, member.nodes))
    member.defines = tuple(each for name in names if name for each in name.defines)
    if body.scope is Scope.DECLARATIONS and member.nodes[0].type in source.language.open_blocks:
        inside = (
            m for own in bodies(source, member.nodes, budget) for m in members(source, own, budget)
        )
        member.defines = tuple(
            {name: None for m in inside if m.kind not in _LOCAL for name in m.defines}
        )
    if len(names) == 1 or (names[0] and names[0].kind == "marker"):
        member.name = names[0]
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
