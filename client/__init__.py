"""casgate's tools for Python programs, over MCP or in process."""

from . import errors, results
from .asynchronous import AsyncClaim, AsyncClient
from .blocking import Claim, Client
from .changes import Change, Edit, Resolution
from .errors import Claimed, Conflict, Error
from .retry import Retry
from .transports import Http, InProcess, Stdio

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
    "errors",
    "results",
]
