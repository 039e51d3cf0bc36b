"""How often the check of edits without a version refuses a good edit, or lets a bad one land.

python -m benchmarks.edit_check [--corpus MERGES.jsonl.xz]
"""

import argparse
import difflib
import json
import lzma
import random
import tempfile
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

from casgate.client import Client, Error, InProcess

from .harness import scaled
from .merge_quality import git_merge

BOARDS = {
    "tasks.md": "## Task {id}\n\nAbout {title}.\nowner: {owner}\nstatus: {status}\n\n",
    "tasks.yaml": "- id: {id}\n  title: {title}\n  owner: {owner}\n  status: {status}\n",
    "tasks.txt": "task {id}\nowner: {owner}\nstatus: {status}\n",
    "list.md": "- task {id}, {title}, owner: {owner}, status: {status}\n",
}
TITLES = ("login", "search", "export", "billing", "docs", "cache", "alerts")


@contextmanager
def two_agents():
    with tempfile.TemporaryDirectory() as top:
        (folder := Path(top, "work")).mkdir()
        where = InProcess(folder, store=Path(top, "store.db"))
        with Client(where, agent="editor") as editor, Client(where, agent="other") as other:
            yield folder, editor, other


def outcome(editor, name, old, new):
    try:
        editor.edit(name, {old: new})
    except Error as error:
        return error.code
    return "landed"


def change_board(rng, tasks):
    """Make one change such as another agent might."""
    what, task = rng.choice(("add", "add", "take", "own", "remove")), rng.choice(tasks)
    if what == "add":
        new = {"id": rng.randrange(100, 10**6), "title": rng.choice(TITLES), "owner": "nobody"}
        place = rng.choice((0, len(tasks), rng.randrange(len(tasks))))
        tasks.insert(place, new | {"status": rng.choice(("todo", "done", "later"))})
    elif what == "remove" and len(tasks) > 1:
        tasks.remove(task)
    elif what == "take":
        task["status"] = "taken"
    else:
        task["owner"] = rng.choice(("ann", "ben"))


def board_trial(rng, editor, other, name, form):
    """Let the editor take the one open task that it saw. Return whether it may, and the outcome."""

    def spell(tasks):
        return "".join(form.format(**task) for task in tasks)

    tasks = [
        {"id": number, "title": rng.choice(TITLES), "owner": "nobody", "status": "done"}
        for number in range(rng.randint(2, 6))
    ]
    (wanted := rng.choice(tasks))["status"] = "todo"
    version = other.write(name, spell(tasks), "new").version
    seen = next(line for line in editor.read(name).content.split("\n") if "todo" in line)
    for _ in range(rng.randint(1, 3)):
        for _ in range(rng.randint(1, 3)):
            change_board(rng, tasks)
        version = other.write(name, spell(tasks).encode(), version).version
    good = wanted in tasks and seen in spell([wanted]).split("\n")
    return good, outcome(editor, name, "status: todo", "status: mine")


def boards():
    print("| Board | Good edits | Refused | Edits that would go wrong | Refused |")
    print("|---|---|---|---|---|")
    with two_agents() as (_, editor, other):
        for name, form in BOARDS.items():
            rng = random.Random(1)
            counts = Counter(
                board_trial(rng, editor, other, f"{number}/{name}", form)
                for number in range(scaled(1000))
            )
            cells = (
                f"{counts[good, 'landed'] + counts[good, 'conflict']} | {counts[good, 'conflict']}"
                for good in (True, False)
            )
            print(f"| {name} | {' | '.join(cells)} |")


def edits_between(old_text, new_text):
    """Yield a change as edits, last first, each with just enough lines to match once."""
    old, new = (text.splitlines(keepends=True) for text in (old_text, new_text))
    for tag, a, b, c, d in reversed(difflib.SequenceMatcher(None, old, new).get_opcodes()):
        if tag == "equal":
            continue
        for context in range(20):
            start, end = max(0, a - (context + 1) // 2), b + context // 2
            sought = "".join(old[start:end])
            if sought.strip() and "".join(old).count(sought) == 1:
                yield sought, "".join(old[start:a] + new[c:d] + old[b:end])
                old[a:b] = new[c:d]
                break


def corpus(path):
    """Replay real merges: the editor reads the base, one side lands, and it edits in the other."""
    counts = Counter()
    with lzma.open(path) as lines, two_agents() as (folder, editor, _):
        for number, case in enumerate(map(json.loads, lines)):
            base, ours, theirs = (case[k].lstrip("\ufeff") for k in ("base", "ours", "theirs"))
            group = "conflicts" if git_merge(base, ours, theirs) is None else "clean"
            file = folder / f"{number}-{Path(case['path']).name}"
            file.write_bytes(base.encode())
            editor.read(file)
            file.write_bytes(ours.encode())
            counts[group] += 1
            for old, new in list(edits_between(base, theirs))[:20]:
                counts[group, result := outcome(editor, file, old, new)] += 1
                if result == "conflict":
                    break  # The refusal has shown the editor all that changed.
    print("\n| git's verdict | Merges | Edits that match | Refused |\n|---|---|---|---|")
    for group in ("clean", "conflicts"):
        refused = counts[group, "conflict"]
        print(f"| {group} | {counts[group]} | {counts[group, 'landed'] + refused} | {refused} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", type=Path, help="as for merge_quality; replaces the boards")
    if path := parser.parse_args().corpus:
        corpus(path)
    else:
        boards()


if __name__ == "__main__":
    main()
