"""The `casgate` command picks the subcommand, and imports only that one."""

import argparse
import atexit
import gc
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from importlib import import_module
from keyword import iskeyword
from typing import NoReturn

from ..store.base.errors import GateError
from .frame import importing, report, run_command

_GROUPS = {
    "every day": {
        "status": "show who is doing what, and whatever needs you",
        "undo": "take back a conversation's last turn",
        "diff": "show what changed between two versions",
        "commit": "make a git commit of one agent's work, or list uncommitted work",
        "pull": "bring merged work home: git pull, around everybody's uncommitted changes",
        "run": "run a command on HEAD and one agent's work alone, in a private copy",
        "log": "list who changed what",
        "show": "print a file as it was at a number",
        "ui": "open the live web page",
    },
    "repair": {
        "conflicts": "list waiting drafts, live claims and work that was undone",
        "recover": "bring back work that a stale save overwrote, and keep the rest",
        "resolve": "land a waiting draft, or drop it",
        "revert": "undo a commit or an agent's changes, and keep later edits",
        "restore": "bring back an older version of a file",
        "assign": "correct who made a change, or settle an unsure one",
        "release": "free a claim",
    },
    "set-up": {
        "install": "add casgate and its hooks to a client's configuration",
        "uninstall": "take casgate and its hooks out of clients' configurations",
        "doctor": "check that each client's server starts, and when its hooks last ran",
        "serve": "serve folders to MCP clients, on stdio or HTTP",
        "demo": "run the lost-update experiment",
        "token": "create, list and revoke access tokens for HTTP",
    },
    "upkeep": {
        "stats": "show what conflicts cost, by file and by agent",
        "verify": "check the store's hashes, delta chains and tables",
        "prune": "drop old history, and give the space back",
        "forget": "remove a path's text from everywhere in the store",
        "import": "copy a folder and its history into PostgreSQL",
        "export": "copy a PostgreSQL workspace and its history to a folder",
    },
}
COMMANDS = {name: summary for group in _GROUPS.values() for name, summary in group.items()}


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:
        # The imports make no garbage, and looking for it took a sixth of a short command's time.
        gc.set_threshold(20_000)
        atexit.register(gc.freeze)
    words = list(sys.argv[1:] if argv is None else argv)
    own = words[: words.index("--")] if "--" in words else words
    parser = (_JsonParser if "--json" in own else argparse.ArgumentParser)(
        prog="casgate",
        usage="casgate [-h] [--version] COMMAND ...",
        description=_overview(),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="store_true", help="print the version and exit")
    commands = parser.add_subparsers(prog="casgate", metavar="COMMAND", help=argparse.SUPPRESS)
    if words and (name := words[0]) in COMMANDS:
        with importing() if argv is None else nullcontext():  # A caller's process is its own.
            module = import_module(f".commands.{name}{'_' * iskeyword(name)}", __package__)
        subparser = commands.add_parser(name, description=COMMANDS[name])
        module.configure(subparser)
        subparser.set_defaults(run=module.run, words=words)
    else:
        for name in COMMANDS:  # An error lists them.
            commands.add_parser(name)
    args = parser.parse_args(words)
    if args.version:
        from ..store.base.release import RELEASE

        print(f"casgate {RELEASE}")
        return 0
    if "run" not in args:
        parser.print_help(sys.stderr)
        return 2
    return run_command(lambda: args.run(args), as_json=getattr(args, "json", False))


def _overview() -> str:
    lines = ["File tools for several agents at once, that lose no write."]
    for title, group in _GROUPS.items():
        lines += [f"\n{title}:", *(f"  {name:<11}{summary}" for name, summary in group.items())]
    return "\n".join(lines)


class _JsonParser(argparse.ArgumentParser):
    """Reports a mistake in the arguments as JSON. Its subcommands' parsers do so too."""

    def error(self, message: str) -> NoReturn:
        sys.exit(report(GateError("invalid_arguments", message), as_json=True))
