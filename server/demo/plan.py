"""Builds the plan that the agents share, and what each of them does to it."""

import json
from dataclasses import dataclass

TASKS = 50

_VERBS = ("Design", "Build", "Test", "Document", "Review")
_PARTS = ("importer", "scheduler", "search index", "billing report", "sign-in page", "audit log")


@dataclass(frozen=True)
class Contribution:
    """Holds one agent's work: passages to replace, and text to add at the end of the file."""

    agent: str
    edits: tuple[tuple[str, str], ...]
    appended: str = ""

    def apply(self, text: str) -> str:
        for old, new in self.edits:
            text = text.replace(old, new, 1)
        return text + self.appended


@dataclass(frozen=True)
class Plan:
    name: str
    text: str
    contributions: tuple[Contribution, ...]

    def landed(self, text: str) -> int:
        """Count the agents that have every line of their work in `text`, once."""
        return sum(
            all(text.count(line) == 1 for line in _signed_lines(work))
            for work in self.contributions
        )


def _signed_lines(work: Contribution) -> list[str]:
    written = "\n".join([*(new for _, new in work.edits), work.appended])
    return [line for line in written.splitlines() if work.agent in line]


def agent_name(index: int) -> str:
    return f"agent-{index + 1:03}"


def task(index: int) -> dict[str, str]:
    """Make a task of about 200 characters. "unclaimed" is as long as an agent's name."""
    part = _PARTS[index % len(_PARTS)]
    return {
        "id": f"T{index + 1:03}",
        "status": "todo",
        "owner": "unclaimed",
        "title": f"{_VERBS[index % len(_VERBS)]} the {part}",
        "accept": f"The {part} passes its checks on staging and in CI.",
    }


def json_plan(agents: int) -> Plan:
    """Make a plan in which each agent signs off its own task.

    That keeps the plan's length, so every whole write is the same size: one unit of cost.
    """
    tasks = [task(index) for index in range(max(agents, TASKS))]
    text = json.dumps({"goal": "Ship the release", "tasks": tasks}, indent=2) + "\n"

    def sign_off(index: int) -> Contribution:
        head = '"{id}",\n      "status": "{status}",\n      "owner": "{owner}"'
        done = tasks[index] | {"status": "done", "owner": agent_name(index)}
        edit = (head.format_map(tasks[index]), head.format_map(done))
        return Contribution(agent_name(index), (edit,))

    return Plan("plan.json", text, tuple(map(sign_off, range(agents))))
