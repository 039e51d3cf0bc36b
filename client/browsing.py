"""The methods that look through folders, and wait for them."""

from typing import Any

from .base import Base
from .results import Found, Listing, Sighting
from .transports import StrPath

_NO_LIMIT = 1 << 53


class Browsing(Base):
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
        """Everything in a folder and below it. `ignored` includes what .gitignore hides."""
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
        """Every line that matches an RE2 expression, and the files that could not be searched."""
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


def _joined(pages: list[dict[str, Any]], *lists: str) -> dict[str, Any]:
    return pages[-1] | {name: [x for page in pages for x in page.get(name, ())] for name in lists}
