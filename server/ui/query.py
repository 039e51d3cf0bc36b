"""Reads the arguments of one of the page's requests."""

import json
from collections.abc import Mapping
from typing import Any

from ...store.base.errors import GateError
from ...store.base.requests import Resolution

MOST_LISTED = 5000
_LARGEST = 10**15


class Arguments:
    def __init__(self, query: Mapping[str, str]) -> None:
        self._query = query

    def __contains__(self, name: str) -> bool:
        return bool(self._query.get(name))

    def text(self, name: str) -> str:
        return self._query.get(name, "")

    def name(self, name: str) -> str | None:
        """Return an agent's name, if one is given."""
        if not self.text(name).isprintable():
            raise GateError("invalid_arguments", f"`{name}` takes an agent's name.")
        return self.text(name) or None

    def number(self, name: str) -> int:
        word = self.text(name)
        if not (word.isascii() and word.isdigit() and len(word) < 20 and 0 < int(word) < _LARGEST):
            raise GateError("invalid_arguments", f"`{name}` takes a whole number from 1.")
        return int(word)

    def optional_number(self, name: str) -> int | None:
        return self.number(name) if name in self else None

    def limit(self, name: str, default: int) -> int:
        return min(self.number(name), MOST_LISTED) if name in self else default

    def resolutions(self) -> dict[str, Resolution]:
        """Return the person's choice for each clash, from the JSON object in `take`."""
        try:
            taken: dict[str, Any] = json.loads(self.text("take") or "{}")
            return {clash: _resolution(choice) for clash, choice in taken.items()}
        except (ValueError, AttributeError, RecursionError):
            why = '`take` maps each clash to yours, current, both or {"text": ...}.'
            raise GateError("invalid_arguments", why) from None


def _resolution(choice: Any) -> Resolution:
    match choice:
        case "yours" | "current" | "both":
            return Resolution(choice, by_person=True)
        case {"text": str(text)}:
            return Resolution(text=text, by_person=True)
        case _:
            raise ValueError(choice)
