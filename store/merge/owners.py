"""Finds added lines that the other side's change might put under another opening line.

Without a parser, any line may open a part of the text, unless it is a sentence, an item or a
setting. That part runs up to the next line of the same form, a heading, or less indentation.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple, Protocol

from .difference import words

Mode = Literal["prose", "text", "code"]

COMMENT = "comment"
_LABEL = "label"
_PARAGRAPH = "paragraph"
_BRACKET = "bracket"
_RANK = "\0"  # A heading's form is this, once for each level.

_UNDERLINE = re.compile(r"([-=~^])\1{2,}+\s*+$")
_SECTION = re.compile(r"\[[^\]]++\]\s*+$|(?:FROM|Host|User-agent:) ")
_RANKED = re.compile(r"(#++|=++) \w")
_HEADING_TAG = re.compile(r"<h([1-6])")
_COMMENT = re.compile(r"(?:#++|;++|//|/\*++|<!--|--)(?!\w)")
_SIGNS = re.compile(r"\\\w++|#\w|[^\w\s]{1,4}+")
_ITEM = re.compile(r"\s*+(?:[-+*]|\d++[.)]) ")
_LEAF = re.compile(
    r"""[-+] |[)\]}"'(./!$]|</|\*++[./]"""  # an item, an end, a path or a pattern
    r"|[*_`@\[]*+\w.*[.!?;,]$|(?:\[[^\]]++\]|\*\*[^*]++\*\*):? \w"  # a sentence or an entry
)
_LOUD = re.compile(r".*:$|[A-Z][A-Z ]++$")
_OPENS = re.compile(
    r"\{|/\*(?!\S)|<!--|^<\w{3,}+>$|<<-? ?['\"]?[A-Z]|; (?:then|do)$|^ifn?(?:def|eq)", re.MULTILINE
)
_CLOSES = re.compile(r"\}|\*/$|-->|^</\w++>$|^ *+(?:EO[A-Z]$|(?:fi|done|endif)\b)", re.MULTILINE)
_VERSION = re.compile(r"^FROM \S++|==\d\S*+")
_NEGATIONS = frozenset(("no", "non", "not", "never"))
_TITLE_WORDS = 5
_DEEPEST = 1000
_OPEN = 20  # parts of one side that are followed at a time


class Edit(Protocol):
    @property
    def start(self) -> int: ...
    @property
    def end(self) -> int: ...
    @property
    def side(self) -> int: ...
    @property
    def lines(self) -> list[str]: ...


class _Part(NamedTuple):
    """An edit opened or ended a part, which takes in the lines below that are indented as far."""

    indent: int
    form: str
    edit: int


def form_of(line: str, below: str = "", prose: bool = False) -> str:
    """Return the kind of part that a line may open, or nothing if it opens none."""
    line = line.strip()[:200]
    if rule := _UNDERLINE.match(line) or _UNDERLINE.match(below):
        return _RANK * (1 + "=-~^".index(rule[1]))
    if _SECTION.match(line):
        return _RANK
    if (ranked := _RANKED.match(line)) and (prose or line[0] == "="):
        return _RANK * len(ranked[1])
    if tag := _HEADING_TAG.match(line):
        return _RANK * int(tag[1])
    if _COMMENT.match(line):
        return "banner" if below.isspace() else COMMENT
    leads_list = _ITEM.match(below) and not _ITEM.match(line)
    if _LEAF.match(line):
        return _LABEL * bool(line.endswith(":") or (prose and leads_list))
    if signs := _SIGNS.match(line):
        return signs[0]
    stands_alone = below.isspace() and not line[:1].islower() and len(line.split()) <= _TITLE_WORDS
    return _LABEL if _LOUD.match(line) or (prose and (stands_alone or leads_list)) else ""


def indent_of(line: str) -> int:
    return len(line) - len(line.lstrip(" \t"))


def is_section(line: str) -> bool:
    return _SECTION.match(line) is not None


def is_underline(text: str) -> bool:
    return _UNDERLINE.match(text.partition("\n")[0]) is not None


def says_the_same(old: str, new: str) -> bool:
    """Tell whether a title was only restyled or extended, so that it still fits what is below."""
    was, now = Counter(words(old)), Counter(words(new))
    if not was:
        return not now
    return was <= now and old.count("! ") == new.count("! ") and _NEGATIONS.isdisjoint(now - was)


def adopted(base: list[str], edits: Sequence[Edit], mode: Mode) -> Iterator[tuple[int, int]]:
    """Yield the index of an edit that opens or ends a part, and of an addition within that part."""
    prose = mode == "prose"
    opened: tuple[list[_Part], ...] = ([], [])
    least = [_DEEPEST, _DEEPEST]  # the least indentation since each side's last part
    last = {e.side: n for n, e in enumerate(edits) if len(e.lines) > e.end - e.start}
    done = 0
    for index, edit in enumerate(edits):
        for at in range(done, edit.start):
            if not any(opened):
                break
            if at > done or not is_underline(base[at]):  # That belongs to a changed title.
                below = "".join(base[at + 1 : at + 2])
                for own in opened:
                    _close(own, base[at], below, prose, unchanged=True)
                least = [min(n, indent_of(base[at])) for n in least] if base[at].strip() else least
        done = max(done, edit.end)
        old, own = base[edit.start : edit.end], opened[edit.side]
        if len(edit.lines) > len(old) and (others := opened[1 - edit.side][:]):
            first = _close_at_start(others, edit.lines, prose)
            # What is indented below an unchanged line stays with that line.
            if others and indent_of(first) <= least[1 - edit.side]:
                yield others[0].edit, index
        if index > last.get(1 - edit.side, -1):  # No addition is left to take in.
            own.clear()
            continue
        parts = _parts(old, edit.lines, "".join(base[edit.end : edit.end + 1]), index, mode)
        if (unclosed := mode == "text" and _unclosed(edit.lines) - _unclosed(old)) > 0:
            parts.insert(0, _Part(-1, _BRACKET, index))
        elif unclosed:
            own[:] = (part for part in own if part.form != _BRACKET)
        if parts:
            own += parts[: max(_OPEN - len(own), 0)]
            least[edit.side] = _DEEPEST


def takes_in(upper: list[str], lower: list[str]) -> bool:
    """Tell whether lines of prose would come under a part that the lines above them open."""
    parts = list(_opened_by(upper, "", 0, True))
    _close_at_start(parts, lower, True)
    # One line, such as a log's entry, takes in a plain one only if it is a heading or a quote.
    if len(upper) == 1 and lower[0].strip() and not _ITEM.match(lower[0]):
        return any(part.form.startswith((_RANK, ">")) for part in parts)
    return bool(parts)


def _unclosed(lines: list[str]) -> int:
    text = "".join(lines).replace("\r", "")
    return len(_OPENS.findall(text)) - len(_CLOSES.findall(text))


def _close_at_start(parts: list[_Part], lines: list[str], prose: bool) -> str:
    """Drop the parts that end at the first of these lines that has any text, and return that."""
    for line, below in zip(lines, [*lines[1:], ""], strict=True):
        _close(parts, line, below, prose)
        if line.strip():
            return line
    return ""


def _close(parts: list[_Part], line: str, below: str, prose: bool, unchanged: bool = False) -> None:
    """Drop the parts that end at a line, and those that were opened within them.

    An `unchanged` heading of any level keeps what is added below it.
    """
    if not parts:
        return
    indent, form = indent_of(line), form_of(line, below, prose)

    def ends(part: _Part) -> bool:
        if not line.strip():
            return part.form == _PARAGRAPH or (part.form == COMMENT and not prose)
        if part.form.startswith(_RANK):
            is_as_high = form.startswith(_RANK) and (unchanged or part.form.startswith(form))
            return is_as_high and indent <= part.indent
        is_peer = part.form in ("", form) or form.startswith(_RANK) or line.strip() == "}"
        return indent < part.indent + is_peer

    del parts[next((n for n, part in enumerate(parts) if ends(part)), len(parts)) :]


def _opened_by(lines: list[str], last: str, index: int, prose: bool) -> dict[_Part, str]:
    """Map the parts that are still open after these lines to the line that opens each."""
    parts: list[_Part] = []
    openers: dict[_Part, str] = {}
    for above, line, below in zip(["x", *lines], lines, [*lines[1:], last], strict=False):
        if is_underline(line) and parts and parts[-1].form.startswith(_RANK):
            continue
        _close(parts, line, below, prose)
        if line.strip() and len(parts) < _OPEN:
            form = _RANK if "unreleased" in line[:20].lower() else form_of(line, below, prose)
            if prose and not form and not above.strip():
                parts.append(_Part(indent_of(line), _PARAGRAPH, index))
            parts.append(_Part(indent_of(line), form, index))
            # A stage or a package is still the same one in another version.
            openers[parts[-1]] = _VERSION.sub("", line)
    return {part: openers.get(part, "") for part in parts}


def _parts(old: list[str], new: list[str], below: str, index: int, mode: Mode) -> list[_Part]:
    """Return the parts that an edit opens or ends, or whose opening line it replaces."""
    was, now = (_opened_by(lines, below, index, mode == "prose") for lines in (old, new))

    def stays(old: _Part, new: _Part) -> bool:
        if old.indent != new.indent or (old != new and {old.form, new.form} != {"", _LABEL}):
            return False
        return mode == "code" or says_the_same(was[old], now[new])

    ended = [old for old in was if not any(stays(old, new) for new in now)]
    begun = [new for new in now if not any(stays(old, new) for old in was)]
    # In source code a comment is about the next statement, and heads nothing.
    parts = [part for part in ended + begun if mode != "code" or part.form != COMMENT]
    return sorted(parts, key=lambda part: part.indent)
