"""casgate beside other MCP file servers, all through one bare client."""

import contextlib
import itertools
import statistics
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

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
    OVER_RUNS,
    at_least,
    at_most,
    in_turns,
    label,
    memory,
    ms,
    over_runs,
    prose,
    runs,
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


class Run(NamedTuple):
    """Each server's figures, by its name."""

    small: Figures
    large: Figures
    one_form: Figures
    """The same as `large`, but for casgate's figure."""
    edit: Figures
    start: Figures
    idle: Figures
    races: Mapping[str, Race]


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


def start_up(drivers: Sequence[Driver]) -> tuple[Figures, Figures]:
    """Median seconds to the first tool list, and bytes held then. Each store already exists."""
    samples: dict[str, list[tuple[float, float]]] = {driver.name: [] for driver in drivers}
    with contextlib.ExitStack() as stack:
        folders = [stack.enter_context(scratch()) for _ in drivers]
        for _ in range(1 + scaled(5)):
            for driver, folder in zip(drivers, folders, strict=True):
                start = time.perf_counter()
                with driver.start(folder) as server:
                    server.greet().tool_names()
                    elapsed = time.perf_counter() - start
                    time.sleep(0.2)  # Work that a server puts off until it is idle still counts.
                    samples[driver.name].append((elapsed, memory(server)))
    times, sizes = (
        {name: statistics.median(one[i] for one in each[1:]) for name, each in samples.items()}
        for i in (0, 1)
    )
    return times, sizes


def available() -> Iterator[Driver]:
    for kind in DRIVERS:
        try:
            yield kind()
        except Unavailable as reason:
            print(f"\n{kind.name} is left out, with its targets: {reason}.")


def run_once(drivers: Sequence[Driver], *, first: bool) -> Run:
    with seated([*drivers, OneForm()]) as all_seats:
        seats = all_seats[:-1]
        small = in_turns({s.driver.name: read_and_write(s, 4 * KB) for s in seats}, turns=60)
        large = in_turns({s.driver.name: read_and_write(s, MB) for s in all_seats}, turns=10)
        editors = [(s, s.driver) for s in seats if isinstance(s.driver, Editor)]
        edit = in_turns({editor.name: edit_a_line(s, editor) for s, editor in editors}, turns=10)
    # The others lose writes, so no ratio rests on their races.
    races = {d.name: race(d) for d in drivers if first or isinstance(d, Casgate | Coherence)}
    one_form = large | {Casgate.name: large[OneForm.name]}
    return Run(small, large, one_form, edit, *start_up(drivers), races)


def figures(drivers: Sequence[Driver], every: Sequence[Run]) -> Iterator[Sequence[str]]:
    names = [driver.name for driver in drivers]

    def medians(field: str, show: Callable[[float], str] = ms) -> list[str]:
        found = [getattr(run, field) for run in every]
        cells = {name: show(statistics.median(each[name] for each in found)) for name in found[0]}
        return [cells.get(name, "") for name in names]

    races = [[run.races[name] for run in every if name in run.races] for name in names]
    lost = (f"{sum(r.lost for r in rs):,} of {sum(r.acknowledged for r in rs):,}" for rs in races)
    rates = (f"{statistics.median(r.landed_per_second for r in rs):.0f}" for rs in races)
    yield "Read plus whole write, 4 KB", *medians("small")
    yield "Read plus whole write, 1 MB", *medians("large")
    yield "The same in one result form", medians("one_form")[0], *[""] * len(names[1:])
    yield "One edit, 1 MB", *medians("edit")
    yield "The race: acknowledged writes lost", *lost
    yield "The race: landed per second", *rates
    yield "Start-up to the first tool list", *medians("start")
    yield "Idle memory", *medians("idle", lambda size: f"{size / MB:.0f} MB")


def targets(every: Sequence[Run]) -> Iterator[Sequence[object]]:
    ours, present = Casgate.name, every[0].small

    def ratios(field: str, above: str, below: str) -> list[float]:
        return [getattr(run, field)[above] / getattr(run, field)[below] for run in every]

    for what, field, peer, goal in (
        ("4 KB", "small", Coherence.name, 3.5),
        ("4 KB", "small", TextEditor.name, 1.25),
        *(("1 MB in one form", "one_form", p.name, 2) for p in (Filesystem, TextEditor, Coherence)),
        ("One edit", "edit", Filesystem.name, 2),
    ):
        if peer in present:
            yield (
                f"{what}: speed over {peer}",
                *over_runs(ratios(field, peer, ours), at_least, goal),
            )
    if (peer := Coherence.name) in present:
        speeds = [r.races[ours].landed_per_second / r.races[peer].landed_per_second for r in every]
        yield f"The race: speed over {peer}", *over_runs(speeds, at_least, 12)
    lost = sum(run.races[ours].lost for run in every)
    yield "The race: writes lost in all runs", "", lost, 0, verdict(not lost)
    for what, field, limit in (("Start-up", "start", 1.1), ("Idle memory", "idle", 1.3)):
        found = ratios(field, ours, BareSdk.name)
        yield f"{what} over the bare SDK", *over_runs(found, at_most, limit)


def main() -> None:
    drivers = list(available())
    every = [run_once(drivers, first=not number) for number in runs()]
    table(
        f"Medians of {len(every)} runs, with the servers taking turns. casgate has its default "
        "durability and history. Servers that lose writes race once.",
        ["", *(f"{driver.name} {driver.installed.version}" for driver in drivers)],
        figures(drivers, every),
    )
    table(
        "casgate against its targets. Each ratio is from one run.", ["", *OVER_RUNS], targets(every)
    )
