"""Whether one project's move of a very large folder holds up the writes of another."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from casgate.store.base.errors import GateError
from casgate.store.base.records import Actor
from casgate.store.base.requests import Batch, Change
from casgate.store.workspace import Workspace

from .harness import gates, ms, scaled, scratch, store_of, table

FILES = 120_000


def main() -> None:
    with scratch() as folder:
        count, other = scaled(FILES), folder.with_name("other")
        other.mkdir()
        for number in range(count):
            file = folder / "big" / str(number // 1000) / str(number)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(f"{number}\n")
        neighbour = Workspace.open([str(other)], str(store_of(folder)))
        outcomes, longest = Counter[str](), 0.0
        with gates(folder) as (server,), ThreadPoolExecutor(1) as pool:
            while server.call("list_versions").ok().fields.get("partial"):
                pass  # Only files that have a history cost a move anything.
            move = pool.submit(server.call, "move_file", source="big", destination="moved")
            while not move.done():
                started, line = time.perf_counter(), Change("append", "log", content="line\n")
                try:
                    neighbour.commit(Batch((line,)), Actor("neighbour"))
                    outcomes["landed"] += 1
                except GateError as error:
                    outcomes[error.code] += 1
                longest = max(longest, time.perf_counter() - started)
                time.sleep(0.05)
            move.result().ok()
        neighbour.close()
    row = (f"{count:,}", outcomes.total(), outcomes["busy"], ms(longest))
    table("Another project's writes during the move", ("files", "writes", "busy", "longest"), [row])
