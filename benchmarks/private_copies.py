"""How soon `casgate run` is ready, beside a worktree with an install from a warm cache.

It also times the question of who owns the uncommitted changes.
"""

import json
import os
import statistics
import subprocess
import sys
from contextlib import closing

from casgate.store.base.records import Actor
from casgate.store.base.requests import Batch, Change, Edit
from casgate.store.workspace import Workspace

from .harness import TARGET, at_least, at_most, ms, scaled, scratch, seconds, store_of, table

NODE = {"express": "4", "mocha": "10", "eslint": "8", "nyc": "15", "supertest": "6", "ejs": "3"}
PYTHON = ["pytest", "hypothesis", "requests", "pygments", "attrs", "xmlschema"]
PROJECTS = {
    "Express and its test tools": (
        {"package.json": json.dumps({"name": "shop", "dependencies": NODE})},
        "npm install --prefer-offline --no-audit --no-fund --ignore-scripts",
    ),
    "An editable Python install": (
        {"pyproject.toml": f'[project]\nname = "shop"\nversion = "1"\ndependencies = {PYTHON}\n'},
        f"{sys.executable} -m venv .venv && .venv/bin/pip install -e .",
    ),
}
GIT = "git -c user.name=Person -c user.email=person@example.com"
TEXT = "".join(f"v{n} = {n}\n" for n in range(100))
EDITED = 10


def shell(folder, line):
    env = os.environ | {"TMPDIR": str(folder.parent), "CASGATE_STORE": str(store_of(folder))}
    subprocess.run(line, shell=True, cwd=folder, env=env, check=True, capture_output=True)


def prepare(folder, files, count, install="true"):
    """Commit a project, and let three agents edit ten of its files each."""
    sources = {f"src/shop/p{n // 100}/m{n}.py": TEXT for n in range(count)}
    ignored = {".gitignore": "node_modules\n.venv\n*.egg-info\n"}
    for name, text in (files | sources | ignored).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    shell(folder, f"{install} && git init -q && git add -A && {GIT} commit -qm Start")
    workspace = Workspace.open([str(folder)], str(store_of(folder)))
    for turn, agent in enumerate(("ann", "bob", "carl")):
        edit = Edit(f"v{turn} = {turn}\n", f"v{turn} = '{agent}'\n")
        for name in list(sources)[turn * EDITED // 2 :][:EDITED]:
            workspace.commit(Batch((Change("edit", name, edits=(edit,)),)), Actor(agent))
    return workspace


def readiness(name, files, install):
    with scratch() as folder:
        prepare(folder, files, 200, install).close()
        tree = f"git worktree add -q ../tree && cd ../tree && {install}"
        worktree = seconds(lambda: shell(folder, tree))
        run = f"{sys.executable} -m casgate.server run --by ann -- true"
        first, *later = (seconds(lambda: shell(folder, run)) for _ in range(8))
    again = statistics.median(later)
    yield f"{name}, at first", ms(worktree), ms(first), *at_least(worktree / first, 4)
    yield f"{name}, again", ms(worktree), ms(again), *at_least(worktree / again, 40)


def owners(count, most_ms):
    with scratch() as folder, closing(prepare(folder, {}, count)) as workspace:
        times = [seconds(lambda: workspace.git.owners(workspace.roots)) for _ in range(7)]
    return count, *at_most(1000 * statistics.median(times), most_ms, " ms")


def main():
    rows = [row for name, project in PROJECTS.items() for row in readiness(name, *project)]
    table("Ready to run one agent's work", ("Project", "Worktree", "`casgate run`", *TARGET), rows)
    rows = [owners(200, 100), owners(scaled(30_000), 1000)]
    table("Who owns 20 changed files", ("Files in git", *TARGET), rows)
