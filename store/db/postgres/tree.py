"""Keeps the names of files and folders, and applies the rules that a disk would."""

from collections.abc import Iterable
from unicodedata import normalize

from ...base.errors import GateError, Raced
from ...base.paths import parent
from ...base.records import Child, Kind, Plan
from ..tables.sql import Sql, inside, rows_in, run_in

ROOT = "/"
MAX_NAME_BYTES = 255
MAX_PATH_BYTES = 2000
"""An index entry holds little more."""


def real_path(path: str) -> str:
    names: list[str] = []
    for name in normalize("NFC", path).split("/"):
        if name == "..":
            if not names:
                raise GateError("not_allowed", f"{path.lstrip('/')} is outside the workspace.")
            names.pop()
        elif name not in ("", "."):
            names.append(name)
    return _checked(ROOT + "/".join(names))


def children(sql: Sql, folder: str) -> list[Child]:
    rows = sql.rows("SELECT path, kind FROM tree WHERE parent = ?", [folder])
    return [Child(path.rpartition("/")[2], kind) for path, kind in rows]


def update(sql: Sql, plan: Plan, *, alone: bool) -> None:
    """Make a plan's changes of names, or raise `Raced` where the names are not as it found them."""
    effects = [effect for effect in plan.effects if not effect.carried]
    gone = {e.before.path for e in effects if e.before.kind == "file" and not e.digest}
    gone.update(plan.removed_folders)
    new = {e.before.path: "file" for e in effects if e.before.kind != "file" and e.digest}
    new |= dict.fromkeys(plan.made_folders, "folder")
    above = _folders_above([*new, *(target for _, target in plan.moved_folders)])
    # That a file is still there follows from its head, which is checked elsewhere.
    states = [s for s in (*(e.before for e in effects), *plan.unchanged) if s.kind != "file"]
    kinds = _kinds(sql, {*above, *new, *plan.removed_folders, *(state.path for state in states)})
    if (
        any(kinds.get(state.path, "absent") != state.kind for state in states)
        or any(path in kinds and path not in gone for path in plan.made_folders)
        or any(kinds.get(path) != "folder" for path in plan.removed_folders)
    ):
        raise Raced
    for folder in above:
        if folder not in kinds or folder in gone:
            new[folder] = "folder"
        elif kinds[folder] == "file":
            raise GateError(
                "invalid_arguments", f"{folder}: a part of the path is a file, not a folder."
            )
    if not alone and "folder" in new.values():
        raise Raced  # The order below would not hold across the plans of one transaction.
    run_in(sql, "DELETE FROM tree WHERE path IN", gone)
    if rows_in(sql, "SELECT DISTINCT parent FROM tree WHERE parent IN", plan.removed_folders):
        raise Raced
    for source, target in plan.moved_folders:
        _move(sql, source, target)
    # Two commits may both make a folder. In one order, the later just waits for the earlier.
    for path in sorted(new):
        row = (_checked(path), parent(path), new[path], sql.now())
        sql.run("INSERT INTO tree VALUES (?,?,?,?) ON CONFLICT DO NOTHING", row)


def _move(sql: Sql, source: str, target: str) -> None:
    below, bounds = inside("path", source)
    rest = len(source) + 1
    for (longest,) in sql.rows(
        f"SELECT path FROM tree WHERE {below} ORDER BY octet_length(path) DESC LIMIT 1", bounds
    ):
        _checked(target + longest[len(source) :])
    sql.run(
        f"UPDATE tree SET path = ? || substr(path, ?), parent = ? || substr(parent, ?)"
        f" WHERE {below}",
        [target, rest, target, rest, *bounds],
    )
    sql.run("UPDATE tree SET path = ?, parent = ? WHERE path = ?", [target, parent(target), source])


def _kinds(sql: Sql, paths: Iterable[str]) -> dict[str, Kind]:
    kinds: dict[str, Kind] = {ROOT: "folder"}
    kinds.update(rows_in(sql, "SELECT path, kind FROM tree WHERE path IN", paths))
    return kinds


def _folders_above(paths: Iterable[str]) -> set[str]:
    folders: set[str] = set()
    for path in paths:
        while (path := parent(path)) != ROOT and path not in folders:
            folders.add(path)
    return folders


def _checked(path: str) -> str:
    if 4 * len(path) > MAX_NAME_BYTES:
        raw = path.encode(errors="replace")
        if len(raw) > MAX_PATH_BYTES:
            raise GateError("too_large", f"A path here has at most {MAX_PATH_BYTES} bytes.")
        if max(map(len, raw.split(b"/"))) > MAX_NAME_BYTES:
            raise GateError(
                "invalid_arguments", f"File name too long: it has at most {MAX_NAME_BYTES} bytes."
            )
    return path
