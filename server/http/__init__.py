"""MCP on Streamable HTTP, behind bearer tokens."""
