"""Defines the arguments of the tools that change files, and turns them into requests."""

import json
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator
from pydantic.json_schema import SkipJsonSchema

from ..store.base.requests import Action, Change, Edit, Newline
from ..store.base.signing import NEW
from .arguments import ASKED, OTHER_NAMES, Arguments, Count, Listed, Number, Short, Version

_TAKES: dict[Action, tuple[set[str], set[str]]] = {
    "write": ({"path", "content"}, {"expected_version", "merge", "encoding", "newline"}),
    "edit": ({"path", "edits"}, {"expected_version", "encoding"}),
    "append": ({"path", "content"}, {"expected_version", "inline", "encoding"}),
    "delete": ({"path"}, {"expected_version"}),
    "move": ({"source", "destination"}, {"expected_version"}),
    "restore": ({"path", "number"}, {"expected_version"}),
    "mkdir": ({"path"}, set()),
}
"""Each action needs the first set of arguments, and may have the second."""


class Signed(Arguments):
    """Every tool that changes files takes these. The server's instructions explain them once."""

    agent: Short | None = None
    note: Short | None = None
    idempotency_key: Short | None = None


class Versioned(Arguments):
    meaningful: ClassVar[Mapping[str, object]] = {"expected_version": 0, "content": ""}


class WithContent(Versioned):
    @classmethod
    def reshaped(cls, given: dict[str, Any]) -> dict[str, Any]:
        """Some clients parse every string that looks like JSON."""
        if not isinstance(given.get("content"), (dict, list)):
            return given
        if not str(given.get("path")).lower().endswith(".json"):
            raise ValueError("`content` must be a string, unless the file is a .json one")
        return given | {
            "content": json.dumps(given["content"], indent=2, ensure_ascii=False) + "\n"
        }


class EditItem(Arguments):
    meaningful: ClassVar[Mapping[str, object]] = {"old_text": ""}

    old_text: str | None = None
    new_text: str
    unit: Short | None = None
    replace_all: bool | None = None
    near_line: Count | None = None

    @model_validator(mode="after")
    def _has_a_target(self) -> Self:
        if self.old_text is None and not self.unit:
            raise ValueError("`old_text` is missing")
        if self.unit and (self.old_text or self.replace_all or self.near_line):
            raise ValueError("an edit with `unit` has only `new_text` beside it")
        return self

    def edit(self) -> Edit:
        return Edit(
            self.old_text or "", self.new_text, bool(self.replace_all), self.near_line, self.unit
        )


def _with_item_listed(
    given: dict[str, Any], key: str, item: type[Arguments], **defaults: str
) -> dict[str, Any]:
    """Put the fields of one item, if they were sent outside a list, into the list `key`."""
    loose = [name for name in given if OTHER_NAMES.get(name, name) in item.model_fields]
    if given.get(key) or not loose:
        return given
    rest = {name: value for name, value in given.items() if name not in loose}
    return rest | {key: [defaults | {name: given[name] for name in loose}]}


Edits = Annotated[list[EditItem], Listed, Field(min_length=1)]


class WriteFile(Signed, WithContent):
    path: Short
    content: str
    expected_version: Version = Field(
        "",
        description='From your last read or write; "new" to create',
        json_schema_extra={ASKED: True},
    )
    merge: bool = Field(False, description="If others changed other parts, keep both")
    encoding: Short | None = Field(None, description="As for read_file")
    newline: Newline | None = Field(None, description="Default: keep the file's")
    recomputed: SkipJsonSchema[bool] = False


class EditFile(Signed, Versioned):
    path: Short
    edits: Edits
    expected_version: Version | None = Field(
        None, description="Needed for unit, replace_all, near_line"
    )
    dry_run: bool = False
    encoding: Short | None = None

    @classmethod
    def reshaped(cls, given: dict[str, Any]) -> dict[str, Any]:
        return _with_item_listed(given, "edits", EditItem)


class AppendFile(Signed, WithContent):
    path: Short
    content: str
    expected_version: Version | None = None
    inline: bool = Field(False, description="Continue the last line")
    encoding: Short | None = None


class DeleteFile(Signed, Versioned):
    path: Short
    expected_version: Version | None = Field(None, description="Required for a file")


class MoveFile(Signed, Versioned):
    source: Short
    destination: Short = Field(description="The full new path")
    expected_version: Version | None = None


class ChangeItem(WithContent):
    action: Action
    path: Short | None = None
    content: str | None = None
    expected_version: Version | None = None
    edits: Edits | None = None
    source: Short | None = None
    destination: Short | None = None
    number: Number | None = None
    merge: bool | None = None
    inline: bool | None = None
    encoding: Short | None = None
    newline: Newline | None = None

    @classmethod
    def reshaped(cls, given: dict[str, Any]) -> dict[str, Any]:
        if given.get("action") == "create":
            given = {"expected_version": NEW} | given | {"action": "write"}
        if given.get("content") == "" and given.get("action") not in ("write", "append"):
            del given["content"]
        if given.get("action") == "mkdir" and given.get("expected_version") == 0:
            del given["expected_version"]
        return super().reshaped(_with_item_listed(given, "edits", EditItem))

    @model_validator(mode="after")
    def _fits_its_action(self) -> Self:
        needed, optional = _TAKES[self.action]
        given = {name for name, value in self if value is not None and value is not False}
        if self.action == "move" and "source" not in given:
            needed = {"path", "destination"} if "path" in given else needed
        if missing := needed - given:
            raise ValueError(f"{self.action} needs `{min(missing)}`")
        if extra := given - needed - optional - {"action"}:
            raise ValueError(f"{self.action} takes no `{min(extra)}`")
        return self


class DependencyItem(Arguments):
    path: Short
    version: Version


class CommitChanges(Signed):
    changes: Annotated[list[ChangeItem], Listed]
    depends_on: Annotated[list[DependencyItem], Listed] = Field(
        [], description="Files you only read, which must not have changed"
    )


class ResolutionItem(Arguments):
    clash: Short
    take: Literal["yours", "current", "both"] | None = None
    text: str | None = None

    meaningful: ClassVar[Mapping[str, object]] = {"text": ""}

    @classmethod
    def reshaped(cls, given: dict[str, Any]) -> dict[str, Any]:
        if "take" in given and given.get("text") == "":
            del given["text"]
        if (take := given.get("take")) in ("mine", "theirs"):
            given["take"] = "yours" if take == "mine" else "current"
        return given

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if (self.take is None) == (self.text is None):
            raise ValueError("a resolution has either `take` or `text`")
        return self


class CorrectionItem(Arguments):
    old_text: str = Field(min_length=1)
    new_text: str


class ResolveConflict(Signed):
    draft: Short
    resolutions: Annotated[list[ResolutionItem], Listed] = Field([])
    edits: Annotated[list[CorrectionItem], Listed] = Field(
        [], description="Corrections to the draft"
    )
    dry_run: bool = Field(False, description="Show the draft and its clashes")
    confirm: Short | None = None
    seen: Annotated[list[Version], Listed] = Field(
        [], description="Versions from complete reads, if the error asks for one"
    )
    max_chars: Count | None = None
    path: Short | None = Field(None, description="If the error asks for one")

    other_names: ClassVar[Mapping[str, str]] = {"expected_version": "seen", "version": "seen"}

    @classmethod
    def reshaped(cls, given: dict[str, Any]) -> dict[str, Any]:
        """One resolution may come outside a list, and with no name it is for every clash."""
        return _with_item_listed(given, "resolutions", ResolutionItem, clash="*")


class RevertChanges(Signed):
    commit: Count | None = None
    by: Short | None = Field(None, description="An agent")
    turns: Count | None = None
    since: Short | None = Field(None, description="A cursor from list_versions")
    path: Short | None = Field(None, description="Only this file or folder")
    recover: bool = Field(False, description="Instead, bring back work that a stale save overwrote")
    resolutions: Annotated[list[ResolutionItem], Listed] = Field([])
    dry_run: bool = False
    confirm: Short | None = None


def change_of(action: Action, args: Arguments) -> Change:
    """Convert the arguments of a tool, or of one item of a commit, which have the same names."""
    values = {name: value for name, value in vars(args).items() if value is not None}
    values["path"] = values.get("source") or values.get("path", "")
    values["edits"] = tuple(item.edit() for item in values.get("edits", ()))
    values["action"] = action
    if action == "write":
        values.setdefault("expected_version", "")
    return Change(**{name: values[name] for name in Change._fields if name in values})
