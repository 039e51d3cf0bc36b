"""Says whether a change was lost. Refusals, notices, hooks, the log and repairs all ask here."""

from typing import Literal, NamedTuple

from . import merge
from .base.digest import digest_of
from .base.paths import is_secret
from .base.records import VersionRow
from .text.encoding import as_text
from .view import View

RECENT_SECONDS = 24 * 3600
RECENT_VERSIONS = 10
"""A save that takes back a change from within both of these has lost it. An older one is edited."""

Text = bytes | str | None
"""None stands for a text that is not kept. Where there is no file, the text is empty."""


class Verdict(NamedTuple):
    lost: Literal["yes", "no", "cannot know"]
    parts: tuple[str, ...] = ()
    """A description of each part of the change that was lost."""


def was_lost(
    path: str,
    before: Text,
    after: Text,
    later: Text,
    draft: str | None = None,
    *,
    unseen: bool = False,
) -> Verdict:
    """Say whether `later` has the old state again for any part of the change to `after`.

    The parts that clash with `draft`, another edit of `before`, do not count. Other words in a
    part's place are an edit of it, unless the change may be `unseen` by the writer of `later`.
    """
    if before is None or after is None or later is None:
        return Verdict("cannot know")
    old, new, text = (as_text(t) if isinstance(t, bytes) else t for t in (before, after, later))
    if old is None or new is None or text is None:
        # What is not text has no parts, so it is lost whole or not at all.
        parts = ["the old bytes are back"] if later == before != after else []
    else:
        parts = merge.undone(path, old, new, text, draft, unseen)
    return Verdict("yes" if parts else "no", tuple(parts))


def text_to_compare(view: View, entry: VersionRow | None) -> bytes | None:
    """Return a version's text from the history, or else from its file while that still holds it.

    A scan keeps only the hash of a large file. This stores nothing, and never returns a secret.
    """
    if not (entry and entry.digest):
        return b""
    if (kept := view.text_of(entry)) is not None or is_secret(entry.path):
        return kept
    (details,) = view.backend.details([entry.path])
    if details and details[0] == entry.size:
        ((_, data),) = view.backend.peek([entry.path])
        if isinstance(data, bytes) and digest_of(data) == entry.digest:
            return None if is_secret(entry.path, data) else data
    return None
