"""Two pydantic-ai agents run into a conflict and out of it."""

import asyncio

from fastmcp.client.transports import StdioTransport
from pydantic_ai import Agent
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.messages import ModelMessage, ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import AgentInfo, FunctionModel
from scenario import TASKS, Scenario, scenario


async def run_agent(name: str, scene: Scenario) -> None:
    files = MCPToolset(
        StdioTransport(scene.command, scene.arguments(name), keep_alive=False),
        # The default, 5 s, is too short when many servers start at once.
        init_timeout=60,
        # wait_for_change and claim_files wait for as long as the model asks.
        read_timeout=330,
        # By default an error uses up the tool's one retry, so a second conflict in a row would end
        # the run. This shows each error to the model, and spends no retry.
        tool_error_behavior="failed",
        include_instructions=True,
    )
    agent = Agent(scripted_model(name, scene), toolsets=[files])  # Or a real model, by name.
    agent.instrument = False
    async with agent:
        await agent.run(scene.prompt(name))


def scripted_model(name: str, scene: Scenario) -> FunctionModel:
    async def respond(messages: list[ModelMessage], _: AgentInfo) -> ModelResponse:
        parts = [part for message in messages for part in message.parts]
        results = [part.content for part in parts if isinstance(part, ToolReturnPart)]
        step = await scene.next_call(name, results)
        return ModelResponse([ToolCallPart(*step) if step else TextPart("Done.")])

    return FunctionModel(respond)


async def main() -> None:
    with scenario() as scene:
        await asyncio.gather(*(run_agent(name, scene) for name in TASKS))


asyncio.run(main())
