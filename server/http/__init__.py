"""This package serves MCP on Streamable HTTP, behind bearer tokens."""
