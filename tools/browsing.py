"""list_files and search_files."""

from .tool import Tool

TOOLS: tuple[Tool, ...] = ()
