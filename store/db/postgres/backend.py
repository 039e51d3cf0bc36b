"""Implements the backend over one schema of a PostgreSQL database."""

from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    contextmanager,
    nullcontext,
    suppress,
)

from ...backend import Wake
from ...base.caches import Caches
from ...base.errors import GateError, Raced, outcome_unknown
from ...base.large_store import SizeWatch
from ...base.records import Child, Outcome, Packed, Plan, State
from ..tables import claims, commits
from ..tables.blobs import Blobs
from ..tables.sql import Sql
from . import locks, tree, upkeep
from .address import Address
from .connection import Connection, Fault, Lost
from .database import DEADLOCK, CommitLost, Database
from .files import Files
from .locks import Locks
from .queries import Batched
from .watch import Watcher

_OF_EVERY_COMMIT = locks.on_keys((), shared=[claims.KEY])


class _Taken(Exception):
    """Others hold a lock of every plan in a group."""


class PostgresBackend:
    working_copy = None
    parallel_calls = 4

    def __init__(self, address: Address, *, create: bool) -> None:
        self._database = Database(address, create=create)
        self.blobs = Blobs()
        self.caches = Caches()
        self.notices: list[str] = []
        self._files = Files(self._database, self.blobs)
        self._watcher = Watcher(self._database)
        self._size = SizeWatch(self._size_if_known, self.notices)
        self._size.check()

    @property
    def secret(self) -> bytes:
        return self._database.secret

    def real_path(self, path: str) -> str:
        return tree.real_path(path)

    def children(self, folder: str) -> list[Child]:
        return self.caches.children(
            folder, lambda: tree.children(self._database, folder), lambda: None
        )

    def details(self, paths: Sequence[str]) -> list[tuple[int, float] | None]:
        return self._files.details(paths)

    def peek(self, paths: Iterable[str]) -> Iterator[tuple[str, bytes | str]]:
        return self._files.peek(paths)

    def watch(self, path: str | None) -> AbstractAsyncContextManager[Wake]:
        return self._watcher.watch()

    def tables(self) -> AbstractContextManager[Sql]:
        return nullcontext(self._database)

    @contextmanager
    def transaction(self, *keys: str, durable: bool = True) -> Generator[Sql]:
        with self._database.writing(locks.on_keys(keys), min(keys, default=None)) as sql:
            yield sql
        self._watcher.poke()

    def snapshot(
        self, paths: Sequence[str], *, lazy: Collection[str] = (), reading: bool = False
    ) -> dict[str, State]:
        return self._files.snapshot(paths, lazy)

    @contextmanager
    def exclusive(self, paths: Sequence[str]) -> Generator[None]:
        wanted = _OF_EVERY_COMMIT | locks.on_paths(paths)
        with _raced_if_retryable(), self._database.holding(wanted, min(paths, default=None)):
            yield

    def apply(self, plans: Sequence[Plan], checkpoint: Callable[[], None]) -> list[Outcome]:
        try:
            return self._commit(plans, checkpoint)
        except _Taken:
            return [*self.apply(plans[:1], checkpoint), *(Raced() for _ in plans[1:])]
        except (Raced, GateError) as fault:
            if len(plans) == 1:
                return [fault]
        # They shared a transaction. Alone, only the one that is at fault will meet it again.
        checkpoint()
        return [outcome for plan in plans for outcome in self.apply([plan], lambda: None)]

    def reclaim(self, *, erase: bool = False) -> None:
        upkeep.reclaim(self._database)

    def check(self) -> list[str]:
        return upkeep.check(self._database)

    def stored_bytes(self) -> int:
        return upkeep.stored_bytes(self._database)

    def close(self) -> None:
        self._database.close()

    def _commit(self, plans: Sequence[Plan], checkpoint: Callable[[], None]) -> list[Outcome]:
        """Apply plans in one transaction. Whatever this raises has changed nothing."""
        numbers, time = dict[int, int](), 0.0
        try:
            with _raced_if_retryable(), self._locking(plans) as (direct, locked):
                admitted = commits.admit(direct, plans, has_leases=False)
                landing = {i: plan for i, plan in enumerate(plans) if locked[i] and admitted[i]}
                if not landing:
                    return [Raced() for _ in plans]
                sql = Batched(direct, _inserts_of(landing.values()))
                for index, plan in landing.items():
                    _check_bases(direct, plan)
                    stored = self._files.keep_secrets(sql, plan)
                    tree.update(sql, plan, alone=len(plans) == 1)
                    numbers[index] = commits.record(sql, commits.prepare(sql, stored), {})
                time = sql.now()
                sql.flush()
                checkpoint()
        except CommitLost as lost:
            if numbers and not self._has_landed(min(numbers.values()), time):
                return [
                    outcome_unknown(lost.message, plan.actor.key) if index in numbers else Raced()
                    for index, plan in enumerate(plans)
                ]
        for index in numbers:
            self._files.remember(plans[index])
            self._size.note_write(plans[index].actor.sent)
        self._watcher.poke()
        return [numbers.get(index) or Raced() for index in range(len(plans))]

    @contextmanager
    def _locking(self, plans: Sequence[Plan]) -> Generator[tuple[Connection, list[bool]]]:
        """Open a transaction, and say which plans have their locks. Only a single one waits."""
        wanted = _locks_for(plans)
        if len(plans) == 1:
            queue = min(plans[0].written_paths(), default=None)
            with self._database.writing(_OF_EVERY_COMMIT | wanted, queue) as sql:
                yield sql, [True]
            return
        with self._database.writing(_OF_EVERY_COMMIT) as sql:
            missed = locks.take_free(sql, self._database.address.schema, wanted)
            locked = [not missed or missed.isdisjoint(_locks_for([plan])) for plan in plans]
            if not any(locked):
                raise _Taken
            yield sql, locked

    def _size_if_known(self) -> int:
        with suppress(GateError):  # A commit that has landed must not fail over this.
            return self.stored_bytes()
        return 0

    def _has_landed(self, commit: int, time: float) -> bool:
        """Only a yes is certain, since the COMMIT may still be on its way."""
        with suppress(GateError):
            # After a crash the id alone may have gone to another commit.
            query = "SELECT 1 FROM audit WHERE id = ? AND time = ?"
            return bool(self._database.rows(query, [commit, time]))
        return False


def _locks_for(plans: Sequence[Plan]) -> Locks:
    written, read, once = list[str](), list[str](), list[str]()
    for plan in plans:
        # A shared lock would not keep a name free: folders are made under one.
        written += plan.written_paths() + [s.path for s in plan.unchanged if s.kind == "absent"]
        read += (state.path for state in plan.unchanged)
        once += [*plan.replays, *([plan.lands.id] if plan.lands else []), *plan.supersedes]
    return locks.on_paths(written, read) | locks.on_single_use(once)


def _inserts_of(plans: Collection[Plan]) -> dict[str, int]:
    folders = sum(len(p.made_folders + p.removed_folders) + len(p.moved_folders) for p in plans)
    effects = [effect for plan in plans for effect in plan.effects]
    files = sum(1 + bool(effect.departure) for effect in effects)
    texts = sum(isinstance(effect.text, Packed) for effect in effects)
    return {"audit": len(plans), "versions": files + folders, "blobs": texts}


def _check_bases(sql: Sql, plan: Plan) -> None:
    """Maintenance may have dropped an older text that the only copy of a new one builds on."""
    for effect in plan.effects:
        base = effect.text.base if isinstance(effect.text, Packed) else effect.text
        older = base and base != (effect.source or effect.before).blob
        if older and not sql.rows("SELECT 1 FROM blobs WHERE id = ?", [base]):
            raise Raced


@contextmanager
def _raced_if_retryable() -> Generator[None]:
    try:
        yield
    except Fault as fault:
        if isinstance(fault, Lost) or fault.state == DEADLOCK:
            raise Raced from None
        raise
