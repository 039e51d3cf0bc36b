"""Finds the file or folder that a caller most likely meant by a path that does not exist."""

from collections import deque

from ..access import Access
from ..base.errors import GateError
from ..base.paths import join, parent, printable, within

_MAX_FOLDERS = 40
_MAX_NAMES = 5000
_LEAST_SCORE = 80
_SKIPPED = (".git", ".venv", "node_modules", "__pycache__")


def look_alike(access: Access, path: str) -> str | None:
    """Try names that are spelt a little differently, and then the same name in a near folder."""
    root = max((each for each in access.roots if within(path, each)), key=len, default=path)
    found = _respelt(access, root, path) or _elsewhere(access, root, path)
    return found if found != path else None


def _respelt(access: Access, root: str, path: str) -> str | None:
    found = root
    for wanted in path[len(root) :].strip("/").split("/"):
        if not (name := _closest(wanted, list(_names(access, found)))):
            return None
        found = join(found, name)
    return found


def _closest(wanted: str, names: list[str]) -> str | None:
    from rapidfuzz import fuzz, process

    if wanted in names:
        return wanted
    stem = wanted.casefold().rpartition(".")[0] or wanted.casefold()
    best = process.extractOne(
        wanted, names, scorer=fuzz.ratio, processor=str.casefold, score_cutoff=_LEAST_SCORE
    )
    same_stem = (each for each in names if each.casefold().rpartition(".")[0] == stem)
    return best[0] if best else next(same_stem, None)


def _elsewhere(access: Access, root: str, path: str) -> str | None:
    wanted = path.rpartition("/")[2].casefold()
    folders = deque(dict.fromkeys((parent(path), root)))
    for _ in range(_MAX_FOLDERS):
        if not folders:
            break
        for name, kind in _names(access, folder := folders.popleft()).items():
            if name.casefold() == wanted:
                return join(folder, name)
            if kind == "folder" and name not in _SKIPPED:
                folders.append(join(folder, name))
    return None


def _names(access: Access, folder: str) -> dict[str, str]:
    """Return the kinds of a folder's files and folders that the caller may know of."""
    try:
        children = access.backend.children(folder)[:_MAX_NAMES]
    except GateError:
        return {}
    may_know = {"file": access.allows, "folder": access.leads_in}
    return {
        name: kind
        for name, kind in children
        if kind in may_know and printable(name) == name and may_know[kind](join(folder, name))
    }
