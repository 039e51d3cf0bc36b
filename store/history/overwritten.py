"""Finds the work that a save overwrote unseen, such as a stale editor's, and is still missing."""

from collections.abc import Callable, Hashable
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

from ..base.names import author
from ..base.records import DISPLACED, RECOVER, REINSTATED, SEEN, Entry
from ..db.tables import audit, versions
from ..merge import undone
from ..merge.presence import has_conflict_markers
from ..text.encoding import as_text
from ..view import View
from .in_git import GitSearch, holds
from .origin import BLIND, Origins

T = TypeVar("T")

RECENT_SECONDS = 24 * 3600
_VERSIONS_BACK = 10
_VERSIONS_ON = 20
_VERSIONS_AFTER_UNDO = 200
_MOVE_REACH = 1000
_BYTES_PER_CALL = 48 * 1024 * 1024
_MOST_REMEMBERED = 20_000
_DELETING_TOOLS = ("delete_file", "commit_changes")


class Loss(NamedTuple):
    """Names a change that was undone."""

    agent: str
    number: int
    commit: int


class Step(NamedTuple):
    """Describes one change to a file. `before` is None where the change made the file."""

    before: Entry | None
    after: Entry


class Overwrite(NamedTuple):
    """Describes a save, and the changes that have been missing ever since."""

    save: Entry
    replaced: Entry
    head: Entry
    """This is the file's version now, under whatever name it has."""
    steps: list[Step]
    """The newest comes first."""

    def losses(self) -> list[Loss]:
        return [Loss(after.agent, after.number, after.commit) for _, after in self.steps]


_remembered: dict[Hashable, Any] = {}


class LossFinder:
    """Compares texts until its budget is spent, and from then on only hashes."""

    def __init__(self, view: View, *, even_in_git: bool = False) -> None:
        """Work that is safe in a commit or a stash is left out, unless `even_in_git` is set."""
        self._view = view
        self._git = None if even_in_git else GitSearch(view)
        self._budget = _BYTES_PER_CALL
        self._gaps = 0
        """This many texts were asked for that are not kept, or not yet."""

    def undone_by(self, entry: Entry) -> list[Loss]:
        found = self.overwrite(entry)
        return found.losses() if found else []

    def overwrite(self, save: Entry) -> Overwrite | None:
        """Return what a version overwrote and is still missing, if there is any such work."""
        if save.other or save.action not in BLIND or save.action == DISPLACED or save.number < 2:
            return None
        replaced, steps = self._remember(save, lambda: self._taken_back(save))
        if not (steps and replaced and (later := self._since(save))):
            return None
        steps = [
            step for step in steps if all(self._lacks(step, each) for each in later if each != save)
        ]
        if steps and self._git:
            commits = self._git.commits(save.path)
            key = (save, tuple(steps), hash(commits))
            steps = self._remember(key, lambda: self._not_in_git(steps, replaced, commits))
        return Overwrite(save, replaced, later[0], steps) if steps else None

    def brought_back_unseen(self, undo: Entry) -> bool:
        """Tell whether what an undo took out is in the file again because of a stale save."""
        with self._view.backend.tables() as sql:
            step = Step(versions.previous(sql, undo), undo)
            clauses = "v.path = ? AND v.number > ? ORDER BY v.number LIMIT ?"
            later = versions.select(sql, clauses, [undo.path, undo.number, _VERSIONS_AFTER_UNDO])
        first = next((each for each in later if self._lacks(step, each)), None)
        return first is not None and first.action in BLIND and not self._is_deliberate(first)

    def _taken_back(self, save: Entry) -> tuple[Entry | None, list[Step]]:
        """Return the version that a save replaced, and others' recent changes that it lacks."""
        with self._view.backend.tables() as sql:
            earlier = versions.recent(sql, save.path, save.number, _VERSIONS_BACK + 1)
        if not earlier or save.digest == earlier[0].digest:
            return None, []
        replaced, steps = earlier[0], [Step(before, after) for after, before in pairwise(earlier)]
        if earlier[-1].number == 1:
            steps.append(Step(None, earlier[-1]))
        steps = [
            step
            for step in steps
            if step.after.time > save.time - RECENT_SECONDS
            and (
                author(step.after.agent) != author(save.agent)
                or (save.action, step.after) == (REINSTATED, replaced)
            )
            and step.after.action not in (SEEN, REINSTATED)
            and not step.after.other
            and self._takes_back(step, replaced, save)
        ]
        if not steps or self._is_deliberate(save) or self._has_markers(replaced):
            return None, []
        # What a stale save seemed to remove is no work of its own, so it cannot be lost.
        origins = Origins(self._view, replaced)
        return replaced, [
            step
            for step in steps
            if not any(map(self._has_markers, step))
            and (
                step.before is None
                or self._takes_back(Step(origins.parent(step.after), step.after), replaced, save)
            )
        ]

    def _takes_back(self, step: Step, replaced: Entry, save: Entry) -> bool:
        """Tell whether a change stood in the replaced version, but does not in the save."""
        lost = self._lacks(step, save)
        return lost > 0 and lost > self._lacks(step, replaced)

    def _lacks(self, step: Step, later: Entry) -> int:
        """Count the parts of a change for which a later version has the old state again."""
        old, new = step.before and step.before.digest, step.after.digest
        if new in (old, later.digest):
            return 0
        if later.digest == old:
            return 1 << 30
        name = later.path

        def compare() -> int:
            self._budget -= step.after.size + later.size
            # Any edit of a new file takes out some of its text. Only its removal undoes its making.
            if self._budget <= 0 or (not old and later.size):
                return 0
            before, after, text = map(self._text, (*step, later))
            if before is None or after is None or text is None:
                return 0
            return len(undone(name, before, after, text))

        return self._remember((name, old, new, later.digest), compare)

    def _is_deliberate(self, save: Entry) -> bool:
        """Tell whether its author chose this outcome, in settling a clash or deleting the file."""
        with self._view.backend.tables() as sql:
            event = audit.get(sql, [save.commit]).get(save.commit)
        return event is not None and (
            event.outcome == audit.RESOLVED or (not save.digest and event.tool in _DELETING_TOOLS)
        )

    def _since(self, save: Entry) -> list[Entry]:
        """Return the file's latest versions from a save on, or none if the matter is closed."""
        with self._view.backend.tables() as sql:
            path, number = save.path, save.number
            if save.digest:
                path, removal = versions.follow(sql, path, number)
                head = versions.heads(sql, [path]).get(path)
                # An editor or a stash may take a file away for a moment.
                if removal and not (head and head[0].digest):
                    return []
            later = "v.path = ? AND v.number >= ?"
            if versions.select(sql, f"{later} AND v.action = ? LIMIT 1", [path, number, RECOVER]):
                return []
            order = "ORDER BY v.number DESC LIMIT ?"
            found = versions.select(sql, f"{later} {order}", [path, number, _VERSIONS_ON])
            if not save.digest and (last := versions.previous(sql, save)):
                moved = "v.id > ? AND v.id < ? AND v.digest = ? AND v.path != ?"
                moved += " AND v.action IN ('create', 'seen') LIMIT 1"
                near = [max(last.id, save.id - _MOVE_REACH), save.id + _MOVE_REACH]
                if versions.select(sql, moved, [*near, last.digest, path]):
                    return []  # Something outside moved the file, which shows as two changes.
        if not self._view.access.allows(path):
            return []
        return [each for each in found if each.digest or not save.digest]

    def _not_in_git(
        self, steps: list[Step], replaced: Entry, commits: tuple[str, ...]
    ) -> list[Step]:
        assert self._git
        text_of = self._view.text_of
        for data in self._git.texts(replaced.path, commits):
            if data == text_of(replaced):
                return []
            steps = [each for each in steps if not holds(replaced.path, *map(text_of, each), data)]
            if not steps:
                break
        return steps

    def _has_markers(self, entry: Entry | None) -> bool:
        return has_conflict_markers(self._text(entry) or "")

    def _text(self, entry: Entry | None) -> str | None:
        if not (entry and entry.digest):
            return ""
        data = self._view.text_of(entry)
        self._gaps += data is None
        return as_text(data)

    def _remember(self, key: Hashable, work: Callable[[], T]) -> T:
        """Keep an answer for later calls, unless a text or the budget for it was lacking."""
        if (known := _remembered.get(key)) is not None:
            return known
        gaps = self._gaps
        answer = work()
        if self._budget > 0 and self._gaps == gaps:
            if len(_remembered) >= _MOST_REMEMBERED:
                _remembered.clear()
            _remembered[key] = answer
        return answer
