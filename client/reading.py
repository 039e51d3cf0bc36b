"""The methods that change nothing."""

from base64 import b64decode
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from .base import Base
from .errors import InvalidVersion, NotFound, error_of
from .results import Difference, File, History, Page
from .transports import StrPath, listed

T = TypeVar("T")
# A program has no context to fill, and one page costs less than several: a guarded file fits.
_PAGE_CHARS = 64 * 1024 * 1024


class Reading(Base):
    async def read(
        self, path: StrPath, *, at: int | None = None, encoding: str | None = None
    ) -> File[str]:
        """All of a file's text, at one version. `at` is an older number."""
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
        """Some lines. Unless the page is `complete`, its version allows no whole write."""
        lines = {"offset": offset, "limit": limit, "tail": tail, "max_chars": max_chars}
        state = {"path": path, "cursor": cursor, "at": at, "encoding": encoding or "utf-8"}
        return Page.model_validate(await self.call("read_file", lines | state))

    async def read_many(
        self, paths: Iterable[StrPath], *, missing_ok: bool = False
    ) -> list[File[str]]:
        """Whole files, all as they were at one moment, in the order of `paths`."""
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
        """What has become of a file since a version."""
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
        """Who changed a file, a folder or anything, newest first, and the drafts that wait."""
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
        """The last page, whose version covers them all, and the content of each."""
        parts = [decode(page["content"])]
        while cursor := page.get("cursor"):
            page = await self._page(path, cursor=cursor)
            parts.append(decode(page["content"]))
        return page, parts
