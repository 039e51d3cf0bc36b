"""Parses a tool's arguments, forgiving where models slip, and makes their flat JSON schemas."""

import json
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, cast

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from ..store.base.errors import GateError
from ..store.base.signing import number_in

ASKED = "asked"
"""A field with this keyword is required in the schema, but a call without it is not rejected."""

_ERRORS_NAMED = 4
_KEPT_KEYWORDS = ("type", "enum", "description", "required")
OTHER_NAMES = {
    "file_path": "path",
    "filePath": "path",
    "file_text": "content",
    "old_string": "old_text",
    "new_string": "new_text",
    "old_str": "old_text",
    "new_str": "new_text",
    "oldText": "old_text",
    "newText": "new_text",
    "replaceAll": "replace_all",
    "dryRun": "dry_run",
    "version": "expected_version",
}
"""Models have learnt these names from other tools. They are in no schema."""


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
    meaningful: ClassVar[Mapping[str, object]] = {}
    """These arguments have a meaning with this value, which is otherwise taken for "not given"."""
    other_names: ClassVar[Mapping[str, str]] = {}
    """These names are accepted in this tool alone, beside those that all tools accept."""

    @model_validator(mode="before")
    @classmethod
    def _forgive(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        fields = cls.__pydantic_fields__
        given: dict[str, Any] = {}
        for name, value in cast(dict[str, Any], values).items():
            if name not in fields:
                ours = cls.other_names.get(name) or OTHER_NAMES.get(name, name)
                if ours in fields and given.get(ours, value) == value:
                    sent = cast(dict[str, Any], values).get(ours)
                    name = ours if not sent or sent == value else name
            # Strict modes fill in every argument, with an empty value where the model has none.
            if not value and name in fields:
                means = cls.meaningful.get(name, ...) == value or fields[name].is_required()
                if value is None or not means or given.get(name):
                    continue
            given[name] = value
        return cls.reshaped(given)

    @classmethod
    def reshaped(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Turn other forms of the arguments that can mean only one thing into the usual form."""
        return given


def parse(model: type[Arguments], values: dict[str, Any]) -> Arguments:
    try:
        return model.model_validate(values)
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
        parts.append(f"The arguments are: {', '.join(schema_of(model)['properties'])}.")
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
    if asked := [name for name, each in node.get("properties", {}).items() if ASKED in each]:
        flat["required"] = [*flat.get("required", ()), *asked]
    if "items" in node:
        flat["items"] = _flatten(node["items"], definitions)
    if "properties" in node:
        flat.pop("description", None)  # A class's docstring is for programmers.
        properties = cast(dict[str, Any], node["properties"])
        flat["properties"] = {
            name: _flatten(each, definitions) for name, each in properties.items()
        }
    return flat
