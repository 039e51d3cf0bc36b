"""Splits source files into units, and a unit into its bodies and the text around them."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise

from ..outcome import Breach, Budget, GiveUp
from ..units import (
    GUESS,
    STATEMENT,
    Parts,
    Split,
    Splitter,
    Units,
    Way,
    as_lines,
    dotted,
    strip_blank_lines,
    without_spaces,
)
from .bodies import Body, bodies, file_body
from .check import breaches
from .languages import LARGEST
from .members import Member, members
from .names import unwrapped
from .source import Source
from .table import Language, Scope

_OPENING = re.compile(r"\w.*")


class SourceFile:
    """Splits and checks the versions of one file, each of which it parses once."""

    def __init__(self, language: Language) -> None:
        self._language = language
        self._sources: dict[str, Source | None] = {}

    def split(self, texts: Sequence[str], budget: Budget) -> Way:
        """Split the versions into units. Unless they all parse, they are merged by lines."""
        sources = self._parsed(texts, budget)
        if not sources or any(source.root.has_error for source in sources):
            return "lines"
        return _Splitter(sources).split_body(list(map(file_body, sources)), texts, budget)

    def breaches(self, texts: Sequence[str], budget: Budget) -> Iterator[Breach]:
        sources = self._parsed(texts, budget)
        return breaches(sources, budget) if sources else iter(())

    def _parsed(self, texts: Sequence[str], budget: Budget) -> list[Source]:
        """Return the tree of each text, or none if one is past the limits."""
        sources: list[Source] = []
        for text in texts if max(map(len, texts)) <= LARGEST else ():
            if text not in self._sources:
                # The sides are like the base, and the merged text is like the current one.
                like = sources[len(sources) // 3] if sources else None
                try:
                    self._sources[text] = Source(self._language, text, budget, like)
                except GiveUp:
                    self._sources[text] = None
            if not (source := self._sources[text]):
                return []
            sources.append(source)
        return sources


class _Splitter:
    def __init__(self, sources: list[Source]) -> None:
        self.sources, self.language = sources, sources[0].language

    def split_body(self, found: list[Body], texts: Sequence[str], budget: Budget) -> Way:
        """Split one body into its units."""
        pairs = list(zip(self.sources, found, strict=True))
        units = [members(source, body, budget) for source, body in pairs]
        cuts = [_cut(source, body, own) for (source, body), own in zip(pairs, units, strict=True)]
        scope = found[0].scope
        if not self._can_mix(found[0], units, cuts):
            return "lines"
        keys, labels = self._keys(units, budget)
        by_text = [
            dict(zip(own, ms, strict=True)) for (own, _), ms in zip(cuts, units, strict=True)
        ]
        known: dict[str, Member] = {}
        for own in by_text:
            known |= own

        def inner(texts: Sequence[str], budget: Budget) -> Way:
            own = [each.get(text) for each, text in zip(by_text, texts, strict=True)]
            if present := [member for member in own if member]:
                if len(present) == len(own):
                    return self._split_unit(present, budget)
                if not own[0] and len(present) == len(own) - 1:
                    return self._split_created(present, budget)
            return "lines"

        def kind(text: str) -> str:
            member = known[text]
            if not member.nodes:  # A comment may stand anywhere, unless it opens the file.
                return "" if member.start else STATEMENT
            return "" if member.free or scope is Scope.ITEMS else STATEMENT

        def form(text: str) -> object:
            member = known[text]
            return not member.free and [(node.type, node.child_count) for node in member.nodes]

        def fit(above: str, gap: str, below: str) -> str:
            return _fitted(known.get(above), gap, known.get(below), scope.has_commas)

        first_gap = next((gaps[0] for own, gaps in cuts if own), "")
        is_spaced = any(m.kind in ("function", "test") and "\n" in m.text for m in known.values())
        glue = "\n\n" if is_spaced else "\n"
        return Split(
            [Units(own, gaps, names) for (own, gaps), names in zip(cuts, keys, strict=True)],
            inner,
            lambda path, key: dotted(path, labels.get(key, key)),
            glue="," + (first_gap if "\n" in first_gap else " ") if scope.has_commas else glue,
            tidy=_tidy_item if scope.has_commas else strip_blank_lines,
            kind=kind,
            renames=lambda _key: True,
            is_import=lambda text: known[text].kind in ("import", "placeholder"),
            form=form,
            fit=fit,
        )

    def _can_mix(
        self, body: Body, units: list[list[Member]], cuts: list[tuple[list[str], list[str]]]
    ) -> bool:
        """Tell whether the units of one version can stand among those of another."""
        gaps = {gap for _, own in cuts for gap in own}
        # Outside a list, a backslash would join whichever line came to stand below it.
        layout, comma = (" \t\r\n\f\\", ",") if body.scope.has_commas else (" \t\r\n\f", "")
        if not {gap.strip(layout) for gap in gaps} <= {"", comma}:
            return False
        has_keys = body.scope is Scope.KEYS and any(m.free for own in units for m in own)
        if not has_keys:
            # The first unit of a file needs no line ending above it.
            above = {gap for _, own in cuts for gap in own[not body.type : -1]}
            if not all("\n" in gap for gap in above):
                return False
        if not self.language.indented or body.scope.has_commas:
            return True
        indents = {
            source.indent(member.nodes[0].start_byte)
            for source, own in zip(self.sources, units, strict=True)
            for member in own
            if member.nodes
        }
        return len(indents) <= 1

    def _keys(
        self, units: list[list[Member]], budget: Budget
    ) -> tuple[list[list[str | None]], dict[str, str]]:
        """Return each unit's key, and the label of each key."""
        counts = [Counter(member.name.key for member in own if member.name) for own in units]
        repeated = {key for own in counts for key, count in own.items() if count > 1}
        labels: dict[str, str] = {}

        def key_of(source: Source, member: Member) -> str | None:
            if not (name := member.name):
                # A block is named by its first line, so that both sides may edit inside it.
                code = source.between(member.code_start, member.end) if "\n" in member.text else ""
                opening = _OPENING.search(code) if member.nodes else None
                return GUESS + opening[0].strip() if opening else None
            # Two imports from one module, or two `impl` blocks of one type, can both stand.
            is_new = name.key not in counts[0] and self.sources[0].data
            if is_new and name.kind in ("import", "export", "impl"):
                return None
            key = name.key
            if key in repeated:
                if not member.free:
                    return None
                # Overloads are told apart by what stands before their bodies.
                end = next((b.start for b in self._bodies(source, member, budget)), member.end)
                key += without_spaces(source.between(member.nodes[0].start_byte, end))
            labels[key] = name.label or name.key
            return key

        versions = zip(self.sources, units, strict=True)
        return [[key_of(source, member) for member in own] for source, own in versions], labels

    def _bodies(self, source: Source, member: Member, budget: Budget) -> list[Body]:
        """Return the bodies at which a unit is cut: only its own, if that has no `else`."""
        if len(member.nodes) != 1:
            return []
        node = unwrapped(member.nodes[0], self.language)
        found = [b for b in bodies(source, [node], budget) if b.scope is not Scope.PARAMETERS]
        own = node.child_by_field_name("body")
        if own and not node.child_by_field_name("alternative"):
            inside = [b for b in found if b.end >= own.start_byte and b.start <= own.end_byte]
            return inside or found
        return found

    def _split_unit(self, versions: list[Member], budget: Budget) -> Parts:
        """Split a unit into its doc comment, its decorators, its bodies and the text between."""
        pairs = list(zip(self.sources, versions, strict=True))
        found = [self._bodies(source, member, budget) for source, member in pairs]
        if not self._correspond(versions, found):
            found = [list[Body]() for _ in found]
        parts: list[list[str]] = []
        for (source, member), own in zip(pairs, found, strict=True):
            edges = [member.start, *self._header(source, member), *(n for b in own for n in b[-2:])]
            parts.append([source.between(a, b) for a, b in pairwise([*edges, member.end])])
        inner: list[Splitter] = [as_lines] * len(parts[0])
        for at, same in enumerate(zip(*found, strict=True)):
            inner[3 + 2 * at] = partial(self.split_body, list(same))
        return Parts(parts, inner)

    def _split_created(self, versions: list[Member], budget: Budget) -> Way:
        """Split a unit that both sides created, if it only holds declarations."""
        pairs = list(zip(self.sources[1:], versions, strict=True))
        found = [body for source, member in pairs for body in self._bodies(source, member, budget)]
        if len(found) != len(pairs) or len({body.type for body in found}) > 1:
            return "whole"
        parts: list[list[str]] = []
        for (source, member), body in zip(pairs, found, strict=True):
            if any(each.nodes and not each.free for each in members(source, body, budget)):
                return "whole"
            edges = member.start, body.start, body.end, member.end
            parts.append([source.between(start, end) for start, end in pairwise(edges)])
        if any(own[::2] != parts[0][::2] for own in parts):
            return "whole"
        empty = found[0]._replace(children=[], start=-1, end=-1)
        inner = partial(self.split_body, [empty, *found])
        return Parts([[parts[0][0], "", parts[0][2]], *parts], [as_lines, inner, as_lines])

    def _header(self, source: Source, member: Member) -> tuple[int, int]:
        """Return where a declaration's decorators start, and where its own first line does."""
        if not member.nodes:
            return member.start, member.start
        inner = unwrapped(member.nodes[0], self.language)
        starts = member.code_start, inner.start_byte
        first, second = (max(source.data.rfind(b"\n", 0, at) + 1, member.start) for at in starts)
        return first, second

    def _correspond(self, versions: list[Member], found: list[list[Body]]) -> bool:
        """Tell whether each body of a unit is surely the same one in every version."""
        if len({tuple((body.type, body.scope) for body in own) for own in found}) > 1:
            return False
        if not found[0]:
            return True
        frames: list[list[str]] = []
        insides: list[list[str]] = []
        for source, member, own in zip(self.sources, versions, found, strict=True):
            edges = [member.nodes[0].start_byte, *(n for b in own for n in b[-2:]), member.end]
            texts = [source.between(start, end) for start, end in pairwise(edges)]
            frames.append(list(map(without_spaces, texts[::2])))
            insides.append(texts[1::2])
        old, *sides = insides
        if len(old) > 1:
            swapped = any(
                t != was and t in old for new in sides for t, was in zip(new, old, strict=True)
            )
            return not swapped and all(own[:-1] == frames[0][:-1] for own in frames)
        # Within a line, only the list itself is merged.
        return any("\n" in own[0] for own in insides) or frames[0] == frames[1] == frames[2]


def _cut(source: Source, body: Body, units: list[Member]) -> tuple[list[str], list[str]]:
    """Return the texts of a body's units, and the gaps around them."""
    ends, starts = [member.end for member in units], [member.start for member in units]
    gaps = list(map(source.between, [body.start, *ends], [*starts, body.end]))
    return [member.text for member in units], gaps


def _fitted(above: Member | None, gap: str, below: Member | None, has_commas: bool) -> str:
    """Give a gap the comma or the line ending that the unit above it needs."""
    if above and above.ends_in_comment and "\n" not in gap and below:
        gap = gap.rstrip(" ") + "\n"
    if not has_commas:
        return gap
    if not above or above.has_comma or not above.nodes:
        return gap.replace(",", "")
    return "," + gap if below and below.nodes and "," not in gap else gap


def _tidy_item(text: str, _like: str) -> str:
    return text.strip().rstrip(",")
