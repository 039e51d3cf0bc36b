"""Access tokens for HTTP: making, finding and revoking them, and what each one reaches."""

import hashlib
import re
import secrets
from collections.abc import Sequence
from dataclasses import replace

from .backend import Backend
from .base.errors import GateError
from .base.records import OUTSIDE
from .tables import tokens
from .tables.tokens import Token
from .workspace import Workspace

FROM_ENVIRONMENT = Token("default")
"""What $CASGATE_TOKEN stands for."""

# A token's agents are `name:agent` and its claims' holders `name#id`, so neither sign is in a name.
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._@-]{0,39}")
_RESERVED = (OUTSIDE, FROM_ENVIRONMENT.name)


def digest_of(secret: bytes) -> bytes:
    """A token is 256 random bits, so a salt or a slow hash would add nothing."""
    return hashlib.sha256(secret).digest()


def create(
    backend: Backend, name: str, *, read_only: bool = False, prefixes: Sequence[str] = ()
) -> tuple[Token, str]:
    """The new token and its secret. `prefixes` are real paths. A revoked name is free again."""
    if not _NAME.fullmatch(name) or name.lower() in _RESERVED:
        raise GateError(
            "invalid_arguments",
            "A token's name is 1 to 40 letters, digits and . _ @ -, starts with a letter or a "
            f"digit, and is not {' or '.join(_RESERVED)}.",
        )
    secret = f"casgate_{secrets.token_urlsafe(32)}"
    with backend.transaction(tokens.KEY) as sql:
        if (earlier := tokens.named(sql, name)) and earlier.revoked is None:
            raise GateError(
                "invalid_arguments",
                f"There is a token named {name} already. Revoke it first, or pick another name.",
            )
        token = Token(name, read_only, tuple(dict.fromkeys(prefixes)) or None, sql.now())
        tokens.put(sql, token, digest_of(secret.encode()))
    return token, secret


def revoke(backend: Backend, name: str) -> Token:
    with backend.transaction(tokens.KEY) as sql:
        token = tokens.named(sql, name) if _NAME.fullmatch(name) else None
        if token is None:
            # The name is not repeated, since it may be a secret that was pasted by mistake.
            raise GateError("not_found", "No token has that name. `casgate token list` shows all.")
        if token.revoked is not None:
            return token
        now = sql.now()
        tokens.set_revoked(sql, name, now)
    return token._replace(revoked=now)


def every(backend: Backend) -> list[Token]:
    with backend.tables() as sql:
        return tokens.every(sql)


def live(backend: Backend, digests: Sequence[bytes]) -> dict[bytes, Token]:
    with backend.tables() as sql:
        return tokens.live(sql, digests)


def reach(workspace: Workspace, token: Token) -> Workspace:
    """Prefixes are not resolved again: a link put in one's place must not widen the token."""
    access = workspace.access
    read_only = access.read_only or token.read_only
    return Workspace(replace(access, read_only=read_only, prefixes=token.prefixes))
