"""Finds out how a person can settle each clash, by planning the request with each choice."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

from ..base.errors import GateError
from ..base.requests import Resolution, Resolve, Revert
from .clashes import ALL
from .request import Order

_TAKES = ("yours", "current", "both")
_CLASHES_TRIED_ALONE = 10


def add_choices(
    clashes: Sequence[dict[str, Any]], order: Order, propose: Callable[[Order], object]
) -> None:
    """Give each clash its `choices`: the takes that can work, and `text` if one's own can."""
    request = order.request
    if not (clashes and isinstance(request, Resolve | Revert)):
        return
    # A preview with no room for diffs costs the least.
    trial = order._replace(job=order.job._replace(preview_chars=1))

    def works(chosen: Mapping[str, Resolution]) -> bool:
        try:
            resolutions = {**request.resolutions, **chosen}
            propose(trial._replace(request=request._replace(resolutions=resolutions)))
        except GateError as error:
            return error.code != "invalid_arguments"
        return True

    @cache
    def works_for_all(take: Any) -> bool:
        return works({ALL: Resolution(take, by_person=True)})

    def works_alone(name: str, resolution: Resolution) -> bool:
        return works({ALL: Resolution("current", by_person=True), name: resolution})

    for index, clash in enumerate(clashes):
        name, alone = clash["clash"], index < _CLASHES_TRIED_ALONE
        choices = [
            take
            for take in _TAKES
            if works_for_all(take) or (alone and works_alone(name, Resolution(take)))
        ]
        own = Resolution(text=clash["current"])
        takes_text = "cut" not in clash and (not alone or works_alone(name, own))
        clash["choices"] = [*choices, "text"] if takes_text else choices
