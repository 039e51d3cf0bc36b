"""Defines the one exception that callers are meant to see, and the signal to plan again."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

Code = Literal[
    "conflict",
    "stale_content",
    "partial_read",
    "invalid_version",
    "suspect_write",
    "claimed",
    "no_match",
    "ambiguous_match",
    "busy",
    "outcome_unknown",
    "not_found",
    "not_allowed",
    "not_text",
    "too_large",
    "invalid_arguments",
    "io_error",
]
Reason = Literal[
    "missing",
    "removed",
    "no_version",
    "own_claim",
    "no_unit",
    "no_name",
    "in_use",
    "preview_changed",
    "cancelled",
    "inseparable",
    "git_clash",
    "unsure",
    "not_run",
]
"""It tells apart the causes of one code that call for different advice."""


class Shown(NamedTuple):
    """Says what an error shows of a file's version."""

    path: str
    number: int
    digest: bytes | None
    lines: tuple[int, int] | None = None
    """It shows these lines, or else all that has changed since its caller's version."""
    since: int = 0
    """That version has this number, if it does not prove that its holder knows all before it."""


class GateError(Exception):
    """Reports a refusal or a fault. `message` names the cause, and `fields` are plain JSON values.

    The message names no tool, since only the caller knows which ones are on offer.
    """

    def __init__(
        self, code: Code, message: str, *, reason: Reason | None = None, **fields: Any
    ) -> None:
        super().__init__(message)
        self.code: Code = code
        self.message = message
        self.reason: Reason | None = reason
        self.fields = fields
        self.path = ""
        """The error is about this real path, if that is known."""
        self.shown: Sequence[Shown] = ()

    def as_json(self) -> dict[str, Any]:
        return {"error": self.code, "message": self.message} | self.fields


class Stuck(GateError):
    """A commit that can neither be finished nor taken back for now is in the way."""

    def __init__(self, message: str, keys: list[str]) -> None:
        super().__init__("io_error", message)
        self.keys = keys
        """A call with one of these idempotency keys is that very commit."""


class TooMany(GateError):
    """An undo is too large for one commit."""

    def __init__(self, message: str) -> None:
        super().__init__("too_large", message)
        self.parts: list[tuple[int, ...]] = []
        """It can be made in parts with the versions of these ids, in this order."""


class Raced(Exception):
    """What a snapshot showed no longer holds. Nothing was changed: look again."""


def preview_changed() -> GateError:
    """Return the error for a confirmation whose token is not that of the plan."""
    return GateError(
        "conflict",
        "This would no longer do what its preview showed.",
        reason="preview_changed",
        preview_changed=True,
    )


def outcome_unknown(cause: str, key: str | None) -> GateError:
    """Return the error for a commit that may have landed, and that has this idempotency key."""
    how = (
        "Send the same call again with the same `idempotency_key`: it lands at most once."
        if key
        else "Read the file again to see; it is wholly old or wholly new."
    )
    return GateError("outcome_unknown", f"{cause} {how}")
