"""Defines claim_files."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any, ClassVar

import anyio
from anyio.lowlevel import checkpoint_if_cancelled
from pydantic import Field

from ..store.base.errors import GateError
from ..store.base.results import present
from ..store.base.times import iso_time
from ..store.workspace import MAX_CLAIM_SECONDS, Grant, Release
from .arguments import Arguments, Listed, Short
from .render import one_line
from .tool import Caller, Offload, Reply, Tool
from .waits import MAX_WAIT_SECONDS, wait_until

_PATHS_NAMED = 20


class ClaimFiles(Arguments):
    paths: Annotated[list[Short], Listed, Field(min_length=1)]
    seconds: float = Field(ge=0, le=MAX_CLAIM_SECONDS, description="Up to 3600; 0 releases")
    agent: Short | None = Field(None, description="Your name, or `holder` to renew, add or release")
    note: Short | None = None
    wait: float = Field(0, ge=0, le=MAX_WAIT_SECONDS, description="Seconds to queue for your turn")

    other_names: ClassVar[Mapping[str, str]] = {"path": "paths"}


async def claim_files(caller: Caller, args: ClaimFiles, offload: Offload) -> Reply:
    claims, agent = caller.workspace.claims, caller.name(args.agent)
    if not args.seconds:
        ended = await offload("claims", lambda: claims.release(args.paths, agent))
        return _released(caller, agent, ended)
    request = await offload(
        "claims",
        lambda: claims.request(args.paths, agent, args.seconds, args.note or None, args.wait),
    )
    try:
        grant = await offload("claims", request.attempt)
        if not grant and args.wait:
            grant = await wait_until(
                lambda _: request.attempt(),
                caller,
                None,
                offload,
                "claims",
                args.wait,
                lambda: request.patience,
            )
        await checkpoint_if_cancelled()
    except anyio.get_cancelled_exc_class():
        # Should this fail, the rows run out by themselves.
        with anyio.CancelScope(shield=True), suppress(GateError):
            await offload("claims", request.withdraw)
        raise
    if not grant:
        raise await offload("claims", request.refusal)
    return _granted(caller, grant)


def _granted(caller: Caller, grant: Grant) -> Reply:
    paths, expires = [caller.show(path) for path in grant.paths], iso_time(grant.expires)
    message = None
    if grant.renewed is False:
        message = "Not renewed, as others are waiting. Finish by then, or release and queue again."
    elif grant.lapsed:
        message = "Your earlier claim had ended, so others may have written. `holder` is new."
    data: dict[str, Any] = {"holder": grant.holder, "paths": paths, "expires": expires}
    data |= {} if grant.renewed is None else {"renewed": grant.renewed}
    text = (
        f"{_names(paths)} | claimed until {expires} | holder {grant.holder}: pass it as `agent` to "
        "write, renew or release"
    )
    return Reply(data | present(message=message), f"{text}\n{message}" if message else text)


def _released(caller: Caller, agent: str, ended: Release) -> Reply:
    released, held = ([caller.show(path) for path in paths] for paths in ended[:2])
    message = None
    if not released:
        message = f"Nothing was released: {agent} holds no claim at or below those paths."
        if ended.holders:
            message += f" If the claim is yours, pass {' or '.join(ended.holders[:5])} as `agent`."
        elif not held:
            message += " Pass the claim's `holder` as `agent`; if you did, the claim had ended."
    text = message or f"{_names(released)} | released"
    data = {"released": released} | present(held=held[:_PATHS_NAMED] or None, message=message)
    return Reply(data, f"{text} | still held: {_names(held)}" if held else text)


def _names(paths: list[str]) -> str:
    more = len(paths) - _PATHS_NAMED
    return ", ".join(map(one_line, paths[:_PATHS_NAMED])) + (f" and {more} more" * (more > 0))


CLAIM_FILES = Tool(
    "claim_files",
    "Take an expiring exclusive lease on files, folders or names such as tasks/3: all or none, "
    "granted in turn. Others can read, but not write. Pass the returned `holder` as `agent` in "
    "your writes, and release when done.",
    ClaimFiles,
    claim_files,
    "adds",
)
