"""Runs benchmark suites, and prints their tables as Markdown."""

import argparse
import compileall
import sys
from importlib import import_module

from casgate import client, server, store, tools

from . import harness

# A suite is a module of this package with a `main()`.
SUITES = {
    "peers": "speed, lost writes, start-up and memory, beside other file servers",
    "path": "the files, calls and SQL statements of one warm write",
    "growth": "how time, the store and memory grow with the history and the file",
    "conflicts": "conflicts and merges on 6 MB files",
    "cost": "what N agents pay to land their work; draws docs/cost.svg",
    "jobs": "characters sent and received for whole jobs, beside the filesystem server",
    "false_holds": "how often real commits would be held as accidents",
    "merge_quality": "how often merges succeed, and whether they are right",
    "merge_commits": "the same for pairs of real commits, as if they were made side by side",
    "merge_undo": "how often one side of a merge can be undone",
    "edit_check": "how often edits without a version are refused rightly, and wrongly",
    "merge_source": "the same for source code: generated edits, real merges, fuzzing and size",
    "repairs": "how often recover and commit --by give the right text",
    "private_copies": "how soon casgate run is ready, beside a worktree with a warm install",
    "browsing": "listing and searching 50,000 files",
    "waiting": "how soon a waiter wakes",
    "reports": "log, status and diff as processes, with up to a million audit rows",
    "http_load": "200 clients over HTTP, on SQLite and PostgreSQL",
    "agents": "what real coding agents lose, and what hooks cost them; run it through .ci/agents",
    "day": "refusals, notices and wrong authors in a day's work; real clients through .ci/agents",
    "wide": "every tool, hook, command and page action, at a usual size and ten times that",
}


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog="suites:\n"
        + "".join(f"  {name:<14} {summary}\n" for name, summary in SUITES.items())
        + f"\nPeers and scratch files go in $CASGATE_BENCH_CACHE, now {harness.CACHE}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("suites", nargs="*", metavar="SUITE", help="default: all")
    parser.add_argument("--quick", action="store_true", help="small runs, to check that they work")
    args = parser.parse_args()
    if unknown := [name for name in args.suites if name not in SUITES]:
        parser.error(f"no suite is named {unknown[0]}; choose from {', '.join(SUITES)}")
    harness.quick = args.quick
    del sys.argv[1:]  # A suite may have options of its own, for when it is run alone.
    # pip compiles what it installs, as it has the SDK, but a clone may have no bytecode.
    for package in (client, server, store, tools):
        compileall.compile_dir(package.__path__[0], quiet=1)
    print(harness.machine())
    for name in args.suites or SUITES:
        print(f"\n## {name}: {SUITES[name]}", flush=True)
        took = harness.seconds(import_module(f".{name}", __package__).main)
        print(f"\nThat took {took:.0f} s.", flush=True)


main()
