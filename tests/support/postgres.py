"""A throwaway PostgreSQL on loopback, for tests and benchmarks."""

import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from functools import cache
from glob import glob
from pathlib import Path

PASSWORD = "throwaway-4f9c1e"
MISSING = "needs PostgreSQL's initdb, on PATH or under /usr/lib/postgresql"
# Its input ends only if this process is killed, and then it clears up in its place.
_GUARD = 'read _; kill -s QUIT "$(head -n 1 "$1/data/postmaster.pid")"; sleep 2; rm -rf "$1"'


@cache
def programs():
    """The folder that holds `initdb`, or None. This class starts servers in POSIX's way only."""
    if os.name != "posix":
        return None
    found = [shutil.which("initdb"), *sorted(glob("/usr/lib/postgresql/*/bin/initdb"))[::-1]]
    return next((Path(each).resolve().parent for each in found if each), None)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _memory():
    """Each workspace is dozens of files, and a disk takes long to make and remove thousands."""
    roomy = os.access("/dev/shm", os.W_OK) and shutil.disk_usage("/dev/shm").free > 4 << 30
    return "/dev/shm" if roomy else None


class Postgres:
    """Runs from entry to exit. Unless `durable` it never syncs, as only a power cut shows."""

    def __init__(self, *, durable=False, standby_of=None, **settings):
        self._primary = standby_of
        self.port = free_port()
        self.url = self.url_at(self.port)
        self._settings = {
            "listen_addresses": "127.0.0.1",
            "port": self.port,
            "unix_socket_directories": "",
            "fsync": "on" if durable else "off",
            **settings,
        }
        self._place = None if durable else _memory()
        self._process = None
        # PostgreSQL refuses to run as root.
        self._user = {}
        if os.geteuid() == 0:
            import pwd

            nobody = pwd.getpwnam("nobody")
            self._user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="casgate-postgres-", dir=self._place))
        self._guard = subprocess.Popen(
            ["sh", "-c", _GUARD, "guard", self.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        try:
            (self.folder / "password").write_text(PASSWORD)
            for path in (self.folder, self.folder / "password") if self._user else ():
                os.chown(path, self._user["user"], self._user["group"])
            options = ["-U", "casgate", "-A", "md5", "--pwfile=password", "-E", "UTF8"]
            if self._primary:
                options = ["-d", self._primary.url, "--write-recovery-conf", "--checkpoint=fast"]
                self._spawn("pg_basebackup", "-D", "data", "--no-sync", *options).wait()
            else:
                self._spawn("initdb", "-D", "data", "--no-sync", "--no-locale", *options).wait()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop(crash=True)
        self._guard.kill()
        self._guard.communicate()
        shutil.rmtree(self.folder, ignore_errors=True)

    @staticmethod
    def url_at(port, database="postgres"):
        return f"postgresql://casgate:{PASSWORD}@127.0.0.1:{port}/{database}"

    def connect(self, workspace=None):
        import psycopg

        options = f'-c search_path="casgate_{workspace}"' if workspace else ""
        return psycopg.connect(self.url, autocommit=True, options=options)

    def start(self):
        import psycopg

        settings = [f"--{name}={value}" for name, value in self._settings.items()]
        self._process = self._spawn("postgres", "-D", "data", *settings)
        deadline = time.monotonic() + 60
        while self._process.poll() is None and time.monotonic() < deadline:
            try:
                return self.connect().close()
            except psycopg.OperationalError:
                time.sleep(0.02)
        raise RuntimeError("PostgreSQL did not start:\n" + (self.folder / "log").read_text())

    def stop(self, *, crash=False):
        """A `crash` skips the checkpoint, so that the next start has to recover."""
        if self._process:
            self._process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
            self._process.wait()
            self._process = None

    def _spawn(self, program, *arguments):
        with open(self.folder / "log", "ab") as log:
            command = [programs() / program, *arguments]
            return subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log, **self._user)
