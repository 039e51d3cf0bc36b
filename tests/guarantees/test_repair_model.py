"""Random histories of edits, stale saves, deletions and repairs, against what repairs promise."""

import os
import random
from collections import Counter

import pytest

from casgate.store.base.errors import GateError
from casgate.store.base.records import Actor
from casgate.store.base.requests import Batch, Change, Resolution, Revert
from casgate.store.workspace import Query

NAMES = ["a.md", "b.txt", "docs/c.md", ".env"]
AGENTS = ["ann", "bob"]
KEY = "-----BEGIN PRIVATE KEY-----\n" + "A" * 64 + "\n"
SEEDS = int(os.environ.get("CASGATE_REPAIR_SEEDS", "6"))


class History:
    """Acts as agents, an editor and a person. The model is the folder as it was at each step."""

    def __init__(self, gate, folder, seed):
        self.gate, self.folder, self.rng = gate, folder, random.Random(seed)
        self.workspace = gate.workspace
        self.buffers = {name: [] for name in NAMES}
        self.turn, self.log, self.done = 0, [], Counter()

    def tree(self):
        files = (self.folder / name for name in NAMES)
        return {str(file): file.read_bytes() for file in files if file.exists()}

    def edited(self, text):
        lines = (text or "".join(f"task {n}\n\n" for n in range(8))).split("\n")
        lines[self.rng.randrange(0, len(lines), 2)] += f" note{self.turn}"
        return "\n".join(lines)

    def step(self):
        rng, self.turn = self.rng, self.turn + 1
        name, agent = rng.choice(NAMES), rng.choice(AGENTS)
        file = self.folder / name
        text = file.read_text() if file.exists() else None
        self.buffers[name] += [text] if text else []
        action = rng.choice(["write"] * 4 + ["stale", "remove", "delete", "move"] + ["repair"] * 3)
        self.log.append((action, name, agent))
        if action == "write":
            self.gate.put(name, self.edited(text), agent=agent)
        elif action == "stale" and self.buffers[name]:
            old = rng.choice(self.buffers[name][-3:])
            file.parent.mkdir(exist_ok=True)
            file.write_text(rng.choice([old, *[self.edited(old)] * 6, KEY + old]))
        elif action == "remove":
            file.unlink(missing_ok=True)
        elif action == "delete" and text:
            version = self.gate.read(name)["version"]
            self.gate.call("delete_file", path=name, expected_version=version, agent=agent)
        elif action == "move":
            self.gate.call("move_file", source=name, destination=rng.choice(NAMES), agent=agent)
        elif action == "repair":
            self.repair(name, agent)
        if rng.random() < 0.7:
            self.gate.versions()

    def repair(self, name, agent):
        rng, history, path = self.rng, self.workspace.history, str(self.folder / name)
        side = {"*": Resolution(rng.choice(["yours", "current"]), by_person=True)}
        rows = [each.entry for each in history.log(None, Query(limit=6)).versions]
        row = rng.choice(rows) if rows else None
        requests = [
            Revert(by=agent, resolutions=side),
            Revert(recover=True, resolutions=side),
            Revert(recover=True, resolutions=side),
            Revert(path=path, recover=True, base=rng.randint(1, 4), resolutions=side),
        ]
        if row and row.number:
            version = history.current_version(row.path)
            requests.append(Revert(row.commit, resolutions=side))
            requests.append(Batch((Change("restore", row.path, version, number=row.number),)))
        request, before = rng.choice(requests), self.tree()
        self.log.append(request)
        if not (commit := self.confirmed(request)):
            return
        after, recovers = self.tree(), isinstance(request, Revert) and request.recover
        assert not recovers or before.keys() <= after.keys(), "a recovery deleted a file"
        self.done["recover" if recovers else type(request).__name__] += 1
        # A text from under another name may come back as a secret, which then has to stay.
        made_secret = str(self.folder / ".env") in after.keys() - before.keys()
        if (recovers or after != before) and not made_secret and rng.random() < 0.6:
            self.log.append("take it back")
            assert self.confirmed(Revert(commit)) and self.tree() == before, "it cannot be undone"
            if isinstance(request, Revert) and rng.random() < 0.6:
                assert self.confirmed(request) and self.tree() == after, "it cannot be made again"

    def confirmed(self, request):
        """Preview a repair and confirm it. Return its commit, if it changed anything."""
        before, person = self.tree(), Actor("person")
        try:
            shown = self.workspace.commit(request, person, preview_chars=100_000)
        except GateError as error:
            assert error.code in ("conflict", "not_found", "not_allowed", "invalid_arguments")
            self.log.append(error.message)
            return None
        assert self.tree() == before
        result = self.workspace.commit(request, person, confirm=shown.token)
        gone = {each.old_path for each in shown.changes}
        expected = {path: data for path, data in before.items() if path not in gone}
        expected |= {each.path: each.new for each in shown.changes if each.new is not None}
        assert self.tree() == expected, "it did not do what it showed"
        for path, data in before.items():
            assert data in expected.values() or data in self.kept(path), "a text is gone for good"
        self.log.append(result.left)
        return result.commit

    def kept(self, path):
        history = self.workspace.history
        entries = [each.entry for each in history.log(None, Query(limit=20, flags=False)).versions]
        number = max(each.number for each in entries if each.path == path)
        for earlier in range(number - 1, 0, -1):
            try:
                yield history.past(path, earlier)[1]
            except GateError:
                continue


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_repair_does_what_it_showed_loses_no_text_and_can_be_undone(local, folder, seed):
    history = History(local, folder, seed)
    try:
        while history.turn < 60 or not history.done:
            history.step()
    finally:
        for each in reversed(local.versions(limit=500)):
            print(*map(each.get, ("commit", "path", "number", "agent", "action", "moved_from")))
        print(*history.log, sep="\n")
