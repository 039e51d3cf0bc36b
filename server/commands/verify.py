"""`casgate verify` checks the store."""

import argparse
from dataclasses import asdict
from typing import Any

from ...store.base.errors import GateError
from ...store.workspace import is_postgres, store_named
from ..frame import emit
from ..terminal import counted, paint, progress_bars, safe_line
from .common import add_common, opened


def configure(parser: argparse.ArgumentParser) -> None:
    add_common(
        parser,
        "verify",
        more="It checks the whole store, and is safe while servers run. It repairs nothing, but\n"
        "like a server it finishes commits that were cut short, and it names any that are stuck.",
    )


def run(args: argparse.Namespace) -> int:
    findings: dict[str, Any] = {"versions": 0, "texts": 0, "drafts": 0}
    try:
        with opened(args, "/") as (workspace, _), progress_bars() as progress:
            findings = asdict(workspace.upkeep.verify(progress))
    except GateError as error:
        if error.code != "io_error" or is_postgres(store_named(args.store)):
            raise
        findings["problems"] = [error.message]
    except (ValueError, TypeError) as error:  # SQLite does not notice every garbled value.
        findings["problems"] = [f"The store holds what cannot be read: {error}."]
    emit(args, {"ok": not findings["problems"]} | findings, lambda: _lines(findings))
    return 1 if findings["problems"] else 0


def _lines(findings: dict[str, Any]) -> list[str]:
    if findings["problems"]:
        return [
            *map(safe_line, findings["problems"]),
            paint("The store did not pass. Nothing in it was changed.", "red"),
            "`casgate forget PATH` drops one file's damaged texts.",
        ]
    counts = [counted(findings[f"{noun}s"], noun) for noun in ("version", "text", "draft")]
    return [f"{paint('The store is sound', 'green')}: " + "{}, {} and {} checked.".format(*counts)]
