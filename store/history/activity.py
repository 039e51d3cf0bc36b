"""Says who is doing what in some folders, for `casgate status`, `undo` and the page's cards."""

import time
from collections.abc import Collection, Sequence
from typing import Any

from .. import conversations as known
from ..access import Access
from ..base.errors import GateError
from ..base.names import conversation_of
from ..base.paths import overlap
from ..base.records import GIT, OUTSIDE
from ..base.requests import Revert
from ..base.times import iso_time
from ..db.tables import conversations, history, leases, undone
from ..view import look
from . import turns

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
        acted.pop(GIT, None)
        rows = [self.about(name, when) for name, when in acted.items()]
        rows.sort(key=lambda row: row["acted"] or "", reverse=True)
        return sorted(rows, key=lambda row: row["state"] in (None, "closed"))

    def names(self, place: str) -> list[str]:
        """Return every conversation that has had a prompt here, even if it changed nothing."""
        every = known.recent(self._backend, 0)
        return list(dict.fromkeys(each.name for each in every if overlap(each.folder, place)))

    def turns_to_undo(self, place: str) -> dict[str, str | None]:
        """Map the recent conversations, or else the earlier ones, to the title of such a turn."""
        found: dict[str, str | None] = {}
        for names in ([each["name"] for each in self.conversations([place])], self.names(place)):
            with self._backend.tables() as sql:
                for name in () if found else names:
                    # Work that git has stashed counts, or another's turn would go in its place.
                    for work, stands in turns.counted(sql, name, [place]):
                        if stands or undone.pending(sql, work.changes):
                            found[name] = work.turn.title
                            break
        return found

    def latest_turns(self, request: Revert) -> dict[int, str]:
        """Map the id of each turn that a person's request would undo to its title, in quotes."""
        places = [request.path] if request.path else self._access.roots
        with self._backend.tables() as sql:
            chosen = turns.latest(sql, request, places, for_person=True)
        return {each.turn.id: turns.quoted(each.turn) for each in chosen}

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
        for each in entries:
            is_wanted = each.time >= since if among is None else each.path in among
            if is_wanted and self._access.allows(each.path.rstrip("/")):
                names = dict.fromkeys(map(conversation_of, each.candidates))
                found.setdefault(each.path, {}).update(names)
        show = self._access.show
        return [{"path": show(path), "candidates": list(names)} for path, names in found.items()]

    def about(self, name: str, acted: float = 0) -> Json:
        own = next(iter(known.named(self._backend, name)), None)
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
