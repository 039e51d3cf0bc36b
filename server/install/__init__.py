"""Adds casgate to an MCP client's configuration."""
