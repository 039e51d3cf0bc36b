"""Checks that a plan may still land, and writes the rows that it leaves.

`prepare` and `record` are apart so that a backend can make the first durable, change its files,
and then do the second, in another process if this one dies.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ...base.records import Packed, Plan, Replay, State, VersionRow
from . import audit, blobs, claims, drafts, leases, replays, undone, versions
from .audit import Event
from .sql import Sql, rows_in


class Prepared(NamedTuple):
    """Holds all that `record` needs. The texts are in their tables already."""

    event: Event
    entries: list[VersionRow]
    undoes: list[VersionRow]
    replays: dict[str, Replay]
    lands: list[str]
    supersedes: list[str]


def drafted_and_bases(sql: Sql, paths: Sequence[str]) -> tuple[set[str], dict[int, blobs.Base]]:
    """Return the known files that any draft names, and what their next texts can build on."""
    query = (
        "SELECT h.path, EXISTS (SELECT 1 FROM draft_paths p WHERE p.path = h.path),"
        " b.id, b.depth, b.work FROM heads h JOIN versions v ON v.id = h.version"
        " LEFT JOIN blobs b ON b.id = v.blob WHERE h.path IN"
    )
    rows = rows_in(sql, query, paths)
    drafted = {row[0] for row in rows if row[1]}
    return drafted, {row[2]: blobs.Base(*row[2:]) for row in rows if row[2]}


def admit(sql: Sql, plans: Sequence[Plan], *, has_leases: bool = True) -> list[bool]:
    """Tell for each plan whether the tables are still as it found them.

    A lease counts against a plan too, since it ends within moments.
    """
    heads = versions.heads(sql, [state.path for plan in plans for state in plan.states()])
    claimed, leased = claims.live(sql), leases.live(sql) if has_leases else []

    def holds(plan: Plan) -> bool:
        for source, _ in plan.moved_folders:
            known, inside = {state.path for state in plan.states()}, versions.heads_in(sql, source)
            if any(head.digest and path not in known for path, (head, _) in inside.items()):
                return False
        # Another undo of a file's change shows in that file's head, which a folder does not have.
        folders = [entry for entry in plan.undoes if not entry.number]
        return heads_hold(plan.states(), heads) and not (
            (claimed and claims.blocking(claimed, plan.written_paths(), plan.actor.agent))
            or (leased and leases.in_the_way(leased, plan.written_paths(), plan.actor.agent))
            or any(replays.get(sql, key) for key in plan.replays)
            or (folders and undone.pending(sql, folders) != folders)
            or (plan.lands and not drafts.is_open(sql, plan.lands.id))
        )

    return list(map(holds, plans))


def heads_hold(states: Sequence[State], heads: versions.Heads) -> bool:
    """Tell whether each state's head is still its path's head."""
    return all((heads[s.path][0] if s.path in heads else None) == s.head for s in states)


def prepare(sql: Sql, plan: Plan) -> Prepared:
    """Store the plan's texts, which nothing refers to until `record`."""
    actor, now = plan.actor, sql.now()
    entries: list[VersionRow] = []
    folder_rows = [(path, "mkdir", None) for path in plan.made_folders]
    folder_rows += [(source, "move", f"{target}/") for source, target in plan.moved_folders]
    folder_rows += [(path, "rmdir", None) for path in plan.removed_folders]
    # A draft stays its writer's work. The audit row says who landed it.
    writer = plan.lands.agent if plan.lands else actor.agent
    blank = VersionRow(0, "", 0, 0, now, writer, "", actor.note, 0, None, None, None)
    for effect in plan.effects:
        blob = effect.text
        if isinstance(blob, Packed):
            blob = blobs.save(sql, effect.digest or b"", effect.size, blob)
        path, what = effect.before.path, (effect.size, effect.digest, blob, effect.other)
        if effect.departure:
            (action, other), number = effect.departure, effect.before.number + 1
            entries.append(blank._replace(path=path, number=number, action=action, other=other))
        entries.append(
            VersionRow(0, path, effect.number, 0, now, writer, effect.action, actor.note, *what)
        )
    entries += [blank._replace(path=f"{p}/", action=a, other=o) for p, a, o in folder_rows]

    lands: list[str] = []
    outcome, saved = (audit.MERGED, actor.sent) if plan.merged else (audit.WRITTEN, 0)
    if plan.lands:
        outcome, saved = audit.RESOLVED, max(0, plan.lands.size - actor.sent)
        outcome, saved = (outcome, saved) if entries else (audit.DROPPED, 0)
        lands.append(plan.lands.id)
    if plan.merged_request:
        # Landed from the start: nobody was refused, so it must never be listed as waiting.
        drafts.add(sql, plan.merged_request, now, landed=0)
        lands.append(plan.merged_request.id)
    first = entries[0].path if entries else plan.lands.paths[0] if plan.lands else ""
    draft = plan.lands.id if plan.lands else None
    event = Event(now, actor.agent, actor.tool, outcome, first, actor.sent, saved, draft)
    return Prepared(event, entries, plan.undoes, plan.replays, lands, plan.supersedes)


def record(sql: Sql, prepared: Prepared, stamps: Mapping[str, str | None], commit: int = 0) -> int:
    """Write a commit's rows. `commit` is its number, if its audit row is there already."""
    commit, now = commit or audit.add(sql, prepared.event), prepared.event.time
    last = {entry.path: entry for entry in prepared.entries}
    for entry in prepared.entries:
        stamp, head = stamps.get(entry.path), entry is last[entry.path]
        versions.add(sql, entry._replace(commit=commit), stamp, head=head)
    for draft in prepared.lands:
        sql.run("UPDATE drafts SET landed = ? WHERE id = ?", [commit, draft])
    drafts.supersede(sql, prepared.supersedes, commit)
    if prepared.undoes:
        undone.add(sql, prepared.undoes, commit)
    for key, replay in prepared.replays.items():
        sql.run("UPDATE drafts SET superseded = ? WHERE key = ?", [commit, key])
        replays.add(sql, key, replay, commit, now)
    return commit
