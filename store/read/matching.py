"""Finds the lines of one file that match a pattern, in time that is linear in the file."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from unicodedata import normalize

from ..base.errors import GateError
from ..base.regex import Test, compile_test, translate
from ..text.encoding import as_text, form_of

LINE_CHARS = 300
_STRIDE = 1024 * 1024
_BLOCK = 2048
_LONGEST_CHARACTER = 4
_NUL, _CR = b"\0\r"
_TOKEN = re.compile(
    r"""(?P<unclear>\\Q|\(\?(?![:P<]))
      | (?P<repeat>[*+?]|\{\d+,?\d*\})
      | \\[pPx]\{[^}]*\} | \\[pP]. | \\x.. | \\[0-7]+ | \\[a-zA-Z0-9]
      | \[\^?\]?(?:\[:\^?\w+:\]|\\.|[^]\\])*+\]
      | [.^$()|]
      | \\?(?P<literal>.)""",
    re.VERBOSE | re.DOTALL,
)
_BYTES_TRIED = 8
# Composing accents can make any other character, and these three from their Greek and other twins.
_AS_SAVED = re.compile(r"[^;K`\x80-\U0010ffff]+")


class Pattern:
    """A caller's regular expression. It is tried on single lines, and first on runs of them."""

    def __init__(self, pattern: str) -> None:
        if "\n" in pattern or "\r" in pattern:
            raise GateError(
                "invalid_arguments", "`pattern` matches within one line. Search for one."
            )
        pattern = normalize("NFC", pattern)
        try:
            self._source = translate(pattern)
            self.is_in = compile_test(f"(?m){self._source}")
        except ValueError as error:
            raise GateError(
                "invalid_arguments",
                f"`pattern` is not an RE2 regular expression: {str(error)[:200]}. RE2 has no "
                "lookaround or backreferences. For plain text, put \\Q before it.",
            ) from None
        self.may_match = sieve(pattern) or self._may_match
        """This rules most files out quickly, from their UTF-8."""

    def start_in(self, line: str) -> int:
        """Find where the first match of a line starts.

        The engine says only whether there is one, so the line is narrowed down by halves. A
        character is left on each side of the match, or a cut would pass for the end of a word.
        """
        text = f"\n{line}\n"
        end = bisect_left(range(len(text)), True, key=lambda at: self._is_inside(text[:at]))
        after = bisect_left(range(end), True, key=lambda at: not self._is_inside(text[at:end]))
        return max(0, after - 1)

    @cached_property
    def _is_inside(self) -> Test:
        return compile_test(f"(?m)(?s:.)(?:{self._source})(?s:.)")

    def _may_match(self, data: bytes) -> bool:
        # The engine cannot be interrupted, so it gets a large file later, by strides.
        return len(data) > _STRIDE or not data.isascii() or self.is_in(_with_lf(data))


def as_utf8(data: bytes, encoding: str | None) -> bytes | str:
    """Return a file's text with no byte order mark, or why it cannot be searched."""
    if encoding or not data.isascii():
        text = as_text(data, encoding)
        if text is None:
            codec = form_of(data[:3], encoding).codec
            return "binary" if _NUL in data and not codec.startswith("utf-16") else f"not {codec}"
        if encoding or data[0] >= 0xEF:  # Every byte order mark starts that high.
            data = text.encode()
    return "binary" if _NUL in data else data


@dataclass(slots=True)
class Hit:
    line: int
    start: int
    """Its line starts at this offset."""
    end: int


class Lines:
    """Matches a file's lines with their accents composed, and cuts one out only to show it."""

    def __init__(self, data: bytes, pattern: Pattern) -> None:
        self._pattern = pattern
        self._data = self._original = data = _with_lf(data)
        if not data.isascii() and (composed := normalize("NFC", text := data.decode())) != text:
            self._data = composed.encode()
        self._end = len(self._data) - data.endswith(b"\n")

    def hits(self, first_line: int, is_late: Callable[[], bool]) -> Iterator[Hit | int]:
        """Yield each matching line and, if time runs out, the number of the line to go on at."""
        data, position, line = self._data, 0, 1
        while line < first_line and position <= self._end:
            # Whole strides are counted, so that going on far into a file costs little.
            stop = self._line_end(position + _STRIDE)
            if line + (passed := data.count(b"\n", position, stop) + 1) > first_line:
                rest = data[position:stop].split(b"\n", first_line - line)[-1]
                position, line = stop - len(rest), first_line
            else:
                position, line = stop + 1, line + passed
        while data and position <= self._end:
            stop = self._line_end(position + _STRIDE)
            yield from self._hits_between(position, stop, line)
            position, line = stop + 1, line + data.count(b"\n", position, stop) + 1
            if position <= self._end and is_late():
                yield line
                return

    def text(self, hit: Hit) -> str:
        at = hit.start
        if hit.end - hit.start > LINE_CHARS:
            line = self._data[hit.start : hit.end].decode()
            at += len(line[: self._pattern.start_in(line)].encode())
        return self._shown(hit.line, hit.start, hit.end, at)

    def before(self, hit: Hit, count: int) -> list[str]:
        lines: list[str] = []
        start = hit.start
        while start and len(lines) < count:
            start, end = self._data.rfind(b"\n", 0, start - 1) + 1, start - 1
            lines.append(self._shown(hit.line - len(lines) - 1, start, end, start))
        return lines[::-1]

    def after(self, hit: Hit, count: int) -> list[str]:
        lines: list[str] = []
        end = hit.end
        while end < self._end and len(lines) < count:
            start, end = end + 1, self._line_end(end + 1)
            lines.append(self._shown(hit.line + len(lines) + 1, start, end, start))
        return lines

    def _hits_between(self, start: int, stop: int, line: int) -> Iterator[Hit]:
        is_in = self._pattern.is_in
        while start <= stop:
            end = min(stop, self._line_end(start + _BLOCK))
            block = self._data[start:end]
            # A match in the block may span lines, so each line has to match by itself.
            for offset, text in enumerate(block.split(b"\n") if is_in(block) else ()):
                if is_in(text):
                    yield Hit(line + offset, start, start + len(text))
                start += len(text) + 1
            start, line = end + 1, line + block.count(b"\n") + 1

    def _line_end(self, offset: int) -> int:
        end = self._data.find(b"\n", offset)
        return self._end if end < 0 else end

    def _shown(self, line: int, start: int, end: int, at: int) -> str:
        """Return a line, or of a long one the part around an offset, with `…` at the cuts."""
        reach = (LINE_CHARS + 2) * _LONGEST_CHARACTER
        left = self._data[max(start, at - reach) : at].decode(errors="ignore")
        right = self._data[at : min(end, at + reach)].decode(errors="ignore")
        if len(left) + len(right) <= LINE_CHARS:
            return left + right if self._data is self._original else self._originals[line - 1]
        lead = min(len(left), max(LINE_CHARS // 4, LINE_CHARS - len(right)))
        opening = "…" if lead < len(left) else ""
        closing = "…" if LINE_CHARS - lead < len(right) else ""
        return opening + left[len(left) - lead :] + right[: LINE_CHARS - lead] + closing

    @cached_property
    def _originals(self) -> list[str]:
        return self._original.decode().split("\n")


def _with_lf(data: bytes) -> bytes:
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if _CR in data else data


def required_text(pattern: str) -> list[str]:
    """Return the texts that a valid RE2 pattern requires, leaving out any that are in doubt."""
    runs, depth = [""], 0
    for token in _TOKEN.finditer(pattern):
        if token["unclear"] or token[0] == "[" or (token[0] == "|" and not depth):
            return []
        if token["literal"] and not depth:
            runs[-1] += token["literal"]
            continue
        depth += (token[0] == "(") - (token[0] == ")")
        if token["repeat"]:
            runs[-1] = runs[-1][:-1]
        runs.append("")
    return [run for run in runs if run]


def sieve(pattern: str) -> Callable[[bytes], bool] | None:
    """Return a test of whether UTF-8 text may hold a match, before its accents are composed.

    It looks for plain text, which is several times as fast as RE2 on the files that lack it.
    """
    runs = [part.encode() for run in required_text(pattern) for part in _AS_SAVED.findall(run)]
    if not runs:
        return None
    longest = max(runs, key=len)
    # One byte is found or missed at the speed of memory, and these are the likeliest to be missed.
    rare = [byte for byte in dict.fromkeys(b"".join(runs)) if byte not in b" etaoinsrlcdhu"]
    del rare[_BYTES_TRIED:]

    def may_match(data: bytes) -> bool:
        return all(map(data.__contains__, rare)) and longest in data

    return may_match
