"""Finds the work that a save overwrote unseen, such as a stale editor's, and is still missing."""

from collections.abc import Callable, Hashable, Sequence
from itertools import islice, pairwise, takewhile
from typing import NamedTuple, TypeVar
from weakref import WeakKeyDictionary

from ..base.names import author
from ..base.records import DISPLACED, RECOVER, REINSTATED, SEEN, VersionRow
from ..db.tables import audit, history, undone, versions
from ..db.tables.sql import Sql
from ..losses import RECENT_SECONDS, RECENT_VERSIONS, text_to_compare, was_lost
from ..merge.presence import has_conflict_markers
from ..text.diff import changed_blocks, split_lines
from ..text.encoding import as_text
from ..view import View
from .in_git import GitSearch, holds
from .origin import BLIND, RESTORING, Origins, file_now

T = TypeVar("T")

_VERSIONS_ON = 20
_VERSIONS_AFTER_UNDO = 200
_MOVE_REACH = 1000
_FEW_PLACES, _FEW_LINES = 20, 400
_CONTEXT_LINES = 3
_BYTES_PER_CALL = 48 * 1024 * 1024
_NO_END = 1 << 62
_ALL_PARTS = 1 << 30
_DELETING_TOOLS = ("delete_file", "commit_changes")
_searches = WeakKeyDictionary[View, GitSearch]()
"""One request may make a finder for each file, and those share what git has said."""


class Loss(NamedTuple):
    """Names a change that was undone."""

    agent: str
    number: int
    commit: int


class Transition(NamedTuple):
    """Describes one change to a file. `before` is None where the change made the file."""

    before: VersionRow | None
    after: VersionRow


class Overwrite(NamedTuple):
    """Describes a save, and the changes that have been missing ever since."""

    save: VersionRow
    replaced: VersionRow
    head: VersionRow
    """This is the file's version now, under whatever name it has."""
    steps: list[Transition]
    """These are known to be missing. The newest comes first."""
    doubtful: list[Transition]
    """It cannot be known whether these are missing."""

    def losses(self) -> list[Loss]:
        return [Loss(after.agent, after.number, after.commit) for _, after in self.steps]


def steps_in(entries: Sequence[VersionRow]) -> list[Transition]:
    """Pair a path's versions, which come newest first, into its changes."""
    steps = [Transition(before, after) for after, before in pairwise(entries)]
    return [*steps, Transition(None, entries[-1])] if entries[-1].number == 1 else steps


class LossFinder:
    """Compares texts until its budget is spent, and from then on only hashes.

    A change was overwritten if it stood until a save, and the file has lacked it ever since. A
    recovery closes the matter, for as long as it is not taken back.
    """

    def __init__(self, view: View, *, even_in_git: bool = False) -> None:
        """Work that is safe in a commit or a stash is left out, unless `even_in_git` is set."""
        self._view = view
        self._git = None if even_in_git else _searches.setdefault(view, GitSearch(view))
        self._budget = _BYTES_PER_CALL
        self._gaps = 0
        """This counts the times that a text, or the budget to compare it, was lacking."""
        self.harmless: list[int] = []
        """The saves with these ids have turned out to take nothing back, which cannot change."""

    def undone_by(self, entry: VersionRow) -> list[Loss]:
        found = self.overwrite(entry)
        return found.losses() if found else []

    def overwrite(self, save: VersionRow) -> Overwrite | None:
        """Return what a version overwrote and is still missing, or may be."""
        if save.other or save.action not in BLIND or save.action == DISPLACED or save.number < 2:
            return None
        gaps = self._gaps
        replaced, suspects = self._remember(save, lambda: self._taken_back(save))
        if not suspects and self._gaps == gaps:
            self.harmless.append(save.id)
        if not (suspects and replaced and (later := self._since(save))):
            return None
        head, steps, doubtful = later[0], list[Transition](), list[Transition]()
        for step in suspects:
            if all(self.parts_lost(step, each) != 0 for each in later):
                is_sure = self.parts_lost(step, save) and self.parts_lost(step, head)
                (steps if is_sure else doubtful).append(step)
        if steps and self._git:
            steps = self._not_set_aside(steps, save, replaced)
        return Overwrite(save, replaced, head, steps, doubtful) if steps or doubtful else None

    def parts_lost(self, step: Transition, later: VersionRow) -> int | None:
        """Count the parts of a change that a later version has lost. None means "cannot know"."""
        old, new = step.before and step.before.digest, step.after.digest
        if new in (old, later.digest):
            return 0
        if later.digest == old:
            return _ALL_PARTS
        if not old and later.size:
            return 0  # Any edit takes out some of a new file. Only its removal undoes its making.

        def compare() -> int | None:
            if self._budget <= 0:
                self._gaps += 1
                return None
            before, after = map(self._text, step)
            text = None if before is None or after is None else self._text(later)
            verdict = was_lost(later.path, before, after, text)
            self._budget -= len(after or b"") + len(text or b"")
            return None if verdict.lost == "cannot know" else len(verdict.parts)

        return self._remember((later.path, old, new, later.digest), compare)

    def bringer(self, undo: VersionRow) -> VersionRow | None:
        """If the file has again what an undo took out, return the version that brought it."""
        with self._view.backend.tables() as sql:
            step = Transition(versions.previous(sql, undo), undo)
            path, removal = file_now(sql, undo)
            newest = islice(versions.lineage(sql, path, _NO_END), _VERSIONS_AFTER_UNDO)
            later = list(takewhile(lambda each: each.number > undo.number, newest))
        if removal or not self._view.access.allows(path):
            return None
        files = (each for each in later if each.digest or not undo.digest)
        having = list(takewhile(lambda each: self.parts_lost(step, each), files))
        return having[-1] if having else None

    def is_anew(self, entry: VersionRow) -> bool:
        """Tell whether a version is what its author chose, and not an older text's return."""
        return entry.action not in (*BLIND, *RESTORING) or self._is_deliberate(entry)

    def _before(self, save: VersionRow) -> list[VersionRow]:
        """Return the versions that a save is compared with, newest first.

        An editor or `git clean` may remove a file before it is saved, and a stash takes a new file
        away for a while. Such a removal is passed over.
        """
        with self._view.backend.tables() as sql:
            recent = versions.recent(sql, save.path, save.number, RECENT_VERSIONS + 1)
        digests = {each.number: each.digest for each in recent}
        earlier: list[VersionRow] = []
        for each in recent:
            if each.digest:
                earlier.append(each)
                continue
            was_away = (
                bool(earlier)
                and earlier[-1].agent == each.agent
                and digests.get(each.number - 1) == earlier[-1].digest
            )
            if (
                not (save.digest or was_away)
                or each.action != "delete"
                or self._is_deliberate(each)
            ):
                return [*earlier, each]
        return earlier

    def _taken_back(self, save: VersionRow) -> tuple[VersionRow | None, list[Transition]]:
        """Return the version that a save replaced, and others' changes that it may have lost."""
        earlier = self._before(save)
        if not earlier or save.digest == earlier[0].digest:
            return None, []
        replaced = earlier[0]
        steps = [
            step
            for step in steps_in(earlier)
            if step.after.time > save.time - RECENT_SECONDS
            and (
                author(step.after.agent) != author(save.agent)
                or (save.action, step.after) == (REINSTATED, replaced)
            )
            and step.after.digest  # A deletion is no work to bring back.
            and step.after.action not in (SEEN, REINSTATED)
            and not step.after.other
        ]
        near = self._near(steps, replaced, save)
        steps = [step for step in near if self._takes_back(step, replaced, save)]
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
                or self._takes_back(
                    Transition(origins.parent(step.after), step.after), replaced, save
                )
            )
        ]

    def _near(
        self, steps: list[Transition], replaced: VersionRow, save: VersionRow
    ) -> list[Transition]:
        """Drop the changes that lie apart from all that a save has changed, as most do."""
        # A text is stored as a delta from the one before it, so the oldest is read first.
        rows = sorted({replaced, save, *(each for step in steps for each in step if each)})
        if not steps or sum(each.size for each in rows) > self._budget:
            return steps
        self._budget -= save.size
        # The zeros stand for the start and the end of the file.
        texts: dict[VersionRow | None, str] = {
            each: f"\0\n{data.decode('latin-1')}\0"
            for each in rows
            if (data := self._view.text_of(each))
        }
        if replaced not in texts or save not in texts:
            return steps
        is_apart = _apart_from(texts[replaced], texts[save])
        return [step for step in steps if not is_apart(*(texts.get(each, "") for each in step))]

    def _takes_back(self, step: Transition, replaced: VersionRow, save: VersionRow) -> bool:
        """Tell whether the save may have lost more of a change than the replaced version had."""
        if (lost := self.parts_lost(step, save)) == 0:
            return False
        before = self.parts_lost(step, replaced) or 0
        return not before if lost is None else lost > before

    def _is_deliberate(self, save: VersionRow) -> bool:
        """Tell whether its author chose this outcome, in settling a clash or deleting the file."""
        with self._view.backend.tables() as sql:
            event = audit.get(sql, [save.commit]).get(save.commit)
        return event is not None and (
            event.outcome == audit.RESOLVED or (not save.digest and event.tool in _DELETING_TOOLS)
        )

    def _since(self, save: VersionRow) -> list[VersionRow]:
        """Return the file's latest versions from a save on, or none if the matter is closed."""
        with self._view.backend.tables() as sql:
            path, _ = versions.follow(sql, save.path, save.number)
            found = versions.latest_from(sql, path, save.number, _VERSIONS_ON)
            if not (found and self._view.access.allows(path)):
                return []
            if bool(found[0].digest) != bool(save.digest):
                return []  # A removal counts until the file is back, and a save while it is there.
            if not save.digest and (last := versions.previous(sql, save)):
                near = max(last.id, save.id - _MOVE_REACH), save.id + _MOVE_REACH
                if history.appeared_elsewhere(sql, path, last.digest, *near):
                    return []  # Something outside moved the file, which shows as two changes.
            if recoveries := history.with_action(sql, path, save.number, RECOVER):
                if not all(_is_taken_back(sql, each, save, found) for each in recoveries):
                    return []
                found[1:] = [each for each in found if each.number < recoveries[0].number]
        return [each for each in found if each.digest or not save.digest]

    def _not_set_aside(
        self, steps: list[Transition], save: VersionRow, replaced: VersionRow
    ) -> list[Transition]:
        """Drop the changes that git has put away in a stash or on another branch.

        No checkout takes away what the commit that is checked out has. Only a stale save does.
        """
        assert self._git
        git, path, text_of = self._git, save.path, self._view.text_of

        def held(wanted: list[Transition], commits: tuple[str, ...]) -> set[Transition]:
            found = set[Transition]()
            for data in git.texts(path, commits):
                whole = data == text_of(replaced)
                rest = [each for each in wanted if each not in found]
                found.update(
                    e
                    for e in rest
                    if whole or holds(path, text_of(e.before), text_of(e.after), data)
                )
                if len(found) == len(wanted):
                    break
            return found

        def work() -> list[Transition]:
            in_git = held(steps, commits)
            in_git -= held(list(in_git), head) if in_git and save.digest else set()
            return [each for each in steps if each not in in_git]

        commits, head = git.commits(path), git.head(path)
        return self._remember((save, tuple(steps), hash(commits), head), work)

    def _has_markers(self, entry: VersionRow | None) -> bool:
        return has_conflict_markers(as_text(self._text(entry)) or "")

    def _text(self, entry: VersionRow | None) -> bytes | None:
        data = text_to_compare(self._view, entry)
        self._gaps += data is None
        return data

    def _remember(self, key: Hashable, work: Callable[[], T]) -> T:
        """Keep an answer for later calls, unless anything that it rests on could not be known."""
        cache = self._view.backend.caches.losses
        if (known := cache.get(key)) is not None:
            return known
        gaps = self._gaps
        answer = work()
        if self._gaps == gaps:
            cache.put(key, answer)
        return answer


def _apart_from(old: str, new: str) -> Callable[[str, str], bool]:
    """Return a test of whether another change has nothing to do with that from `old` to `new`.

    It must leave alone each passage that this one changes, and remove no line that this one adds.
    """
    lines, new_lines = split_lines(old), split_lines(new)
    blocks = changed_blocks(lines, new_lines)
    added = {line.strip() for _, _, c, d in blocks for line in new_lines[c:d]} - {""}
    if len(blocks) > _FEW_PLACES or len(added) > _FEW_LINES:
        return lambda before, after: False
    spans = ((max(0, a - _CONTEXT_LINES), b + _CONTEXT_LINES) for a, b, _, _ in blocks)
    passages = ["".join(lines[start:end]) for start, end in spans]
    return lambda before, after: (
        all(before.count(each) == after.count(each) == 1 for each in passages)
        and all(before.count(line) <= after.count(line) for line in added)
    )


def _is_taken_back(
    sql: Sql, recovery: VersionRow, save: VersionRow, latest: list[VersionRow]
) -> bool:
    """Tell whether a recovery was undone, or a text from between the save and it was restored."""
    if not undone.pending(sql, [recovery]):
        return True
    unrecovered = {each.digest for each in latest if save.number <= each.number < recovery.number}
    later = (each for each in latest if each.number > recovery.number)
    return any(each.action == "restore" and each.digest in unrecovered for each in later)
