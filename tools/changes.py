"""Defines the arguments of the tools that change files, and turns them into requests."""

import json
from typing import Annotated, Any, Literal, Self, cast

from pydantic import Field, model_validator

from ..store.base.requests import Action, Change, Edit, Newline
from .arguments import Arguments, Count, Listed, Number, Short, Version

_TAKES: dict[Action, tuple[set[str], set[str]]] = {
    "write": ({"path", "content", "expected_version"}, {"merge", "encoding", "newline"}),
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


class WithContent(Arguments):
    @model_validator(mode="before")
    @classmethod
    def _json_back_to_text(cls, values: Any) -> Any:
        """Some clients parse every string that looks like JSON."""
        fields = cast(dict[str, Any], values) if isinstance(values, dict) else {}
        if not isinstance(fields.get("content"), (dict, list)):
            return cast(Any, values)
        if not str(fields.get("path")).lower().endswith(".json"):
            raise ValueError("`content` must be a string, unless the file is a .json one")
        return fields | {
            "content": json.dumps(fields["content"], indent=2, ensure_ascii=False) + "\n"
        }


class EditItem(Arguments):
    old_text: str
    new_text: str
    replace_all: bool | None = None
    near_line: Count | None = None

    def edit(self) -> Edit:
        return Edit(self.old_text, self.new_text, bool(self.replace_all), self.near_line)


Edits = Annotated[list[EditItem], Listed, Field(min_length=1)]


class WriteFile(Signed, WithContent):
    path: Short
    content: str
    expected_version: Version = Field(description='From your last read or write; "new" to create')
    merge: bool = Field(False, description="If others changed other parts, keep both")
    encoding: Short | None = Field(None, description="As for read_file")
    newline: Newline | None = Field(None, description="Default: keep the file's")


class EditFile(Signed):
    path: Short
    edits: Edits
    expected_version: Version | None = Field(None, description="Needed for replace_all, near_line")
    dry_run: bool = False
    encoding: Short | None = None


class AppendFile(Signed, WithContent):
    path: Short
    content: str
    expected_version: Version | None = None
    inline: bool = Field(False, description="Continue the last line")
    encoding: Short | None = None


class DeleteFile(Signed):
    path: Short
    expected_version: Version | None = Field(None, description="Required for a file")


class MoveFile(Signed):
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
    take: Literal["yours", "current"] | None = None
    text: str | None = None

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if (self.take is None) == (self.text is None):
            raise ValueError("a resolution has either `take` or `text`")
        return self


class ResolveConflict(Signed):
    draft: Short
    resolutions: Annotated[list[ResolutionItem], Listed] = Field([])
    dry_run: bool = Field(False, description="Show the draft and its clashes")
    seen: Annotated[list[Version], Listed] = Field(
        [], description="Versions from complete reads, for clashes too long to show"
    )
    max_chars: Count | None = None


class RevertChanges(Signed):
    commit: Count | None = None
    by: Short | None = Field(None, description="An agent")
    since: Short | None = Field(None, description="A cursor from list_versions")
    path: Short | None = Field(None, description="Only this file or folder")
    recover: bool = Field(False, description="Instead, bring back work that a stale save overwrote")
    resolutions: Annotated[list[ResolutionItem], Listed] = Field([])
    dry_run: bool = False


def change_of(action: Action, args: Arguments) -> Change:
    """Convert the arguments of a tool, or of one item of a commit, which have the same names."""
    values = {name: value for name, value in vars(args).items() if value is not None}
    values["path"] = values.get("source") or values.get("path", "")
    values["edits"] = tuple(item.edit() for item in values.get("edits", ()))
    values["action"] = action
    return Change(**{name: values[name] for name in Change._fields if name in values})
