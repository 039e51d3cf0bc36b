"""Finds two added lines that may set one thing, in a text whose syntax is not known.

No list says what a definition looks like. Instead the lines that are already there show which
words repeat, such as `gem` or `Disallow`, and the first word beyond those is taken for a name.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate

from .outcome import Budget
from .owners import COMMENT, Edit, form_of, indent_of, is_section

# These start statements, and name nothing. So does a word in capitals before another word.
_VERBS = (
    r"if|then|else|fi|for|do|done|end|echo|print|printf|return|sudo|cd|PHONY|NULL|export|import|from"
    r"|def|class|function|readonly|local|private|public"
    r"|(?!CMD|ENTRYPOINT|HEALTHCHECK)[A-Z]{2,}+(?= ++[\w`\"])"
)
_WORD = re.compile(rf"(?:{_VERBS})(?![\w-])|(\w[\w./-]*+(?::[^\W\d][\w.-]*+)?)")
_OPENS = re.compile(r"\s*+(?!</)\S")
_VALUE = re.compile(r": | ?[:?]?=| --?\w")
_SENTENCE = re.compile(r"(?: [a-z]++){4}(?!\S)|[a-z] [a-z]++\.\s*+$")
# A command with options and the start of a block differ from others in any of their words.
_WHOLE = re.compile(r"\s*+([a-z][^=]* --?\w.*|[^({=]++(?=(?:\(.*)?\{\s*+$))")
_NUMBER = re.compile(r"v?\d")
_TAG = re.compile(r"\s*+<(\w++)")
# These count once in a block: a schema's field and its number, and a tag's name.
_ONCE = re.compile(r'\w++(?= = \d++(?:;| \[))|(?<== )\d++(?=;| \[)|\b(?:name|key|path|src)="[^"]*')
# These count once in a file: the id of an element, a stage or a citation.
_ID = re.compile(r"(?:\sid=.|^FROM \S++ AS |^@\w++\{)([\w:-]++)", re.MULTILINE)
_RECORD = re.compile(r"\A(\w++).*\n\w++: ")
_READ = 200  # characters of a line
_WORDS = 12  # words of a line
_SIBLINGS = 200  # lines of a block that show which words repeat
_KNOWN = 4000  # lines of the file that show which words are not new

_Block = tuple[int, int]  # the index of the line above it that is indented less, and its indent
_Name = tuple[object, str]  # where a name counts, and the name


def rivals(base: list[str], edits: Sequence[Edit], budget: Budget) -> Iterator[tuple[int, int]]:
    """Yield the indices of two edits, one of each side, that add lines for one name."""
    seen: dict[tuple[_Name, int], int] = {}
    for n, name in _names(base, edits, budget):
        scope, word = name
        # A line's first word is a field of its block, but a later one counts in the whole file.
        sought = {"first": ["later"], "later": ["first", "later"]}.get(str(scope), [scope])
        others = (seen.get(((each, word), 1 - edits[n].side)) for each in sought)
        yield from ((other, n) for other in others if other is not None)
        seen[name, edits[n].side] = n


def _names(base: list[str], edits: Sequence[Edit], budget: Budget) -> Iterator[tuple[int, _Name]]:
    """Yield each name that an edit may bring in, with the edit's index."""
    added: list[tuple[int, str]] = []
    removed = {(edit.side, line) for edit in edits for line in base[edit.start : edit.end]}
    for n, edit in enumerate(edits):
        if all((edit.side, line) in removed for line in edit.lines):
            continue  # These lines were only moved.
        old = base[edit.start : edit.end]
        was, now = (set(_ID.findall("".join(lines))) for lines in (old, edit.lines))
        yield from ((n, ("id", name)) for name in sorted(now - was))
        added += ((n, line) for line in _new_lines(old, edit.lines))
    budget.spend(5 * len(added))
    said: list[set[str]] = [set(), set()]
    for n, line in added:
        said[edits[n].side].update(_words(line))
    if said[0].isdisjoint(said[1]):
        return
    budget.spend(len(base))
    blocks, siblings = _blocks(base, [(edits[n].start, _level(line)) for n, line in added])
    starts = {block: {p for line in own for p in _starts(line)} for block, own in siblings.items()}
    known = set(_WORD.findall("".join(base[:_KNOWN]).lower()))
    for (n, line), block in zip(added, blocks, strict=True):
        yield from ((n, (block, name)) for name in _ONCE.findall(line))
        whole, tag = _WHOLE.match(line), _TAG.match(line)
        if tag:  # A known tag may repeat, but not with the same contents.
            is_new = tag[1].lower() not in known
            own = [tag[1] if is_new else line.strip() * bool(_words(line)[1:])]
        elif whole:
            own = [" ".join(_words(whole[1]))]
        else:
            own = [each for each in _starts(line) if each not in starts[block]][:1]
        yield from ((n, (block, name)) for name in own if name)
        for at, word in enumerate(() if tag else _subject(line)):
            if word not in known and not _NUMBER.match(word):
                yield n, ("later" if at else "first", word)


def _new_lines(old: list[str], new: list[str]) -> Iterator[str]:
    """Yield an edit's outermost lines that are more than new values. The rest are their own."""
    if len(old) == len(new):
        pairs = zip(old, new, strict=True)
        new = [now for was, now in pairs if _subject(was)[:2] != _subject(now)[:2]]
    least = _READ
    for line in (each[:_READ] for each in new):
        if _OPENS.match(line) and _level(line) <= least and form_of(line) != COMMENT:
            least = _level(line)
            yield from () if _SENTENCE.search(_VALUE.split(line)[0]) else [line]


def _level(line: str) -> int:
    return -1 if is_section(line) else indent_of(line)


def _words(line: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(line, 0, _READ) if word][:_WORDS]


def _subject(line: str) -> list[str]:
    """Return a line's words before any value or option."""
    return _words(_VALUE.split(line, maxsplit=1)[0] or line)


def _starts(line: str) -> Iterator[str]:
    """Yield a line's first word, its first two words, and so on."""
    return accumulate(_words(line), "{} {}".format)


def _blocks(
    base: list[str], places: Sequence[tuple[int, int]]
) -> tuple[list[_Block], dict[_Block, list[str]]]:
    """Return the block of each place, which is an index and an indent, and those blocks' lines."""
    wanted: defaultdict[int, list[int]] = defaultdict(list)
    for at, indent in places:
        wanted[at].append(indent)
    found: list[_Block] = []
    members: defaultdict[_Block, list[str]] = defaultdict(list)
    opening = tuple(_RECORD.findall("".join(base[:2])))
    above = [(-2, -1)]  # the indent and the index of each line whose block is open
    for at, line in enumerate([*base, ""]):
        for indent in wanted.get(at, ()):
            found.append((next(n for own, n in reversed(above) if own < indent), indent))
        if line.strip():
            # Paragraphs that start like the first one are records, each with fields of its own.
            is_record = line.startswith(opening) and not (at and base[at - 1].strip())
            indent = -1 if is_record else _level(line)
            while above[-1][0] >= indent:
                above.pop()
            members[above[-1][1], indent].append(line)
            above.append((indent, at))
    return found, {block: members[block][:_SIBLINGS] for block in set(found)}
