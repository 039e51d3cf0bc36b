"""Finds the project for a server that was given no folder, and stands in where there is none."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..store.base.errors import GateError
from ..store.base.release import RELEASE
from .hooks.settings import TOOL

if TYPE_CHECKING:
    from mcp.server import Server


def project_folder() -> str:
    """Return the folder that the client started this server in, unless it is far too wide."""
    try:
        here = Path(os.path.realpath(os.getcwd()))
    except FileNotFoundError:
        raise GateError("not_found", "The current folder has been removed.") from None
    homes = {Path(os.path.realpath(home)) for home in _homes()}
    if here == here.parent or any(here == home or here in home.parents for home in homes):
        raise GateError(
            "invalid_arguments",
            f"{here} is a home folder or a root, and no project, so nothing is served. Start in a "
            "project's folder, or name the folders to serve.",
        )
    return str(here)


def idle_server(reason: str) -> "Server[Any]":
    """Build a server with no tools, whose hooks do nothing.

    A client would otherwise report every hook as failed, and Codex would refuse to start.
    """
    import mcp_types as types
    from mcp.server import Server

    async def list_tools(*_: Any) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[])

    async def call_tool(_: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        if params.name == TOOL:
            return types.CallToolResult(content=[])
        return types.CallToolResult(content=[types.TextContent(text=reason)], is_error=True)

    return Server("casgate", version=RELEASE, on_list_tools=list_tools, on_call_tool=call_tool)


def _homes() -> list[str]:
    """List the home folder by the environment and by the account, which may differ."""
    homes = [os.path.expanduser("~")]
    if os.name == "posix":
        import pwd

        try:
            homes.append(pwd.getpwuid(os.getuid()).pw_dir)
        except KeyError:
            return homes
    return homes
