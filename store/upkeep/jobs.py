"""Offers the jobs that look after a store, with their results as JSON."""

from typing import Any

from ..access import Access
from ..base.progress import Progress
from ..db.tables import versions
from . import forget, prune, verify
from .forget import Forgetting
from .prune import Pruning
from .transfer import transfer
from .verify import Findings

Json = dict[str, Any]


class Upkeep:
    """This is `Workspace.upkeep`. Every job is safe while servers run."""

    def __init__(self, access: Access) -> None:
        self._access = access
        self._backend = access.backend

    def verify(self, progress: Progress) -> Findings:
        return verify.verify(self._backend, progress)

    def stored_bytes(self) -> int:
        return self._backend.stored_bytes()

    def plan_prune(
        self, path: str | None, seconds: float | None, max_bytes: int | None, *, gone: bool
    ) -> Pruning:
        """Work out which versions would go at or below `path`, or in the whole store."""
        return prune.plan(self._backend, prune.PruneRules(path, seconds, max_bytes, gone))

    def prune(self, plan: Pruning, progress: Progress) -> int:
        """Drop the versions of a plan, and return how many went."""
        return prune.apply(self._backend, plan, progress)

    def plan_forget(self, path: str) -> Json:
        return self._describe(forget.plan(self._backend, path))

    def forget(self, path: str, progress: Progress) -> Json:
        return self._describe(forget.apply(self._backend, path, progress))

    def forget_titles(self, name: str, *, dry_run: bool) -> int:
        return forget.titles(self._backend, name, dry_run=dry_run)

    def is_empty(self) -> bool:
        """Tell whether the first folder holds nothing, and the store has no history."""
        with self._backend.tables() as sql:
            no_history = versions.is_empty(sql)
        return no_history and not self._backend.children(self._access.roots[0])

    def copy_to(self, target: "Upkeep", agent: str, progress: Progress, *, ignored: bool) -> Json:
        """Copy the first folder and its history. With `ignored`, what git ignores goes too."""
        return transfer(self._access, target._access, agent, ignored=ignored, progress=progress)

    def _describe(self, found: Forgetting) -> Json:
        show, files = self._access.show, self._backend.working_copy
        last_names = [stay.path for stay in found.stays if stay.lasts]
        present = zip(last_names, self._backend.details(last_names), strict=True)
        return {
            "path": show(found.place),
            "paths": [show(path) for path in found.paths],
            "versions": len(found.versions),
            "drafts": len(found.drafts),
            "titles": len(found.titled),
            "still_exist": [show(path) for path, details in present if details],
            "same_bytes": [show(path) for path in found.same_bytes],
            "set_aside": files.damaged_stores() if files else [],
        }
