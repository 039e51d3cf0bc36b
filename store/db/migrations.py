"""Defines the tables, and the steps from each released format to the next."""

import secrets
from collections.abc import Callable, Mapping, Sequence

from ..base.errors import GateError
from .tables import format_1
from .tables.sql import Sql

Migration = Sequence[str | Callable[[Sql], None]]
"""Each of its steps is a statement, or a function that converts rows."""

# Each backend fills in: {id} a rising key, {fresh_id} one that is never used again, {path} text
# that sorts by code point, {bytes}, {real}, and {clustered} for a table stored in key order.
_FORMAT_1 = (
    "CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL){clustered}",
    """CREATE TABLE blobs (
        id {id}, digest {bytes} NOT NULL, size BIGINT NOT NULL, base BIGINT,
        keep_start BIGINT NOT NULL, keep_end BIGINT NOT NULL, depth BIGINT NOT NULL,
        work BIGINT NOT NULL, appends BIGINT NOT NULL, data {bytes} NOT NULL)""",
    """CREATE TABLE versions (
        id {fresh_id}, path {path} NOT NULL, number BIGINT, commit_id BIGINT NOT NULL,
        time {real} NOT NULL, agent TEXT NOT NULL, action TEXT NOT NULL, note TEXT,
        size BIGINT NOT NULL, digest {bytes}, blob BIGINT, other {path})""",
    "CREATE UNIQUE INDEX versions_by_path ON versions (path, number)",
    "CREATE INDEX versions_by_commit ON versions (commit_id)",
    "CREATE INDEX versions_of_folders ON versions (path, id) WHERE number IS NULL",
    "CREATE TABLE heads (path {path} PRIMARY KEY, version BIGINT NOT NULL, stamp TEXT){clustered}",
    """CREATE TABLE undone (
        version BIGINT PRIMARY KEY, by_commit BIGINT NOT NULL, path {path} NOT NULL)""",
    "CREATE INDEX undone_by_commit ON undone (by_commit)",
    """CREATE TABLE audit (
        id {id}, time {real} NOT NULL, agent TEXT NOT NULL, tool TEXT NOT NULL,
        outcome TEXT NOT NULL, path {path} NOT NULL, sent BIGINT NOT NULL, saved BIGINT NOT NULL,
        draft TEXT)""",
    """CREATE INDEX audit_conflicts ON audit (path, id)
        WHERE outcome IN ('conflict', 'stale_content', 'claimed')""",
    """CREATE TABLE tallies (
        period BIGINT NOT NULL, start BIGINT NOT NULL, place {path} NOT NULL, agent TEXT NOT NULL,
        writes BIGINT NOT NULL, conflicts BIGINT NOT NULL, merges BIGINT NOT NULL,
        resolved BIGINT NOT NULL, refused BIGINT NOT NULL, outside BIGINT NOT NULL,
        wasted BIGINT NOT NULL, saved BIGINT NOT NULL,
        PRIMARY KEY (period, start, place, agent)){clustered}""",
    "CREATE TABLE tally_mark (upto BIGINT NOT NULL, gaps TEXT NOT NULL)",
    "INSERT INTO tally_mark VALUES (0, '[]')",
    """CREATE TABLE drafts (
        id TEXT PRIMARY KEY, time {real} NOT NULL, agent TEXT NOT NULL, error TEXT NOT NULL,
        note TEXT, size BIGINT NOT NULL, paths TEXT NOT NULL, landed BIGINT,
        superseded BIGINT, key TEXT, body {bytes} NOT NULL)""",
    "CREATE INDEX drafts_by_time ON drafts (time)",
    "CREATE INDEX drafts_by_key ON drafts (key) WHERE key IS NOT NULL",
    "CREATE INDEX drafts_waiting ON drafts (time) WHERE landed IS NULL AND superseded IS NULL",
    """CREATE TABLE draft_paths (
        path {path} NOT NULL, time {real} NOT NULL, draft TEXT NOT NULL,
        PRIMARY KEY (path, time, draft)){clustered}""",
    """CREATE TABLE replays (
        key TEXT PRIMARY KEY, fingerprint {bytes} NOT NULL, commit_id BIGINT NOT NULL,
        time {real} NOT NULL, result TEXT NOT NULL)""",
    "CREATE INDEX replays_by_time ON replays (time)",
    """CREATE TABLE claims (
        id {id}, path {path} NOT NULL, holder TEXT NOT NULL, note TEXT, granted BIGINT NOT NULL,
        expires {real} NOT NULL)""",
    """CREATE TABLE tokens (
        name TEXT PRIMARY KEY, hash {bytes} NOT NULL UNIQUE, read_only BIGINT NOT NULL,
        prefixes TEXT, created {real} NOT NULL, revoked {real})""",
)

# From here on, stored values have named fields, which 0.1 cannot read.
_FORMAT_2 = (
    "CREATE INDEX versions_moved ON versions (path) WHERE other IS NOT NULL",
    "ALTER TABLE claims ADD COLUMN ignores_case BIGINT NOT NULL DEFAULT 0",
    # A scan kept these texts, so they are no sign that anybody has named their files.
    "CREATE TABLE scanned_texts (blob BIGINT PRIMARY KEY)",
    """INSERT INTO scanned_texts
        SELECT DISTINCT v.blob FROM heads h JOIN versions v ON v.id = h.version
        WHERE v.blob IS NOT NULL AND v.agent = 'outside' AND v.action != 'seen'""",
    """CREATE TABLE shown_clashes (
        subject TEXT NOT NULL, agent TEXT NOT NULL, time {real} NOT NULL, tags TEXT NOT NULL)""",
    "CREATE INDEX shown_clashes_by_subject ON shown_clashes (subject)",
    "CREATE INDEX shown_clashes_by_time ON shown_clashes (time)",
    """CREATE TABLE leases (
        call TEXT NOT NULL, kind TEXT NOT NULL, path {path} NOT NULL, agent TEXT NOT NULL,
        tool TEXT NOT NULL, note TEXT, started {real} NOT NULL, expires {real} NOT NULL)""",
)

# This format is not released yet, so a new table or column goes at its end.
_FORMAT_3: Migration = (
    format_1.convert_requests,
    "ALTER TABLE versions ADD COLUMN candidates TEXT",
    "CREATE INDEX versions_unsure ON versions (path) WHERE candidates IS NOT NULL",
    "ALTER TABLE leases ADD COLUMN server TEXT",
    "ALTER TABLE leases ADD COLUMN ended {real}",
    "ALTER TABLE leases ADD COLUMN prompted BIGINT NOT NULL DEFAULT 0",
    """CREATE TABLE known_versions (
        conversation TEXT NOT NULL, path {path} NOT NULL, number BIGINT NOT NULL, digest {bytes},
        whole BIGINT NOT NULL, shown BIGINT NOT NULL, presumed TEXT NOT NULL,
        time {real} NOT NULL, PRIMARY KEY (conversation, path))""",
    "CREATE INDEX known_versions_by_time ON known_versions (time)",
    """CREATE TABLE conversations (
        session TEXT PRIMARY KEY, name TEXT NOT NULL, client TEXT NOT NULL, folder {path} NOT NULL,
        title TEXT, started {real} NOT NULL, acted {real} NOT NULL, server TEXT)""",
    "CREATE INDEX conversations_by_name ON conversations (name)",
    """CREATE TABLE turns (
        id {fresh_id}, session TEXT NOT NULL, title TEXT, position TEXT NOT NULL,
        started {real} NOT NULL, ended {real})""",
    "CREATE INDEX turns_by_session ON turns (session)",
    "ALTER TABLE versions ADD COLUMN harmless BIGINT",
    "ALTER TABLE turns ADD COLUMN ran BIGINT",
)

MIGRATIONS: list[Migration] = [_FORMAT_1, _FORMAT_2, _FORMAT_3]
"""Item n takes a store from format n to n + 1. A released item never changes."""


def is_current(found: int, store: str) -> bool:
    if found > len(MIGRATIONS):
        raise GateError(
            "io_error",
            f"The store {store} has format {found}, from a newer casgate; this one knows up to "
            f"{len(MIGRATIONS)}. It was left untouched. Upgrade casgate, or name another --store.",
        )
    return found == len(MIGRATIONS)


def must_restart(store: str) -> GateError:
    """Return the error for a store that another process has migrated since this one opened it."""
    return GateError(
        "io_error",
        f"A newer casgate has upgraded the store {store}, so this server writes nothing more to "
        "it. It must be restarted, with that newer casgate.",
    )


def migrate(sql: Sql, found: int, types: Mapping[str, str], own: Mapping[int, Migration]) -> int:
    """Bring the tables up to date, with the backend's `own` steps for each format."""
    for number, steps in enumerate(MIGRATIONS[found:], found + 1):
        for step in (*steps, *own.get(number, ())):
            if isinstance(step, str):
                sql.run(step.format_map(types))
            else:
                step(sql)
    if not found:
        sql.run("INSERT INTO meta VALUES ('secret', ?)", [secrets.token_hex(32)])
    return len(MIGRATIONS)


def read_secret(sql: Sql) -> bytes:
    return bytes.fromhex(sql.rows("SELECT value FROM meta WHERE key = 'secret'")[0][0])
