"""The methods that change files."""

from base64 import b64encode
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Unpack

from .base import Base
from .changes import Change, Edit, Newline, Resolution, Signature
from .errors import InvalidArguments
from .results import Committed, File, Written
from .transports import StrPath


class Writing(Base):
    async def write(
        self,
        path: StrPath,
        content: str | bytes,
        expected_version: str,
        *,
        merge: bool = False,
        encoding: str | None = None,
        newline: Newline | None = None,
        **signature: Unpack[Signature],
    ) -> Written:
        """Replace a file that is still at that version, or create one with "new"."""
        what = {"path": path, "content": content, "expected_version": expected_version}
        how = {"merge": merge, "encoding": encoding, "newline": newline}
        return await self._change("write_file_if_version", _encoded(what | how), signature)

    async def edit(
        self,
        path: StrPath,
        edits: Mapping[str, str] | Sequence[Edit],
        expected_version: str | None = None,
        *,
        dry_run: bool = False,
        encoding: str | None = None,
        **signature: Unpack[Signature],
    ) -> Written:
        """Replace passages, all or none. A mapping goes from old texts to new ones."""
        if isinstance(edits, Mapping):
            edits = [{"old_text": old, "new_text": new} for old, new in edits.items()]
        what = {"path": path, "edits": edits, "expected_version": expected_version}
        how = {"dry_run": dry_run, "encoding": encoding}
        return await self._change("edit_file", what | how, signature)

    async def append(
        self,
        path: StrPath,
        content: str | bytes,
        expected_version: str | None = None,
        *,
        inline: bool = False,
        encoding: str | None = None,
        **signature: Unpack[Signature],
    ) -> Written:
        """Add to the end of a file, which it creates. Text starts a new line unless `inline`."""
        what = {"path": path, "content": content, "expected_version": expected_version}
        how = {"inline": inline, "encoding": encoding}
        return await self._change("append_file", _encoded(what | how), signature)

    async def delete(
        self, path: StrPath, expected_version: str | None = None, **signature: Unpack[Signature]
    ) -> Written:
        """A file needs its version. A folder must be empty."""
        what = {"path": path, "expected_version": expected_version}
        return await self._change("delete_file", what, signature)

    async def move(
        self,
        source: StrPath,
        destination: StrPath,
        expected_version: str | None = None,
        **signature: Unpack[Signature],
    ) -> Written:
        what = {"source": source, "destination": destination, "expected_version": expected_version}
        return await self._change("move_file", what, signature)

    async def commit(
        self,
        changes: Iterable[Change],
        *,
        depends_on: Iterable[File[Any] | Written] = (),
        **signature: Unpack[Signature],
    ) -> Committed:
        """Make all the changes or none, and only if the files in `depends_on` are as they were."""
        what = {
            "changes": [_encoded(change) for change in changes],
            "depends_on": [{"path": each.path, "version": each.version} for each in depends_on],
        }
        return await self._commit("commit_changes", what, signature)

    async def resolve(
        self,
        draft: str | None,
        resolutions: Iterable[Resolution] = (),
        *,
        dry_run: bool = False,
        seen: Sequence[str] = (),
        max_chars: int | None = None,
        **signature: Unpack[Signature],
    ) -> Committed:
        """Land the `draft` of a refused change. Each of its clashes needs a resolution."""
        if draft is None:
            raise InvalidArguments("No draft was kept of that change. Read again, and redo it.")
        what = {"draft": draft, "resolutions": list(resolutions), "seen": seen}
        how = {"dry_run": dry_run, "max_chars": max_chars}
        return await self._commit("resolve_conflict", what | how, signature)

    async def revert(
        self,
        commit: int | None = None,
        *,
        by: str | None = None,
        since: str | None = None,
        path: StrPath | None = None,
        resolutions: Iterable[Resolution] = (),
        dry_run: bool = False,
        **signature: Unpack[Signature],
    ) -> Committed:
        """Undo a commit, or all changes `by` an agent, and keep everyone's later edits.

        Where those are in the way, each clash of the `Conflict` needs a resolution.
        """
        what = {"commit": commit, "by": by, "since": since, "path": path}
        how = {"resolutions": list(resolutions), "dry_run": dry_run}
        return await self._commit("revert_changes", what | how, signature)

    async def _change(self, tool: str, what: Mapping[str, Any], signature: Signature) -> Written:
        return Written.model_validate(await self.call(tool, {**what, **signature}))

    async def _commit(self, tool: str, what: Mapping[str, Any], signature: Signature) -> Committed:
        data = await self.call(tool, {**what, **signature})
        shared = {name: data[name] for name in ("commit", "replayed") if name in data}
        return Committed.model_validate(data | {"files": [shared | each for each in data["files"]]})


def _encoded(change: Mapping[str, Any]) -> Mapping[str, Any]:
    if not isinstance(content := change.get("content"), (bytes, bytearray)):
        return change
    if change.get("encoding") or change.get("newline"):
        raise InvalidArguments("Bytes are written as they are: pass no `encoding` or `newline`.")
    return {**change, "content": b64encode(content).decode(), "encoding": "base64"}
