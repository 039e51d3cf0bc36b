"""Pools connections, so that queries outlive a restart, and runs transactions under locks."""

import logging
import threading
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import psycopg
from psycopg.pq import TransactionStatus
from psycopg_pool import ConnectionPool, PoolClosed, PoolTimeout

from ...base.errors import GateError
from ...base.limits import LOCK_SECONDS
from .. import migrations
from . import locks, schema
from .address import READ_WRITE, Address
from .connection import Connection, Fault, Lost
from .locks import Locks
from .queries import Queries

T = TypeVar("T")
DEADLOCK = "40P01"
_LOCK_TIMEOUT = "55P03"
_CONNECTIONS = 12
_WRITERS = 9
"""The other connections stay free for reads, however many writers wait."""
_RECONNECT_SECONDS = 0.1
_FORMAT = "SELECT value FROM meta WHERE key = 'format'"

# Every query has an index to use, and a plan made while a table was small must stay good.
_SETTINGS = f"""
SET lock_timeout = '{LOCK_SECONDS}s';
SET idle_in_transaction_session_timeout = '{locks.STALLED_SECONDS}s';
SET default_transaction_isolation = 'read committed';
SET enable_seqscan = off;
SET jit = off;
SELECT set_config('synchronous_commit', 'on', false)
WHERE current_setting('synchronous_commit') = 'off'"""

# The pool warns of each failed attempt, while the caller is told the cause once.
logging.getLogger("psycopg.pool").setLevel(logging.ERROR)


class CommitLost(GateError):
    def __init__(self) -> None:
        super().__init__("outcome_unknown", "The connection to PostgreSQL was lost at the commit.")


class CannotConnect(GateError):
    pass


class _Thread(threading.local):
    connection: Connection | None = None
    """This thread holds its locks on this connection."""
    writing = False

    def __init__(self) -> None:
        self.held: Locks = {}


class Database(Queries):
    """Outside a transaction each query borrows a connection, so nested users cannot deadlock."""

    def __init__(self, address: Address, *, create: bool) -> None:
        self.address = address
        self._thread = _Thread()
        self._writers = threading.Semaphore(_WRITERS)
        self._queues: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
        self._mutex = threading.Lock()
        self._unreachable = False
        with closing(self._connect()) as connection:
            self.secret = schema.prepare(connection, address, create=create)
        self._format = b"%d" % len(migrations.MIGRATIONS)
        # It must not back off, or a call made once the database is back would wait that out.
        self._pool = ConnectionPool(
            connection_class=Connection,
            kwargs=address.options,
            configure=self._configure,
            min_size=1,
            max_size=_CONNECTIONS,
            reconnect_timeout=0,
            num_workers=1,
            open=True,
        )

    def rows(self, query: str, params: Sequence[Any] = ()) -> list[Any]:
        return self._query(lambda connection: connection.rows(query, params))

    def run(self, query: str, params: Sequence[Any] = ()) -> int:
        return self._query(lambda connection: connection.run(query, params))

    @contextmanager
    def holding(self, wanted: Locks, queue: str | None = None) -> Generator[Connection]:
        """Hold locks in an open transaction, which this thread's queries and `writing` then use.

        This process's writers with the same `queue` wait here, and not on a connection each.
        """
        thread, deadline = self._thread, time.monotonic() + LOCK_SECONDS
        with ExitStack() as stack:
            try:
                if thread.connection:
                    self._lock_more(thread.connection, wanted, deadline)
                else:
                    if queue:
                        with self._mutex:
                            turn = self._queues.setdefault(queue, threading.Lock())
                        stack.enter_context(_acquired(turn, deadline))
                    stack.enter_context(_acquired(self._writers, deadline))
                    thread.connection = self._begin(wanted, deadline)
                    stack.callback(self._let_go)
            except Fault as fault:
                if fault.state != _LOCK_TIMEOUT:
                    raise
                if thread.connection:
                    _roll_back(thread.connection)
                raise locks.busy(self, self.address.schema, wanted) from None
            yield thread.connection

    @contextmanager
    def writing(self, wanted: Locks, queue: str | None = None) -> Generator[Connection]:
        """Open a durable transaction. One that is opened inside another is part of it."""
        thread = self._thread
        with self.holding(wanted, queue) as connection:
            if thread.writing:
                yield connection
                return
            thread.writing = True
            try:
                yield connection
                _commit(connection)
            finally:
                thread.writing = False
                _roll_back(connection)

    def close(self) -> None:
        self._pool.close()

    def _query(self, job: Callable[[Connection], T]) -> T:
        try:
            if held := self._thread.connection:
                if self._thread.writing:
                    return job(held)
                # Locks that are only held ahead of a commit are no loss: it takes them again.
                with suppress(Lost):
                    return job(held)
            connection, result = self._on_live_connection(job, time.monotonic() + LOCK_SECONDS)
        except Fault as fault:
            if fault.state != _LOCK_TIMEOUT:
                raise
            raise GateError("busy", "Maintenance of the database holds the table.") from None
        self._pool.putconn(connection)
        return result

    def _begin(self, wanted: Locks, deadline: float) -> Connection:
        return self._on_live_connection(lambda c: self._lock(c, wanted, deadline), deadline)[0]

    def _lock(self, connection: Connection, wanted: Locks, deadline: float) -> None:
        statement = locks.statement(self.address.schema, wanted, deadline - time.monotonic())
        idle = connection.pgconn.transaction_status == TransactionStatus.IDLE
        found = connection.script(f"BEGIN; {statement}; {_FORMAT}" if idle else statement)
        if idle and found.get_value(0, 0) != self._format:
            raise migrations.must_restart(self.address.shown)
        self._thread.held = wanted if idle else self._thread.held | wanted

    def _lock_more(self, connection: Connection, wanted: Locks, deadline: float) -> None:
        is_open = connection.pgconn.transaction_status == TransactionStatus.INTRANS
        held = self._thread.held if is_open else {}
        missing = {lock: mode for lock, mode in wanted.items() if held.get(lock, -1) < mode}
        if missing and not self._thread.writing and not (held and min(missing) > max(held)):
            # Out of order they could deadlock, so let go of all, and take them together.
            _roll_back(connection)
            missing = held | missing
        if missing:
            self._lock(connection, missing, deadline)

    def _let_go(self) -> None:
        connection, self._thread.connection = self._thread.connection, None
        if connection:
            _roll_back(connection)
            self._pool.putconn(connection)

    def _on_live_connection(
        self, job: Callable[[Connection], T], deadline: float
    ) -> tuple[Connection, T]:
        """A pooled connection shows that it has died only when it is used."""
        while True:
            connection = self._borrow(deadline)
            try:
                result = job(connection)
                if self.address.options["target_session_attrs"] == READ_WRITE:
                    connection.check_writable()
                return connection, result
            except BaseException as error:
                _roll_back(connection)
                self._pool.putconn(connection)
                if not isinstance(error, Lost) or time.monotonic() > deadline:
                    raise

    def _borrow(self, deadline: float) -> Connection:
        """A restart is waited out. Once an outage has outlasted one call, the next fail at once."""
        if self._unreachable:
            self._probe()
        while True:
            try:
                return self._pool.getconn(_RECONNECT_SECONDS)
            except PoolClosed:
                raise GateError("io_error", "The server is shutting down.") from None
            except PoolTimeout:
                if time.monotonic() > deadline:
                    self._probe()
                    raise GateError("busy", "All connections to PostgreSQL are in use.") from None

    def _probe(self) -> None:
        self._unreachable = True
        self._connect().close()
        self._unreachable = False

    def _connect(self) -> Connection:
        try:
            connection = Connection.connect(**self.address.options)
        except psycopg.Error as error:
            cause = str(error).splitlines()[0].rpartition("failed: ")[2].rstrip(".")
            raise CannotConnect(
                "io_error", f"Cannot connect to {self.address.shown}: {cause}."
            ) from None
        self._configure(connection)
        return connection

    def _configure(self, connection: Connection) -> None:
        connection.script(f'SET search_path = "{self.address.schema}"; {_SETTINGS}')


@contextmanager
def _acquired(lock: "threading.Lock | threading.Semaphore", deadline: float) -> Generator[None]:
    if not lock.acquire(timeout=max(0, deadline - time.monotonic())):
        raise Fault(_LOCK_TIMEOUT, "")
    try:
        yield
    finally:
        lock.release()


def _commit(connection: Connection) -> None:
    try:
        outcome = connection.script("COMMIT").command_status
    except Lost:
        raise CommitLost from None
    if outcome != b"COMMIT":
        raise Fault("", "the transaction had failed, and was rolled back")


def _roll_back(connection: Connection) -> None:
    if connection.pgconn.transaction_status in (
        TransactionStatus.INTRANS,
        TransactionStatus.INERROR,
    ):
        with suppress(Lost):
            connection.script("ROLLBACK")
