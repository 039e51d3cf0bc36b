"""Servers on loopback that last as long as a benchmark."""

import contextlib
import json
import os
import re
import runpy
import subprocess
import sys
from collections.abc import Callable, Generator, Sequence
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urlsplit

from casgate.store.workspace import Workspace

CASGATE = (sys.executable, "-m", "casgate.server")
SERVE_HTTP = (*CASGATE, "serve", "--http", "0")
_REPOSITORY = Path(__file__).parent.parent

Page = Callable[..., dict[str, Any]]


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
def page(arguments: Sequence[str]) -> Generator[Page]:
    """Runs `casgate ui`, and gives a way to send it requests as its page does."""
    with subprocess.Popen([*CASGATE, "ui", *arguments], stdout=subprocess.PIPE, text=True) as ui:
        try:
            assert ui.stdout
            link = urlsplit(next(line.split()[-1] for line in ui.stdout if "#token=" in line))
            secret = link.fragment.removeprefix("token=")

            def ask(request: str, /, **given: object) -> dict[str, Any]:
                method = "POST" if request == "session" or "token" in given else "GET"
                with contextlib.closing(HTTPConnection(link.netloc)) as connection:
                    headers = {"Authorization": f"Bearer {secret}"}
                    connection.request(method, f"/api/{request}?{urlencode(given)}", None, headers)
                    answer = json.load(response := connection.getresponse())
                assert response.status == 200, answer
                return answer

            secret = ask("session")["session"]
            yield ask
        finally:
            ui.terminate()


def stored_token(folders: Sequence[str], store: str, name: str | None = None) -> str:
    """It costs a look-up that $CASGATE_TOKEN does not."""
    with contextlib.closing(Workspace.open(folders, store, name=name)) as workspace:
        return workspace.tokens.create("benchmark")[1]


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
