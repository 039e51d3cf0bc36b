"""Finds the files that a command's relative paths may mean, where its folder is not certain."""

from ..access import Access
from ..db.sqlite import scanning
from ..knowledge.memory import MAX_FILES_WATCHED, Memory
from .running import Running, served

_MOST_WORDS = 4
_MOST_FILES = 8


def add_overwrites(access: Access, memory: Memory, running: Running) -> None:
    """Unless the agent has seen the file in the usual folder, it may mean one that it has seen."""
    folder = access.backend.real_path(running.call.folder) + "/"
    endings = tuple(
        "/" + path.removeprefix(folder)
        for path in running.overwrites
        if not memory.sight(path) and path not in (running.call.command or "")
    )
    seen = memory.recent(MAX_FILES_WATCHED) if endings else ()
    running.may_overwrite = [path for path in seen if path.endswith(endings)][:_MOST_FILES]


def add_names(access: Access, running: Running) -> None:
    """Count the files as named whose paths end that way. The output will show which were read."""
    found: list[str] = []
    endings = ["/" + word for word in running.missing[-_MOST_WORDS:]]
    for root in access.roots:
        with access.backend.tables() as sql:
            found += scanning.paths_ending_in(sql, root, endings, _MOST_FILES)
    names = served(access, found)
    running.names |= zip(names, access.backend.details(names), strict=True)
