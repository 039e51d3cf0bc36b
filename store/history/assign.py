"""Corrects who made changes."""

from collections.abc import Sequence

from ..access import Access
from ..base.errors import GateError
from ..base.names import check_one
from ..base.records import VersionRow
from ..db.tables import history, versions
from ..db.tables.history import Filter
from ..db.tables.sql import Sql

_NO_LIMIT = 1 << 62


def assign(
    access: Access, path: str, name: str, commit: int | None, *, dry_run: bool
) -> tuple[str, list[VersionRow]]:
    """Give changes at or below a path to an agent. Return its whole name, and them as they were.

    Those are the changes of `commit`, or else the unsure ones, or else each file's latest.
    """
    with access.backend.tables() as sql:
        name, chosen = check_one(name, history.agents_in(sql, None)), _choose(sql, path, commit)
        moves = [versions.other_half(sql, each) for each in chosen if each.number and each.other]
    chosen = sorted({each for each in (*chosen, *moves) if each and access.allows(each.path)})
    if not chosen:
        where = access.show(path) + (f" in commit {commit}" if commit else "")
        raise GateError("not_found", f"No change to {where} is recorded. See `casgate log`.")
    if not dry_run:
        with access.backend.transaction() as sql:
            for each in chosen:
                # A note belongs to whoever wrote it.
                note = each.note if each.agent == name else None
                versions.set_author(sql, each._replace(agent=name, candidates=(), note=note))
    return name, chosen


def _choose(sql: Sql, path: str, commit: int | None) -> Sequence[VersionRow]:
    if commit is None and (unsure := history.unsure(sql, None, [path])):
        return unsure
    found = history.changes(sql, [path], Filter(commit), _NO_LIMIT)
    return found if commit else list({each.path: each for each in reversed(found)}.values())
