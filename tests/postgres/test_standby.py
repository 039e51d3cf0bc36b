"""Several hosts, with a real primary and a real standby."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from postgres import PASSWORD, Postgres

from casgate.store.base.errors import GateError
from casgate.store.workspace import Workspace

pytestmark = pytest.mark.posix


@pytest.fixture(scope="module")
def hosts(postgres):
    with Postgres() as primary, Postgres(standby_of=primary) as standby:
        yield primary, standby


def url_of(*servers):
    places = ",".join(f"127.0.0.1:{each.port}" for each in servers)
    return f"postgresql://casgate:{PASSWORD}@{places}/postgres"


def test_writes_go_on_after_the_primary_restarts(hosts, connect, workspace_name, monkeypatch):
    primary, standby = hosts
    gate = connect([], url_of(primary, standby), name=workspace_name)
    gate.put("a", "1")
    primary.stop()
    with monkeypatch.context() as patch:
        patch.setattr("casgate.store.db.postgres.database.LOCK_SECONDS", 0.3)
        meanwhile = gate.call("read_file", path="a")
    primary.start()
    assert gate.put("a", "2")["number"] == 2
    assert meanwhile.error == "io_error"


def test_a_server_waits_for_its_primary_but_not_with_a_wrong_password(
    hosts, workspace_name, caplog
):
    primary, standby = hosts
    with pytest.raises(GateError, match="password"):
        Workspace.open([], primary.url.replace(PASSWORD, "wrong"), wait_seconds=3600)
    primary.stop()
    with ThreadPoolExecutor() as pool:
        urls = (primary.url, url_of(standby, primary))
        waiting = [
            pool.submit(Workspace.open, [], url, name=workspace_name, wait_seconds=60)
            for url in urls
        ]
        while caplog.text.count("Waiting") < len(urls) and not any(w.done() for w in waiting):
            time.sleep(0.01)
        primary.start()
        for each in waiting:
            with closing(each.result()) as workspace:
                assert workspace.upkeep.is_empty()


def test_connections_leave_a_host_that_has_become_read_only(hosts, connect, workspace_name):
    old, new = hosts
    gate = connect([], url_of(old, new), name=workspace_name)
    gate.put("a", "1")
    with old.connect() as first, new.connect() as second:
        (written,) = first.execute("SELECT pg_current_wal_lsn()::text").fetchone()
        caught_up = "SELECT pg_last_wal_replay_lsn() >= %s::pg_lsn"
        while not second.execute(caught_up, [written]).fetchone()[0]:
            time.sleep(0.01)
        second.execute("SELECT pg_promote()")
        first.execute("ALTER SYSTEM SET default_transaction_read_only = on")
        first.execute("SELECT pg_reload_conf()")
        while first.execute("SHOW default_transaction_read_only").fetchone() != ("on",):
            time.sleep(0.01)
    gate.ok("claim_files", paths=["b"], seconds=60)
    assert gate.put("a", "2")["number"] == 2
    assert connect([], new.url, name=workspace_name).text_of("a") == "2"
