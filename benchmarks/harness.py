"""What the suites share: scratch folders, test text, clocks, memory and tables."""

import contextlib
import os
import platform
import random
import sqlite3
import statistics
import string
import subprocess
import tempfile
import time
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from casgate.server.demo.wire import Wire, serve_command, started
from casgate.store.base.release import RELEASE

KB, MB = 1000, 1000_000
WHOLE = 100 * MB  # A `max_chars` that no file reaches.
CACHE = Path(
    os.environ.get("CASGATE_BENCH_CACHE")
    or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "casgate-benchmarks")
).absolute()

quick = False

Key = TypeVar("Key")


def scaled(amount: int) -> int:
    """A count or a size, cut to a tenth by --quick."""
    return max(1, amount // 10) if quick else amount


def runs() -> range:
    """A ratio is taken within each of these runs, and their median is what counts."""
    return range(2 if quick else 5)


def machine() -> str:
    return (
        f"casgate {RELEASE}, Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}, "
        f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores."
        + (" A quick run: not for quoting." if quick else "")
    )


@contextlib.contextmanager
def scratch() -> Generator[Path]:
    """An empty folder with room for a store beside it.

    It is not in the system's temporary folder, which is often in memory, where fsync is free.
    """
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="run-", dir=CACHE) as parent:
        folder = Path(parent, "workspace").resolve()
        folder.mkdir()
        yield folder


def store_of(folder: Path) -> Path:
    return folder.parent / "store" / "versions.db"


@contextlib.contextmanager
def gates(folder: Path, count: int = 1) -> Generator[list[Wire]]:
    """casgate servers with default settings, on one folder and one store."""
    with started([serve_command(folder, store_of(folder))] * count) as servers:
        yield [server.greet() for server in servers]


def git_init(folder: Path) -> None:
    """Makes the folder a repository, with one commit of what it holds."""
    for words in (
        "init -q",
        "config user.name Benchmark",
        "config user.email benchmark@example.com",
        "config commit.gpgsign false",
        "config gc.auto 0",
        "add -A",
        "commit -q --allow-empty -m Start",
    ):
        subprocess.run(["git", *words.split()], cwd=folder, check=True)


def read_whole(server: Wire, path: str) -> tuple[str, str]:
    """The file's text and its version."""
    fields = server.call("read_file", path=path, max_chars=WHOLE).ok().fields
    assert fields["complete"], f"{path} was not read whole"
    return fields["content"], fields["version"]


def prose(size: int) -> str:
    """About `size` bytes of numbered lines of made-up words, which compress as text does."""
    draw = random.Random(size)
    words = [
        "".join(draw.choices(string.ascii_lowercase, k=draw.randint(2, 9))) for _ in range(3000)
    ]
    lines: list[str] = []
    while size > 0:
        lines.append(f"{label(len(lines))} {' '.join(draw.choices(words, k=10))}\n")
        size -= len(lines[-1])
    return "".join(lines)


def label(line: int) -> str:
    """What that line of `prose`, counted from 0, starts with. It occurs nowhere else."""
    return f"line{line:07}:"


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def in_turns(actions: Mapping[Key, Callable[[], object]], turns: int) -> dict[Key, float]:
    """Each action's median seconds. Taking turns spreads the machine's noise over all of them."""
    times: dict[Key, list[float]] = {key: [] for key in actions}
    for _ in range(scaled(turns)):
        for key, action in actions.items():
            action()  # Refills the caches that the others have emptied.
            times[key] += [seconds(action) for _ in range(5)]
    return {key: statistics.median(samples) for key, samples in times.items()}


def memory(server: Wire, *, peak: bool = False) -> float:
    """The process's resident bytes, now or at their highest. Only Linux tells."""
    status = Path(f"/proc/{server.process.pid}/status")
    if not status.exists():
        return float("nan")
    fields = dict(line.split(":", 1) for line in status.read_text().splitlines())
    return int(fields["VmHWM" if peak else "VmRSS"].split()[0]) * 1024


def ms(duration: float) -> str:
    return f"{duration * 1000:,.{2 if duration < 0.01 else 1 if duration < 0.1 else 0}f} ms"


def verdict(met: bool) -> str:
    return "yes" if met else "**no**"


def at_most(value: float, limit: float, unit: str = "×") -> tuple[str, str, str]:
    """The cells under TARGET."""
    return f"{value:.2f}{unit}", f"≤ {limit:g}{unit}", verdict(value <= limit)


def at_least(value: float, limit: float, unit: str = "×") -> tuple[str, str, str]:
    return f"{value:.2f}{unit}", f"≥ {limit:g}{unit}", verdict(value >= limit)


TARGET = ("measured", "target", "met")
OVER_RUNS = ("range", "median", *TARGET[1:])


def over_runs(
    ratios: Sequence[float], judge: Callable[[float, float], Sequence[str]], limit: float
) -> Sequence[str]:
    """The cells under OVER_RUNS."""
    return f"{min(ratios):.2f} to {max(ratios):.2f}", *judge(statistics.median(ratios), limit)


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints each row as soon as it is known."""
    print(f"\n{title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
