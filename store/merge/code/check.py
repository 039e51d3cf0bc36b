"""Checks that merged source code parses, declares no name twice, and uses none that is gone."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Container, Iterator
from typing import NamedTuple

from tree_sitter import Node

from ...text.diff import changed_lines
from ..outcome import Breach, Budget
from .bodies import bodies, file_body
from .members import Member, members, texts_of_units
from .python import python_error_line
from .source import Source

_WORD = re.compile(r"[^\W\d]\w*")
_NOT_CODE = re.compile(r"comment|string|content|text|literal")
_NO_DECLARATIONS = ("key", "case", "test", "statement", "export")
# This matches a node's type with the field of its child.
_BINDS = re.compile(
    r"(?:parameter|(?<!^as)_pattern|_target|declarator|declaration).*\.(?:name|pattern|declarator|)$"
    r"|^parameters\.$|\.parameter$|^(?:enhanced_)?(?:for|range)\w*\.(?:left|name|pattern)$"
    r"|^named_expression\.name|^labeled_statement\.label"
)
_OWN = re.compile(rb"\b(?:self|this|Self)(?:\.|::|->)$")
_KEYWORD_ARGUMENT = re.compile(rb"=(?!=)")
_FUTURE = re.compile(r"__future__[^(\n]*(?:\([^)]*)?")
_REBINDS = re.compile(r"[\r\n;:][ \t\f]*+(?:global|nonlocal)\b")
_MOST_USES = 1000  # A word that occurs more often is not followed.

_Path = tuple[str, ...]
"""The names of the functions around a place."""


class _Occurrences(NamedTuple):
    declared: set[_Path]
    is_member: bool
    uses: set[tuple[_Path, str]]

    def has_use(self, path: _Path, forms: set[str]) -> bool:
        """Tell whether the name is used within `path`, where no declaration is around it."""
        return any(
            not any(use[: len(scope)] == scope for scope in self.declared) or form != "bare"
            for use, form in self.uses
            if form in forms and use[: len(path)] == path
        )


def breaches(sources: list[Source], budget: Budget) -> Iterator[Breach]:
    """Yield the faults that the last of (base, current, yours, merged) has, and no side has."""
    _, *sides, merged = sources
    if any(side.root.has_error for side in sides):
        return
    if (line := _error_line(merged, sides, budget)) and not any(s.error_line() for s in sides):
        shown = "".join(merged.whole.split("\n", line)[line - 1 : line]).strip()[:80]
        name = merged.language.name
        yield Breach(f"The merged text would not be valid {name}, at line {line}: {shown}")
    # A unit that a side has too has no new repeats inside it.
    known = {text for side in sides for text in texts_of_units(side)}
    repeated, skipped = _repeated(merged, known, budget)
    for side in sides:
        repeated -= _repeated(side, skipped, budget)[0] if repeated else set[str]()
    for name in sorted(repeated):
        yield Breach(f"The merged text would define '{name[:100]}' twice.", name)
    for name in _removed_and_added(sources, budget):
        if _is_orphaned(name, sources, budget):
            yield Breach(f"The merged text would use '{name[:100]}', which was removed.", name)


def _repeated(source: Source, skip: Container[str], budget: Budget) -> tuple[set[str], set[str]]:
    """Return the names that a body declares twice, and the units that were skipped."""
    found, skipped = set[str](), set[str]()
    pending = [file_body(source)]
    while pending:
        units = members(source, pending.pop(), budget)
        names = Counter([name for member in units for name in member.defines])
        found.update([name for name, count in names.items() if count > 1])
        for member in units:
            if member.text in skip:
                skipped.add(member.text)
            else:
                pending += bodies(source, member.nodes, budget)
    return found, skipped


def _removed_and_added(sources: list[Source], budget: Budget) -> list[str]:
    """Return the words that one side may have removed, and that the other has more often."""
    base = sources[0].whole
    changes: list[Counter[str]] = []
    for side in sources[1:3]:
        a, b, c, d = changed_lines(base, side.whole)
        budget.spend((b - a + d - c) / 100)
        old, new = Counter(base[a:b].split("\n")), Counter(side.whole[c:d].split("\n"))
        changes.append(Counter(_WORD.findall(" ".join((new - old).elements()))))
        changes[-1].subtract(_WORD.findall(" ".join((old - new).elements())))
    old, *new = (
        {name for member in members(source, file_body(source), budget) for name in member.defines}
        for source in sources[:3]
    )
    return sorted(
        word
        for side, other in ((0, 1), (1, 0))
        for word, count in changes[other].items()
        if count > 0 and (changes[side][word] < 0 or (word in old and word not in new[side]))
    )


def _is_orphaned(name: str, sources: list[Source], budget: Budget) -> bool:
    """Tell whether a side removed a declaration with all its uses, and the merged text has one."""
    base = _occurrences(name, sources[0], budget)
    if not base.declared:
        return False
    *sides, merged = (_occurrences(name, source, budget) for source in sources[1:])
    # Another object may have a member of the same name, but `self` has only one.
    ways = [{"bare", "own", "member"}, {"own"}] if base.is_member else [{"bare"}]
    return any(
        merged.has_use(path, forms) and not side.has_use(path, forms)
        for path in base.declared - merged.declared
        for forms in ways
        for side in sides
        if path not in side.declared
    )


def _occurrences(name: str, source: Source, budget: Budget) -> _Occurrences:
    declared, is_member, uses = set[_Path](), False, set[tuple[_Path, str]]()
    word = re.escape(name.encode(errors="surrogatepass"))
    budget.spend(len(source.data) / 300)
    found = list(re.finditer(word + rb"(?<!\w" + word + rb")(?!\w)", source.data))
    for match in found if len(found) <= _MOST_USES else ():
        node = source.root.descendant_for_byte_range(*match.span())
        if not node or _NOT_CODE.search(node.type):
            continue
        path: _Path = ()
        in_type = is_use = False
        for member in _members_at(source, match.start(), budget):
            own = [each for each in member.defines if _WORD.findall(each)[-1:] == [name]]
            if own and (in_type or member.kind not in _NO_DECLARATIONS):
                declared.add(path)
                is_member |= in_type or own[0].lstrip("$") != name
            is_use = not own and member.kind != "import" and (is_use or member.kind != "key")
            in_type = member.kind in ("class", "type", "impl")
            if member.name and member.kind in ("function", "test"):
                path += (member.name.key,)
        before = source.data[max(match.start() - 8, 0) : match.start()]
        if _is_bound(node):
            declared.add(path)
        elif is_use and not _KEYWORD_ARGUMENT.match(source.data, match.end()):
            form = "own" if _OWN.search(before) else "member" if before[-1:] == b"." else "bare"
            uses.add((path, form))
    return _Occurrences(declared, is_member, uses)


def _is_bound(word: Node) -> bool:
    """Tell whether a word is a parameter, a loop's variable or a part of a pattern."""
    if word.parent and word.parent.type in ("variable_name", "expression_list"):
        word = word.parent
    if not (parent := word.parent):
        return False
    field = parent.field_name_for_child(parent.children.index(word))
    return bool(_BINDS.search(f"{parent.type}.{field or ''}"))


def _members_at(source: Source, offset: int, budget: Budget) -> Iterator[Member]:
    """Yield the units around an offset, the outermost first."""
    body = file_body(source)
    while body:
        units = members(source, body, budget)
        at = bisect_right(units, offset, key=lambda member: member.start)
        if not at or units[at - 1].end <= offset:
            return
        yield units[at - 1]
        inner = bodies(source, units[at - 1].nodes, budget)
        body = next((each for each in inner if each.start <= offset < each.end), None)


def _error_line(merged: Source, sides: list[Source], budget: Budget) -> int | None:
    if merged.language.indented:
        budget.spend(len(merged.whole) / 10)
        if not python_error_line(_abridged(merged, sides, budget)):
            return None
    return merged.error_line()


def _abridged(merged: Source, sides: list[Source], budget: Budget) -> str:
    """Put `pass` for the Python definitions that a side has too, since compiling is slow.

    If the sides and the shorter text compile, so does the whole.
    """
    futures = {tuple(_FUTURE.findall(source.whole)) for source in (merged, *sides)}
    if merged.root.has_error or len(futures) > 1:
        return merged.whole
    parts: list[str] = []
    done = 0
    for member in sorted(_known(merged, sides, budget), key=lambda member: member.start):
        parts.append(merged.between(done, member.nodes[0].start_byte))
        done = member.end
    text = "pass".join([*parts, merged.between(done, len(merged.data))])
    # A `global` statement may not follow a definition or a use of its name.
    return merged.whole if _REBINDS.search(f"\n{text}") else text


def _known(merged: Source, sides: list[Source], budget: Budget) -> Iterator[Member]:
    """Yield the functions and classes that a side has at the same depth, outside any function."""
    sources = merged, *sides
    levels = [[file_body(source)] for source in sources]
    while levels[0]:
        own, *others = found = [
            [m for body in level for m in members(source, body, budget) if _is_definition(m)]
            for source, level in zip(sources, levels, strict=True)
        ]
        known = {member.text for side in others for member in side}
        yield from (member for member in own if member.text in known)
        changed = {m.name for m in own if m.kind == "class" and m.text not in known}
        nodes = ([m.nodes[0] for m in each if m.name in changed] for each in found)
        levels = [
            [body for body in bodies(source, classes, budget) if body.type == "block"]
            for source, classes in zip(sources, nodes, strict=True)
        ]


def _is_definition(member: Member) -> bool:
    return member.kind in ("function", "class") and not member.text.endswith("\\")
