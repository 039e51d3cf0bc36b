"""Parses a tool's arguments, forgiving where models slip, and makes their flat JSON schemas."""

import json
from typing import Annotated, Any, cast

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from ..store.base.errors import GateError
from ..store.base.signing import number_in

_ERRORS_NAMED = 4
_KEPT_KEYWORDS = ("type", "enum", "description", "required")


def _parse_list(value: object) -> object:
    """Models send lists as JSON in a string, and one item for a list of one."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        try:
            value = json.loads(value)
        except (ValueError, RecursionError):
            return value
    return [cast(object, value)] if isinstance(value, (str, dict)) else value


def _number_as_text(value: object) -> object:
    return str(value) if type(value) is int else value


def _number_of(value: object) -> object:
    return (isinstance(value, str) and number_in(value)) or value


Listed = BeforeValidator(_parse_list)
Version = Annotated[str, BeforeValidator(_number_as_text), Field(max_length=200)]
Count = Annotated[int, Field(ge=1, le=1 << 53)]
Number = Annotated[Count, BeforeValidator(_number_of)]
"""It is a place in a file's history, for which its version will do too."""
Short = Annotated[str, Field(max_length=20_000)]


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


def parse(model: type[Arguments], values: dict[str, Any]) -> Arguments:
    # Some clients send null for every argument that the model left out.
    given = {k: v for k, v in values.items() if v is not None or k not in model.model_fields}
    try:
        return model.model_validate(given)
    except ValidationError as error:
        problems = error.errors(include_url=False, include_input=False, include_context=False)
    parts: list[str] = []
    for problem in problems[:_ERRORS_NAMED]:
        name = ".".join(ascii(each).strip("'") for each in problem["loc"])[:100]
        if problem["type"] == "missing":
            parts.append(f"`{name}` is missing.")
        elif problem["type"] == "extra_forbidden":
            parts.append(f"`{name}` is not an argument.")
        else:
            message = problem["msg"].removeprefix("Value error, ").rstrip(".")
            parts.append(f"`{name}`: {message}." if name else f"{message}.")
    if any(each["type"] == "extra_forbidden" and len(each["loc"]) == 1 for each in problems):
        parts.append(f"The arguments are: {', '.join(model.model_fields)}.")
    raise GateError("invalid_arguments", " ".join(parts))


def schema_of(model: type[Arguments]) -> dict[str, Any]:
    """Make a lean schema with no `$ref` or nullable `anyOf`, which break clients."""
    schema = model.model_json_schema()
    return _flatten(schema, schema.get("$defs", {})) | {"additionalProperties": False}


def _flatten(node: dict[str, Any], definitions: dict[str, Any]) -> dict[str, Any]:
    if "anyOf" in node:
        node = node["anyOf"][0] | node
    if "$ref" in node:
        node = definitions[node["$ref"].rpartition("/")[2]] | node
    flat = {keyword: node[keyword] for keyword in _KEPT_KEYWORDS if keyword in node}
    if "items" in node:
        flat["items"] = _flatten(node["items"], definitions)
    if "properties" in node:
        flat.pop("description", None)  # A class's docstring is for programmers.
        properties = cast(dict[str, Any], node["properties"])
        flat["properties"] = {
            name: _flatten(each, definitions) for name, each in properties.items()
        }
    return flat
