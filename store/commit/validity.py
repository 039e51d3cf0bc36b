"""Checks that a data file parses, with the parser that its name calls for."""

import json
import re
from collections.abc import Callable
from typing import Any, NamedTuple, cast

from ..merge.outcome import Budget, GiveUp
from ..text.diff import count_breaks, split_lines

_WITH_COMMENTS = re.compile(
    r"(?:^|/)(?:[tj]sconfig[^/]*|\.?devcontainer|\.eslintrc|\.vscode/[^/]*)\.json\Z"
)
_STRING = r'"[^"\\\n]*+(?:\\.[^"\\\n]*+)*+"?'
_COMMENT = re.compile(rf"({_STRING})|//[^\r\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_LAST_COMMA = re.compile(rf"({_STRING})|,(?=\s*+[\]}}])")
_TEMPLATE = re.compile(r"(?<!\$)\{\{|\{%|<%")

_DECODER = json.JSONDecoder(object_pairs_hook=len)  # Dropping each object keeps the memory small.


class Fault(NamedTuple):
    line: int
    message: str


class Syntax(NamedTuple):
    name: str
    fault: Callable[[str], Fault | None]


def syntaxes_of(path: str) -> tuple[Syntax, ...]:
    """Return the syntaxes that a file of this name may have, the strictest first."""
    extension = path.rpartition(".")[2].lower()
    if extension == "json" and _WITH_COMMENTS.search(path.lower()):
        extension = "jsonc"
    return _BY_EXTENSION.get(extension, ())


def _json(text: str) -> Fault | None:
    try:
        _DECODER.decode(text)
    except json.JSONDecodeError as error:
        return Fault(count_breaks(text, error.pos) + 1, error.msg)
    except (ValueError, RecursionError):
        pass  # A huge number or deep nesting is past Python's limits, but is no fault.
    return None


def _json_with_comments(text: str) -> Fault | None:
    text = _COMMENT.sub(lambda found: found[1] or "\n" * found[0].count("\n") or " ", text)
    return _json(_LAST_COMMA.sub(lambda found: found[1] or "", text))


def _json_lines(text: str) -> Fault | None:
    for number, line in enumerate(split_lines(text), 1):
        if line.strip() and (fault := _json(line)):
            return fault._replace(line=number)
    return None


def _notebook(text: str) -> Fault | None:
    try:
        cells = json.loads(text)["cells"]
        sound = type(cells) is list and all(
            "cell_type" in cell and "source" in cell for cell in cast(list[Any], cells)
        )
    except (ValueError, RecursionError):
        return _json(text)
    except (KeyError, TypeError):
        sound = False
    return None if sound else Fault(1, "It needs `cells`, each with `cell_type` and `source`")


def _yaml(text: str) -> Fault | None:
    from ..merge.formats.yaml import duplicate_keys

    fault = _fault_of(lambda text: duplicate_keys(text, Budget()), text)
    # A template, as in a Helm chart, is YAML only once it has been filled in.
    near = split_lines(text)[max(fault.line - 2, 0) : fault.line] if fault else []
    return None if any(map(_TEMPLATE.search, near)) else fault


def _toml(text: str) -> Fault | None:
    import tomllib

    return _fault_of(tomllib.loads, text)


def _fault_of(parse: Callable[[str], object], text: str) -> Fault | None:
    try:
        parse(text)
    except ValueError as error:
        lines = re.findall(r"\bline (\d+)", str(error))
        return Fault(int(lines[-1]) if lines else count_breaks(text, len(text)) + 1, str(error))
    except (RecursionError, GiveUp):
        pass
    return None


JSON_LINES = Syntax("JSON Lines", _json_lines)
_JSON, _LENIENT_JSON = Syntax("JSON", _json), Syntax("JSON", _json_with_comments)
_BY_EXTENSION: dict[str, tuple[Syntax, ...]] = {
    **dict.fromkeys(["json", "geojson", "webmanifest"], (_JSON, _LENIENT_JSON)),
    **dict.fromkeys(["jsonl", "ndjson"], (JSON_LINES,)),
    **dict.fromkeys(["yaml", "yml"], (Syntax("YAML", _yaml),)),
    "jsonc": (_LENIENT_JSON,),
    "ipynb": (Syntax("notebook JSON", _notebook), _JSON),
    "toml": (Syntax("TOML", _toml),),
}
