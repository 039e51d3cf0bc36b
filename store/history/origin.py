"""Works out which file and which version a save was made from, since a stale one does not say."""

from ..base.records import DISPLACED, OUTSIDE, RECOVER, REINSTATED, RETURNED, VersionRow
from ..db.tables import versions
from ..db.tables.sql import Sql
from ..losses import text_to_compare
from ..merge.presence import distance
from ..text.encoding import as_text
from ..view import View

BLIND = ("write", "create", "delete", DISPLACED, REINSTATED)
"""These actions can replace text that their author never saw. An edit names what it replaces."""

RESTORING = ("restore", "revert", RECOVER, RETURNED)
"""These actions bring an older text back."""

_CANDIDATES = 500
_PATIENCE = 10
_BYTES_COMPARED = 256 * 1024 * 1024


def file_now(sql: Sql, entry: VersionRow) -> tuple[str, VersionRow | None]:
    """Return where a version's file is now, or where it was removed and by which version."""
    while True:
        path, removal = entry.path, entry
        if entry.digest:
            path, removal = versions.follow(sql, path, entry.number)
        later = versions.following(sql, path, removal.number, 1) if removal else []
        if not (removal and later and _brings_back(sql, later[0], removal)):
            return path, removal
        entry = later[0]


def _brings_back(sql: Sql, entry: VersionRow, removal: VersionRow) -> bool:
    """Tell whether a repair or a stale save has put a removed file back, so it is no new one."""
    if entry.other or entry.action in RESTORING:
        return not entry.other
    if entry.agent == OUTSIDE:
        return removal.agent == OUTSIDE or removal.action == "revert"
    last = versions.previous(sql, removal) if removal.action == "revert" else None
    return last is not None and last.digest == entry.digest


class Origins:
    """Compares the versions of one path, up to `newest`."""

    def __init__(self, view: View, newest: VersionRow) -> None:
        self._view = view
        with view.backend.tables() as sql:
            self._versions = versions.recent(sql, newest.path, newest.number + 1, _CANDIDATES)
        self._budget = _BYTES_COMPARED

    def parent(self, entry: VersionRow, *, oldest: bool = False) -> VersionRow | None:
        """Return the earlier version that is most like this one.

        Two are equally like it where it changed the very words in which they differ. Then the
        newer is taken, unless `oldest` is set.
        """
        earlier = [each for each in self._versions if each.number < entry.number]
        if entry.action not in BLIND or not entry.digest or not earlier:
            return next(iter(earlier), None)
        if twin := next((each for each in earlier if each.digest == entry.digest), None):
            return twin
        text = as_text(text_to_compare(self._view, entry))
        best, least, misses = earlier[0], None, 0
        for each in earlier:
            self._budget -= each.size + entry.size
            if text is None or misses == _PATIENCE or self._budget < 0:
                break
            if not each.digest or (other := as_text(text_to_compare(self._view, each))) is None:
                continue
            far = distance(other, text)
            if least is None or far < least or (far == least and oldest):
                best, least, misses = each, far, 0
            else:
                misses += far > least
        return best

    def common_base(self, save: VersionRow, replaced: VersionRow) -> VersionRow | None:
        """Return the last version that both a save and the version that it replaced come from."""
        # In doubt the base is older, so that a disputed line is a clash instead of being dropped.
        ours, theirs = self.parent(save, oldest=True), replaced
        while ours and theirs and ours.digest != theirs.digest:
            if ours.number > theirs.number:
                ours = self.parent(ours)
            else:
                theirs = self.parent(theirs)
        return theirs and ours
