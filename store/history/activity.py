"""Says who is doing what in some folders, for `casgate status`, `undo` and the page's cards."""

import time
from collections.abc import Collection, Sequence
from itertools import islice
from typing import Any

from .. import conversations as known
from ..access import Access
from ..base.errors import GateError
from ..base.names import conversation_of
from ..base.paths import overlap
from ..base.records import OUTSIDE, VersionRow
from ..base.times import iso_time
from ..conversations import Conversation
from ..db.tables import conversations, history, leases, undone
from ..db.tables.sql import Sql
from ..view import look
from . import turns
from .turns import TurnWork

Json = dict[str, Any]

_RECENT_SECONDS = 24 * 3600


class Activity:
    """This is `Workspace.activity`. A `name` is a conversation's, and `places` are resolved."""

    def __init__(self, access: Access) -> None:
        self._access = access
        self._backend = access.backend

    def conversations(self, places: Sequence[str], also: Collection[str] = ()) -> list[Json]:
        """List who is open or has acted here in the last day, and `also` these, the latest first.

        An agent without hooks is known only by its changes, and has no state.
        """
        since = time.time() - _RECENT_SECONDS
        acted = dict.fromkeys(also, 0.0)
        with self._backend.tables() as sql:
            for agent, _, when in history.latest_work(sql, places):
                if (name := conversation_of(agent)) in acted or when >= since:
                    acted[name] = max(when, acted.get(name, 0))
        for each in known.recent(self._backend, since):
            if any(overlap(each.folder, place) for place in places):
                acted.setdefault(each.name, 0)
        acted.pop(OUTSIDE, None)
        rows = [self._about(name, when) for name, when in acted.items()]
        rows.sort(key=lambda row: row["acted"] or "", reverse=True)
        return sorted(rows, key=lambda row: row["state"] in (None, "closed"))

    def names(self, place: str) -> list[str]:
        """Return every conversation that has had a prompt here, even if it changed nothing."""
        every = known.recent(self._backend, 0)
        return list(dict.fromkeys(each.name for each in every if overlap(each.folder, place)))

    def about(self, name: str) -> Json:
        return self._about(name, 0)

    def turns(self, name: str, places: Sequence[str], limit: int) -> list[Json]:
        """List a conversation's latest turns, newest first."""
        with self._backend.tables() as sql:
            latest = islice(turns.newest_first(sql, name, places), limit)
            return [self._turn_fields(sql, work) for work in latest]

    def diffs(self, name: str, turn: int | None, max_chars: int) -> Json:
        """Describe what one turn did, or else all of an agent's work that has not been undone."""
        from .net_changes import diffs  # `status` starts sooner without it.

        roots, about = self._access.roots, dict[str, Any]()
        with self._backend.tables() as sql:
            if turn is None:
                entries = undone.pending(sql, turns.changes_by(sql, name, roots))
            else:
                every = turns.newest_first(sql, name, roots)
                if not (work := next((each for each in every if each.turn.id == turn), None)):
                    raise GateError("not_found", f"{name} has no such turn.")
                entries, about = work.changes, {"turn": self._turn_fields(sql, work)}
        return about | look(self._access, lambda v: diffs(v, self._reached(entries), max_chars))

    def turns_to_undo(self, place: str) -> dict[str, str | None]:
        """Map the recent conversations, or else the earlier ones, to the title of such a turn."""
        found: dict[str, str | None] = {}
        for names in ([each["name"] for each in self.conversations([place])], self.names(place)):
            with self._backend.tables() as sql:
                for name in () if found else names:
                    every = turns.newest_first(sql, name, [place])
                    if work := next((each for each in every if turns.stands(sql, each)), None):
                        found[name] = work.turn.title
        return found

    def running_commands(self) -> list[tuple[str, str]]:
        """Return each running command's conversation, and the note that names its programs.

        No client says when the user has allowed a command, so one that has asked counts too if
        it starts casgate: the caller is the likely proof that it runs.
        """
        files = self._backend.working_copy
        with self._backend.tables() as sql:
            running = [
                each
                for each in leases.live(sql)
                if (each.kind in leases.RUNS and not each.ended)
                or (each.kind == "ask" and "casgate" in (each.note or ""))
            ]
        alive = (each for each in running if files and each.server and files.is_alive(each.server))
        return [(conversation_of(each.agent), each.note or "") for each in alive]

    def look_at_recent_work(self, place: str) -> None:
        """Notice saves over what agents have lately changed. This is far quicker than a scan."""
        with self._backend.tables() as sql:
            paths = list({path for _, path, _ in history.latest_work(sql, [place])})
        paths = [path for path in paths if not path.endswith("/") and self._access.allows(path)]
        try:
            look(self._access, lambda view: view.load(paths, set(paths)))
        except GateError:  # One file cannot be read, and a scan passes over such files.
            self._access.refresh(place)

    def unsure(self, place: str, among: Collection[str] | None) -> list[Json]:
        """List the files with unsure changes, `among` some paths or else of the last day."""
        since, found = time.time() - _RECENT_SECONDS, dict[str, dict[str, None]]()
        with self._backend.tables() as sql:
            entries = undone.pending(sql, history.unsure(sql, None, [place]))
        for each in self._reached(entries):
            if each.time >= since if among is None else each.path in among:
                names = dict.fromkeys(map(conversation_of, each.candidates))
                found.setdefault(each.path, {}).update(names)
        show = self._access.show
        return [{"path": show(path), "candidates": list(names)} for path, names in found.items()]

    def _about(self, name: str, acted: float) -> Json:
        own: Conversation | None = next(iter(known.named(self._backend, name)), None)
        with self._backend.tables() as sql:
            every = conversations.turns(sql, name)
        state = own and ("open" if own.is_open else "closed")
        if state == "open" and every:
            state = "idle" if every[-1].ended else "working"
        acted = max(acted, own.acted if own else 0)
        return {
            "name": name,
            "client": own and own.client,
            "session": own and own.session,
            "title": own and own.title,
            "state": state,
            "started": own and iso_time(own.started),
            "acted": iso_time(acted) if acted else None,
            "turns": len(every),
        }

    def _turn_fields(self, sql: Sql, work: TurnWork) -> Json:
        changes = self._reached(work.changes)
        own = {each.commit for each in changes}
        undos = [commit for commit in undone.commits(sql, changes).values() if commit not in own]
        return {
            "turn": work.turn.id,
            "title": work.turn.title,
            "started": iso_time(work.turn.started),
            "changed": iso_time(max([work.turn.started, *(each.time for each in changes)])),
            "files": len({e.path for e in changes if e.number and (e.digest or not e.other)}),
            "unsure": len({each.path for each in self._reached(work.unsure)}),
            "undone_in": max(undos, default=None),
            "all_undone": bool(undos) and not undone.pending(sql, changes),
        }

    def _reached(self, entries: Sequence[VersionRow]) -> list[VersionRow]:
        return [each for each in entries if self._access.allows(each.path.rstrip("/"))]
