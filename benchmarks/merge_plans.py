"""Generated plans of look-alike tasks, in every format, with changes whose merge is known."""

import json
import random

MOVES = ("insert", "delete", "move", "replace", "edit")


def task(number):
    return {"id": f"T{number}", "status": "todo", "owner": "none"}


def _each(template, between="", head=""):
    return lambda tasks: head + between.join(template.format(**one) for one in tasks)


def _notebook(tasks):
    source = "status = '{status}'\nrun('{id}')\nowner = '{owner}'"
    cells = [
        {"cell_type": "code", "id": one["id"], "source": source.format(**one).splitlines(True)}
        for one in tasks
    ]
    return json.dumps({"cells": cells, "nbformat": 4}, indent=1) + "\n"


def _commented(tasks):
    line = '  // A task\n  {{"id": "{id}", "status": "{status}", "owner": "{owner}"}}, // end\n'
    return "[\n" + ("".join(line.format(**one) for one in tasks)[:-9] + " // end\n]\n")


def _xml(tasks):
    task = '  <task id="{id}" status="{status}">\n    <owner>{owner}</owner>\n  </task>\n'
    return _each(task, head="<plan>\n")(tasks) + "</plan>\n"


# File name -> how it spells a list of tasks.
FORMATS = {
    "plan.json": lambda tasks: json.dumps({"title": "Plan", "tasks": tasks}, indent=2) + "\n",
    "minified.json": lambda tasks: json.dumps({"tasks": tasks}, separators=(",", ":")),
    "plan.jsonl": lambda tasks: "".join(json.dumps(one) + "\n" for one in tasks),
    "plan.yaml": _each("  - id: {id}\n    status: {status}\n    owner: {owner}\n", head="tasks:\n"),
    "plan.toml": _each(
        '\n[[tasks]]\nid = "{id}"\nstatus = "{status}"\nowner = "{owner}"\n',
        head='title = "Plan"\n',
    ),
    "plan.md": _each("\n## Task {id}\n\nStatus: {status}\nOwner: {owner}\n", head="# Plan\n"),
    "list.md": _each("- Do {id}\n  - status: {status}\n  - owner: {owner}\n", head="# Plan\n\n"),
    "paragraphs.md": _each("**{id}**\n- status: {status}\n- owner: {owner}\n", between="\n"),
    "table.md": _each("| {id} | {status} | {owner} |\n", head="| id | a | b |\n|---|---|---|\n"),
    "plan.csv": _each("{id},{status},{owner}\n", head="id,status,owner\n"),
    "plan.tsv": _each('{status}\t"to\n{owner}"\t{id}\n', head="status\towner\ttask\n"),
    "plan.jsonc": _commented,
    "plan.ipynb": _notebook,
    "documents.yaml": _each("id: {id}\nstatus: {status}\nowner: {owner}\n", between="---\n"),
    "plan.ini": _each("[{id}]\nstatus = {status}\nowner = {owner}\n", between="\n"),
    "plan.xml": _xml,
    "plan.txt": _each("Task {id}\nstatus: {status}\nowner: {owner}\n", between="\n"),
}


def trial(rng: random.Random):
    """Base, current, yours and the right merge: one side does anything, the other edits."""
    base = [task(number) for number in range(1, rng.randint(4, 14))]
    for one in base:
        one["status"] = rng.choice(("todo", "todo", "todo", "done"))
    at, other = rng.sample(range(len(base)), 2)
    changed = list(base)
    match rng.choice(MOVES):
        case "insert":
            changed.insert(rng.randint(0, len(base)), task(99))
        case "delete":
            del changed[at]
        case "move":
            changed.insert(rng.randrange(len(base)), changed.pop(at))
        case "replace":
            changed[at] = task(99)
        case _:
            changed[at] = _edited(base[at], rng)
    new = _edited(base[other], rng)
    edited, merged = (
        [new if one is base[other] else one for one in own] for own in (base, changed)
    )
    return (
        (base, changed, edited, merged) if rng.random() < 0.5 else (base, edited, changed, merged)
    )


def _edited(one, rng):
    if rng.random() < 0.5:
        return one | {"owner": rng.choice(("a1", "a2"))}
    return one | {"status": "done" if one["status"] == "todo" else "todo"}


def crowd(agents):
    """The base, each agent's draft (its own task done, and one more added), and the right end."""
    base = [task(number) for number in range(agents)]
    done = [one | {"status": "done"} for one in base]
    added = [task(agents + number) for number in range(agents)]
    drafts = [[*base[:n], done[n], *base[n + 1 :], added[n]] for n in range(agents)]
    return base, drafts, done + added
