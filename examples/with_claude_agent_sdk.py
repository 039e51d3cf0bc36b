"""Two agents of the Claude Agent SDK work in one folder, and neither overwrites the other.

Usage: python with_claude_agent_sdk.py FOLDER "ONE TASK" "ANOTHER TASK"
"""

import asyncio
import sys

from claude_agent_sdk import ClaudeAgentOptions, ResultMessage, query

from casgate.client import Stdio, claude_agent_options


async def work(folder: str, task: str) -> None:
    options = ClaudeAgentOptions(
        cwd=folder,
        setting_sources=[],
        allowed_tools=["Read", "Write", "Edit", "Bash", "mcp__casgate"],
        **claude_agent_options(Stdio(folder)),
    )
    async for message in query(prompt=task, options=options):
        if isinstance(message, ResultMessage):
            print(message.result)


async def main(folder: str, *tasks: str) -> None:
    await asyncio.gather(*(work(folder, task) for task in tasks))


asyncio.run(main(*sys.argv[1:]))
