"""Lists the work in a file or a folder that was overwritten, and is still missing."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

from ..base.records import OUTSIDE, Entry
from ..view import View
from .log import Listed, latest_versions, version_fields
from .origin import BLIND
from .overwritten import LossFinder, Overwrite

_VERSIONS_SEARCHED = 2000
_AGENTS_SAVES_SEARCHED = 200


def find_missing(
    view: View, places: Sequence[str], *, even_in_git: bool = False
) -> list[Overwrite]:
    """Look through the latest versions at or below the places, and return the newest first."""
    saves = set[Entry]()
    for place in places:
        blind = [e for e in latest_versions(view, place, _VERSIONS_SEARCHED) if e.action in BLIND]
        saves.update(each for each in blind if each.agent == OUTSIDE)
        saves.update(islice((e for e in blind if e.agent != OUTSIDE), _AGENTS_SAVES_SEARCHED))
    finder = LossFinder(view, even_in_git=even_in_git)
    return list(filter(None, map(finder.overwrite, sorted(saves, key=lambda each: -each.id))))


def missing_fields(view: View, overwrite: Overwrite) -> dict[str, Any]:
    """Describe the save as a version, under the name that its file has now."""
    fields = version_fields(Listed(overwrite.save, None, overwrite.losses()), view.access.show)
    return fields | {"path": view.access.show(overwrite.head.path)}
