"""Gives Python programs casgate's tools, over MCP or in process."""

from . import errors, results
from .agent_sdk import claude_agent_options
from .asynchronous import AsyncClaim, AsyncClient
from .blocking import Claim, Client
from .errors import Claimed, Conflict, Error
from .retry import Retry
from .transports import Http, InProcess, Stdio
from .types import Change, Edit, Resolution

__all__ = [
    "AsyncClaim",
    "AsyncClient",
    "Change",
    "Claim",
    "Claimed",
    "Client",
    "Conflict",
    "Edit",
    "Error",
    "Http",
    "InProcess",
    "Resolution",
    "Retry",
    "Stdio",
    "claude_agent_options",
    "errors",
    "results",
]
