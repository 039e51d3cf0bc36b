"""200 clients at once over HTTP: throughput and p99, beside a bare SDK server."""

import asyncio
import contextlib
import os
import statistics
import sys
import time
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from casgate.store.workspace import Workspace

from . import harness
from .http_client import HANDSHAKE, MODERN, Connection
from .servers import SERVE_HTTP, http_server, postgres

CLIENTS = 200
SECONDS = 5
# One call in so many is a write. Each client has a 1 KB file of its own.
LOADS = {"reads": 0, "1 write in 5 calls": 5, "writes": 1}


@dataclass
class Target:
    name: str
    servers: Sequence[tuple[int, int]]
    """Each one's process id and port."""
    folder: Path
    token: str = ""
    """The bare server has none."""


class Figures(NamedTuple):
    rate: float
    p99: float
    cpu: float
    """Seconds a call, in the server processes. PostgreSQL's own are left out."""
    errors: int


def main() -> None:
    with harness.scratch() as folder, contextlib.ExitStack() as stack:
        targets = list(_targets(folder, stack))
        for protocol in (HANDSHAKE, MODERN):
            harness.table(
                f"{CLIENTS} clients, protocol {protocol}",
                ("load", "server", "calls/s", "p99", "CPU a call", "errors", *harness.TARGET),
                _rows(targets, protocol),
            )


def _targets(folder: Path, stack: contextlib.ExitStack) -> Iterator[Target]:
    def start(*command: str, store: str = "") -> tuple[int, int]:
        return stack.enter_context(http_server(command, store))

    yield Target("bare SDK", [start(sys.executable, "-m", "benchmarks.bare_http")], folder)
    store = str(harness.store_of(folder))
    token = _token([str(folder)], store)
    yield Target("SQLite", [start(*SERVE_HTTP, str(folder), store=store)], folder, token)
    if not (url := stack.enter_context(postgres())):
        return
    token = _token([], url)
    replicas = [start(*SERVE_HTTP, store=url) for _ in range(2)]
    yield Target("PostgreSQL, 1 replica", replicas[:1], Path("/"), token)
    yield Target("PostgreSQL, 2 replicas", replicas, Path("/"), token)


def _token(folders: Sequence[str], store: str) -> str:
    """A stored one, which costs a look-up that $CASGATE_TOKEN does not."""
    with contextlib.closing(Workspace.open(folders, store)) as workspace:
        return workspace.tokens.create("benchmark")[1]


def _rows(targets: Sequence[Target], protocol: str) -> Iterator[Sequence[object]]:
    for load, write_every in LOADS.items():
        floor = None
        for target in targets:
            rate, p99, cpu, errors = asyncio.run(measure(target, protocol, write_every))
            ratio = harness.at_least(rate / floor, 0.5) if floor else ("", "", "")
            floor = floor or rate
            yield load, target.name, f"{rate:,.0f}", *map(harness.ms, (p99, cpu)), errors, *ratio


async def measure(target: Target, protocol: str, write_every: int) -> Figures:
    texts = [harness.prose(harness.KB + turn) for turn in range(7)]
    times: list[float] = []
    errors = 0
    ready = asyncio.Barrier(CLIENTS + 1)

    async def client(number: int) -> None:
        nonlocal errors
        port = target.servers[number % len(target.servers)][1]
        async with Connection(port, target.token, protocol) as connection:
            file = _File(connection, target)
            errors += not await file.write(texts[0])
            await ready.wait()
            turn, end = number, time.perf_counter() + SECONDS / (10 if harness.quick else 1)
            while (start := time.perf_counter()) < end:
                turn += 1
                writes = write_every and turn % write_every == 0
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
        stats = [Path(f"/proc/{pid}/stat").read_text() for pid, _ in target.servers]
    except OSError:
        return float("nan")
    ticks = sum(int(tick) for stat in stats for tick in stat.rpartition(")")[2].split()[11:13])
    return ticks / os.sysconf("SC_CLK_TCK")


if __name__ == "__main__":
    main()
