"""wait_for_change and claim_files."""

from .tool import Tool

TOOLS: tuple[Tool, ...] = ()
