"""How soon a waiter wakes, and how soon a claim passes to the next in the queue."""

import random
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from casgate.server.demo.wire import Wire

from .harness import TARGET, at_most, gates, ms, scaled, scratch, table

_ROUNDS = 15
_FILES_A_FOLDER = 50

Row = Sequence[str]


def delays(begin: Callable[[], int], waiter: Wire, cause: Callable[[], object]) -> list[float]:
    """From the start of what causes each wake, until the waiter's client has the result."""
    found: list[float] = []
    for _ in range(max(3, scaled(_ROUNDS))):
        request = begin()
        time.sleep(random.uniform(0.4, 0.5))  # Asleep by then, and out of step with any polling.
        start = time.perf_counter()
        cause()
        fields = waiter.receive(request).ok().fields
        found.append(time.perf_counter() - start)
        assert fields.get("changed") or fields.get("holder")
    return found


def row(what: str, found: list[float], most_ms: int) -> Row:
    return what, ms(statistics.median(found)), *at_most(max(found) * 1000, most_ms, " ms")


def fill(folder: Path, files: int) -> None:
    for n in range(files):
        path = folder / f"part{n // _FILES_A_FOLDER}" / f"{n}.txt"
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"{n}\n")


def wakes(what: str, path: str, files: int) -> Iterator[Row]:
    with scratch() as folder, gates(folder, 2) as (waiter, writer):
        fill(folder, files)
        waiter.call("append_file", path="log.txt", content="start\n").ok()

        def begin() -> int:
            now = waiter.call("wait_for_change", path=path, timeout=0).ok().fields
            since = now.get("cursor") or now["version"]
            return waiter.send("wait_for_change", path=path, since=since)

        def write() -> None:
            writer.call("append_file", path="log.txt", content="line\n").ok()

        def edit() -> None:
            with open(folder / "log.txt", "a") as file:
                file.write("line\n")

        yield row(f"{what}, a write in another process", delays(begin, waiter, write), 100)
        yield row(f"{what}, an outside edit", delays(begin, waiter, edit), 500)


def handover() -> Iterator[Row]:
    with scratch() as folder, gates(folder, 2) as (waiter, other):
        held: dict[str, object] = {}

        def begin() -> int:
            held["paths"] = paths = [f"tasks/{time.monotonic_ns()}"]
            held["agent"] = other.call("claim_files", paths=paths, seconds=60).ok().fields["holder"]
            return waiter.send("claim_files", paths=paths, seconds=1, wait=25)

        found = delays(begin, waiter, lambda: other.call("claim_files", seconds=0, **held).ok())
        yield row("A claim, released in another process", found, 100)


def rows() -> Iterator[Row]:
    yield from wakes("A file", "log.txt", 0)
    for files in (scaled(500), scaled(50_000)):
        yield from wakes(f"A folder of {files:,} files", ".", files)
    yield from handover()


def main() -> None:
    header = ("waiting for", "median", "slowest", *TARGET[1:])
    table("From the start of a change until the waiter has its result", header, rows())
