"""Markdown splits into sections, those into passages, and those into items, rows and fields."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

from ..likeness import likeness
from ..outcome import Budget
from ..owners import says_the_same
from ..units import (
    DIVIDER,
    FOLLOWER,
    GUESS,
    HEAD,
    LEAD,
    Parts,
    Split,
    Splitter,
    Units,
    Way,
    as_lines,
    cut,
)
from . import markdown_table
from .markdown_names import (
    BULLET,
    FIELD,
    SHORT_FIELD,
    field_of,
    id_of,
    item_titles,
    title_keys,
    without_marks,
)

_FRONT_MATTER = re.compile(r"(---|\+\+\+)\r?\n([\w#\[].*?\n)\1\r?$", re.DOTALL | re.MULTILINE)
_FENCE = re.compile(r"\n[ \t]*+(?:[-*+] +|\d+[.)] +)?(`{3,}+(?![^\n]*`)|~{3,}+|<!--)([^\n]*)")
_HEADING = re.compile(
    r"\n(?: {0,3}(#{1,6})(?:[ \t]([^\n]*)|\r?$)|(={3,}|-{3,})[ \r]*$|<h([1-6])[^>\n]*>([^<\n]*))",
    re.MULTILINE,
)
# This is a first paragraph, and neither a heading nor front matter.
_OPENING = r"\A\n(?!#+\s|<h\d|---|\+\+\+|[^\n]*\n[-=]{3,}+[ \r]*(?![^\n]))"
_PASSAGE = re.compile(rf"(?:{_OPENING}|\n(?:[ \t\r]*|#+ [^\n]*)\n)(?!{BULLET})(?=(\S[^\n]*))")
_ITEM = re.compile(rf"\n([ \t]*+)(?=(?:{BULLET}|{FIELD}))([^\n]*)")
_BULLET = re.compile(rf"({BULLET})(\[.\] )?")
_ANCHOR = re.compile(r"^<a (?:id|name)=[^>\n]++>(?:</a>)?\s++\Z", re.MULTILINE)
_LABEL = re.compile(r"\*\*[^*\n]++\*\*")
_TITLE_ITEM = re.compile(r"([*_]++)[^*_\n]++\1|[^\n]*:")
# This is a rule, a closing tag, a line in bold, or a few words that are no sentence.
_DIVIDES = re.compile(r"---|\*\*\*|___|</|\*\*[^*\n]++\*\*\r?\n|[*_]?(?:\w++ ){0,4}\w++[*_]?\Z")
_SIGN = re.compile(r"!\[|[<>#]|[*_](?=\w)")
_CAPTION = re.compile(r"[*_]*+(?:Figure|Fig\.|Table|Listing|Source)[ \d]*+[:.]")
_UNINDENTED = re.compile(r"\n\S")
_NUMBER = re.compile(r"\d+")
_NOT_PROSE = re.compile(
    r"^(?:[ \t]*+(?:```|~~~|<|\$\$|\|)|import |export )|^\r?\n(?:    |\t)", re.M
)
_RULE = re.compile(r"\r?\n\r?\n(?:-{3,}|\*{3,}|_{3,})$")
_FOOTER = re.compile(
    r"\n\r?\n(?:(?:-{3,}+|\*{3,}+|_{3,}+) *+\r?\n|<(?:footer|hr)\b"  # below a rule
    r"|(?:<(?!/)[^\n]*+|[*_]\w[^\n]*+(?<=[*_]))\Z)"  # a last line that is HTML or in italics
)
_RENAMED = 0.6  # A new heading that is less like the old one than this means something else.


class _Item(NamedTuple):
    start: int
    indent: int
    line: str


def _label(path: str, key: str) -> str:
    return f"{path} > {key[:40]}" if path else key[:40]


def outside_code(pattern: re.Pattern[str], text: str, budget: Budget) -> Iterator[re.Match[str]]:
    """Yield matches in "\\n" + `text`, so that each starts at its line's offset in `text`."""
    budget.spend(len(text) / 300 + text.count("\n") / 4)
    front = _FRONT_MATTER.match(text)
    text = "\n" + text
    start, fence = front.end() if front else 0, ""
    spans: list[tuple[int, int]] = []
    for mark in _FENCE.finditer(text, start):
        budget.spend(2)
        if fence:
            if mark[1].startswith(fence) and not mark[2].strip():
                start, fence = mark.end(), ""
        elif mark.start() >= start:
            spans.append((start, mark.end()))
            if mark[1] != "<!--":
                fence = mark[1]
            else:
                start = text.find("-->", mark.start()) + 1 or len(text)
    for begin, end in spans if fence else [*spans, (start, len(text))]:
        for match in pattern.finditer(text, begin, end):
            budget.spend(2)
            yield match


def headings_of(text: str, budget: Budget) -> Iterator[tuple[int, int, str]]:
    """Yield the level, offset and title of each heading."""
    for match in outside_code(_HEADING, text, budget):
        if match[1]:
            yield len(match[1]), match.start(), (match[2] or "").strip().rstrip("# ")
        elif match[4]:
            yield int(match[4]), match.start(), match[5].strip()
        elif match.start():
            start = text.rfind("\n", 0, match.start() - 1) + 1
            title = text[start : match.start()].rstrip()
            if title[:1].isalnum() and not text[max(start - 2, 0) : start].strip():
                yield 1 + (match[3][0] == "-"), start, title


def split(texts: Sequence[str], budget: Budget, above: int = 0) -> Way:
    """Split at the highest headings that are below level `above`."""
    found = [[h for h in headings_of(text, budget) if h[0] > above] for text in texts]
    for level in sorted({heading[0] for headings in found for heading in headings}):
        chosen = [[h for h in headings if h[0] == level] for headings in found]
        if level == 1 and all(
            own in ([], every[:1]) for own, every in zip(chosen, found, strict=True)
        ):
            continue  # This is the document's title, which is no record.
        titles = [[title for _, _, title in headings] for headings in chosen]
        versions = [
            _rules_as_gaps(cut(text, [_with_anchor(text, at) for _, at, _ in headings], own))
            for text, headings, own in zip(texts, chosen, title_keys(titles, ""), strict=True)
        ]
        judge = _judge(versions, titles, headings=True)
        inner = partial(split, above=level)
        return Split(
            versions,
            inner,
            _label,
            "\n\n",
            renames=True,
            same_record=judge,
            kind=_section_kind,
            has_comments=False,
        )
    return _split_passages(texts, budget)


def _section_kind(section: str) -> str:
    """Set apart a section whose end may be the document's footer, or a tag around what follows."""
    if not (footer := _FOOTER.search(section)):
        return ""
    return DIVIDER if footer[0].lstrip()[1:2].isalpha() and "<" in footer[0] else "with a footer"


def _with_anchor(text: str, heading: int) -> int:
    """Return where a section starts, since an anchor above its heading belongs to it."""
    found = _ANCHOR.search(text, max(heading - 100, 0), heading)
    return found.start() if found else heading


def _judge(
    versions: list[Units], titles: list[list[str]], *, headings: bool = False
) -> Callable[[int, int, int], bool | None]:
    """Return a test of whether two units are one record, where their titles show it."""

    @cache
    def wordings(version: int) -> set[str]:
        return set(map(_wording, titles[version]))

    @cache
    def fields(version: int) -> Counter[str | None]:
        return Counter(map(field_of, titles[version]))

    def same_record(side: int, i: int, j: int) -> bool | None:
        texts = versions[0].texts[i], versions[side].texts[j]
        i -= len(versions[0].texts) - len(titles[0])
        j -= len(versions[side].texts) - len(titles[side])
        if min(i, j) < 0 or (old := titles[0][i]) == (new := titles[side][j]):
            return None
        was, now = _wording(old), _wording(new)
        if was != now and ((was and was in wordings(side)) or (now and now in wordings(0))):
            return False  # The id has passed to another record.
        if not headings and (field := field_of(old)) and field == field_of(new):
            return (fields(0)[field] == fields(side)[field] == 1) or None
        if headings and "unreleased" in old.lower() and "unreleased" not in new.lower():
            return False
        is_filled = old.endswith(":") and not new.endswith(":")
        has_numbers = _NUMBER.findall(old) == _NUMBER.findall(new)
        if has_numbers and was and not is_filled and says_the_same(old, new):
            # The title was only extended, unless the same goes for a neighbour's.
            heirs = sum(says_the_same(old, each) for each in titles[side][max(j - 1, 0) : j + 2])
            return (heirs == 1 and len({text.partition("\n")[2] for text in texts}) == 1) or None
        if not headings or (id_of(old) and id_of(old) == id_of(new)):
            return None
        # What was added under `Unreleased` or `Todo` does not belong under `1.1.0` or `Done`.
        old, new = old.lower(), new.lower()
        alike = (old in new or likeness(old, new) >= _RENAMED) and "unreleased" not in old
        return None if alike and has_numbers else False

    return same_record


def _wording(title: str) -> str:
    return title.replace(id_of(title) or "", "", 1)


def _rules_as_gaps(units: Units) -> Units:
    """A rule between sections belongs to neither, so adding a section edits no other."""
    for at, text in enumerate(units.texts):
        if text[-1:] in "-*_" and (rule := _RULE.search(text, max(len(text) - 100, 0))):
            units.texts[at] = text[: rule.start()]
            units.gaps[at + 1] = rule[0] + units.gaps[at + 1]
    return units


def _split_passages(texts: Sequence[str], budget: Budget) -> Way:
    """A passage is a paragraph with the list that follows it, whose meaning it may set."""
    found = [list(outside_code(_PASSAGE, text, budget)) for text in texts]
    if all(match.end() == 1 for matches in found for match in matches):
        return _split_items(texts, budget)
    titles = [[_opening(match[1]) for match in matches] for matches in found]
    keys = title_keys(titles, GUESS)
    old = set(keys[0])
    versions = [
        cut(text, [match.end() - 1 for match in matches], [_passage_key(key, old) for key in own])
        for text, matches, own in zip(texts, found, keys, strict=True)
    ]
    if _add_one_field(versions):
        return "whole"
    judge = _judge(versions, titles)
    return Split(
        versions,
        _split_items,
        _label,
        "\n\n",
        same_record=judge,
        kind=_passage_kind,
        builds_on=True,
        has_comments=False,
    )


def _passage_kind(passage: str) -> str:
    """Tell a passage's kind by the sign that it starts with, unless it needs a neighbour."""
    opens = passage.startswith(":::") or (
        passage.startswith("<") and passage.count("<") > 2 * passage.count("</")
    )
    if opens or passage.rstrip("*_ ").endswith(":") or _LABEL.fullmatch(passage):
        return LEAD
    if _DIVIDES.match(passage):
        return DIVIDER
    if passage.startswith(("```", "~~~", "|", ": ")) or _CAPTION.match(passage):
        return FOLLOWER
    return found[0] if (found := _SIGN.match(passage)) else ""


def _opening(line: str) -> str:
    """Return a passage's first line, or of a table's only what stays when it gains columns."""
    return "|" + line[1:].partition("|")[0].strip() if line[0] == "|" else line.rstrip()


def _passage_key(key: str, old: set[str]) -> str | None:
    """`Status: done` names no passage, nor does the fence that opens a new block of code."""
    title = key.lstrip(GUESS)
    is_state = SHORT_FIELD.fullmatch(title) and not any(map(str.isdigit, key))
    return None if is_state or (title.startswith(("```", "~~~")) and key not in old) else key


def _add_one_field(versions: list[Units]) -> bool:
    """Tell whether both sides gave a section one new field, each in a passage of its own."""
    places: list[dict[str | None, object]] = []
    for units in versions:
        places.append({})
        for text, key in zip(units.texts, units.keys, strict=True):
            is_record = key and (key[0] not in (GUESS, HEAD) or key.startswith(GUESS + "**"))
            if is_record and not field_of(key.lstrip(GUESS) if key else ""):
                continue
            lines = (m[2].rstrip() for m in _ITEM.finditer("\n" + text) if not m[1])
            for name in map(field_of, map(without_marks, lines)):
                places[-1][name] = key or object()
    base, *sides = places
    new = [own.keys() - base.keys() - {None} for own in sides]
    return len(new) == 2 and any(sides[0][n] != sides[1][n] for n in new[0] & new[1])


def _split_front_matter(texts: Sequence[str]) -> Parts | None:
    found = [match for text in texts if (match := _FRONT_MATTER.match(text))]
    if len(found) < len(texts) or len({match[1] for match in found}) > 1:
        return None
    parts = [[m.string[: m.start(2)], m[2], m.string[m.end(2) :]] for m in found]
    return Parts(parts, [as_lines, _front_format(found[0])[0], _split_items])


def _front_format(front: re.Match[str]) -> tuple[Splitter, Callable[[str, Budget], Counter[str]]]:
    """Return the splitter and the check of front matter. PyYAML is slow to load."""
    from . import toml, yaml

    module = yaml if front[1] == "---" else toml
    return module.split, module.duplicate_keys


def _split_items(texts: Sequence[str], budget: Budget, deeper: int = 0) -> Way:
    """Split at the least indented list items, tables and `Name: value` lines."""
    if way := _split_front_matter(texts) or markdown_table.split(texts, budget):
        return way
    found = [[item for item in _items(text, budget) if item.indent >= deeper] for text in texts]
    indents = {min(item.indent for item in items) for items in found if items}
    if len(indents) != 1:
        has_syntax = indents or any(
            _NOT_PROSE.search(text) or _FRONT_MATTER.match(text) for text in texts
        )
        return "lines" if has_syntax else "prose"
    indent = indents.pop()
    found = [[item for item in items if item.indent == indent] for items in found]
    lines = [[item.line for item in items] for items in found]
    if _both_renumber(lines):
        return "lines"
    titles = item_titles(lines)
    versions = [
        cut(text, [item.start for item in items], keys)
        for text, items, keys in zip(texts, found, title_keys(titles, GUESS), strict=True)
    ]
    inner = partial(_split_items, deeper=indent + 1)
    judge = _judge(versions, titles)
    return Split(
        versions, inner, _label, prose=True, same_record=judge, kind=_item_kind, has_comments=False
    )


def _items(text: str, budget: Budget) -> list[_Item]:
    """List the items and fields of a text. A table is one item."""
    items = [_Item(m.start(), len(m[1]), m[2].rstrip()) for m in outside_code(_ITEM, text, budget)]
    for rule in outside_code(markdown_table.RULE, text, budget) if "|" in text else ():
        start = rule.string.rfind("\n", 0, max(rule.start(), 1))
        end, header = markdown_table.table_end(rule.string, rule), text[start : rule.start()]
        budget.spend(len(items) / 10)
        items = [item for item in items if not start <= item.start < end - 1]
        items.append(_Item(start, len(header) - len(header.lstrip(" \t")), "(table)"))
    return sorted(items)


def _both_renumber(versions: list[list[str]]) -> bool:
    """Tell whether both sides changed which numbers a list has, so that two might get one."""
    base, *sides = (
        [found[0] for line in own if (found := _NUMBER.match(line))] for own in versions
    )
    counts_up = any(len(set(own)) > 1 for own in sides) or not base
    return counts_up and bool(sides) and all(own != base for own in sides)


def _item_kind(item: str) -> str:
    """Tell an item's kind by its bullet and its checkbox, unless it is a label or ends the list."""
    if not (found := _BULLET.match(item := item.lstrip())):
        return "table" if item.startswith("|") else "field"
    if _UNINDENTED.search(item) or _TITLE_ITEM.fullmatch(item, found.end()):
        return DIVIDER
    return found[1][-2] + "[]" * bool(found[2])


def duplicate_keys(text: str, budget: Budget) -> Counter[str]:
    """Count the repeated keys of the front matter. Raise ValueError unless that is valid."""
    front = _FRONT_MATTER.match(text)
    return _front_format(front)[1](front[2], budget) if front else Counter()
