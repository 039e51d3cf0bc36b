"""Finds the steps in a file's history that git has not committed."""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice, pairwise
from typing import NamedTuple

from ..base.digest import digest_of
from ..base.names import author
from ..base.records import DISPLACED, OUTSIDE, RECOVER, REINSTATED, RETURNED, SEEN, VersionRow
from ..db.tables import versions
from ..history.in_git import holds
from ..knowledge.layout import bare
from ..view import View
from .carrying import carry, changed_part, stands_once

_LONGEST_LINEAGE = 5000
_STEPS_MERGED = 300
_STEPS_BEHIND = 50
_RESTORING = (RECOVER, RETURNED, "revert", "restore")


class Owner(NamedTuple):
    """Names who made a change. Where that is unsure, the name is `outside`."""

    name: str
    candidates: tuple[str, ...] = ()

    @classmethod
    def of(cls, version: VersionRow) -> "Owner":
        return cls(author(version.agent), version.candidates)


class AgentStep(NamedTuple):
    """Holds what one agent did to a file, in one version or in several in a row."""

    before: VersionRow | None
    """None stands for no file or, if `after` is the oldest version known, for git's text."""
    after: VersionRow

    @property
    def owner(self) -> Owner:
        return Owner(OUTSIDE) if self.is_unknown else Owner.of(self.after)

    @property
    def is_unknown(self) -> bool:
        """Tell whether the history starts here, with a file that was there already."""
        return self.before is None and self.after.action == SEEN

    @property
    def restores(self) -> bool:
        """Tell whether it may only have brought back somebody else's work."""
        return self.owner.name == OUTSIDE or self.after.action in _RESTORING


class Uncommitted(NamedTuple):
    """Holds steps, of which the oldest comes first."""

    steps: list[AgentStep]
    unbroken: list[AgentStep]
    """These are the same with the committed ones among them, if there are any."""


def lineage(view: View, head: VersionRow) -> list[VersionRow]:
    """Return a file's versions under all its names, newest first."""
    with view.backend.tables() as sql:
        found = islice(versions.lineage(sql, head.path, head.number + 1), _LONGEST_LINEAGE)
        return [each for each in found if each.action not in (DISPLACED, REINSTATED)]


def uncommitted(view: View, entries: list[VersionRow], committed: bytes | None) -> Uncommitted:
    """Return the steps that lead from git's text to the newest of the entries."""
    path, digest = entries[0].path, _digest(committed)
    chain = list(_without_detours(entries, digest))
    every = [AgentStep(before, after) for after, before in pairwise(chain)]
    oldest = chain[-1]
    every.append(AgentStep(None, oldest if oldest.number == 1 else oldest._replace(action=SEEN)))
    # After a commit of a part, no version is git's text. Then each step is looked for in that.
    whole = any(each.digest == digest for each in chain)
    steps: list[AgentStep] = []
    passed: list[AgentStep] = []
    rest, walked = committed, len(every)
    for index, step in enumerate(every):
        if step.after.digest == digest:
            passed += every[index : index + _STEPS_BEHIND]
            walked = index
            break
        compared = not (whole or step.is_unknown or committed is None)
        if compared and _is_in(view, path, step, rest, may_merge=index < _STEPS_MERGED):
            passed.append(step)
            before, after = map(view.text_of, step)
            if before is None or after is None or rest is None:
                rest = before
            elif isinstance(earlier := carry(path, after, before, rest), bytes):
                rest = earlier or rest
            digest = _digest(rest)
        else:
            steps.append(step)
    restored: list[AgentStep] = []
    if any(step.restores for step in steps):
        now = view.text_of(entries[0])
        differing = _line_changes(committed, now)
        restored = [
            step
            for step in _runs(passed[::-1], lambda _: True)
            if not step.restores
            and _shares_a_line(differing, *map(view.text_of, step))
            and _is_in(view, path, step, now)
            and not _is_in(view, path, step, committed)
        ]
    if restored:
        # The work was away for a while, as in a stash. Who brought it back does not count.
        steps = [step for step in steps if not step.restores] + restored
    found = sorted(steps, key=lambda step: step.after.number)
    found = [step for step in found if step.after.action != RECOVER] or found
    unbroken = [] if restored or walked == len(steps) else every[:walked][::-1]
    return Uncommitted(_runs(found, _is_passing), _runs(unbroken, _is_passing))


def _line_changes(old: bytes | None, new: bytes | None) -> set[tuple[str, bool]]:
    """Return the lines whose count differs, without their layout, and whether it has risen."""
    was, now = (Counter(map(bare, (t or b"").decode("latin-1").splitlines())) for t in (old, new))
    return {(line, now[line] > was[line]) for line in was | now if now[line] != was[line]}


def _shares_a_line(changes: set[tuple[str, bool]], old: bytes | None, new: bytes | None) -> bool:
    """This spares two merges for each old step. One that only reorders lines has none to share."""
    own = _line_changes(old, new)
    return not own or not own.isdisjoint(changes)


def _is_passing(step: AgentStep) -> bool:
    """A save may pass through an empty file or none.

    Other steps stay apart, so that a formatter's can be told from the edit before it.
    """
    return step.restores or not (step.after.size and step.after.blob)


def _without_detours(entries: list[VersionRow], committed: bytes | None) -> Iterator[VersionRow]:
    """Skip from a version that only brings back an earlier text, as a stash does, to that one."""
    digests = [each.digest for each in entries]
    index = 0
    while index < len(entries):
        entry = entries[index]
        if entry.action not in ("edit", "append") and entry.digest in digests[index + 1 :]:
            twin = digests.index(entry.digest, index + 1)
            # A return to a text from before git's commit is new work.
            stashed = committed in digests[index:twin]
            restores = entry.agent == OUTSIDE or entry.action in _RESTORING
            # No version stands for the time before a new file, which is what git has of it.
            is_repaired = committed is None and entry.action in _RESTORING
            is_detour = is_repaired or (committed in digests[twin:] if stashed else restores)
            if is_detour or entry.action == RETURNED:
                index = twin
                continue
        yield entry
        index += 1


def _runs(steps: list[AgentStep], goes_on: Callable[[AgentStep], bool]) -> list[AgentStep]:
    """Join the steps that one agent made one after the other. The oldest comes first."""
    runs: list[AgentStep] = []
    for step in steps:
        last = runs[-1] if runs else None
        joins = last and (last.owner, last.after) == (step.owner, step.before)
        if last and joins and goes_on(last) and not last.is_unknown:
            runs[-1] = AgentStep(last.before, step.after)
        else:
            runs.append(step)
    return runs


def _is_in(
    view: View, path: str, step: AgentStep, data: bytes | None, *, may_merge: bool = True
) -> bool:
    texts = [view.text_of(each) for each in step]
    if any(each and each.digest and text is None for each, text in zip(step, texts, strict=True)):
        return False
    before, after = texts
    if before is not None and after is not None and data is not None:
        # A step's own lines mostly settle it, and a merge for each step of a long log is slow.
        added, _ = changed_part(after, before)
        if stands_once(added, after, data) and not stands_once(added, before):
            return True
        letters, old = bare(data.decode("latin-1")), set(before.splitlines())
        new = (line.decode("latin-1") for line in added.splitlines() if line not in old)
        if any(bare(line) not in letters for line in new):
            return False
    return may_merge and holds(path, before, after, data)


def _digest(data: bytes | None) -> bytes | None:
    return None if data is None else digest_of(data)
