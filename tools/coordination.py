"""The tools by which agents take turns and wait for each other."""

from .claims import CLAIM_FILES
from .tool import Tool

TOOLS: tuple[Tool, ...] = (CLAIM_FILES,)
