"""Finds one entry that each side added to a block in a place of its own, where no clash shows it.

An entry is what a line starts by naming: a key, a branch, a definition or a call's subject. A block
is the lines of one indentation below another line. So no parser is needed, and a wrong guess can
only refuse a merge.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from .formats.records import CODE, DOTTED
from .outcome import Budget

Namer = Callable[[str], list[str]]
"""Returns the entries of a line that has no spaces around it."""

_LONGEST = 200  # Only this much of a line is read.
_STRING = r'"[^"\w]*+[^"]++"|"/"'
_MODIFIERS = r"(?:(?:export|ENV|ARG|async|pub|public|private|static|local|const|let|var|val) +)*+"
_ENTRY = re.compile(
    "|".join(
        [
            r'(?:\} *)?((?:except|rescue|catch|elif|elsif|else ?if|when|case)\b.+?|default|if __name__.*?)'
            r" *(?::|\{|->.*)?$",
            rf"{_MODIFIERS}(?:def|class|function|func?|fn|sub|message|enum|struct|type) +([\w.$-]++)",
            r"(?!(?:if|for|while|switch|return|else|do)\b)(?:\w[\w*]* +\**)*+([\w-]++) ?\([^()]*\) *\{",
            rf"{_MODIFIERS}(?!(?:try|else|finally|public|private|protected|_)\b)"
            rf"((?:[.$]|--)?\w[\w.-]*+|{_STRING})\?? *(?:=(?![=~])|[:?]=|:(?![:/]))",
            rf"([@<]?[\w.$:>-]++[ (]++(?:\w+ ?= ?)?(?:{_STRING}|:\w+))",
            rf"(\| *{_STRING}|\{{ *\"?(?:id|key|name|path)\"?: *(?:{_STRING}|\d+))",
            r"(@[\w.]++(?:\([^\d)][^)]*)?)",
            r"([\w.-]+/\S+) v\d",
        ]
    )
)
_GO_TAG = re.compile(r'(?<=`)\w+:"\w+(?=[",])')
_DERIVE = re.compile(r"#\[derive\((.*)\)\]")
_SPELLING = re.compile(r'(?<=\()(?:value|path) ?= ?|["\s]')
_BRANCH = re.compile(r"(?:\} *)?(?:except|rescue|catch|elif|elsif|else|when|case|default)\b")
_OPENS_BRANCHES = re.compile(r"(?:if|try|begin|switch|select|match)\b|case [^:]*$|.*= *(?:case|if) ")
_SECTION = re.compile(r"\[.*\]$|FROM |---|#\s*(?:if|el|endif)|(?:ifn?eq|ifn?def|else|endif)\b")
_ITEM = re.compile(rf"(?:[-*+] +)?(?:\[.\] +)?(?:(\d{{1,3}})[.)] |((?=[A-Z]){CODE}|{DOTTED}): )")


def in_code(line: str) -> list[str]:
    """Name the entries of a line of code or of settings, in any language."""
    line = line.replace("'", '"')
    if derived := _DERIVE.match(line):
        return [f"derive({name.strip()})" for name in derived[1].split(",")]
    found = _ENTRY.match(line)
    names = [_SPELLING.sub("", found[found.lastindex or 0])] if found else []
    return names + _GO_TAG.findall(line)


def in_protobuf(line: str) -> list[str]:
    """Name the entries of a line, where a field has a name and a number."""
    field = re.search(r"(\w+) *= *(\d+)", line)
    return [field[1], f"= {field[2]}"] if field else in_code(line)


def in_prose(line: str) -> list[str]:
    """Name a line by its number or its id."""
    return [found[1] or found[2]] if (found := _ITEM.match(line)) else []


def added_twice(name: Namer, text: str, sides: Sequence[str], budget: Budget) -> set[str]:
    """Return the entries that a block of the merged `text` repeats, and that no side repeats."""
    budget.spend(len(text) / 200)
    merged = Counter(text.splitlines())
    added = [merged - Counter(side.splitlines()) for side in sides]
    budget.spend(3 * sum(map(len, added)))
    first, second = ({n for line in own for n in name(line.strip()[:_LONGEST])} for own in added)
    if not (shared := first & second):
        return shared
    repeated = set(_repeats(name, shared, text, budget))
    for side in sides if repeated else ():
        repeated -= set(_repeats(name, shared, side, budget))
    return {entry for _, entry in repeated}


def _repeats(name: Namer, wanted: set[str], text: str, budget: Budget) -> Iterator[tuple[str, str]]:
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
        if not blocks or blocks[-1][0] < indent or _SECTION.match(line):
            blocks.append((indent, above, {}))
        _, opening, seen = blocks[-1]
        # Branches belong to their statement, and decorators to their declaration.
        kind = "decorator" if line.startswith(("@", "#[")) else "other"
        if kind == "other" and line[0] not in ")]/#":
            seen.pop("decorator", None)
        if _OPENS_BRANCHES.match(line):
            seen.pop("branch", None)
        elif _BRANCH.match(line):
            kind = "branch"
        entries = wanted.intersection(name(line))
        yield from ((opening, entry) for entry in entries & seen.setdefault(kind, set()))
        seen[kind] |= entries
        above = line
