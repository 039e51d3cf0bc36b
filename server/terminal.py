"""Prints for people: safe text, colour, tables, questions and progress bars."""

import os
import re
import sys
from collections.abc import Generator, Iterable, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any, Literal

from ..store.base.errors import GateError
from ..store.base.progress import Progress, silent

Style = Literal["bold", "dim", "red", "green", "yellow", "cyan"]

_CODES: dict[Style, int] = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "cyan": 36}
_DIFF_STYLES: dict[str, Style] = {"+": "green", "-": "red", "@": "cyan", "\\": "dim"}
# These are the controls, and the marks that reorder what follows them or that UTF-8 cannot hold.
_ACTIVE = "\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff"
_IN_TEXT = re.compile(f"[{_ACTIVE}]")
_IN_LINE = re.compile(f"[\t\n{_ACTIVE}]")
_NUMERIC = re.compile(r"[\d,.%-]*")


def safe_text(text: str) -> str:
    """Spell out every character that would act on a terminal, and keep the lines."""
    return _IN_TEXT.sub(_spelled_out, text.replace("\r\n", "\n"))


def safe_line(text: object) -> str:
    """Spell out line breaks too, so that a name or a note cannot pass for further lines."""
    return _IN_LINE.sub(_spelled_out, str(text))


def paint(text: object, style: Style) -> str:
    """Return one safe line, coloured if stdout is a terminal that wants colour."""
    line = safe_line(text)
    return f"\x1b[{_CODES[style]}m{line}\x1b[0m" if line and _has_colour() else line


def paint_diff(diff: str) -> str:
    lines = safe_text(diff).removesuffix("\n").split("\n")
    if _has_colour():
        lines = [
            f"\x1b[{_CODES[style]}m{line}\x1b[0m" if (style := _DIFF_STYLES.get(line[:1])) else line
            for line in lines
        ]
    return "\n".join(lines)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Lay out rows under a header, with columns of numbers set to the right."""
    body = [[f"{c:,}" if isinstance(c, int) else safe_line(c) for c in row] for row in rows]
    columns: list[list[str]] = []
    for title, *cells in zip(header, *body, strict=True):
        width = max(map(len, [title, *cells]))
        pad = str.rjust if all(map(_NUMERIC.fullmatch, cells)) else str.ljust
        columns.append([pad(cell, width) for cell in (title, *cells)])
    top, *lines = ("  ".join(row).rstrip() for row in zip(*columns, strict=True))
    return "\n".join([paint(top, "dim"), *lines])


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def byte_size(count: float) -> str:
    for unit, size in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= size:
            return f"{count / size:.1f} {unit}"
    return f"{count:.0f} B"


def local_time(iso: str) -> str:
    return datetime.fromisoformat(iso).astimezone().strftime("%Y-%m-%d %H:%M:%S")


def warn(message: str) -> None:
    print(f"casgate: {safe_line(message)}", file=sys.stderr)


def confirm(what: str, *, yes: bool, **fields: Any) -> None:
    """Go on only with `--yes` or a typed yes. `fields` go into the error."""
    if yes:
        return
    if not (sys.stdin and sys.stdin.isatty()):
        raise GateError(
            "invalid_arguments", f"{what} Nothing was changed: pass --yes to go ahead.", **fields
        )
    print(f"{safe_line(what)} Go ahead? [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise GateError("invalid_arguments", "Nothing was changed.", **fields)


@contextmanager
def progress_bars() -> Generator[Progress]:
    """Show a bar for each stage that takes a while, if stderr is a terminal."""
    if not sys.stderr.isatty():
        yield silent
        return
    from tqdm import tqdm

    bars: dict[str, Any] = {}

    def close() -> None:
        while bars:
            bars.popitem()[1].close()

    def advance(stage: str, done: int, total: int) -> None:
        if stage not in bars:
            close()
            shape = "{desc}: {percentage:3.0f}%|{bar}| {remaining} left"
            bars[stage] = tqdm(desc=stage, total=total, delay=0.3, leave=False, bar_format=shape)
        bars[stage].total = max(total, done)
        bars[stage].update(done - bars[stage].n)

    try:
        yield advance
    finally:
        close()


def _has_colour() -> bool:
    return sys.stdout.isatty() and not os.getenv("NO_COLOR") and os.getenv("TERM") != "dumb"


def _spelled_out(found: re.Match[str]) -> str:
    return found[0].encode("unicode_escape").decode()
