"""Replays a day's work with each client alone, and then with all three and a person in one folder.

Through `.ci/agents` the clients are the real ones. Otherwise stand-ins send their events.
"""

import random
import re
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, contextmanager

from casgate.store.base.records import OUTSIDE, SEEN
from casgate.store.db.tables import versions
from casgate.store.workspace import Workspace

from . import harness
from .agents import script, shop
from .agents.clients import CLIENTS
from .agents.lab import is_isolated
from .agents.players import RealStage, StandInStage, staged
from .harness import at_most, table

_THINKING_SECONDS = 0.4
"""This is the mean pause before a call, when the agents work together."""
_CALLS_PER_SAVE = 25
_PERSON = "person"
_SIGNED = re.compile(r"by-(\w+)")
_SAID = re.compile(r"casgate: .*")


class Worker:
    """Makes the script's calls as a model would: one that fails is sent again after a read."""

    def __init__(self, player, project, area, *, is_alone, counts=None):
        self.area, self.is_alone = area, is_alone
        self.counts = Counter() if counts is None else counts
        self._player, self._project = player, project
        self._chance, self._notes = random.Random(area), {}

    def shell(self, command):
        self._call("shell", command)

    def read(self, name):
        file = self._project / name
        self._notes[name] = re.findall(r"# by-person.*\n", file.read_text())
        self._call("read", file)

    def page(self, name, first, last):
        self._call("page", self._project / name, first, last)

    def write(self, name, text):
        """The text keeps those of the person's lines that the agent has read."""
        self._change(name, text, lambda: ("write", text + "".join(self._notes.get(name, ()))))

    def edit(self, name, old, new):
        self._change(name, new, lambda: ("edit", old, new))

    def format_on_save(self, name):
        """An editor has the file open, and saves it formatted."""
        file = self._project / name
        subprocess.run([sys.executable, "-S", "scripts/fmt.py", file], cwd=self._project)
        self.counts["formatted", str(file), file.read_bytes()] += 1

    @contextmanager
    def subagent(self):
        with self._player.subagent() as player:
            yield Worker(
                player, self._project, self.area, is_alone=self.is_alone, counts=self.counts
            )
        self._count(self._player.last_told(), "subagent")

    def resume(self):
        self._player.resume()

    def _change(self, name, wanted, call):
        file = self._project / name
        for again in (False, True):
            if again:
                self.read(name)
            tool, *words = call()
            self._call(tool, file, *words)
            if file.exists() and wanted in file.read_text():
                return
        self.counts["failed"] += 1
        print(f"{self.area}: {tool} of {name} did not land", file=sys.stderr)

    def _call(self, tool, *words):
        if not self.is_alone:
            time.sleep(self._chance.expovariate(1 / _THINKING_SECONDS))
        self._count(self._player.call(tool, *words), f"{tool} {words[0]}")

    def _count(self, told, call):
        self.counts["calls"] += 1
        if said := _SAID.search(told):
            kinds = {"Nothing was written": "refusals", "looks like an accident": "accidents"}
            kind = next((kind for text, kind in kinds.items() if text in said[0]), "notices")
            self.counts[kind] += 1
            if self.is_alone and kind != "accidents":
                print(f"{call[:200]}\n    {said[0][:300]}", file=sys.stderr)


def main():
    stage = RealStage if is_isolated() else StandInStage
    print("\nThe clients are real." if is_isolated() else "\nStand-ins play the clients.")
    header = ("Client", "Calls", "Refusals", "Notices", "Lines about accidents", "Did not land")
    with ThreadPoolExecutor() as pool:
        table(
            "Alone",
            (*header, "Changes recorded"),
            pool.map(lambda client: alone(stage, client), CLIENTS),
        )
    rows, authors = together(stage)
    table("Together", header, rows)
    header = ("Made by", "Changes", "Right", "Unsure", "Wrong", "Share", "Target", "Met")
    table("Who the history names", header, authors)


def alone(kind, client):
    with _project(kind) as stage:
        worker = Worker(stage.start(client), stage.project, shop.AREAS[0], is_alone=True)
        script.day(worker, _features())
        # A hook that fails is silent too.
        recorded = sum(row.agent.startswith(client.agent) for row, _ in _history(stage))
        return *_row(client, worker), recorded


def together(kind):
    with _project(kind) as stage, ThreadPoolExecutor(len(CLIENTS)) as pool:
        workers = [
            Worker(stage.start(client), stage.project, area, is_alone=False)
            for client, area in zip(CLIENTS, shop.AREAS, strict=True)
        ]
        days = [pool.submit(script.day, worker, _features()) for worker in workers]
        _be_the_person(stage.project, workers, days)
        for each in days:
            each.result()
        formatted = {key[1:] for each in workers for key in each.counts if key[0] == "formatted"}
        verdicts = Counter(_verdicts(stage, formatted))
        return list(map(_row, CLIENTS, workers)), list(_authors(verdicts))


def _features():
    return 2 if harness.quick else script.FEATURES


@contextmanager
def _project(kind):
    with staged(kind) as stage:
        shop.generate(stage.project)
        stage.run("git", "config", "user.name", "Test")
        stage.run("git", "config", "user.email", "test@example.invalid")
        stage.run("git", "checkout", "-qB", "main")
        stage.run("git", "add", "-A")
        stage.run("git", "commit", "-qm", "Start")
        yield stage


def _row(client, worker):
    kinds = ("calls", "refusals", "notices", "accidents", "failed")
    return client.name, *(worker.counts[kind] for kind in kinds)


def _be_the_person(project, workers, days):
    """Add signed lines to the agents' modules, at moments that take no notice of their calls."""
    chance, saves = random.Random(0), 0
    while wait(days, chance.uniform(0, 2)).not_done:
        if saves < sum(each.counts["calls"] for each in workers) // _CALLS_PER_SAVE:
            saves += 1
            name = f"{chance.choice(shop.AREAS)}/part{chance.randrange(shop.MODULES)}.py"
            with open(project / name, "a") as file:
                file.write(f"# by-{_PERSON}, note {saves}\n")


def _verdicts(stage, formatted):
    """Yield who really made each change, and whether the history says so.

    Lines in shared files, and the person's, are signed. All else in a package is its agent's.
    """
    areas = {client.agent: area for client, area in zip(CLIENTS, shop.AREAS, strict=True)}
    texts = {}
    for row, text in _history(stage):
        before, texts[row.path] = texts.get(row.path), text
        if row.action == SEEN:
            continue
        name = row.path.removeprefix(f"{stage.project}/")
        if before is None and row.action != "create":
            before = _committed(stage, name)
        makers = {_PERSON} if (row.path, text) in formatted else _makers(name, before, text)
        named = _PERSON if row.agent == OUTSIDE else areas[row.agent.partition("/")[0] + "/"]
        verdict = "right" if makers == {named} else "wrong"
        who = "The person" if _PERSON in makers else "Agents"
        if row.candidates:
            verdict = "unsure"
        elif verdict == "wrong":
            print(f"{name} v{row.number}: {row.agent} ({row.note}), not {makers}", file=sys.stderr)
        yield who, verdict


def _history(stage):
    """List the project's versions with their texts, oldest first."""
    with closing(Workspace.open_for_command([str(stage.project)], str(stage.store))) as workspace:
        backend = workspace.backend
        with backend.tables() as sql:
            rows = sorted(versions.all_in(sql, str(stage.project)))
            return [(row, backend.blobs.text_of(sql, row)) for row in rows if row.number]


def _committed(stage, name):
    command = ["git", "show", "HEAD^{/^Start}:" + name]
    return subprocess.run(command, cwd=stage.project, capture_output=True).stdout


def _makers(name, before, after):
    owner = name.partition("/")[0]
    added = set((after or b"").decode().splitlines()) - set((before or b"").decode().splitlines())
    return {found[1] if (found := _SIGNED.search(line)) else owner for line in added} or {owner}


def _authors(verdicts):
    for who in ("Agents", "The person", "All"):
        counts = [
            sum(
                n for (by, verdict), n in verdicts.items() if verdict == kind and who in (by, "All")
            )
            for kind in ("right", "unsure", "wrong")
        ]
        share = at_most(100 * counts[2] / sum(counts), 2, "%")
        yield who, sum(counts), *counts, *(share if who == "All" else (share[0], "", ""))
