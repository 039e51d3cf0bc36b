"""Makes, finds and revokes the access tokens for HTTP."""

import hashlib
import re
import secrets
from collections.abc import Iterable, Sequence

from .backend import Backend
from .base.errors import GateError
from .base.records import OUTSIDE
from .db.tables import tokens
from .db.tables.tokens import Token

ENVIRONMENT_TOKEN = Token("default")
"""This is the token that $CASGATE_TOKEN stands for."""

# A token's agents are `name:agent` and its claims' holders `name#id`, so neither sign is in a name.
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._@-]{0,39}")
_RESERVED = (OUTSIDE, ENVIRONMENT_TOKEN.name)


def token_digest(secret: bytes) -> bytes:
    """A token is 256 random bits, so a salt or a slow hash would add nothing."""
    return hashlib.sha256(secret).digest()


class Tokens:
    """This is `Workspace.tokens`. The name of a revoked token is free again."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def create(
        self, name: str, *, read_only: bool = False, prefixes: Sequence[str] = ()
    ) -> tuple[Token, str]:
        """Return the new token and its secret. `prefixes` are real paths."""
        if not _NAME.fullmatch(name) or name.lower() in _RESERVED:
            raise GateError(
                "invalid_arguments",
                "A token's name is 1 to 40 letters, digits and . _ @ -, starts with a letter or a "
                f"digit, and is not {' or '.join(_RESERVED)}.",
            )
        secret = f"casgate_{secrets.token_urlsafe(32)}"
        with self._backend.transaction(tokens.KEY) as sql:
            if (earlier := tokens.named(sql, name)) and earlier.revoked is None:
                raise GateError(
                    "invalid_arguments",
                    f"There is a token named {name} already. Revoke it first, or pick another "
                    "name.",
                )
            token = Token(name, read_only, tuple(dict.fromkeys(prefixes)) or None, sql.now())
            tokens.put(sql, token, token_digest(secret.encode()))
        return token, secret

    def revoke(self, name: str) -> Token:
        with self._backend.transaction(tokens.KEY) as sql:
            token = tokens.named(sql, name) if _NAME.fullmatch(name) else None
            if token is None:
                # The name is not repeated, since it may be a secret, pasted by mistake.
                raise GateError(
                    "not_found", "No token has that name. `casgate token list` shows all."
                )
            if token.revoked is not None:
                return token
            now = sql.now()
            tokens.set_revoked(sql, name, now)
        return token._replace(revoked=now)

    def every(self) -> list[Token]:
        with self._backend.tables() as sql:
            return tokens.every(sql)

    def live(self, digests: Iterable[bytes]) -> dict[bytes, Token]:
        with self._backend.tables() as sql:
            return tokens.live(sql, digests)
