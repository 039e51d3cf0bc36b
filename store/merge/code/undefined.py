"""Finds the uses of names that a merge would leave without a definition above them."""

import re
from collections.abc import Iterator

from .changes import SIDES
from .members import Member
from .merged import WORD, Collision, Merged
from .uses import bound_in_header, is_orphaned, is_used_anew, lost_members

_AS_TYPE = re.compile(r"[{,]\s*type (\w+)")
_FOR_TYPES = re.compile(r"if (?:\w+\.)?TYPE_CHECKING:|import type ")


def still_used(merged: Merged) -> Iterator[Collision]:
    """Find names that one side removed, with all their uses, and the other uses anew."""
    for at in merged.changed:
        entry = merged.entries[at]
        if entry[0] < 0 or (old := merged.members[0][entry[0]]).kind in ("case", "test"):
            continue
        scopes = [merged.bodies, merged.files] if old.free else [merged.bodies]
        for side in SIDES:
            kept = merged.members[side][entry[side]].defines if entry[side] >= 0 else ()
            edited = merged.changes.texts(entry)[side]
            lost = lost_members(merged.changes.level.sources[0], old, edited, merged.budget)
            if old.kind == "import":
                lost |= {*_AS_TYPE.findall(edited)} - {*_AS_TYPE.findall(old.text)}
            for name in sorted({*old.defines} - {*kept} | lost):
                used = any(is_orphaned(name, side, own, merged.budget) for own in scopes)
                used = used or _is_used_as_member(merged, side, name, old)
                if old.kind == "import" and _is_unimported(merged, side, name):
                    # The side's own uses prove nothing, since it may now import it further in.
                    used = used or is_used_anew(name, 3 - side, merged.bodies, merged.budget)
                elif old.kind == "function":
                    used = used or _is_called_without_function(merged, side, name)
                elif old.kind == "import":
                    used = used or _is_called_without_import(merged, side, name)
                if used:
                    yield Collision(at, at, remark=f" ({name} is still used)")


def _is_used_as_member(merged: Merged, side: int, name: str, old: Member) -> bool:
    """Tell whether only the other side has an `a.name`, which no local namesake could serve."""
    if old.name and name not in old.defines:
        access = rf"\.|->|\b{re.escape(old.name.label or old.name.key)}::"
    elif old.free and merged.bodies != merged.files and name not in merged.defined[side]:
        access = r"\b(?:this|self|Self)(?:\.|::|->)"
    else:
        return False
    merged.budget.spend(len(merged.bodies[0]) / 100)
    use = re.compile(rf"(?:{access}){re.escape(name.lstrip('$'))}\b")
    if not (found := len(use.findall(merged.bodies[3 - side]))):
        return False
    return found > len(use.findall(merged.bodies[0])) and not use.search(merged.bodies[side])


def _is_unimported(merged: Merged, side: int, name: str) -> bool:
    """Tell whether a side dropped an import, or traded a module for its member of the same name."""
    was, now = (f"from {name} import {name}" in merged.bodies[n] for n in (0, side))
    return name not in merged.defined[side] or was != now


def _is_called_without_function(merged: Merged, side: int, name: str) -> bool:
    """Tell whether a side took a function from a Python file's top, and the other calls it anew."""
    is_module = merged.changes.level.sources[0].language.indented and merged.bodies == merged.files
    if not is_module or name in merged.defined[side]:
        return False
    merged.budget.spend(len(merged.bodies[0]) / 200)
    calls = [body.count(f"{name}(") - body.count(f".{name}(") for body in merged.bodies]
    return calls[3 - side] > calls[0] and is_used_anew(name, 3 - side, merged.bodies, merged.budget)


def _is_called_without_import(merged: Merged, side: int, name: str) -> bool:
    """Tell whether a side keeps an import for a type checker alone, and the other calls it anew."""
    calls = [body.count(f"{name}(") for body in merged.bodies]
    owners = (member for member in merged.members[side] if name in member.defines)
    codes = (merged.code(member, side) for member in owners)
    return calls[3 - side] > calls[0] and all(
        _FOR_TYPES.match(code) or name in _AS_TYPE.findall(code) for code in codes
    )


def unbound(merged: Merged) -> Iterator[Collision]:
    """Find parameters and the like that one side removed, and the other uses anew."""
    source = merged.changes.level.sources[0]
    for at in merged.changed:
        texts = merged.changes.texts(merged.entries[at])
        if len({"", *texts}) < 4:
            continue
        old = merged.members[0][merged.entries[at][0]]
        for name in sorted(bound_in_header(source, old, texts, merged.budget)):
            if any(is_orphaned(name, side, texts, merged.budget) for side in SIDES):
                yield Collision(at, at, remark=f" ({name} is still used)")


def used_too_early(merged: Merged) -> Iterator[Collision]:
    """Find new uses of a name that the other side's order would put above its definition."""
    changes, entries = merged.changes, merged.entries
    if not any(script.moved for script in changes.scripts) and not any(
        entries[at][0] < 0 <= min(entries[at][1:]) for at in merged.changed
    ):
        return
    for side in SIDES:
        defined = {
            name: at
            for at, entry in enumerate(entries)
            if entry[side] >= 0
            for name in merged.members[side][entry[side]].defines
        }
        for at in merged.changed:
            texts = changes.texts(entries[at])
            if texts[side] not in (texts[0], texts[3 - side]):
                for word in {*WORD.findall(texts[side])} - {*WORD.findall(texts[0])}:
                    later = defined.get(word, at)
                    if later > at and entries[later][side] < entries[at][side]:
                        yield Collision(at, later)
