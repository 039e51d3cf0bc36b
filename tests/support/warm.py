"""Starts casgate's processes as forks of one that has done all their imports already.

Those imports are nearly all of a start. A fork is a child of the test's process like any other,
with the environment, folder and streams that it was given. Only Linux can arrange that, so other
systems start each process afresh. With CASGATE_TEST_FRESH=1, Linux does too.
"""

import atexit
import ctypes
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

_SET_CHILD_SUBREAPER = 36
_starting = threading.Lock()


def _read_at_start(env):
    """Return the variables that Python reads only as it starts."""
    names = ("PYTHON", "LC_", "LANG", "TZ")
    return {name: value for name, value in env.items() if name.startswith(names)}


_FIRST_ENV = dict(os.environ)


def popen(command, env=None, **options):
    """Act as `subprocess.Popen`, and fork for Python with a file, `-m MODULE` or `-c CODE`."""
    env = dict(os.environ if env is None else env)
    forks = sys.platform == "linux" and env.get("CASGATE_TEST_FRESH") != "1"
    if forks and command[0] == sys.executable and _read_at_start(env) == _read_at_start(_FIRST_ENV):
        return _Fork([os.fspath(word) for word in command], env, **options)
    return subprocess.Popen(command, env=env, **options)


def run(command, env=None, cwd=None):
    """Act as `subprocess.run` with no input, and with both outputs captured as text."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        with popen(command, env, cwd=cwd, stdin=subprocess.PIPE, stdout=out, stderr=err) as process:
            process.stdin.close()
        out.seek(0), err.seek(0)
        return subprocess.CompletedProcess(command, process.returncode, out.read(), err.read())


class _Fork:
    """Offers what the tests use of a `Popen`. A stream is None, a file or `subprocess.PIPE`."""

    def __init__(self, args, env, cwd=None, stdin=None, stdout=None, stderr=None, text=False):
        self.args, self.returncode = args, None
        self.stdin = self.stdout = self.stderr = None
        with ExitStack() as stack:
            given = []
            for fd, (name, stream) in enumerate(
                {"stdin": stdin, "stdout": stdout, "stderr": stderr}.items()
            ):
                if stream != subprocess.PIPE:
                    given.append(stream.fileno() if stream else fd)
                    continue
                ours, theirs = os.pipe() if fd else os.pipe()[::-1]
                stack.callback(os.close, theirs)
                given.append(theirs)
                setattr(self, name, os.fdopen(ours, ("r" if fd else "w") + ("" if text else "b")))
            request = json.dumps([args[1:], env, os.path.abspath(cwd or os.curdir)]).encode()
            with _starting, _adopting():
                socket.send_fds(_origin(), [request], given)
                self.pid = int(_origin().recv(32))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for stream in filter(None, (self.stdin, self.stdout, self.stderr)):
            stream.close()
        self.wait()

    def poll(self):
        if self.returncode is None:
            pid, status = os.waitpid(self.pid, os.WNOHANG)
            self.returncode = os.waitstatus_to_exitcode(status) if pid else None
        return self.returncode

    def wait(self, timeout=None):
        started = time.monotonic()
        while self.poll() is None:
            if timeout is not None and time.monotonic() > started + timeout:
                raise subprocess.TimeoutExpired(self.args, timeout)
            time.sleep(0.002)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


@cache
def _origin():
    """Start the process that forks, and return the link to it. It ends when that closes."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    command = [sys.executable, Path(__file__).with_name("warm_origin.py"), str(theirs.fileno())]
    unused = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL}
    with theirs:
        process = subprocess.Popen(command, env=_FIRST_ENV, pass_fds=[theirs.fileno()], **unused)
    atexit.register(process.wait)
    atexit.register(ours.shutdown, socket.SHUT_WR)
    return ours


@contextmanager
def _adopting():
    """Become the parent of any descendant whose own parent ends meanwhile."""

    def adopt(on):
        if ctypes.CDLL(None, use_errno=True).prctl(_SET_CHILD_SUBREAPER, ctypes.c_ulong(on)):
            raise OSError(ctypes.get_errno(), "Cannot adopt processes. Set CASGATE_TEST_FRESH=1.")

    adopt(True)
    try:
        yield
    finally:
        adopt(False)
