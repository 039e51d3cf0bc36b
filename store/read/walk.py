"""Goes through what a caller may see of a tree, in the order of names, from any place onwards."""

import os
import time
from bisect import bisect_left
from collections.abc import Iterator
from operator import itemgetter
from typing import NamedTuple
from urllib.parse import parse_qsl, urlencode

from ..access import Access
from ..backend import Backend
from ..base.errors import GateError
from ..base.globs import Glob
from ..base.paths import join, parent, printable, within
from ..base.records import Child
from ..ignore import GIT, IgnoreRules
from ..view import missing_path

MISNAMED = "misnamed"
"""This is the kind of whatever has a name that is not UTF-8, which no call can name."""

_NAME = itemgetter(0)


class Scope(NamedTuple):
    """Says what to walk. A cursor repeats it, so that the cursor alone gives the next page."""

    path: str | None = None
    glob: str | None = None
    depth: int | None = None
    ignored: bool = False
    """If true, the walk includes what `.gitignore` hides."""
    cursor: str | None = None


class _Level(NamedTuple):
    stem: str
    children: Iterator[Child]
    rules: IgnoreRules
    plain: bool
    """Only `--exclude` can put an ordinary name in it out of reach, which spares asking more."""
    resume: list[str]
    """These names lead on to where the walk starts, if that lies through here."""


class Walk:
    """Yields paths with their kinds, each folder before what is in it. It follows no link."""

    def __init__(self, access: Access, scope: Scope, seconds: float) -> None:
        self._access, self._backend = access, access.backend
        self._deadline = time.monotonic() + seconds
        self._near_store = {parent(each.rstrip("/")).casefold() for each in access.private}
        self._scope, self.start, self.start_line = _open_cursor(access, scope)
        self.ignored = 0
        self.unreadable: list[str] = []
        self.stopped_at: str | None = None
        """This path would have come next, had there been time."""
        if self._scope.path:
            self.tops = [access.resolve(self._scope.path, above=True)]
        else:
            roots = [root for root in access.roots if access.leads_in(root)]
            self.tops = [a for a in roots if not any(a != b and within(a, b) for b in roots)]
        if self.start:
            while self.tops and not within(self.start, self.tops[0]):
                del self.tops[0]
            if not self.tops:
                raise _bad_cursor()

    def __iter__(self) -> Iterator[tuple[str, str]]:
        for top in self.tops:
            if self.stopped_at is None:
                yield from self._below(top)

    def is_late(self) -> bool:
        return time.monotonic() > self._deadline

    def cursor(self, path: str, line: int = 0) -> str:
        """Return the cursor of a walk that starts with this path."""
        scope = self._scope
        fields = {"from": self._access.show(path), "line": line, **scope._asdict()}
        given = {name: value for name, value in fields.items() if value}
        return urlencode(given, safe="/*", errors="surrogatepass")

    def _below(self, top: str) -> Iterator[tuple[str, str]]:
        access, scope = self._access, self._scope
        glob = Glob(scope.glob, (top, access.show(top))) if scope.glob else None
        cut = len(join(top, ""))
        resume = self.start[cut:].split("/") if self.start and within(self.start, top) else []
        rules = IgnoreRules(self._backend.caches)
        if not scope.ignored:
            rules = rules.above(self._backend, top, access.serves)
        children = _children(self._backend, top, bool(resume))
        if not children:
            kind = self._kind_of(top)
            if kind != "folder" and (not glob or glob.selects(top.rpartition("/")[2])):
                yield top, kind
            return
        excluded = access.excluded
        root = min((each for each in access.roots if within(top, each)), key=len)
        root_cut = len(join(root, ""))
        levels = [self._level(top, children, rules, resume)]
        while levels:
            stem, rest, rules, plain, resume = levels[-1]
            for name, kind in rest:
                path = stem + name
                if not plain or name[0] == "." or kind == "link" or not name.isprintable():
                    kind = self._in_reach(path, kind)
                    if not kind or name == GIT:
                        continue
                elif excluded and excluded(root, path[root_cut:]):
                    continue
                marked = path + "/" if kind == "folder" else path
                if not scope.ignored and (rules.layers or kind == "folder") and rules.hide(marked):
                    self.ignored += not glob or kind == "folder" or glob.selects(marked[cut:])
                    continue
                if kind != "folder":
                    if not glob or glob.selects(path[cut:]):
                        yield path, kind
                    continue
                on_the_way = bool(resume) and name == resume[0]
                if not on_the_way and self.is_late():
                    self.stopped_at = path
                    return
                onward = resume[1:] if on_the_way else []
                if not onward and (not glob or glob.selects(marked[cut:])):
                    yield path, kind
                if len(levels) == scope.depth or (glob and not glob.may_select_below(marked[cut:])):
                    continue
                try:
                    children = _children(self._backend, path, bool(onward))
                except GateError as error:
                    if error.code not in ("not_allowed", "invalid_arguments"):
                        raise
                    self.unreadable.append(path)
                    continue
                levels.append(self._level(path, children, rules, onward))
                break
            else:
                levels.pop()

    def _level(
        self, folder: str, children: list[Child], rules: IgnoreRules, resume: list[str]
    ) -> _Level:
        def has(name: str) -> bool:
            index = bisect_left(children, name, key=_NAME)
            return index < len(children) and children[index].name == name

        access = self._access
        if not self._scope.ignored:
            rules = rules.inside(self._backend, folder, has)
        first = bisect_left(children, resume[0], key=_NAME) if resume else 0
        rest = map(children.__getitem__, range(first, len(children))) if first else iter(children)
        # Where served folders nest, a name is excluded as seen from any of them.
        nested = access.excluded and sum(within(folder, root) for root in access.roots) > 1
        plain = not nested and folder.casefold() not in self._near_store
        return _Level(join(folder, ""), rest, rules, plain and access.allows(folder), resume)

    def _in_reach(self, path: str, kind: str) -> str | None:
        """Return the kind to show, or None for what must not show."""
        access = self._access
        if (shown := printable(path)) != path:
            return MISNAMED if access.allows(shown) else None
        if not (access.leads_in(path) if kind == "folder" else access.allows(path)):
            return None
        if kind == "link":
            try:
                target = self._backend.real_path(path)
            except GateError:
                return None
            if not access.allows(target) or access.is_link(target):
                return None
        return kind

    def _kind_of(self, path: str) -> str:
        """Find the kind of a path that was named, and has nothing in it."""
        if path in self._access.roots:
            return "folder"
        name = path.rpartition("/")[2]
        if self._backend.details([path])[0]:
            beside = self._backend.children(parent(path))
            # Where the file system ignores case, the name may be spelled another way.
            found = [each for each in beside if each.name == name] or [
                each for each in beside if each.name.casefold() == name.casefold()
            ]
            if found and (kind := self._in_reach(path, found[0].kind)):
                return kind
        raise missing_path(self._access, path)


def _children(backend: Backend, folder: str, resuming: bool) -> list[Child]:
    """Later pages of a large folder go on through the names that an earlier page found."""
    kept = backend.caches.listings.get(folder) if resuming else None
    return kept[1] if kept else backend.children(folder)


def _open_cursor(access: Access, scope: Scope) -> tuple[Scope, str | None, int]:
    """A cursor needs no signature: its path is checked as any other, and the rest only orders."""
    if not scope.cursor:
        return scope, None, 0
    try:
        fields = dict(parse_qsl(scope.cursor, strict_parsing=True, errors="surrogatepass"))
        start, line = fields["from"].removeprefix("./"), int(fields.get("line", 0))
        depth = int(fields.get("depth", 0)) or None
    except (KeyError, ValueError):
        raise _bad_cursor() from None
    earlier = Scope(fields.get("path"), fields.get("glob"), depth, "ignored" in fields)
    if any(now and now != then for now, then in zip(scope[:-1], earlier, strict=False)):
        raise _bad_cursor()
    return earlier, start if os.path.isabs(start) else join(access.roots[0], start), line


def _bad_cursor() -> GateError:
    return GateError(
        "invalid_arguments",
        "That `cursor` is not from a call with these arguments. Pass it as it came, or start "
        "again without it.",
    )
