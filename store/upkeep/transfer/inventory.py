"""Lists what there is to copy, as of one moment, and where each part goes."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeVar
from unicodedata import normalize

from ...access import Access
from ...base.chunks import chunks_by_size
from ...base.errors import GateError
from ...base.limits import MAX_FILE_BYTES
from ...base.paths import is_secret, is_temporary, join, upwards, within
from ...base.progress import Progress
from ...base.records import VersionRow
from ...base.retry import retrying
from ...db.tables import versions
from ...ignore import GIT, IgnoreRules

T = TypeVar("T")
_FILES_PER_BATCH = 100
_BYTES_PER_BATCH = 16 * 1024 * 1024
_NOT_FILES = {"link": "a symbolic link", "other": "a device, socket or pipe"}


class Skip(NamedTuple):
    reason: str
    blocked: bool = False
    """It should have been copied, and somebody has to look at why it was not."""


class Inventory(NamedTuple):
    histories: dict[str, list[VersionRow]]
    """Each path that is or was a file has its versions here, oldest first."""
    folders: list[str]
    folder_rows: list[VersionRow]
    targets: dict[str, str]
    """Maps those paths to the target's. A folder's row has its final `/` on both sides."""
    skipped: dict[str, Skip]


def take(source: Access, target: Access, ignored: bool, progress: Progress) -> Inventory:
    tree = _Tree(source, ignored)
    _observe(source, tree, progress)
    with source.backend.tables() as sql:
        entries = versions.all_in(sql, source.roots[0])
    histories: defaultdict[str, list[VersionRow]] = defaultdict(list)
    for entry in sorted(entries, key=lambda each: each.number):
        histories[entry.path].append(entry)
    folder_rows = [histories.pop(path) for path in list(histories) if path.endswith("/")]

    live = {*tree.folders, *(path for path, rows in histories.items() if rows[-1].digest)}
    places: dict[str, str] = {}
    taken: set[str] = set()
    skipped = dict(tree.skipped)
    for path in sorted({*live, *histories}, key=lambda each: (each not in live, each)):
        if tree.holds(path):
            place = _place(source, target, path)
            if place in taken:
                place = GateError("not_allowed", "another name differs from it only in encoding")
            if isinstance(place, str):
                places[path] = place
                taken.add(place)
            elif path in live:
                skipped[path] = Skip(place.message.rstrip("."), blocked=True)
    rows = [row for each in folder_rows for row in each if tree.holds(row.path)]
    for path in {each for row in rows for each in (row.path, row.other) if each}:
        if tree.holds(path) and isinstance(place := _place(source, target, path[:-1]), str):
            places[path] = place + "/"
    return Inventory(
        {path: rows for path, rows in histories.items() if path in places},
        [path for path in tree.folders if path in places],
        [row for row in rows if row.path in places],
        places,
        skipped,
    )


def batches(items: Iterable[T], size_of: Callable[[T], int]) -> Iterator[list[T]]:
    """Split files into batches that one commit can hold."""
    return chunks_by_size(items, _FILES_PER_BATCH, size_of, _BYTES_PER_BATCH)


class _Tree:
    """Finds the source's files and folders, less those that stay behind."""

    def __init__(self, access: Access, ignored: bool) -> None:
        self.files: list[str] = []
        self.folders: list[str] = []
        self.skipped: dict[str, Skip] = {}
        self._access, self._ignored = access, ignored
        self._rules: dict[str, IgnoreRules] = {}
        root = access.roots[0]
        rules = IgnoreRules(access.backend.caches)
        pending = [(root, rules if ignored else rules.above(access.backend, root, access.serves))]
        while pending:
            pending += self._enter(*pending.pop())

    def holds(self, path: str) -> bool:
        """Tell whether a file, or a folder with its final `/`, is or would be copied."""
        root, name = self._access.roots[0], path.rstrip("/")
        if name == root or not within(name, root) or not self._access.allows(name):
            return False
        way = upwards(name)
        known = next(index for index, each in enumerate(way) if index and each in self._rules)
        rules = self._rules[way[known]]
        return not any(
            each in self.skipped
            or each.endswith("/" + GIT)
            or (each not in self._rules and rules.hide(each + "/" if index else path))
            for index, each in enumerate(way[:known])
        )

    def _enter(self, folder: str, rules: IgnoreRules) -> list[tuple[str, IgnoreRules]]:
        access = self._access
        try:
            children = access.backend.children(folder)
        except GateError as error:
            if error.code != "not_allowed" or folder == access.roots[0]:
                raise
            self.skipped[folder] = Skip("unreadable", blocked=True)
            return []
        if not self._ignored:
            rules = rules.inside(access.backend, folder, dict(children).__contains__)
        self._rules[folder] = rules
        inner: list[tuple[str, IgnoreRules]] = []
        for name, kind in children:
            path = join(folder, name)
            if is_temporary(path):
                continue
            if name == GIT:
                self.skipped[path] = Skip("git's own")
            elif not access.allows(path):
                self.skipped[path] = Skip("the store's own, or its name is not UTF-8")
            elif rules.hide(path + "/" if kind == "folder" else path):
                self.skipped[path] = Skip("ignored")
            elif kind in _NOT_FILES:
                self.skipped[path] = Skip(_NOT_FILES[kind])
            elif kind == "file":
                self.files.append(path)
            else:
                self.folders.append(path)
                inner.append((path, rules))
        return inner


def _observe(source: Access, tree: _Tree, progress: Progress) -> None:
    """Bring the source's history up to its files, those that have gone included."""
    backend = source.backend
    with backend.tables() as sql:
        heads = versions.heads_in(sql, source.roots[0])
    missing = {path for path, (head, _) in heads.items() if head.digest} - set(tree.files)
    paths = tree.files + sorted(filter(tree.holds, missing))
    sizes = {p: d[0] if d else 0 for p, d in zip(paths, backend.details(paths), strict=True)}
    for path in [path for path, size in sizes.items() if size > MAX_FILE_BYTES]:
        tree.skipped[path] = Skip("over 64 MB")
        del sizes[path]

    def look(batch: list[str]) -> None:
        try:
            retrying(lambda: backend.snapshot(batch, lazy=batch))
        except GateError as error:
            if len(batch) > 1:
                for path in batch:
                    look([path])
            elif error.code == "not_allowed":
                tree.skipped[batch[0]] = Skip("unreadable", blocked=True)
            else:
                raise

    done = 0
    for batch in batches(sizes, sizes.__getitem__):
        look(batch)
        progress("Reading", done := done + len(batch), len(sizes))


def _place(source: Access, target: Access, path: str) -> str | GateError:
    """Return where a path goes, or the reason why it cannot."""
    named = join(target.roots[0], path[len(source.roots[0]) :].lstrip("/"))
    try:
        place = target.resolve(named, write=True)
    except GateError as error:
        if error.code != "not_allowed" or target.backend.real_path(named) == named:
            return error
        place = ""
    if normalize("NFC", place) != normalize("NFC", named):
        return GateError("not_allowed", "a symbolic link is in the way")
    if is_secret(path) and not is_secret(place):
        return GateError("not_allowed", "a secret, which the history would keep under this name")
    return place
