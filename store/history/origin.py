"""Works out which version a save was really made from, since a stale one does not say."""

from ..base.records import DISPLACED, REINSTATED, VersionRow
from ..db.tables import versions
from ..losses import text_to_compare
from ..merge.presence import distance
from ..text.encoding import as_text
from ..view import View

BLIND = ("write", "create", "delete", DISPLACED, REINSTATED)
"""These actions can replace text that their author never saw. An edit names what it replaces."""

_CANDIDATES = 500
_PATIENCE = 10
_BYTES_COMPARED = 256 * 1024 * 1024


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
