"""casgate beside other MCP file servers, all through one bare client."""

import compileall
import contextlib
import itertools
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from casgate import server as server_package
from casgate import store, tools
from casgate.server.demo.wire import Wire

from .drivers import (
    DRIVERS,
    BareSdk,
    Casgate,
    Coherence,
    Driver,
    Editor,
    Filesystem,
    OneForm,
    TextEditor,
)
from .environments import Unavailable
from .harness import (
    KB,
    MB,
    TARGET,
    at_least,
    at_most,
    in_turns,
    label,
    memory,
    ms,
    prose,
    scaled,
    scratch,
    table,
    verdict,
)

PROCESSES = 5
WRITES_EACH = 100
RACE_SECONDS = 120

Figures = Mapping[str, float]


class Seat(NamedTuple):
    driver: Driver
    server: Wire
    folder: Path


class Race(NamedTuple):
    acknowledged: int
    lost: int
    landed_per_second: float


@contextlib.contextmanager
def seated(drivers: Sequence[Driver]) -> Generator[list[Seat]]:
    with contextlib.ExitStack() as stack:
        seats: list[Seat] = []
        for driver in drivers:
            folder = stack.enter_context(scratch())
            seats.append(Seat(driver, stack.enter_context(driver.start(folder)).greet(), folder))
        yield seats


def read_and_write(seat: Seat, size: int) -> Callable[[], None]:
    """Each call changes one line, and sends the whole file."""
    file, text = seat.folder / f"whole-{size}.txt", prose(size)
    file.write_bytes(text.encode())
    counter = itertools.count()

    def change(read: str) -> str:
        assert len(read) == len(text), f"{seat.driver.name} did not send the whole file"
        at = read.index("\n", len(read) // 2) - 6
        return f"{read[:at]}{next(counter):06}{read[at + 6 :]}"

    def action() -> None:
        assert seat.driver.update(seat.server, file, change), f"{seat.driver.name} refused a write"

    return action


def edit_a_line(seat: Seat, editor: Editor) -> Callable[[], None]:
    file, text = seat.folder / "edited.txt", prose(MB)
    file.write_bytes(text.encode())
    lines = itertools.count(0, text.count("\n") // 200)

    def action() -> None:
        old = label(next(lines))
        editor.edit(seat.server, file, old, old.upper())

    return action


def race(driver: Driver) -> Race:
    """Each process adds its lines to one file by read, write, and retry at once."""
    with scratch() as folder, contextlib.ExitStack() as stack:
        file = folder / "shared.txt"
        file.write_bytes(b"start\n")
        servers = [stack.enter_context(driver.start(folder)).greet() for _ in range(PROCESSES)]
        for agent, server in enumerate(servers):  # A first call pays for imports.
            (own := folder / f"warm-up-{agent}.txt").write_bytes(b"start\n")
            driver.update(server, own, str.upper)
        acknowledged: list[str] = []

        def add_lines(agent: int) -> None:
            for number in range(scaled(WRITES_EACH)):
                line = f"agent {agent} line {number}\n"
                while not driver.update(servers[agent], file, lambda text, add=line: text + add):
                    if time.perf_counter() - start > RACE_SECONDS:
                        return
                acknowledged.append(line)

        start = time.perf_counter()
        with ThreadPoolExecutor(PROCESSES) as pool:
            list(pool.map(add_lines, range(PROCESSES)))
        elapsed = time.perf_counter() - start
        final = file.read_text()
        landed = sum(line in final for line in acknowledged)
        return Race(len(acknowledged), len(acknowledged) - landed, landed / elapsed)


@contextlib.contextmanager
def busy_cores() -> Generator[None]:
    """Runs one endless loop for each core. Each ends with this process at the latest."""
    spin = f"import os\nwhile os.getppid() == {os.getpid()}: sum(range(100_000))"
    with contextlib.ExitStack() as stack:
        for _ in range(os.cpu_count() or 1):
            stack.callback(stack.enter_context(subprocess.Popen([sys.executable, "-c", spin])).kill)
        yield


def start_up(drivers: Sequence[Driver]) -> tuple[Figures, Figures]:
    """Median seconds to the first tool list, and bytes held then. Each store already exists."""
    samples: dict[str, list[tuple[float, float]]] = {driver.name: [] for driver in drivers}
    with contextlib.ExitStack() as stack:
        folders = [stack.enter_context(scratch()) for _ in drivers]
        for _ in range(1 + scaled(10)):
            for driver, folder in zip(drivers, folders, strict=True):
                start = time.perf_counter()
                with driver.start(folder) as server:
                    server.greet().tool_names()
                    elapsed = time.perf_counter() - start
                    time.sleep(0.2)  # Work that a server puts off until it is idle still counts.
                    samples[driver.name].append((elapsed, memory(server)))
    times, sizes = (
        {name: statistics.median(run[i] for run in runs[1:]) for name, runs in samples.items()}
        for i in (0, 1)
    )
    return times, sizes


def seconds_per_write(races: Mapping[str, Race]) -> Figures:
    return {name: 1 / r.landed_per_second for name, r in races.items() if r.landed_per_second}


def available() -> Iterator[Driver]:
    for kind in DRIVERS:
        try:
            yield kind()
        except Unavailable as reason:
            print(f"\n{kind.name} is left out, with its targets: {reason}.")


def main() -> None:
    drivers = list(available())
    # pip compiles what it installs, as it has the SDK, but a clone may have no bytecode.
    for folder in (*server_package.__path__, *store.__path__, *tools.__path__):
        compileall.compile_dir(folder, quiet=1)
    with seated([*drivers, OneForm()]) as all_seats:
        seats = all_seats[:-1]
        small = in_turns({s.driver.name: read_and_write(s, 4 * KB) for s in seats}, turns=60)
        large = in_turns({s.driver.name: read_and_write(s, MB) for s in all_seats}, turns=20)
        editors = [(s, s.driver) for s in seats if isinstance(s.driver, Editor)]
        edits = in_turns({editor.name: edit_a_line(s, editor) for s, editor in editors}, turns=20)
    races = {driver.name: race(driver) for driver in drivers}
    with busy_cores():
        busy = {d.name: race(d) for d in drivers if isinstance(d, Casgate | Coherence)}
    starts, idle = start_up(drivers)

    def row(title: str, figures: Mapping[str, object], show: Callable[..., str]) -> list[str]:
        return [title, *(show(figures[d.name]) if d.name in figures else "" for d in drivers)]

    table(
        "Medians, with the servers taking turns. casgate has its default durability and history.",
        ["", *(f"{driver.name} {driver.installed.version}" for driver in drivers)],
        [
            row("Read plus whole write, 4 KB", small, ms),
            row("Read plus whole write, 1 MB", large, ms),
            row("The same in one result form", {Casgate.name: large[OneForm.name]}, ms),
            row("One edit, 1 MB", edits, ms),
            row("5 processes on one file: lost", races, lambda r: f"{r.lost} of {r.acknowledged}"),
            row("The same: landed per second", races, lambda r: f"{r.landed_per_second:.0f}"),
            row("The same with busy cores", busy, lambda r: f"{r.landed_per_second:.0f}"),
            row("Start-up to the first tool list", starts, ms),
            row("Idle memory", idle, lambda size: f"{size / MB:.0f} MB"),
        ],
    )

    ours, floor = Casgate.name, BareSdk.name
    one_form, lost = large | {ours: large[OneForm.name]}, races[ours].lost + busy[ours].lost
    peers = [peer for peer in (Filesystem, TextEditor, Coherence) if peer.name in large]
    speed_targets = [
        ("4 KB", small, Coherence, 3),
        ("4 KB", small, TextEditor, 1.25),
        *(("1 MB in one form", one_form, peer, 2) for peer in peers),
        ("5 processes", seconds_per_write(races), Coherence, 12),
        ("5 processes, busy cores", seconds_per_write(busy), Coherence, 8),
        ("Edit", edits, Filesystem, 2),
    ]
    table(
        "casgate against its targets.",
        ["", *TARGET],
        [
            *(
                (f"{what}: speed over {peer.name}", *at_least(times[peer.name] / times[ours], goal))
                for what, times, peer, goal in speed_targets
                if peer.name in times
            ),
            *(
                (
                    f"1 MB in both forms: speed over {name}",
                    f"{large[name] / large[ours]:.2f}×",
                    "",
                    "",
                )
                for name in (peer.name for peer in peers)
            ),
            ("5 processes: writes lost", lost, 0, verdict(not lost)),
            ("Start-up over the bare SDK", *at_most(starts[ours] / starts[floor], 1.15)),
            ("Idle memory over the bare SDK", *at_most(idle[ours] / idle[floor], 1.3)),
        ],
    )
