"""Whether a listing costs a page, and a search little more than grep."""

import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from casgate.server.demo.wire import Wire

from .harness import (
    KB,
    MB,
    TARGET,
    at_most,
    gates,
    in_turns,
    ms,
    prose,
    scaled,
    scratch,
    table,
)

Row = Sequence[str]
Shape = Callable[[int], str]

SHAPES: dict[str, Shape] = {
    "nested": lambda n: f"package{n // 1000}/module{n // 20 % 50}/file{n}.txt",
    "flat": lambda n: f"file{n}.txt",
}
IGNORED = "".join(f"*.ext{n}\nbuild{n}/\n" for n in range(50))
# Neither matches anything, so that both programs read every byte.
PATTERNS = ("needle_in_here", "[a-z]+_[0-9]{3}")
SETTLING_SECONDS = 3.1


def plant(folder: Path, shape: Shape, files: int) -> None:
    """Files of 0.2 to 8 kB, under a .gitignore of 100 patterns."""
    text = prose(MB).encode()
    (folder / ".gitignore").write_text(IGNORED)
    for n in range(files):
        file, start = folder / shape(n), n * 613 % (MB - 8 * KB)
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text[start : start + 200 + n * 7919 % 7800])


def call(server: Wire, tool: str, **arguments: Any) -> dict[str, Any]:
    return server.call(tool, **arguments).ok().fields


def middle(server: Wire, files: int) -> str:
    """A cursor half way through the tree."""
    cursor, listed = None, 0
    while listed < files // 2:
        page = call(server, "list_files", cursor=cursor)
        cursor, listed = page["cursor"], listed + len(page["entries"])
    assert cursor
    return cursor


def listing(name: str, servers: dict[int, Wire]) -> Iterator[Row]:
    few, many = servers
    for page in ("First", "Middle"):
        cursors = {n: middle(s, n) if page == "Middle" else None for n, s in servers.items()}
        pages = {n: partial(call, s, "list_files", cursor=cursors[n]) for n, s in servers.items()}
        small, large = in_turns(pages, turns=10).values()
        what = f"{page} page of a {name} tree of {few:,} and of {many:,} files"
        yield what, f"{ms(small)}, {ms(large)}", *at_most(large / small, 2)


def search(name: str, server: Wire, folder: Path, files: int) -> Iterator[Row]:
    for pattern in PATTERNS:
        command = ["grep", "-rnE", pattern, str(folder)]
        searches = {
            "grep": partial(subprocess.run, command, stdout=subprocess.PIPE),
            "casgate": partial(call, server, "search_files", pattern=pattern),
        }
        assert searches["casgate"]()["searched"] == files + 1
        theirs, ours = in_turns(searches, turns=1).values()
        what = f"`{pattern}` in a {name} tree of {files:,} files, by `grep -r` and casgate"
        yield what, f"{ms(theirs)}, {ms(ours)}", *at_most(ours / theirs, 3)


def rows() -> Iterator[Row]:
    few, many = scaled(5000), scaled(50_000)
    for name, shape in SHAPES.items():
        with ExitStack() as stack:
            folders = {files: stack.enter_context(scratch()) for files in (few, many)}
            for files, folder in folders.items():
                plant(folder, shape, files)
            servers = {n: stack.enter_context(gates(each))[0] for n, each in folders.items()}
            time.sleep(SETTLING_SECONDS)  # A younger file is hashed again at each scan.
            yield from listing(name, servers)
            yield from search(name, servers[many], folders[many], many)


def main() -> None:
    table("Listing and searching", ("what", "times", *TARGET), rows())
