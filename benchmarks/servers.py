"""Servers on loopback that last as long as a benchmark."""

import contextlib
import os
import re
import runpy
import subprocess
import sys
from collections.abc import Generator, Sequence
from pathlib import Path

CASGATE = (sys.executable, "-m", "casgate.server")
SERVE_HTTP = (*CASGATE, "serve", "--http", "0")
_REPOSITORY = Path(__file__).parent.parent


@contextlib.contextmanager
def http_server(command: Sequence[str], store: str) -> Generator[tuple[int, int]]:
    """Gives its process id and its port."""
    environment = os.environ | {"CASGATE_STORE": store}
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, env=environment, cwd=_REPOSITORY
    ) as process:
        try:
            assert process.stderr
            line = process.stderr.readline()
            found = re.search(r":(\d+)/mcp", line)
            assert found, line
            yield process.pid, int(found[1])
        finally:
            process.terminate()
            sys.stderr.write(process.communicate()[1])


@contextlib.contextmanager
def postgres() -> Generator[str | None]:
    """The URL of a durable throwaway database, if one can be started."""
    module = runpy.run_path(str(_REPOSITORY / "tests/support/postgres.py"))  # It is in no package.
    if not module["programs"]():
        print(f"\nPostgreSQL is left out: that {module['MISSING']}.")
        yield None
        return
    with module["Postgres"](durable=True) as server:
        yield server.url
