"""Finds the routes, commands and error handlers that decorators register, and their overlaps."""

import re
from collections.abc import Iterable

_REGISTERS = re.compile(
    r"""^[ \t]*(?:@|#?\[)([\w.:]+)\(\s*(?:\w+ ?= ?)?["']([^"'\n]*)(.*)""", re.MULTILINE
)
_BY_NAME = re.compile(r"(command|group|register|task|tool|Mapping|Route|Http[A-Z]\w+)$")
_HANDLER = re.compile(r"^[ \t]*+@([\w.]+(?:error|exception_)handler\(\w++\))", re.MULTILINE)
_METHOD = re.compile(r"\b(?:POST|PUT|PATCH|DELETE)\b", re.IGNORECASE)
_PARAMETER = re.compile(r"[{<:*].*")


def routes(decorators: str) -> set[str]:
    """Return each route as its decorator, its methods other than GET, and its path."""
    return {*_HANDLER.findall(decorators)} | {
        "/".join(
            [
                " ".join([name, *_METHOD.findall(rest)]),
                *(_PARAMETER.sub("*", step) if "/" in path else step for step in path.split("/")),
            ]
        )
        for name, path, rest in _REGISTERS.findall(decorators)
        if path.startswith("/") or _BY_NAME.search(name)
    }


def overlap(first: Iterable[str], second: Iterable[str]) -> bool:
    """Tell whether one request could match a route of each, so that their order decides."""
    ones, others = ([route.split("/") for route in own] for own in (first, second))
    pairs = (zip(a, b, strict=True) for a in ones for b in others if len(a) == len(b))
    return any(all("*" in (a, b) or a == b for a, b in steps) for steps in pairs)
