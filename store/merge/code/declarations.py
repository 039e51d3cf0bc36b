"""Lists the named units of a source file."""

from collections.abc import Iterator

from ..outcome import Budget
from ..units import dotted
from .bodies import Body, bodies, file_body
from .members import members
from .source import Source
from .table import Scope

_UNLISTED = ("import", "export")


def declarations(source: Source, budget: Budget) -> Iterator[tuple[str, str, int, int]]:
    """Yield the address, kind, start and end of each declaration, ahead of those inside it."""
    return _walk(source, file_body(source), "", "", budget)


def _walk(
    source: Source, body: Body, path: str, owner: str, budget: Budget
) -> Iterator[tuple[str, str, int, int]]:
    for member in members(source, body, budget):
        address, kind, name = path, owner, member.name
        if name and member.free and name.kind not in _UNLISTED:
            address, kind = dotted(path, name.label or name.key), name.kind
            in_type = owner in ("class", "type", "impl") or "." in name.key
            shown = "method" if kind == "function" and in_type else kind
            yield address, shown, member.start, member.end
        elif name or body.scope is not Scope.DECLARATIONS:
            continue
        for inner in bodies(source, member.nodes, budget) if kind != "function" else ():
            # Keys are listed only where they have an owner to be addressed by.
            if inner.scope in (Scope.DECLARATIONS, Scope.STATEMENTS) or address != path:
                yield from _walk(source, inner, address, kind, budget)
