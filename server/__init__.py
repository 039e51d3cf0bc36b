"""How casgate is reached: the command line, MCP on stdio and HTTP, and the web page."""
