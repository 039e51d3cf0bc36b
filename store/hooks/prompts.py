"""Watches the files that a call will replace, while its permission prompt is open.

The approved write would wipe out what a person saves meanwhile. Once that is in the history, the
agent is told of it and it can be recovered.
"""

import time
from collections.abc import Callable

from ..access import Access
from ..base.digest import digest_of
from ..db.tables import versions
from ..text.encoding import as_text
from ..view import look
from .running import Running

_MOST_SECONDS = 24 * 3600
"""A prompt that is dismissed sends no event, and its agent may never call again."""


def watch(access: Access, running: Running, is_open: Callable[[], bool]) -> None:
    # Without the call's own text, its write could not be told from a save.
    texts = {path: text for path, text in running.whole_texts().items() if text is not None}
    texts |= {each.path: "" for each in running.call.changes if each.action == "delete"}
    if texts and not running.is_watched and (files := access.backend.working_copy):
        running.is_watched, deadline = True, time.monotonic() + _MOST_SECONDS
        files.on_save(
            list(texts),
            lambda path: _record_save(access, path, texts[path]),
            lambda: is_open() and time.monotonic() < deadline,
        )


def _record_save(access: Access, path: str, own_text: str) -> None:
    """Record the file, unless it holds the call's own text, or as much as is written so far."""
    with access.backend.tables() as sql:
        recorded = [head.digest for head, _ in versions.heads(sql, [path]).values()]
    for _, data in access.backend.peek([path]):
        text = None if isinstance(data, str) or digest_of(data) in recorded else as_text(data)
        if text is not None and not _bare(own_text).startswith(_bare(text)):
            look(access, lambda view: view.state(path))


def _bare(text: str) -> str:
    """Clients change the line endings and the byte order mark of what they write."""
    return "".join(text.replace("\ufeff", "").split())
