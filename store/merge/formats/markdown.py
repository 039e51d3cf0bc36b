"""Markdown splits into sections, those into passages, and those into items, rows and fields."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import chain, islice

from ..outcome import Budget, once
from ..units import GUESS, HEAD, Parts, Split, Splitter, Units, Way, as_lines, cut, from_opening
from . import markdown_table
from .records import CODE, DOTTED, repeats

_BULLET = r"(?:[-*+]|\d{1,9}[.)])[ \t]"
_FIELD = r"[*_]{0,2}[^\W\d][\w -]{0,30}[*_]{0,2}:[*_]{0,2}(?= )"
_SHORT_FIELD = re.compile(rf"({_FIELD})(?: +\S+){{1,3}}")

_MARKS = re.compile(rf"{_BULLET}\s*(?:\[.\] +)?")
_IS_FIELD = re.compile(_FIELD)
_TITLE_ID = re.compile(
    rf"[*_`\[~]*((?:{CODE}|{DOTTED})(?![.-]?\w)|\d{{1,3}}(?=[.)] | [A-Z])"
    rf"|(?i:task|step|phase|stage|milestone|sprint|issue|ticket|adr|rfc) #?\d+(?:\.\d+)*+(?![\w-])"
    rf"|[A-Za-z]+ #?\d+(?:\.\d+)*(?=[*_]*(?:[:.]? [-–—]|[:.] |$)))"
)
_LAST_ID = re.compile(rf"[(\[]((?=[A-Z]){CODE}|{DOTTED})[)\]]$")
# Many lines may start with one of these words, which therefore names none of them.
_REMARKS = re.compile(
    r"note|todo|tip|warning|update|example|fix|fixed|feat|feature|added|changed|docs|chore|bug",
    re.IGNORECASE,
)

_DEFINITION = re.compile(
    rf"\n[ \t]*+(?:(\[[^\]\n]{{1,200}}\](?=:))"
    rf"|(?:#++ |\| *+|{_BULLET}[ \t]*+(?:\[.\] ++)?)?[*_`\[]*+(?:Task |v)?"
    rf"((?=[A-Z#]){CODE}|{DOTTED})(?![.-]?\w))"
)
"""This matches a footnote or a link's label as group 1, or a leading id as group 2."""

_FRONT_MATTER = re.compile(r"(---|\+\+\+)\r?\n([\w#\[].*?\n)\1\r?$", re.DOTALL | re.MULTILINE)
_FENCE = re.compile(r"\n[ \t]*+(?:[-*+] +|\d+[.)] +)?(`{3,}+(?![^\n]*`)|~{3,}+|<!--)([^\n]*)")
_HEADING = re.compile(
    r"\n(?: {0,3}(#{1,6})(?:[ \t]([^\n]*)|\r?$)|(={3,}|-{3,})[ \r]*$|<h([1-6])[^>\n]*>([^<\n]*))",
    re.MULTILINE,
)
# This is a first paragraph, and neither a heading nor front matter.
_OPENING = r"\A\n(?!#+\s|<h\d|---|\+\+\+|[^\n]*\n[-=]{3,}+[ \r]*(?![^\n]))"
_PASSAGE = re.compile(rf"(?:{_OPENING}|\n(?:[ \t\r]*|#+ [^\n]*)\n)(?!{_BULLET})(?=(\S[^\n]*))")
_ITEM = re.compile(rf"\n([ \t]*+)(?=(?:{_BULLET}|{_FIELD}))([^\n]*)")
_UNINDENTED_ITEM = re.compile(rf"\n()(?=(?:{_BULLET}|{_FIELD}))([^\n]*)")
_IS_ITEM = re.compile(rf"\s*{_BULLET}")
_ANCHOR = re.compile(r"^<a (?:id|name)=[^>\n]++>(?:</a>)?\s++\Z", re.MULTILINE)
_OWN_ID = re.compile(r'(?:\{#|<a name="|\sid=")([\w-]++)')
_NUMBER = re.compile(r"\d+")
_NOT_PROSE = re.compile(
    r"^(?:[ \t]*+(?:```|~~~|<|\$\$|\|)|import |export )|^\r?\n(?:    |\t)", re.M
)
_RULE = re.compile(r"\r?\n\r?\n(?:-{3,}|\*{3,}|_{3,})$")


_Item = tuple[int, int, str]
"""These are an item's offset, its indentation and its first line."""


def _label(path: str, key: str) -> str:
    return f"{path} > {key[:40]}" if path else key[:40]


def _outside_code(pattern: re.Pattern[str], text: str, budget: Budget) -> list[re.Match[str]]:
    """Return matches in "\\n" + `text`, so that each starts at its line's offset in `text`."""
    padded, lines, spans = _spans_outside_code(text, budget)
    matches = chain.from_iterable(pattern.finditer(padded, start, end) for start, end in spans)
    found = list(islice(matches, int(budget.steps) // 2 + 1))
    budget.spend(2 * len(found) + lines / 8)
    return found


@once
def _spans_outside_code(text: str, budget: Budget) -> tuple[str, int, list[tuple[int, int]]]:
    """Return "\\n" + `text`, its number of lines, and its spans that are no code or comment."""
    budget.spend(len(text) / 300 + (lines := text.count("\n")) / 8)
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
    return text, lines, spans if fence else [*spans, (start, len(text))]


@once
def _headings(text: str, budget: Budget) -> list[tuple[int, int, str]]:
    """Return the level, offset and title of each heading."""
    found: list[tuple[int, int, str]] = []
    for match in _outside_code(_HEADING, text, budget):
        if match[1]:
            found.append((len(match[1]), match.start(), (match[2] or "").strip().rstrip("# ")))
        elif match[4]:
            found.append((int(match[4]), match.start(), match[5].strip()))
        elif match.start():
            start = text.rfind("\n", 0, match.start() - 1) + 1
            title = text[start : match.start()].rstrip()
            if title[:1].isalnum() and not text[max(start - 2, 0) : start].strip():
                found.append((1 + (match[3][0] == "-"), start, title))
    return found


def split(texts: Sequence[str], budget: Budget, above: int = 0) -> Way:
    """Split at the highest headings that are below level `above`."""
    if above and not all(texts):
        return from_opening(texts, partial(split, above=above), budget)
    found = [[h for h in _headings(text, budget) if h[0] > above] for text in texts]
    for level in sorted({heading[0] for headings in found for heading in headings}):
        chosen = [[h for h in headings if h[0] == level] for headings in found]
        if level == 1 and all(
            own in ([], every[:1]) for own, every in zip(chosen, found, strict=True)
        ):
            continue  # This is the document's title, which is no record.
        titles = [[title for _, _, title in headings] for headings in chosen]
        versions = [
            _rules_as_gaps(cut(text, [_with_anchor(text, at) for _, at, _ in headings], own))
            for text, headings, own in zip(
                texts, chosen, _title_keys(titles, "", budget), strict=True
            )
        ]
        inner = partial(split, above=level)
        return Split(versions, inner, _label, "\n\n", renames=_is_title, joins=_is_title)
    return _split_passages(texts, budget)


def _is_title(key: str) -> bool:
    """Tell a mere heading from an id, which names one record."""
    return key != HEAD and _id_of(key) is None


def _with_anchor(text: str, heading: int) -> int:
    """Return where a section starts, since an anchor above its heading belongs to it."""
    found = _ANCHOR.search(text, max(heading - 100, 0), heading)
    return found.start() if found else heading


def _rules_as_gaps(units: Units) -> Units:
    """A rule between sections belongs to neither, so adding a section edits no other."""
    for at, text in enumerate(units.texts):
        if text[-1:] in "-*_" and (rule := _RULE.search(text, max(len(text) - 100, 0))):
            units.texts[at] = text[: rule.start()]
            units.gaps[at + 1] = rule[0] + units.gaps[at + 1]
    return units


def _split_passages(texts: Sequence[str], budget: Budget) -> Way:
    """A passage is a paragraph with the list that follows it, whose meaning it may set."""
    found = [_passages(text, budget) for text in texts]
    if all(match.end() == 1 for matches in found for match in matches):
        return _split_items(texts, budget)
    titles = [[_opening(match[1]) for match in matches] for matches in found]
    keys = _title_keys(titles, GUESS, budget)
    old = set(keys[0])
    versions = [
        cut(text, [match.end() - 1 for match in matches], [_passage_key(key, old) for key in own])
        for text, matches, own in zip(texts, found, keys, strict=True)
    ]
    return Split(versions, _split_items, _label, "\n\n")


@once
def _passages(text: str, budget: Budget) -> list[re.Match[str]]:
    return _outside_code(_PASSAGE, text, budget)


def _opening(line: str) -> str:
    """Return a passage's first line, or of a table's only what stays when it gains columns."""
    return "|" + line[1:].partition("|")[0].strip() if line[0] == "|" else line.rstrip()


def _passage_key(key: str, old: set[str]) -> str | None:
    """`Status: done` is named by its field, and a new block of code by no fence."""
    title = key.lstrip(GUESS)
    field = _field_of(title) if key not in old or _SHORT_FIELD.fullmatch(title) else None
    if field and not any(map(str.isdigit, field)):
        return GUESS + field
    return None if title.startswith(("```", "~~~")) and key not in old else key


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
    found = [_outermost_items(text, deeper, budget) for text in texts]
    indents = {items[0][1] for items in found if items}
    if len(indents) != 1:
        has_syntax = indents or any(
            _NOT_PROSE.search(text) or _FRONT_MATTER.match(text) for text in texts
        )
        return "lines" if has_syntax else "prose"
    lines = [[line for _, _, line in items] for items in found]
    if _both_renumber(lines):
        return "lines"
    titles = _item_titles(lines, budget)
    versions = [
        cut(text, [start for start, _, _ in items], keys)
        for text, items, keys in zip(texts, found, _title_keys(titles, GUESS, budget), strict=True)
    ]
    inner = partial(_split_items, deeper=indents.pop() + 1)
    return Split(versions, inner, _label, prose=True, kind=_item_kind)


@once
def _outermost_items(text: str, deeper: int, budget: Budget) -> list[_Item]:
    """List the least indented items and fields from an indentation on. A table is one item."""
    found = [] if deeper else _outside_code(_UNINDENTED_ITEM, text, budget)
    found = found or _outside_code(_ITEM, text, budget)
    items = [(match.start(), len(match[1]), match[2].rstrip()) for match in found]
    for rule in _outside_code(markdown_table.RULE, text, budget) if "|" in text else ():
        start = rule.string.rfind("\n", 0, max(rule.start(), 1))
        end, header = markdown_table.table_end(rule.string, rule), text[start : rule.start()]
        budget.spend(len(items) / 10)
        items = [item for item in items if not start <= item[0] < end - 1]
        items.append((start, len(header) - len(header.lstrip(" \t")), "(table)"))
    least = min((indent for _, indent, _ in items if indent >= deeper), default=None)
    return sorted(item for item in items if item[1] == least)


def _both_renumber(versions: list[list[str]]) -> bool:
    """Tell whether both sides changed which numbers a list has, so that two might get one."""
    base, *sides = (
        [found[0] for found in filter(None, map(_NUMBER.match, own))] for own in versions
    )
    counts_up = any(len(set(own)) > 1 for own in sides) or not base
    return counts_up and bool(sides) and all(own != base for own in sides)


def _item_kind(item: str) -> str:
    return "item" if _IS_ITEM.match(item) else "table" if "|" in item[:200] else "field"


def repeated_ids(text: str, budget: Budget) -> Counter[str]:
    """Find the anchors that stand twice, and the ids and labels that several lines start with."""
    leading = (found[2] or found[1].lower() for found in _outside_code(_DEFINITION, text, budget))
    anchors = _outside_code(_OWN_ID, text, budget) if "{#" in text or '="' in text else ()
    return repeats([*leading, *(found[1] for found in anchors)])


def duplicate_keys(text: str, budget: Budget) -> Counter[str]:
    """Count the repeated keys of the front matter. Raise ValueError unless that is valid."""
    front = _FRONT_MATTER.match(text)
    return _front_format(front)[1](front[2], budget) if front else Counter()


def _id_of(title: str) -> str | None:
    """Return `T3` for `T3: Write docs` or `Write docs (T3)`."""
    found = _TITLE_ID.match(title) or (title[-1:] in ")]" and _LAST_ID.search(title[-80:]))
    return found[1] if found else None


def _title_keys(versions: list[list[str]], prefix: str, budget: Budget) -> list[list[str]]:
    """Key each title by its id if no other has it, else by `prefix` and itself."""
    find = budget.cached(_id_of)
    known = {title: find(title) for title in set[str]().union(*versions)}
    shared: set[str | None] = {None}
    for titles in versions:
        shared.update(key for key, n in Counter(map(known.get, titles)).items() if n > 1)
    keys = {
        title: key if key and key not in shared else prefix + title for title, key in known.items()
    }
    return [[keys[title] for title in titles] for titles in versions]


def _without_marks(line: str) -> str:
    """Return what stays of an item when it is ticked or renumbered."""
    return line[marks.end() :] if (marks := _MARKS.match(line)) else line


def _field_of(title: str) -> str | None:
    """Return `Owner` for `Owner: ann`. A long remark, or a name with a number, is no field."""
    if not (found := _IS_FIELD.match(title)):
        return None
    name = found[0].strip("*_:")
    is_long = not _SHORT_FIELD.fullmatch(title)
    return None if is_long and (_REMARKS.fullmatch(name) or _id_of(title)) else name


def _item_titles(versions: list[list[str]], budget: Budget) -> list[list[str]]:
    """Return what stays of each line when it is ticked, or when a field gets a new value."""
    titles = [list(map(budget.cached(_without_marks), lines)) for lines in versions]
    fields = {
        title: _field_of(title) for own in titles for title in own if ": " in title or ":*" in title
    }
    # A long value names its line too, unless the field is new and may be new on both sides.
    old = {fields.get(title) for title in titles[0]}
    names = {
        title: name
        for title, name in fields.items()
        if name and (name not in old or _SHORT_FIELD.fullmatch(title))
    }
    for own in titles[1:]:
        counts = Counter(fields[title] for title in own if title in names)
        names = {t: n for t, n in names.items() if counts[n] < 2 or _SHORT_FIELD.fullmatch(t)}
    return [[names.get(title, title) for title in own] for own in titles]
