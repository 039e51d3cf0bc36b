"""Measures how often agents with no gate lose work, when they start at random times."""

import random
from dataclasses import dataclass
from pathlib import Path

RUNS = 400


@dataclass(frozen=True)
class Chance:
    agents: int
    runs: int
    runs_with_loss: int
    rate: float


def chance_of_loss(agents: int, file: Path) -> Chance:
    """Each agent starts within two thinking times, reads `file`, thinks, and writes it back.

    The reads and writes are real, in the order of their drawn times. Nothing sleeps, so the load
    on the machine cannot change that order.
    """
    draw = random.Random(0)
    losses = 0
    with file.open("w+b", buffering=0) as shared:
        for _ in range(RUNS):
            starts = [draw.uniform(0, 2) for _ in range(agents)]
            steps = [(at + thought, who) for who, at in enumerate(starts) for thought in (0, 1)]
            shared.truncate(0)
            copies: dict[int, bytes] = {}
            for _, agent in sorted(steps):
                shared.seek(0)
                if agent not in copies:
                    copies[agent] = shared.readall()
                else:
                    shared.write(copies[agent] + b"agent %d\n" % agent)
                    shared.truncate()
            shared.seek(0)
            losses += len(shared.readall().splitlines()) < agents
    return Chance(agents, RUNS, losses, losses / RUNS)
