"""This backend keeps files and history alike in PostgreSQL, for any number of replicas."""

from ...backend import Backend
from ...base.errors import GateError


def open_backend(
    url: str, name: str | None, holder: str, *, create: bool, wait_seconds: float = 0
) -> Backend:
    """Open the workspace `name`. `holder` names this process to those who wait for it."""
    try:
        from .start import open_when_ready
    except ImportError as error:
        raise GateError(
            "io_error",
            "A PostgreSQL store needs the `postgres` extra: install casgate[postgres] "
            f"({str(error).splitlines()[0]}).",
        ) from None
    return open_when_ready(url, name, holder, create=create, seconds=wait_seconds)
