"""Offers files as MCP resources, under `file:` URIs."""

import mimetypes
import sys
from base64 import b64encode
from collections.abc import Callable
from typing import TypeVar
from urllib.parse import quote, unquote

import mcp_types as types
from mcp.shared.exceptions import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from ..store.base.errors import GateError
from ..store.base.times import iso_time
from ..store.workspace import Scope, Workspace, as_text
from .lanes import in_thread
from .plain_calls import Context

T = TypeVar("T")
Reach = Callable[[Context], Workspace]

MAX_RESOURCE_BYTES = 5 * 1024 * 1024

_NOT_FOUND_BEFORE_2026 = -32002
_TEXT_TYPES = ("json", "xml", "yaml", "toml", "javascript")


class Resources:
    def __init__(self, reach: Reach) -> None:
        self._reach = reach

    async def page(
        self, context: Context, params: types.PaginatedRequestParams | None
    ) -> types.ListResourcesResult:
        workspace, scope = self._reach(context), Scope(cursor=params and params.cursor)
        listing = await answer(context, lambda: workspace.list_files(scope, None))
        files = [
            types.Resource(
                uri=uri_of(item.path),
                name=workspace.show(item.path),
                size=item.size,
                annotations=types.Annotations(last_modified=iso_time(item.time)),
            )
            for item in listing.items
            if item.kind == "file"
        ]
        return types.ListResourcesResult(resources=files, next_cursor=listing.cursor)

    async def templates(
        self, context: Context, _: types.PaginatedRequestParams | None
    ) -> types.ListResourceTemplatesResult:
        workspace = self._reach(context)
        templates = [
            types.ResourceTemplate(
                uri_template=uri_of(root).removesuffix("/") + "/{+path}", name=f"A file in {root}"
            )
            for root in workspace.reachable_roots()
        ]
        return types.ListResourceTemplatesResult(resource_templates=templates)

    async def read(
        self, context: Context, params: types.ReadResourceRequestParams
    ) -> types.ReadResourceResult:
        workspace, uri = self._reach(context), params.uri
        contents = await answer(context, lambda: _read(workspace, uri))
        return types.ReadResourceResult(contents=[contents])


async def answer(context: Context, job: Callable[[], T]) -> T:
    """Run a job of the store's, and turn its refusal into the protocol's."""
    try:
        return await in_thread("resources", job)
    except GateError as error:
        code = types.INTERNAL_ERROR if error.code in ("busy", "io_error") else types.INVALID_PARAMS
        if error.code == "not_found" and context.protocol_version not in MODERN_PROTOCOL_VERSIONS:
            code = _NOT_FOUND_BEFORE_2026
        raise MCPError(code, f"{error.code}: {error.message}", {"error": error.code}) from None


def uri_of(path: str) -> str:
    return "file:///" + quote(path.removeprefix("/"), safe="/:")


def path_of(uri: str) -> str:
    for start in ("file:///", "file://localhost/"):
        if uri.startswith(start):
            path = unquote(uri.removeprefix(start), errors="surrogateescape")
            return path if sys.platform == "win32" and path[1:2] == ":" else "/" + path
    raise GateError("invalid_arguments", "A resource's URI is file:// and an absolute path.")


def _read(
    workspace: Workspace, uri: str
) -> types.TextResourceContents | types.BlobResourceContents:
    path = workspace.resolve(path_of(uri))
    if (data := workspace.read_bytes(path, MAX_RESOURCE_BYTES)) is None:
        raise GateError(
            "too_large", f"{workspace.show(path)} is over 5 MB. Read it by pages with read_file."
        )
    kind = mimetypes.guess_type(path)[0] or ""
    if (text := as_text(data)) is None:
        kind = kind or "application/octet-stream"
        return types.BlobResourceContents(uri=uri, mime_type=kind, blob=b64encode(data).decode())
    # By its ending alone, a TypeScript file is a video.
    kind = kind if kind.startswith("text/") or kind.endswith(_TEXT_TYPES) else "text/plain"
    return types.TextResourceContents(uri=uri, mime_type=kind, text=text)
