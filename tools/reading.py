"""Defines read_file and read_files."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self

from pydantic import Field, model_validator

from ..store.base.errors import GateError
from ..store.base.results import present
from ..store.workspace import Difference, Part, Reading, Selection, note_difference
from .arguments import Arguments, Count, Listed, Number, Short, Version
from .errors import name_look_alike
from .render import block, counted, one_line
from .tool import Caller, Reply, Tool

_LOOK_ALIKES = 5
_EXCLUSIVE = (
    ("since", ("offset", "limit", "head", "tail", "cursor", "at", "unit", "outline")),
    ("unit", ("limit", "head", "tail", "cursor")),
    ("outline", ("limit", "head", "tail", "cursor")),
    ("tail", ("offset", "limit", "head")),
    ("head", ("offset", "limit")),
)


class ReadFile(Arguments):
    path: Short
    offset: int | None = Field(None, ge=0, le=1 << 53, description="First line, from 1")
    limit: Count | None = Field(None, description="Lines")
    head: Count | None = None
    tail: Count | None = None
    max_chars: Count | None = Field(None, description="Default 30000")
    cursor: Short | None = Field(None, description="From the previous page")
    at: Number | None = Field(None, description="An older number: the 7 of v7-...")
    since: Version | None = Field(None, description="A version you hold: get only the diff")
    encoding: Short | None = Field(None, description="Default utf-8; base64 for bytes")
    outline: bool = Field(False, description="List units: functions, sections, keys, cells")
    unit: Short | None = Field(None, description="Read just one, such as Cart.total")

    other_names: ClassVar[Mapping[str, str]] = {"start_line": "offset"}

    @classmethod
    def reshaped(cls, given: dict[str, Any]) -> dict[str, Any]:
        first, last = given.get("offset", 1), given.get("end_line")
        if type(first) is int and type(last) is int and last >= first and "limit" not in given:
            given["limit"] = given.pop("end_line") - first + 1
        return given

    @model_validator(mode="after")
    def _one_way_to_select(self) -> Self:
        given = vars(self)
        for name, others in _EXCLUSIVE:
            if given[name] and (clash := [each for each in others if given[each]]):
                raise ValueError(f"`{name}` does not go with `{clash[0]}`")
        if self.unit and self.offset and not self.outline:
            raise ValueError("`unit` does not go with `offset`")
        return self


class ReadFiles(Arguments):
    paths: Annotated[list[Short], Listed, Field(min_length=1)]
    max_chars: Count | None = Field(None, description="For all together; default 30000")


def read_file(caller: Caller, args: ReadFile) -> Reply:
    workspace, max_bytes = caller.workspace, caller.client.max_bytes
    if args.since:
        difference = workspace.changes_since(
            args.path, args.since, args.max_chars, args.encoding, max_bytes
        )
        if not difference.exists:
            workspace.read(args.path, Selection(limit=1))  # Raises, and says who removed it.
        return difference_reply(caller, difference)
    lines = args.head or args.limit
    selection = Selection(
        args.offset,
        lines,
        args.tail,
        args.max_chars,
        args.cursor,
        args.at,
        args.encoding,
        max_bytes=max_bytes,
        unit=args.unit,
        outline=args.outline,
    )
    reading = workspace.read(args.path, selection)
    data, header = _describe(caller, reading)
    if reading.part:
        return _part_reply(data, header, reading.part)
    if reading.mime_type:
        return Reply(data, header, image=(reading.mime_type, reading.content))
    return Reply(data, f"{header}\n{reading.content}")


def read_files(caller: Caller, args: ReadFiles) -> Reply:
    files: list[dict[str, Any]] = []
    texts: list[str] = []
    for name, each in zip(
        args.paths,
        caller.workspace.read_many(args.paths, args.max_chars, caller.client.max_bytes),
        strict=True,
    ):
        if isinstance(each, GateError):
            if sum("error" in file for file in files) < _LOOK_ALIKES:
                name_look_alike(each, caller)
            files.append({"path": name} | each.as_json())
            texts.append(f"==> {one_line(name)} | {each.code}: {one_line(each.message)}")
        else:
            data, header = _describe(caller, each)
            files.append(data)
            texts.append(f"==> {header}\n{each.content}")
    return Reply({"files": files}, "\n".join(texts))


def difference_reply(caller: Caller, difference: Difference) -> Reply:
    note_difference(caller.memory(), difference)
    name, who = caller.show(difference.path), difference.changed_by
    data: dict[str, Any] = {
        "path": name,
        "version": difference.version,
        "number": difference.number,
        "changed": difference.changed,
        "complete": difference.complete,
        "diff": difference.diff,
    }
    deleted = difference.changed and not difference.exists
    data |= present(changed_by=who, deleted=deleted)
    what = f"{'deleted' if deleted else 'changed'} by {who}" if difference.changed else "unchanged"
    if difference.diff is None and not deleted:
        what += "; no diff can be shown, so read it again"
    elif not difference.complete and difference.exists:
        what += "; partial: read all of it before a whole write"
    header = f"{one_line(name)} | version {difference.version} | {what}"
    return Reply(data, f"{header}\n{difference.diff}" if difference.diff else header)


def _part_reply(data: dict[str, Any], header: str, part: Part) -> Reply:
    header = header.removesuffix(" | partial")
    if part.outline is None:
        more = f"cut by {part.left_out} characters: read its lines" if part.left_out else None
        header = " | ".join(filter(None, (header, one_line(part.unit or ""), more)))
        return Reply(data | present(unit=part.unit, more=more), f"{header}\n{part.text}")
    more = None
    if part.left_out:
        how = f"offset {part.next_line}" if part.next_line else "a `unit`, or more max_chars"
        more = f"{counted(part.left_out, 'unit')} left out: for those, add {how}"
    lines = [" | ".join(filter(None, (header, "outline", more))) + "\n"]
    for each in part.outline:
        if each.source is None:
            span = "-".join(map(str, dict.fromkeys(each.lines)))
            lines.append(f"{span} {one_line(each.unit)}\n")
            continue
        outputs = f"outputs: {one_line(', '.join(each.outputs))}" if each.outputs else ""
        about = (one_line(each.unit), one_line(each.kind or ""), outputs, "cut" * each.cut)
        lines.append(block("==> " + " | ".join(filter(None, about)), each.source))
    del data["content"]
    outline = [present(**each._asdict()) for each in part.outline]
    return Reply(data | {"outline": outline} | present(more=more), "".join(lines).rstrip("\n"))


def _describe(caller: Caller, reading: Reading) -> tuple[dict[str, Any], str]:
    caller.workspace.note_reading(caller.memory(), reading)
    name = caller.show(reading.path)
    data: dict[str, Any] = {
        "path": name,
        "version": reading.version,
        "number": reading.number,
        "complete": reading.complete,
    }
    data |= present(
        cursor=reading.cursor,
        lines=reading.lines and list(reading.lines),
        total_lines=reading.total_lines,
        encoding=reading.encoding,
        mime_type=reading.mime_type,
        current_number=reading.newest,
        content=None if reading.mime_type else reading.content,
    )
    parts = [
        one_line(name),
        f"version {reading.version}" if reading.version else "over 64 MB, so no version",
    ]
    if reading.newest:
        parts.append(f"old: the file is now at number {reading.newest}")
    parts += filter(None, (reading.mime_type, reading.encoding))
    total = "" if reading.total_lines is None else f" of {reading.total_lines}"
    if reading.lines or total:
        parts.append(
            (f"lines {reading.lines[0]}-{reading.lines[1]}" if reading.lines else "no lines")
            + total
        )
    parts.append("complete" if reading.complete else "partial")
    if reading.cursor:
        parts.append(f"next page: cursor {reading.cursor}")
    return data, " | ".join(parts)


READ_FILE = Tool(
    "read_file",
    "Read a file or an image, and get its `version` for writing. Paths are absolute, or relative "
    "to the first served folder. Long files come in pages: only a `complete` read, with every "
    "`cursor` followed, allows a whole write.",
    ReadFile,
    read_file,
)
READ_FILES = Tool(
    "read_files",
    "Read several files as one consistent snapshot, each with its version.",
    ReadFiles,
    read_files,
)
