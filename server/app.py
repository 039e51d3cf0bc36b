"""Builds the MCP server on the SDK's low-level class, for any transport."""

from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import asynccontextmanager
from typing import Any

import anyio.to_thread
import mcp_types as types
from mcp.server import Server

from ..store.base.release import RELEASE
from ..store.workspace import Workspace
from ..tools.clients import Results, client_named
from ..tools.tool import Caller, Origin
from ..tools.toolbox import Toolbox, finish
from .hooks.endpoint import TOOL as HOOK_TOOL
from .hooks.endpoint import Endpoint
from .naming import Namer
from .plain_calls import NAME, CallerOf, Context, Shortcut, tool_result
from .resources import Resources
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
    toolbox: Toolbox,
    agent: str | None = None,
    identify: Identify | None = None,
    results: Results | None = None,
    direct: Shortcut | None = None,
) -> Server[Any]:
    namer = Namer(agent)
    # Hooks speak of the files on their own machine, so they are not offered over HTTP.
    hooks = None if identify else Endpoint(workspace, namer)

    @asynccontextmanager
    async def lifespan(_: Server[Any]) -> AsyncGenerator[None]:
        try:
            yield
        finally:
            if hooks:
                hooks.close()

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
        caller_of = callers_of(context)
        started = direct.accepted(context, params, caller_of) if direct else None
        if hooks and params.name == HOOK_TOOL:
            event, meta = params.arguments or {}, dict(context.meta or {})
            text = await anyio.to_thread.run_sync(hooks.answer, event.get("casgate"), event, meta)
            return {"content": [{"type": "text", "text": text}], "resultType": "complete"}
        if started:
            caller, call = started
            return tool_result(await finish(call), caller.client.results)
        caller = caller_of(context.meta or {})._replace(progress=context.session.report_progress)
        if identify:
            caller = caller.coming_from(identify(context))
        reply = await toolbox.call(params.name, params.arguments or {}, caller)
        return tool_result(reply, caller.client.results)

    def reach_of(context: Context) -> Workspace:
        return identify(context).workspace if identify else workspace

    resources, subscriptions = Resources(reach_of), Subscriptions(reach_of)
    server = _Server(
        NAME,
        version=RELEASE,
        instructions=toolbox.instructions(workspace.roots),
        lifespan=lifespan,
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
