"""Finds the lines of one file that match a pattern, in time that is linear in the file."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import Any, NamedTuple
from unicodedata import normalize

from ..base.errors import GateError
from ..text.encoding import as_text, form_of
from .prefilter import sieve

LINE_CHARS = 300
_STRIDE = 1024 * 1024
_LONGEST_CHARACTER = 4
_NUL, _CR = b"\0\r"


class Pattern(NamedTuple):
    search: Callable[..., Any]
    may_match: Callable[[bytes], object]
    """Rules most files out quickly, from their UTF-8."""


def compile_pattern(pattern: str) -> Pattern:
    if "\n" in pattern or "\r" in pattern:
        raise GateError("invalid_arguments", "`pattern` matches within one line. Search for one.")
    re2: Any = import_module("re2")
    options = re2.Options()
    options.log_errors, options.never_nl, options.never_capture = False, True, True
    pattern = normalize("NFC", pattern)
    source = pattern.encode(errors="surrogatepass")
    try:
        re2.compile(source, options)  # So that an error quotes only what the caller wrote.
        search = re2.compile(b"(?m)" + source, options).search
    except re2.error as error:
        cause = error.args[0]
        cause = cause.decode(errors="replace") if isinstance(cause, bytes) else cause
        raise GateError(
            "invalid_arguments",
            f"`pattern` is not an RE2 regular expression: {cause[:200]}. RE2 has no lookaround or "
            "backreferences. For plain text, put \\Q before it.",
        ) from None

    def may_match(data: bytes) -> object:
        # RE2 cannot be interrupted, so it gets a large file later, by strides.
        return len(data) > _STRIDE or not data.isascii() or search(_with_lf(data))

    return Pattern(search, sieve(pattern) or may_match)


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
    at: int
    """The match starts at this offset."""


class Lines:
    """Matches a file's lines with their accents composed, and cuts one out only to show it."""

    def __init__(self, data: bytes) -> None:
        self._data = self._original = data = _with_lf(data)
        if not data.isascii() and (composed := normalize("NFC", text := data.decode())) != text:
            self._data = composed.encode()
        self._end = len(self._data) - data.endswith(b"\n")

    def hits(
        self, search: Callable[..., Any], first_line: int, is_late: Callable[[], bool]
    ) -> Iterator[Hit | int]:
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
        counted = position
        while data and position <= self._end:
            stop = self._line_end(position + _STRIDE)
            while position <= stop and (match := search(data, position, stop)):
                at = match.start()
                start, end = data.rfind(b"\n", 0, at) + 1, self._line_end(at)
                line += data.count(b"\n", counted, start)
                yield Hit(line, start, end, at)
                counted, position = start, end + 1
            position = stop + 1
            if position <= self._end and is_late():
                yield line + data.count(b"\n", counted, position)
                return

    def text(self, hit: Hit) -> str:
        return self._shown(hit.line, hit.start, hit.end, hit.at)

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
