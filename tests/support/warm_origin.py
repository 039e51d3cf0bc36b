"""Does all of casgate's imports once, and then forks a process for each request from warm.py."""

import atexit
import gc
import io
import json
import os
import pkgutil
import runpy
import signal
import socket
import sys
import threading
from contextlib import suppress
from importlib import import_module

# Fresh processes, such as the demo's and the client's, show that late imports work too.
_PACKAGES = ("casgate.store", "casgate.tools", "casgate.server")
_MOST_BYTES = 1 << 20


def _import_all():
    for package in _PACKAGES:
        for module in pkgutil.walk_packages(import_module(package).__path__, f"{package}."):
            if not module.name.endswith(("__main__", "windows")):
                with suppress(ImportError):  # An extra may be missing.
                    import_module(module.name)


def _next_request(link):
    """Return only in a fork, with the request that it is for."""
    while True:
        request, streams, _, _ = socket.recv_fds(link, _MOST_BYTES, 3)
        if not request:
            os._exit(0)
        # The fork's own parent ends at once, which makes it a child of the test's process.
        answer, tell = os.pipe()
        adopted, announce = os.pipe()
        if not (between := os.fork()):
            if pid := os.fork():
                os.write(tell, str(pid).encode())
                os._exit(0)
            for fd, stream in enumerate(streams):
                os.dup2(stream, fd)
            _close(answer, tell, announce, *streams)
            os.read(adopted, 1)
            os.close(adopted)
            return json.loads(request)
        _close(tell, adopted, *streams)
        os.waitpid(between, 0)
        link.send(os.read(answer, 32))
        _close(answer, announce)


def _close(*fds):
    for fd in fds:
        os.close(fd)


def _reopen(stream, fd):
    """Python's streams remember what kind of file they were opened on."""
    unbuffered = fd and stream.write_through
    file = os.fdopen(fd, "wb" if fd else "rb", 0 if unbuffered else -1, closefd=False)
    habits = {"line_buffering": stream.line_buffering, "write_through": stream.write_through}
    return io.TextIOWrapper(file, stream.encoding, stream.errors, **habits)


def _run(words, env, folder):
    """Do what `python` does with these words."""
    sys.stdin, sys.stdout, sys.stderr = map(_reopen, (sys.stdin, sys.stdout, sys.stderr), range(3))
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # Tests send it, even in a run under `nohup`.
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    if words[0] == "-m":
        sys.argv, sys.path[0] = words[1:], folder
        runpy.run_module(words[1], run_name="__main__", alter_sys=True)
    elif words[0] == "-c":
        sys.argv, sys.path[0] = ["-c", *words[2:]], ""
        exec(words[1], {"__name__": "__main__"})
    else:
        sys.argv, sys.path[0] = words, os.path.dirname(words[0])
        runpy.run_path(words[0], run_name="__main__")


def _exit_after(run):
    """End as Python does, but free no module, which would copy nearly every page of the origin."""
    try:
        run()
        status = 0
    except SystemExit as stop:
        if not isinstance(status := stop.code or 0, int):
            raise
    threading._shutdown()
    atexit._run_exitfuncs()
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            stream.flush()
    os._exit(status)


if __name__ == "__main__":
    gc.disable()
    _import_all()
    gc.freeze()  # A collection in a fork would copy every page that it visits.
    gc.enable()
    with socket.socket(fileno=int(sys.argv[1])) as link:
        request = _next_request(link)
    _exit_after(lambda: _run(*request))
