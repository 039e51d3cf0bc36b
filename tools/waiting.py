"""Defines wait_for_change."""

from collections.abc import Mapping
from typing import ClassVar

from pydantic import Field

from ..store.workspace import ChangeWaiter, Sighting
from .arguments import Arguments, Short, Version
from .history import history_reply
from .reading import difference_reply
from .render import one_line
from .tool import Caller, Offload, Reply, Tool
from .waits import MAX_WAIT_SECONDS, wait_until

_DEFAULT_SECONDS = 25
"""Most clients give up on a call after 60 seconds and some after 30, progress or not."""


class WaitForChange(Arguments):
    meaningful: ClassVar[Mapping[str, object]] = {"timeout": 0, "since": 0}

    path: Short = Field(description="File or folder")
    since: Version | None = Field(
        None, description='A version, a list_versions cursor, or "new": until it exists'
    )
    timeout: float = Field(
        _DEFAULT_SECONDS, ge=0, le=MAX_WAIT_SECONDS, description="Seconds; default 25"
    )


async def wait_for_change(caller: Caller, args: WaitForChange, offload: Offload) -> Reply:
    workspace = caller.workspace
    waiter = await offload("starts", lambda: workspace.waiter(args.path, args.since or None))
    latest: list[Sighting] = []

    def look(scan: bool) -> Sighting | None:
        latest[:] = [waiter.look(scan)]
        return latest[0] if latest[0].changed else None

    chore = "folders" if waiter.is_folder else "files"
    await wait_until(
        look, caller, waiter.path, offload, chore, args.timeout, scan=waiter.start_scan
    )
    return _reply(caller, waiter, latest[0])


def _reply(caller: Caller, waiter: ChangeWaiter, sighting: Sighting) -> Reply:
    name = caller.show(waiter.path)
    if difference := sighting.difference:
        reply = difference_reply(caller, difference)
        if sighting.moved_to:
            target = caller.show(sighting.moved_to)
            text = f"{one_line(name)} | version {difference.version} | moved to {one_line(target)}"
            return Reply(reply.data | {"moved_to": target}, text)
        if not difference.changed and not difference.exists:
            return Reply(reply.data | {"exists": False}, f"{reply.text}: it does not exist")
        return reply
    assert sighting.history
    cursor = sighting.history.cursor
    data = {"path": name, "changed": sighting.changed, "cursor": cursor}
    if not sighting.history.versions:
        what = "exists, as a folder" if sighting.changed else "unchanged"
        paths = [name] if sighting.changed else []
        return Reply(data | {"paths": paths}, f"{one_line(name)} | {what} | cursor {cursor}")
    listing = history_reply(caller, sighting.history)
    versions = listing.data["versions"]
    data |= {"paths": list(dict.fromkeys(each["path"] for each in versions)), "versions": versions}
    text = f"{one_line(name)} | changed | {listing.text}"
    if before := sighting.history.before:
        data["more"] = f"There are more: list_versions with since {waiter.since}, before {before}."
        text += f"\n{data['more']}"
    return Reply(data, text)


WAIT_FOR_CHANGE = Tool(
    "wait_for_change",
    "Wait until a file or folder changes, instead of polling. Gives the diff or the paths, and the "
    "version or cursor to pass as `since` next, so that nothing is missed.",
    WaitForChange,
    wait_for_change,
)
