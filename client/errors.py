"""Defines an exception for each error code, and one for a server that is out of reach."""

from collections.abc import Sequence
from typing import Any, ClassVar

from .results import Attempt, Clash


class Error(Exception):
    """This is the base of them all. Unless it is an `OutcomeUnknown`, nothing was written."""

    code: ClassVar[str] = "error"
    resent = False
    """The call was sent more than once, because an earlier answer was lost or unclear."""
    attempts: Sequence[Attempt] = ()
    """An `update` had made these attempts by then."""

    def __init__(self, message: str, /, **fields: Any) -> None:
        super().__init__(message)
        self.message = message
        self.fields = fields
        """This holds all that the server sent with it, as JSON values."""
        declared = (name for name in fields if hasattr(type(self), name))
        vars(self).update({name: fields[name] for name in declared})


class Refused(Error):
    """A change was refused for concurrency. `resolve` can land its draft."""

    draft: str | None = None


class _Stale(Refused):
    path: str | None = None
    current_version: str | None = None
    current_number: int | None = None
    changed_by: str | None = None
    diff: str | None = None
    """It leads from the version that was sent to the current one."""
    diff_shown: bool = False
    mergeable: bool | None = None
    more_clashes: int = 0
    """This many did not fit in `clashes`. They come once those are resolved."""
    moved_to: str | None = None
    stale: Sequence[str] = ()
    """These files are in the way of a commit of several."""

    def __init__(self, message: str, /, **fields: Any) -> None:
        super().__init__(message, **fields)
        self.clashes = [Clash.model_validate(each) for each in fields.get("clashes", ())]


class Conflict(_Stale):
    code = "conflict"


class StaleContent(_Stale):
    code = "stale_content"


class SuspectWrite(_Stale):
    code = "suspect_write"


class PartialRead(Refused):
    code = "partial_read"


class InvalidVersion(Refused):
    code = "invalid_version"


class Claimed(Refused):
    code = "claimed"
    holder: str | None = None
    expires: str | None = None
    ticket: str | None = None


class NoMatch(Error):
    code = "no_match"
    changed_by: str | None = None
    line: int | None = None
    current: str | None = None
    nearest: str | None = None


class AmbiguousMatch(Error):
    code = "ambiguous_match"
    lines: Sequence[int] = ()


class Busy(Error):
    code = "busy"


class OutcomeUnknown(Error):
    """The same call with `idempotency_key` settles it, and lands at most once."""

    code = "outcome_unknown"
    idempotency_key: str | None = None


class NotFound(Error):
    code = "not_found"
    moved_to: str | None = None
    look_alike: str | None = None
    draft: str | None = None


class NotAllowed(Error):
    code = "not_allowed"


class NotText(Error):
    code = "not_text"


class TooLarge(Error):
    code = "too_large"
    draft: str | None = None


class InvalidArguments(Error):
    code = "invalid_arguments"
    draft: str | None = None


class IoError(Error):
    code = "io_error"


class Unreachable(Error):
    """The server did not start, or gave no answer."""

    code = "unreachable"


def error_of(data: dict[str, Any]) -> Error:
    """Make the exception for a tool's error."""
    fields = {name: value for name, value in data.items() if name not in ("error", "message")}
    return _BY_CODE.get(data["error"], Error)(data["message"], **fields)


_BY_CODE: dict[str, type[Error]] = {
    kind.code: kind
    for base in (Error, Refused, _Stale)
    for kind in base.__subclasses__()
    if "code" in vars(kind)
}
