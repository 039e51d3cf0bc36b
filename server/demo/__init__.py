"""Runs the lost-update experiment, through a bare MCP client."""
