"""Says what names a piece of Markdown: an id, a field, or a label that others refer to."""

import re
from collections import Counter

from ..outcome import Budget
from .records import CODE, DOTTED

BULLET = r"(?:[-*+]|\d{1,9}[.)])[ \t]"
FIELD = r"[*_]{0,2}[^\W\d][\w -]{0,30}[*_]{0,2}:[*_]{0,2}(?= )"
SHORT_FIELD = re.compile(rf"({FIELD})(?: +\S+){{1,3}}")

_MARKS = re.compile(rf"{BULLET}\s*(?:\[.\] +)?")
_FIELD = re.compile(FIELD)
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

DEFINITION = re.compile(
    rf"\n[ \t]*+(?:(\[[^\]\n]{{1,200}}\](?=:))"
    rf"|(?:#++ |\| *+|{BULLET}[ \t]*+(?:\[.\] ++)?)?[*_`\[]*+(?:Task |v)?"
    rf"((?=[A-Z#]){CODE}|{DOTTED})(?![.-]?\w))"
)
"""This matches a footnote or a link's label as group 1, or a leading id as group 2."""


def id_of(title: str) -> str | None:
    """Return `T3` for `T3: Write docs` or `Write docs (T3)`."""
    found = _TITLE_ID.match(title) or (title[-1:] in ")]" and _LAST_ID.search(title[-80:]))
    return found[1] if found else None


def title_keys(versions: list[list[str]], prefix: str, budget: Budget) -> list[list[str]]:
    """Key each title by its id if no other has it, else by `prefix` and itself."""
    find = budget.cached(id_of)
    known = {title: find(title) for title in set[str]().union(*versions)}
    shared: set[str | None] = {None}
    for titles in versions:
        shared.update(key for key, n in Counter(map(known.get, titles)).items() if n > 1)
    keys = {
        title: key if key and key not in shared else prefix + title for title, key in known.items()
    }
    return [[keys[title] for title in titles] for titles in versions]


def without_marks(line: str) -> str:
    """Return what stays of an item when it is ticked or renumbered."""
    return line[marks.end() :] if (marks := _MARKS.match(line)) else line


def field_of(title: str) -> str | None:
    """Return `Owner` for `Owner: ann`. A long remark, or a name with a number, is no field."""
    if not (found := _FIELD.match(title)):
        return None
    name = found[0].strip("*_:")
    is_long = not SHORT_FIELD.fullmatch(title)
    return None if is_long and (_REMARKS.fullmatch(name) or id_of(title)) else name


def item_titles(versions: list[list[str]], budget: Budget) -> list[list[str]]:
    """Return what stays of each line when it is ticked, or when a field gets a new value."""
    titles = [list(map(budget.cached(without_marks), lines)) for lines in versions]
    fields = {
        title: field_of(title) for own in titles for title in own if ": " in title or ":*" in title
    }
    # A long value names its line too, unless the field is new and may be new on both sides.
    old = {fields.get(title) for title in titles[0]}
    names = {
        title: name
        for title, name in fields.items()
        if name and (name not in old or SHORT_FIELD.fullmatch(title))
    }
    for own in titles[1:]:
        counts = Counter(fields[title] for title in own if title in names)
        names = {t: n for t, n in names.items() if counts[n] < 2 or SHORT_FIELD.fullmatch(t)}
    return [[names.get(title, title) for title in own] for own in titles]
