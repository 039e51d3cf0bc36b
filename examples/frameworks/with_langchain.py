"""Two LangChain agents run into a conflict and out of it."""

import asyncio
from datetime import timedelta

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_mcp_adapters.client import MultiServerMCPClient
from langchain_mcp_adapters.tools import load_mcp_tools
from langsmith import tracing_context
from scenario import TASKS, Scenario, scenario


async def run_agent(name: str, scene: Scenario) -> None:
    connection = {
        "transport": "stdio",
        "command": scene.command,
        "args": scene.arguments(name),
        # There is no limit by default. wait_for_change and claim_files wait for as long as the
        # model asks, so leave room for that.
        "session_kwargs": {"read_timeout_seconds": timedelta(seconds=330)},
    }
    client = MultiServerMCPClient({"files": connection})
    # Hold one session: the tools of client.get_tools() start a server for every call.
    async with client.session("files", auto_initialize=False) as session:
        hello = await session.initialize()
        agent = create_agent(
            ScriptedModel(name=name, scene=scene),  # Or a real one, by name.
            # The model must see a conflict, since its text says what to call next. It needs no
            # retry middleware, which could only send the same stale write again.
            await load_mcp_tools(session, handle_tool_errors=True),
            # The adapter does not pass on a server's instructions by itself.
            system_prompt=hello.instructions,
        )
        await agent.ainvoke({"messages": [("user", scene.prompt(name))]})


class ScriptedModel(BaseChatModel):
    scene: Scenario

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *args, **options) -> ChatResult:
        raise NotImplementedError("MCP tools are async, so use ainvoke.")

    async def _agenerate(self, messages, *args, **options) -> ChatResult:
        results = [str(message.text) for message in messages if isinstance(message, ToolMessage)]
        step = await self.scene.next_call(self.name, results)
        calls = [{"name": step[0], "args": step[1], "id": f"call-{len(results)}"}] if step else []
        message = AIMessage("" if step else "Done.", tool_calls=calls)
        return ChatResult(generations=[ChatGeneration(message=message)])


async def main() -> None:
    with tracing_context(enabled=False), scenario() as scene:
        await asyncio.gather(*(run_agent(name, scene) for name in TASKS))


asyncio.run(main())
