"""Splits source files into units, and a unit into its bodies and the text around them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

from ..lines import merge_lines
from ..outcome import Budget, GiveUp, MergeState, Place
from ..sequence import merge_by
from ..units import HEAD, Parts, Split, Splitter, Units, Way, as_lines, dotted, strip_blank_lines
from .bodies import Body, bodies, file_body
from .check import check
from .formatting import Span, plain
from .languages import LARGEST
from .level import Level
from .members import Member, members
from .merge import merge_level
from .names import unwrapped
from .rebinding import check_bindings
from .relayout import merge_around_format
from .source import Source
from .table import Language, Scope


def split(language: Language, texts: Sequence[str], budget: Budget) -> Way:
    """Split the versions of a file. Unless they all parse, they are merged by lines."""
    if max(map(len, texts)) > LARGEST:
        return "lines"
    try:
        first = Source(language, texts[0], budget)
        sources = [first, *(Source(language, text, budget, like=first) for text in texts[1:])]
    except GiveUp:
        return "lines"
    if any(source.root.has_error for source in sources[1:]):
        return "lines"
    return _File(sources).split(texts, budget)


def _one_unit(texts: Sequence[str]) -> Split:
    return Split([Units([text], ["", ""], [HEAD]) for text in texts], as_lines, dotted)


def _by_lines(spans: list[Span], texts: Sequence[str], _budget: Budget) -> Way:
    """Return a way to merge by lines, in which a side that only reformats yields."""

    def merger(texts: Sequence[str], _split: Split, place: Place, state: MergeState) -> str:
        return merge_around_format(spans, partial(merge_lines, texts, place), state)

    return replace(_one_unit(texts), merger=merger)


class _File:
    """Splits the parsed versions of one file."""

    def __init__(self, sources: list[Source]) -> None:
        self.sources, self.language = sources, sources[0].language
        self.seams: list[tuple[str, str]] = []
        self.unit_texts: set[str] = set()

    def split(self, texts: Sequence[str], budget: Budget) -> Split:
        broken = self.sources[0].root.has_error
        way = "lines" if broken else self._level(list(map(file_body, self.sources)), texts, budget)

        def merger(texts: Sequence[str], _split: Split, place: Place, state: MergeState) -> str:
            merge = partial(merge_by, way, texts, place)
            spans = [Span(source, 0, len(source.data)) for source in self.sources]
            text = merge(state) if broken else merge_around_format(spans, merge, state)
            if not (state.unresolved or state.refusal or text in texts[1:]):
                self._check(text, state)
            return text

        return replace(way if isinstance(way, Split) else _one_unit(texts), merger=merger)

    def _check(self, text: str, state: MergeState) -> None:
        """Check a merged text, less strictly if a writer has settled its clashes."""
        base, *sides = self.sources
        merged = Source(self.language, text, state.budget, like=sides[0])
        check(merged, sides, self.unit_texts, [] if state.clashes else self.seams, state.budget)
        if not state.clashes:
            check_bindings(base, sides, merged, state.budget)

    def _level(self, found: list[Body], texts: Sequence[str], budget: Budget) -> Way:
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
        self.unit_texts.update(*by_text)

        def inner(texts: Sequence[str], budget: Budget) -> Way:
            known = [own[text] for own, text in zip(by_text, texts, strict=False) if text in own]
            return self._unit(known, budget) if len(known) == len(by_text) else "lines"

        first_gap = next((gaps[0] for own, gaps in cuts if own), "")
        return Level(
            [Units(own, gaps, names) for (own, gaps), names in zip(cuts, keys, strict=True)],
            inner,
            lambda path, key: dotted(path, labels.get(key, key)),
            glue="," + (first_gap if "\n" in first_gap else " ") if scope.has_commas else "\n",
            tidy=_tidy_item if scope.has_commas else strip_blank_lines,
            renames=True,
            merger=merge_level,
            sources=self.sources,
            members=units,
            scope=scope,
            seams=self.seams,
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
                return None
            # Two imports from one module, or two `impl` blocks of one type, can both stand.
            if name.kind in ("import", "export", "impl") and name.key not in counts[0]:
                return None
            key = name.key
            if key in repeated:
                if not member.free:
                    return None
                # Overloads are told apart by what stands before their bodies.
                end = next((b.start for b in self._bodies(source, member, budget)), member.end)
                key += plain(source.between(member.nodes[0].start_byte, end))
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

    def _unit(self, versions: list[Member], budget: Budget) -> Way:
        """Split a unit into its doc comment, its decorators, its bodies and the text between."""
        pairs = list(zip(self.sources, versions, strict=True))
        found = [self._bodies(source, member, budget) for source, member in pairs]
        if not self._correspond(versions, found):
            found = [list[Body]() for _ in found]
        edges = [
            [member.start, *self._header(source, member), *(n for b in own for n in b[-2:])]
            for (source, member), own in zip(pairs, found, strict=True)
        ]
        spans = [
            [Span(source, start, end) for start, end in pairwise([*own, member.end])]
            for (source, member), own in zip(pairs, edges, strict=True)
        ]
        inner: list[Splitter] = [
            partial(_by_lines, list(part)) for part in zip(*spans, strict=True)
        ]
        for at, same in enumerate(zip(*found, strict=True)):
            inner[3 + 2 * at] = partial(self._level, list(same))
        return Parts([[span.text for span in own] for own in spans], inner)

    def _header(self, source: Source, member: Member) -> tuple[int, int]:
        """Return where a declaration's decorators start, and where its own first line does."""
        if not (member.free and member.nodes):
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
            frames.append(list(map(plain, texts[::2])))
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


def _tidy_item(text: str, _like: str) -> str:
    return text.strip().rstrip(",")
