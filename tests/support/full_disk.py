"""Fills a small disk under a store, and runs `forget` and `prune`. It needs its own mounts."""

import io
import json
import os
import shutil
import subprocess
import sys
from contextlib import closing, redirect_stdout, suppress
from pathlib import Path

from casgate.server.cli import main
from casgate.store.base.errors import GateError
from casgate.store.base.records import Actor
from casgate.store.base.requests import Batch, Change
from casgate.store.workspace import Workspace

SECRET = "hunter2-4f9c1e"
place, filler = Path(sys.argv[1]).resolve(), sys.argv[2]
disk, folder = place / "disk", place / "work"
store = disk / "versions.db"
versions = {}


def put(workspace, name, text, note=None):
    change = Change("write", name, versions.get(name), text)
    versions[name] = workspace.commit(Batch((change,)), Actor("a", note=note)).files[0].version


def fill():
    with suppress(OSError), open(disk / "filler", "ab", buffering=0) as file:
        while True:
            file.write(bytes(1 << 16))
    assert shutil.disk_usage(disk).free == 0


def command(*words):
    with redirect_stdout(io.StringIO()) as printed:
        status = main([*map(str, words), "--store", str(store), "--json"])
    assert status == 0, printed.getvalue()
    return json.loads(printed.getvalue())


for each, size in ((disk, "size=24m"), (folder, "size=200m")):
    each.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", size, "small", each], check=True)
with closing(Workspace.open([str(folder)], str(store))) as server:
    for n in range(60):
        put(server, "passwords", f"{n} {SECRET}\n", note=SECRET * (1 + n % 9))
        put(server, f"other{n % 5}", os.urandom(n * 60).hex())
    try:
        for _ in range(4 if filler == "another file" else 20):
            put(server, "large", os.urandom(3 << 20).hex())
    except GateError as error:
        assert filler == "the store" and error.code == "io_error", error.message
    (folder / "passwords").unlink()
    fill()
    command("forget", folder / "passwords", "--yes")
    traces = sum(
        each.read_bytes().count(SECRET.encode()) for each in disk.iterdir() if each.is_file()
    )
    fill()
    command("prune", folder, "--older-than", "0s", "--yes")
    assert shutil.disk_usage(disk).free > 5 << 20
    put(server, "after", "text")
print(json.dumps({"traces": traces, "problems": command("verify")["problems"]}))
