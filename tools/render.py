"""Makes small pieces of the text that a model reads."""

import json
from collections.abc import Iterable, Mapping
from typing import Any


def one_line(text: str) -> str:
    """Quote a name or a note if it could pass for more than one line of a result."""
    return text if text.isprintable() else json.dumps(text, ensure_ascii=not _is_unicode(text))


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 'es' if noun.endswith('sh') else 's'}"


def block(title: str, text: str) -> str:
    return f"{title}\n{text}" if text.endswith("\n") else f"{title}\n{text}\n"


def clash_hint(clash: Mapping[str, Any]) -> str | None:
    if clash.get("same"):
        return "both sides made this same change. If both should count, give the sum as `text`."
    if clash.get("added"):
        return 'both sides added this. take "both" keeps theirs, then yours; `text` replaces both.'
    return None


def clash_blocks(clashes: Iterable[Mapping[str, Any]]) -> str:
    parts: list[str] = []
    hints: set[str | None] = {None}
    for clash in clashes:
        parts.append(f"clash {json.dumps(clash['clash'], ensure_ascii=False)}")
        parts.append("\n" if (hint := clash_hint(clash)) in hints else f": {hint}\n")
        hints.add(hint)
        parts += (
            block(f"[{side}]", clash[side])
            for side in ("base", "current", "yours")
            if clash[side] or side != "base"
        )
    return "".join(parts)


def _is_unicode(text: str) -> bool:
    return not any("\ud800" <= character <= "\udfff" for character in text)
