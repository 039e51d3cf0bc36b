"""Makes small pieces of the text that a model reads."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

Clashes = Sequence[Mapping[str, Any]]

_HUNK = re.compile(r"^(?=@@ -)", re.MULTILINE)
_CUT = re.compile(r"…(?:\[cut\]|\n\[diff cut\]\n)\Z")


def one_line(text: str) -> str:
    """Quote a name or a note if it could pass for more than one line of a result."""
    if text.isprintable():
        return text
    return json.dumps(text, ensure_ascii=any("\ud800" <= each <= "\udfff" for each in text))


def quoted(text: str) -> str:
    return one_line(f'"{text}"')


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 'es' if noun.endswith('sh') else 's'}"


def block(title: str, text: str) -> str:
    return f"{title}\n{text}" if text.endswith("\n") else f"{title}\n{text}\n"


def clash_hint(clash: Mapping[str, Any]) -> str | None:
    if clash.get("same"):
        return "both sides made this same change. If both should count, give the sum as `text`."
    if clash.get("added") and clash["clash"].rpartition(": ")[2].startswith("file#"):
        return (
            'both sides created it. take "both" keeps a shared header or imports once, then '
            "theirs and yours. `edits` corrects your draft."
        )
    if clash.get("added"):
        return (
            'both sides added this. take "both" keeps theirs, then yours; `text` replaces both. '
            "`edits` corrects your draft."
        )
    return clash.get("cause")


def without_clashes(diff: str, clashes: Clashes) -> str:
    """Leave out the hunks whose changes the clashes show."""
    # A clash over a name lists what the other side removed among its `current` lines.
    shown = {
        "-": (
            each["current" if each.get("cause") and not each["base"] else "base"]
            for each in clashes
        ),
        "+": (each["current"] for each in clashes),
    }
    # A line that the diff has more often than the clashes may be another record's.
    beyond = {
        sign: Counter(_lines(diff, sign)) - Counter(line for t in texts for line in _lines(t))
        for sign, texts in shown.items()
    }
    return "".join(
        hunk
        for hunk in _HUNK.split(diff)
        if not clashes or any(line in beyond[sign] for sign in "-+" for line in _lines(hunk, sign))
    )


def clash_blocks(clashes: Clashes, diff: str, *, with_yours: bool) -> str:
    """Show each clash, without the texts that the `diff` above it has."""
    parts: list[str] = []
    hints: set[str | None] = {None}
    for clash in clashes:
        parts.append(f"clash {json.dumps(clash['clash'], ensure_ascii=False)}")
        parts.append("\n" if (hint := clash_hint(clash)) in hints else f": {hint}\n")
        hints.add(hint)
        if _is_in(diff, clash):
            size = len(clash["current"].splitlines())
            parts.append(
                f"[current] is in the changes above{f' ({size} lines)' if size > 1 else ''}.\n"
            )
        else:
            base, current = (set(_lines(clash[side])) for side in ("base", "current"))
            # A base that is mostly the current text would only repeat that.
            if base and 2 * len(base & current) <= len(base):
                parts.append(block("[base]", clash["base"]))
            if with_yours or not clash.get("same"):
                parts.append(block("[current]", clash["current"] or "(nothing)"))
        if clash.get("yes_or_no") or (with_yours and not clash.get("same")):
            parts.append(block("[yours]", clash["yours"] or "(nothing)"))
    return "".join(parts)


def _is_in(diff: str, clash: Mapping[str, Any]) -> bool:
    """Tell whether a diff has all that the other side changed in a clash."""
    if not diff or (_CUT.search(diff) and not clash.get("cut")):
        return False
    base, current = (set(_lines(clash[side])) for side in ("base", "current"))
    removed, added = ("\n".join(_lines(diff, sign)) for sign in "-+")
    changes = [(removed, base - current), (added, current - base)]
    return base != current and all(line in text for text, lines in changes for line in lines)


def _lines(text: str, sign: str = "") -> list[str]:
    """Return the whole lines that start with a sign, as a clash and a diff both would have them."""
    lines = _CUT.split(text)[0].split("\n")[: -1 if _CUT.search(text) else None]
    bare = (line[len(sign) :].strip(" \t\r,…") for line in lines if line.startswith(sign))
    return list(filter(None, bare))
