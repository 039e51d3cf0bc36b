"""Two agents of the OpenAI Agents SDK run into a conflict and out of it."""

import asyncio

from agents import Agent, Runner, set_tracing_disabled
from agents.mcp import MCPServerStdio
from agents.testing import ModelCall, ModelStep, ScriptedModel, assistant_message, function_call
from scenario import TASKS, Scenario, scenario

MAX_TURNS = 20


async def run_agent(name: str, scene: Scenario) -> None:
    server = MCPServerStdio(
        {"command": scene.command, "args": scene.arguments(name)},
        # The default, 5 s, covers the start and every call. A write may wait 4 s for the lock, and
        # wait_for_change and claim_files wait for as long as the model asks.
        client_session_timeout_seconds=330,
        # These retries resend a call that timed out. An append that had landed would land twice.
        max_retry_attempts=0,
        cache_tools_list=True,
    )
    async with server:
        agent = Agent(
            name,
            # The SDK does not pass on a server's instructions by itself.
            instructions=server.session.instructions,
            model=scripted_model(name, scene),  # Or a real one, by name.
            mcp_servers=[server],
        )
        # A conflict is an ordinary tool result, and costs a turn. The default is 10 turns.
        await Runner.run(agent, scene.prompt(name), max_turns=MAX_TURNS)


def scripted_model(name: str, scene: Scenario) -> ScriptedModel:
    async def respond(call: ModelCall) -> list:
        outputs = [item["output"] for item in call.input if "output" in item]
        step = await scene.next_call(name, [output[0]["text"] for output in outputs])
        if step is None:
            return [assistant_message("Done.")]
        return [function_call(*step, call_id=f"call-{len(outputs)}")]

    return ScriptedModel([ModelStep.respond(respond)] * MAX_TURNS)


async def main() -> None:
    set_tracing_disabled(True)
    with scenario() as scene:
        await asyncio.gather(*(run_agent(name, scene) for name in TASKS))


asyncio.run(main())
