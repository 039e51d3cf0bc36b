"""How often `recover` and `commit --by` give the right text, on generated edits.

python -m benchmarks.repairs
"""

import random
import subprocess
import tempfile
from collections import Counter
from contextlib import closing
from pathlib import Path

from casgate.store.base.errors import GateError
from casgate.store.base.records import Actor
from casgate.store.base.requests import Batch, Change, Revert
from casgate.store.workspace import Selection, Workspace

from .harness import scaled

# Each file is its start, its items with a separator between them, and its end.
SHAPES = {
    "notes.md": ("# Notes\n\n", "## Topic {key}\n\nThe value of {key} is {value}.\n", "\n", ""),
    "list.txt": ("", "- item {key} is {value}\n", "", ""),
    "code.py": ("import os\n\n\n", "def {key}():\n    x = {value}\n    return x\n", "\n\n", ""),
    "code.js": ("", "function {key}() {{\n  return {value};\n}}\n", "\n", ""),
    "data.json": ("{\n", '  "{key}": {value}', ",\n", "\n}\n"),
    "unknown.rules": ("", "allow {key} {value}\n", "", ""),
}
AGENTS = ("ann", "bob", "carl")
ITEMS = 12


def draw_edits(rng, count):
    """Return edits of different items, each as a place and its new value or None."""
    added = [place + rng.random() for place in rng.choices(range(ITEMS), k=count)]
    pairs = zip(rng.sample(range(ITEMS), count), added, strict=True)
    return [
        rng.choice([(old, 100 + old)] * 2 + [(new, 7), (new, 8), (old, None)]) for old, new in pairs
    ]


def render(name, edits):
    start, item, separator, end = SHAPES[name]
    items = {place: place for place in range(ITEMS)} | dict(edits)
    keys = {place: "k" + random.Random(place).randbytes(4).hex() for place in items}
    texts = (item.format(key=keys[p], value=v) for p, v in sorted(items.items()) if v is not None)
    return start + separator.join(texts) + end


def save(workspace, file, text, agent):
    change = Change("write", str(file), workspace.read(str(file), Selection()).version, text)
    workspace.commit(Batch((change,)), Actor(agent))


def recovery(workspace, file, rng):
    """An editor opens the file among five edits by agents, and saves one edit of its own."""
    *edits, own = draw_edits(rng, 6)
    opened = rng.randrange(len(edits) + 1)
    for count in range(1, len(edits) + 1):
        save(workspace, file, render(file.name, edits[:count]), rng.choice(AGENTS))
    file.write_bytes(render(file.name, [*edits[:opened], own]).encode())
    listed = workspace.history.overwritten([workspace.resolve(str(file))])
    if opened == len(edits):
        return "fresh, false alarm" if listed else "fresh, quiet"
    if not listed:
        return "missed"
    workspace.commit(Revert(path=str(file), recover=True), Actor("person"))
    return verdict(file.read_bytes().decode(), render(file.name, [*edits, own]))


def separation(workspace, file, rng):
    """Three agents make six edits between them, and one agent's are taken alone."""
    edits = draw_edits(rng, 6)
    authors = rng.choices(AGENTS, k=len(edits))
    for count, author in enumerate(authors, 1):
        save(workspace, file, render(file.name, edits[:count]), author)
    agent = rng.choice(authors)
    changes, left_out = workspace.git.changes(workspace.resolve(str(file)), agent)
    if left_out:
        raise GateError("conflict", left_out[0])
    own = [edit for edit, author in zip(edits, authors, strict=True) if author == agent]
    return verdict(changes[0].new.decode() if changes else "", render(file.name, own))


def verdict(text, wanted):
    if text == wanted:
        return "exact"
    lines = [
        sorted(line.rstrip(",") for line in each.splitlines() if line) for each in (text, wanted)
    ]
    return "other order or spacing" if lines[0] == lines[1] else "wrong"


def measure(job, name, runs):
    counts = Counter()
    with tempfile.TemporaryDirectory() as top:
        (folder := Path(top, "work")).mkdir()
        files = [folder / str(seed) / name for seed in range(runs)]
        for file in files:
            file.parent.mkdir()
            file.write_bytes(render(name, []).encode())
        identity = ("-c", "user.name=Person", "-c", "user.email=person@example.com")
        for words in (["init", "-q"], ["add", "-A"], [*identity, "commit", "-qm", "Start"]):
            subprocess.run(["git", *words], cwd=folder, check=True)
        with closing(Workspace.open([str(folder)], str(Path(top, "store.db")))) as workspace:
            for seed, file in enumerate(files):
                try:
                    counts[job(workspace, file, random.Random(seed))] += 1
                except GateError as error:
                    if error.code != "conflict":
                        raise
                    counts["refused"] += 1
    return counts


def main():
    outcomes = ["exact", "other order or spacing", "refused", "wrong"]
    jobs = {
        recovery: [*outcomes, "missed", "fresh, quiet", "fresh, false alarm"],
        separation: outcomes,
    }
    for job, columns in jobs.items():
        print(f"\n{job.__doc__}\n\n| File | {' | '.join(columns)} |\n|---{'|---' * len(columns)}|")
        for name in SHAPES:
            counts = measure(job, name, scaled(100))
            print(f"| `{name}` | {' | '.join(str(counts[each]) for each in columns)} |", flush=True)


if __name__ == "__main__":
    main()
