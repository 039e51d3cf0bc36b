"""Reads several files as one snapshot."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TypeVar

from ..access import Access
from ..base.errors import GateError
from ..base.limits import MAX_CHANGES, PAGE_CHARS
from ..view import View, look
from .file import Reading, Selection, read

T = TypeVar("T")
_CHARS_PER_FILE = 80


def read_many(
    access: Access, names: Sequence[str], max_chars: int | None
) -> list[Reading | GateError]:
    """Small files come whole, and the larger ones share the characters that are left."""
    if len(names) > MAX_CHANGES:
        raise GateError("too_large", f"One call reads at most {MAX_CHANGES} files. Split it.")
    resolved = [_or_error(lambda name=name: access.resolve(name)) for name in names]
    repeats = Counter(path for path in resolved if isinstance(path, str))
    paths = list(repeats)

    def read_all(view: View) -> list[Reading | GateError]:
        found: dict[str, Reading | GateError] = {**_load(view, paths)}
        sound = sorted(set(paths) - set(found), key=lambda path: view.state(path).size)
        chars_left = max_chars or PAGE_CHARS - sum(_CHARS_PER_FILE + len(name) for name in names)
        files_left = sum(repeats[path] for path in sound)
        for path in sound:
            share = max(1, chars_left // files_left)
            selection = Selection(max_chars=max_chars and share, images=False, share=share)
            found[path] = each = _or_error(lambda p=path, s=selection: read(view, p, s))
            text = each.content if isinstance(each, Reading) else ""
            sent = text if max_chars else json.dumps(text, ensure_ascii=False)
            chars_left -= repeats[path] * len(sent)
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
