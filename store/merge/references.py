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
    """Pairs the form of a definition with that of its uses. A form's last group holds the names."""

    definition: str
    use: str
    names: Callable[[str], list[str]] = re.compile(r"[^\s,]+").findall
    """It lists a group's names, so that a definition and its uses are spelled alike."""


def _label(text: str) -> list[str]:
    return [text.lower()]


def _anchor(heading: str) -> list[str]:
    return [re.sub(r"[^\w -]", "", heading.strip().lower()).replace(" ", "-")]


# The bounds keep a search from taking quadratic time.
_NAME = r"([^\W\d][\w-]{0,80}+)"
_DOTTED = r"([^\W\d][\w.-]{0,80}+)"
_INDENT = r"^[ \t]*+"
_IS = rf"""["']?[ \t]*+[:=][ \t\[]*+["']?{_NAME}(?![ .]\w)"""
_KEY = rf'(?:{_INDENT}|")(?:export )?{_DOTTED}"?[ \t]*+[:=]'
_ID = rf"\b(?:id|name|[kK]ey|Name){_IS}"
_COLLECTION = rf'(?:{_INDENT}\.?|"){_NAME}"?:[ \t]*+(?:\{{|\r?$)|^\[(?:[\w-]++[.:])*+{_NAME}\]'
# A value, an item or the end of a pointer is a name alone, and no word of a sentence.
_VALUE = (
    rf"""(?:[:=,\[-][ \t]*+["']?\.?|#(?:/[\w$/]*/)?|{_INDENT}"(?![\w-]++" *+:))"""
    rf"""{_NAME}(?=["':]|[ \t]*+(?:[,\]}})\r]|$))"""
)
_NEEDED_NUMBERS = (
    r'(?:\b(?:deps|depend|blocked|parent)\w{0,9}"? ?[:=] ?\[?|^ ++(?=\d++,?\r?$))([\d, ]++)'
)
_EXPANDED = (
    r"(?:\$[({]?|\{\{ *+|%\(|\b(?:npm|pnpm|yarn|bun) run |\bdep:)"
    rf"(?:(?:env|inputs|matrix|needs|steps|vars)\.{_NAME}|{_DOTTED})"
)
_KEYED_USES = re.compile(r"^( ++)(?:depends_on|networks):\r?\n(?:\1 .*\n?)++", re.MULTILINE)

IN_DATA = (
    Link(rf"\bid{_IS}|{_COLLECTION}", _VALUE),
    Link(_ID, rf"(?:Name|[rR]ef|needs|depends_?[oO]n|after|parent){_IS}"),
    Link(f"{_KEY}|{_ID}", _EXPANDED),
    Link(rf"^\[{_DOTTED}\]", r"^\[++([\w.-]{1,80})\.[\w-]++\]"),  # a table, and one inside it
    Link(_KEY, r"[\w.]\[([\w, -]{1,80})\]"),  # an extra, as in `pkg[docs]`
    Link(rf"^{_NAME} =", rf'(?<![:=] )"{_NAME}\??/[\w-]++"'),  # a feature, as in `serde/derive`
    Link(rf"{_INDENT}- {_NAME}\r?$", rf"\bstage{_IS}"),
    Link(r'\bid"? ?[:=] ?(\d++)', _NEEDED_NUMBERS),
)
IN_XML = (
    Link(_ID, rf'(?:[#"]|Resource |@\w++/){_NAME}[")}}]'),
    Link(rf"<{_DOTTED}[ >]|{_ID}", _EXPANDED),
)
IN_TABLE = (Link(rf'^"?({CODE})\b', rf"\b({CODE})\b"),)
IN_MARKDOWN = (
    Link(r"^ *+\[([^\]\n]{1,200})\]:", r"\[([^\[\]\n]{1,200})\](?![(:])", _label),
    Link(r"^#++ ([^\n]*)", r"\]\(#([^)\n]{1,200})\)", _anchor),
    Link(
        rf"^[-*+#|\d. \t]*+(?:\[.\] )?[*_`~\[]*+({CODE})\b",
        rf"(?i:depends|needs|requires|blocked|after|see)\b[^\n.]{{1,20}}?\b((?:{CODE}\b,? ?)++)",
    ),
)
IN_NOTEBOOK = (
    Link(
        rf'(?:{_INDENT}"|\\n) *+(?:(?:def|class|for) (\w++)|((?:\w++, )*+\w++) *= '
        r"|(?:from \S++ )?import (?:\S++ as )?((?:\w++, )*+\w++))",
        # An attribute, a keyword, a string and a word of a sentence are no uses.
        r"(?:(?<![\w.'\\])(?<!\\\")(?<![A-Za-z]{3} )|(?<=\\n))(\w++)(?!=[^=]| [A-Za-z]{4})",
    ),
)
_IN_TEXT = {
    "variable": Link(rf"{_INDENT}(?:(?:export|local|ARG|ENV) )?{_NAME}[ \t]*+[:?]?=", _EXPANDED),
    "CSS variable": Link(r"(?<![\w-])(--[\w-]++):", r"var\((--[\w-]++)"),
    "label": Link(r"\\label\{([^}\n]++)|^\.\. _([^:\n]++):", r"ref(?:\{|:`)([^}`\n]++)", _label),
    "make target": Link(rf"^{_NAME}:(?=(?: .*)?\r?\n\t)", r"^[\w-]++: ([\w -]++)\r?$"),
    "build stage": Link(rf"^FROM \S++ AS {_NAME}", rf"(?:^FROM |--from=){_NAME}"),
    "function or type": Link(
        rf"{_INDENT}(?:\w++ ){{0,2}}?(?:def|class|function|func?|message|enum|type|variable)"
        rf' "?{_NAME}|^{_NAME}\(\)',
        rf"(?:{_INDENT}|\$\(|\bvar\.){_NAME}|(?<![\w-])(?=[A-Z]|[\w-]++\(){_NAME}",
    ),
}
IN_TEXT = tuple(_IN_TEXT.values())


def orphans(links: Sequence[Link], text: str, texts: Sequence[str], budget: Budget) -> set[str]:
    """Return the base's names that the merged `text` uses without a definition, as no side does."""
    text, base, *sides = map(_with_keys_as_items, (text, *texts))
    budget.spend(len(base) / 200)
    lines, old = set(_lines(text)), _lines(base)
    # A definition may need the start of its next line to be seen as one.
    pairs = zip(old, [*old[1:], ""], strict=True)
    removed = "\n".join(f"{line}\n{below[:1]}" for line, below in pairs if line not in lines)

    def names(link: Link, form: str, within: str) -> set[str]:
        budget.spend(len(within) / 100)
        found = re.finditer(form, within, re.MULTILINE)
        return {name for each in found for name in link.names(each[each.lastindex or 0])}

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


def _with_keys_as_items(text: str) -> str:
    """Respell the keys below `depends_on`, which are uses although they look like definitions."""
    if "depends_on:" not in text and "networks:" not in text:
        return text
    return _KEYED_USES.sub(lambda block: re.sub(r"(?m)^ ++(?=\w)", "- ", block[0]), text)


def _lines(text: str) -> list[str]:
    """Split at records too, so that a small change to minified JSON leaves little to read."""
    return text.replace("},{", "},\n{").split("\n")
