"""Plans the commit of an import or an export, whose files keep their numbers from the source."""

from ..base.errors import GateError
from ..base.requests import Copy
from .staging import Staging


def plan_copy(staging: Staging, request: Copy) -> None:
    """Stage the files and folders. Raises `conflict` if a file is not the one to be replaced."""
    for each in request.files:
        state = staging.view.state(each.path)
        if state.number != each.replaces:
            name = staging.view.access.show(each.path)
            raise GateError("conflict", f"{name} changed during the copy.")
        staging.put_numbered(state, each.data, each.number)
    for folder in request.folders:
        staging.make_folder(folder)
