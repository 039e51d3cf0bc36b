"""Parses the URL of a store, and names it in messages without its password."""

import os
import re
import socket
from dataclasses import dataclass, field
from typing import Any, Self

import psycopg
from psycopg.conninfo import conninfo_to_dict

from ...base.errors import GateError

DEFAULT_WORKSPACE = "default"
READ_WRITE = "read-write"
_NAME = re.compile(r"[A-Za-z0-9_.-]{1,50}")
# libpq would take the rest of such a password for the host or the database, and quote it.
_STRAY_AT = re.compile(r"[a-z]+://[^@/]*[@/][^?]*@")
_PORTS = re.compile(r"[0-9,]*")
# Without these, a peer that vanishes holds a call up for a quarter of an hour.
_DEFAULTS = {
    "connect_timeout": 4,
    "keepalives_idle": 10,
    "keepalives_interval": 2,
    "keepalives_count": 5,
    "tcp_user_timeout": 20_000,
}


@dataclass(frozen=True, slots=True)
class Address:
    schema: str
    shown: str
    options: dict[str, Any] = field(repr=False)

    @classmethod
    def parse(cls, url: str, name: str | None, holder: str) -> Self:
        name = DEFAULT_WORKSPACE if name is None else name
        if not _NAME.fullmatch(name):
            raise GateError(
                "invalid_arguments", "--workspace takes 1 to 50 letters, digits, `_`, `.` or `-`."
            )
        try:
            given = conninfo_to_dict(url)
        except (psycopg.Error, UnicodeError):
            given = None  # The parser's own message quotes the URL.
        if (
            given is None
            or _STRAY_AT.match(url)
            or not _PORTS.fullmatch(str(given.get("port", "")))
        ):
            raise GateError(
                "invalid_arguments",
                "The store's URL is not like postgresql://USER:PASSWORD@HOST:PORT/DATABASE, or has "
                "an unknown option. In a password, write @ as %40, / as %2F and % as %25.",
            )
        place = ":".join(str(given[part]) for part in ("host", "port") if part in given)
        fixed = {
            "application_name": f"{holder[:28]}, process {os.getpid()} on {socket.gethostname()}",
            "client_encoding": "UTF8",
            "autocommit": True,
        }
        # With several hosts, libpq would settle for a standby while the primary is away.
        wanted = {"target_session_attrs": os.environ.get("PGTARGETSESSIONATTRS", READ_WRITE)}
        shown = f"postgresql://{place}/{given.get('dbname', '')}"
        return cls(f"casgate_{name}", shown, _DEFAULTS | wanted | given | fixed)
