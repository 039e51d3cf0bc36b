"""Says how each format may define a name and refer to it.

Any key, id or leading word may be a definition, and any new occurrence of it a use. So a wrong
guess only costs a merge. The bounds keep a search from taking quadratic time.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from .records import CODE, DOTTED, STATE

_NAME = r"([^\W\d][\w-]{0,80}+)"
_DOTTED = r"([^\W\d][\w.-]{0,80}+)"
_INDENT = r"^[ \t]*+"
_WORD = r"([\w-][\w.-]*+)"

# These match without a group, so that their words are passed over.
_COMMENT = r"(?<!\S)(?:#|//) .*|<!--.*"
_SENTENCE = r"^(?:[^\W_]++[,:]? ){2,40}+\w++[.!?]\r?$"
_SMALL_WORD = r"(?:an?|the|of|to|is|are|was|and|with|that|this|no|not|it|we)"
_PHRASE = rf"(?:(?<=.)(?<!  )[A-Z][a-z]++|(?:[a-z]++ ){{0,9}}?{_SMALL_WORD})(?: [a-z]++(?![\w-]))++"
_SETTING = r'[\w-]++"?(?::| =)(?= ++\S)'
_PATH = r"(?<![#/])(?:\.{0,2}/(?!/)[\w./-]++|[\w-]++/[\w/-]*+\.\w++)"

_NO_NAME = re.compile(r"v?\d[\d.]*+(?:$|-)|-\w$")  # a number, a version or a short flag

_MENTION = f"{_COMMENT}|{_WORD}"
_USE = rf"(?<![\w.-])(?:{_COMMENT}|{_PHRASE}|{_SENTENCE}|{_SETTING}|{_PATH})|{_WORD}"


def _with_parts(word: str) -> list[str]:
    """Return `a.b.c` with `a.b`, `b.c` and its single words, any of which may be a name."""
    if _NO_NAME.match(word):
        return []
    parts = word.strip(".").split(".")[:8]
    return [".".join(parts[a:b]) for b in range(len(parts) + 1) for a in range(b)]


def _label(text: str) -> list[str]:
    return [" ".join(text.lower().split())]


def _anchor(heading: str) -> list[str]:
    return [re.sub(r"[^\w -]", "", heading.strip().lower()).replace(" ", "-")]


_words = re.compile(r"[\w-]++").findall


class Link(NamedTuple):
    """Pairs the form of a definition with that of its uses. A form's last group holds the names."""

    definition: str
    use: str = _USE
    names: Callable[[str], list[str]] = str.split
    """It lists a group's names, so that a definition and its uses are spelled alike."""
    trace: str = ""
    """A name is still there if it stands in this form. By default that is its definition's."""
    may_return: bool = False
    """Whether the side that uses a name may define it anew."""
    when_replaced: bool = False
    """Whether a name is only gone if a new one stands as often in its place, as a field's does."""
    in_order: str = ""
    """This is the form of the uses that must come below their definition."""
    header: str = ""
    """The link holds only in a text that has a match of this."""

    def names_in(self, form: str, group: str) -> list[str]:
        return _with_parts(group) if form.endswith(_WORD) else self.names(group)


_KEY = (
    rf'(?:{_INDENT}(?:- |\.)?|"(?:@[\w-]++/)?|[{{,] ?)(?!(?:id|name|key)"? ?[:=] ?["\'\w])'
    rf'(?:export )?{_DOTTED}"?[ \t]*+[:=](?!//)'
)
_ID = rf"""\b(?:id|name|[kK]ey|Name|anchor)["']?[ \t]*+[:=][ \t]*+["']?{_DOTTED}(?! \w)|&{_NAME}"""
_TABLE = rf"^\[{_DOTTED}\]|^\[[\w.-]++:{_NAME}\]"
_LISTED = (
    rf"""(?:{_INDENT}(?:- |["']|(?<= ))|[\[,] ?["']){_NAME}(?:\[[\w,]++\])?"""
    r"""(?=["'] *+(?:[,\]]|\r?$)|\r?$| ?[<>=~]=)"""
)
_VALUE = r"""["']?(?!true|false|null)((?=\d*+[^\W\d])[\w .-]{2,100}+)(?![^"',}\]\r\n])"""
# A record's first field may name it, and so may one such as its title.
_NAMING = r"""(?:(?:- |\{\s*+|<\w++ )"?|(?<![\w-])(?=(?:\w*?(?:id|Id)|name|slug|title|label)\b))"""
_NAMING_VALUE = rf"""{_NAMING}(?!(?:{STATE.pattern})\b)[\w-]++"?(?::(?=[" ])| ?=) *+{_VALUE}"""
_ANY_VALUE = rf"(?:[:=\[,] *+|- ){_VALUE}"
_BY_VALUE = Link(_NAMING_VALUE, _ANY_VALUE, _label, trace=_ANY_VALUE, may_return=True)
_NEEDS = r"(?:deps|depend|blocked|parent)\w{0,9}|from|to|source|target|\w{1,30}(?:_id|Id)s?"
_NEEDED_NUMBERS = rf'(?:\b(?:{_NEEDS})"? ?[:=] ?[\["]?|^ ++(?=\d++,?\r?$))([\d, ]++)'
_EXPANDED = rf"(?:\$\{{?|steps\.){_NAME}"

IN_DATA = (
    Link(f"{_ID}|{_KEY}|{_TABLE}", in_order=_EXPANDED),
    Link(_KEY, _KEY, trace=_MENTION, when_replaced=True),
    Link(_LISTED, trace=rf'[\w-]++"?:(?=\s)|{_MENTION}', may_return=True),
    Link(r'\bid"? ?[:=] ?"?(\d++)|"(\d++)": ?\{', _NEEDED_NUMBERS, _words),
    _BY_VALUE,
)
IN_XML = (
    Link(rf"<{_DOTTED}[ >]|{_ID}", may_return=True),
    Link(r" ([\w-]++)=", r" ([\w-]++)=", when_replaced=True),
    Link(r"xmlns:([\w-]++)=", r"[<\s]([\w-]++):\w", may_return=True),
    Link(r'\bid="(\d++)"', r'(?i:ref|refs|refid)="#?([\d ]++)"', _words),
    _BY_VALUE,
)

_BY_CODE = Link(
    rf"^[-*+#|\"\d. \t]{{0,20}}?(?:\[.\] )?[*_`~\[]*+({CODE}|(?<![\d.]){DOTTED})\b",
    rf"(?<![\w.])({CODE}|{DOTTED})\b",
    _label,
    may_return=True,
)
_BY_ROW_NUMBER = Link(
    r"^(?:\| *+)?(\d++) *+[,;\t|]",
    r"(?<=[^\n])[,;\t|] *+(\d++)(?![\w.])",
    header=r"(?:\A|\n\|)[^\n]{0,500}?\b(?i:parent|dep|blocked|ref)",
)
_CELL = r'([^\W\d][^,;\t|"\r\n]*+)'
_OWN_ID = r'(?:\{#|<a name="|\sid=")([\w-]++)'
_BY_FIRST_CELL = Link(rf'^"?{_CELL}', rf'[,;\t|]"?{_CELL}', _label, may_return=True)

IN_TABLE = (_BY_CODE, _BY_ROW_NUMBER, _BY_FIRST_CELL)
IN_PROSE = (_BY_CODE,)
IN_MARKDOWN = (
    _BY_CODE,
    _BY_ROW_NUMBER,
    Link(r"^import \{?([\w, ]{1,200}?)\}? from ", r"<([A-Z]\w*+)", _words),
    Link(r"^ *+\[([^\]\n]{1,200})\]:", r"\[([^\[\]\n]{1,200})\](?!\()", _label),
    Link(
        rf"{_OWN_ID}|^#++ ([^\n{{]*)|^(\w[^\n]{{0,60}}+)$",
        r'(?:\]\(|\]: |href=")#([^)"\s]{1,200}+)',
        _anchor,
        may_return=True,
    ),
    Link(r"^(?:export )?(\w++)=", _EXPANDED),
)

_KEYWORDS = ("return", "yield", "await", "assert", "while", "with", "not", "else", "elif", "and")
_AFTER_KEYWORD = "|".join(f"(?<={word} )" for word in _KEYWORDS)
IN_NOTEBOOK = (
    Link(
        rf'(?:{_INDENT}"|\\n) *+(?:(?:def|class|for) (\w++)|((?:\w++, )*+\w++) *= '
        r"|(?:from \S++ )?import (?:\S++ as )?((?:\w++, )*+\w++))",
        # An attribute, a keyword, a string and a word of a sentence are no uses.
        rf"(?:(?<![\w.'\\])(?<!\\\")(?<![A-Za-z]{{3}} )|(?<=\\n)|{_AFTER_KEYWORD})"
        r"(\w++)(?!=[^=]| [A-Za-z]{4})",
        _words,
        may_return=True,
        in_order=r"[=(,] ?([^\W\d]\w*+)",
    ),
)

# These are a line's words up to a sign that gives them a value, a body or parameters.
_LEADING = r"""((?:[$@.]?"?[\w-]++"? ){0,5}?[$@.]?"?[\w-]++)"?(?: ?[:?]?=|:(?:\s|$)| ?\{|\(\))"""
IN_MARKUP = (
    Link(_OWN_ID, r"""(?:\b(?:for|form|list|aria-\w++)="|["'(]#|ById\(["'])([\w-]++)"""),
    Link(r"^\.\. (?:_([^:\n]++):|(\[\w++\]))", r"`([^`\n]++)`_|(\[\w++\]|\b[^\W_]++)_\b", _label),
    Link(r"\\label\{([^}\n]++)|^\.\. _([^:\n]++):", r"ref(?:\{|:`)([^}`\n]++)", _label),
)
IN_TEXT = (
    Link(rf"{_INDENT}{_LEADING}| AS {_NAME}", names=_words, in_order=_EXPANDED),
    # Any word counts if the side has none of it left, but for one in a value or an element's text.
    Link(rf"{_SENTENCE}|[\w-]++: .*|>[^<>\n]*+<|{_MENTION}", trace=_MENTION),
    *IN_MARKUP,
)
