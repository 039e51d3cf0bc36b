"""Builds the MCP server on the SDK's low-level class, for any transport."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import Any

import anyio.to_thread
import mcp_types as types
from anyio.lowlevel import checkpoint_if_cancelled
from mcp.server import Server
from msgspec import json

from ..store.base.release import RELEASE
from ..store.workspace import Workspace
from ..tools.clients import Results, client_named
from ..tools.tool import Caller, Origin, ToolCall
from .hooks.endpoint import TOOL as HOOK_TOOL
from .hooks.endpoint import Endpoint
from .naming import Namer
from .plain_calls import NAME, CallerOf, Context, Shortcut, tool_result
from .resources import Resources
from .scheduler import Scheduler
from .subscriptions import Subscriptions

Identify = Callable[[Context], Origin]


class _Server(Server[Any]):
    def get_capabilities(self, *args: Any, **options: Any) -> types.ServerCapabilities:
        """The SDK would promise news of both lists, and so have every client hold a stream open."""
        capabilities = super().get_capabilities(*args, **options)
        for each in (capabilities.tools, capabilities.resources):
            if each:
                each.list_changed = False
        return capabilities


def build_server(
    workspace: Workspace,
    scheduler: Scheduler,
    hooks: Endpoint | None = None,
    identify: Identify | None = None,
    results: Results | None = None,
    direct: Shortcut | None = None,
) -> Server[Any]:
    """Hooks speak of the files on their own machine, so HTTP has none."""
    toolbox, namer = scheduler.toolbox, hooks.namer if hooks else Namer()

    def callers_of(context: Context) -> CallerOf:
        if client := context.session.client_params:
            name = client.client_info.name
            known = client_named(name, client.client_info.title, results)
        else:
            name, known = "", client_named(_user_agent(context), None, results)

        def caller_of(meta: Mapping[str, Any]) -> Caller:
            who = namer.of_call(name, meta)
            return Caller(workspace, who.name, None, None, who.conversation, known)

        return caller_of

    async def list_tools(
        context: Context, _: types.PaginatedRequestParams | None
    ) -> types.ListToolsResult:
        if hooks and (client := context.session.client_params):
            hooks.meet(client.client_info.name)
        return types.ListToolsResult.model_validate({"tools": toolbox.definitions})

    async def call_tool(context: Context, params: types.CallToolRequestParams) -> Any:
        caller_of, arguments = callers_of(context), params.arguments or {}
        with direct.accepted(context, caller_of) if direct else nullcontext():
            if hooks and params.name == HOOK_TOOL:
                meta = dict(context.meta or {})
                reply = await anyio.to_thread.run_sync(hooks.call, arguments, meta)
                await anyio.to_thread.run_sync(reply.learn)  # A cancelled call stops before this.
                return tool_result(reply, "text")
            caller = caller_of(context.meta or {})
            caller = caller._replace(progress=context.session.report_progress)
            if origin := identify and identify(context):
                caller = caller.coming_from(origin)
            reply = await scheduler.call(ToolCall(params.name, arguments, caller))
        result = tool_result(reply, caller.client.results)
        # Only a reply that will go out may teach. The SDK answers for one that is not JSON.
        json.encode(result)
        await checkpoint_if_cancelled()
        if not (origin and origin.has_hung_up()):
            reply.learn()
        return result

    def reach_of(context: Context) -> Workspace:
        return identify(context).workspace if identify else workspace

    resources, subscriptions = Resources(reach_of), Subscriptions(reach_of)
    server = _Server(
        NAME,
        version=RELEASE,
        instructions=toolbox.instructions(workspace.roots),
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        on_list_resources=resources.page,
        on_list_resource_templates=resources.templates,
        on_read_resource=resources.read,
        on_subscribe_resource=subscriptions.subscribe,
        on_unsubscribe_resource=subscriptions.unsubscribe,
        on_subscriptions_listen=subscriptions.listen,
    )
    server.middleware.clear()  # The SDK's tracing, which every call would pay for.
    return server


def _user_agent(context: Context) -> str:
    """Before the 2026 protocol, a call over HTTP has only this header to name its client."""
    return getattr(context.request, "headers", {}).get("user-agent", "").partition("/")[0]
