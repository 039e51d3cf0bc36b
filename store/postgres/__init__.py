"""The backend that keeps files and history alike in PostgreSQL, for any number of replicas."""

from ..backend import Backend
from ..base.errors import GateError


def open_backend(url: str, name: str | None, holder: str, *, create: bool) -> Backend:
    """Open the workspace `name`. `holder` names this process to those who wait for it."""
    try:
        from .backend import PostgresBackend
    except ImportError as error:
        raise GateError(
            "io_error",
            "A PostgreSQL store needs the `postgres` extra: install casgate[postgres] "
            f"({str(error).splitlines()[0]}).",
        ) from None
    return PostgresBackend(url, name, holder, create=create)
