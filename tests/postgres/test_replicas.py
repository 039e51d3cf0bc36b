"""Replicas over HTTP on one PostgreSQL, while processes die and connections drop."""

import json
import os
import random
import select
import socket
import threading
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from typing import NamedTuple

import pytest
import warm
from harness import CASGATE, Calls, result_of
from polling import until
from postgres import PASSWORD, Postgres, free_port

TOKEN = "a-token-for-this-test-alone-0123456789"
COUNTERS = ("counters/a", "counters/b", "counters/c")
NO_ANSWER = ("busy", "io_error", "outcome_unknown")


@pytest.fixture
def own_postgres(postgres):
    with Postgres() as server:
        yield server


class Replica(Calls):
    def __init__(self, url, log):
        self.port = free_port()
        self._url, self._log = url, log
        self.start()

    def start(self):
        command = [*CASGATE, "serve", "--http", str(self.port), "--store", self._url]
        env = os.environ | {"CASGATE_TOKEN": TOKEN}
        self._process = warm.popen(command, env=env, stdout=self._log, stderr=self._log)

    def kill(self):
        self._process.kill()
        self._process.wait()

    def is_healthy(self):
        assert self._process.poll() is None
        with suppress(OSError, HTTPException):
            return self._ask("GET", "/healthz")[0] == 200

    def call(self, tool, /, **arguments):
        params = {"name": tool, "arguments": arguments}
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        status, body = self._ask("POST", "/mcp", json.dumps(message))
        assert status == 200, body
        return result_of(json.loads(body)["result"])

    def _ask(self, method, path, body=None):
        headers = {
            "Authorization": f"Bearer {TOKEN}",
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
            "MCP-Protocol-Version": "2025-06-18",
        }
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request(method, path, body, headers)
            response = connection.getresponse()
            return response.status, response.read()


class Seen(NamedTuple):
    """An acknowledged call: the number that it read or wrote, between two instants."""

    path: str
    number: int
    wrote: bool
    start: float
    end: float
    detail: str


class Client:
    """Counts up and appends. With no answer it sends the same call to any replica, key and all."""

    def __init__(self, seed, replicas, seen):
        self._random, self._replicas, self._seen = random.Random(seed), replicas, seen
        self.retries = 0

    def run(self, stop):
        while not stop.is_set():
            key = str(uuid.uuid4())
            if self._random.random() < 0.4:
                self._call("append_file", key, path="log", content=key + "\n", idempotency_key=key)
                continue
            path = self._random.choice(COUNTERS)
            read = self._call("read_file", "", path=path)
            assert int(read["content"]) == read["number"]
            write = {"content": str(read["number"] + 1), "expected_version": read["version"]}
            self._call(
                "write_file_if_version", key, path=path, idempotency_key=key, note=key, **write
            )

    def _call(self, tool, detail, **arguments):
        start = time.monotonic()
        while True:
            with suppress(OSError, HTTPException):
                result = self._random.choice(self._replicas).call(tool, **arguments)
                if result.error not in NO_ANSWER:
                    break
            assert time.monotonic() < start + 90
            self.retries += 1
            time.sleep(0.02)
        if result.error:
            assert (tool, result.error) == ("write_file_if_version", "conflict"), result.text
        else:
            what = (arguments["path"], result["number"], bool(detail))
            self._seen.append(Seen(*what, start, time.monotonic(), detail))
        return result


def assert_real_time_order(calls):
    """Whatever starts after a call has ended sees at least its number, and a write a higher one."""
    ended, highest = sorted(calls, key=lambda each: each.end, reverse=True), 0
    for call in sorted(calls, key=lambda each: each.start):
        while ended and ended[-1].end < call.start:
            highest = max(highest, ended.pop().number)
        assert call.number >= highest + call.wrote, call


def test_nothing_is_lost_or_doubled_while_replicas_die_and_postgres_restarts(
    own_postgres, connect, tmp_path
):
    seen, stop = [], threading.Event()
    with open(tmp_path / "log", "wb") as log, ThreadPoolExecutor(12) as pool:
        replicas = [Replica(own_postgres.url, log) for _ in range(3)]
        try:
            until(lambda: all(replica.is_healthy() for replica in replicas), 60)
            for path in COUNTERS:
                replicas[0].put(path, "1")
            clients = [Client(seed, replicas, seen) for seed in range(12)]
            running = [pool.submit(client.run, stop) for client in clients]

            def let_work_go_on():
                goal = len(seen) + 60
                until(lambda: len(seen) > goal or any(e.done() and e.result() for e in running), 60)

            for victim, crash in ((replicas[0], True), (replicas[1], False)):
                let_work_go_on()
                victim.kill()
                victim.start()
                let_work_go_on()
                until(victim.is_healthy, 60)  # One that starts with no database exits.
                own_postgres.stop(crash=crash)
                own_postgres.start()
                until(victim.is_healthy, 60)
            let_work_go_on()
            stop.set()
            for each in running:
                each.result()
            texts = {replica.text_of("log") for replica in replicas}
        finally:
            stop.set()
            for replica in replicas:
                replica.kill()

    assert sum(client.retries for client in clients)
    gate = connect([], own_postgres.url)
    for path in (*COUNTERS, "log"):
        calls = [each for each in seen if each.path == path]
        assert_real_time_order(calls)
        writes = sorted(each for each in calls if each.wrote)
        assert writes and set(Counter(each.number for each in writes).values()) == {1}
        keys = [each.detail for each in writes]
        if path == "log":
            assert texts == {"".join(key + "\n" for key in keys)}
        else:
            assert [each["note"] for each in gate.versions(path, limit=1000)[-2::-1]] == keys
            assert gate.text_of(path) == str(1 + len(keys))
    assert gate.workspace.backend.check() == []
    logged = (tmp_path / "log").read_text()
    assert PASSWORD not in logged and "Traceback" not in logged


def test_the_first_call_after_an_outage_works(own_postgres, connect, monkeypatch):
    gate = connect([], own_postgres.url)
    calls = [gate.start("append_file", path=f"file{n}", content="x") for n in range(20)]
    assert not any(gate.finish(call).error for call in calls)
    own_postgres.stop(crash=True)
    with monkeypatch.context() as patch:
        patch.setattr("casgate.store.db.postgres.database.LOCK_SECONDS", 0.5)
        for failed in (gate.call("read_file", path="file0"), gate.write("new", "x")):
            assert failed.error == "io_error" and "Cannot connect" in failed.text
    own_postgres.start()
    assert gate.write("new", "x").error is None and gate.text_of("file19") == "x"


class Proxy:
    """Passes connections on to PostgreSQL, and can cut the next one that sends a given text."""

    def __init__(self, port):
        self._target = ("127.0.0.1", port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.down = False
        self._cut = None
        threading.Thread(target=self._accept, daemon=True).start()

    def cut_at(self, text, *, delivered=False, stay_down=False):
        self._cut = (text, delivered, stay_down)

    def has_cut(self):
        return self._cut is None

    def close(self):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                threading.Thread(target=self._relay, args=[client], daemon=True).start()

    def _relay(self, client):
        with suppress(OSError), client, socket.create_connection(self._target) as server:
            while True:
                source = select.select([client, server], [], [])[0][0]
                data = source.recv(65536)
                if not data or self.down:
                    return
                if source is client and self._cut and self._cut[0] in data:
                    (_, delivered, self.down), self._cut = self._cut, None
                    if delivered:
                        server.sendall(data)
                        server.recv(65536)
                    return
                (server if source is client else client).sendall(data)


@pytest.fixture
def proxy(postgres):
    with closing(Proxy(postgres.port)) as running:
        yield running


@pytest.fixture
def behind_proxy(proxy, postgres, connect, workspace_name):
    return connect([], postgres.url_at(proxy.port) + "?sslmode=disable", name=workspace_name)


APPEND = {"path": "log", "content": "once\n", "idempotency_key": "the-key-of-this-append"}


@pytest.mark.parametrize("delivered", [False, True])
def test_a_dropped_commit_is_outcome_unknown_and_its_retry_lands_once(
    delivered, proxy, behind_proxy, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.setattr("casgate.store.db.postgres.database.LOCK_SECONDS", 1)
        proxy.cut_at(b"COMMIT", delivered=delivered, stay_down=delivered)
        unknown = behind_proxy.call("append_file", **APPEND)
    assert unknown.error == "outcome_unknown" and "same `idempotency_key`" in unknown.text
    proxy.down = False
    assert behind_proxy.ok("append_file", **APPEND).get("replayed", False) == delivered
    assert behind_proxy.text_of("log") == "once\n"


@pytest.mark.parametrize(
    ("text", "delivered"), [(b"BEGIN", False), (b"nextval", True), (b"COMMIT", True)]
)
def test_a_connection_lost_where_the_outcome_can_be_told_costs_nothing(
    text, delivered, proxy, behind_proxy
):
    proxy.cut_at(text, delivered=delivered)
    assert behind_proxy.ok("append_file", path="log", content="once\n")["number"] == 1
    assert proxy.has_cut() and behind_proxy.text_of("log") == "once\n"
