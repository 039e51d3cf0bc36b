"""Answers questions about what each side did to the units of one body."""

import re
from functools import cached_property

from ..outcome import Budget
from ..script import EditScript
from ..sequence import Entry
from .formatting import plain
from .level import Level
from .members import Member

SIDES = (1, 2)
_PURPOSE = re.compile(r"(?:im|ex)port (type)\b|impl\b[^{]*?(\w+)(?:<[^{]*>)? for ")
_WORD_OR_NOT = re.compile(r"(\w+)")


class Changes:
    """A side is 1 for current and 2 for yours, which is also its place in an `Entry`."""

    def __init__(
        self, level: Level, names: list[list[str]], scripts: list[EditScript], budget: Budget
    ) -> None:
        self.level, self.names, self.scripts, self.budget = level, names, scripts, budget
        self.touched = scripts[0].touched | scripts[1].touched
        self._same: dict[tuple[int, int, int], bool] = {}

    def texts(self, entry: Entry) -> list[str]:
        places = zip(self.level.versions, entry, strict=True)
        return [units.texts[n] if n >= 0 else "" for units, n in places]

    def version(self, entry: Entry) -> int:
        """Return the version that has the unit as it will be, or as it was if it is deleted."""
        base, current, _ = self.texts(entry)
        choices = (2, 1, 0) if current == base else (1, 2, 0)
        return next(version for version in choices if entry[version] >= 0)

    def member(self, entry: Entry) -> Member:
        version = self.version(entry)
        return self.level.members[version][entry[version]]

    def places(self, side: int, entry: Entry) -> bool:
        """Tell whether a side added the unit, or moved it."""
        return entry[side] >= 0 and (entry[0] < 0 or entry[side] in self.scripts[side - 1].moved)

    def edits(self, side: int, entry: Entry) -> bool:
        """Tell whether a side added the unit, deleted it or changed its text."""
        texts = self.texts(entry)
        return texts[side] != texts[0]

    def stays(self, entry: Entry) -> bool:
        """Tell whether both sides left the unit where it was."""
        if entry[0] >= 0 and entry[0] not in self.touched:
            return True
        return min(entry) >= 0 and not (self.places(1, entry) or self.places(2, entry))

    def is_same_unit(self, side: int, entry: Entry) -> bool:
        """Tell whether a side's unit is surely the base's, and not one that looks like it."""
        if (pair := (side, entry[0], entry[side])) not in self._same:
            self._same[pair] = self._is_same_unit(*pair)
        return self._same[pair]

    def _is_same_unit(self, side: int, i: int, j: int) -> bool:
        script, old, new = self.scripts[side - 1], self.level.versions[0], self.level.versions[side]
        if self._purpose(0, i) != self._purpose(side, j):
            return False
        rivals = [k for k in self._rewritten[side] if k != j]
        self.budget.spend(5 * len(rivals))
        if i not in script.replaced:
            # Where a unit's old text now has another name, its own name proves nothing.
            others = {self._without_name(side, k) for k in rivals if "\n" in old.texts[i]}
            return not others or self._without_name(0, i) not in others
        rivals = [k for k in rivals if self.names[side][k] not in self._old_names]
        others = [old.texts[k] for k in script.touched if k != i] + [new.texts[k] for k in rivals]
        opening = _first_line(old.texts[i])
        is_kept = opening == _first_line(new.texts[j]) and not self.level.members[0][i].name
        is_kept = is_kept and opening not in map(_first_line, others)
        if (rivals or not is_kept) and script.shares_lines(i, j):
            return not any(script.shares_lines(i, k) for k in rivals)
        return is_kept

    def _purpose(self, version: int, index: int) -> str:
        """Return what limits a unit's members: the trait of an `impl`, or `type` in an import."""
        member = self.level.members[version][index]
        if member.kind not in ("impl", "import", "export"):
            return ""
        found = _PURPOSE.match(self.level.sources[version].text(member.nodes[0]))
        return found[1] or found[2] if found else ""

    def _without_name(self, version: int, index: int) -> str:
        name = self.level.members[version][index].name
        text = self.level.versions[version].texts[index]
        own = (name.label or name.key).rpartition(".")[2] if name else ""
        if not own.isidentifier():
            return plain(text.replace(own, ""))
        return plain("".join(word for word in _WORD_OR_NOT.split(text) if word != own))

    @cached_property
    def _old_names(self) -> set[str]:
        return set(self.names[0])

    @cached_property
    def _rewritten(self) -> dict[int, list[int]]:
        """Map each side to the indices of its units whose text the base does not have."""
        old = set(self.level.versions[0].texts)
        versions = self.level.versions
        return {
            n: [j for j, text in enumerate(versions[n].texts) if text not in old] for n in SIDES
        }


def _first_line(text: str) -> str:
    return plain(text.partition("\n")[0])
