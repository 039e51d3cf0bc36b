"""Measures what the real clients lose with and without casgate, and what its hooks cost them."""

import statistics
import time

from .. import harness
from ..harness import at_most, ms, scaled, table
from . import cases
from .clients import EVERY_CLIENT, GEMINI, WITH_PLUGINS
from .lab import Lab, is_isolated

_FILE_TOOL_MS, _COMMAND_MS, _RELAY_MS, _PLUGIN_MS = 15, 50, 60, 10
_SETTLING_SECONDS = 30


def main():
    if not is_isolated():
        print("\nSkipped. Run this suite as `.ci/agents -m benchmarks agents`.")
        return
    header = ("Client", "casgate", "Stale writes that lose work", "Racing edits lost")
    table("Work lost between two conversations", header, _losses())
    files = scaled(50_000)
    header = ("Client", "Call", "Without", "With", "Added", "Target", "Met", "Characters added")
    table(f"Time for a tool call, in a repository of {files:,} files", header, _costs(files))


def _losses():
    for client in EVERY_CLIENT:
        for installed in (False, True):
            with Lab(casgate=installed) as lab:
                a, b, lost = lab.start(client), lab.start(client), 0
                for case in cases.CASES:
                    case(a, b, file := lab.project / case.__name__)
                    lost += cases.BY_A not in file.read_text()
                missing = cases.racing_edits(a, b, lab.project / "raced", count := scaled(100))
                with_it = "yes" if installed else "no"
                yield client.name, with_it, f"{lost} of 6", f"{len(missing)} of {count}"


def _costs(files):
    with Lab(casgate=False) as bare, Lab() as guarded:
        for lab in (bare, guarded):
            _fill(lab, files)
        for client in EVERY_CLIENT:
            agents = [lab.start(client) for lab in (bare, guarded)]
            for agent in agents:
                agent.read(agent.lab.project / "d0/f0.txt")
            # The server hashes every file once, in the background.
            time.sleep(_SETTLING_SECONDS / (10 if harness.quick else 1))
            for label, (call, limit) in _calls(client).items():
                yield client.name, label, *_compare(agents, call, limit)
            for agent in agents:
                agent.stop()


def _fill(lab, files):
    for n in range(files):
        (folder := lab.project / f"d{n // 50}").mkdir(exist_ok=True)
        (folder / f"f{n % 50}.txt").write_text(f"file {n}\n" * 20)
    (lab.project / "append.sh").write_text('echo more >> "d$1/f$2.txt"\n')
    lab.run("git", "add", "-A")
    lab.run("git", "-c", "gc.auto=0", "commit", "-qm", "start")


def _calls(client):
    """Map each row's label to its call for a project and a turn, and to its target."""
    own, relay = f"{client.name}.txt", _RELAY_MS * (client is GEMINI)
    relay += _PLUGIN_MS * (client in WITH_PLUGINS)
    tool, command = _FILE_TOOL_MS + relay, _COMMAND_MS + relay
    folder = 1 + EVERY_CLIENT.index(client)
    return {
        "write": (
            lambda top, n: client.write(top / own, f"turn {n}\nedit 0\n" + "x\n" * 200),
            tool,
        ),
        "edit": (lambda top, n: client.edit(top / own, f"edit {n}", f"edit {n + 1}"), tool),
        "read": (lambda top, n: client.read(top / f"d0/f{n}.txt"), tool),
        "a command that changes nothing": (lambda top, n: client.shell("sh -e /dev/null"), command),
        "a script that changes an unread file": (
            lambda top, n: client.shell(f"sh append.sh {folder} {n}"),
            command,
        ),
    }


def _compare(agents, call, limit):
    """Take turns, which spreads the machine's noise over both sides."""
    times, said = ([], []), 0
    for turn in range(max(4, scaled(40))):
        for agent, own in zip(agents, times, strict=True):
            told = agent.call(call(agent.lab.project, turn))
            own.append(agent.role.seconds)
            said += len(told.partition("casgate:")[2])
    without, with_it = map(statistics.median, times)
    return ms(without), ms(with_it), *at_most((with_it - without) * 1000, limit, " ms"), said
