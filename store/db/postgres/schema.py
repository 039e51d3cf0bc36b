"""Makes a workspace's schema: the common tables, and the few that stand in for a disk."""

from ...base.errors import GateError
from .. import migrations
from ..tables import meta
from . import locks
from .address import Address
from .connection import Connection

_OLDEST_SERVER = 13
_TYPES = {
    "id": "BIGSERIAL PRIMARY KEY",
    "fresh_id": "BIGSERIAL PRIMARY KEY",
    "path": 'TEXT COLLATE "C"',
    "bytes": "BYTEA",
    "real": "DOUBLE PRECISION",
    "clustered": "",
}
_OWN = {
    1: (
        "ALTER TABLE versions ADD xid xid8 NOT NULL DEFAULT pg_current_xact_id()",
        "CREATE INDEX versions_by_xid ON versions (xid)",
        """CREATE TABLE tree (
            path {path} PRIMARY KEY, parent {path} NOT NULL, kind TEXT NOT NULL,
            made {real} NOT NULL)""",
        "CREATE INDEX tree_by_parent ON tree (parent)",
        "CREATE TABLE secret_files (path {path} PRIMARY KEY, data {bytes} NOT NULL)",
        # These are compressed already, and the planner's statistics must keep no sample of a text.
        "ALTER TABLE blobs ALTER data SET STORAGE EXTERNAL, ALTER data SET STATISTICS 0",
        "ALTER TABLE drafts ALTER body SET STORAGE EXTERNAL, ALTER body SET STATISTICS 0",
        "ALTER TABLE secret_files ALTER data SET STATISTICS 0",
        "ALTER TABLE replays ALTER result SET STATISTICS 0",
        "ALTER TABLE meta ALTER value SET STATISTICS 0",
        """CREATE FUNCTION refuse() RETURNS trigger AS $$
            BEGIN RAISE EXCEPTION '%', TG_ARGV[0]; END $$ LANGUAGE plpgsql""",
        """CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON audit
            EXECUTE FUNCTION refuse('the audit table is append-only')""",
        locks.FUNCTION,
    )
}


def prepare(sql: Connection, address: Address, *, create: bool) -> bytes:
    """Make the schema or bring it up to date, and return the workspace's secret."""
    _check_server(sql, address)
    found = _format(sql, address)
    if not found and not create:
        raise GateError(
            "not_found",
            f"There is no workspace {address.schema.removeprefix('casgate_')} in {address.shown}. "
            "Check --workspace. A server or `casgate import` makes one.",
        )
    if not migrations.is_current(found, address.shown):
        # Taken before BEGIN, so that the transaction starts with the winner's tables in view.
        turn = locks.lock_id(address.schema, (-1, "format"))
        sql.script(f"SET lock_timeout = '60s'; SELECT pg_advisory_lock({turn})")
        # Writers check the format under this lock, so none straddles the migration.
        alone = locks.lock_id(address.schema, locks.MAINTENANCE_LOCK)
        sql.script(f"BEGIN; SELECT pg_advisory_xact_lock({alone})")
        found = _format(sql, address)
        if not migrations.is_current(found, address.shown):
            # IF NOT EXISTS would need a right that the owner of a ready-made schema may lack.
            if not sql.rows("SELECT 1 FROM pg_namespace WHERE nspname = ?", [address.schema]):
                sql.script(f'CREATE SCHEMA "{address.schema}"')
            reached = migrations.migrate(sql, found, _TYPES, _OWN)
            meta.put(sql, "format", str(reached))
        sql.script("COMMIT")
    # A dump that is restored on another server brings transaction ids that are yet to come there.
    restored = "xid >= pg_snapshot_xmax(pg_current_snapshot())"
    if sql.rows(f"SELECT 1 FROM versions WHERE {restored} LIMIT 1"):
        sql.run(
            "UPDATE versions SET xid = '1' WHERE xid >= pg_snapshot_xmin(pg_current_snapshot())"
        )
    return migrations.read_secret(sql)


def _format(sql: Connection, address: Address) -> int:
    query = "SELECT 1 FROM pg_tables WHERE schemaname = ? AND tablename = 'meta'"
    if not sql.rows(query, [address.schema]):
        return 0
    found = sql.rows(f"""SELECT value FROM "{address.schema}".meta WHERE key = 'format'""")
    return int(found[0][0]) if found else 0


def _check_server(connection: Connection, address: Address) -> None:
    info = connection.info
    if info.server_version < _OLDEST_SERVER * 10_000:
        raise GateError(
            "io_error", f"{address.shown} must be PostgreSQL {_OLDEST_SERVER} or later."
        )
    if (encoding := info.parameter_status("server_encoding")) != "UTF8":
        raise GateError(
            "io_error",
            f"{address.shown} is in {encoding}. Make one with `createdb -E UTF8 -T template0`.",
        )
