"""`casgate demo` runs the lost-update experiment on real servers and a temporary store."""

import argparse
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ...store.base.errors import GateError
from ..demo.chance import RUNS, Chance, chance_of_loss
from ..demo.plan import json_plan
from ..demo.scenarios import SCENARIOS, Result, play
from ..demo.wire import serve_command, started
from ..frame import emit
from .common import add_json_option

# `gate_racing` makes N(N+1)/2 writes, and each server takes a second of CPU time to start.
MAX_AGENTS = 100
MAX_SERVERS = 5

_ROW = "{:<11} {:>8} {:>9} {:>9} {:>7}  {}"


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--agents", type=int, default=5, metavar="N", help=f"1 to {MAX_AGENTS} (default: 5)")
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    agents: int = args.agents
    if not 1 <= agents <= MAX_AGENTS:
        raise GateError("invalid_arguments", f"--agents takes 1 to {MAX_AGENTS}, not {agents}.")

    def show(text: str) -> None:
        if not args.json:
            print(text, flush=True)

    plan, processes = json_plan(agents), min(agents, MAX_SERVERS)
    show(_introduction(agents, processes, len(plan.text)))
    results: list[Result] = []
    with tempfile.TemporaryDirectory(prefix="casgate-demo-") as scratch:
        folder, store = Path(scratch, "workspace"), Path(scratch, "store", "versions.db")
        folder.mkdir()
        with started([serve_command(folder, store)] * processes) as servers:
            # This needs no server, so it fills the time that they take to start.
            chances = [chance_of_loss(n, Path(scratch, "notes")) for n in sorted({2, agents})]
            for server in servers:
                server.greet()
            for scenario in SCENARIOS:
                results.append(play(scenario, plan, folder, servers))
                show(_row(results[-1], agents))
            show(_explanation(agents, chances))
    report: dict[str, Any] = {
        "agents": agents,
        "servers": processes,
        "scenarios": [asdict(result) for result in results],
        "no_gate_random_starts": [asdict(chance) for chance in chances],
    }
    if lost := [r.scenario for r in results if r.scenario != "no_gate" and r.landed < agents]:
        message = f"Work did not land through the gate, in: {', '.join(lost)}."
        raise GateError("io_error", message, **report)
    return emit(args, report, list)


def _introduction(agents: int, processes: int, size: int) -> str:
    return (
        f"Agents: {agents}. Server processes: {processes}. Every agent reads the same "
        f"{size / 1000:.0f} KB plan,\nthen saves it with its own task marked done.\n\n"
    ) + _ROW.format("scenario", "attempts", "conflicts", "landed", "cost", "").rstrip()


def _row(result: Result, agents: int) -> str:
    return _ROW.format(
        result.scenario,
        result.attempts,
        result.conflicts,
        f"{result.landed} of {agents}",
        f"{result.cost:.2f}",
        SCENARIOS[result.scenario].summary,
    )


def _explanation(agents: int, chances: list[Chance]) -> str:
    rates = " and ".join(f"{chance.rate:.0%} of runs with {chance.agents}" for chance in chances)
    return (
        "\nlanded: whose work is in the file at the end.\n"
        "cost:   the size of the attempts' tool arguments, which a model must generate,\n"
        f"        in whole writes of the plan. One write each would cost {agents}.\n\n"
        f"With no gate and random start times, work is lost in\n{rates} agents.\n"
        f"Method: {RUNS} seeded runs each. Start times are drawn within twice the time that\n"
        "an agent thinks. The reads and writes are made on a real file, in that order."
    )
