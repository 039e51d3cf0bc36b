"""Real HTTP server processes, and a bare client for both eras of the protocol."""

import http.client
import json
import os
import re
import subprocess
import threading

import warm
from harness import CASGATE, Calls, result_of
from prometheus_client.parser import text_string_to_metric_families

TOKEN = "a-token-from-the-environment"
HANDSHAKE, MODERN = ERAS = ("2025-11-25", "2026-07-28")
_ENVELOPE = {
    "io.modelcontextprotocol/protocolVersion": MODERN,
    "io.modelcontextprotocol/clientCapabilities": {},
}


class HttpServer:
    def __init__(self, store, *arguments, token=TOKEN, address="0", command=CASGATE):
        self.process = warm.popen(
            [*command, "serve", *map(str, arguments), "--http", address],
            stderr=subprocess.PIPE,
            text=True,
            env=os.environ | {"CASGATE_STORE": str(store), "CASGATE_TOKEN": token},
        )
        self.log = [self.process.stderr.readline()]
        found = re.search(r"https?://\S+:(\d+)/mcp", self.log[0])
        assert found, self.log[0] + self.process.stderr.read()
        self.url, self.port = found[0], int(found[1])
        self._reader = threading.Thread(target=self.log.extend, args=[self.process.stderr])
        self._reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)

    def fetch(self, path, body=None, token=TOKEN, **headers):
        """The response, still unread. Closing it closes its connection."""
        headers = {name.replace("_", "-"): value for name, value in headers.items()}
        headers |= {"Authorization": f"Bearer {token}"} if token else {}
        connection = self.connect()
        connection.request("GET" if body is None else "POST", path, body, headers)
        with connection.sock:
            return connection.getresponse()

    def status(self, *arguments, **options):
        with self.fetch(*arguments, **options) as response:
            return response.status

    def client(self, token=TOKEN, era=MODERN):
        return HttpClient(self, token, era)

    def metrics(self):
        with self.fetch("/metrics") as response:
            families = text_string_to_metric_families(response.read().decode())
        samples = (sample for family in families for sample in family.samples)
        return {(each.name, *sorted(each.labels.values())): each.value for each in samples}

    def stop(self):
        """Returns the exit status, once the workers have gone too."""
        self.process.terminate()
        try:
            return self.process.wait(20)
        finally:
            self.process.kill()
            self._reader.join(20)
            self.process.stderr.close()


class HttpClient(Calls):
    def __init__(self, server, token, era):
        self._server, self._token, self._era = server, token, era

    def post(self, body, method="tools/call", name=None, **headers):
        usual = {
            "content_type": "application/json",
            "accept": "application/json, text/event-stream",
            "mcp_protocol_version": self._era,
            "mcp_method": method,
        }
        usual |= {"mcp_name": name} if name else {}
        return self._server.fetch("/mcp", body, self._token, **usual | headers)

    def body(self, method, params=None, **meta):
        meta |= _ENVELOPE if self._era == MODERN else {}
        params = (params or {}) | ({"_meta": meta} if meta else {})
        return json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()

    def send(self, method, params=None, **meta):
        name = params and params.get("name", params.get("uri"))
        return self.post(self.body(method, params, **meta), method, name)

    def request(self, method, params=None):
        return [*messages(self.send(method, params))][-1]

    def call(self, tool, /, **arguments):
        return result_of(
            self.request("tools/call", {"name": tool, "arguments": arguments})["result"]
        )

    def begin(self, tool, /, **arguments):
        """The rest of a wait's messages, once its first report of progress shows it under way."""
        rest = messages(
            self.send("tools/call", {"name": tool, "arguments": arguments}, progressToken=1)
        )
        assert next(rest)["method"] == "notifications/progress"
        return rest

    def listen(self, *uris):
        """The URIs that were accepted, and the messages that follow."""
        wanted = {"notifications": {"resourceSubscriptions": uris}}
        rest = messages(self.send("subscriptions/listen", wanted))
        return next(rest)["params"]["notifications"].get("resourceSubscriptions", []), rest


def messages(response):
    with response:
        if response.getheader("content-type").startswith("text/event-stream"):
            yield from (json.loads(line[5:]) for line in response if line.startswith(b"data:"))
        else:
            yield json.load(response)


def outcome(rest):
    return result_of([*rest][-1]["result"])
