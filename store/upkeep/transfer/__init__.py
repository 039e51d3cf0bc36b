"""Copies a folder with its history from one workspace to another, whatever their backends.

The files land first, as ordinary commits that take the source's numbers. The versions that these
leave stand in for the source's own, which then replace them. So the target is sound at every
moment, and a later run finds what an interrupted one has left to do.
"""

from ...access import Access
from ...base.progress import Progress, silent
from . import backfill, inventory, landing
from .report import Report


def transfer(
    source: Access, target: Access, agent: str, *, ignored: bool, progress: Progress = silent
) -> Report:
    """Copy one first root to the other. With `ignored`, copy what `.gitignore` hides too."""
    report = Report(source.show)
    found = inventory.take(source, target, report, ignored, progress)
    landing.land(source.backend, target, found, agent, report, progress)
    backfill.fill(source.backend, target, found, report, progress)
    return report
