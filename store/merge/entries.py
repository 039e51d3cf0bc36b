"""Finds one entry that each side added to a block in a place of its own, where no clash shows it.

An entry is what a line starts by naming: a key, a branch, a definition or a call's subject. A line
that both sides added is an entry too. A block is the lines of one indentation below another line.
So no parser is needed, and a wrong guess can only refuse a merge.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from ..text.diff import changed_blocks
from .difference import without_shared_ends
from .formats.records import CODE, DOTTED, repeats
from .outcome import Budget

Namer = Callable[[str], list[str]]
"""Returns the entries of a line that has no spaces around it."""

_LONGEST = 200  # Only this much of a line is read.
_MOST_LINES = 20_000  # To search a longer text for copies could use up the budget.
_STRING = r'"[^"\w]*+[^"]++"|"/"'
_SETS = r"(?:=(?![=~])|[:?]=|:(?= |$))"
_MODIFIER = r"export|ENV|ARG|async|pub|public|private|override|static|local|const|let|var|val"
_MODIFIERS = rf"(?:(?:{_MODIFIER}) +)*+"
_BRANCHES = r"except|rescue|catch|elif|elsif|else ?if|when|case"
_REGISTERS = r"[uU]se|include_router|register_blueprint|add_middleware|Add(?:Scoped|Singleton)"
_NO_NAME = (
    r"(?!(?:if|for|while|switch|return|do|try|else|finally|public|private|protected|_"
    r"|\.PHONY|(?i:note|todo|example|warning)(?=: \w+[ .]))\b)"
)
_REPEATABLE = r"\w*(?:Data|Case|Row|Response|example)"
# Each form has one group, which is the entry.
_CODE_FORMS = {
    "branch": rf"(?:\}} *)?((?:{_BRANCHES})\b.+?|default|if __name__.*?) *(?::|\{{|->.*)?$",
    "definition": rf"{_MODIFIERS}(?:def|class|function|func?|fn|sub) +([\w.$-]++)",
    "function": rf"(?![A-Z_]{{4,}}\(){_NO_NAME}(?:\w[\w*]* +\**)*+([\w-]++) ?\([^()]*\) *\{{",
    "key": rf"{_MODIFIERS}{_NO_NAME}((?:[.$]|--)?\w[\w.-]*+|{_STRING})\?? *{_SETS}",
    "element": rf"<[\w.]++ (?:.* )??((?:id|key|name|path|src)=(?:{_STRING}))",
    "call": rf"([@$]?\w[\w.:>-]*+[ (]++(?:\w+ ?= ?)?(?:{_STRING}|:\w+))",
    "registration": rf'[\w.]*\.(?:{_REGISTERS})[(<]([\w.]++)(?!\("|<)',
    "listed call": r"([a-z][\w.]*+)\((?:\{.*)?\),$",
    "setter": r'(\.\w++)\([^"=>|\d]*+\d[^"=>|]*$',
    "item": rf'(\| *(?:{_STRING})|\{{ *"?(?:id|key|name|path)"?: *(?:{_STRING}|\d+))',
    "limit": rf"[@\[](?!{_REPEATABLE})([\w.]++)\((?:\w+ ?= ?)?(?:\d|true|false)",
    "decorator": r"(@[\w.]++(?:\([^\d)][^)]*)?)(?:\)+|\(\)?)?$",
}
_CODE = re.compile("|".join(_CODE_FORMS.values()))
_GO_TAG = re.compile(r'(?<=`)\w+:"\w+(?=[",])')
_OPTION = re.compile(r"""(?:add_argument|[oO]ption)\((?:.-\w.?, .?|.)(--[\w-]+)""")
_SHORT_FLAG = re.compile(r"""\bshort ?= ?['"](\w)['"]""")
_COMMAND = re.compile(r"""(?:add_parser|\bflag\.\w++)\((?:&[\w.]++, )?["']([\w-]++)""")
_LISTING_BRANCH = re.compile(r"""(when|except|rescue) \(?([\w.:,"' ]+?)\)?(?: as \w+)?:?$""")
_DERIVE = re.compile(r"#\[derive\((.*)\)\]")
_SPELLING = re.compile(r'(?<=\()(?:value|path) ?= ?|"')
_BRANCH = re.compile(rf"(?:\}} *)?(?:{_BRANCHES}|default)\b")
_OPENS_BRANCHES = re.compile(r"(?:if|try|begin|switch|select|match)\b|case [^:]*$|.*= *case ")
_DECORATOR = re.compile(r"(?:@|#\[|\[[A-Z]\w*+(?:\(|\]$)).*(?<!\{)$")
_SECTION = re.compile(r"\[.*\]$|---|#\s*(?:if|el|endif)|else\b")
_NAME = re.compile(r"\W*+(?!(?i:true|false|null|nullptr|nil|none|undefined)$)[^\W\d_]")
_LISTED = re.compile(r"[^\W\d][\w.@/=+-]*+,")
_WRAPPED = re.compile(r"""\(\r?\n[ \t]*+(?=["'])""")
_ITEM = re.compile(
    r"([\w.]++)=[^=\s]++$|"
    rf"(?:[-*+] +)?(?:\[.\] +)?(?:(\d{{1,3}})[.)]|(\[\d++\])|((?=[A-Z#]){CODE}|{DOTTED}):?) "
)


def _by_form(forms: re.Pattern[str], line: str) -> list[str]:
    found = forms.match(line.replace("'", '"'))
    return [" ".join(_SPELLING.sub("", found[found.lastindex or 0]).split())] if found else []


def in_code(line: str) -> list[str]:
    """Name the entries of a line of code, in any language."""
    if derived := _DERIVE.match(line):
        return [f"derive({name.strip()})" for name in derived[1].split(",")]
    if listing := _LISTING_BRANCH.match(line):
        return [f"{listing[1]} {value.strip()}" for value in listing[2].split(",")]
    inside = (name for form in (_GO_TAG, _OPTION, _COMMAND) for name in form.findall(line))
    return [*_by_form(_CODE, line), *inside, *(f"-{flag}" for flag in _SHORT_FLAG.findall(line))]


def defined_twice_in_notebook(text: str, budget: Budget) -> Counter[str]:
    """Find the functions and classes that several cells define."""
    budget.spend(len(text) / 100)
    return repeats(re.findall(r'"(?:async )?(?:def|class) (\w++)[(:]', text))


def in_prose(line: str) -> list[str]:
    """Name a line by its number, its id, or the key that it sets."""
    return _by_form(_ITEM, line)


def added_twice(name: Namer, text: str, sides: Sequence[str], budget: Budget) -> set[str]:
    """Return the entries that a block of the merged `text` repeats, and that no side repeats."""
    budget.spend(len(text) / 200)
    # A call is named by its first string, even if that has a line of its own.
    text, *sides = (_WRAPPED.sub("(", each) for each in (text, *sides))
    middles = (without_shared_ends(side, text) for side in sides)
    added = [Counter(new.splitlines()) - Counter(old.splitlines()) for old, new in middles]
    budget.spend(3 * sum(map(len, added)))
    lines = [{line.strip()[:_LONGEST] for line in own} for own in added]
    first, second = ({entry for line in own for entry in name(line)} for own in lines)
    # Prose may well say one thing twice.
    copies = set[str]() if name is in_prose else _copies(lines, text, sides, budget)
    if not (shared := first & second | copies):
        return shared

    def entries(line: str) -> set[str]:
        return shared.intersection([*name(line), _bare(line)])

    repeated = set(_repeats(entries, text, budget))
    for side in sides if repeated else ():
        repeated -= set(_repeats(entries, side, budget))
    return {entry for _, entry in repeated}


def has_name(item: str) -> bool:
    """Tell whether an item is more than signs, a number or a word such as `null`."""
    return _NAME.match(item) is not None


def _bare(line: str) -> str:
    """Return a line without what its place in a list adds to it."""
    return line.strip()[:_LONGEST].rstrip(",; ").replace("'", '"')


def _copies(added: list[set[str]], text: str, sides: Sequence[str], budget: Budget) -> set[str]:
    """Return the lines that both sides `added`, as a word of a list or with no lines of their own.

    Two additions that differ may well have a line such as `done` in common.
    """
    shared = set(map(_bare, added[0])) & set(map(_bare, added[1]))
    if not any(map(has_name, shared)) or (size := text.count("\n")) > _MOST_LINES:
        return set()
    budget.spend(4 * size)
    found = shared & {_bare(line) for own in added for line in own if _LISTED.fullmatch(line)}
    merged, *others = (list(map(_bare, each.splitlines())) for each in (text, *sides))
    for a, b, c, d in (block for own in others for block in changed_blocks(own, merged)):
        if a == b and (run := {*merged[c:d]} - {""}) <= shared:
            found |= run
    return set(filter(has_name, found))


def _repeats(
    name: Callable[[str], set[str]], text: str, budget: Budget
) -> Iterator[tuple[str, str]]:
    """Yield a block's opening line and an entry, each time that the block repeats that entry."""
    budget.spend(3 * text.count("\n"))
    blocks: list[tuple[int, str, dict[str, set[str]]]] = []
    above = ""
    for whole in text.splitlines():
        if not (line := whole.strip()[:_LONGEST]):
            continue
        indent = len(whole) - len(whole.lstrip())
        while blocks and blocks[-1][0] > indent:
            blocks.pop()
        # Branches belong to their statement, and decorators to their declaration.
        kind = "decorator" if _DECORATOR.match(line) else "other"
        is_section = _SECTION.match(line) and not (indent and kind == "decorator")
        if not blocks or blocks[-1][0] < indent or is_section:
            blocks.append((indent, above, {}))
        _, opening, seen = blocks[-1]
        if kind == "other" and line[0] not in ")]/#":
            seen.pop("decorator", None)
        if _OPENS_BRANCHES.match(line):
            seen.pop("branch", None)
        elif _BRANCH.match(line):
            kind = "branch"
        entries = name(line)
        kind = "flag" if any(entry.startswith("-") for entry in entries) else kind
        yield from ((opening, entry) for entry in entries & seen.setdefault(kind, set()))
        seen[kind] |= entries
        above = line
