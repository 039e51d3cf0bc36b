"""Finds the lines, such as `# ... rest unchanged ...`, that stand for text which was dropped."""

import re
from collections import Counter
from collections.abc import Container, Iterator
from functools import cache

from ..base.regex import Test, compile_test
from ..text.diff import Block, changed_blocks

_MAX_LINE_CHARS = 200
_MAX_WORDS = 24
_MAX_GAP_LINES = 6
_LINES_COMPARED = 60

_DOTS = r"(?:\.{3,}|…|⋯|\. \. \.)"
_OPENER = re.compile(r"(?:^|(?<=[\s{(\[]))(?:#+|//+|/\*+|<!--|-- |;+|%+|\{#|REM\b)")
_WRAPPED = re.compile(rf"""[-*>\s]*(?:{_DOTS}.*|[\[(<*_"'（].*(?:[\])>*_"'）]|{_DOTS})[,.]?)""")
_EDGES = " \t\r\n#/*<>!-;%{}[]()_\"'`,:=~|（）"
_ELLIPSIS = re.compile(rf"^{_DOTS}|{_DOTS}$")
_WORD = re.compile(r"[^\W_]+(?:'\w+)?")

_REST = (
    r"(?:rest|remainder|remaining|others?|existing|previous|prior|original|earlier|preceding|"
    r"following|subsequent|(?:everything|all) (?:else|above|below|before|after)|\d+ more|"
    r"\d+ (?:to |through )?\w*\d+|unchanged|same)"
)
_THING = (
    r"(?:code|file|class(?:es)?|(?:function|method|import|content|implementation|section|line|"
    r"test|test case|route|handler|field|setting|style|item|row|key|task|step|chapter|helper|"
    r"component|definition|endpoint|rule|record|cell|member|option|variable|paragraph)s?|logic|"
    r"body|text|document|doc|config|configuration|module|script|stuff|data|entries|properties|"
    r"dependencies|list|plan|table|page|notebook|markup|html|css|jsx|readme|template|program)"
)
_KEPT = (
    r"(?:unchanged|unmodified|untouched|unaltered|intact|omitted|elided|truncated|snip|snipped|"
    r"abbreviated|not (?:shown|changed|modified|repeated)|left out|(?:the )?same|identical|"
    r"as (?:before|above|is|they (?:are|were)|it (?:is|was)|previously|in the original)|"
    r"no changes?(?: needed| required| made)?|for brevity|to save space)"
)
_NO_CHANGE = r"no (?:other |further )?changes?"
_AND_SO_ON = r"(?:and so on|etc)"
_STAYS = r"(?:(?:go(?:es)?|remains?|stays?|continues?|follows?|kept|preserved)(?: here)?|here)"
_AFTERWORD = r"(?: (?:here|below|above|from|as|in|for|to|of|and|beyond|after|with)\b.*)?"

# Each pattern is for the words of a line, in lower case and with one space between them.
_STATEMENT = re.compile(
    rf"(?:\w+ ){{0,3}}{_REST}(?: \w+){{0,8}} {_KEPT}{_AFTERWORD}|.*\bfor brevity\b.*"
)
_REMARK = re.compile(
    rf"(?:\w+ ){{0,2}}{_KEPT}(?: {_KEPT})?(?: (?:here|below|above|{_THING}))?"
    rf"|(?:\w+ ){{0,4}}{_THING}(?: \w+){{0,4}} {_KEPT}"
    rf"|{_NO_CHANGE} (?:to|in|below|above|after|from|beyond)\b.*"
    rf"|(?:(?:keep|leave|insert|include|todo|and|all|the|your|of) )*{_REST}"
    rf"(?: \w+){{0,4}} (?:{_THING}(?: {_STAYS})?|{_STAYS})"
    rf"|(?:and )?(?:the )?(?:rest|remainder)(?: of(?: \w+){{1,3}})?"
    rf"|{_AND_SO_ON}\b.*"
)
_HINT = re.compile(rf"\b(?:{_REST}|{_KEPT}|more|continue[sd]?|^etc|and so on)\b")
_OTHER_LANGUAGES = re.compile(
    r"保持不[变變]|其[余餘他它].{0,12}(?:不[变變]|代[码碼]|省略)|(?:此处|以下|中)省?略|変更なし|"
    r"既存のコード|残りの|나머지|기존 코드|остальн\w+ (?:код|част|функци|метод)|без изменений|"
    r"unverändert|restliche[rn]? code|reste du (?:code|fichier)|inchangée?s?\b|"
    r"resto d[eo]l? (?:c[oó]digo|archivo|arquivo|codice)|sin cambios|inalterad|invariat"
)
_NAME = re.compile(r"\s*([^\s(=:{][^(=:{]{2,})[(=:{]")


def has_clue(text: str) -> bool:
    """Tell quickly whether a text has any of the dots or words that a placeholder needs."""
    return _clue_test()(text.replace("\\n", "").lower())


@cache
def _clue_test() -> Test:
    words = f"{_REST}|{_KEPT}|{_NO_CHANGE}|{_AND_SO_ON}|{_OTHER_LANGUAGES.pattern}"
    # Those patterns are for bare words, and this one is for the text that they stand in.
    for bare, loose in ((" ", r"[^a-z0-9\n]+"), (r"\w", "[^ ]"), (r"\b", ""), (".{0,12}", ".*")):
        words = words.replace(bare, loose)
    return compile_test(f"{_DOTS}|{words}")


def dropped_parts(old: list[str], new: list[str], *, python: bool) -> list[Block]:
    """Return blocks whose new lines are placeholders, and whose old lines are what they replace."""
    before, after = Counter(old), Counter(new)
    added = (line for line, count in after.items() if count > before[line])
    needs = {line: least for line in added if (least := _lines_implied(line, python))}
    if not needs:
        return []
    kept = {line.strip() for line in after}
    parts: list[Block] = []
    regions = _regions(old, new, before)
    for a, b, c, d in (part for each in regions for part in _split(old, new, each, needs)):
        if not (marks := [at for at in range(c, d) if new[at] in needs]):
            continue
        first, end = marks[0], marks[-1] + 1
        a += _rewritten(old[a:b], new[c:first])
        b -= _rewritten(old[a:b][::-1], new[end:d][::-1])
        gone = [line for line in old[a:b] if line.strip() not in kept and _WORD.search(line)]
        least = min(needs[new[at]] for at in marks)
        if least > 1:  # Mere dots also occur in an example that replaces another.
            least += d - c - len(marks)
        reworded = len(gone) <= len(marks) + 1 and all(_OPENER.match(x.lstrip()) for x in gone)
        if len(gone) >= least and not reworded:
            parts.append(Block(a, b, first, end))
    return parts


def _lines_implied(line: str, python: bool) -> int:
    """Return how many lines must be gone for this one to count as a placeholder, or 0 if none."""
    if len(line) > _MAX_LINE_CHARS or not has_clue(line):
        return 0
    line = line.strip().replace("\\n", "").lower()
    code = ""
    if comment := _OPENER.search(line):
        code, line = line[: comment.start()].strip(), line[comment.start() :]
    set_apart = bool(comment or _WRAPPED.fullmatch(line))
    text = line.strip(_EDGES)
    dotted = bool(_ELLIPSIS.search(text))
    words = _WORD.findall(text)
    if not words:
        return 3 if dotted and (comment or not python) else 0
    if len(words) > _MAX_WORDS:
        return 0
    phrase = " ".join(words)
    if not set_apart:
        is_prose = not re.search(r"[=;{}()\[\]\"`]", line)
        return 2 if is_prose and _STATEMENT.fullmatch(phrase) else 0
    is_code = len(words) < 2 or line[-1] in ",;"
    if not comment and is_code and re.match(r"\.\.\.[\w$(\[{]", line) and line[-1] != ".":
        return 0  # This is a spread, such as `...rest`.
    if _STATEMENT.fullmatch(phrase) or _OTHER_LANGUAGES.search(phrase):
        return 1
    if dotted and _HINT.search(phrase) and (text[0] in ".…⋯" or len(words) <= 6):
        return 1
    if len(_WORD.findall(code)) > 1 and not code.endswith(("{", ":", "pass", "...")):
        return 0  # A vaguer comment after a statement is about that statement.
    if _REMARK.fullmatch(phrase) and (comment or line[0] not in "\"'"):
        return 1 if len(words) > 1 or comment else 2
    return 3 if len(_ELLIPSIS.findall(text)) == 2 else 0


def _regions(old: list[str], new: list[str], counts: Counter[str]) -> Iterator[Block]:
    """Yield the changed blocks, joining those that only blank or repeated lines keep apart."""
    region = None
    for block in changed_blocks(old, new):
        gap = old[region.old_end : block.old_start] if region else []
        anchored = len(gap) > _MAX_GAP_LINES or any(counts[x] == 1 and x.strip() for x in gap)
        if region and not anchored:
            region = region._replace(old_end=block.old_end, new_end=block.new_end)
            continue
        if region:
            yield region
        region = block
    if region:
        yield region


def _split(old: list[str], new: list[str], region: Block, marks: Container[str]) -> Iterator[Block]:
    """Part two placeholders at a line between them that redefines something, if there is one."""
    a, b, c, d = region
    names = [_name(line) for line in old[a:b]] if any(x in marks for x in new[c:d]) else []
    counts = Counter(names)
    places = {name: at for at, name in enumerate(names, a) if name and counts[name] == 1}
    marked = False
    cut: tuple[int, int] | None = None
    for at in range(c, d) if places else ():
        if new[at] in marks:
            if cut:
                yield Block(a, cut[0], c, cut[1])
                a, c = cut
            marked, cut = True, None
        elif marked and not cut and (place := places.get(_name(new[at]) or "", 0)) > a:
            cut = place, at
    yield Block(a, b, c, d)


def _rewritten(old: list[str], new: list[str]) -> int:
    """Count the first old lines that these new ones are a rewrite of. In doubt, they are not."""
    from rapidfuzz import fuzz

    names = [_name(line) for line in old[: len(new) + _LINES_COMPARED]]
    done, continuing = 0, True
    for line in new[:1000]:
        if done == len(old):
            break
        name = _name(line)
        if name and names.count(name) == 1 and done <= names.index(name) <= done + len(new):
            done, continuing = names.index(name) + 1, True
        elif not line.strip():
            done, continuing = done + (not old[done].strip()), False
        elif continuing and old[done].strip():
            scores = [fuzz.ratio(line, each) for each in old[done : done + _LINES_COMPARED]]
            done += scores[0] >= max(50, *scores)
    return done


def _name(line: str) -> str | None:
    """Return what a line defines, such as `def total` or `timeout`."""
    return found[1].rstrip() if (found := _NAME.match(line[:_MAX_LINE_CHARS])) else None
