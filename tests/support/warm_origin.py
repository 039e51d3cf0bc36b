"""Does a server's imports once, and then forks a process for each request from warm.py."""

import gc
import io
import json
import os
import runpy
import signal
import socket
import sys
from importlib import import_module

# What a server imports only when it needs it is left out, so that the forks do the same.
_MODULES = (
    "casgate.server.cli",
    "casgate.server.commands.serve",
    "casgate.tools.toolbox",
    "casgate.server.app",
    "casgate.server.stdio",
)
_MOST_BYTES = 1 << 20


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


if __name__ == "__main__":
    gc.disable()
    for name in _MODULES:
        import_module(name)
    gc.freeze()  # A collection in a fork would copy every page that it visits.
    gc.enable()
    with socket.socket(fileno=int(sys.argv[1])) as link:
        request = _next_request(link)
    _run(*request)
