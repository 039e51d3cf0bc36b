"""Keeps the result of each commit that had an idempotency key."""

from collections.abc import Sequence

from ...base.limits import DRAFT_SECONDS
from ...base.records import Replay
from .sql import Sql, run_in


def add(sql: Sql, key: str, replay: Replay, commit: int, now: float) -> None:
    """Each new one clears a few that have expired, so no call pays for a long backlog."""
    row = (key, replay.fingerprint, commit, now, replay.result)
    sql.run("INSERT INTO replays VALUES (?,?,?,?,?)", row)
    sql.run(
        "DELETE FROM replays WHERE key IN (SELECT key FROM replays WHERE time < ? LIMIT 8)",
        [now - DRAFT_SECONDS],
    )


def get(sql: Sql, key: str) -> tuple[int, Replay] | None:
    """Return the commit that has used a key, and what it answered."""
    rows = sql.rows("SELECT commit_id, fingerprint, result FROM replays WHERE key = ?", [key])
    return (rows[0][0], Replay(rows[0][1], rows[0][2])) if rows else None


def results_after(sql: Sql, key: str, limit: int) -> list[tuple[str, str]]:
    return sql.rows(
        "SELECT key, result FROM replays WHERE key > ? ORDER BY key LIMIT ?", [key, limit]
    )


def set_result(sql: Sql, key: str, result: str) -> None:
    sql.run("UPDATE replays SET result = ? WHERE key = ?", [result, key])


def expired(sql: Sql) -> list[str]:
    rows = sql.rows("SELECT key FROM replays WHERE time < ?", [sql.now() - DRAFT_SECONDS])
    return [key for (key,) in rows]


def remove(sql: Sql, keys: Sequence[str]) -> None:
    run_in(sql, "DELETE FROM replays WHERE key IN", keys)
