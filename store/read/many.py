"""Reads several files as one snapshot."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import TypeVar

from ..access import Access
from ..base.errors import GateError
from ..base.limits import MAX_CHANGES, page_bytes
from ..view import View, look
from .file import Reading, Selection, read
from .listing import chars_in

T = TypeVar("T")
_CHARS_PER_FILE = 80


def read_many(
    access: Access, names: Sequence[str], max_chars: int | None, max_bytes: int | None = None
) -> list[Reading | GateError]:
    """Small files come whole, and the larger ones share the room that is left."""
    if len(names) > MAX_CHANGES:
        raise GateError("too_large", f"One call reads at most {MAX_CHANGES} files. Split it.")
    resolved = [_or_error(lambda name=name: access.resolve(name)) for name in names]
    repeats = Counter(path for path in resolved if isinstance(path, str))
    paths = list(repeats)

    def read_all(view: View) -> list[Reading | GateError]:
        found: dict[str, Reading | GateError] = {**_load(view, paths)}
        sound = sorted(set(paths) - set(found), key=lambda path: view.state(path).size)
        limit = max_bytes if max_chars else page_bytes(max_bytes)
        headers = sum(_CHARS_PER_FILE + len(name.encode(errors="replace")) for name in names)
        chars_left, bytes_left = max_chars or 0, (limit or 0) - headers
        files_left = sum(repeats[path] for path in sound)
        for path in sound:
            chars, share = (max(1, left // files_left) for left in (chars_left, bytes_left))
            selection = Selection(
                max_chars=chars if max_chars else share, images=False, max_bytes=limit and share
            )
            found[path] = each = _or_error(lambda p=path, s=selection: read(view, p, s))
            text = each.content if isinstance(each, Reading) else ""
            chars_left -= repeats[path] * len(text)
            bytes_left -= repeats[path] * chars_in(text) if limit else 0
            files_left -= repeats[path]
        return [found[path] if isinstance(path, str) else path for path in resolved]

    return look(access, read_all)


def _load(view: View, paths: list[str]) -> dict[str, GateError]:
    """Load the paths, and return the errors of those that cannot be, such as a pipe."""
    if not _or_error(lambda: view.load(paths, paths)):
        return {}
    tried = {
        path: _or_error(lambda p=path: view.backend.snapshot([p], lazy=[p], reading=True))
        for path in paths
    }
    faults = {path: each for path, each in tried.items() if isinstance(each, GateError)}
    view.load([path for path in paths if path not in faults], paths)
    return faults


def _or_error(job: Callable[[], T]) -> T | GateError:
    try:
        return job()
    except GateError as error:
        if error.code == "busy":
            raise
        return error
