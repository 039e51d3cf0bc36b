"""The `casgate` command: picks the subcommand, and imports only that one."""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module

from ..store.errors import GateError

COMMANDS = {
    "serve": "serve folders to MCP clients, on stdio or HTTP",
    "install": "add casgate to an MCP client's configuration",
    "demo": "run the lost-update experiment",
}


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(
        prog="casgate", description="File tools for several agents at once, that lose no write."
    )
    parser.add_argument("--version", action="store_true", help="print the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparser = commands.add_parser(name, help=summary, description=summary)
        # The MCP SDK takes most of a second to import, and few commands need it.
        if words[:1] == [name]:
            module = import_module(f".commands.{name}", __package__)
            module.configure(subparser)
            subparser.set_defaults(run=module.run)
    args = parser.parse_args(words)
    if args.version:
        from ..store.release import RELEASE

        print(f"casgate {RELEASE}")
        return 0
    if "run" not in args:
        parser.print_help(sys.stderr)
        return 2
    try:
        return args.run(args)
    except GateError as error:
        print(f"casgate: {error.message}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
