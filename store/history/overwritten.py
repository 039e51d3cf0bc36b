"""Finds the versions that undid another agent's recent change, such as a stale editor's save."""

from itertools import pairwise
from typing import NamedTuple

from ..base.records import DISPLACED, REINSTATED, SEEN, Entry
from ..merge import undone
from ..tables import versions
from ..text.encoding import as_text
from ..view import View

RECENT_SECONDS = 24 * 3600
_VERSIONS_BACK = 10
_BYTES_A_CALL = 48 * 1024 * 1024
_MOST_REMEMBERED = 10_000


class Loss(NamedTuple):
    """Names a change that was undone."""

    agent: str
    number: int
    commit: int


_remembered: dict[Entry, list[Loss]] = {}


class LossFinder:
    """Compares texts until its budget is spent, and from then on only hashes."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._budget = _BYTES_A_CALL

    def undone_by(self, entry: Entry) -> list[Loss]:
        if entry.other or entry.action in (SEEN, DISPLACED, "append") or not entry.number:
            return []
        if (known := _remembered.get(entry)) is not None:
            return known
        with self._view.backend.tables() as sql:
            earlier = versions.recent(sql, entry.path, entry.number, _VERSIONS_BACK + 1)
        if not earlier:
            return []
        steps: list[tuple[Entry, Entry | None]] = list(pairwise(earlier))
        if earlier[-1].number == 1:
            steps.append((earlier[-1], None))
        losses = [
            Loss(after.agent, after.number, after.commit)
            for after, before in steps
            if after.time > entry.time - RECENT_SECONDS
            and (
                _author(after) != _author(entry)
                or (entry.action, after) == (REINSTATED, earlier[0])
            )
            and after.action not in (SEEN, REINSTATED)
            and not after.other
            and self._undoes(before, after, earlier[0], entry)
        ]
        if self._budget > 0:
            if len(_remembered) >= _MOST_REMEMBERED:
                _remembered.clear()
            _remembered[entry] = losses
        return losses

    def _undoes(self, before: Entry | None, after: Entry, previous: Entry, entry: Entry) -> bool:
        """Say whether the change from `before` to `after` stood in `previous`, but not `entry`."""
        old = before.digest if before else None
        if old in (after.digest, previous.digest) or entry.digest in (
            after.digest,
            previous.digest,
        ):
            return False
        if entry.digest == old:
            return True
        self._budget -= after.size + entry.size
        if self._budget <= 0:
            return False
        texts = [self._text(each) for each in (before, after, previous, entry)]
        base, changed, standing, later = (text or "" for text in texts)
        name = entry.path.rpartition("/")[2]
        # Any edit of a new file takes out some of its text. Only its removal undoes its making.
        if None in texts or (not old and later):
            return False
        lost = undone(name, base, changed, later)
        return bool(lost) and (
            after is previous or len(lost) > len(undone(name, base, changed, standing))
        )

    def _text(self, entry: Entry | None) -> str | None:
        return as_text(self._view.text_of(entry)) if entry and entry.digest else ""


def _author(entry: Entry) -> str:
    return entry.agent.partition("#")[0]
