"""Plays five ways for agents that have all read one plan to save their work."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from ...store.base.errors import GateError
from .plan import Contribution, Plan
from .wire import Reply, Wire

_WRITE = "write_file_if_version"


@dataclass(frozen=True)
class Result:
    scenario: str
    attempts: int
    conflicts: int
    landed: int
    cost: float


class _Call(NamedTuple):
    work: Contribution
    tool: str
    arguments: dict[str, Any]


@dataclass
class _Trial:
    """Holds one scenario's copy of the plan, and the size of each call that tried to change it."""

    plan: Plan
    file: Path
    path: str
    servers: Sequence[Wire]
    sizes: list[int] = field(default_factory=list[int])
    conflicts: int = 0
    unit: int = 0

    def server(self, work: Contribution) -> Wire:
        return self.servers[self.plan.contributions.index(work) % len(self.servers)]

    def rewrite(self, work: Contribution) -> _Call:
        """Read the plan through the gate, and prepare the whole write that follows."""
        read = self.server(work).call("read_file", path=self.path, max_chars=10**6).ok().fields
        content, version = work.apply(read["content"]), read["version"]
        call = _call(work, _WRITE, path=self.path, content=content, expected_version=version)
        self.unit = self.unit or _size(call.arguments)
        return call

    def everyone_rewrites(self) -> list[_Call]:
        return [self.rewrite(work) for work in self.plan.contributions]

    def send(self, calls: Sequence[_Call]) -> list[tuple[Contribution, Reply]]:
        """Send the calls, as many at once as there are servers, and return the losers."""
        losers: list[tuple[Contribution, Reply]] = []
        for first in range(0, len(calls), len(self.servers)):
            wave = calls[first : first + len(self.servers)]
            requests = [self.server(call.work).send(call.tool, **call.arguments) for call in wave]
            for call, request in zip(wave, requests, strict=True):
                self.sizes.append(_size(call.arguments))
                reply = self.server(call.work).receive(request)
                if reply.fields.get("error") == "conflict":
                    losers.append((call.work, reply))
                else:
                    reply.ok()
        self.conflicts += len(losers)
        return losers


def _call(work: Contribution, tool: str, **arguments: Any) -> _Call:
    return _Call(work, tool, arguments | {"agent": work.agent})


def _size(arguments: dict[str, Any]) -> int:
    return len(json.dumps(arguments))


def _no_gate(trial: _Trial) -> None:
    copies = [work.apply(trial.file.read_bytes().decode()) for work in trial.plan.contributions]
    for content in copies:
        trial.file.write_bytes(content.encode())
        trial.sizes.append(_size({"path": trial.path, "content": content}))
    trial.unit = trial.sizes[0]


def _gate(trial: _Trial) -> None:
    for work, _ in trial.send(trial.everyone_rewrites()):
        trial.send([trial.rewrite(work)])


def _gate_racing(trial: _Trial) -> None:
    calls = trial.everyone_rewrites()
    while losers := trial.send(calls):
        if len(losers) == len(calls):
            raise GateError("conflict", "No write of a round landed, though one always should.")
        calls = [trial.rewrite(work) for work, _ in losers]


def _merge(trial: _Trial) -> None:
    losers = trial.send(trial.everyone_rewrites())
    trial.send([_call(work, "resolve_conflict", draft=no.fields["draft"]) for work, no in losers])


def _edit(trial: _Trial) -> None:
    calls: list[_Call] = []
    # The whole writes are never sent. Preparing them is each agent's read, and gives the unit.
    for work, *_ in trial.everyone_rewrites():
        edits = [{"old_text": old, "new_text": new} for old, new in work.edits]
        calls.append(_call(work, "edit_file", path=trial.path, edits=edits))
        if work.appended:
            calls.append(_call(work, "append_file", path=trial.path, content=work.appended))
    trial.send(calls)


class Scenario(NamedTuple):
    summary: str
    play: Callable[[_Trial], None]


SCENARIOS = {
    "no_gate": Scenario("plain writes: the last wins", _no_gate),
    "gate": Scenario("losers try again, in turn", _gate),
    "gate_racing": Scenario("losers try again, all at once", _gate_racing),
    "merge": Scenario("losers call resolve_conflict", _merge),
    "edit": Scenario("each sends only its edit", _edit),
}


def play(scenario: str, plan: Plan, folder: Path, servers: Sequence[Wire]) -> Result:
    """Play a scenario on a new copy of the plan in `folder`, which the servers serve."""
    path = f"{len(list(folder.iterdir())):03}-{plan.name}"
    file = folder / path
    file.write_bytes(plan.text.encode())
    trial = _Trial(plan, file, path, servers)
    SCENARIOS[scenario].play(trial)
    landed = plan.landed(file.read_bytes().decode())
    cost = round(sum(trial.sizes) / trial.unit, 2)
    return Result(scenario, len(trial.sizes), trial.conflicts, landed, cost)
