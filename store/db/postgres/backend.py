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
from .connection import Fault, Lost
from .database import DEADLOCK, CommitLost, Database
from .files import Files
from .locks import Locks
from .queries import Batched
from .watch import Watcher

_OF_EVERY_COMMIT = locks.on_keys((), shared=[claims.KEY])


class PostgresBackend:
    holds_files = True
    parallel_calls = 4
    private: tuple[str, ...] = ()

    def __init__(self, url: str, name: str | None, holder: str, *, create: bool) -> None:
        self._database = Database(Address.parse(url, name, holder), create=create)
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

    def spelling(self, path: str) -> str:
        return path

    def ignores_case(self, folder: str) -> bool:
        return False

    def join_spellings(self, paths: Sequence[str]) -> bool:
        return False

    def is_link(self, path: str) -> bool:
        return False

    def protected_uses(
        self, paths: Sequence[str], roots: Sequence[str]
    ) -> Iterable[tuple[str, str]]:
        return ()

    def children(self, folder: str) -> list[Child]:
        return tree.children(self._database, folder)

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

    def private_among(self, paths: Iterable[str], served: Callable[[str], bool]) -> set[str]:
        return set()

    def keep_text(self, state: State) -> None:
        """Every file here came through a commit, which has kept its text."""

    def refresh(self, folder: str, wanted: Callable[[str], bool]) -> None:
        """Nothing changes these files from outside."""

    start_refresh = refresh

    @contextmanager
    def exclusive(self, paths: Sequence[str]) -> Generator[None]:
        wanted = _OF_EVERY_COMMIT | locks.on_paths(paths)
        with _raced_if_retryable(), self._database.holding(wanted, min(paths, default=None)):
            yield

    def is_changing(self, sql: Sql, paths: Sequence[str]) -> bool:
        """A commit here is one transaction."""
        return False

    def apply(self, plan: Plan, checkpoint: Callable[[], None]) -> int:
        (outcome,) = self._commit([plan], checkpoint, min(plan.written_paths(), default=None))
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def apply_together(self, plans: Sequence[Plan]) -> list[Outcome] | None:
        try:
            return self._commit(plans, lambda: None, None)
        except (Raced, GateError):
            return None  # Alone, only the one that is at fault will meet it again.

    def reclaim(self, *, erase: bool = False) -> None:
        upkeep.reclaim(self._database)

    def is_nearly_full(self) -> bool:
        return False

    def drop_displaced(self, paths: Collection[str]) -> None:
        """No other program can hold these files open, so there are no such copies."""

    def damaged_stores(self) -> list[str]:
        return []

    def check(self) -> list[str]:
        return upkeep.check(self._database)

    def pending_texts(self, sql: Sql) -> set[int]:
        """A commit here stores its texts and its versions in one transaction."""
        return set()

    def stored_bytes(self) -> int:
        return upkeep.stored_bytes(self._database)

    def close(self) -> None:
        self._database.close()

    def _commit(
        self, plans: Sequence[Plan], checkpoint: Callable[[], None], queue: str | None
    ) -> list[Outcome]:
        """Apply plans in one transaction. Whatever this raises has changed nothing."""
        numbers, time = list[int](), 0.0
        try:
            with _raced_if_retryable(), self._database.writing(_locks_for(plans), queue) as direct:
                commits.admit(direct, plans, has_leases=False)
                sql = Batched(direct, _inserts_of(plans))
                for plan in plans:
                    _check_bases(direct, plan)
                    stored = self._files.keep_secrets(sql, plan)
                    tree.update(sql, plan, alone=len(plans) == 1)
                    numbers.append(commits.record(sql, commits.prepare(sql, stored), {}))
                time = sql.now()
                sql.flush()
                checkpoint()
        except CommitLost as lost:
            if not self._has_landed(numbers[0], time):
                return [outcome_unknown(lost.message, plan.actor.key) for plan in plans]
        for plan in plans:
            self._files.remember(plan)
            self._size.note_write(plan.actor.sent)
        self._watcher.poke()
        return [*numbers]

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
    return _OF_EVERY_COMMIT | locks.on_paths(written, read) | locks.on_single_use(once)


def _inserts_of(plans: Sequence[Plan]) -> dict[str, int]:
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
