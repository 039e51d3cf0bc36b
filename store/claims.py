"""Grants claims across processes: all paths or none, in the order in which they were asked for.

A waiter's rows count only while it keeps prolonging them, so a dead one soon blocks nobody. Rows
that have stopped counting still mark its place, in case it comes back under the same name.
"""

import re
import secrets
import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from .access import Access
from .base.errors import GateError, Raced
from .base.limits import MAX_AGENT_CHARS, MAX_CHANGES
from .base.names import covers
from .base.paths import fold, parent, upwards, within
from .commit.validate import check_agent, check_note
from .db.tables import claims
from .db.tables.claims import Claim, touching
from .db.tables.sql import Sql
from .view import View

MAX_CLAIM_SECONDS = 3600

_HEARTBEAT_LASTS = 5.0
_HEARTBEAT_MARGIN = 2.0
_PLACE_KEPT_SECONDS = 600
_SUFFIX = re.compile(r"(?<=.)#[0-9a-f]{8}\Z")
_SUFFIX_CHARS = 9


@dataclass(frozen=True, slots=True)
class Grant:
    holder: str
    paths: list[str]
    expires: float
    """The first of the claims ends at this time."""
    renewed: bool | None
    """This is None for a new holder, and False where others wait, so that the old end stands."""
    lapsed: bool
    """The name that was given is a holder's whose claims had ended."""


class Release(NamedTuple):
    released: list[str]
    held: list[str]
    """The holder still has these."""
    holders: list[str]
    """These hold the paths, and were given to agents of the name that asked for the release."""


class _Table:
    """Holds the claims as they were at one moment."""

    def __init__(self, sql: Sql) -> None:
        self.rows = claims.everything(sql)
        self.now = sql.now()
        self.held = [row for row in self.rows if row.granted and row.expires > self.now]
        self.wanted = [row for row in self.rows if not row.granted and row.expires > self.now]

    def knows(self, holder: str) -> bool:
        return any(row.holder == holder and not self.is_spent(row) for row in self.rows)

    def is_spent(self, row: Claim) -> bool:
        return row.expires + (0 if row.granted else _PLACE_KEPT_SECONDS) <= self.now

    def in_the_way(self, holder: str, paths: Sequence[str], place: float) -> list[Claim]:
        """List what others hold of the paths, then what they asked for before `place`."""
        # A waiter has one place for all its paths, so that no two wait for each other.
        places = {row.holder: row.id for row in self.wanted}
        earlier = [row for row in self.wanted if places[row.holder] < place]
        return [row for row in touching(self.held + earlier, paths) if row.holder != holder]

    def waits_for(self, first: Sequence[Claim], holder: str) -> bool:
        """Say whether the owners of some claims wait for a holder, directly or through others."""
        wants: defaultdict[str, list[Claim]] = defaultdict(list)
        for row in self.wanted:
            wants[row.holder].append(row)
        pending = {row.holder for row in first}
        while pending and holder not in pending:
            if rows := wants.pop(name := pending.pop(), None):
                ahead = self.in_the_way(name, [row.path for row in rows], rows[-1].id)
                pending |= {row.holder for row in ahead}
        return holder in pending


class _Standing(NamedTuple):
    """Says where one request stands among the claims."""

    covered: dict[str, float]
    """It holds these paths already, until these times."""
    needed: list[str]
    queued: list[Claim]
    in_the_way: list[Claim]


class ClaimRequest:
    """Follows one request for a claim, from its first attempt until it is granted or given up."""

    def __init__(
        self,
        access: Access,
        names: Sequence[str],
        agent: str,
        seconds: float,
        note: str | None = None,
        wait: float = 0,
    ) -> None:
        check_agent(agent)
        check_note(note)
        self._access = access
        self._backend = access.backend
        self._paths = _resolve(access, names)
        self._agent = agent
        self._seconds = seconds
        self._note = note
        self._deadline = time.monotonic() + wait
        self._holder = ""
        self._written: list[str] = []
        """This request has added rows for these paths."""
        self._obstacles: list[Claim] = []
        # A task that asyncio cancels does not wait for its thread, so the two calls can overlap.
        self._mutex = threading.Lock()
        self._withdrawn = False
        self.patience = 0.0
        """The next attempt is due after this many seconds, even if nothing has changed."""

    def attempt(self) -> Grant | None:
        """Take the claim if its turn has come, or else keep a place while the wait lasts."""
        grant = self._attempt()
        if grant and self._backend.working_copy:
            # A commit that was let in just before must land before the holder reads the files.
            with suppress(GateError, Raced), self._backend.exclusive(self._paths):
                pass
        return grant

    def _attempt(self) -> Grant | None:
        with self._backend.tables() as sql:
            table = _Table(sql)
        self._holder = self._holder or self._name(table)
        standing = self._stand(table)
        if standing.in_the_way and not self._heartbeat_due(table, standing):
            return None
        with self._mutex, self._backend.transaction(claims.KEY) as sql:
            if self._withdrawn:
                return None
            table = _Table(sql)
            claims.remove(sql, [row for row in table.rows if table.is_spent(row)])
            standing = self._stand(table)
            if not standing.in_the_way:
                return self._grant(sql, table, standing)
            if self._heartbeat_due(table, standing):
                self._queue(sql, table, standing)
            return None

    def refusal(self) -> GateError:
        """Return the error that says why the last attempt failed."""
        from .commit import refusals  # It needs the merge engine, which is slow to import.

        first, plain = self._obstacles[0], "" if "#" in self._agent else self._agent
        error = refusals.claimed(View(self._access), first, None, plain)
        if not first.granted:
            error.message = f"{first.holder} asked first for some of this, and is still waiting."
        elif ahead := len({row.holder for row in self._obstacles if not row.granted}):
            error.message += f" Waiting before you: {ahead}."
        if self._written:
            error.fields["ticket"] = self._holder
            error.message += f" To keep your place, wait again with agent {self._holder}."
        return error

    def withdraw(self) -> None:
        """Leave the queue, and give back what was granted to a caller who will never hear of it."""
        with self._mutex:
            self._withdrawn = True
        if paths := set(self._written):
            with self._backend.transaction(claims.KEY) as sql:
                own = [row for row in claims.everything(sql) if row.holder == self._holder]
                claims.remove(sql, [row for row in own if row.path in paths])

    def _name(self, table: _Table) -> str:
        """Only casgate makes holders' names, so a name that agents share is never one."""
        if table.knows(self._agent):
            return self._agent
        plain = _SUFFIX.sub("", self._agent)
        if len(plain) > (most := MAX_AGENT_CHARS - _SUFFIX_CHARS):
            raise GateError(
                "invalid_arguments", f"For a claim, `agent` has at most {most} characters."
            )
        return f"{plain}#{secrets.token_hex(4)}"

    def _stand(self, table: _Table) -> _Standing:
        own = {row.path: row.expires for row in table.held if row.holder == self._holder}
        ends = {path: [own[p] for p in upwards(path) if p in own] for path in self._paths}
        covered = {path: max(each) for path, each in ends.items() if each}
        needed = [path for path in self._paths if path not in covered]
        queued = [
            row
            for row in table.rows
            if row.holder == self._holder
            and not (row.granted or table.is_spent(row))
            and row.path in ends
            and row.path not in covered
        ]
        place = queued[-1].id if queued and len(queued) == len(needed) else float("inf")
        self._obstacles = table.in_the_way(self._holder, needed, place)
        return _Standing(covered, needed, queued, self._obstacles)

    def _heartbeat_due(self, table: _Table, standing: _Standing) -> bool:
        """Say whether the waiter has to write now, and work out when to look again."""
        left = self._deadline - time.monotonic()
        whole = len(standing.queued) == len(standing.needed)
        lasts = min(row.expires for row in standing.queued) - table.now if whole else 0.0
        self.patience = min(row.expires for row in standing.in_the_way) - table.now
        if left <= 0 or (lasts > 0 and lasts > left - 0.1):
            return False
        quiet = lasts - _HEARTBEAT_MARGIN
        self.patience = min(
            self.patience, quiet if quiet > 0 else _HEARTBEAT_LASTS - _HEARTBEAT_MARGIN
        )
        return quiet <= 0

    def _queue(self, sql: Sql, table: _Table, standing: _Standing) -> None:
        holds = any(row.holder == self._holder for row in table.held)
        if holds and table.waits_for(standing.in_the_way, self._holder):
            error = self.refusal()
            error.message += (
                " That agent is waiting for what you hold, so waiting cannot help. Release yours, "
                "then claim all the paths in one call."
            )
            raise error
        # The rows stop counting when the wait ends, so a wait that runs out has nothing to write.
        expires = table.now + min(_HEARTBEAT_LASTS, self._deadline - time.monotonic())
        known = {row.path for row in standing.queued}
        self._written = standing.needed
        claims.prolong(sql, standing.queued, expires)
        for path in standing.needed:
            if path not in known:
                self._add(sql, path, self._note, expires, granted=False)

    def _add(self, sql: Sql, path: str, note: str | None, expires: float, *, granted: bool) -> None:
        ignores_case = int(self._access.ignores_case(parent(path)))
        claims.add(sql, Claim(0, path, self._holder, note, int(granted), expires, ignores_case))

    def _grant(self, sql: Sql, table: _Table, standing: _Standing) -> Grant:
        holder, asked = self._holder, table.now + self._seconds
        # What others wait for keeps its end, or a holder could starve them by renewing.
        sought = {row.path for row in table.wanted if row.holder != holder}
        above = {folder for path in sought for folder in upwards(path)}
        ends = dict.fromkeys(self._paths, asked) | {
            path: min(asked, end)
            for path, end in standing.covered.items()
            if path in above or sought.intersection(upwards(path))
        }
        old = [row for row in table.held if row.holder == holder and row.path in ends]
        notes = {row.path: row.note for row in old}
        self._written = standing.needed
        claims.remove(sql, old + standing.queued)
        for path, end in ends.items():
            self._add(sql, path, self._note or notes.get(path), end, granted=True)
        expires = min(ends.values())
        renewed = expires == asked if standing.covered else None
        lapsed = holder != self._agent and bool(_SUFFIX.search(self._agent))
        return Grant(holder, self._paths, expires, renewed, lapsed)


class Claims:
    """This is `Workspace.claims`."""

    def __init__(self, access: Access) -> None:
        self._access = access
        self.request = partial(ClaimRequest, access)

    def release(self, names: Sequence[str], holder: str) -> Release:
        """End a holder's claims on the paths and below them."""
        check_agent(holder)
        paths = set(_resolve(self._access, names))
        with self._access.backend.transaction(claims.KEY) as sql:
            held = _Table(sql).held
            own = [row for row in held if row.holder == holder and self._access.allows(row.path)]
            folded = set(map(fold, paths))
            named = [
                row
                for row in held
                if paths.intersection(upwards(row.path))
                or (row.ignores_case and folded.intersection(upwards(fold(row.path))))
            ]
            claims.remove(sql, ended := sorted(set(named).intersection(own)))
        released = dict.fromkeys(row.path for row in ended)
        kept = [row.path for row in own if row.path not in released]
        namesakes = (row.holder for row in named if row.holder.startswith(holder + "#"))
        return Release(list(released), kept, list(dict.fromkeys(namesakes)))

    def free(self, path: str, holder: str | None, *, dry_run: bool) -> list[Claim]:
        """End the claims on a path and below it for a person, whoever holds them."""
        access = self._access
        if access.read_only:
            raise GateError("not_allowed", "Your access is read-only.")
        with access.backend.transaction(claims.KEY) as sql:
            held = [row for row in _Table(sql).held if access.allows(row.path)]
            held = [row for row in held if covers(holder, row.holder)]
            ended = [row for row in held if within(row.path, path)]
            claims.remove(sql, [] if dry_run else ended)
        if not ended:
            name = "this folder, or in it" if path == access.roots[0] else access.show(path)
            above = next((row for row in held if within(path, row.path)), None)
            hint = (
                above and f" {above.holder} holds the folder {access.show(above.path)}: name that."
            )
            raise GateError("not_found", f"There is no claim on {name}.{hint or ''}")
        return ended


def _resolve(access: Access, names: Sequence[str]) -> list[str]:
    if len(names) > MAX_CHANGES:
        raise GateError(
            "too_large", f"One claim names at most {MAX_CHANGES} paths. Claim their folder."
        )
    return list(dict.fromkeys(access.resolve(name, write=True) for name in names))
