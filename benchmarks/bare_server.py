"""The floor: the SDK's low-level server around plain file calls, with no guard and no fsync."""

from pathlib import Path

import anyio
from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server


async def list_tools(*_: object) -> types.ListToolsResult:
    tools = [types.Tool(name=name, input_schema={"type": "object"}) for name in ("read", "write")]
    return types.ListToolsResult(tools=tools)


async def call_tool(_: object, call: types.CallToolRequestParams) -> types.CallToolResult:
    arguments = call.arguments or {}
    file = Path(arguments["path"])
    if call.name == "read":
        text = file.read_bytes().decode()
    else:
        text = str(file.write_bytes(arguments["content"].encode()))
    return types.CallToolResult(content=[types.TextContent(type="text", text=text)])


async def serve() -> None:
    server = Server("bare", on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as (reader, writer):
        await server.run(reader, writer, server.create_initialization_options())


if __name__ == "__main__":
    anyio.run(serve)
