"""`casgate verify`."""

import argparse
import os
from dataclasses import asdict

from ...store.base.errors import GateError
from ...store.upkeep.verify import Findings, verify
from ...store.workspace import is_postgres, store_named
from ..terminal import counted, paint, progress_bars, safe_line
from .people import add_common, command, emit, opened


def configure(parser: argparse.ArgumentParser) -> None:
    add_common(
        parser,
        "verify",
        more="It checks the whole store, repairs nothing, and is safe while servers run.",
    )


@command
def run(args: argparse.Namespace) -> int:
    store = os.path.expanduser(store_named(args.store))
    is_file = not is_postgres(store)
    # Opening either of these would start a new store, and call it sound.
    if is_file and not os.path.exists(store):
        raise GateError("not_found", f"There is no store at {store}.")
    if is_file and not os.path.getsize(store):
        findings = Findings(problems=[f"The store {store} is an empty file."])
    else:
        try:
            with opened(args, "/") as (workspace, _), progress_bars() as progress:
                findings = verify(workspace.backend, progress)
        except GateError as error:
            if error.code != "io_error" or not is_file:
                raise
            findings = Findings(problems=[error.message])
        except (ValueError, TypeError) as error:  # SQLite does not notice every garbled value.
            findings = Findings(problems=[f"The store holds what cannot be read: {error}."])
    emit(args, {"ok": not findings.problems} | asdict(findings), lambda: _lines(findings))
    return 1 if findings.problems else 0


def _lines(findings: Findings) -> list[str]:
    if findings.problems:
        return [
            *map(safe_line, findings.problems),
            paint("The store did not pass. Nothing in it was changed.", "red"),
            "`casgate forget PATH` drops one file's damaged texts.",
        ]
    checked = (
        f"{counted(findings.versions, 'version')}, {counted(findings.texts, 'text')} and "
        f"{counted(findings.drafts, 'draft')}"
    )
    return [f"{paint('The store is sound', 'green')}: {checked} checked."]
