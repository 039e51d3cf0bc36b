"""`casgate show` prints a file as it was at a number."""

import argparse
import sys
from base64 import b64encode

from ...store.base.errors import GateError
from ...store.workspace import BASE64, as_text, decode
from ..frame import emit
from ..terminal import safe_text
from .common import add_common, opened, positive


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", help="a file, which may have been deleted")
    parser.add_argument("number", metavar="NUMBER", type=positive, help="from `casgate log`")
    parser.add_argument("--encoding", help="for a terminal or --json, such as windows-1252")
    add_common(
        parser,
        "show plan.md 7",
        "show logo.png 2 > old-logo.png",
        more="A pipe or a file gets the exact bytes. A terminal gets text, with control\n"
        "characters spelled out.",
    )


def run(args: argparse.Namespace) -> int:
    with opened(args, args.path) as (workspace, path):
        fields, data = workspace.history.past(path, args.number)
    if not args.json and not sys.stdout.isatty():
        return emit(args, fields, lambda: [data])
    named = args.encoding not in (None, BASE64)
    text = decode(data, args.encoding, args.path)[0] if named else as_text(data, args.encoding)
    if text is None and not args.json:
        raise GateError("not_text", "That is not UTF-8. Pass --encoding, or redirect it to a file.")
    del fields["version"]
    if text is None:
        fields |= {"encoding": BASE64, "content": b64encode(data).decode()}
    return emit(
        args, {"content": text} | fields, lambda: [safe_text(text or "").removesuffix("\n")]
    )
