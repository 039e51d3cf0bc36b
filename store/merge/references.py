"""Finds a name whose definition one side removed, and to which the other side refers anew.

Source code has a rule of its own, which goes by its syntax tree. Here a line's form shows what it
defines and refers to, so a wrong guess can only refuse a merge.
"""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from .formats.records import CODE
from .outcome import Budget


class Link(NamedTuple):
    """Pairs the form of a definition with that of its uses. A form's last group is the name."""

    definition: str
    use: str
    spelled: Callable[[str], str] = str
    """It gives a definition and its uses the same spelling."""


def _anchor(heading: str) -> str:
    return re.sub(r"[^\w -]", "", heading.strip().lower()).replace(" ", "-")


_NAME = r"([^\W\d][\w-]*+)"
_DOTTED = r"([^\W\d][\w.-]*+)"
_KEY = rf"""(?:^[ \t]*+|")(?:export )?{_DOTTED}"?[ \t]*+[:=]"""
_ID = rf"""\b(?:id|name|key|Name|Key)["']?[ \t]*+[:=][ \t]*+["']?{_NAME}(?![ .]\w)"""
_COLLECTION = rf"""(?:^[ \t]*+|"){_NAME}"?:[ \t]*+(?:\{{|\r?$)|^\[(?:[\w-]++\.)*+{_NAME}\]"""
# A value, an item or the end of a pointer is a name alone, and no word of a sentence.
_VALUE = rf"""(?:[:=,\[-][ \t]*+["']?|#(?:/[\w$/]*/)?){_NAME}(?=["':]|[ \t]*+(?:[,\]}})\r]|$))"""
_EXPANDED = (
    r"(?:\$[({]?|\{\{ *+|%\(|\b(?:npm|pnpm|yarn|bun) run |\bdep:)"
    rf"(?:(?:env|inputs|matrix|needs|steps|vars)\.)?{_DOTTED}"
)
_WORD = rf"(?<![\w-]){_NAME}"

IN_DATA = (Link(f"{_ID}|{_COLLECTION}", _VALUE), Link(f"{_KEY}|{_ID}", _EXPANDED))
IN_XML = (Link(_ID, rf'[#"/ ]{_NAME}[")}}]'), Link(rf"<{_DOTTED}[ >]|{_ID}", _EXPANDED))
IN_TABLE = (Link(rf'^"?({CODE})\b', rf"\b({CODE})\b"),)
IN_MARKDOWN = (
    Link(r"^ *+\[([^\]\n]{1,200})\]:", r"\[([^\[\]\n]{1,200})\](?![(:])", str.lower),
    Link(r"^#++ ([^\n]*)", r"\]\(#([^)\n]{1,200})\)", _anchor),
    Link(
        rf"^[-*+#|\d. \t]*+(?:\[.\] )?[*_`]*+({CODE})\b",
        rf"(?i:depends|needs|requires|blocked|after|see)\b[^\n.]{{1,20}}?\b({CODE})\b",
    ),
)
IN_NOTEBOOK = (
    Link(
        r'(?:^[ \t]*+"|\\n)(?: *+(?:def|class|for) (\w++)| *+(\w++) *= '
        r"|(?:from \S++ )?import (?:\S++ as )?(\w++))",
        r"(?:(?<![\w.'\\])(?<!\\\")|(?<=\\n))(\w++)(?!=[^=]| [A-Za-z]{4})",
    ),
)
IN_TEXT = (
    Link(rf"^[ \t]*+(?:(?:export|local|ARG|ENV) )?{_NAME}[ \t]*+[:?]?=", _EXPANDED),
    Link(r"(?<![\w-])(--[\w-]++):", r"var\((--[\w-]++)"),
    Link(r"^[ \t]*+([$@][\w-]++):", r"([$@][\w-]++)"),
    Link(r"\\label\{([^}\n]++)|^\.\. _([^:\n]++):", r"ref(?:\{|:`)([^}`\n]++)"),
    Link(
        r"^[ \t]*+(?:\w++ ){0,2}?(?:def|class|function|func?|message|enum|type|model|variable)"
        rf' "?{_NAME}|^{_NAME}(?:\(\)|:(?=\r?\n\t| .*\n\t))|^FROM \S++ AS {_NAME}',
        _WORD,
    ),
)


def orphans(links: Sequence[Link], text: str, texts: Sequence[str], budget: Budget) -> set[str]:
    """Return the base's names that the merged `text` uses without a definition, as no side does."""
    base, *sides = texts
    budget.spend(len(base) / 200)
    lines, old = set(_lines(text)), _lines(base)
    # A definition may need the start of its next line to be seen as one.
    pairs = zip(old, [*old[1:], ""], strict=True)
    removed = "\n".join(f"{line}\n{below[:1]}" for line, below in pairs if line not in lines)

    def names(link: Link, form: str, within: str) -> set[str]:
        budget.spend(len(within) / 100)
        found = re.finditer(form, within, re.MULTILINE)
        return {link.spelled(each[each.lastindex or 0]) for each in found}

    lost: set[str] = set()
    for link in links if removed else ():
        if not (gone := names(link, link.definition, removed)):
            continue
        for side in sides:
            added = "\n".join(lines.difference(_lines(side)))
            used = gone & names(link, link.use, added)
            for form, within in (link.definition, text), (link.definition, side), (link.use, side):
                used = used and used - names(link, form, within)
            lost |= used
    return lost


def _lines(text: str) -> list[str]:
    """Split at records too, so that a small change to minified JSON leaves little to read."""
    return text.replace("},{", "},\n{").split("\n")
