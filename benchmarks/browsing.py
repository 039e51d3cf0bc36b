"""Whether a listing costs a page, a search little more than grep, and a scan a glance a file."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from casgate.server.demo.wire import Wire, serve_command, started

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
    seconds,
    store_of,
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


def scans(name: str, server: Wire, files: int) -> Iterator[Row]:
    times = [seconds(partial(call, server, "list_versions")) for _ in range(5)]
    what = f"The first five calls of `list_versions` on a {name} tree of {files:,} files"
    yield what, ", ".join(map(ms, times)), *at_most(times[-1], 1, " s")


def processor_seconds(server: Wire) -> float:
    fields = Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def huge_tree() -> Iterator[Row]:
    """Scan a tree of tiny files, and wait on it while another project writes to the same store."""
    files, wait = scaled(200_000) + 1, 10
    with scratch() as folder, scratch() as other, ExitStack() as stack:
        for n in range(files):
            (file := folder / SHAPES["nested"](n)).parent.mkdir(parents=True, exist_ok=True)
            file.write_text(f"{n}\n")
        time.sleep(SETTLING_SECONDS)
        commands = [serve_command(each, store_of(folder)) for each in (folder, other)]
        server, writer = (each.greet() for each in stack.enter_context(started(commands)))
        calls = next(n for n in range(1, 100) if "partial" not in call(server, "list_versions"))
        later = seconds(partial(call, server, "list_versions"))
        what = f"`list_versions` on {files:,} files, after the {calls} calls that take them in"
        yield what, ms(later), *at_most(later, 1, " s")
        before = processor_seconds(server)
        waiting = server.send("wait_for_change", path=".", timeout=wait)
        deadline = time.monotonic() + wait
        while time.monotonic() < deadline:
            call(writer, "append_file", path="log", content="a line\n")
            time.sleep(0.01)
        server.receive(waiting).ok()
        used = processor_seconds(server) - before
        what = f"Processor time of a {wait}-second wait there, while another project writes"
        yield what, ms(used), *at_most(used, 1, " s")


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
            yield from scans(name, servers[many], many)
    if sys.platform == "linux":
        yield from huge_tree()


def main() -> None:
    table("Listing, searching and scanning", ("what", "times", *TARGET), rows())


if __name__ == "__main__":
    main()
