"""Stops, kills or fails a real process at the n-th call that touches the disk or the database.

Run as a script it is the `casgate` command, with the fault that $CASGATE_FAULT names.
"""

import errno
import gc
import json
import os
import signal
import sqlite3
import sys
from contextlib import contextmanager

from casgate.store.base.records import Actor
from casgate.store.db.sqlite.database import Connection
from casgate.store.system import platform
from casgate.store.workspace import Workspace

WRITING = ("write", "pwrite")
CHANGING = (*WRITING, "fsync", "rename", "link", "unlink", "mkdir", "rmdir", "fchmod", "ftruncate")
KEY = "00000000-0000-4000-8000-000000000000"


def key_of(index):
    return KEY[:-1] + str(index)


@contextmanager
def intercepted(before, reads=False):
    """Call `before(name, arguments)` ahead of each such call."""
    targets = [(os, name) for name in (*CHANGING, "open", *(("pread", "fstat") if reads else ()))]
    targets += [(platform, "exchange"), (platform, "rename_no_replace")]
    targets += [(Connection, name) for name in ("run", "insert", *(("rows",) if reads else ()))]
    originals = [(owner, name, getattr(owner, name)) for owner, name in targets]

    def wrap(name, original):
        def call(*arguments, **options):
            before(name, arguments)
            return original(*arguments, **options)

        return call

    for owner, name, original in originals:
        setattr(owner, name, wrap(name, original))
    try:
        yield
    finally:
        for owner, name, original in originals:
            setattr(owner, name, original)


def fail(name, full=False):
    if name in ("run", "insert", "rows"):
        error = sqlite3.OperationalError("database or disk is full" if full else "disk I/O error")
        error.sqlite_errorcode = sqlite3.SQLITE_FULL if full else sqlite3.SQLITE_IOERR
        raise error
    code = errno.ENOSPC if full else errno.EIO
    raise OSError(code, os.strerror(code))


def commit_with_fault(folder, store, request, fault, step, native, report):
    """For a process of its own. Reports None if the commit has fewer steps.

    A list of requests lands as one group, and has a list of outcomes.
    """
    gc.disable()  # A collection in a fork would copy every page that it visits.
    platform.NATIVE = native
    workspace = Workspace.open([folder], store)
    calls, writers = 0, {name: getattr(os, name) for name in WRITING}

    def before(name, arguments):
        nonlocal calls
        calls += 1
        if calls == step and name in writers:
            fd, data, *offset = arguments
            writers[name](fd, data[: len(data) // 2], *offset)
        if calls == step and fault == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        # A failing disk refuses everything from then on, the attempts to clear up too.
        if calls == step or (calls > step and fault == "failing disk"):
            fail(name)

    requests = request if isinstance(request, list) else [request]
    jobs = [
        workspace.job(each, Actor("writer", key=key_of(n)), None, None, lambda: None, None)
        for n, each in enumerate(requests)
    ]
    outcomes = [None] * len(jobs)
    with intercepted(before, reads=fault == "error"):
        for index, result in workspace.commit_all(jobs):
            outcomes[index] = result.code if isinstance(result, Exception) else "ok"
    report.send(None if calls < step else outcomes if requests is request else outcomes[0])
    os._exit(0)


def _serve_with_fault():
    from casgate.server.cli import main

    fault = json.loads(os.environ["CASGATE_FAULT"])
    platform.NATIVE = fault.get("native", True)
    left = fault.get("count", 1)

    def before(name, arguments):
        nonlocal left
        if name == fault.get("at") and str(arguments[0]).endswith(fault.get("ending", "")):
            left -= 1
            if not left:
                signal.raise_signal(getattr(signal, fault["signal"]))  # At this very thread.

    with intercepted(before):
        sys.exit(main())


def faulty(**fault):
    """The settings for `serve` that start a server with a fault."""
    environment = os.environ | {"CASGATE_FAULT": json.dumps(fault)}
    return {"command": [sys.executable, __file__], "env": environment}


if __name__ == "__main__":
    _serve_with_fault()
