"""Whether cost follows the change or the page, and not the history or the file."""

import itertools
import random
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from casgate.server.demo.wire import Wire

from .drivers import Casgate
from .harness import (
    KB,
    MB,
    TARGET,
    WHOLE,
    at_most,
    gates,
    in_turns,
    label,
    memory,
    ms,
    prose,
    read_whole,
    scaled,
    scratch,
    store_of,
    table,
)
from .peers import read_and_write, seated

Row = Sequence[str]


def history() -> Iterator[Row]:
    short = scaled(1000)
    with seated([Casgate(), Casgate()]) as seats:
        writers = {
            n: read_and_write(s, 4 * KB) for n, s in zip((short, short * 10), seats, strict=True)
        }
        for versions, write in writers.items():
            for _ in range(versions):
                write()
        before, after = in_turns(writers, turns=20).values()
    what = f"Read plus write, after {short:,} and {short * 10:,} versions"
    yield what, f"{ms(before)}, {ms(after)}", *at_most(after / before, 1.3)


def store_size() -> Iterator[Row]:
    text, edits = prose(MB), scaled(1000)
    with scratch() as folder:
        file = folder / "edited.txt"
        file.write_bytes(text.encode())
        with gates(folder) as (server,):
            for line in random.Random(0).sample(range(text.count("\n")), edits):
                Casgate().edit(server, file, label(line), label(line).upper())
        size = sum(part.stat().st_size for part in store_of(folder).parent.rglob("*"))
    yield f"The store after {edits:,} one-line edits of 1 MB", "", *at_most(size / MB, 5, " MB")


def file_size(texts: Sequence[str]) -> Iterator[Row]:
    draw, entries = random.Random(0), itertools.count()

    def page(server: Wire, path: str, lines: int) -> None:
        server.call("read_file", path=path, offset=draw.randint(1, lines - 10), limit=10).ok()

    def append(server: Wire, path: str, _: int) -> None:
        server.call("append_file", path=path, content=f"entry {next(entries)}\n").ok()

    def both(server: Wire, path: str, _: int) -> None:
        append(server, path, _)
        server.call("read_file", path=path, tail=10).ok()

    calls: dict[str, Callable[[Wire, str, int], None]] = {
        "10 lines from anywhere": page,
        "An append": append,
        "An append, then the last 10 lines": both,
    }
    sizes = " and ".join(f"{len(text) / MB:.2g} MB" for text in texts)
    with scratch() as folder, gates(folder) as (server,):
        lines = {f"log-{len(text)}.txt": text.count("\n") for text in texts}
        for path, text in zip(lines, texts, strict=True):
            (folder / path).write_bytes(text.encode())
        time.sleep(3)  # A timestamp proves nothing about a file that was saved a moment ago.
        for what, call in calls.items():
            actions = {path: partial(call, server, path, count) for path, count in lines.items()}
            small, large = in_turns(actions, turns=10).values()
            yield f"{what}, {sizes}", f"{ms(small)}, {ms(large)}", *at_most(large / small, 3)


def peak_memory(text: str) -> Iterator[Row]:
    """Each call has a new server, so that the peak is its own. It includes the idle server."""
    path, middle = "large.txt", text.count("\n") // 2

    def changed(line: int) -> str:
        return text.replace(label(line), label(line).upper())

    with scratch() as folder:
        (folder / path).write_bytes(text.encode())
        with gates(folder) as (server,):
            _, first = read_whole(server, path)
        write = {"content": changed(1), "expected_version": first}
        stale = {"content": changed(middle), "expected_version": first}
        edit = {"old_text": label(2), "new_text": "edited"}
        calls: list[tuple[str, str, dict[str, Any]]] = [
            ("whole read", "read_file", {"max_chars": WHOLE}),
            ("10-line read", "read_file", {"offset": middle, "limit": 10}),
            ("whole write", "write_file_if_version", write),
            ("stale write", "write_file_if_version", stale),
            ("stale write with `merge`", "write_file_if_version", stale | {"merge": True}),
            ("edit", "edit_file", {"edits": [edit]}),
            ("append", "append_file", {"content": "one more\n"}),
            ("read of the changes", "read_file", {"since": first}),
            ("read of an old version", "read_file", {"at": 1, "limit": 10}),
            ("search", "search_files", {"pattern": label(middle + 1)}),
        ]
        for what, tool, arguments in calls:
            with gates(folder) as (server,):
                start = time.perf_counter()
                reply = server.call(tool, path=path, **arguments)
                elapsed, peak = time.perf_counter() - start, memory(server, peak=True)
            cells = at_most(peak / len(text), 8)
            if (error := reply.fields.get("error")) not in (None, "conflict"):
                cells = (*cells[:2], "not measured")
            yield (
                f"Peak memory over a {len(text) / MB:.2g} MB file's size: {what}",
                f"{peak / MB:.0f} MB, {ms(elapsed)}" + (f", `{error}`" if error else ""),
                *cells,
            )


def main() -> None:
    texts = [prose(scaled(6 * MB)), prose(scaled(60 * MB))]
    rows = itertools.chain(history(), store_size(), file_size(texts), peak_memory(texts[1]))
    table("Times are medians through stdio, taken in turns.", ["", "figures", *TARGET], rows)
