import compileall
import gc
import os
import random
import sys
import uuid
from pathlib import Path

import apfs
import pytest
from anyio.from_thread import start_blocking_portal
from harness import InProcess, Server
from postgres import MISSING, Postgres, programs

from casgate.store.git import private_copy
from casgate.store.workspace import Workspace

collect_ignore = [] if sys.platform == "win32" else ["windows"]
_RUNS_HERE = {"linux": sys.platform == "linux", "posix": os.name == "posix"}


def pytest_configure(config):
    # With PYTHONDONTWRITEBYTECODE, each of some thousand processes would compile casgate anew.
    if sys.dont_write_bytecode and not hasattr(config, "workerinput"):
        for source in ("client", "server", "store", "tools", "tests/support"):
            compileall.compile_dir(config.rootpath / source, quiet=2)
    for system in _RUNS_HERE:
        config.addinivalue_line("markers", f"{system}: skipped on other systems")


@pytest.hookimpl(wrapper=True, optionalhook=True)
def pytest_xdist_auto_num_workers():
    """Tests wait for the disk, a page or a timeout, and one more worker uses that time."""
    return (yield) + ("PYTEST_XDIST_AUTO_NUM_WORKERS" not in os.environ)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What is collected lasts for the whole run, so Python need not search it for garbage."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_runtest_setup(item):
    for system, runs_here in _RUNS_HERE.items():
        if not runs_here and item.get_closest_marker(system):
            pytest.skip(f"it needs {system}")


def _no_skips(report):
    """With CASGATE_REQUIRE_ALL=1, a test that cannot run here is a failure."""
    required = os.environ.get("CASGATE_REQUIRE_ALL") == "1"
    if required and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"CASGATE_REQUIRE_ALL=1 allows no skip. {report.longrepr[-1]}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _no_skips((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _no_skips((yield))


@pytest.fixture(autouse=sys.platform == "win32")
def _same_bytes_on_windows(monkeypatch):
    """Tests mean UTF-8 and the line endings that they wrote, which are not Windows' defaults."""
    write, read = Path.write_text, Path.read_text

    def write_text(path, text, encoding="utf-8", errors=None, newline=""):
        return write(path, text, encoding, errors, newline)

    def read_text(path, encoding="utf-8", errors=None):
        return read(path, encoding, errors)

    monkeypatch.setattr(Path, "write_text", write_text)
    monkeypatch.setattr(Path, "read_text", read_text)


@pytest.fixture(autouse=True)
def _private_store(tmp_path, monkeypatch):
    """No test may reach the user's own store, or private copies."""
    monkeypatch.setenv("CASGATE_STORE", str(tmp_path / "store" / "versions.db"))
    monkeypatch.setattr(private_copy, "gettempdir", lambda: str(tmp_path))
    yield
    # pytest keeps each test's folder, and these would be gigabytes for the disk to write.
    for reserve in tmp_path.glob("store/*.reserve"):
        reserve.unlink()


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store" / "versions.db"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """With CASGATE_TEST_APFS=1, it treats names as a Mac's disk does."""
    path = tmp_path.resolve() / "work"
    path.mkdir()
    if os.environ.get("CASGATE_TEST_APFS") == "1":
        apfs.apply_to(path, monkeypatch)
    return path


@pytest.fixture
def serve(folder):
    """Starts server processes, by default on `folder` and `store`."""
    started = []

    def start(*options, folders=(folder,), **settings):
        started.append(Server(*folders, *options, **settings))
        return started[-1]

    yield start
    for server in started:
        server.close()


@pytest.fixture(scope="session")
def portal():
    with start_blocking_portal() as running:
        yield running


@pytest.fixture
def connect(portal):
    """Opens workspaces in this process, each with connections and locks of its own."""
    opened = []

    def open_tools(folders, store=None, *, agent="tester", core=False, **options):
        opened.append(
            Workspace.open([str(each) for each in folders], store and str(store), **options)
        )
        return InProcess(opened[-1], portal, agent, core=core)

    yield open_tools
    for workspace in opened:
        workspace.close()


@pytest.fixture
def local(connect, folder):
    """The tools on `folder`, for tests that also touch the real files."""
    return connect([folder])


@pytest.fixture(scope="session")
def postgres():
    """One server for the run, or for each of its workers. Tests that stop it start their own."""
    pytest.importorskip("psycopg_pool", reason="needs the `postgres` extra")
    if not programs():
        pytest.skip(MISSING)
    with Postgres() as server:
        yield server


@pytest.fixture
def workspace_name():
    return uuid.uuid4().hex


@pytest.fixture
def replica(postgres, connect, workspace_name):
    """Opens one fresh PostgreSQL workspace again and again."""
    return lambda **options: connect([], postgres.url, name=workspace_name, **options)


def pytest_generate_tests(metafunc):
    """Run tests of `join` on both backends."""
    if "join" in metafunc.fixturenames:
        metafunc.parametrize("setting", ["sqlite", "postgres"])


@pytest.fixture
def join(setting, request, connect, folder):
    """Opens one workspace again and again, on each backend in turn."""
    if setting == "postgres":
        return request.getfixturevalue("replica")
    return lambda **options: connect([folder], **options)


@pytest.fixture
def gate(join):
    """Gives the tools on each backend in turn. Its tests reach files through them alone."""
    return join()


@pytest.fixture
def rng(seed, setting):
    """The backends share the seeds out, since one seed would try the same rules on both."""
    return random.Random(2 * seed + (setting == "postgres"))
