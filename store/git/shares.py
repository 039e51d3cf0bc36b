"""Splits the difference between git's text of a file and the folder's among the agents."""

import re
from itertools import pairwise

from ..base.records import OUTSIDE
from ..losses import was_lost
from ..merge.transplant import transplant_bytes
from ..view import View
from .steps import AgentStep, Uncommitted


class Entangled:
    """Stands for a share that cannot be had without somebody else's."""


ENTANGLED = Entangled()
Share = bytes | None | Entangled
"""This is git's text with one agent's changes alone. None means that the file goes."""

_LOGS = (".md", ".txt", ".log", ".jsonl", ".ndjson", ".csv", ".tsv")
_DEPENDENT_LINE = re.compile(rb"^(?:[ \t#`~<|=]|--)", re.MULTILINE)
"""Such a line may belong to the one above it, or have those below it belong to it."""


def split(
    view: View, path: str, committed: bytes | None, now: bytes | None, work: Uncommitted
) -> dict[str, Share]:
    """Return the share of each agent that has one, in the order in which they started."""
    agents = list(dict.fromkeys(step.agent for step in work.steps))
    if len(agents) < 2:
        return dict.fromkeys(agents or [OUTSIDE], now) if now != committed else {}
    own = _entries(view, path, committed, now, work.steps) or {
        agent: _replay(view, path, committed, [step for step in work.steps if step.agent == agent])
        for agent in agents
    }
    # An undo that cannot be replayed only took work out, so it has nothing of its own.
    empty = {
        agent
        for agent in agents
        if own[agent] is ENTANGLED
        and all(step.after.action == "revert" for step in work.steps if step.agent == agent)
    }
    gone = {agent for agent in agents if _is_gone(view, path, committed, own[agent], now, work)}
    if work.restored and OUTSIDE in own:
        own[OUTSIDE] = ENTANGLED  # Its steps hold others' work too, which they brought back.
        gone.discard(OUTSIDE)
    shares: dict[str, Share] = {}
    for agent in (each for each in agents if each not in gone):
        share = own[agent]
        if isinstance(share, Entangled) or _lacks(path, committed, share, now):
            # Then the share is what is left of the file without everyone else's.
            rest: Share = now
            for other in agents:
                if other != agent and other not in empty | gone:
                    rest = _carry(path, own[other], committed, rest)
            share = share if rest is ENTANGLED else rest
        if share != committed:
            shares[agent] = share
    return shares


def _entries(
    view: View, path: str, committed: bytes | None, now: bytes | None, steps: list[AgentStep]
) -> dict[str, Share] | None:
    """Give each agent its own lines of a log that has only grown, with no merge for each step."""
    sizes = [len(committed or b""), *(step.after.size for step in steps)]
    if not now or not path.lower().endswith(_LOGS) or sizes != sorted(sizes):
        return None
    if _DEPENDENT_LINE.search(now, sizes[committed is None]) or sizes[-1] != len(now):
        return None
    pieces: dict[str, list[bytes]] = {}
    for step, (start, end) in zip(steps, pairwise(sizes), strict=True):
        grew = view.text_of(step.after) == now[:end] and now.startswith(b"\n", end - 1)
        if not grew or (step.before.size if step.before else 0) != start:
            return None
        pieces.setdefault(step.agent, []).append(now[start:end])
    if committed is None:  # The file is its first writer's, and the others' lines need it.
        first = steps[0].agent
        return {each: b"".join(own) if each == first else ENTANGLED for each, own in pieces.items()}
    if not (now.startswith(committed) and committed[-1:] in b"\n"):
        return None
    return {agent: committed + b"".join(own) for agent, own in pieces.items()}


def _replay(view: View, path: str, committed: bytes | None, steps: list[AgentStep]) -> Share:
    share: Share = committed
    for step in steps:
        before, after = (
            text if text is not None or not (each and each.digest) else ENTANGLED
            for each, text in zip(step, map(view.text_of, step), strict=True)
        )
        share = _carry(path, committed if step.is_unknown else before, after, share)
    return share


def _carry(path: str, before: Share, after: Share, target: Share) -> Share:
    """Make the change from `before` to `after` in `target`."""
    if isinstance(before, Entangled) or isinstance(after, Entangled):
        return ENTANGLED
    if isinstance(target, Entangled) or after in (before, target):
        return target
    if target == before:
        return after
    if before is None or after is None or target is None:
        return ENTANGLED
    carried = transplant_bytes(path, before, after, target)
    return ENTANGLED if carried is None else carried


def _lacks(path: str, committed: bytes | None, share: bytes | None, now: bytes | None) -> bool:
    """Tell whether some of a share has been taken out of the file again."""
    if share is None or now is None or committed is None:
        return (share is None) != (now is None)
    before, after, later = (data.decode(errors="replace") for data in (committed, share, now))
    return was_lost(path, before, after, later).lost == "yes"


def _is_gone(
    view: View,
    path: str,
    committed: bytes | None,
    share: Share,
    now: bytes | None,
    work: Uncommitted,
) -> bool:
    """Tell whether a save or an undo has left nothing of a share. An edit builds on it instead."""
    if isinstance(share, Entangled) or not _lacks(path, committed, share, now):
        return False
    if share is None or now is None:
        return True
    added = set(share.splitlines()) - set((committed or b"").splitlines())
    last = next(
        (s for s in work.steps[::-1] if added & set((view.text_of(s.before) or b"").splitlines())),
        None,
    )
    wiped = last is not None and last.after.action != "edit"
    return wiped and not any(line.strip() for line in added & set(now.splitlines()))
