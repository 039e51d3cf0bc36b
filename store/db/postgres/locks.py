"""Decides which advisory locks a transaction takes, and finds out who is in the way.

A path is locked exclusively to be written and shared to be read, and the folders above it are
shared. So writes to different files pass each other, while a folder's move or removal waits for all
that is under way in it. Everyone locks in one order: keys, then paths, then what a commit uses up.
"""

from collections.abc import Collection, Iterable
from functools import lru_cache
from hashlib import blake2b

from ...base.errors import GateError
from ...base.limits import LOCK_SECONDS
from ...base.paths import parent
from .queries import Queries, array

MAINTENANCE = "maintenance"
"""Every transaction shares this key, so whoever takes it has the workspace alone."""

STALLED_SECONDS = 15
"""The database drops the connection of a replica that holds locks in silence for this long."""

_MOST_PATHS = 100
"""The server's lock table is small, and shared with all its other users."""

_KEY, _PATH, _ONCE = range(3)
MAINTENANCE_LOCK = (_KEY, MAINTENANCE)

Locks = dict[tuple[int, str], bool]
"""Maps a lock's rank and name to whether it is exclusive."""

FUNCTION = """
CREATE FUNCTION take_locks(ids bigint[], exclusive boolean[], seconds float8) RETURNS void AS $$
DECLARE
    deadline timestamptz := clock_timestamp() + seconds * interval '1 second';
    usual text := current_setting('lock_timeout');
BEGIN
    FOR i IN 1 .. cardinality(ids) LOOP
        CONTINUE WHEN CASE WHEN exclusive[i] THEN pg_try_advisory_xact_lock(ids[i])
            ELSE pg_try_advisory_xact_lock_shared(ids[i]) END;
        PERFORM set_config('lock_timeout',
            greatest(1, 1000 * date_part('epoch', deadline - clock_timestamp()))::int::text, true);
        IF exclusive[i] THEN PERFORM pg_advisory_xact_lock(ids[i]);
        ELSE PERFORM pg_advisory_xact_lock_shared(ids[i]);
        END IF;
        PERFORM set_config('lock_timeout', usual, true);
    END LOOP;
END $$ LANGUAGE plpgsql"""

_TRY = """
SELECT id FROM unnest(?::bigint[], ?::boolean[]) l (id, is_exclusive)
WHERE NOT CASE WHEN is_exclusive THEN pg_try_advisory_xact_lock(id)
    ELSE pg_try_advisory_xact_lock_shared(id) END"""

# The idle timeout misses a replica that stopped in the middle of a message, so waiters end those.
_HOLDERS = f"""
SELECT a.application_name, (l.classid::bigint << 32) | l.objid::bigint, l.mode = 'ExclusiveLock',
    CASE WHEN a.wait_event_type = 'Client'
        AND a.state_change < clock_timestamp() - interval '{STALLED_SECONDS} seconds'
    THEN a.pid END
FROM pg_locks l JOIN pg_stat_activity a ON a.pid = l.pid
WHERE l.locktype = 'advisory' AND l.granted AND a.datname = current_database()
    AND a.pid <> pg_backend_pid() AND ((l.classid::bigint << 32) | l.objid::bigint) = ANY (?)
ORDER BY a.xact_start"""


def on_keys(exclusive: Iterable[str], shared: Iterable[str] = ()) -> Locks:
    locks = {(_KEY, key): False for key in (MAINTENANCE, *shared)}
    return locks | {(_KEY, key): True for key in exclusive}


def on_paths(written: Collection[str], read: Collection[str] = ()) -> Locks:
    """Where there are too many, the folders that hold the deepest ones are locked instead."""
    paths = dict.fromkeys(read, False) | dict.fromkeys(written, True)
    for path in list(paths):
        while (path := parent(path)) not in paths:
            paths[path] = False
    for depth in range(max((path.count("/") for path in paths), default=0), 0, -1):
        if len(paths) <= _MOST_PATHS:
            break
        for path in [each for each in paths if each.count("/") == depth and each != "/"]:
            del paths[path]
            paths[parent(path)] = True
    return {(_PATH, path): exclusive for path, exclusive in paths.items()}


def on_single_use(names: Iterable[str]) -> Locks:
    """Lock idempotency keys and drafts, which only one commit may use."""
    return {(_ONCE, name): True for name in names}


def statement(schema: str, locks: Locks, seconds: float) -> str:
    order = sorted(locks)
    ids = array([lock_id(schema, lock) for lock in order])
    modes = ",".join(["t" if locks[lock] else "f" for lock in order])
    return f"SELECT take_locks('{ids}', '{{{modes}}}', {seconds:.3f})"


def take_free(sql: Queries, schema: str, locks: Locks) -> set[tuple[int, str]]:
    """Take the locks that are free now, and return the others."""
    by_id = {lock_id(schema, lock): lock for lock in locks}
    modes = array(map(int, locks.values()))
    return {by_id[missed] for (missed,) in sql.rows(_TRY, [array(by_id), modes])}


def busy(sql: Queries, schema: str, locks: Locks) -> GateError:
    """Return the error for locks that did not come in time, and end any stalled holder."""
    wanted = {lock_id(schema, lock): exclusive for lock, exclusive in locks.items()}
    holders = sql.rows(_HOLDERS, [array(wanted)])
    # With no direct clash, the wait was behind someone else who waits for one of these holders.
    clashing = [row for row in holders if row[2] or wanted[row[1]]] or holders
    for stalled in {row[3] for row in clashing if row[3]}:
        sql.rows("SELECT pg_terminate_backend(?)", [stalled])
    holder = clashing[0][0] if clashing else "another writer"
    return GateError("busy", f"The lock was not had in {LOCK_SECONDS:g} s: {holder} holds it.")


@lru_cache(maxsize=4096)
def lock_id(schema: str, lock: tuple[int, str]) -> int:
    digest = blake2b(f"{schema} {lock[0]} {lock[1]}".encode(), digest_size=8).digest()
    return int.from_bytes(digest) >> 1
