"""The tools by which agents take turns and wait for each other."""

from .claims import CLAIM_FILES
from .tool import Tool
from .waiting import WAIT_FOR_CHANGE

TOOLS: tuple[Tool, ...] = (WAIT_FOR_CHANGE, CLAIM_FILES)
