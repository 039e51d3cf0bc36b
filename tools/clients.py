"""Says which form of a result each known client uses, and how large a result it takes whole."""

from typing import Literal, NamedTuple

Results = Literal["text", "structured", "both"]
PYTHON_CLIENT = "casgate.client"
"""casgate's own client gives this as its title, since any program may be called `python`."""


class Client(NamedTuple):
    results: Results = "both"
    max_bytes: int | None = None
    """A page has at most this much text, since the client would cut it or move it to a file."""


_KNOWN = {
    "claude-code": Client("text", 42_000),  # Its limit is 50,000 characters.
    "claude-ai": Client("text"),
    "codex-mcp-client": Client("text", 32_000),  # It cuts at about 40 KB.
    "gemini-cli-mcp-client": Client("text", 35_000),  # It cuts at 40,000 characters.
    "opencode": Client("text", 42_000),  # It cuts at 50 KB.
    "pi": Client("text", 16_000),  # It cuts at 20 KB.
    "cursor-vscode": Client("text"),
    "visual studio code": Client("text", 7_000),  # Its limit is 8 KB.
}


def client_named(name: str, title: str | None = None, results: Results | None = None) -> Client:
    """Return what suits a client. `results` is the user's own choice of form."""
    known = _KNOWN.get(name.lower().removesuffix(" - insiders"), Client())
    if title == PYTHON_CLIENT:
        return Client("both" if results == "both" else "structured")  # It cannot use text alone.
    if results == "both" and known.max_bytes:
        return Client(results, known.max_bytes // 2)
    return known._replace(results=results or known.results)
