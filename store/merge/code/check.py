"""Checks that a merged source file parses, and that it says what its parts said."""

from collections import Counter
from collections.abc import Container

from ..outcome import Budget, GiveUp
from .abridge import abridged
from .bodies import bodies, file_body
from .items import repeated_items
from .members import members
from .python import python_error_line
from .source import Source


def check(
    merged: Source,
    sides: list[Source],
    unchanged: set[str],
    seams: list[tuple[str, str]],
    budget: Budget,
) -> None:
    """Raise GiveUp if the merged file has a fault that neither side has.

    The `unchanged` units were taken whole. Each seam is two texts that must stay separate units.
    """
    text = merged.whole
    if (line := _error_line(merged, sides, budget)) and not any(
        side.error_line() for side in sides
    ):
        shown = (
            text.split("\n", line)[line - 1 :][0].strip()[:80] if line <= text.count("\n") else ""
        )
        name = merged.language.name
        raise GiveUp(
            "invalid", f"The merged text would not be valid {name}, at line {line}: {shown}"
        )
    survey = _Survey(merged, unchanged, budget)
    repeated = survey.repeated
    for side in sides:
        repeated -= _Survey(side, survey.skipped, budget).repeated if repeated else set[str]()
    if repeated:
        raise GiveUp("invalid", f"The merged text would define '{min(repeated)[:100]}' twice.")
    for above, below in seams:
        budget.spend(len(text) / 2000)
        at = merged.data.find((above + below).encode(errors="surrogatepass"))
        start = at + len(above.encode(errors="surrogatepass"))
        if (
            at >= 0
            and start not in survey.starts
            and not any(above + below in s.whole for s in sides)
        ):
            shown = below.strip().partition("\n")[0][:80]
            raise GiveUp("invalid", f"In the merged text, '{shown}' would join the code above it.")


def _error_line(merged: Source, sides: list[Source], budget: Budget) -> int | None:
    if merged.language.indented:
        budget.spend(len(merged.whole) / 10)
        if not python_error_line(abridged(merged, sides, budget)):
            return None
    return merged.error_line()


class _Survey:
    """Notes where the units of a file start, and the names that a scope or a list has twice."""

    def __init__(self, source: Source, skip: Container[str], budget: Budget) -> None:
        self.starts: set[int] = set()
        self.repeated: set[str] = set()
        self.skipped: set[str] = set()
        pending = [file_body(source)]
        while pending:
            units = members(source, pending.pop(), budget)
            self.starts.update([member.start for member in units])
            names = Counter([name for member in units for name in member.defines])
            self.repeated.update([name for name, count in names.items() if count > 1])
            for member in units:
                if member.text in skip:
                    self.skipped.add(member.text)
                else:
                    inner = list(bodies(source, member.nodes, budget))
                    self.repeated.update(repeated_items(source, member.nodes, inner, budget))
                    pending += inner
