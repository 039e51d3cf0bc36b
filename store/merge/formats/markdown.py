"""Markdown splits into sections, those into passages, and those into items, rows and fields."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Literal

from ..outcome import Budget
from ..units import GUESS, ID, Split, Units, cut, is_time, reshaped

_FRONT_MATTER = re.compile(r"---\r?\n\w.*?\n---\r?$", re.DOTALL | re.MULTILINE)
_FENCE = re.compile(r"\n[ \t]*+(?:[-*+] +|\d+[.)] +)?(`{3,}+(?![^\n]*`)|~{3,}+|<!--)([^\n]*)")
_HEADING = re.compile(
    r"\n(?: {0,3}(#{1,6})(?:[ \t]([^\n]*)|\r?$)|(={3,}|-{3,})[ \r]*$|<h([1-6])[^>\n]*>([^<\n]*))",
    re.MULTILINE,
)
_BULLET = r"(?:[-*+]|\d{1,9}[.)])[ \t]"
_OPENING = r"\A\n(?!#+\s|<h\d|---|[^\n]*\n[-=]{3})"  # This paragraph is no heading.
_PASSAGE = re.compile(rf"(?:{_OPENING}|\n(?:[ \t\r]*|#+ [^\n]*)\n)(?!{_BULLET})(?=(\S[^\n]*))")
_FIELD = r"[*_]{0,2}[^\W\d][\w -]{0,30}[*_]{0,2}:[*_]{0,2}(?= )"
_ITEM = re.compile(rf"\n([ \t]*+)(?=(?:{_BULLET}|\||{_FIELD}))([^\n]*)")
_MARKS = re.compile(rf"{_BULLET}\s*(?:\[.\] +)?")
_TITLE_ID = re.compile(
    rf"[*_`\[]*({ID}(?![.-]?\w)|[A-Za-z]+ #?\d+(?=[*_]*(?:[:.]? [-–—]|[:.] |$)))"
)
_SHORT_FIELD = re.compile(rf"({_FIELD})(?: +\S+){{1,3}}")
_RULE = re.compile(r"\r?\n\r?\n(?:-{3,}|\*{3,}|_{3,})$")
_TABLE_RULE = re.compile(r"^\|[-:| ]+\|", re.MULTILINE)


def _label(path: str, key: str) -> str:
    return f"{path} > {key[:40]}" if path else key[:40]


def _outside_code(pattern: re.Pattern[str], text: str, budget: Budget) -> Iterator[re.Match[str]]:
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


def _headings(text: str, budget: Budget) -> Iterator[tuple[int, int, str]]:
    """Yield the level, offset and title of each heading."""
    for match in _outside_code(_HEADING, text, budget):
        if match[1]:
            yield len(match[1]), match.start(), (match[2] or "").strip().rstrip("# ")
        elif match[4]:
            yield int(match[4]), match.start(), match[5].strip()
        elif match.start():
            start = text.rfind("\n", 0, match.start() - 1) + 1
            title = text[start : match.start()].rstrip()
            if title[:1].isalnum() and not text[max(start - 2, 0) : start].strip():
                yield 1 + (match[3][0] == "-"), start, title


def _keys(versions: list[list[str]], prefix: str) -> list[list[str]]:
    """Key each title by its id (`T3` in `T3: Write docs`) if no other has it, else by itself."""
    known = {title: _id(title) for title in {title for titles in versions for title in titles}}
    shared: set[str | None] = {None}
    for titles in versions:
        shared.update(key for key, n in Counter(map(known.get, titles)).items() if n > 1)
    keys = {
        title: key if key and key not in shared else prefix + title for title, key in known.items()
    }
    return [[keys[title] for title in titles] for titles in versions]


def _id(title: str) -> str | None:
    if title.startswith("|"):
        cell = title[1:].partition("|")[0].strip()
        if not cell.strip("-: ") or is_time(cell):
            return None
        return cell if cell.isdigit() else _id(cell) or GUESS + cell
    return found[1] if (found := _TITLE_ID.match(title)) else None


def split(
    texts: Sequence[str], budget: Budget, above: int = 0
) -> Split | Literal["lines", "prose"]:
    """Split at the highest headings that are below level `above`."""
    found = [[h for h in _headings(text, budget) if h[0] > above] for text in texts]
    for level in sorted({heading[0] for headings in found for heading in headings}):
        chosen = [[h for h in headings if h[0] == level] for headings in found]
        if level == 1 and all(len(headings) <= 1 for headings in chosen):
            continue  # This is the document's title, which is no record.
        keys = _keys([[title for _, _, title in headings] for headings in chosen], "")
        versions = [
            _rules_as_gaps(cut(text, [start for _, start, _ in headings], own))
            for text, headings, own in zip(texts, chosen, keys, strict=True)
        ]
        return Split(versions, partial(split, above=level), _label, "\n\n", renames=True)
    return _split_passages(texts, budget)


def _rules_as_gaps(units: Units) -> Units:
    """A rule between sections belongs to neither, so adding a section edits no other."""
    for at, text in enumerate(units.texts):
        if text[-1:] in "-*_" and (rule := _RULE.search(text, max(len(text) - 100, 0))):
            units.texts[at] = text[: rule.start()]
            units.gaps[at + 1] = rule[0] + units.gaps[at + 1]
    return units


def _split_passages(texts: Sequence[str], budget: Budget) -> Split | Literal["lines", "prose"]:
    """A passage is a paragraph with the list that follows it, whose meaning it may set."""
    found = [list(_outside_code(_PASSAGE, text, budget)) for text in texts]
    if all(match.end() == 1 for matches in found for match in matches):
        return _split_items(texts, budget)
    keys = _keys([[match[1].rstrip() for match in matches] for matches in found], GUESS)
    versions = [
        cut(text, [match.end() - 1 for match in matches], list(map(_unless_state, own)))
        for text, matches, own in zip(texts, found, keys, strict=True)
    ]
    return Split(versions, _split_items, _label, "\n\n")


def _unless_state(key: str) -> str | None:
    """`Status: done` names no passage, even while only one starts with it."""
    is_state = _SHORT_FIELD.fullmatch(key.lstrip(GUESS)) and not any(map(str.isdigit, key))
    return None if is_state else key


def _split_items(
    texts: Sequence[str], budget: Budget, deeper: int = 0
) -> Split | Literal["lines", "prose"]:
    """Split at the least indented list items, table rows and `Name: value` lines."""
    found = [
        [match for match in _outside_code(_ITEM, text, budget) if len(match[1]) >= deeper]
        for text in texts
    ]
    indents = {min(len(match[1]) for match in matches) for matches in found if matches}
    # A row written for one table would be wrong under other columns, or without the table.
    columns = list(map(_columns, texts))
    if len(indents) != 1 or (columns[0] and any(reshaped(columns[0], each) for each in columns)):
        by_syntax = columns[0] or any(_FENCE.search("\n" + text) for text in texts)
        return "lines" if by_syntax else "prose"
    indent = indents.pop()
    found = [[match for match in matches if len(match[1]) == indent] for matches in found]
    titles = [[_title(match[2].rstrip()) for match in matches] for matches in found]
    versions = [
        cut(text, [match.start() for match in matches], keys)
        for text, matches, keys in zip(texts, found, _keys(titles, GUESS), strict=True)
    ]
    return Split(versions, partial(_split_items, deeper=indent + 1), _label)


def _columns(text: str) -> list[str]:
    """Return the header of the first table."""
    if not (rule := _TABLE_RULE.search(text)):
        return []
    header = text[: rule.start()].rstrip().rpartition("\n")[2]
    return [cell.strip() for cell in header.strip().strip("|").split("|")]


def _title(line: str) -> str:
    """Return what stays when an item is ticked or renumbered, or a field gets a new value."""
    if marks := _MARKS.match(line):
        line = line[marks.end() :]
    return field[1].strip("*_:") if (field := _SHORT_FIELD.fullmatch(line)) else line
