"""Remembers which parts of which version a client's own tool has shown to its agent."""

import re
from collections.abc import Collection, Sequence

from ..access import Access
from ..base.records import VersionRow
from ..db.tables import versions
from ..knowledge.known_text import Lines
from ..knowledge.memory import Memory
from ..text.diff import changed_blocks
from ..text.encoding import as_text
from ..view import View, look
from . import notebook
from .running import Running, small

MOST_BYTES = 4 * 1024 * 1024
"""No client shows a larger file whole, so reading one leaves no copy in the store."""

_VERSIONS_MATCHED = 3
_CUT_LINE_CHARS = 1000
_BREAK = re.compile(r"\r\n?|\n")
# These are the marks that `cat -n`, `nl`, `grep -n` and `rg` put before a line.
_MARKS = re.compile(r"^(?: *\d+(?:\t|$)|(?:[^\s:]+[:-])??\d+[:-])")


def after_read(view: View, memory: Memory, path: str, part: str | list[str], first: int) -> None:
    """Note lines or cells under the version that has them. The file may have changed since."""
    state = view.state(path)
    with view.backend.tables() as sql:
        latest = versions.recent(sql, path, state.number + 1, _VERSIONS_MATCHED)
    note = _note_lines if isinstance(part, str) else _note_cells
    shown = _lines(part) if isinstance(part, str) else part
    for entry in latest:
        is_known = entry.digest and (entry.blob or entry == state.head)
        if is_known and note(
            memory, entry, view.bytes_at(state, entry.number) or b"", shown, first
        ):
            return


def _note_lines(
    memory: Memory, entry: VersionRow, data: bytes, shown: list[str], first: int
) -> bool:
    lines, last = _lines_of(data), first + len(shown) - 1
    if matches := list(map(_cut, lines[first - 1 : last])) == list(map(_cut, shown)):
        _remember(memory, entry, lines, [(first, last)] if shown else [])
    return matches


def _note_cells(
    memory: Memory, entry: VersionRow, data: bytes, shown: list[str], first: int
) -> bool:
    cells, last = notebook.sources(data), first + len(shown) - 1
    if cells is None or cells[first - 1 : last] != shown:
        return False
    if cells == shown:
        memory.saw(entry.path, entry.number, entry.digest)
    else:
        memory.saw_part(entry.path, entry.number, entry.digest, notebook.lines(data, first, last))
    return True


def after_command(
    access: Access, memory: Memory, running: Running, own: Collection[str], output: str
) -> None:
    """Count the output as a read of the named files, unless others changed them meanwhile."""
    paths = small(access, list(running.names), MOST_BYTES)
    now = zip(paths, access.backend.details(paths), strict=True)
    sizes = {p: at[0] for p, at in now if at and (at == running.names[p] or p in own)}
    # The larger files come first, since one may hold all of a smaller one.
    paths = sorted(sizes, key=lambda path: -sizes[path])
    look(access, lambda view: _find_printed(view, memory, paths, output))


def _find_printed(view: View, memory: Memory, paths: Sequence[str], output: str) -> None:
    """Look for the files' lines in a command's output, whichever program printed them."""
    plain = _lines(output)
    forms = ["\n".join(plain), "\n".join(_MARKS.sub("", line, count=1) for line in plain)]
    printed_whole = set[str]()
    # A file that was printed whole accounts for its lines, which then show nothing of another.
    for path, data in view.backend.peek(paths):
        lines = _lines_of(data if isinstance(data, bytes) else None)
        text, known = "\n".join(lines), set(lines)
        # A file with no final line break runs into the next one that is printed.
        if len(paths) > 1 and len(lines) > 1 and any(text in form for form in forms):
            forms = [form.replace(text, "\n", 1) for form in forms]
            printed_whole.add(text)
        matching = ([line for line in form.split("\n") if line in known] for form in forms)
        shown = lines if text in printed_whole else max(matching, key=lambda f: sum(map(bool, f)))
        if not any(shown) or (
            sum(map(bool, shown)) < sum(map(bool, lines)) and _is_hidden(view, path)
        ):
            continue
        if (state := view.state(path)).head and state.data == data:
            _remember(memory, state.head, lines, _passages(lines, shown))


def _is_hidden(view: View, path: str) -> bool:
    """Say whether a file is ignored or private, and the store has nothing of it so far."""
    files = view.backend.working_copy
    with view.backend.tables() as sql:
        is_stored = any(head.blob for head, _ in versions.heads(sql, [path]).values())
    return not is_stored and bool(files and files.private_among([path], view.access.serves))


def _passages(lines: list[str], shown: list[str]) -> list[Lines]:
    passages: list[Lines] = []
    done = 0
    for block in changed_blocks(lines, shown):
        passages.append((done + 1, block.old_start))
        done = block.old_end
    return [(first, last) for first, last in (*passages, (done + 1, len(lines))) if first <= last]


def _remember(memory: Memory, entry: VersionRow, lines: list[str], passages: list[Lines]) -> None:
    if sum(sum(map(bool, lines[a - 1 : b])) for a, b in passages) == sum(map(bool, lines)):
        memory.saw(entry.path, entry.number, entry.digest)
    elif passages:
        memory.saw_part(entry.path, entry.number, entry.digest, passages)


def _cut(line: str) -> str:
    """Clients cut very long lines, and offer no way to read the rest."""
    return line[:_CUT_LINE_CHARS]


def _lines_of(data: bytes | None) -> list[str]:
    """Clients show what is not valid text with replacement characters."""
    text = as_text(data)
    return _lines((data or b"").decode(errors="replace") if text is None else text)


def _lines(text: str) -> list[str]:
    lines = [line.rstrip() for line in _BREAK.split(text.replace("\ufeff", ""))]
    while lines and not lines[-1]:
        lines.pop()
    return lines
