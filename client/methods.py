"""Defines a method for each tool, which builds the arguments and types the result."""

from base64 import b64decode, b64encode
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar, Unpack

from .errors import InvalidArguments, InvalidVersion, NotFound, error_of
from .link import CHANGING, Link
from .results import (
    Committed,
    Difference,
    File,
    Found,
    History,
    Listing,
    Outline,
    Page,
    Sighting,
    Written,
)
from .retry import Retry
from .types import Change, Edit, Newline, Resolution, Signature, StrPath, listed

T = TypeVar("T")
Wait = Callable[[Awaitable[Any]], Awaitable[Any]]

# A program has no context to fill, and one page costs less than several: a guarded file fits.
_PAGE_CHARS = 64 * 1024 * 1024
_NO_LIMIT = 1 << 53


class ToolMethods:
    def __init__(self, link: Link, agent: str | None, retry: Retry, wait: Wait) -> None:
        self._link = link
        self._agent = agent
        self._retry = retry
        # Whatever may suspend goes through this, so that the blocking client can block instead.
        self._wait = wait

    async def call(self, tool: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Call any tool by its name, and get its structured result."""
        signed = {"agent": self._agent} if tool in CHANGING or tool == "claim_files" else {}
        return await self._wait(self._link.send(tool, {**signed, **arguments}, self._retry))

    async def read(
        self, path: StrPath, *, at: int | None = None, encoding: str | None = None
    ) -> File[str]:
        """Read all of a file's text, at one version. `at` is an older number."""
        # With no encoding named, the tool would send an image as a picture.
        first = await self._page(path, at=at, encoding=encoding or "utf-8")
        return await self._text(path, first)

    async def read_bytes(self, path: StrPath, *, at: int | None = None) -> File[bytes]:
        first = await self._page(path, at=at, encoding="base64")
        last, parts = await self._follow(path, first, b64decode)
        return File[bytes].model_validate(last | {"content": b"".join(parts), "encoding": None})

    async def read_page(
        self,
        path: StrPath,
        *,
        offset: int | None = None,
        limit: int | None = None,
        tail: int | None = None,
        max_chars: int | None = None,
        cursor: str | None = None,
        at: int | None = None,
        encoding: str | None = None,
    ) -> Page:
        """Read some lines. Unless the page is `complete`, its version allows no whole write."""
        lines = {"offset": offset, "limit": limit, "tail": tail, "max_chars": max_chars}
        state = {"path": path, "cursor": cursor, "at": at, "encoding": encoding or "utf-8"}
        return Page.model_validate(await self.call("read_file", lines | state))

    async def read_unit(self, path: StrPath, unit: str, *, encoding: str | None = None) -> Page:
        """Read one unit, such as `Cart.total`. Its version allows an edit of that unit."""
        return Page.model_validate(await self._page(path, unit=unit, encoding=encoding))

    async def outline(self, path: StrPath, *, encoding: str | None = None) -> Outline:
        """List the addresses and lines of a file's units."""
        return Outline.model_validate(await self._page(path, outline=True, encoding=encoding))

    async def read_many(
        self, paths: Iterable[StrPath], *, missing_ok: bool = False
    ) -> list[File[str]]:
        """Read whole files, all as they were at one moment, in the order of `paths`."""
        paths = listed(paths)
        if not paths:
            return []
        snapshot = await self.call("read_files", {"paths": paths, "max_chars": _PAGE_CHARS})
        files: list[File[str]] = []
        for path, first in zip(paths, snapshot["files"], strict=True):
            if "error" not in first:
                files.append(await self._text(path, first))
            elif not (missing_ok and first["error"] == NotFound.code):
                raise error_of(first)
        return files

    async def diff(self, path: StrPath, since: str, *, encoding: str | None = None) -> Difference:
        """Show what has become of a file since a version."""
        if not since:
            raise InvalidVersion("`since` is empty. Pass a version of the file.")
        return Difference.model_validate(await self._page(path, since=since, encoding=encoding))

    async def history(
        self,
        path: StrPath | None = None,
        *,
        limit: int | None = None,
        before: int | None = None,
        since: str | None = None,
        agent: str | None = None,
        diff: bool = False,
    ) -> History:
        """List who changed a file, a folder or anything, newest first, and the waiting drafts."""
        which = {"path": path, "limit": limit, "before": before, "since": since, "agent": agent}
        return History.model_validate(await self.call("list_versions", which | {"diff": diff}))

    async def _page(self, path: StrPath, **arguments: Any) -> dict[str, Any]:
        return await self.call("read_file", {"path": path, "max_chars": _PAGE_CHARS, **arguments})

    async def _text(self, path: StrPath, first: dict[str, Any]) -> File[str]:
        last, parts = await self._follow(path, first, str)
        return File[str].model_validate(last | {"content": "".join(parts)})

    async def _follow(
        self, path: StrPath, page: dict[str, Any], decode: Callable[[str], T]
    ) -> tuple[dict[str, Any], list[T]]:
        """Return the last page, whose version covers them all, and the content of each."""
        parts = [decode(page["content"])]
        while cursor := page.get("cursor"):
            page = await self._page(path, cursor=cursor)
            parts.append(decode(page["content"]))
        return page, parts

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
        """Delete a file, which needs its version, or an empty folder."""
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
        edits: Iterable[Edit] = (),
        dry_run: bool = False,
        confirm: str | None = None,
        seen: Sequence[str] = (),
        max_chars: int | None = None,
        path: StrPath | None = None,
        **signature: Unpack[Signature],
    ) -> Committed:
        """Land the `draft` of a refused change. Each of its clashes needs a resolution.

        `edits` correct its text first. One that was sent to a folder needs the `path` of a file.
        """
        if draft is None:
            raise InvalidArguments("No draft was kept of that change. Read again, and redo it.")
        what = {"draft": draft, "resolutions": list(resolutions), "seen": seen, "path": path}
        how = {
            "dry_run": dry_run,
            "confirm": confirm,
            "max_chars": max_chars,
            "edits": list(edits) or None,
        }
        return await self._commit("resolve_conflict", what | how, signature)

    async def revert(
        self,
        commit: int | None = None,
        *,
        by: str | None = None,
        turns: int | None = None,
        since: str | None = None,
        path: StrPath | None = None,
        recover: bool = False,
        resolutions: Iterable[Resolution] = (),
        dry_run: bool = False,
        confirm: str | None = None,
        **signature: Unpack[Signature],
    ) -> Committed:
        """Undo a commit, or all changes `by` an agent, and keep everyone's later edits.

        Where those are in the way, each clash of the `Conflict` needs a resolution. With
        `recover`, it brings back work that a stale save overwrote instead. `turns` keeps to the
        latest turns of a conversation that has hooks.
        """
        what = {"commit": commit, "by": by, "since": since, "path": path, "recover": recover}
        how = {"resolutions": list(resolutions), "dry_run": dry_run, "confirm": confirm}
        return await self._commit("revert_changes", what | how | {"turns": turns}, signature)

    async def _change(self, tool: str, what: Mapping[str, Any], signature: Signature) -> Written:
        return Written.model_validate(await self.call(tool, {**what, **signature}))

    async def _commit(self, tool: str, what: Mapping[str, Any], signature: Signature) -> Committed:
        data = await self.call(tool, {**what, **signature})
        shared = {name: data[name] for name in ("commit", "replayed") if name in data}
        return Committed.model_validate(data | {"files": [shared | each for each in data["files"]]})

    async def list_files(
        self,
        path: StrPath | None = None,
        *,
        glob: str | None = None,
        depth: int | None = None,
        ignored: bool = False,
        limit: int | None = None,
        cursor: str | None = None,
    ) -> Listing:
        """List everything in a folder and below it. `ignored` includes what .gitignore hides."""
        scope = {"path": path, "glob": glob, "depth": depth, "ignored": ignored, "cursor": cursor}
        pages = await self._pages("list_files", scope, "entries", limit)
        return Listing.model_validate(_joined(pages, "entries", "unreadable"))

    async def search(
        self,
        pattern: str,
        path: StrPath | None = None,
        *,
        glob: str | None = None,
        context: int = 0,
        ignored: bool = False,
        encoding: str | None = None,
        limit: int | None = None,
        cursor: str | None = None,
    ) -> Found:
        """Find every line that matches an RE2 expression, and name the files that were skipped."""
        scope = {"path": path, "glob": glob, "ignored": ignored, "cursor": cursor}
        query = {"pattern": pattern, "context": context, "encoding": encoding}
        pages = await self._pages("search_files", scope | query, "matches", limit)
        unnamed = {"more_skipped": sum(page.get("more_skipped", 0) for page in pages)}
        return Found.model_validate(_joined(pages, "matches", "skipped") | unnamed)

    async def wait_for_change(
        self, path: StrPath, since: str | None = None, *, timeout: float = 25
    ) -> Sighting:
        """Wait until a file or a folder differs from `since`: a version, a cursor, or "new"."""
        arguments = {"path": path, "since": since, "timeout": timeout}
        return Sighting.model_validate(await self.call("wait_for_change", arguments))

    async def _pages(
        self, tool: str, arguments: dict[str, Any], items: str, limit: int | None
    ) -> list[dict[str, Any]]:
        pages: list[dict[str, Any]] = []
        left = _NO_LIMIT if limit is None else limit
        while True:
            pages.append(page := await self.call(tool, arguments | {"limit": left}))
            left -= len(page[items])
            if not left or "cursor" not in page:
                return pages
            arguments = arguments | {"cursor": page["cursor"]}


def _encoded(change: Mapping[str, Any]) -> Mapping[str, Any]:
    if not isinstance(content := change.get("content"), (bytes, bytearray)):
        return change
    if change.get("encoding") or change.get("newline"):
        raise InvalidArguments("Bytes are written as they are: pass no `encoding` or `newline`.")
    return {**change, "content": b64encode(content).decode(), "encoding": "base64"}


def _joined(pages: list[dict[str, Any]], *lists: str) -> dict[str, Any]:
    return pages[-1] | {name: [x for page in pages for x in page.get(name, ())] for name in lists}
