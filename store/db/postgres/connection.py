"""Runs SQL on one connection.

Statements go straight to libpq. A cursor costs several times as much for the small queries that
make up a commit, and gives up the GIL more often.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import psycopg
from psycopg import adapt, pq
from psycopg.abc import Transformer
from psycopg.pq.abc import PGresult
from psycopg.types.numeric import NumericBinaryLoader

from ...base.errors import GateError
from .queries import Queries

_INFERRED, _BYTEA, _INT8, _INT4, _FLOAT8, _NUMERIC = 0, 17, 20, 23, 701, 1700
_READ_ONLY = b"25006"
_ONLY_READS = "the host has become read-only"
_MOST_PARAMS = 65535
_MOST_PREPARED = 300
_MOST_PREPARED_PARAMS = 100


class Fault(GateError):
    """The database refused a statement."""

    def __init__(self, state: str, cause: str) -> None:
        super().__init__("io_error", f"PostgreSQL: {cause}.")
        self.state = state


class Lost(Fault):
    """The connection has gone, and any transaction on it."""

    def __init__(self, cause: str = "the connection was lost") -> None:
        super().__init__("", f"{cause}. Try again")


class Connection(psycopg.Connection[Any], Queries):
    def rows(self, query: str, params: Sequence[Any] = ()) -> list[Any]:
        return self._load(self._execute(query, params))

    def run(self, query: str, params: Sequence[Any] = ()) -> int:
        return self._execute(query, params).command_tuples or 0

    def script(self, statements: str) -> PGresult:
        """Run statements without parameters in one round trip, and return the last result."""
        return self._checked(self.pgconn.exec_, statements.encode())

    def check_writable(self) -> None:
        """Drop the connection if its host has reported, as 14 and later do, that it only reads."""
        for name in (b"in_hot_standby", b"default_transaction_read_only"):
            if self.pgconn.parameter_status(name) == b"on":
                self.close()
                raise Lost(_ONLY_READS)

    def _execute(self, query: str, params: Sequence[Any]) -> PGresult:
        types, values = _encoded(params)
        formats = [kind == _BYTEA for kind in types]
        pgconn, prepared = self.pgconn, self._statements
        name = prepared.get((query, types))
        if name is None:
            numbers = tuple(range(1, len(params) + 1))
            text = query.encode().replace(b"%", b"%%").replace(b"?", b"$%d") % numbers
            if len(params) > _MOST_PREPARED_PARAMS:
                return self._checked(pgconn.exec_params, text, values, types, formats, 1)
            if len(prepared) >= _MOST_PREPARED:
                self.script("DEALLOCATE ALL")
                prepared.clear()
            name = b"casgate%d" % len(prepared)
            self._checked(pgconn.prepare, name, text, types)
            prepared[query, types] = name
        return self._checked(pgconn.exec_prepared, name, values, formats, 1)

    def _checked(self, call: Callable[..., PGresult], *arguments: Any) -> PGresult:
        try:
            result = call(*arguments)
        except psycopg.OperationalError:
            self.close()
            raise Lost from None
        if result.status != pq.ExecStatus.FATAL_ERROR:
            return result
        state = result.error_field(pq.DiagnosticField.SQLSTATE)
        if not state or self.closed:
            self.close()
            raise Lost
        if state == _READ_ONLY:
            self.close()
            raise Lost(_ONLY_READS)
        # The detail is left out, since it may quote a file.
        cause = result.error_field(pq.DiagnosticField.MESSAGE_PRIMARY) or b""
        raise Fault(state.decode(), cause.decode(errors="replace"))

    def _load(self, result: PGresult) -> list[Any]:
        if not result.ntuples:
            return []
        loader = self._loader
        loader.set_pgresult(result)
        rows: list[Any] = loader.load_rows(0, result.ntuples, tuple)
        loader.set_pgresult(None)
        return rows

    @cached_property
    def _statements(self) -> dict[tuple[str, tuple[int, ...]], bytes]:
        return {}

    @cached_property
    def _loader(self) -> Transformer:
        self.adapters.register_loader("numeric", _PlainNumber)
        return adapt.Transformer(self)


class _PlainNumber(NumericBinaryLoader):
    """Sums and averages come as ints and floats, as they do from SQLite."""

    def load(self, data: Any) -> Any:
        number = super().load(data)
        return int(number) if number == int(number) else float(number)


def _encoded(params: Sequence[Any]) -> tuple[tuple[int, ...], list[bytes | None]]:
    """Encode values in few types, so that one prepared statement serves them all."""
    if len(params) > _MOST_PARAMS:
        raise GateError("too_large", "That takes in too many files at once. Split it.")
    types: list[int] = []
    values: list[bytes | None] = []
    for param in params:
        if isinstance(param, str):
            if "\0" in param:
                raise GateError("invalid_arguments", "A name or a note cannot hold a NUL.")
            kind, value = _INFERRED, param.encode(errors="replace")
        elif isinstance(param, int):
            bits = param.bit_length()
            kind, value = _INT4 if bits < 32 else _INT8 if bits < 64 else _NUMERIC, b"%d" % param
        elif isinstance(param, float):
            kind, value = _FLOAT8, repr(param).encode()
        else:
            kind, value = _INFERRED if param is None else _BYTEA, param
        types.append(kind)
        values.append(value)
    return tuple(types), values
