"""`casgate status` shows who is doing what, and whatever needs the person."""

import argparse
import shlex
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from ...store.base.names import conversation_of
from ...store.base.records import OUTSIDE
from ...store.workspace import Workspace
from ..frame import emit
from ..terminal import Style, byte_size, counted, paint, safe_line
from .common import add_common, as_operand, opened, store_words

Json = dict[str, Any]

_CONVERSATIONS = 6
_DRAFTS = 50
_SAVES = 3
_LINE_CHARS = 72
_STYLES: dict[str | None, Style] = {"working": "green", "idle": "cyan", "open": "cyan"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "path", nargs="?", metavar="PATH", help="a folder; default: the whole repository"
    )
    add_common(
        parser,
        "status",
        more="A conversation is listed while it is open, has acted in the last day,\n"
        "or has uncommitted work.",
    )


def run(args: argparse.Namespace) -> int:
    with opened(args, args.path) as (workspace, path):
        workspace.history.check_known(path)
        place = path if args.path else workspace.git.top_of(path) or path
        data = _status(workspace, place)
        shown = workspace.show(place)
    return emit(args, data, lambda: _lines(data, shown, store_words(args)))


def _status(workspace: Workspace, place: str) -> Json:
    activity, history = workspace.activity, workspace.history
    activity.look_at_recent_work(place)
    git = workspace.git
    owners, branches = git.owners_and_branches(place) if git.top_of(place) else (None, [])
    files = defaultdict[str, list[str]](list)
    for path, own in sorted((owners or {}).items()):
        for name in {conversation_of(each.name) for each in own}:
            files[name].append(workspace.show(path))
    unsure = owners and {path for path, own in owners.items() if any(o.candidates for o in own)}
    return {
        "conversations": [
            each
            | {"uncommitted": None if owners is None else files.get(each["name"], [])}
            | {"branches": [branch for name, branch in branches if name == each["name"]]}
            for each in activity.conversations([place], files)
        ],
        "outside": files.get(OUTSIDE, []),
        "undone": history.overwritten([place], scan=False),
        "conflicts": history.drafts([place], _DRAFTS),
        "claims": history.claims([place]),
        "unsure": activity.unsure(place, unsure),
        "store_bytes": workspace.stored_bytes(),
    }


def _lines(data: Json, place: str, store: list[str]) -> Iterator[str]:
    every = data["conversations"]
    for each in every[:_CONVERSATIONS]:
        yield from _conversation(each)
    if rest := [each["name"] for each in every[_CONVERSATIONS:]]:
        yield paint(f"And {len(rest)} more, which --json lists: {_few(rest)}", "dim")
    if not every:
        yield "No agent has been at work here in the last day."
    if data["outside"]:
        yield f"{paint(OUTSIDE, 'bold')}  {_uncommitted(data['outside'])}"
    needs = list(_needs(data, place))
    yield f"\n{paint('Needs you', 'bold')}" if needs else "\nNothing needs you."
    for what, words in needs:
        yield "  " + paint(what, "yellow")
        yield "    " + safe_line(shlex.join(["casgate", *words, *store]))
    yield paint(f"The store holds {byte_size(data['store_bytes'])}.", "dim")


def _conversation(each: Json) -> Iterator[str]:
    facts = [
        each["acted"] and _ago(each["acted"]),
        each["turns"] and counted(each["turns"], "turn"),
    ]
    state = paint(each["state"] or "", _STYLES.get(each["state"], "dim"))
    parts = (paint(each["name"], "bold"), state, paint(", ".join(filter(None, facts)), "dim"))
    yield "  ".join(filter(None, parts))
    if each["title"]:
        yield "  " + safe_line(each["title"])
    if each["uncommitted"]:
        yield "  " + _uncommitted(each["uncommitted"])
    if each["branches"]:
        branches = paint("committed on: ", "dim") + safe_line(_few(each["branches"]))
        yield f"  {branches}" + paint("  (once merged: casgate pull)", "dim")


def _uncommitted(paths: list[str]) -> str:
    return paint(f"{len(paths):,} uncommitted: ", "dim") + safe_line(_few(paths))


def _needs(data: Json, place: str) -> Iterator[tuple[str, list[str]]]:
    """Yield each kind of thing that waits, with the command for it, or for the first of them."""
    here = [] if place == "." else [as_operand(place)]
    # One save may have been meant and the next not, so each has a command of its own.
    saves, undone = list(dict.fromkeys(each["commit"] for each in data["undone"])), data["undone"]
    for save in saves[:_SAVES]:
        paths = _few(_paths([each for each in undone if each["commit"] == save]))
        what = f"Work is missing from {paths} (if that was meant, add --dismiss)"
        yield what, ["recover", *here, "--commit", str(save)]
    if rest := [each for each in undone if each["commit"] not in saves[:_SAVES]]:
        yield f"More work is missing from {_few(_paths(rest))}", ["conflicts", *here]
    if drafts := data["conflicts"]:
        count = counted(len(drafts), "waiting draft") + " or more" * (len(drafts) == _DRAFTS)
        yield f"{count}, for {_few(_paths(drafts))}", ["resolve", drafts[0]["draft"]]
    if claims := [each for each in data["claims"] if each["granted"]]:
        held = [f"{each['path']} by {each['holder']}" for each in claims]
        yield f"Claimed: {_few(held)}", ["release", as_operand(claims[0]["path"])]
    if unsure := data["unsure"]:
        path, names = as_operand(unsure[0]["path"]), unsure[0]["candidates"]
        what = f"It is unsure who changed {_few(_paths(unsure))}"
        yield f"{what} (the first: {' or '.join(names)})", ["assign", path, "--to", names[0]]


def _paths(items: list[Json]) -> list[str]:
    return list(dict.fromkeys(each["path"] for each in items))


def _few(names: Sequence[str]) -> str:
    """Name as many as fit on a line, and cut none of them."""
    count, chars = 1, len(names[0])
    while count < len(names) and (chars := chars + len(names[count]) + 2) < _LINE_CHARS:
        count += 1
    return ", ".join(names[:count]) + f" and {len(names) - count:,} more" * (count < len(names))


def _ago(iso: str) -> str:
    seconds = time.time() - datetime.fromisoformat(iso).timestamp()
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= size:
            return f"{seconds // size:.0f} {unit} ago"
    return "just now"
