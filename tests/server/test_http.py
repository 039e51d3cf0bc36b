"""`casgate serve --http`: the transport, its guards, its metrics and its life."""

import json
import logging
import os
import shutil
import signal
import socket
import ssl
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, closing
from pathlib import Path

import httpx2
import pytest
import warm
from harness import CASGATE
from http_harness import ERAS, HANDSHAKE, MODERN, TOKEN, HttpServer, messages, outcome
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from polling import until
from postgres import Postgres

from casgate.server.http import logs
from casgate.server.http.bodies import MAX_BODY_BYTES
from casgate.store.base.limits import MAX_FILE_BYTES

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
MB = 1024 * 1024


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return tmp_path_factory.mktemp("files").resolve()


@pytest.fixture(scope="module")
def server(tmp_path_factory, files):
    store = tmp_path_factory.mktemp("store") / "versions.db"
    with HttpServer(store, files, "--allow-host", "Files.Example.com") as running:
        assert running.status("/healthz") == 200
        yield running


@asynccontextmanager
async def official(server, mode="auto"):
    headers = {"Authorization": f"Bearer {TOKEN}"}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=120, trust_env=False) as http,
        Client(streamable_http_client(server.url, http_client=http), mode=mode) as client,
    ):
        yield client


def peak_growth(server):
    """Returns a function that tells how far the server's memory has since been above now."""

    def peak():
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) * 1024

    Path(f"/proc/{server.process.pid}/clear_refs").write_text("5")
    before = peak()
    return lambda: peak() - before


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_the_official_client_writes_reads_and_hears_of_progress(server, mode):
    path, reports = f"official-{mode}.txt", []

    async def on_progress(*report):
        reports.append(report)
        await client.call_tool("append_file", {"path": path, "content": "héllo 🙂\n"})

    async with official(server, mode) as client:
        assert (client.protocol_version == MODERN) == (mode == "auto")
        # Only the newer era can subscribe without a session.
        assert client.server_capabilities.resources.subscribe == (mode == "auto")
        assert "read_file" in [tool.name for tool in (await client.list_tools()).tools]
        wait = {"path": path, "since": "new", "timeout": 60}
        waited = await client.call_tool("wait_for_change", wait, progress_callback=on_progress)
        read = await client.call_tool("read_file", {"path": path})
    assert reports and waited.structured_content["changed"]
    assert read.structured_content["content"].startswith("héllo 🙂\n")


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_the_very_next_change_tells_of_an_outside_edit(server, files, mode):
    name, append = f"noticed-{mode}.txt", {"path": "journal.txt", "content": "x\n"}
    (files / name).write_text("old\n")
    async with official(server, mode) as client:
        await client.call_tool("read_file", {"path": name})
        await client.call_tool("append_file", append)
        (files / name).write_text("old\nnew\n")
        result = await client.call_tool("append_file", append)
    assert name in result.structured_content["notices"][0]


async def test_a_file_of_the_largest_size_passes_both_ways_with_the_official_client(server, files):
    text = ('ü"' * 21 + "\n") * (MAX_FILE_BYTES // 64)
    async with official(server) as client:
        write = {"path": "largest.txt", "content": text, "expected_version": "new"}
        assert not (await client.call_tool("write_file_if_version", write)).is_error
        read = await client.call_tool("read_file", {"path": "largest.txt", "max_chars": 10**8})
    assert (files / "largest.txt").stat().st_size == MAX_FILE_BYTES
    same = read.structured_content["content"] == text
    assert same


@pytest.mark.posix
@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_answers_past_the_clients_cap_on_events_arrive(server, files, mode):
    (files / f"{mode}.big").write_text(text := "0123456789abcde\n" * (2 * MB // 16))
    async with official(server, mode) as client:
        read = await client.call_tool("read_file", {"path": f"{mode}.big", "max_chars": 10**8})
        resource = await client.read_resource((files / f"{mode}.big").as_uri())
    assert len(read.structured_content["content"]) == len(resource.contents[0].text) == len(text)


def test_the_body_limit_has_room_for_the_largest_file_with_all_but_ascii_escaped():
    growth = max(len(json.dumps(c)[1:-1]) / len(c.encode()) for c in '"\n\\é中🙂')
    assert growth * MAX_FILE_BYTES + MB < MAX_BODY_BYTES


@pytest.mark.parametrize("era", ERAS)
@pytest.mark.parametrize("stray", [b"\xff", b"\xed\xa0\x80", rb"\ud800"])
def test_text_that_is_not_utf8_is_an_error(server, files, era, stray):
    client = server.client(era=era)
    call = {"name": "append_file", "arguments": {"path": "stray.txt", "content": "a@b"}}
    body = client.body("tools/call", call).replace(b"@", stray)
    [answer] = messages(client.post(body, name="append_file"))
    assert answer["error"]["code"] == -32700
    assert not (files / "stray.txt").exists()


@pytest.mark.parametrize("era", ERAS)
def test_malformed_requests_get_protocol_errors_and_write_nothing(server, files, era):
    client = server.client(era=era)
    call = {"name": "append_file", "arguments": {"path": "malformed.txt", "content": "x"}}
    good = client.body("tools/call", call)
    bodies = [b"", b"{", b"null", b"[%b]" % good, b"[" * 10**5, good.replace(b"2.0", b"1.0")]
    bodies += [client.body("tools/call", {"name": ["wait_for_change"], "arguments": {}})]
    bodies += [good.replace(b'"id": 1', b'"id": true')]
    for body in bodies:
        assert "error" in next(messages(client.post(body, name="append_file"))), body[:80]
    faults = [{"content_type": "text/plain"}, {"accept": "text/html"}]
    faults += [{"mcp_protocol_version": "1999-01-01"}]
    faults += [{"mcp_name": "read_file"}, {"mcp_method": "ping"}] if era == MODERN else []
    for fault in faults:
        with client.post(good, **{"mcp_name": "append_file"} | fault) as response:
            assert 400 <= response.status < 500, fault
    assert not (files / "malformed.txt").exists()
    assert (server.status("/mcp"), server.status("/elsewhere")) == (405, 404)


@pytest.mark.parametrize(
    ("token", "length", "status"), [(TOKEN, MAX_BODY_BYTES + 1, 413), ("wrong", 100, 401)]
)
def test_a_refusal_comes_before_any_of_the_body(server, token, length, status):
    assert server.status("/mcp", b"", token, content_length=str(length)) == status


@pytest.mark.linux
@on_linux
@pytest.mark.parametrize(("token", "status"), [(TOKEN, 413), ("wrong", 401)])
def test_a_chunked_body_that_is_refused_is_never_held_in_memory(server, token, status):
    growth = peak_growth(server)
    chunks = [b" " * MB] * (MAX_BODY_BYTES // MB + 1)
    assert server.status("/mcp", iter(chunks), token) == status
    assert growth() < 30 * MB


def test_a_chunked_body_that_fits_is_served(server, files):
    client, text = server.client(), "chunk\n" * MB
    call = {"name": "append_file", "arguments": {"path": "chunked.txt", "content": text}}
    body = client.body("tools/call", call)
    chunks = (body[start : start + MB] for start in range(0, len(body), MB))
    assert outcome(messages(client.post(chunks, name="append_file"))).error is None
    assert (files / "chunked.txt").stat().st_size == len(text)


def test_endless_headers_are_cut_off(server):
    with socket.create_connection(("127.0.0.1", server.port)) as raw, pytest.raises(OSError):
        raw.sendall(b"POST /mcp HTTP/1.1\r\nX: ")
        for _ in range(64):
            raw.sendall(b"a" * MB)
    assert server.status("/healthz") == 200


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "localhost:1"}, 200),
        ({"host": "[::1]:1"}, 200),
        ({"host": "files.example.com", "origin": "https://files.example.com"}, 200),
        ({"host": "other.example"}, 421),
        ({"host": "localhost.other.example"}, 421),
        ({"host": "localhost:1@other.example"}, 421),
        ({"host": ""}, 421),
        ({"origin": "http://other.example"}, 403),
        ({"origin": "http://localhost.other.example"}, 403),
        ({"origin": "null"}, 403),
    ],
)
def test_host_and_origin_are_checked(server, headers, status):
    assert server.status("/metrics", **headers) == status
    client = server.client(era=HANDSHAKE)
    with client.post(client.body("ping"), "ping", **headers) as response:
        assert response.status == status


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_tls_on_all_addresses_still_checks_the_host(tmp_path, folder, store):
    certificate, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=x"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key]
    subprocess.run([*make.split(), *names], check=True, capture_output=True)
    options = ["--tls-cert", certificate, "--tls-key", key]
    trust = ssl.create_default_context(cafile=certificate)
    with (
        HttpServer(store, folder, *options, address="0.0.0.0:0") as server,
        httpx2.Client(verify=trust, trust_env=False, timeout=60) as http,
    ):
        assert server.url.startswith("https://")
        url, token = (
            f"https://127.0.0.1:{server.port}/metrics",
            {"Authorization": f"Bearer {TOKEN}"},
        )
        assert http.get(url, headers=token).status_code == 200
        assert http.get(url, headers=token | {"Host": "other.example"}).status_code == 421
        assert http.get(url, headers=token | {"Origin": "https://other.example"}).status_code == 403


@pytest.mark.parametrize(
    ("options", "token", "cause"),
    [
        ("--http 0", "", "casgate token create"),
        ("--http 0 --allow-host files.example.com", "short", "16 characters"),
        ("--http 0 --allow-host *", TOKEN, "one name or address"),
        ("--http 0 --tls-cert missing.pem", TOKEN, "PEM certificate"),
        ("--http 0 --agent x", TOKEN, "the token names the agent"),
        ("--http {port}", TOKEN, "Cannot listen"),
        ("--http localhost", TOKEN, "not a port"),
        ("--workers 2", TOKEN, "need --http"),
    ],
)
def test_a_server_that_cannot_start_says_why(server, folder, options, token, cause):
    command = [*CASGATE, "serve", folder, *options.format(port=server.port).split()]
    environment = os.environ | {"CASGATE_TOKEN": token}
    run = warm.run(command, environment)
    assert run.returncode and cause in run.stderr and "Traceback" not in run.stderr


def test_a_subscription_hears_of_a_write(server, files):
    uri = (files / "heard.txt").as_uri()
    accepted, rest = server.client().listen(uri)
    with closing(rest):
        server.client().put("heard.txt", "news\n")
        assert accepted == [uri] == [next(rest)["params"]["uri"]]


@pytest.mark.parametrize("era", ERAS)
def test_a_waiter_that_hangs_up_leaves_the_queue(server, era):
    client, claim = server.client(era=era), {"paths": [f"turn/{era}"], "seconds": 600}
    holder = client.ok("claim_files", **claim)["holder"]
    gone = client.begin("claim_files", **claim, wait=600)
    patient = client.begin("claim_files", **claim, wait=20)
    gone.close()
    assert server.status("/healthz") == 200
    client.ok("claim_files", paths=claim["paths"], seconds=0, agent=holder)
    assert outcome(patient).error is None


def test_a_client_that_hangs_up_uses_up_no_notice(folder, store, local):
    local.put("in/held", "old\n"), local.put("seen", "old\n")
    with HttpServer(store, folder) as server:
        client = server.client(era=HANDSHAKE)
        client.read("seen"), client.ok("append_file", path="own", content="x\n")
        local.put("seen", "new\n")
        arguments = {"path": "in/held", "content": "lands\n"}
        body = client.body("tools/call", {"name": "append_file", "arguments": arguments})
        head = (
            f"POST /mcp HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {TOKEN}\r\n"
            "Accept: application/json, text/event-stream\r\nContent-Type: application/json\r\n"
            f"Mcp-Protocol-Version: {HANDSHAKE}\r\nMcp-Method: tools/call\r\n"
            f"Mcp-Name: append_file\r\nContent-Length: {len(body)}\r\n\r\n"
        )
        with local.workspace.backend.exclusive([local.workspace.resolve("in/held")]):
            with socket.create_connection(("127.0.0.1", server.port)) as link:
                link.sendall(head.encode() + body)
                assert server.status("/healthz") == 200
            assert server.status("/healthz") == 200
        until(lambda: server.metrics()["casgate_writes_total",] == 2)
        told = client.ok("append_file", path="own", content="y\n")
    assert told["notices"] == ["Since you saw it: seen changed by tester."]


@pytest.mark.linux
@on_linux
def test_workers_add_up_their_metrics_and_end_with_their_supervisor(folder, store, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(folder.parent))
    with HttpServer(store, folder, "--workers", 2) as server:
        client, pid = server.client(), server.process.pid
        base = client.write("private-name.txt", "a\n\nb\n\nc\n")["version"]
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        commands = {int(each): Path(f"/proc/{each}/cmdline").read_text() for each in children}
        first, second = (each for each, command in commands.items() if "spawn_main" in command)
        assert TOKEN not in str(commands) and str(store) not in str(commands)

        def without(worker, job):
            os.kill(worker, signal.SIGSTOP)
            try:
                return job()
            finally:
                os.kill(worker, signal.SIGCONT)

        def write(text, **options):
            return lambda: client.write("private-name.txt", text, base, **options)

        landing = write("A\n\nb\n\nc\n", idempotency_key="0123456789abcdef")
        assert without(first, landing).error is None
        assert without(second, landing)["replayed"]
        assert without(first, write("a\n\nb\n\n" + "C" * 1000 + "\n")).error == "conflict"
        assert without(second, write("a\n\nB\n\nc\n", merge=True))["merged"]
        assert client.call("private-tool").error == "invalid_arguments"
        for worker in (first, second):
            found = without(worker, server.metrics)
            counts = [
                found[(f"casgate_{name}_total",)] for name in ("writes", "conflicts", "merges")
            ]
            assert counts == [3, 1, 1]
            assert 1000 < found[("casgate_wasted_bytes_total",)] < 1200
            assert found["casgate_call_seconds_count", "write_file_if_version"] == 5
            assert "private" not in str(found)
        server.process.kill()
    with pytest.raises(ConnectionRefusedError):
        server.status("/healthz")


# Holds each commit just before its commit point, until the server has begun to shut down.
HELD_COMMITS = """
import sys, threading
from casgate.server.cli import main
from casgate.server.http.waits import Waits
from casgate.store.working_copy.backend import LocalBackend

stopping, apply, stop = threading.Event(), LocalBackend.apply, Waits.stop

def held(backend, plan, checkpoint):
    print("held", flush=True, file=open(sys.argv[2] + "/../signal", "w"))
    stopping.wait()
    threading.Event().wait(0.5)
    return apply(backend, plan, checkpoint)

LocalBackend.apply = held
Waits.stop = lambda waits: (stop(waits), stopping.set())
sys.exit(main())
"""


@pytest.mark.posix
def test_a_shutdown_finishes_commits_and_ends_idle_waits(tmp_path, folder, store):
    os.mkfifo(tmp_path / "signal")
    command = [sys.executable, "-c", HELD_COMMITS]
    with HttpServer(store, folder, command=command) as server, ThreadPoolExecutor() as pool:
        wait = {"path": "never", "since": "new", "timeout": 3600}
        waits = [server.client(era=era).begin("wait_for_change", **wait) for era in ERAS]
        _, subscription = server.client().listen((folder / "never").as_uri())
        write = pool.submit(server.client().write, "last.txt", "the last word\n")
        assert (tmp_path / "signal").read_text() == "held\n"
        assert server.stop() == 0
        assert write.result().error is None
        assert [outcome(each).error for each in waits] == ["busy", "busy"]
        assert "shutting down" in [*subscription][-1]["error"]["message"]
    assert (folder / "last.txt").read_text() == "the last word\n"
    assert len(server.log) == 1


def test_health_follows_the_database(postgres):
    with Postgres() as database, HttpServer(database.url) as server:
        with server.fetch("/healthz", token=None, host="balancer") as response:
            assert (response.status, json.load(response)) == (200, {"status": "ok"})
        database.stop()
        with server.fetch("/healthz", token=None) as response:
            assert (response.status, json.load(response)) == (503, {"status": "store unreachable"})
        assert server.status("/mcp", b"{}", "a token that cannot be looked up") == 503
        database.start()
        assert server.status("/healthz") == 200


def test_the_log_holds_no_text_and_no_token(server):
    for era in ERAS:
        client = server.client(era=era)
        client.put("logged.txt", "CANARY\n")
        client.write("logged.txt", "CANARY 2\n", "CANARY")
        client.request("tools/call", {"name": "read_file", "arguments": "CANARY"})
        client.post(b'{"jsonrpc": "2.0", "method": "CANARY", "params": 1}').close()
        client.post(b'{"jsonrpc": "2.0", "id": 7, "result": {"CANARY": 1}}').close()
    server.status(f"/mcp?access_token={TOKEN}", b"CANARY", "CANARY")
    assert "CANARY" not in str(server.log) and TOKEN not in str(server.log)


def test_a_librarys_log_line_loses_its_values_and_its_exceptions_message():
    text = "CANARY"
    try:
        raise ValueError(text)
    except ValueError:
        record = logging.LogRecord("mcp", logging.ERROR, "", 0, "bad %r", (text,), sys.exc_info())
    line = logs.CONFIG["formatters"]["discreet"]["()"]().format(record)
    assert text not in line and "ValueError" in line and "test_http.py" in line
