"""Finds a name whose definition one side removed, and to which the other side refers anew.

Source code has a rule of its own, which goes by its syntax tree. Here a line's form shows what it
defines, and any new occurrence of that word is a use. So a wrong guess can only refuse a merge.
"""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import product
from typing import NamedTuple

from .difference import Difference
from .formats.records import CODE
from .outcome import Budget

# The bounds keep a search from taking quadratic time.
_NAME = r"([^\W\d][\w-]{0,80}+)"
_DOTTED = r"([^\W\d][\w.-]{0,80}+)"
_INDENT = r"^[ \t]*+"
# A key names a thing if it holds a collection or a version, and else it is only a setting.
_HOLDS_A_THING = r"""[ \t]*+(?:[{\[]|\r?$|["'][\^~>=]*+(?:[\d*][\d.]*+|latest)["'])"""
_SMALL_WORD = r"(?:an?|the|of|to|is|are|was|and|with|that|this|no|not|it|we)"
# These match without a group, so that their words are passed over.
_NO_NAMES = {
    "comment": r"(?<!\S)(?:#|//) .*|<!--.*",
    "sentence": (
        rf"(?:(?<=.)(?<!  )[A-Z][a-z]++|(?:[a-z]++ ){{0,9}}?{_SMALL_WORD})"
        r"(?: [a-z]++(?![\w-]))++"
    ),
    "setting's key": rf'[\w-]++"?(?::| =)(?= )(?!{_HOLDS_A_THING})',
    "file's path": r"(?<![#/])(?:\.{0,2}/(?!/)[\w./-]++|[\w-]++/[\w/-]*+\.\w++)",
}
_ANY_WORD = rf"(?<![\w.-])(?:{'|'.join(_NO_NAMES.values())})|([\w-][\w.-]*+)"


def _with_parts(word: str) -> list[str]:
    """Return `a.b.c` with `a.b`, `b.c` and its single words, any of which may be a name."""
    parts = word.strip(".").split(".")[:8]
    return [".".join(parts[a:b]) for b in range(len(parts) + 1) for a in range(b)]


class Link(NamedTuple):
    """Pairs the form of a definition with that of its uses. A form's last group holds the names."""

    definition: str
    use: str = _ANY_WORD
    names: Callable[[str], list[str]] = re.compile(r"[^\s,]+").findall
    """It lists a group's names, so that a definition and its uses are spelled alike."""
    until_unmentioned: bool = False
    """Whether a name counts as removed only if the side has no occurrence of it left."""


def _label(text: str) -> list[str]:
    return [" ".join(text.lower().split())]


def _anchor(heading: str) -> list[str]:
    return [re.sub(r"[^\w -]", "", heading.strip().lower()).replace(" ", "-")]


_KEY = rf'(?:{_INDENT}\.?|"(?:@[\w-]++/)?)(?!(?:id|name|key)\b)(?:export )?{_DOTTED}"?[ \t]*+[:=]'
_ID = rf"""\b(?:id|name|[kK]ey|Name)["']?[ \t]*+[:=][ \t]*+["']?{_DOTTED}(?! \w)"""
_VARIABLE = rf"{_INDENT}([A-Z][A-Z\d_]++)[:=]"
_TABLE = rf"^\[{_DOTTED}\]|^\[[\w.-]++:{_NAME}\]"
_LISTED = (
    rf"""(?:{_INDENT}(?:- |["']|(?<= ))|[\[,] ?["']){_NAME}(?:\[[\w,]++\])?"""
    r"""(?=["'] *+(?:[,\]]|\r?$)|(?: \\)?\r?$| ?[<>=~]=)"""
)
_EXPANDED = (
    r"(?:\$[({]?|\{\{ *+|%\(|\b(?:npm|pnpm|yarn|bun) (?:run )?)"
    rf"(?:(?:env|inputs|matrix|vars)\.)?{_DOTTED}"
)
_NEEDED_NUMBERS = (
    r'(?:\b(?:deps|depend|blocked|parent)\w{0,9}"? ?[:=] ?\[?|^ ++(?=\d++,?\r?$))([\d, ]++)'
)
_KEYWORDS = ("return", "yield", "await", "assert", "while", "with", "not", "else", "elif", "and")
_AFTER_KEYWORD = "|".join(f"(?<={word} )" for word in _KEYWORDS)
_KEYED_USES = re.compile(r"^( ++)(?:depends_on|networks):\r?\n(?:\1 .*\n?)++", re.MULTILINE)

_TO_ANCHOR = r'(?:\]\(|\]: |href=")#([^)"\s]{1,200}+)'
_OWN_ID = r'(?:\{#|<a name="|\sid=")([\w-]++)'

IN_DATA = (
    Link(f"{_ID}|{_VARIABLE}|{_KEY}(?={_HOLDS_A_THING})|{_TABLE}"),
    Link(_KEY, _EXPANDED),
    Link(r'\$anchor"?: "?([\w-]++)', r"""\$ref"?: ["']#([\w-]++)"""),
    Link(_KEY, r"\$\{\w++:(\w++)\}"),  # a key of another section
    Link(_LISTED, until_unmentioned=True),
    Link(r'\bid"? ?[:=] ?(\d++)', _NEEDED_NUMBERS),
)
IN_XML = (
    Link(rf"<{_DOTTED}[ >]|{_ID}"),
    Link(r"xmlns:([\w-]++)=", r"[<\s]([\w-]++):\w"),
    Link(r'\bid="(\d++)"', r'(?i:ref|refs|refid)="#?([\d ]++)"'),
)
IN_TABLE = (Link(rf'^"?({CODE})\b'),)
IN_MARKDOWN = (
    Link(r"^import \{?([\w, ]{1,200}?)\}? from ", r"<([A-Z]\w*+)"),
    Link(r"^ *+\[([^\]\n]{1,200})\]:", r"\[([^\[\]\n]{1,200})\](?!\()", _label),
    Link(rf"{_OWN_ID}|^#++ ([^\n{{]*)|^(\w[^\n]{{0,60}}+)$", _TO_ANCHOR, _anchor),
    Link(rf"^[-*+#|\d. \t]*+(?:\[.\] )?[*_`~\[]*+({CODE})\b", rf"\b({CODE})\b"),
)
IN_NOTEBOOK = (
    Link(
        rf'(?:{_INDENT}"|\\n) *+(?:(?:def|class|for) (\w++)|((?:\w++, )*+\w++) *= '
        r"|(?:from \S++ )?import (?:\S++ as )?((?:\w++, )*+\w++))",
        # An attribute, a keyword, a string and a word of a sentence are no uses.
        rf"(?:(?<![\w.'\\])(?<!\\\")(?<![A-Za-z]{{3}} )|(?<=\\n)|{_AFTER_KEYWORD})"
        r"(\w++)(?!=[^=]| [A-Za-z]{4})",
    ),
)
_DEFINED_IN_TEXT = {
    "variable": rf"{_INDENT}(?:(?:export|local|ARG|ENV) )?{_NAME}[ \t]*+[:?]?=",
    "CSS variable": r"(?<![\w-])(--[\w-]++):",
    "style sheet's name": rf"^(?:\$|@keyframes |@mixin ){_NAME}",
    "make target": rf"^(?=[a-z]){_NAME}:(?= |\r?$)",
    "build stage": rf"^FROM \S++ AS {_NAME}",
    "table": rf"(?i:create table (?:if not exists )?)\W?{_NAME}",
    "shell function": rf"^{_NAME}\(\)",
    "function or type": (
        rf"{_INDENT}(?:[a-z]++ ){{0,2}}?(?:def|class|function|func?|message|enum|type|variable)"
        rf' "?{_NAME}(?! [a-z]++ )'
    ),
}
IN_TEXT = (
    Link("|".join(_DEFINED_IN_TEXT.values())),
    Link(rf"^ ++{_NAME}(?= \\\r?$)", until_unmentioned=True),  # a word of a long command
    Link(_OWN_ID, r"""(?:\b(?:for|form|list|aria-\w++)="|["'(]#|ById\(["'])([\w-]++)"""),
    Link(r"^\.\. (?:_([^:\n]++):|(\[\w++\]))", r"`([^`\n]++)`_|(\[\w++\]|\b[^\W_]++)_\b", _label),
    Link(r"\\label\{([^}\n]++)|^\.\. _([^:\n]++):", r"ref(?:\{|:`)([^}`\n]++)", _label),
)


def orphans(
    links: Sequence[Link], text: str, differences: Sequence[Difference], budget: Budget
) -> set[str]:
    """Return the names that a side removed, that the other uses anew, and that `text` lacks.

    The surest `links` come first. What one of those defines is defined for the later ones too.
    """

    def names(link: Link, form: str, within: str) -> Counter[str]:
        budget.spend(len(within) / 100)
        found = re.finditer(form, within, re.MULTILINE)
        listed = _with_parts if form == _ANY_WORD else link.names
        return Counter(name for m in found if m.lastindex for name in listed(m[m.lastindex]))

    lost: set[str] = set()
    for (rank, link), (one, other) in product(enumerate(links), (differences, differences[::-1])):
        old, new = (names(link, link.definition, each) for each in (one.removed, one.added))
        if gone := old.keys() - new.keys():
            old, new = (names(link, link.use, each) for each in (other.removed, other.added))
            used = gone & (new - old).keys()
            for surer in links[: rank + 1] if used else ():
                used -= names(surer, surer.definition, _with_keys_as_values(text)).keys()
            if used and link.until_unmentioned:
                used -= names(link, link.use, one.side).keys()
            lost |= used
    return lost


def _with_keys_as_values(text: str) -> str:
    """Respell the keys below `depends_on`, which are uses although they look like definitions."""
    if "depends_on:" not in text and "networks:" not in text:
        return text
    return _KEYED_USES.sub(lambda block: re.sub(r"(?m)^ ++(?=\w)", "= ", block[0]), text)
