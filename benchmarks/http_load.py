"""200 clients at once over HTTP: throughput and p99, beside a bare SDK server."""

import asyncio
import contextlib
import os
import statistics
import sys
import time
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from . import harness
from .http_client import PROTOCOL, Connection
from .servers import SERVE_HTTP, http_server, postgres, stored_token

CLIENTS = 200
SECONDS = 4
# Whether a load's calls write, and its target. Each client has a 1 KB file of its own.
LOADS = {"reads": (False, 0.5), "writes": (True, 0.6)}
FLOOR = "bare SDK"


class Target(NamedTuple):
    pid: int
    port: int
    folder: Path
    token: str = ""
    """The bare server has none."""


class Figures(NamedTuple):
    rate: float
    p99: float
    cpu: float
    """Seconds a call, in the server's process. PostgreSQL's own are left out."""
    errors: int


Run = dict[tuple[str, str], Figures]
"""The figures of each load on each server."""


def main() -> None:
    with postgres() as url:
        every = [_run_once(url, f"run{number}") for number in harness.runs()]
    harness.table(
        f"{CLIENTS} clients, protocol {PROTOCOL}. Medians of {len(every)} runs, and the speed over "
        "the bare SDK within each.",
        ("load", "server", "calls/s", "p99", "CPU a call", "errors", *harness.OVER_RUNS),
        _rows(every),
    )


def _run_once(url: str | None, name: str) -> Run:
    with harness.scratch() as folder, contextlib.ExitStack() as stack:

        def start(*command: str, store: str = "") -> tuple[int, int]:
            return stack.enter_context(http_server(command, store))

        targets = {FLOOR: Target(*start(sys.executable, "-m", "benchmarks.bare_http"), folder)}
        store = str(harness.store_of(folder))
        token = stored_token([str(folder)], store)
        targets["SQLite"] = Target(*start(*SERVE_HTTP, str(folder), store=store), folder, token)
        if url:
            token = stored_token([], url, name)
            server = start(*SERVE_HTTP, "--workspace", name, store=url)
            targets["PostgreSQL"] = Target(*server, Path("/"), token)
        return {
            (load, server): asyncio.run(measure(target, writes))
            for load, (writes, _) in LOADS.items()
            for server, target in targets.items()
        }


def _rows(every: Sequence[Run]) -> Iterator[Sequence[object]]:
    for load, server in every[0]:
        *measured, errors = zip(*(run[load, server] for run in every), strict=True)
        rate, p99, cpu = map(statistics.median, measured)
        ratios = [run[load, server].rate / run[load, FLOOR].rate for run in every]
        cells = harness.over_runs(ratios, harness.at_least, LOADS[load][1])
        cells = [""] * len(cells) if server == FLOOR else cells
        yield load, server, f"{rate:,.0f}", harness.ms(p99), harness.ms(cpu), sum(errors), *cells


async def measure(target: Target, writes: bool) -> Figures:
    texts = [harness.prose(harness.KB + turn) for turn in range(7)]
    times: list[float] = []
    errors = 0
    ready = asyncio.Barrier(CLIENTS + 1)

    async def client(number: int) -> None:
        nonlocal errors
        async with Connection(target.port, target.token) as connection:
            file = _File(connection, target)
            errors += not await file.write(texts[0])
            await ready.wait()
            turn, end = number, time.perf_counter() + SECONDS / (10 if harness.quick else 1)
            while (start := time.perf_counter()) < end:
                turn += 1
                errors += not await (file.write(texts[turn % 7]) if writes else file.read())
                times.append(time.perf_counter() - start)

    async with asyncio.TaskGroup() as group:
        for number in range(CLIENTS):
            group.create_task(client(number))
        await ready.wait()
        began, cpu_before = time.perf_counter(), _cpu(target)
    rate = len(times) / (time.perf_counter() - began)
    p99 = statistics.quantiles(times, n=100)[-1]
    return Figures(rate, p99, (_cpu(target) - cpu_before) / len(times), errors)


class _File:
    """One client's file. Each call says whether it went right."""

    def __init__(self, connection: Connection, target: Target) -> None:
        self._call = connection.call
        self._bare = not target.token
        self._path = str(target.folder / f"{uuid.uuid4().hex}.txt")
        self._version = "new"
        self._text = ""

    async def read(self) -> bool:
        result = await self._call("read" if self._bare else "read_file", path=self._path)
        return result is not None and self._text.rstrip() in result["content"][0]["text"]

    async def write(self, text: str) -> bool:
        self._text = text
        if self._bare:
            return await self._call("write", path=self._path, content=text) is not None
        result = await self._call(
            "write_file_if_version", path=self._path, content=text, expected_version=self._version
        )
        if result:
            self._version = result["structuredContent"]["version"]
        return result is not None


def _cpu(target: Target) -> float:
    """Only Linux tells."""
    try:
        stat = Path(f"/proc/{target.pid}/stat").read_text()
    except OSError:
        return float("nan")
    return sum(map(int, stat.rpartition(")")[2].split()[11:13])) / os.sysconf("SC_CLK_TCK")
