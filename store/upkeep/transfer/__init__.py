"""Copies a folder with its history from one workspace to another, whatever their backends.

The files land first, as ordinary commits that take the source's numbers. The versions that these
leave stand in for the source's own, which then replace them. So the target is sound at every
moment, and a later run finds what an interrupted one has left to do.
"""

from typing import Any

from ...access import Access
from ...base.progress import Progress, silent
from . import backfill, inventory
from .landing import Landing


def transfer(
    source: Access, target: Access, agent: str, *, ignored: bool, progress: Progress = silent
) -> dict[str, Any]:
    """Copy one first root to the other. With `ignored`, copy what `.gitignore` hides too."""
    found = inventory.take(source, target, ignored, progress)
    counts = Landing(source.backend, target, found, agent).run(progress)
    versions = backfill.fill(source.backend, target, found, progress)
    skipped = [
        {"path": source.show(path).encode(errors="replace").decode(), **why._asdict()}
        for path, why in sorted(found.skipped.items())
    ]
    return {**counts, "versions": versions, "skipped": skipped}
