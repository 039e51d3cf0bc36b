"""A stale write of a large file: its time, its memory, and how long it holds up other agents."""

import itertools
import json
import random
import statistics
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from casgate.server.demo.wire import Reply, Wire

from .drivers import Casgate
from .harness import (
    KB,
    MB,
    gates,
    memory,
    ms,
    prose,
    read_whole,
    scaled,
    scratch,
    seconds,
    table,
    verdict,
)
from .peers import Seat, read_and_write

TIMES_A_WRITE = 20
PEAK_BYTES = 300 * MB
_WRITE = "write_file_if_version"


class Shape(NamedTuple):
    """A file as a list of pieces, each of which has an "e" for an edit to replace."""

    name: str
    suffix: str
    pieces: list[str]
    join: Callable[[list[str]], str] = "".join

    def edited(self, marks: dict[int, str]) -> str:
        pieces = self.pieces.copy()
        for place, mark in marks.items():
            pieces[place] = pieces[place].replace("e", mark, 1)
        return self.join(pieces)


def shapes(size: int) -> Iterator[Shape]:
    draw = random.Random(0)
    yield Shape("unique lines", ".txt", prose(size).splitlines(keepends=True))
    few = ["status: pending\n", "owner: nobody yet\n", "retries: 0\n", "checked: false\n"]
    yield Shape("repetitive lines", ".txt", draw.choices(few, k=size // 15))
    records = [
        json.dumps(
            {"id": i, "status": "open", "rank": draw.randrange(10**6)}, separators=(",", ":")
        )
        for i in range(size // 43)
    ]
    yield Shape("minified JSON", ".json", records, lambda pieces: f"[{','.join(pieces)}]")


def go_stale(server: Wire, file: Path, base: str, theirs: str) -> tuple[str, float]:
    """A version of `base` that another agent's write has made stale, and that write's time."""
    file.write_bytes(base.encode())
    _, version = read_whole(server, file.name)
    write = {"path": file.name, "content": theirs, "expected_version": version}
    return version, seconds(lambda: server.call(_WRITE, agent="other", **write).ok())


def longest_waits(busy: Wire, other: Wire, folder: Path, write: dict[str, Any]) -> list[float]:
    """The slowest small read plus write during `write`, on its own server and on another."""
    nearby = read_and_write(Seat(Casgate(), busy, folder), 4 * KB)
    elsewhere = read_and_write(Seat(Casgate(), other, folder), 5 * KB)
    nearby(), elsewhere()
    done = threading.Event()

    def longest(action: Callable[[], None], finished: Callable[[], bool]) -> float:
        worst = seconds(action)
        while not finished():
            worst = max(worst, seconds(action))
        return worst

    with ThreadPoolExecutor(1) as pool:
        watcher = pool.submit(longest, elsewhere, done.is_set)
        try:
            request = busy.send(_WRITE, **write)
            here = longest(nearby, lambda: busy.answered(request))
        finally:
            done.set()
        return [here, watcher.result()]


def outcome(reply: Reply) -> str:
    if not reply.failed:
        return "merged"
    verdicts = {True: "mergeable", False: "clashes", None: "too costly to tell"}
    return f"{reply.fields['error']}, {verdicts[reply.fields.get('mergeable')]}"


def case(shape: Shape, edits: int, merge: bool) -> Sequence[str]:
    places = random.Random(edits).sample(range(len(shape.pieces)), 2 * edits)
    one, two = dict.fromkeys(places[:edits], "A"), dict.fromkeys(places[edits:], "B")
    base, theirs, ours, both = map(shape.edited, ({}, one, two, one | two))
    replies: list[Reply] = []
    ordinary: list[float] = []
    stale: list[float] = []
    with scratch() as folder, gates(folder, 2) as (server, other):

        def stale_write() -> dict[str, Any]:
            file = folder / f"{len(ordinary)}{shape.suffix}"
            version, elapsed = go_stale(server, file, base, theirs)
            ordinary.append(elapsed)
            return {"path": file.name, "content": ours, "expected_version": version, "merge": merge}

        for _ in range(scaled(3)):
            write = stale_write()
            stale.append(seconds(lambda write=write: replies.append(server.call(_WRITE, **write))))
            if not replies[-1].failed:
                assert (folder / write["path"]).read_text() == both, "a wrong merge"
        peak = memory(server, peak=True)
        waits = longest_waits(server, other, folder, stale_write())
    usual, slow = statistics.median(ordinary), statistics.median(stale)
    return (
        shape.name,
        f"{edits:,}",
        "yes" if merge else "no",
        outcome(replies[-1]),
        ms(usual),
        ms(slow),
        f"{slow / usual:.1f}×",
        f"{peak / MB:.0f} MB",
        verdict(slow / usual <= TIMES_A_WRITE and peak < PEAK_BYTES),
        *map(ms, waits),
    )


def main() -> None:
    size = scaled(6 * MB)
    table(
        f"Two agents edit different places in {size / MB:g} MB. Targets: at most {TIMES_A_WRITE}× "
        f"an ordinary write, and under {PEAK_BYTES // MB} MB. The waits are the slowest small read "
        "plus write by a third agent meanwhile. The peak covers every read and write of the case.",
        [
            *("file", "edits a side", "`merge`", "answer", "ordinary write", "stale write"),
            *("ratio", "peak memory", "met", "wait, same server", "wait, other server"),
        ],
        itertools.starmap(case, itertools.product(shapes(size), (1, scaled(5000)), (False, True))),
    )
