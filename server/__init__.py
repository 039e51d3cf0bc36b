"""casgate is reached through this package: by commands, by MCP on stdio and HTTP, and by a page."""
