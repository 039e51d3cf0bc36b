"""Waits for a database that is not ready yet, as when it starts together with its replicas."""

import logging
import time
from itertools import count
from typing import Any

import psycopg
from psycopg import pq
from psycopg.conninfo import make_conninfo

from .address import Address
from .backend import PostgresBackend
from .connection import Lost
from .database import CannotConnect

_PAUSE_SECONDS = 0.25


def open_when_ready(
    url: str, name: str | None, holder: str, *, create: bool, seconds: float
) -> PostgresBackend:
    address, deadline = Address.parse(url, name, holder), time.monotonic() + seconds
    refusals, attempts = 0, count()
    while True:
        try:
            return PostgresBackend(address, create=create)
        except (CannotConnect, Lost) as error:
            if time.monotonic() >= deadline:
                raise
            # The first may come from a database that became ready just after the attempt.
            if (refusals := refusals + _refuses_us(address)) > 1:
                raise
            if not next(attempts) and not refusals:
                log = logging.getLogger("casgate")
                log.warning("casgate: %s Waiting up to %g s for it.", error.message, seconds)
        time.sleep(_PAUSE_SECONDS)


def _refuses_us(address: Address) -> bool:
    """Tell whether a host is up and turns us away, for a wrong password or name, say."""
    options: dict[str, Any] = address.options | {"target_session_attrs": "any"}
    del options["autocommit"]
    conninfo = make_conninfo(**options)
    try:
        psycopg.connect(conninfo).close()
    except psycopg.Error:
        return pq.PGconn.ping(conninfo.encode()) == pq.Ping.OK
    return False
