"""Splits a conversation's changes into its turns, and says which of them an undo takes."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from .. import conversations as known
from ..base.errors import GateError
from ..base.names import conversation_of, covers
from ..base.records import UNDO_PART, UNDO_TOOL, VersionRow
from ..base.requests import Revert
from ..db.tables import audit, conversations, history, undone, versions
from ..db.tables.conversations import Turn
from ..db.tables.history import Filter, Period
from ..db.tables.sql import Sql
from ..view import View

_NO_LIMIT = 1 << 62
_FILES_NAMED = 20


class TurnWork(NamedTuple):
    turn: Turn
    changes: list[VersionRow]
    """The conversation and its subagents made these, newest first."""
    unsure: list[VersionRow]


def newest_first(sql: Sql, name: str, places: Sequence[str]) -> Iterator[TurnWork]:
    end = sql.position()
    for turn in reversed(conversations.turns(sql, name)):
        period, end = Period(turn.position, end), turn.position
        changes = changes_by(sql, name, places, period)
        yield TurnWork(turn, changes, history.unsure(sql, name, places, period))


def changes_by(
    sql: Sql, name: str, places: Sequence[str], period: Period | None = None
) -> list[VersionRow]:
    """An undo of turns is no work, or a second one would redo what the first took back."""
    found = history.changes(sql, places, Filter(None, name, period), _NO_LIMIT)
    events = audit.get(sql, list({each.commit for each in found}))
    undos = {commit for commit, event in events.items() if event.tool in (UNDO_TOOL, UNDO_PART)}
    return [each for each in found if each.commit not in undos]


def counted(
    sql: Sql, name: str, places: Sequence[str], *, in_turn: bool = False
) -> Iterator[tuple[TurnWork, bool]]:
    """Yield the turns that an undo counts, newest first, and whether each has work to undo.

    One that has none counts if it did more than look, until an undo has gone past it. Whoever
    says "undo" may mean that one, and must not lose the one before it instead.
    """
    for work in islice(newest_first(sql, name, places), in_turn, None):
        turn = work.turn
        undos = audit.get(sql, list(set(undone.commits(sql, work.changes).values())))
        if any(event.tool == UNDO_TOOL for event in undos.values()):
            continue
        if _stands(sql, work):
            yield work, True
        elif work.changes or turn.ran:
            passed = undone.authors_before(sql, turn.position, turn.started)
            if not any(covers(name, author) for author in passed):
                yield work, False


def latest(
    sql: Sql, request: Revert, places: Sequence[str], *, for_person: bool = False
) -> list[TurnWork]:
    """Return those of the latest `turns` that have work to undo. Only a person is told titles."""
    name, most = conversation_of(request.by or ""), request.turns or 1
    every = counted(sql, name, places, in_turn=request.in_turn)
    asked = list(islice(every, most))
    if chosen := [work for work, stands in asked if stands]:
        return chosen
    for count, (earlier, stands) in enumerate(every, most + 1):
        if stands:
            last = asked[0][0]
            which = f"The turn {quoted(last.turn)}" if for_person else "The last turn"
            why = (
                "its changes are gone already"
                if last.changes
                else "its commands made no change here that casgate records, which leaves out "
                "permissions, git's own state and ignored files"
            )
            way = f"{quoted(earlier.turn)}:" if for_person else f"one, pass `turns`: {count}."
            raise GateError(
                "not_found",
                f"{which} of {name} has nothing to undo: {why}. Nothing was changed. "
                f"To undo the earlier {way}",
                turns=count,
            )
    return []


def quoted(turn: Turn) -> str:
    return f'"{turn.title}"' if turn.title else "(no title)"


def to_undo(view: View, request: Revert, places: Sequence[str]) -> list[TurnWork]:
    """Return the turns that a request names, or else the `latest`."""
    name = conversation_of(request.by or "")
    with view.backend.tables() as sql:
        if not conversations.turns(sql, name):
            raise GateError(
                "not_found",
                f"No turns of {name} are known, since only hooks tell of them. Undo a commit, or "
                "all its changes, instead.",
            )
        if ids := request.turn_ids:
            turns = newest_first(sql, name, places)
            chosen = list(islice((each for each in turns if each.turn.id in ids), len(ids)))
        else:
            chosen = latest(sql, request, places)
    if not chosen:
        which = "earlier turn" if request.in_turn else "turn"
        raise GateError("not_found", f"No {which} of {name} has changes left to undo here.")
    namesakes = known.named(view.backend, name)
    own = [each for each in namesakes if any(w.turn.session == each.session for w in chosen)]
    if any(each is not other and each.overlaps(other) for each in own for other in namesakes):
        raise GateError(
            "invalid_arguments",
            f"Several conversations ran at once as {name}, so their turns cannot be told apart. "
            "Undo a commit instead.",
        )
    return chosen


def _stands(sql: Sql, work: TurnWork) -> bool:
    """Tell whether a turn has left a trace in the files."""
    pending = undone.pending(sql, sorted(work.changes + work.unsure))
    last = {each.path: each for each in pending}
    heads = versions.heads(sql, list(last))
    for path, first in {each.path: each for each in reversed(pending)}.items():
        if first.other or path not in heads:
            return True
        before = versions.previous(sql, first)
        if (before and before.digest) not in (last[path].digest, heads[path][0].digest):
            return True
    return False


def start_of(sql: Sql, entry: VersionRow) -> float | None:
    """Return when the turn began in which a version was made, if its author has turns."""
    starts = [each.started for each in conversations.turns(sql, conversation_of(entry.agent))]
    # A version has its file's time, which may lag behind even the first prompt's.
    return max(starts[:1] + [each for each in starts if each <= entry.time], default=None)


def undone_notices(view: View, name: str) -> list[str]:
    """Tell a conversation what others have undone of its turns, since its last prompt."""
    with view.backend.tables() as sql:
        if not (turns := conversations.turns(sql, name)):
            return []
        rows = undone.in_turns(sql, turns[-1].started)
    own = [row for row in rows if covers(name, row.author) and not covers(name, row.undoer)]
    if not (paths := sorted({view.access.show(row.path) for row in own})):
        return []
    more = len(paths) - _FILES_NAMED
    files = ", ".join(map(repr, paths[:_FILES_NAMED])) + f" and {more} more" * (more > 0)
    undoers = ", ".join(sorted({row.undoer for row in own}))
    return [
        f"Your earlier work was undone on purpose by {undoers}, in {files}. Read these again "
        "before you change them, and redo nothing unless you are asked to."
    ]
