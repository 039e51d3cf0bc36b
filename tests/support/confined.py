"""Confines a workspace the way a server does: through a token that the store has kept."""

import uuid

from casgate.store.workspace import token_digest


def confined(workspace, prefixes, read_only=False):
    paths = [workspace.resolve(prefix) for prefix in prefixes or ()]
    _, secret = workspace.tokens.create(uuid.uuid4().hex, read_only=read_only, prefixes=paths)
    digest = token_digest(secret.encode())
    return workspace.for_token(workspace.tokens.live([digest])[digest])
