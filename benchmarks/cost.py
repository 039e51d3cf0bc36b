"""What N agents pay to land their work on one plan, in whole writes of it."""

import json
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from casgate.server.demo.plan import TASKS, Contribution, Plan, agent_name, json_plan, task
from casgate.server.demo.scenarios import SCENARIOS, Result, play
from casgate.server.demo.wire import Wire

from . import harness
from .cost_chart import chart
from .harness import KB, TARGET, at_most, gates, scratch, table

AGENTS = (2, 3, 4, 5, 7, 10, 15, 20, 30, 40, 50)
CHART = Path(__file__).parents[1] / "docs" / "cost.svg"


def follow_up(index: int) -> dict[str, str]:
    """A new record, which shares most of its lines with the others."""
    return task(TASKS + index) | {"title": f"Follow up on the work of {agent_name(index)}"}


def growing_json(agents: int) -> Plan:
    plan, end = json_plan(agents), "\n  ]\n}"
    work = tuple(
        Contribution(own.agent, (*own.edits, (end, f",\n{record}{end}")))
        for index, own in enumerate(plan.contributions)
        for record in [textwrap.indent(json.dumps(follow_up(index), indent=2), "    ")]
    )
    return Plan(plan.name, plan.text, work)


def growing_markdown(agents: int) -> Plan:
    head = "\n## {id}: {title}\n\n- Status: {status}\n- Owner: {owner}\n"
    section = (
        head
        + "\n{accept} Note any risk here, and tell the owner of the next task when it is done.\n"
    )
    text = "# Ship the release\n" + "".join(section.format_map(task(i)) for i in range(TASKS))

    def work(index: int) -> Contribution:
        done = task(index) | {"status": "done", "owner": agent_name(index)}
        edit = (head.format_map(task(index)), head.format_map(done))
        return Contribution(agent_name(index), (edit,), section.format_map(follow_up(index)))

    return Plan("plan.md", text, tuple(map(work, range(agents))))


def targets(folder: Path, servers: Sequence[Wire]) -> Iterator[Sequence[object]]:
    for make in (growing_json, growing_markdown):
        for agents in (5,) if harness.quick else (5, 20, 50):
            plan = make(agents)
            for scenario, limit in (("merge", 1.04), ("edit", 0.104)):
                result = play(scenario, plan, folder, servers)
                assert result.landed == agents, f"work was lost: {result}"
                title = f"{plan.name}, {len(plan.text) / KB:.1f} KB"
                yield (
                    title,
                    agents,
                    scenario,
                    result.landed,
                    *at_most(result.cost, round(limit * agents, 3), ""),
                )


def main() -> None:
    counts = AGENTS[:4] if harness.quick else AGENTS
    with scratch() as folder, gates(folder, 5) as servers:
        results: Mapping[str, Mapping[int, Result]] = {
            name: {n: play(name, json_plan(n), folder, servers) for n in counts}
            for name in SCENARIOS
        }
        table(
            "The demo's scenarios: the cost, and in brackets how many agents' work landed.",
            ["agents", *SCENARIOS],
            ([n, *(f"{by[n].cost:g} ({by[n].landed})" for by in results.values())] for n in counts),
        )
        table(
            "Each agent changes its own task, and adds a record or a section at the end.",
            ["plan", "agents", "scenario", "landed", *TARGET],
            targets(folder, servers),
        )
    if not harness.quick:
        CHART.write_text(chart(results), encoding="utf-8")
