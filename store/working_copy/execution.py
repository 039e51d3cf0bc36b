"""Does an intent's steps in their order, or takes them back."""

from contextlib import suppress

from ..base.errors import Raced
from ..base.paths import parent
from ..system import platform
from .folders import Folders
from .intent import Intent
from .steps import Append


def do_steps(intent: Intent, at: Folders, *, past_outside_changes: bool = False) -> None:
    """With `past_outside_changes`, such a change stays, as if it had come after the commit."""
    passed = (Raced, FileExistsError, FileNotFoundError, NotADirectoryError, IsADirectoryError)
    ignored = passed if past_outside_changes else ()
    left = [step for step in intent.steps if not step.done]
    for folder in intent.made if left else ():
        with suppress(*ignored):
            with suppress(FileExistsError):
                at(folder).make_folder(intent.modes.get(folder, 0o777) & 0o777 | 0o700)
            at.add(folder)
    renamed = [each for step in intent.steps for each in step.folders()]
    for step in left:
        if renamed and isinstance(step, Append):
            # Recovery believes an append only after the steps before it, so those go first.
            at.sync([*map(parent, intent.made), *renamed])
            platform.order_writes(at.devices().values())
            renamed = []
        with suppress(*ignored):
            try:
                step.do(at)
            except OSError as error:
                error.add_note(step.path)
                if not step.done and not isinstance(error, FileExistsError):
                    step.inspect(at)
                raise


def take_back(intent: Intent, at: Folders) -> bool:
    """Undo the steps that have begun, and tell whether that left none."""
    begun = [step for step in intent.steps if step.has_begun()]
    if not all(step.can_undo(at) for step in begun):
        return False
    for step in reversed(begun):
        try:
            step.undo(at)
        except OSError:
            step.inspect(at)
            return False
    at.sync(folder for step in begun for folder in step.folders())
    platform.order_writes(at.devices().values())
    return True


def finish(intent: Intent, at: Folders) -> None:
    """Do what must wait until the commit can no longer be taken back."""
    for step in intent.steps:
        if step.done:
            step.finish(at)
    for folder, mode in intent.modes.items():
        with suppress(OSError), at(folder).opened() as fd:
            platform.set_mode(fd, mode)


def changed_folders(intent: Intent) -> list[str]:
    """Return the folders whose names must be synced."""
    changed = [folder for step in intent.steps if step.done for folder in step.folders()]
    return [*map(parent, intent.made), *changed]
