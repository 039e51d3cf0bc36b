"""The floor for HTTP: `bare_server`'s tools on the SDK's stateless transport, with no token."""

import socket
import sys

import uvicorn
from mcp.server import Server

from .bare_server import call_tool, list_tools


def main() -> None:
    server = Server(
        "bare",
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        get_tool_input_schema=lambda _: None,
    )
    app = server.streamable_http_app(json_response=True, stateless_http=True)
    listener = socket.create_server(("127.0.0.1", 0), backlog=2048)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    print(f"serving http://127.0.0.1:{listener.getsockname()[1]}/mcp", file=sys.stderr, flush=True)
    uvicorn.Server(
        uvicorn.Config(app, loop="asyncio", log_level="error", timeout_keep_alive=75)
    ).run([listener])


if __name__ == "__main__":
    main()
