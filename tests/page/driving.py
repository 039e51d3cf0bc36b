"""Runs `casgate ui`, and drives its page as a person would."""

import http.client
import json
import subprocess
from urllib.parse import urlsplit

import warm
from harness import CASGATE

PLAN = "".join(f"task {n}: open\n" for n in range(12))
MARKUP = "<img src=x onerror=alert(1)><i>x"


class Ui:
    def __init__(self, *arguments):
        command = [*CASGATE, "ui", *map(str, arguments), "--agent", "owner"]
        self.process = warm.popen(command, stdout=subprocess.PIPE, text=True)
        self.link = self.next_link()
        self.port = urlsplit(self.link).port
        self.session = None

    def next_link(self):
        return next(line.split()[-1] for line in self.process.stdout if "#token=" in line)

    def ask(self, path, method="GET", secret=None, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)
        headers["Authorization"] = f"Bearer {secret or self.session}"
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        body = response.read()
        connection.close()
        is_json = response.getheader("content-type") == "application/json"
        response.data = json.loads(body) if is_json else body
        return response

    def sign_in(self):
        response = self.ask("/api/session", "POST", self.link.partition("=")[2])
        self.session = response.data.get("session", self.session)
        return response

    def close(self):
        self.process.terminate()
        self.process.wait()
        self.process.stdout.close()


class Board:
    def __init__(self, page, gate, folder):
        self.page, self.gate, self._folder = page, gate, folder

    def open(self, address):
        self.page.evaluate("address => location.hash = address", address)

    def press(self, *names):
        for name in names:
            self.page.locator("dialog").get_by_role("button", name=name, exact=True).first.click()

    def says(self, text):
        """Wait until the open action says so, in a place that is on the screen."""
        found = self.page.locator("#action").get_by_text(text).first
        found.wait_for()
        assert 0 <= found.bounding_box()["y"] < self.page.viewport_size["height"]

    def choices(self):
        self.page.get_by_role("radiogroup").first.wait_for()
        return [each.strip() for each in self.page.locator(".choices label").all_inner_texts()]

    def close_after(self, text):
        self.says(text)
        self.page.keyboard.press("Escape")

    def held(self, name):
        """Return a file's text, from the disk where there is one."""
        if not self._folder:
            return self.gate.call("read_file", path=name).get("content")
        file = self._folder / name
        return file.read_bytes().decode() if file.exists() else None


def refuse_a_write(gate, path="plan.md", agent="slow", text="mine", note=None):
    version = gate.put(path, PLAN, agent="planner")["version"]
    gate.edit(path, "task 1: open", "task 1: done", agent="quick")
    return gate.write(path, PLAN.replace("9: open", f"9: {text}"), version, agent=agent, note=note)
